"""Supply posterior draws to the methods that need them."""

from collections.abc import Callable
from dataclasses import replace

from bayesodds.estimators.problem import Fit, Problem
from bayesodds.estimators.result import Evidence
from bayesodds.inference.chains import CHAINS, Chains, scatter
from bayesodds.inference.draws import Draws
from bayesodds.inference.mixture import Mixture

# Returns the result, and whether the draws were at least close to this posterior.
Method = Callable[[Problem, Draws], tuple[Evidence, bool]]


def run_on_draws(problem: Problem, method: Method) -> Evidence:
    """Use the user's draws if there are any, and carry on from them if they fall a little short."""
    target = problem.landscape.target
    attempts: tuple[str, ...] = ()
    if problem.posterior is None:
        transport, points = scatter(target, problem.landscape.modes.found, problem.rng)
    else:
        result, sound = method(problem, problem.given)
        every = problem.given.kept().reshape(-1, target.dim)
        problem.fit = Fit(Mixture((problem.given.transport,)), every)
        if result.reliable or not sound:
            return result
        attempts = (f"{result.method} on the given draws alone: {'; '.join(result.failures)}",)
        transport, points = (
            problem.given.transport,
            problem.rng.choice(every, CHAINS, replace=False),
        )
    chains = Chains(target, transport, points, problem.rng, problem.report, problem.budget)
    result, _ = method(problem, chains)
    if chains.diverging and chains.evaluations < problem.budget / 4:
        chains.shorten_steps()
        result, _ = method(problem, chains)
    every = chains.kept().reshape(-1, target.dim)
    problem.fit = Fit(Mixture((chains.transport,)), every, chains)
    return replace(result, attempts=attempts)
