"""Supply posterior draws to the methods that need them."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from bayesodds.estimators.fit import Fit, FittedEvidence, with_fit
from bayesodds.estimators.problem import Problem
from bayesodds.estimators.result import Evidence
from bayesodds.frontends.functions.sampled import Sampled
from bayesodds.inference.bridge_equation import check_draws
from bayesodds.inference.hard_edges import cut_short
from bayesodds.inference.mcmc.chains import CHAINS, Chains, scatter
from bayesodds.inference.mcmc.draws import Draws
from bayesodds.inference.mcmc.given import GivenDraws
from bayesodds.inference.modes.mode import unreached_mode
from bayesodds.inference.proposals.mixture import Mixture
from bayesodds.inference.thresholds import AGREEMENT, agree
from bayesodds.numerics.progress import Lasting

# Returns the result, and whether the draws were at least close to this posterior.
Method = Callable[[Problem, Draws], tuple[Evidence, bool]]
Shortcut = Callable[[Problem], FittedEvidence]  # a method that is cheaper than more chains


def _missing_bounds(problem: Problem, draws: Draws) -> list[str]:
    target = problem.landscape.target
    cut = cut_short(target, draws.transport, draws.kept(), problem.rng)
    return [
        f"the draws of {name!r} end where the density goes on, as if a bound were missing"
        for name in target.layout.sites_at(cut)
    ]


def _vetted(problem: Problem, method: Method, draws: Draws) -> tuple[Evidence, bool]:
    """Run the method, and check that its draws follow this posterior in all its modes."""
    result, sound = method(problem, draws)
    if not sound:
        return result, False
    check = check_draws(problem.landscape.target, draws.transport, draws.kept(), problem.rng)
    # A density that was copied by hand has no other check, so its draws are never set aside.
    if isinstance(problem.model.function, Sampled) and isinstance(draws, GivenDraws):
        failures = _missing_bounds(problem, draws) or check.failures
        if failures or result.diagnostics.get("mismatch", 0.0) > AGREEMENT:
            return result.checked("draws follow the posterior", failures or result.failures), False
    if check.foreign or result.reliable:
        result = result.checked("draws follow the posterior", check.failures)
    if not result.reliable:
        return result, not check.foreign
    # Even a light mode matters, if the error is smaller still.
    least = np.clip(result.se / 2, 1e-6, 1.0)
    missed = unreached_mode(problem.landscape.modes.found, draws.kept(), least)
    failures = ["no draw reached one of the posterior's modes"] * missed
    return result.checked("every mode reached", failures), not missed


def run_on_draws(
    problem: Problem, method: Method, shortcut: Shortcut | None = None
) -> FittedEvidence:
    """Use the user's draws if there are any, and carry on from them if they fall a little short."""
    target = problem.landscape.target
    attempts: tuple[str, ...] = ()
    if problem.posterior is None:
        transport, points = scatter(target, problem.landscape.modes.found, problem.rng)
    else:
        result, sound = _vetted(problem, method, problem.given)
        every = problem.given.kept().reshape(-1, target.dim)
        if result.reliable or not sound:
            return with_fit(result, Fit(Mixture((problem.given.transport,)), every))
        attempts = (f"{result.method} on the given draws alone: {'; '.join(result.failures)}",)
        problem.report(Lasting(attempts[0]))
        quick = None if shortcut is None else shortcut(problem)
        if quick and quick.reliable and agree(quick.log_z - result.log_z, quick.se, result.se):
            return replace(quick, attempts=attempts, checks=(*quick.checks, "second method"))
        transport = problem.given.transport
        points = problem.rng.choice(every, CHAINS, replace=False)
    warm = problem.posterior is not None
    chains = Chains(target, transport, points, problem.rng, problem.report, problem.budget, warm)
    result, _ = _vetted(problem, method, chains)
    if chains.diverging and chains.evaluations < problem.budget / 4:
        chains.shorten_steps()
        result, _ = _vetted(problem, method, chains)
    every = chains.kept().reshape(-1, target.dim)
    fit = Fit(Mixture((chains.transport,)), every, chains)
    return with_fit(replace(result, attempts=attempts), fit)
