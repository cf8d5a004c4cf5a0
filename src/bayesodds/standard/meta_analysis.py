"""Meta-analysis: model-averaged (Gronau and others, 2021), and of t statistics with one effect."""

import math
from dataclasses import dataclass, replace
from typing import Any

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from scipy import special

from bayesodds.comparison.about import About
from bayesodds.comparison.result import Comparison
from bayesodds.comparison.table import Table
from bayesodds.comparison.terms import Terms
from bayesodds.errors import InputError
from bayesodds.numerics.adaptive import Panels, between, stratified
from bayesodds.numerics.inputs import one_number
from bayesodds.numerics.weights import Floats
from bayesodds.standard import noncentral
from bayesodds.standard.effect import (
    EVERYWHERE,
    Likelihood,
    Prior,
    StudentEffect,
    against_null,
    in_words,
    read_prior,
    regions,
)
from bayesodds.standard.samples import complete
from bayesodds.standard.subsets import over_subsets
from bayesodds.standard.ttest import checked_statistics, observe_t, sizes_by_name, sizes_of
from bayesodds.standard.two_samples import checked_rows

_MOST_LISTED = 60


def _studies(**columns: Any) -> Table:
    rows = zip(*np.broadcast_arrays(*columns.values()), strict=True)
    listed = [(str(k), *(f"{v:.6g}" for v in row)) for k, row in enumerate(rows, start=1)]
    notes = [f"The first {_MOST_LISTED} of {len(listed):,}."] * (len(listed) > _MOST_LISTED)
    return Table(("study", *columns), listed[:_MOST_LISTED], notes)


def _pooled(data: dict[str, Any], tau: Floats) -> tuple[Floats, Floats, Floats]:
    """Return the weighted mean at each tau, its precision, and the log likelihood there."""
    # Many integrals share their nodes, so each tau is worked out once.
    each, which = np.unique(tau, return_inverse=True)
    weights = 1 / (data["errors"] ** 2 + each[:, None] ** 2)
    precision = weights.sum(axis=1)
    mean = weights @ data["effects"] / precision
    logs = np.log(weights / (2 * np.pi)) - weights * (data["effects"] - mean[:, None]) ** 2
    which = which.reshape(np.shape(tau))
    return mean[which], precision[which], logs.sum(axis=1)[which] / 2


@dataclass(frozen=True)
class MetaAnalysis(StudentEffect):
    """Each study's effect ~ N(effect, its error^2 + tau^2), and tau is 0 or inverse gamma."""

    site = "effect"
    data_names = row_names = ("effects", "errors")
    heterogeneous: bool = True
    tau_shape: float = 1.0
    tau_scale: float = 0.15

    def __post_init__(self) -> None:
        super().__post_init__()
        for name, ends in (("tau_shape", (0.01, 1e4)), ("tau_scale", (1e-12, 1e12))):
            object.__setattr__(self, name, one_number(name, getattr(self, name), *ends))

    @property
    def hyperparameter_names(self) -> tuple[str, ...]:  # type: ignore[override]
        return super().hyperparameter_names + ("tau_shape", "tau_scale") * self.heterogeneous

    def program(
        self, effects: Any, errors: Any, tau_shape: Any = None, tau_scale: Any = None, **prior: Any
    ) -> None:
        if self.heterogeneous:
            tau = numpyro.sample("tau", dist.InverseGamma(tau_shape, tau_scale))
        else:
            tau = numpyro.deterministic("tau", 0.0)
        spread = jnp.hypot(errors, tau)
        numpyro.sample("effects", dist.Normal(self.sample_effect(**prior), spread), obs=effects)

    def check_data(self, data: dict[str, Any]) -> dict[str, Any]:
        rows = checked_rows(data, self.data_names)
        if not len(rows["errors"]):
            raise InputError("There is no study with both an effect and its error.")
        for odd in rows["errors"][(rows["errors"] < 1e-12) | (rows["errors"] > 1e12)]:
            raise InputError(f"A standard error must be from 1e-12 to 1e12, not {odd:g}.")
        for odd in rows["effects"][np.abs(rows["effects"]) > 1e12]:
            raise InputError(f"An effect must be of size up to 1e12, not {odd:g}.")
        return rows

    def _over_tau(self, effects: Floats, data: dict[str, Any]) -> Panels:
        shape, scale, count = self.tau_shape, self.tau_scale, len(data["errors"])

        def log_joint(log_tau: Floats, k: np.ndarray) -> Floats:
            mean, precision, logs = _pooled(data, np.exp(log_tau))
            ratio = math.log(scale) - log_tau
            prior = shape * ratio - np.exp(ratio) - special.gammaln(shape)
            return prior + logs - precision * (effects[k] - mean) ** 2 / 2

        sizes = (
            np.abs(effects) + np.abs(data["effects"]).max() + data["errors"].max() + scale / shape
        )
        low, high = math.log(scale / (shape + count) / 60), np.log(sizes) + 3 + 30 / (shape + count)
        even = low + np.arange(math.ceil(high.max() - low) + 1.0)
        return between(log_joint, np.minimum(even, low + np.ceil(high - low)[:, None]))

    def likelihood(self, data: dict[str, Any]) -> Likelihood:
        spread = float(np.std(data["effects"])) if self.heterogeneous else 0.0
        means, precisions, logs = _pooled(data, np.unique([0.0, spread]))
        marks = [*zip(means, precisions**-0.5, strict=True)]
        if not self.heterogeneous:
            mean, precision = means[0], precisions[0]
            log_z = logs[0] - precision * mean**2 / 2
            return Likelihood(log_z, lambda d: precision * d * (mean - d / 2), marks)
        null = self._over_tau(np.zeros(1), data)

        def log_ratio(effects: Floats) -> Floats:
            return self._over_tau(effects.ravel(), data).log.reshape(effects.shape) - null.log[0]

        return Likelihood(null.log[0], log_ratio, marks, null.se[0])

    def others(self, effects: Floats, data: dict[str, Any], rng: Any) -> dict[str, Floats]:
        if not self.heterogeneous:
            return {"tau": np.zeros_like(effects)}
        each, which = np.unique(effects, return_inverse=True)
        levels = stratified(len(effects), rng)
        return {"tau": np.exp(self._over_tau(each, data).quantiles(levels, which))}

    def prior_draws(self, count: int, rng: np.random.Generator) -> dict[str, Floats]:
        gammas = special.gammainccinv(self.tau_shape, stratified(count, rng)).clip(1e-280)
        return super().prior_draws(count, rng) | {
            "tau": self.heterogeneous * self.tau_scale / gammas
        }


def meta_analysis(
    effects: Any,
    errors: Any,
    prior: Any = None,
    alternative: str | tuple[float, float] = "two-sided",
    *,
    heterogeneity: Any = None,
) -> Comparison:
    """Compare the four models with and without an "effect" and "heterogeneity".

    Args:
        effects: Each study's estimate. The default priors suit standardised mean differences.
        errors: Their standard errors.
        prior: That of the mean effect, as in `ttest`. Cauchy(0, 0.7071) if none.
        heterogeneity: The InverseGamma prior of tau, the spread of the studies' true effects, or
            its (shape, scale). InverseGamma(1, 0.15) if none.

    Examples:
        >>> import bayesodds as bo
        >>> bo.meta_analysis([0.3, 0.5, 0.4], [0.1, 0.2, 0.15]).inclusion("effect").verdict
        'strong evidence for effect'
    """
    if type(heterogeneity) is dist.InverseGamma:
        heterogeneity = heterogeneity.concentration, heterogeneity.rate
    if heterogeneity is not None and np.shape(heterogeneity) != (2,):
        raise InputError("heterogeneity must be NumPyro's InverseGamma, or its (shape, scale).")
    tau = () if heterogeneity is None else heterogeneity
    full = MetaAnalysis(regions(alternative)[0], *read_prior(prior, Prior()), True, *tau)
    columns, notes = complete({"effects": effects, "errors": errors})
    data = full.check_data(dict(zip(full.data_names, columns, strict=True)))
    cut = f", cut to {in_words(full.region, 'effect')}" * (full.region != EVERYWHERE)
    about = About(
        "Model-averaged meta-analysis",
        f"The priors are {full.prior_text}{cut}, and tau ~ InverseGamma({full.tau_shape:.4g}, "
        f"{full.tau_scale:.4g}) for the spread of the studies' true effects.",
        _studies(effect=columns[0], error=columns[1]),
        {"effect": "the mean effect", "tau": "the spread of the true effects"},
        "scale",
        tuple(notes),
    )
    members = {
        mask: replace(full, region=full.region * (mask & 1), heterogeneous=mask > 1)
        for mask in (3, 2, 1, 0)
    }
    terms = Terms((("effect",), ("heterogeneity",)), np.array([*members]))
    return over_subsets(terms, members.__getitem__, data, about)


@dataclass(frozen=True)
class MetaT(StudentEffect):
    """Every study's t statistic has the same standardised effect delta."""

    samples: int = 1

    @property
    def data_names(self) -> tuple[str, ...]:  # type: ignore[override]
        return ("t", "n", "n2")[: self.samples + 1]

    row_names = data_names

    def program(self, t: Any, n: Any, n2: Any = None, **prior: Any) -> None:
        df, size = sizes_of({"n": n, "n2": n2})
        observe_t(t, df, self.sample_effect(**prior) * jnp.sqrt(size))

    def check_data(self, data: dict[str, Any]) -> dict[str, Any]:
        found = checked_statistics(data, self.data_names)
        columns = np.broadcast_arrays(*found.values())
        if columns[0].ndim != 1 or not columns[0].size:
            raise InputError("t must be a list, with one statistic for each study.")
        return dict(zip(found, map(np.array, columns), strict=True))

    def likelihood(self, data: dict[str, Any]) -> Likelihood:
        t, (df, size) = data["t"], sizes_of(data)
        centres, widths = noncentral.landmark(t, df, size)

        def log_ratio(delta: Floats) -> Floats:
            studies = zip(t, df, np.sqrt(size), strict=True)
            each = (noncentral.log_density_ratio(x, nu, delta * root) for x, nu, root in studies)
            return sum(each, np.zeros_like(delta))

        mark = np.average(centres, weights=widths**-2), np.sum(widths**-2) ** -0.5
        return Likelihood(noncentral.log_student(t, df).sum(), log_ratio, [mark], 1e-10 * len(t))


def meta_ttest(
    t: Any,
    n: Any,
    alternative: str | tuple[float, float] = "two-sided",
    prior: Any = None,
    *,
    interval: tuple[float, float] | None = None,
) -> Comparison:
    """Test one standardised effect that several studies share, from their t statistics.

    `n` has each study's size. For two samples it is a tuple of two such lists. The other arguments
    are those of `ttest`.
    """
    (where, null), sizes = regions(alternative, interval), sizes_by_name(n, t)
    model = MetaT(where, *read_prior(prior, Prior()), len(sizes))
    data = model.check_data({"t": t} | sizes)
    about = {"title": "Meta-analysis of t tests", "descriptives": _studies(**data)}
    return against_null(model, null, data, "the shared standardised effect", **about)
