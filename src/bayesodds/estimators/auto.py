"""`auto`: the cheapest method whose diagnostics pass."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace

import numpy as np

from bayesodds.estimators import bridge, exact, grid, importance, smc
from bayesodds.estimators.fit import Fit, fit_of
from bayesodds.estimators.folding import on_one_labelling
from bayesodds.estimators.marginalised import MarginalProblem, marginal_problems
from bayesodds.estimators.periodic import on_the_torus
from bayesodds.estimators.problem import BUDGET_NANOSECONDS, NOISY, Problem
from bayesodds.estimators.result import Evidence
from bayesodds.estimators.whitening import Whitening
from bayesodds.inference.diagnostics import is_even
from bayesodds.inference.importance_sampling import UNEVEN
from bayesodds.inference.thresholds import agree

_GRID_NANOSECONDS = 2e9
_CHAIN_NANOSECONDS = 2e10  # about what chains take, at the least, where a proposal has failed


def best_of(results: Iterable[Evidence]) -> Evidence:
    """Return the first reliable result, or else the most precise, with the others' failures."""
    tried = []
    for result in results:
        tried.append(result)
        # No method mends the model's digits, but the whole target can be kept from the worst.
        if result.reliable or (result.failures == (NOISY,) and not result.integrated):
            break
    best = min(tried, key=lambda result: (not result.reliable, result.method != "smc", result.se))
    best = best if np.isfinite(best.se) else min(tried, key=lambda result: result.se)
    attempts = (
        f"{other.method}: {'; '.join(other.failures)}" for other in tried if other is not best
    )
    return replace(best, attempts=(*attempts, *best.attempts))


def first_reliable(problem: Problem, methods: Iterable[Callable[[Problem], Evidence]]) -> Evidence:
    return best_of(problem.charge(method(problem)) for method in methods)


def _whitened(whitening: Whitening) -> Iterator[Evidence]:
    problem = whitening.problem()
    if problem.landscape.modes.failures:
        return
    yield importance.estimate(problem)
    if len(problem.landscape.modes.found) == 1:
        yield bridge.estimate(problem)


def _beyond_importance(problem: Problem, fit: Fit | None) -> Iterator[Evidence]:
    """The methods that do not rest on a fitted proposal's reaching the whole posterior."""
    modes, whitening = problem.landscape.modes, Whitening(problem)
    cost = whitening.nanoseconds
    if cost < _CHAIN_NANOSECONDS:
        yield from _whitened(whitening)
    # Chains cannot weigh separated modes, but they can follow a ridge that was turned onto an axis.
    connected = len(modes.found) == 1 or (problem.unturned is not None and not modes.failures)
    if connected:
        yield (bridged := bridge.estimate(problem))
        fit = bridged.fit
    if _CHAIN_NANOSECONDS <= cost < BUDGET_NANOSECONDS:
        yield from _whitened(whitening)
    if problem.layout.can_draw_prior:
        yield smc.estimate(problem, fit)
    if not connected and not modes.failures:  # the modes may be bumps on one ridge
        yield bridge.estimate(problem)


def _has_a_cheaper_whole(problem: Problem) -> bool:
    """Each step of a chain on a sampled integral costs hundreds of steps on the whole target."""
    return (
        isinstance(problem, MarginalProblem) and not problem.is_exact and problem.whole.layout.dense
    )


def _ladder(problem: Problem) -> Iterator[Evidence]:
    dim, single = problem.layout.dim, len(problem.modes.found) == 1
    # In the first case no method can pass, and in the second there is no other.
    if problem.modes.unconverged or not problem.layout.dense:
        yield importance.estimate(problem)
        return
    # A grid takes thousands of nodes, and would take an inner integral's noise for its own error.
    gridded = not isinstance(problem, MarginalProblem) or (
        problem.is_exact
        and problem.pace * grid.FIRST_NODES.get(dim, 0) ** dim < _GRID_NANOSECONDS / 4
    )
    if dim <= 2 and gridded:  # narrow modes far apart would need millions of nodes
        yield grid.estimate(problem, np.inf if single else _GRID_NANOSECONDS)
    fit = None
    if not problem.landscape.modes.failures:  # no proposal can cover modes that were not found
        yield (weighed := importance.estimate(problem))
        if isinstance(problem, MarginalProblem) and problem.sharpen():  # far cheaper than chains
            yield (weighed := importance.estimate(problem, failed=weighed.fit))
        fit = weighed.fit
    yield from (smaller.solve(_any) for smaller in marginal_problems(problem, first=False))
    if fit is None or not _has_a_cheaper_whole(problem):
        yield from _beyond_importance(problem, fit)
    if dim <= grid.MAX_DIM and (dim > 2 or not single) and gridded:
        yield grid.estimate(problem)


def _not_refuted(results: Iterable[Evidence]) -> Iterator[Evidence]:
    """An unbiased estimate may fail by missing mass, but what it did find is there."""
    earlier = list[Evidence]()
    for result in results:
        if result.reliable and earlier:
            short = any(
                other.log_z > result.log_z
                and not agree(other.log_z - result.log_z, other.se, result.se)
                for other in earlier
            )
            result = result.checked(
                "earlier attempts", ["an earlier attempt found more mass"] * short
            )
        # One draw at which the density is noise could put an estimate anywhere.
        if result.method in ("importance", "smc") and "rounding" in result.checks:
            earlier.append(result)
        yield result


def _climb(problem: Problem) -> Evidence:
    return best_of(_not_refuted(map(problem.charge, _ladder(problem))))


def _any(problem: Problem) -> Evidence:
    if problem.posterior is not None:
        return bridge.estimate(problem, importance.estimate)
    plain = not problem.target.marginal and problem.unturned is None
    many = plain and problem.layout.dim > 2 and len(problem.modes.found) > 2
    return (on_one_labelling(problem, _climb) if many else None) or _climb(problem)


def marginalising(method: Callable[[Problem], Evidence], problem: Problem) -> Evidence:
    """Run the method with the local parameters integrated out, and failing that on them all."""

    def attempts() -> Iterator[Evidence]:
        result = None
        for smaller in marginal_problems(problem):
            yield (result := smaller.solve(method))
            if not result.reliable and problem.posterior is not None and result.draws:
                return  # the fault is in the user's draws
        if result is None or problem.layout.dense:
            yield on_the_torus(method, problem)

    return best_of(attempts())


def estimate(problem: Problem) -> Evidence:
    return exact.estimate(problem) if exact.applies(problem) else marginalising(_any, problem)


def confirmed_importance(problem: Problem) -> Evidence:
    """Importance sampling. If its weights are too uneven to stand alone, a second method agrees."""
    result = problem.charge(importance.estimate(problem, alone=not problem.layout.dense))
    if not result.reliable or is_even(result.diagnostics):
        return result
    second = best_of(map(problem.charge, _beyond_importance(problem, fit_of(result))))
    agrees = agree(second.log_z - result.log_z, second.se, result.se)
    doubts = [f"{UNEVEN}, and {second.method} does not confirm it"]
    return result.checked("second method", [] if second.reliable and agrees else doubts)
