"""Turn pilot runs and chains in the product space into each model's evidence."""

from collections.abc import Callable, Hashable, Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from bayesodds.comparison.product_space import enumeration, gibbs
from bayesodds.comparison.product_space.index_chain import IndexChain
from bayesodds.comparison.product_space.pseudo_priors import PseudoPrior
from bayesodds.comparison.product_space.sampler import PilotRun, Sampler
from bayesodds.errors import InputError
from bayesodds.estimators import auto, bridge, exact, importance
from bayesodds.estimators.fit import fit_of
from bayesodds.estimators.problem import BUDGET_NANOSECONDS, Problem
from bayesodds.estimators.result import Evidence
from bayesodds.inference.diagnostics import widening, worst_r_hat
from bayesodds.inference.mcmc.hmc import BLOCK
from bayesodds.inference.thresholds import AGREEMENT, DENSITY_ERROR, MOST_R_HAT_OF_FEW
from bayesodds.numerics.weights import Floats

KERNELS = {"enumerate": enumeration.advance, "gibbs": gibbs.advance}
MAX_MODELS = {"enumerate": 256, "gibbs": 64}
MAX_COORDINATES = 30_000
_MOST_DRAWS = 2**23
_GROUPS = 4  # of chains, each reported as one


class Joint(NamedTuple):
    """Each row of `errors` splits one log Z's error into independent parts that rows share."""

    evidence: dict[Hashable, Evidence]
    errors: dict[Hashable, Floats]
    chain: IndexChain


def check_count(method: str, count: int) -> None:
    if not 2 <= count <= MAX_MODELS[method]:
        raise InputError(
            f"Method {method!r} takes 2 to {MAX_MODELS[method]} models, not {count}. "
            "Use method 'auto'."
        )


def check_size(problems: list[Problem]) -> None:
    widest = max(problem.target.dim for problem in problems)
    if widest * len(problems) > MAX_COORDINATES:
        raise InputError(
            f"{len(problems)} models of up to {widest:,} parameters exceed the product space's "
            f"limit of {MAX_COORDINATES:,} in all. Use method 'auto'."
        )


def pilot(problem: Problem) -> Evidence:
    """Estimate log Z by a method that also returns a fitted proposal, if there are parameters."""
    if problem.target.dim == 0:
        return exact.estimate(problem)
    return auto.first_reliable(problem, [importance.estimate, bridge.estimate])


def _combine(shares: Floats, pilots: list[Evidence]) -> tuple[Floats, Floats, Floats]:
    """Return how far each log Z lies above its pilot's, its errors, and the chains' part of them.

    `shares`, by (model, chain), sums the index's conditional probabilities. The index knows only
    ratios, so the level common to all the log Z comes from the pilots.
    """
    pilot_errors = np.array([result.se for result in pilots])
    trust = 1 / np.clip(pilot_errors, DENSITY_ERROR, 1e6) ** 2
    trust /= trust.sum()
    means, chains = np.maximum(shares.mean(axis=1), 1e-300), shares.shape[1]
    scatter = (shares / means[:, None] - 1) * widening(chains) / np.sqrt(chains * (chains - 1))
    scatter -= trust @ scatter
    level = np.full((len(pilots), 1), np.hypot.reduce(trust * np.minimum(pilot_errors, 1e6)))
    errors = np.hstack([scatter, level, DENSITY_ERROR * np.eye(len(pilots))])
    return np.log(means) - trust @ np.log(means), errors, scatter


def _largest_error(errors: Floats) -> float:
    """Return the largest standard error of any log Z or log Bayes factor."""
    covariance = errors @ errors.T
    own = np.diag(covariance)
    return float(np.sqrt(max(own.max(), (own[:, None] + own - 2 * covariance).max())))


def _sample(
    sampler: Sampler,
    pilots: Mapping[Hashable, Evidence],
    goal: float,
    report: Callable[[str], None],
) -> tuple[IndexChain, list[str]]:
    """Run until every error meets the goal, or plainly never will."""
    most = max(min(_MOST_DRAWS, BUDGET_NANOSECONDS / sampler.cost) / (BLOCK * sampler.chains), 8)
    wanted = float(sampler.least_blocks)
    while True:
        while sampler.blocks < wanted:
            sampler.advance()
        index = IndexChain(tuple(pilots), sampler.index)
        _, errors, scatter = _combine(sampler.shares, list(pilots.values()))
        sound_pilots = all(result.reliable for result in pilots.values())
        error = _largest_error(errors if sound_pilots else scatter)
        report(
            f"{index.draws.size:,} draws, {index.switches:,} switches, standard error {error:.2g}"
        )
        if not sound_pilots or (error <= goal and not index.failures):
            return index, index.failures
        growth = (error / goal) ** 2
        if index.hardly_switches:  # then each entry is worth about one draw
            growth = max(growth, max(1 / goal**2, 100) / (index.fewest_entries + 3))
        if sampler.blocks * max(growth / 2, 1.25) > most:
            return index, index.failures or [
                f"the standard error would not fall below {goal:.2g} within the work budget "
                f"(it reached {error:.2g}; the index's ESS is {index.ess / index.draws.size:.1%})"
            ]
        wanted = min(sampler.blocks * np.clip(1.15 * growth, 1.25, 4.0), most)


def _in_groups(points: Floats) -> Floats:
    length = len(points) // _GROUPS
    return points[: _GROUPS * length].reshape(_GROUPS, length, points.shape[1])


def _with_draws(result: Evidence, problem: Problem, sampler: Sampler, model: int) -> Evidence:
    """Replace the pilot's draws by those of the chains."""
    active, inactive = (_in_groups(sampler.points(model, on)) for on in (True, False))
    if not problem.target.dim or active.shape[1] < 4:
        return result
    target, r_hat = problem.landscape.target, worst_r_hat(active)
    doubts = [f"the chains disagree about the parameters (R-hat {r_hat:.2f})"] * (
        r_hat > MOST_R_HAT_OF_FEW
    )
    checked = problem.conclude(
        result.method, target, result.log_z, 0.0, active, {}, {"chains": doubts}
    )
    return replace(
        result,
        draws=checked.draws,
        inactive_draws=target.constrain_chains(inactive) if inactive.shape[1] else {},
        diagnostics=result.diagnostics | {"r_hat": r_hat},
        failures=result.failures or checked.failures,
        checks=checked.checks if result.reliable else (),
    )


def run(
    method: str,
    problems: Mapping[Hashable, Problem],
    pseudo_priors: Mapping[Hashable, PseudoPrior],
    pilots: Mapping[Hashable, Evidence],
    rng: np.random.Generator,
    report: Callable[[str], None],
) -> Joint:
    """Sample the product space of the models in `pilots`, each of which has a finite log Z."""
    report("compiling the product space")
    pilot_runs = [
        PilotRun(problems[n], pseudo_priors[n], found.log_z, fit_of(found))
        for n, found in pilots.items()
    ]
    sampler = Sampler(KERNELS[method], pilot_runs, rng)
    index, failures = _sample(sampler, pilots, pilot_runs[0].problem.goal, report)
    shifts, errors, _ = _combine(sampler.shares, list(pilots.values()))
    sizes = np.linalg.norm(errors, axis=1)
    disagreement = max(np.abs(shifts) / np.hypot(sizes, [found.se for found in pilots.values()]))
    if disagreement > AGREEMENT and not failures:
        failures.append(
            f"the chains contradict the pilot runs by {disagreement:.0f} standard errors"
        )
    failures += [
        f"the pilot run of {name!r} failed: {'; '.join(found.failures)}"
        for name, found in pilots.items()
        if found.failures
    ]
    evidence = {}
    for model, (name, found) in enumerate(pilots.items()):
        diagnostics = {
            "dim": problems[name].target.dim,
            "pilot_log_z": found.log_z,
            "pilot_se": found.se,
        }
        log_z, se = float(found.log_z + shifts[model]), float(sizes[model])
        result = Evidence(log_z, se, method, diagnostics, tuple(failures), draws=found.draws)
        evidence[name] = _with_draws(result, problems[name], sampler, model)
    return Joint(evidence, dict(zip(pilots, errors, strict=True)), index)
