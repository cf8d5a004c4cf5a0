"""The priors that are known exactly, so that a report need not draw them from noisy draws."""

from collections.abc import Callable, Hashable
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import jax
import numpy as np
import numpyro.distributions as dist
from numpyro import handlers

from bayesodds.comparison.result import Comparison
from bayesodds.comparison.summary import are_quantiles
from bayesodds.frontends.binding import BoundModel
from bayesodds.frontends.numpyro.densities.truncated_beta import TruncatedBeta
from bayesodds.frontends.numpyro.distributions import unwrap
from bayesodds.numerics.quantiles import Common
from bayesodds.numerics.scope import computing
from bayesodds.numerics.weights import Floats

# SciPy's name for each distribution, and its arguments: the shapes, the location and the scale.
_SCIPY: dict[type, tuple[str, Callable[[Any], tuple[Any, ...]]]] = {
    dist.Normal: ("norm", lambda d: (d.loc, d.scale)),
    dist.Cauchy: ("cauchy", lambda d: (d.loc, d.scale)),
    dist.Laplace: ("laplace", lambda d: (d.loc, d.scale)),
    dist.Logistic: ("logistic", lambda d: (d.loc, d.scale)),
    dist.StudentT: ("t", lambda d: (d.df, d.loc, d.scale)),
    dist.Uniform: ("uniform", lambda d: (d.low, d.high - d.low)),
    dist.HalfNormal: ("halfnorm", lambda d: (0, d.scale)),
    dist.HalfCauchy: ("halfcauchy", lambda d: (0, d.scale)),
    dist.Exponential: ("expon", lambda d: (0, 1 / d.rate)),
    dist.Gamma: ("gamma", lambda d: (d.concentration, 0, 1 / d.rate)),
    dist.InverseGamma: ("invgamma", lambda d: (d.concentration, 0, d.rate)),
    dist.LogNormal: ("lognorm", lambda d: (d.scale, 0, np.e**d.loc)),
    dist.Beta: ("beta", lambda d: (d.concentration1, d.concentration0, 0, 1)),
    TruncatedBeta: ("beta", lambda d: (d.a, d.b, 0, 1)),
    dist.Dirichlet: (
        "beta",
        lambda d: (d.concentration, d.concentration.sum(-1, keepdims=True) - d.concentration, 0, 1),
    ),
}
_CUT = (
    dist.LeftTruncatedDistribution,
    dist.RightTruncatedDistribution,
    dist.TwoSidedTruncatedDistribution,
)
_LEAST_MASS = 1e-9  # within a cut, for its quantiles to keep their digits
_MOST_GAP = 0.05  # between the distribution functions of a prior and of its draws
Sites = dict[
    str, tuple[str, list[np.ndarray]]
]  # SciPy's name, and the cut's ends and its arguments
_KNOWN = WeakKeyDictionary[Comparison, dict[Hashable, Sites]]()


class Marginal(NamedTuple):
    """A distribution, cut to the levels from `below` to `below + mass`."""

    whole: Common
    below: float
    mass: float

    def quantiles(self, levels: Any) -> Floats:
        return self.whole.ppf(self.below + self.mass * np.asarray(levels))

    def curve(self, low: float, high: float) -> tuple[Floats, Floats]:
        """Return the density over its bulk, with more points from `low` to `high`."""
        least, most = self.quantiles([1e-12, 1 - 1e-12])
        bulk = self.quantiles(np.linspace(0.001, 0.999, 200))
        points = np.unique(np.append(bulk, np.linspace(low, high, 200).clip(least, most)))
        return points, self.whole.pdf(points) / self.mass


def _unconditional(bound: BoundModel, draws: dict[str, Floats]) -> Sites:
    """Run the model under `vmap`, where just what depends on a latent is a tracer."""
    found: Sites = {}

    def run(values: dict[str, Any]) -> None:
        model = handlers.substitute(handlers.seed(bound.function, 0), values)
        trace = handlers.trace(model).get_trace(
            *bound.positional, **bound.data, **bound.hyperparameters
        )
        for name in (name for name in values if trace.get(name, {}).get("type") == "sample"):
            fn = unwrap(trace[name]["fn"])[0]
            base = fn.base_dist if isinstance(fn, _CUT) else fn
            if type(base) in _SCIPY and trace[name]["value"].shape == draws[name].shape[1:]:
                scipy_name, arguments = _SCIPY[type(base)]
                given = getattr(fn, "low", -np.inf), getattr(fn, "high", np.inf), *arguments(base)
                if not any(isinstance(value, jax.core.Tracer) for value in given):
                    found[name] = (
                        scipy_name,
                        [np.broadcast_to(v, draws[name].shape[1:]) for v in given],
                    )

    with computing():
        jax.vmap(run)({name: values[:1] for name, values in draws.items()})
    return found


def _sites(comparison: Comparison, model: Hashable, draws: dict[str, Floats]) -> Sites:
    known = _KNOWN.setdefault(comparison, {})
    if model not in known:
        bound, known[model] = comparison.models.get(model), {}
        if bound and not any(bound.edits) and not (bound.snapshot and bound.snapshot.prior_factors):
            try:
                known[model] = _unconditional(bound, draws)
            except Exception:  # the user's code may not run so, and then its draws will do
                return {}
    return known[model]


def exact_prior(
    comparison: Comparison, model: Hashable, draws: dict[str, Floats], site: str, entry: Any
) -> Marginal | None:
    """Return the prior of an entry of a site, if it is a common one that no other latent enters."""
    column = np.moveaxis(draws[site], 0, -1)[entry]
    if are_quantiles(column) or not np.ptp(column * 1.0):  # they are exact as they are
        return None
    if (found := _sites(comparison, model, draws).get(site)) is None:
        return None
    low, high, *arguments = (float(values[entry]) for values in found[1])
    whole = Common(found[0], (*arguments,))
    prior = Marginal(whole, whole.cdf(low), whole.cdf(high) - whole.cdf(low))
    if not prior.mass > _LEAST_MASS:
        return None
    # A factor or a handler may have changed the prior from what its statement says.
    levels = np.linspace(0.05, 0.95, 19)
    seen = (column[:, None] <= prior.quantiles(levels)).mean(axis=0)
    return prior if np.abs(seen - levels).max() < _MOST_GAP else None
