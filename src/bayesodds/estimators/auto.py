"""`auto`: the cheapest method whose diagnostics pass."""

from collections.abc import Callable
from dataclasses import replace

from bayesodds.estimators import bridge, exact, grid, importance
from bayesodds.estimators.problem import Problem
from bayesodds.estimators.result import Evidence


def _ladder(problem: Problem) -> list[Callable[[Problem], Evidence]]:
    if exact.applies(problem):
        return [exact.estimate]
    if problem.posterior is not None:
        return [bridge.estimate]
    if problem.target.dim <= 2:
        return [grid.estimate, importance.estimate, bridge.estimate]
    last_resort = [grid.estimate] if problem.target.dim <= grid.MAX_DIM else []
    return [importance.estimate, bridge.estimate, *last_resort]


def first_reliable(problem: Problem, methods: list[Callable[[Problem], Evidence]]) -> Evidence:
    """Return the first reliable result, or else the most precise, with the others' failures."""
    results = []
    for method in methods:
        results.append(method(problem))
        if results[-1].reliable:
            break
    best = min(results, key=lambda result: (not result.reliable, result.se))
    attempts = (
        f"{other.method}: {'; '.join(other.failures)}" for other in results if other is not best
    )
    return replace(best, attempts=(*attempts, *best.attempts))


def estimate(problem: Problem) -> Evidence:
    return first_reliable(problem, _ladder(problem))
