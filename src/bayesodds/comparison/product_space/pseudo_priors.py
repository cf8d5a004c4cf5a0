"""Pseudo-priors: the density of a model's parameters while another model is active."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from jax import Array
from jax.tree_util import Partial

from bayesodds.errors import InputError, NotApplicableError, suggest
from bayesodds.estimators.fit import Fit
from bayesodds.estimators.problem import Problem
from bayesodds.frontends.binding import BoundModel, bind, data_taken
from bayesodds.frontends.numpyro.build import build_target, flattener
from bayesodds.frontends.numpyro.traced_function import TracedFunction
from bayesodds.numerics.arrays import Point
from bayesodds.numerics.weights import Floats
from bayesodds.options import PSEUDO_PRIOR_NAMES
from bayesodds.targets.findings import raise_findings
from bayesodds.targets.target import Target

_PROBES = 2048


class PseudoPrior(NamedTuple):
    """Both work on the problem's `landscape`. A draw outside the model's support is NaN."""

    draw: Callable[[int, Fit | None], Floats]  # so many, given the fit of the pilot run
    log_density: Callable[[Target, Array], Array] | None = None  # None: that of the fit


def _draw_from_fit(problem: Problem, count: int, fit: Fit | None) -> Floats:
    if fit is None:
        return np.zeros((count, 0))
    normals = problem.rng.normal(size=(count, problem.target.dim))
    return fit.proposal.sample(normals, problem.rng)


def _check_draws(target: Target, problem: Problem, what: str) -> None:
    """The sampler is right only if the draws follow the density."""
    if not target.layout.can_draw_prior:
        raise NotApplicableError(f"The {what} cannot be sampled. Use the automatic pseudo-prior.")
    points, findings = target.checked_prior_draws(_PROBES, problem.rng)
    raise_findings(findings, tuple(site.name for site in target.layout.latents), possible=True)
    rounded = (np.diff(np.sort(points, axis=0), axis=0) == 0).mean(axis=0) > 0.002
    for name in target.layout.by_coordinate("name")[rounded]:
        raise NotApplicableError(
            f"The {what} of {str(name)!r} has mass closer to a bound than float64 can draw. "
            "Use the automatic pseudo-prior."
        )


def _true_prior(problem: Problem) -> PseudoPrior:
    _check_draws(problem.target, problem, "prior")

    def draw(count: int, _: Fit | None) -> Floats:
        return problem.landscape.convert(problem.target.prior_draws(count, problem.rng))

    return PseudoPrior(draw, Partial(Target.log_prior))


def _log_guide(guide: Target, flatten: TracedFunction, target: Target, point: Point) -> Array:
    here = target.at(point)
    there = guide.at(flatten({site.name: here.values[site.name] for site in guide.layout.latents}))
    value = there.log_prior - there.log_jacobian + here.log_jacobian
    return jnp.where(jnp.isfinite(value), value, -jnp.inf)


def _prior_of(other: BoundModel, problem: Problem) -> PseudoPrior:
    """Use the prior of another model, the guide, that has the same parameters."""
    target, guide = problem.target, build_target(other, must_observe=False)
    mine, theirs = ({s.name: s.shape for s in t.layout.latents} for t in (target, guide))
    if mine != theirs:
        raise InputError(
            f"The pseudo-prior has the parameters and shapes {theirs}, but the model has {mine}."
        )
    _check_draws(guide, problem, "pseudo-prior")
    flatten = flattener(problem.model, target.layout)

    def draw_as_written(count: int) -> Floats:
        values = guide.constrain(guide.prior_draws(count, problem.rng), latents_only=True)
        points = flatten.rows(values)
        for name, again in target.constrain(points, latents_only=True).items():
            kept = np.isclose(again, values[name], rtol=1e-6, atol=1e-12)
            points[~kept.reshape(count, -1).all(axis=1)] = np.nan
        return points

    if np.isnan(draw_as_written(_PROBES)).any(axis=1).mean() > 0.9:
        raise InputError("The pseudo-prior lies almost wholly outside the parameters' support.")
    return PseudoPrior(
        lambda count, _: problem.landscape.convert(draw_as_written(count)),
        Partial(_log_guide, guide, flattener(other, guide.layout)),
    )


def _with_priors(problem: Problem, priors: Mapping[str, Any]) -> BoundModel:
    names = [latent.name for latent in problem.target.layout.latents]
    for name, prior in priors.items():
        if name not in names:
            raise InputError(
                f"The pseudo-prior names {name!r}, which is no continuous parameter of the model. "
                f"{suggest(name, names)}"
            )
        if not isinstance(prior, dist.Distribution) or prior.support.is_discrete:
            raise InputError(f"The pseudo-prior of {name!r} must be a continuous distribution.")
    return problem.model.edited(priors=dict(priors))


def pseudo_prior_for(problem: Problem, choice: Any) -> PseudoPrior:
    """Interpret "auto", "prior", distributions by site name, or a model whose prior to use."""
    if isinstance(choice, str):
        if choice not in PSEUDO_PRIOR_NAMES:
            raise InputError(
                f"Unknown pseudo_prior {choice!r}. {suggest(choice, PSEUDO_PRIOR_NAMES)}"
            )
        if choice == "prior" and problem.target.dim:
            return _true_prior(problem)
        return PseudoPrior(partial(_draw_from_fit, problem))
    latents = problem.target.layout.latents
    if not latents:
        raise InputError("The model has no continuous parameters, so it takes no pseudo-prior.")
    if isinstance(choice, dist.Distribution) and len(latents) == 1:
        choice = {latents[0].name: choice}
    if isinstance(choice, Mapping):
        return _prior_of(_with_priors(problem, choice), problem)
    if isinstance(choice, dist.Distribution) or not callable(choice):
        raise InputError(
            'A pseudo-prior is "auto", "prior", a dict of distributions by site name, or a model '
            f"with the same parameters, not {type(choice).__name__}."
        )
    guide = bind(choice, data_taken(choice, problem.model.data))
    return _prior_of(guide.edited(pinned=problem.model.edits.pinned), problem)
