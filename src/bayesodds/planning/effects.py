"""The design prior of one effect, as equally likely values."""

from collections.abc import Callable, Hashable, Mapping
from typing import Any, NamedTuple

import jax
import numpy as np
import numpyro.distributions as dist
from numpy.polynomial import chebyshev

from bayesodds.comparison.result import Comparison
from bayesodds.comparison.summary import flat_draws
from bayesodds.errors import InputError
from bayesodds.estimators.result import Evidence
from bayesodds.frontends.numpyro.distributions import widen
from bayesodds.numerics.weights import Floats
from bayesodds.standard.effect import OneEffect, Prior
from bayesodds.standard.samples import as_numbers

COUNT = 2**14
LEVELS = (np.arange(COUNT) + 0.5) / COUNT
FROM_PRIOR, FROM_PILOT = "drawn from its analysis prior", "drawn from the pilot study's posterior"
_DRAWS = 2**20
_NODES = chebyshev.chebpts2(17)
_TO_SERIES = np.linalg.inv(chebyshev.chebvander(_NODES, len(_NODES) - 1))
_TOLERANCE = 1e-8


class Effects(NamedTuple):
    """Sorted `values`. A chance that is averaged over them is off by about `error` at most."""

    values: Floats
    words: str
    error: float = 0.0

    @classmethod
    def of_quantiles(cls, values: Floats, words: str) -> Effects:
        """The midpoint rule errs by half a slice for each time that a chance rises or falls."""
        return cls(np.sort(values), words, 1 / len(values))

    @classmethod
    def of_draws(cls, draws: Floats, words: str) -> Effects:
        kept = np.sort(draws) if len(draws) <= COUNT else np.quantile(draws, LEVELS)
        return cls(kept, words, 0.5 / np.sqrt(len(draws)))

    def mean(self, function: Callable[[Floats], Floats]) -> float:
        """Average a smooth and monotone function, which is interpolated where values are dense."""

        def total(values: Floats) -> float:
            if values[0] == values[-1]:
                return len(values) * function(values[:1]).sum()
            if len(values) <= 2 * len(_NODES):
                return function(values).sum()
            middle, half = (values[-1] + values[0]) / 2, (values[-1] - values[0]) / 2
            series = _TO_SERIES @ function(middle + half * _NODES)
            if np.abs(series[-3:]).max() < _TOLERANCE:
                return float(np.sum(chebyshev.chebval((values - middle) / half, series)))
            return sum(map(total, np.array_split(values, 2)))

        return total(self.values) / len(self.values)


def distribution_in_words(prior: dist.Distribution) -> str:
    names = [*prior.arg_constraints, *(n for n in ("low", "high") if hasattr(prior, "base_dist"))]
    given = {name: getattr(prior, name, None) for name in names}
    parts = [
        f"{name}={float(value):.4g}" if np.ndim(value) == 0 else f"{name}=..."
        for name, value in given.items()
        if value is not None
    ]
    if isinstance(base := getattr(prior, "base_dist", None), dist.Distribution):
        parts.insert(0, distribution_in_words(base))
    return f"{type(prior).__name__}({', '.join(parts)})"


def draws_of(prior: dist.Distribution, shape: tuple[int, ...], rng: Any) -> Floats:
    try:
        return np.asarray(widen(prior).sample(jax.random.key(rng.integers(2**32)), shape))
    except NotImplementedError:
        raise InputError(f"The design prior {type(prior).__name__} cannot be sampled.") from None


def _of_distribution(prior: dist.Distribution, rng: Any) -> Effects:
    if prior.shape():
        raise InputError(f"A design prior must be of one number, not of shape {prior.shape()}.")
    words = f"drawn from {distribution_in_words(prior)}"
    try:
        return Effects.of_quantiles(np.asarray(widen(prior).icdf(LEVELS), float), words)
    except NotImplementedError, ImportError:
        return Effects.of_draws(draws_of(prior, (_DRAWS,), rng) * 1.0, words)


def pilot_draws(pilot: Comparison | Evidence, name: Hashable) -> dict[str, Floats]:
    """Return the posterior draws of the model of this name, by site."""
    if isinstance(pilot, Comparison):
        pilot.check_names([name])
        pilot = pilot.evidence[name]
    if not pilot.reliable:
        raise InputError(f"The pilot study's fit is unreliable: {'; '.join(pilot.failures)}.")
    return flat_draws(pilot)


def _of_pilot(pilot: Comparison | Evidence, name: Hashable, site: str, rng: Any) -> Effects:
    if site not in (draws := pilot_draws(pilot, name)) or draws[site].ndim != 1:
        raise InputError(f"The pilot study has no draws of {site!r}. Is it of another test?")
    bound = pilot.models.get(name) if isinstance(pilot, Comparison) else None
    if bound is not None and isinstance(bound.family, OneEffect):
        quantiles = bound.family.posterior_draws(bound.data, COUNT, rng)[site]
        return Effects.of_quantiles(quantiles, FROM_PILOT)
    return Effects.of_draws(draws[site], FROM_PILOT)


def read_effects(given: Any, name: Hashable, site: str, limits: tuple[float, float]) -> Effects:
    """Take a number, values to draw from, a distribution, or the pilot fit of the model `name`."""
    rng = np.random.default_rng(0)
    if isinstance(given, Mapping) and [*given] == [site]:  # as for a NumPyro model
        given = given[site]
    if isinstance(given, Comparison | Evidence):
        found = _of_pilot(given, name, site, rng)
    elif isinstance(given, dist.Distribution):
        found = _of_distribution(given, rng)
    elif isinstance(given, Prior):
        found = Effects.of_quantiles(given.quantiles(LEVELS), f"drawn from {given}")
    else:
        values = np.sort(as_numbers("effect", given), axis=None)
        if not 0 < len(values) <= _DRAWS:
            raise InputError(f"effect must hold 1 to {_DRAWS:,} values, not {len(values):,}.")
        many = f"drawn from {len(values):,} given values with mean {values.mean():.4g}"
        found = Effects(values, many if len(values) > 1 else f"{values[0]:g}")
    for odd in found.values[~((limits[0] <= found.values) & (found.values <= limits[1]))][:1]:
        raise InputError(
            f"The true {site} must lie from {limits[0]:.12g} to {limits[1]:.12g}, but it can be "
            f"{odd:g}." + " Cut the design prior to that range." * (len(found.values) > 1)
        )
    return found
