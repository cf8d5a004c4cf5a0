"""Refuse a prior whose mass is not 1. Only priors that give cause for doubt are integrated."""

import numpy as np

from bayesodds.errors import ModelError
from bayesodds.estimators import auto, prior
from bayesodds.estimators.problem import Problem
from bayesodds.estimators.propriety import check_propriety
from bayesodds.frontends.binding import BoundModel
from bayesodds.frontends.numpyro.improper import refuse_improper
from bayesodds.frontends.numpyro.prior_terms import flat_without_a_factor, prior_factors
from bayesodds.inference.thresholds import AGREEMENT
from bayesodds.numerics.progress import silent
from bayesodds.targets.target import Target

_TARGET_SE = 0.002
_ROUNDING = 1e-4


def _quoted(names: list[str]) -> str:
    return ", ".join(map(repr, names))


def check_prior_mass(bound: BoundModel, target: Target) -> list[str]:
    """Return the observed sites that belong to the prior."""
    layout, bound = target.layout, bound.edited(weights={})
    factors = prior_factors(bound, target)
    improper = [latent.name for latent in layout.latents if latent.improper]
    unvouched = [one.name for one in layout.latents if not one.vouched and not one.improper]
    flat = [latent.name for latent in layout.latents if latent.flat]
    for name in flat_without_a_factor(bound, target, factors):
        refuse_improper(name)
    if not factors and not unvouched:
        return []
    ignored = {name for name, _ in layout.observed if name not in factors}
    without_data = bound.edited(ignored=frozenset(ignored), made_proper=frozenset(improper))
    problem = Problem(without_data, np.random.default_rng(0), _TARGET_SE, None, silent)
    try:
        check_propriety(problem, "flat")
    except ModelError:
        refuse_improper(flat[0])
    # A user's `sample` need not agree with their `log_prob`, so only a factor can be averaged.
    averaged = (
        not unvouched
        and problem.layout.dim
        and problem.layout.dense
        and problem.layout.can_draw_prior
    )
    mass = auto.first_reliable(problem, [prior.estimate] * bool(averaged) + [auto.estimate])
    doubt = 0.0 if mass.reliable else 0.5
    if abs(mass.log_z) <= AGREEMENT * mass.se + _ROUNDING + doubt and mass.se < 0.5:
        return factors
    size = f"{np.exp(mass.log_z):.3g}" if mass.reliable else "unknown, and perhaps infinite"
    causes = []
    if factors:
        causes.append(
            f"No data enter {_quoted(factors)}, so it changes the prior. Use a truncated "
            "distribution or an OrderedTransform, or subtract the log of that mass in the factor. "
            "If it is part of the likelihood, pass what it observes as data."
        )
    if flat:
        causes.append(f"Without a factor of mass 1, the prior of {_quoted(flat)} is improper.")
    if own := [name for name in unvouched if name not in flat]:
        causes.append(
            f"Normalise the distribution of {_quoted(own)} over its support. Ordering K "
            "independent draws leaves 1/K! of their mass: add log K! or use an OrderedTransform."
        )
    raise ModelError(
        f"The prior's mass is not 1 but {size}, so Z would be off by as much. {' '.join(causes)}"
    )
