"""The logistic A/B test of Kass and Vaidyanathan (1992)."""

import math
from dataclasses import dataclass
from typing import Any

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from scipy import special

from bayesodds.comparison.result import Comparison
from bayesodds.comparison.table import Table
from bayesodds.errors import InputError
from bayesodds.numerics.adaptive import Panels, between, stratified
from bayesodds.numerics.counts import log_multinomial
from bayesodds.numerics.inputs import one_number
from bayesodds.numerics.weights import Floats
from bayesodds.standard.effect import (
    Likelihood,
    Prior,
    StudentEffect,
    against_null,
    read_prior,
    regions,
)
from bayesodds.standard.samples import as_counts
from bayesodds.standard.sites import Region

_NORMAL = Prior(0.0, 1.0, math.inf)
_HALVES = np.array([-0.5, 0.5])


@dataclass(frozen=True)
class ABTest(StudentEffect):
    """The log odds of the two groups are beta -+ psi / 2, and beta is normal.

    The data have one row for each batch of trials, and one column for each group.
    """

    site = "psi"
    data_names = row_names = ("successes", "trials")
    beta_location: float = 0.0
    beta_scale: float = 1.0

    def __post_init__(self) -> None:
        super().__post_init__()
        for name, ends in (("beta_location", (-1e3, 1e3)), ("beta_scale", (1e-6, 1e3))):
            object.__setattr__(self, name, one_number(name, getattr(self, name), *ends))

    @property
    def hyperparameter_names(self) -> tuple[str, ...]:  # type: ignore[override]
        return (*super().hyperparameter_names, "beta_location", "beta_scale")

    def program(
        self, successes: Any, trials: Any, beta_location: Any, beta_scale: Any, **prior: Any
    ) -> None:
        beta = numpyro.sample("beta", dist.Normal(beta_location, beta_scale))
        logits = beta + self.sample_effect(**prior) * _HALVES
        counts = dist.BinomialLogits(logits, jnp.sum(trials, axis=0))
        numpyro.sample("successes", counts, obs=jnp.sum(successes, axis=0))

    def check_data(self, data: dict[str, Any]) -> dict[str, Any]:
        successes, trials = (np.atleast_2d(as_counts(n, data.get(n))) for n in self.data_names)
        if successes.shape != trials.shape or successes.shape[1:] != (2,):
            raise InputError("successes and trials must each be two counts, or rows of two.")
        for k in np.argwhere(successes > trials)[:1]:
            raise InputError(f"successes ({successes[*k]:g}) exceed trials ({trials[*k]:g}).")
        as_counts("The sum of trials", trials.sum(axis=0))
        return {"successes": successes, "trials": trials}

    def _over_beta(self, psi: Floats, data: dict[str, Any]) -> Panels:
        """The integrand is log-concave, so it has one peak, between those of its three factors."""
        successes, trials = (data[name].sum(axis=0) for name in self.data_names)
        counts, shifts = np.stack([successes, trials - successes], -1), psi[:, None] * _HALVES
        centre, scale = self.beta_location, self.beta_scale

        def log_joint(beta: Floats, k: np.ndarray) -> Floats:
            logs = -(((beta - centre) / scale) ** 2 + math.log(2 * math.pi * scale**2)) / 2
            for group in np.flatnonzero(trials):
                chances = special.log_expit((beta + shifts[k, group])[..., None] * [1, -1])
                logs += log_multinomial(counts[group], chances)
            return logs

        low, high = (centre + sign * scale**2 * (trials.sum() + 1) + 0 * psi for sign in (-1, 1))
        for _ in range(110):  # bisect the slope, whose likelihood part is at most the trials
            peak = (low + high) / 2
            rates = special.expit(peak[:, None] + shifts)
            rising = (successes - trials * rates).sum(axis=1) > (peak - centre) / scale**2
            low, high = np.where(rising, peak, low), np.where(rising, high, peak)
        width = ((trials * rates * (1 - rates)).sum(axis=1) + scale**-2) ** -0.5
        reach = np.minimum(np.outer(width, [0, 8, 60, np.inf]), 9 * scale)
        return between(log_joint, peak[:, None] + np.hstack([-reach, reach]))

    def likelihood(self, data: dict[str, Any]) -> Likelihood:
        successes, trials = (data[name].sum(axis=0) for name in self.data_names)
        hits, misses = successes + 0.5, trials - successes + 0.5
        mark = np.diff(np.log(hits / misses))[0], math.sqrt((1 / hits + 1 / misses).sum())
        null = self._over_beta(np.zeros(1), data)

        def log_ratio(psi: Floats) -> Floats:
            return self._over_beta(psi.ravel(), data).log.reshape(psi.shape) - null.log[0]

        return Likelihood(null.log[0], log_ratio, [mark], null.se[0])

    @staticmethod
    def _rates(psi: Floats, beta: Floats) -> dict[str, Floats]:
        first, second = (special.expit(beta + half * psi) for half in _HALVES)
        return {"beta": beta, "rate_1": first, "rate_2": second, "difference": second - first}

    def others(self, effects: Floats, data: dict[str, Any], rng: Any) -> dict[str, Floats]:
        each, which = np.unique(effects, return_inverse=True)
        beta = self._over_beta(each, data).quantiles(stratified(len(effects), rng), which)
        return self._rates(effects, beta)

    def prior_draws(self, count: int, rng: np.random.Generator) -> dict[str, Floats]:
        draws, scores = super().prior_draws(count, rng), special.ndtri(stratified(count, rng))
        return draws | self._rates(draws[self.site], self.beta_location + self.beta_scale * scores)

    @property
    def prior_text(self) -> str:
        beta = Prior(self.beta_location, self.beta_scale, math.inf)
        return f"{super().prior_text} (and both have the mean log odds beta ~ {beta})"


def read_model(alternative: Any, prior: Any, interval: Any, baseline: Any) -> tuple[ABTest, Region]:
    """Return the alternative, and where psi lies under the null."""
    (where, null), beta = regions(alternative, interval), read_prior(baseline, _NORMAL)
    if beta.df != math.inf:
        raise InputError("baseline must be a Normal distribution.")
    return ABTest(where, *read_prior(prior, _NORMAL), beta.location, beta.scale), null


def ab_test(
    successes: Any,
    trials: Any,
    alternative: str | tuple[float, float] = "two-sided",
    prior: Any = None,
    *,
    interval: tuple[float, float] | None = None,
    baseline: Any = None,
    names: tuple[str, str] = ("group 1", "group 2"),
) -> Comparison:
    """Test psi, the log odds ratio of the second group to the first.

    Args:
        successes: Two counts. For `sequential`, rows of two, with one row a batch of trials.
        trials: Likewise.
        alternative: As in `ttest`. "greater" says that the second group has the higher rate.
        prior: That of psi, as in `ttest`. Normal(0, 1) if none.
        interval: The null is that psi lies in it.
        baseline: The Normal prior of the mean log odds. Normal(0, 1) if none.

    Examples:
        >>> import bayesodds as bo
        >>> bo.ab_test(successes=(50, 48), trials=(71, 89)).bayes_factor("alternative", "null")
        BF(alternative : null) = 2.475, log 0.906148: anecdotal evidence for alternative
    """
    model, null = read_model(alternative, prior, interval, baseline)
    if np.shape(names) != (2,):
        raise InputError("names must be two names.")
    data = model.check_data({"successes": successes, "trials": trials})
    totals = zip(map(str, names), *(counts.sum(axis=0) for counts in data.values()), strict=True)
    rows: list[tuple[str, ...]] = [
        (name, f"{z:,.0f}", f"{n:,.0f}", f"{z / n:.4g}" if n else "") for name, z, n in totals
    ]
    meaning = f"the log odds ratio of {names[1]} to {names[0]}"
    effects = {"psi": meaning, "difference": f"the rate of {names[1]} minus that of {names[0]}"}
    effects |= {f"rate_{k}": f"the rate of {name}" for k, name in enumerate(names, start=1)}
    table = Table(("group", "successes", "trials", "rate"), rows, [])
    return against_null(
        model, null, data, meaning, title="A/B test", descriptives=table, effects=effects
    )
