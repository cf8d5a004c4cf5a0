"""A problem over the global parameters alone, whose results have draws of all the parameters."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from bayesodds.estimators.fit import without_fit
from bayesodds.estimators.problem import NOISY, Checks, Problem, bounds_failures
from bayesodds.estimators.result import DRAWS, Evidence
from bayesodds.inference import inner_rule
from bayesodds.inference.coordinates.recentre import Landscape, recentre
from bayesodds.inference.diagnostics import check_weights, run_error
from bayesodds.inference.inner_rule import UnsoundError
from bayesodds.inference.rounding_noise import noise_at
from bayesodds.inference.thresholds import DENSITY_ERROR, MOST_DOUBT, MOST_STRAYS
from bayesodds.numerics.arrays import Points
from bayesodds.numerics.weights import log_mean_exp
from bayesodds.targets.marginal.integral import LOST
from bayesodds.targets.marginal.lattices import CHUNK, MOST_NODES
from bayesodds.targets.marginal.sampled import SampledIntegral
from bayesodds.targets.marginal.target import Marginal, with_integral
from bayesodds.targets.rounding import NOISE
from bayesodds.targets.target import Draw, Target

_LIFT_NANOSECONDS, _LEAST_LIFTS = 1e9, 100
_LEAST_SEEDS = 256
_MANY_GAUSSIAN, _MANY_SAMPLED = 30, 100  # parameters
_CHECKED = 24  # draws
_BEYOND = 0.3  # of a draw's distance from their mean
_TYPICAL = 4  # points at which the inner rule is tried
_MISMATCH = "the model's own density differs from that of the structure which was found in it"
_DOUBT = "their integral lost its digits or did not converge in a part of the posterior"


@dataclass(kw_only=True)
class MarginalProblem(Problem):
    """Its `landscape` has the unbiased target. `target` may be a smooth one, for the search."""

    whole: Problem
    marginal: Marginal

    @classmethod
    def of(cls, whole: Problem, marginal: Marginal) -> MarginalProblem:
        given = whole.model, whole.rng, whole.target_se, whole.posterior, whole.report
        problem = cls(*given, marginal.target, whole=whole, marginal=marginal)
        problem.to_beat = whole.to_beat
        problem.hinted = None if whole.hinted is None else whole.hinted[:, marginal.is_global]
        whole.report(f"integrating out {len(marginal.coordinates):,} local parameters")
        marginal.target.compile_marginal(gradient=not marginal.target.layout.few_globals)
        inner_rule.compile_ahead(marginal)
        marginal.compile_lift(problem._repeats)
        return problem

    @property
    def is_exact(self) -> bool:
        return not isinstance(self.marginal.integral, SampledIntegral)

    def prior_sampler(self, target: Target) -> Draw:
        return self.marginal.prior_draws

    def places(self, target: Target, centres: Points) -> dict[str, Any]:
        whole, is_global = self.marginal.whole, self.marginal.is_global
        points = np.zeros((len(centres), whole.dim))
        points[:, is_global] = self._points_from(super().places(target, centres), 1)
        local = set(whole.layout.by_coordinate("name")[~is_global])
        return {s: v for s, v in whole.constrain(points, True).items() if s not in local}

    def _choose_rule(self, points: Points) -> SampledIntegral:
        self.report("choosing the nodes for the local parameters")
        return self._use(inner_rule.choose_rule(self.marginal, points, self.rng))

    def sharpen(self) -> bool:
        """Take four times the nodes, if the locals are sampled. Returns whether it could."""
        landscape, integral = self.landscape, self.marginal.integral
        if (
            self.is_exact
            or 4 * CHUNK * integral.rule.chunks * integral.rule.replicates > MOST_NODES
        ):
            return False
        count = "replicates" if integral.shared else "chunks"
        rule = integral.rule._replace(**{count: np.int32(4 * getattr(integral.rule, count))})
        sharper = self._use(integral._replace(rule=rule))
        self.landscape = replace(landscape, target=with_integral(landscape.target, sharper))
        return True

    def _use(self, integral: SampledIntegral) -> SampledIntegral:
        self.marginal = replace(self.marginal, target=with_integral(self.marginal.target, integral))
        self.least_cost = integral.cost_with(
            CHUNK * int(integral.rule.chunks * integral.rule.replicates)
        )
        return integral

    @cached_property
    def landscape(self) -> Landscape:
        found = recentre(*self._searched, self.rng)
        if self.is_exact:
            return found
        mode = found.modes.found[0]
        normals = np.pad(self.rng.normal(size=(_TYPICAL - 1, len(mode.centre))), ((1, 0), (0, 0)))
        integral = self._choose_rule(found.restore(mode.centre + normals @ mode.factor.T))
        return replace(found, target=with_integral(found.target, integral))

    @cached_property
    def given_points(self) -> Points:
        return self.whole.given_points[..., self.marginal.is_global]

    @property
    def _kept(self) -> int:
        return self.marginal.whole.layout.affordable(DRAWS)

    @property
    def _repeats(self) -> int:
        """Draws of the locals for one of the globals. They share its integral, if that is slow."""
        if self.is_exact and not self.marginal.target.dim:
            return self._kept
        lifts = max(_LIFT_NANOSECONDS / self.marginal.target.cost, _LEAST_LIFTS)
        return max(int(self._kept / lifts), 1)

    def as_written(self, points: Points) -> Points:
        flat = super().as_written(points).reshape(-1, points.shape[-1])
        lifted = self.marginal.lift(flat, self._repeats, self.rng, kept=1).points
        return lifted.reshape(*points.shape[:-1], -1)

    def _points_of(self, result: Evidence) -> Points:
        """Return the globals as written, by (chain, draw)."""
        return self._points_from(result.draws, 2) if result.draws else np.zeros((1, DRAWS, 0))

    @staticmethod
    def _points_from(values: Mapping[str, Any], axes: int) -> Points:
        return np.concatenate([v.reshape(*v.shape[:axes], -1) for v in values.values()], axis=axes)

    def vetted(self, result: Evidence) -> Evidence:
        """Check a spread of the draws, and the most extreme ones.

        The integral may lose its digits at a stray far in a tail. Then the next draw in is checked
        instead, and the share of all those passed over counts as an error.
        """
        if not np.isfinite(result.log_z):
            return result.checked("inner integral", [_DOUBT])
        every = np.concatenate(self._points_of(result))
        ranked, spread = every.argsort(axis=0), range(0, len(every), -(-len(every) // _CHECKED))
        for strays in range(int(MOST_STRAYS * len(every)) + 1):
            ends = [*ranked[strays], *ranked[-1 - strays]]
            passed_over = {*ranked[:strays].flat, *ranked[len(every) - strays :].flat}
            checks, error = self._checks_at(every, [*spread, *ends])
            if checks["bounds"] or not any(checks.values()):
                break
        for name, failures in checks.items():
            if failures or name in result.checks or result.reliable:
                result = result.checked(name, failures)
        error = max(error, len(passed_over) / len(every))
        return replace(result, se=float(np.hypot(result.se, error)))

    def _checks_at(self, every: Points, rows: list[int]) -> tuple[Checks, float]:
        """Return the checks of these draws, and the error from their digits."""
        whole = self.marginal.whole
        some = every[rows] if every.size else every[:1]
        lift = partial(self.marginal.lift, count=self._repeats, rng=self.rng, kept=1)
        # Where the integral fails the target has no mass, and so no draws. Look beyond them too.
        lifted, beyond = lift(some), lift(some + _BEYOND * (some - every.mean(axis=0)))
        sound = (lifted.doubt < MOST_DOUBT).all() and (beyond.doubt < LOST).all()
        points, expected = lifted.points[:, 0], lifted.log_joints[:, 0]
        mismatch = np.abs(whole.log_joints(points) - expected) - 1e-11 * np.abs(expected)
        noise = noise_at(whole, points) if whole.may_cancel else 0.0
        noisy = noise > max(min(self.goal / 3, NOISE), DENSITY_ERROR)
        checks = {
            "rounding": [NOISY] * noisy,
            "bounds": bounds_failures(whole.layout, points),
            "structure": [_MISMATCH] * (not (mismatch < NOISE).all()),
            "inner integral": [_DOUBT] * (not sound),
        }
        return checks, max(noise, lifted.doubt.mean())

    def _whole_draws(self, result: Evidence) -> Points:
        if self.posterior is not None and not result.attempts and self.target.dim:
            return self.whole.given_points
        points, repeats = self._points_of(result), self._repeats
        chains = min(len(points), self._kept // repeats)
        length = min(self._kept // chains, points.shape[1])
        picked = np.linspace(0, points.shape[1], -(-length // repeats), endpoint=False).astype(int)
        self.report("drawing the local parameters")
        lifted = self.marginal.lift(np.concatenate(points[:chains, picked]), repeats, self.rng)
        return lifted.points.reshape(chains, -1, self.marginal.whole.dim)[:, :length]

    def _for_the_whole(self, result: Evidence) -> Evidence:
        marginal, result = self.marginal, without_fit(self.vetted(result))
        diagnostics = result.diagnostics | {
            "dim": marginal.whole.dim,
            "globals": marginal.target.dim,
        }
        draws = (
            marginal.whole.constrain_chains(self._whole_draws(result))
            if np.isfinite(result.log_z)
            else {}
        )
        return replace(
            result, diagnostics=diagnostics, integrated=marginal.methods, draws=draws, grid=None
        )

    def solve(self, method: Callable[[Problem], Evidence]) -> Evidence:
        try:
            return self._for_the_whole(method(self) if self.target.dim else self._without_globals())
        except UnsoundError as error:
            failure = f"the local parameters could not be integrated out: {error}"
            return Evidence(np.nan, np.inf, "marginalisation", failures=(failure,))

    def _without_globals(self) -> Evidence:
        nowhere = np.zeros((1, 0))
        if self.is_exact:
            return Evidence(float(self.target.log_joints(nowhere)[0]), DENSITY_ERROR, "exact")
        integral, values = self._choose_rule(nowhere), np.zeros(0)
        while True:
            seeds = self.rng.integers(1, 2**63, max(len(values), _LEAST_SEEDS), np.uint64)
            rules = (integral._replace(rule=integral.rule._replace(seed=seed)) for seed in seeds)
            values = np.append(
                values, [with_integral(self.target, one).log_joints(nowhere) for one in rules]
            )
            (diagnostics, failures), error = check_weights(values), run_error(values)
            if (error <= self.goal and not failures) or 2 * len(values) > self.budget / 16:
                break
        failures += [f"the standard error would not fall below {error:.2g}"] * (
            not error <= self.goal
        )
        se, diagnostics["evaluations"] = float(np.hypot(error, DENSITY_ERROR)), len(values)
        return Evidence(float(log_mean_exp(values)), se, "importance", diagnostics).checked(
            "weights", failures
        )


def marginals(problem: Problem, first: bool = True) -> Iterator[Marginal]:
    """Yield the ways to integrate that come `first`, or those for when importance sampling fails.

    On a small model it is tried before them, as it compiles in half the time.
    """
    dim = problem.layout.dim
    for option in problem.marginals() if dim >= _MANY_GAUSSIAN or not first else ():
        many = dim >= (_MANY_GAUSSIAN if option.gaussian else _MANY_SAMPLED)
        if first == many and (marginal := option.trace()) is not None:
            yield marginal


def marginal_problems(problem: Problem, first: bool = True) -> Iterator[MarginalProblem]:
    return (MarginalProblem.of(problem, marginal) for marginal in marginals(problem, first))
