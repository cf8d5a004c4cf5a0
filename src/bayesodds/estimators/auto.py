"""`auto`: the cheapest method whose diagnostics pass. Tempering checks the doubtful ones."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace

import numpy as np

from bayesodds.estimators import bridge, exact, grid, importance
from bayesodds.estimators.folding import on_one_labelling
from bayesodds.estimators.problem import Problem
from bayesodds.estimators.result import Evidence
from bayesodds.estimators.smc import Tempering
from bayesodds.inference.diagnostics import TAME_WEIGHT

_GRID_NANOSECONDS, _CHECK_NANOSECONDS = 2e9, 3e10
_CHECK_EVALUATIONS = 1e6  # roughly, times the root of the dimension
_AGREEMENT = 3.0  # standard errors


def best_of(results: Iterable[Evidence]) -> Evidence:
    """Return the first reliable result, or else the most precise, with the others' failures."""
    tried = []
    for result in results:
        tried.append(result)
        if result.reliable:
            break
    best = min(tried, key=lambda result: (not result.reliable, result.method != "smc", result.se))
    best = best if np.isfinite(best.se) else min(tried, key=lambda result: result.se)
    attempts = (
        f"{other.method}: {'; '.join(other.failures)}" for other in tried if other is not best
    )
    return replace(best, attempts=(*attempts, *best.attempts))


def first_reliable(problem: Problem, methods: Iterable[Callable[[Problem], Evidence]]) -> Evidence:
    return best_of(problem.charge(method(problem)) for method in methods)


def _checked(problem: Problem, result: Evidence) -> Iterator[Evidence]:
    """Yield the result, unless particles from the prior find mass that its proposal misses.

    Neither weights nor chains can tell of a neck or a tail that they have never entered.
    """
    target = problem.target
    allowance = min(_CHECK_NANOSECONDS / problem.pace, problem.long_budget)
    if (
        not result.reliable
        or result.diagnostics["largest_weight"] < TAME_WEIGHT
        or not target.layout.can_draw_prior
        or allowance < _CHECK_EVALUATIONS * np.sqrt(target.dim)
    ):
        yield result
        return
    tempering = Tempering(problem)
    second = tempering.result(allowance)
    gap = second.log_z - result.log_z  # runs that fail fall short, so only an excess is a sign
    unseen = tempering.share_beyond(result.log_z + np.log(result.diagnostics["largest_weight"]))
    refuted = unseen > result.se or gap > _AGREEMENT * np.hypot(second.se, result.se)
    if not second.reliable and not refuted:
        yield result
        return
    yield replace(result, failures=("its proposal may miss a part of the posterior",))
    yield problem.charge(second if second.reliable else tempering.result(problem.long_budget))


def _ladder(problem: Problem) -> Iterator[Evidence]:
    if (dim := problem.target.dim) <= 2:
        # Narrow modes far apart would need millions of nodes.
        limit = np.inf if len(problem.modes.found) == 1 else _GRID_NANOSECONDS
        yield problem.charge(grid.estimate(problem, limit))
    modes, tempered = problem.landscape.modes, False
    # Chains cannot weigh separated modes, and no proposal can cover those that were not found.
    methods = [importance.estimate] * (not modes.failures)
    for method in methods + [bridge.estimate] * (len(modes.found) == 1):
        for result in _checked(problem, problem.charge(method(problem))):
            tempered |= result.method == "smc"
            yield result
    if not tempered and problem.target.layout.can_draw_prior:
        yield problem.charge(Tempering(problem).result(problem.long_budget))
    if len(modes.found) > 1 and not modes.failures:  # the modes may be bumps on one ridge
        yield problem.charge(bridge.estimate(problem))
    if dim <= grid.MAX_DIM and (dim > 2 or len(problem.modes.found) > 1):
        yield problem.charge(grid.estimate(problem))


def _not_refuted(results: Iterable[Evidence]) -> Iterator[Evidence]:
    """An unbiased estimate may fail by missing mass, but what it did find is there."""
    floor = -np.inf
    for result in results:
        if result.reliable and result.log_z + _AGREEMENT * result.se < floor:
            result = replace(result, failures=("an earlier attempt found more mass",))
        if result.method in ("importance", "smc"):
            floor = np.fmax(floor, result.log_z - 2 * _AGREEMENT * result.se)
        yield result


def _climb(problem: Problem) -> Evidence:
    return best_of(_not_refuted(_ladder(problem)))


def estimate(problem: Problem) -> Evidence:
    if exact.applies(problem):
        return exact.estimate(problem)
    if problem.posterior is not None:
        return best_of(_checked(problem, problem.charge(bridge.estimate(problem))))
    many = problem.target.dim > 2 and len(problem.modes.found) > 2
    return (on_one_labelling(problem, _climb) if many else None) or _climb(problem)
