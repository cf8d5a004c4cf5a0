"""A Pearson correlation (Ly, Verhagen and Wagenmakers, 2016), on its exact likelihood."""

import math
from dataclasses import dataclass
from typing import Any

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from scipy import special

from bayesodds.comparison.result import Comparison
from bayesodds.errors import InputError
from bayesodds.frontends.numpyro.densities.truncated_beta import TruncatedBeta
from bayesodds.numerics.adaptive import Integral
from bayesodds.numerics.inputs import one_number
from bayesodds.numerics.weights import Floats
from bayesodds.standard import sites
from bayesodds.standard.effect import (
    EVERYWHERE,
    SIDES,
    Landmark,
    Likelihood,
    OneEffect,
    against_null,
    regions,
)
from bayesodds.standard.samples import (
    as_counts,
    check_varies,
    complete,
    described,
    length,
    log_z_of_a_mean,
    statistics,
)
from bayesodds.standard.two_samples import checked_rows, labels_of

_NODES = np.arange(-63, 64) * 0.4
_MOST_Z = 27.0  # past which only rounding keeps the points off a line


def _log_cosh(x: Any, xp: Any) -> Any:
    size = xp.abs(x)
    near = xp.log1p(2 * xp.sinh(xp.minimum(size, 20) / 2) ** 2)
    return xp.where(size < 20, near, size - math.log(2))


def _log_ratio(z: Any, seen: Any, n: Any, xp: Any = np) -> Any:
    """Return the likelihood at Fisher's z over that at 0, given the `seen` z of n pairs.

    It is (1 - rho^2)^((n - 1) / 2) I(rho r) / I(0), where I(x) is the integral of
    (cosh w - x)^(1 - n) over w > 0. The peak of I is taken out, and the rest is a trapezoid sum.
    """
    apart, whole = _log_cosh(z - seen, xp), _log_cosh(seen, xp)
    squares = xp.sinh(_NODES / xp.sqrt(2 * n - 3.0)) ** 2
    weights = xp.exp((1.5 - n) * xp.log1p(squares))

    def log_rest(log_gap: Any) -> Any:
        sums = (weights / xp.sqrt(1 + xp.exp(log_gap)[..., None] * squares / 2)).sum(axis=-1)
        return log_gap / 2 + xp.log(sums)

    log_gap = apart - whole - _log_cosh(z, xp)  # of 1 - rho r
    return (n - 1) * (whole - apart) + log_rest(log_gap) - log_rest(xp.zeros(()))


def _likelihood(seen: float, n: float, log_z: float) -> Likelihood:
    if n < 3:  # two points are always on a line
        return Likelihood(log_z, np.zeros_like, [])
    return Likelihood(log_z, lambda z: _log_ratio(z, seen, n), [(seen, n**-0.5)])


def _fisher_z(x: Floats, y: Floats) -> float:
    """Unlike atanh(r), this keeps its digits when r is next to 1."""
    x, y = ((v - v.mean()) / length(v - v.mean()) for v in (x, y))
    return math.log(max(length(x + y), 1e-300) / max(length(x - y), 1e-300))


@dataclass(frozen=True)
class _Rho(OneEffect):
    """(rho + 1) / 2 ~ Beta(1 / kappa, 1 / kappa). The integral is over Fisher's z."""

    site = "rho"
    kappa: float = 1.0

    def __post_init__(self) -> None:
        object.__setattr__(self, "kappa", one_number("kappa", self.kappa, 1e-8, 1e3))

    @property
    def hyperparameter_names(self) -> tuple[str, ...]:  # type: ignore[override]
        return ("kappa",) if self.region else ()

    @property
    def landmark(self) -> Landmark:
        return 0.0, math.sqrt(self.kappa / 2)

    def log_prior(self, effects: Floats) -> Floats:
        return -2 / self.kappa * _log_cosh(effects, np)

    def named(self, effects: Floats) -> dict[str, Floats]:
        return {self.site: np.tanh(effects)}

    def sample_rho(self, kappa: Any = None) -> Any:
        if not self.region:
            return numpyro.deterministic(self.site, 0.0)
        shapes, ends = (1 / kappa, 1 / kappa), (np.tanh(self.region[0]) + 1) / 2
        prior = dist.Beta(*shapes) if self.region == EVERYWHERE else TruncatedBeta(*shapes, *ends)
        return numpyro.deterministic(self.site, 2 * numpyro.sample("stretched", prior) - 1)

    @property
    def prior_text(self) -> str:
        return f"(rho + 1) / 2 ~ Beta({1 / self.kappa:.4g}, {1 / self.kappa:.4g})"


@dataclass(frozen=True)
class Correlation(_Rho):
    """(x, y) is bivariate normal, with flat means and the prior 1 / sigma on each spread."""

    data_names = row_names = ("x", "y")
    has_improper_prior = True

    def program(self, x: Any, y: Any, **prior: Any) -> None:
        rho = self.sample_rho(**prior)
        mu_x, mu_y = sites.flat("mu_x"), sites.flat("mu_y")
        sigma_x, sigma_y = sites.jeffreys("sigma_x"), sites.jeffreys("sigma_y")
        numpyro.sample("x", dist.Normal(mu_x, sigma_x), obs=x)
        mean = mu_y + rho * sigma_y * (x - mu_x) / sigma_x
        numpyro.sample("y", dist.Normal(mean, sigma_y * jnp.sqrt(1 - rho**2)), obs=y)

    def check_data(self, data: dict[str, Any]) -> dict[str, Any]:
        return _checked_pairs(checked_rows(data, self.data_names))

    def likelihood(self, data: dict[str, Any]) -> Likelihood:
        x, y = data["x"], data["y"]
        return _likelihood(_fisher_z(x, y), len(x), log_z_of_a_mean(x) + log_z_of_a_mean(y))

    def row_counts(self, data: dict[str, Any], least: int = 3) -> range:
        return super().row_counts(data, least)


def _checked_pairs(rows: dict[str, Floats]) -> dict[str, Floats]:
    x, y = rows.values()
    if len(x) < 2:
        raise InputError("A correlation needs 2 or more complete pairs.")
    for name, values in rows.items():
        check_varies(name, values, values - values.mean())
    if len(x) > 2 and abs(_fisher_z(x, y)) > _MOST_Z:
        raise InputError(f"{' and '.join(rows)} lie on a straight line, so there is no noise.")
    return rows


@dataclass(frozen=True)
class CorrelationStatistic(_Rho):
    """r is the correlation of n bivariate normal pairs."""

    data_names = ("r", "n")

    def program(self, r: Any, n: Any, **prior: Any) -> None:
        z = jnp.arctanh(self.sample_rho(**prior))
        ratio = jnp.where(n > 2, _log_ratio(z, jnp.arctanh(r), jnp.maximum(n, 3), jnp), 0.0)
        null = dist.Beta(jnp.maximum(n / 2 - 1, 0.5), jnp.maximum(n / 2 - 1, 0.5))
        numpyro.factor("r", ratio + jnp.where(n > 2, null.log_prob((r + 1) / 2) - math.log(2), 0))

    def check_data(self, data: dict[str, Any]) -> dict[str, Any]:
        r = one_number("r", data.get("r"), -1, 1)
        n = float(as_counts("n", one_number("n", data.get("n"), 1, math.inf), 1))
        if abs(r) == 1 and n > 2:
            raise InputError(f"r is {r:g}, so there is no noise. Give more of its digits.")
        return {"r": r, "n": n}

    def likelihood(self, data: dict[str, Any]) -> Likelihood:
        r, n = data["r"], data["n"]
        if n < 3:
            return _likelihood(0.0, n, 0.0)
        seen = math.atanh(r)
        log_z = (4 - n) * _log_cosh(seen, np) - special.betaln(0.5, n / 2 - 1)
        return _likelihood(seen, n, float(log_z))

    def log_factors(self, z: Any, n: Any) -> Integral:
        """Return the log factors against rho = 0, for arrays of Fisher's z and of n."""
        z, n = np.broadcast_arrays(z, n)
        each = (_likelihood(seen, size, 0.0) for seen, size in zip(z.flat, n.flat, strict=True))
        found = np.array([self.log_factor(likelihood, {}) for likelihood in each])
        return Integral(*found.T.reshape(2, *z.shape))


def correlation(
    x: Any = None,
    y: Any = None,
    kappa: float = 1.0,
    alternative: str = "two-sided",
    *,
    r: float | None = None,
    n: int | None = None,
) -> Comparison:
    """Test the Pearson correlation rho of x and y, or that behind a sample's r.

    Args:
        kappa: The prior's width: (rho + 1) / 2 ~ Beta(1 / kappa, 1 / kappa). 1 is uniform.
        alternative: "two-sided", "greater" or "less".

    Examples:
        >>> import bayesodds as bo
        >>> bo.correlation(r=0.4, n=50).bayes_factor("alternative", "null")
        BF(alternative : null) = 9.864, log 2.288918: substantial evidence for alternative
    """
    if not isinstance(alternative, str):
        raise InputError(f"alternative must be one of {', '.join(SIDES)}.")
    where, given = regions(alternative)[0], [value is not None for value in (x, y, r, n)]
    about = {"title": "Correlation", "axis": "kappa"}
    if given == [False, False, True, True]:
        summary = CorrelationStatistic(where, kappa)
        data = summary.check_data({"r": r, "n": n})
        return against_null(
            summary, (), data, "the correlation", descriptives=statistics(**data), **about
        )
    if given != [True, True, False, False]:
        raise InputError("Give either the data x and y, or both r and n.")
    labels = labels_of(x, y)
    columns, notes = complete(dict(zip(labels, (x, y), strict=True)))
    table = described(_checked_pairs(dict(zip(labels, columns, strict=True))), "variable")
    table.notes.append(f"The sample's correlation is {math.tanh(_fisher_z(*columns)):.4g}.")
    model, meaning = Correlation(where, kappa), f"the correlation of {' and '.join(labels)}"
    data = dict(zip(model.data_names, columns, strict=True))
    return against_null(model, (), data, meaning, descriptives=table, notes=tuple(notes), **about)
