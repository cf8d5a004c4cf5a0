"""Estimate Z on one labelling of a mixture, and give the draws all their labellings back."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from bayesodds.estimators.problem import Problem
from bayesodds.estimators.result import Evidence
from bayesodds.frontends.numpyro.build import flattener
from bayesodds.frontends.numpyro.relabelling import candidate_axes, find_symmetry, fold

_PROBES = 16


def on_one_labelling(problem: Problem, method: Callable[[Problem], Evidence]) -> Evidence | None:
    """Returns None if the model has no labels to switch."""
    target, rng, mode = problem.target, problem.rng, problem.modes.found[0]
    # A latent whose support depends on a summed-out site has no values to permute.
    known = target.constrain(mode.centre[None], latents_only=True)
    if not candidate_axes(target) or len(known) < len(target.layout.latents):
        return None
    near = mode.centre + rng.normal(size=(256, target.dim)) @ mode.factor.T
    points = np.concatenate([near[:_PROBES], target.prior_draws(_PROBES, rng)])
    points = points[
        np.isfinite(target.log_joints(points)) & ~target.layout.near_bounds(points, 12.0)
    ]
    if len(points) < _PROBES / 2:
        return None
    symmetry = find_symmetry(target, flattener(problem.model, target.layout), points)
    if symmetry is None or (folded := fold(target, symmetry, near)) is None:
        return None
    problem.report(f"ordering {symmetry.count} exchangeable components")
    result = method(replace(problem, traced=folded))
    if not result.draws:
        return result
    values = {one.name: np.concatenate(result.draws[one.name]) for one in target.layout.latents}
    chains, length = next(iter(result.draws.values())).shape[:2]
    orders = rng.permuted(np.tile(np.arange(symmetry.count), (chains * length, 1)), axis=1)
    points = symmetry.relabelled(values, orders).reshape(chains, length, -1)
    diagnostics = result.diagnostics | {"labellings": float(math.factorial(symmetry.count))}
    return replace(
        result, draws=target.constrain_chains(points), diagnostics=diagnostics, grid=None
    )
