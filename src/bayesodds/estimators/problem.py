"""One estimation task, with the work that several methods share done at most once."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from bayesodds.errors import InputError
from bayesodds.estimators.listed_modes import listed
from bayesodds.estimators.result import Evidence, Grid
from bayesodds.frontends.binding import BoundModel
from bayesodds.frontends.functions.likelihood import Likelihood
from bayesodds.frontends.numpyro.build import build_target, flattener
from bayesodds.inference.coordinates.recentre import Landscape, recentre
from bayesodds.inference.diagnostics import is_even
from bayesodds.inference.funnels import find_necks
from bayesodds.inference.hard_edges import beyond_the_edges
from bayesodds.inference.mcmc.given import GivenDraws, read_posterior
from bayesodds.inference.modes.effort import effort_for
from bayesodds.inference.modes.mode import Modes, least_log_z
from bayesodds.inference.modes.multistart import find_modes
from bayesodds.inference.modes.scans import draw_pools
from bayesodds.inference.modes.starts import Starts, find_starts
from bayesodds.inference.modes.torus import has_a_long_ridge
from bayesodds.inference.rounding_noise import could_mislead, error_from_noise, without_noise
from bayesodds.inference.thresholds import AGREEMENT, DENSITY_ERROR, FAR_BEHIND, LOOSEST_ERROR
from bayesodds.numerics.arrays import Points
from bayesodds.numerics.low_rank import MOST_DENSE
from bayesodds.numerics.progress import Lasting
from bayesodds.targets.layout import Layout
from bayesodds.targets.marginal.target import Option, marginals_of
from bayesodds.targets.rounding import NOISE
from bayesodds.targets.target import Draw, Target

# Work is counted, not timed, so that a seed gives one result on any machine.
BUDGET_NANOSECONDS = 6e11
_LEAST_EVALUATIONS, _MOST_EVALUATIONS = 2**17, 2**26
Checks = Mapping[str, Sequence[str]]  # by name, each with its failures
NOISY = (
    "part of the posterior lies where the model's density is lost in rounding. Write a formula of "
    "your own with log1p, expm1 or a built-in distribution, and give a rate near 0 or 1 as logits"
)
_LOST = "part of the posterior lies where float64 cannot give the prior density"
_TOO_LIGHT = "the search found a mode with more mass than all the draws account for"
_WINDS = "the posterior winds round some angles, which this method cannot follow"
MAX_DIM = 10_000  # parameters that are not integrated out, as the search scans along each
# A mixture's search evaluates so many points that only a large one repays an integral at each.
_LARGE_MIXTURE = 500
_OVERHEAD = 1000.0  # nanoseconds that a sampler adds to an evaluation


def search_budget(target: Target) -> float:
    return BUDGET_NANOSECONDS / (target.cost + _OVERHEAD) / 2


def bounds_failures(layout: Layout, points: Points) -> list[str]:
    flat, reach = points.reshape(-1, layout.dim), layout.by_coordinate("reach")
    beyond = (flat.max(axis=0) > reach) | (flat.min(axis=0) < -reach)
    return [
        f"the posterior of {name!r} lies closer to a bound than float64 can resolve"
        for name in layout.sites_at(beyond)
    ]


@dataclass
class Problem:
    """A bound model and what is asked of it. `posterior` is the user's own fit, if any."""

    model: BoundModel
    rng: np.random.Generator
    target_se: float
    posterior: Any
    report: Callable[[str], None]
    traced: Target | None = None  # the model, if it has been traced already
    spent: float = 0.0
    least_cost: float = 0.0  # of an evaluation, if the landscape's coordinates are expensive
    hinted: Points | None = None  # the user's starting points
    periodic: np.ndarray | None = None  # which coordinates are, if any
    unturned: Problem | None = None  # whose search need not be made as thoroughly again
    most_dim: int = MOST_DENSE  # only importance sampling does without a whole covariance
    to_beat: float = -np.inf  # the log Z at which this model would be as probable as the best

    @cached_property
    def _checked(self) -> tuple[Target, Starts]:
        target = self.traced or build_target(self.model)
        return target, find_starts(target, self.rng, self.prior_sampler(target))

    def prior_sampler(self, target: Target) -> Draw:
        return target.prior_draws

    def check(self) -> None:
        """Refuse a faulty model now, and not when the target is first needed."""
        _ = self._checked

    @property
    def scattered(self) -> Starts:
        """The points at which the model was checked."""
        return self._checked[1]

    @property
    def layout(self) -> Layout:
        return self._checked[0].layout

    @cached_property
    def _marginals(self) -> tuple[list[Option], Iterator[Option]]:
        target = self._checked[0]
        worthwhile = not target.layout.mixes or target.dim > _LARGE_MIXTURE
        return [], marginals_of(target) if worthwhile else iter(())

    def marginals(self) -> Iterator[Option]:
        """Yield the ways to integrate out local parameters. Each is worked out when first asked."""
        found, others = self._marginals
        yield from found
        for option in others:
            found.append(option)
            yield option

    @cached_property
    def _searched(self) -> tuple[Target, Starts, Modes]:
        """Search for modes. If rounding noise could pass for one, leave it out and search again."""
        target, starts = self._checked
        if target.dim > self.most_dim:
            raise InputError(
                f"The model has {target.dim:,} continuous parameters that are not integrated out; "
                f"the limit is {MOST_DENSE:,}, or {MAX_DIM:,} for one fit by 'auto' or "
                "'importance' in which none are. Those of a Gaussian part, of independent groups "
                "or of a Markov chain do not count, except in a product space."
            )
        self.report("searching for modes")
        pools = draw_pools(target, self.rng, self.prior_sampler(target))
        earlier = self.unturned and self.unturned.modes
        others = 0.0 if earlier else search_budget(target), self.hinted, self.report
        modes = find_modes(target, starts, pools, *others)
        if target.may_cancel and not target.guarded and could_mislead(target, modes.found):
            target = without_noise(target)
            starts = find_starts(target, self.rng)
            modes = find_modes(target, starts, draw_pools(target, self.rng), *others)
        return target, starts, modes.after(earlier) if earlier else modes

    @property
    def target(self) -> Target:
        target = self._checked[0]
        return self._searched[0] if target.may_cancel and target.dim else target

    @property
    def starts(self) -> Starts:
        return self._searched[1]

    @property
    def modes(self) -> Modes:
        return self._searched[2]

    @cached_property
    def landscape(self) -> Landscape:
        """The target as the samplers see it. Its points differ from those of `target`."""
        return recentre(*self._searched, self.rng)

    @cached_property
    def winds(self) -> bool:
        """Whether a ridge winds round some angles. Their ends cut it into pieces that hide."""
        if self.unturned or not self.layout.dim or self.target.marginal:
            return False
        return has_a_long_ridge(self.target, self.modes.found[0])

    @cached_property
    def _floor(self) -> float:
        """A bound on log Z from the heaviest mode, which a search in new coordinates may lose."""
        views: list[Any] = [self.landscape, *([self.unturned] if self.unturned else [])]
        return max(
            least_log_z(v.modes.found[0], v.target.log_joints, effort_for(v.target).draws // 2)
            for v in views
        )

    def vetted(self, result: Evidence) -> Evidence:
        """Add any checks that need whole points of the model, if the result's own are not such."""
        return result

    def as_written(self, points: Points) -> Points:
        """Return the landscape's points as whole points of the model as it is written."""
        return self.landscape.restore(points.reshape(-1, points.shape[-1])).reshape(points.shape)

    @cached_property
    def given_points(self) -> Points:
        """The user's draws as written, by (chain, draw)."""
        translation = self.model.translation
        fit = translation.read_fit(self.posterior) if translation else self.posterior
        draws = read_posterior(fit, self.layout)
        chains, length = next(iter(draws.values())).shape[:2]
        rows = {name: np.concatenate(values) for name, values in draws.items()}
        return flattener(self.model, self.layout).rows(rows).reshape(chains, length, -1)

    @cached_property
    def given(self) -> GivenDraws:
        written, landscape = self.given_points, self.landscape
        points = landscape.convert(np.concatenate(written)).reshape(written.shape)
        return GivenDraws(landscape.target, points, landscape.modes.found, self.rng)

    @property
    def cost(self) -> float:
        """Rough nanoseconds an evaluation."""
        return max(self.target.cost, self.least_cost)

    @property
    def pace(self) -> float:
        """The same with the sampler's own part."""
        return self.cost + _OVERHEAD

    @property
    def long_budget(self) -> float:
        """The most evaluations of the density that the next method may spend."""
        whole = max(BUDGET_NANOSECONDS / self.pace, _LEAST_EVALUATIONS)
        return max(whole - self.spent, whole / 4)

    @property
    def budget(self) -> float:
        """The same for a method that keeps a number for each evaluation."""
        return min(self.long_budget, _MOST_EVALUATIONS)

    def charge(self, result: Evidence) -> Evidence:
        """Take an attempt's work off the budget of those to come."""
        self.spent += result.diagnostics.get("evaluations", 0.0)
        if not result.reliable:
            self.report(Lasting(f"{result.method} was set aside: {'; '.join(result.failures)}"))
        return result

    @property
    def goal(self) -> float:
        """The sampling error to reach."""
        return float(np.sqrt(min(self.target_se, LOOSEST_ERROR) ** 2 - DENSITY_ERROR**2))

    def goal_at(self, log_z: float) -> float:
        """The same for an estimate near `log_z`. A model that is far behind needs no polish."""
        return LOOSEST_ERROR if log_z < self.to_beat - FAR_BEHIND else self.goal

    def places(self, target: Target, centres: Points) -> dict[str, Any]:
        """Return the sites' values at the modes' centres."""
        return target.constrain(centres, latents_only=True)

    def _modes_of(self, target: Target) -> Modes:
        return self.modes if target is self.target else self.landscape.modes

    def check_digits(self, target: Target, points: Points) -> tuple[float, Checks]:
        """Return the error from the density's own digits at these draws, and the checks of them.

        `target` is `self.target` or the landscape's.
        """
        self._check_edges(target, points)
        error = DENSITY_ERROR
        if target.may_cancel:
            error = max(error, error_from_noise(target, self._modes_of(target).found[0], points))
        noisy = bool(error > max(min(self.goal / 3, NOISE), DENSITY_ERROR))
        free = points if target is self.target else self.landscape.unwarped(points)
        return error, {
            "search for modes": self.modes.unconverged or self._modes_of(target).unconverged,
            "rounding": [NOISY] * noisy,
            "bounds": bounds_failures(target.layout, free),
        }

    def _check_edges(self, target: Target, points: Points) -> None:
        """A plain function may fail far out, but not where that cuts into the posterior."""
        model = self.model
        if not isinstance(model.function, Likelihood) or target.marginal:
            return
        if len(beyond := beyond_the_edges(target, points)):
            values = target.constrain(beyond, latents_only=True)
            model.function.insist_at(values, model.data | model.hyperparameters)

    def _necks(self, target: Target, points: Points) -> list[str]:
        names = target.layout.by_coordinate("name")
        return [
            f"the draws miss {neck.missed:.0%} or more of the posterior, in a funnel at one end of "
            f"{str(names[neck.axis])!r}"
            for neck in find_necks(target, self._modes_of(target).found[0], points)
        ]

    def conclude(
        self,
        method: str,
        target: Target,
        log_z: float,
        error: float,
        points: Points,
        diagnostics: dict[str, float],
        checks: Checks,
        grid: Grid | None = None,
    ) -> Evidence:
        """Add the checks that all methods share. `points` has shape (chain, draw, dim)."""
        if not np.isfinite(log_z):
            return Evidence(
                float("nan"), float("inf"), method, diagnostics, ("no draw had a positive density",)
            )
        rounding, digits = self.check_digits(target, points)
        error = float(np.hypot(error, max(self.modes.left_out, self._modes_of(target).left_out)))
        se, draws = float(np.hypot(error, rounding)), target.constrain_chains(points)
        result = Evidence(
            float(log_z), se, method, {"dim": target.dim} | diagnostics, draws=draws, grid=grid
        )
        modes = listed(target, self._modes_of(target).found, points, partial(self.places, target))
        result, goal = replace(result, modes=modes), self.goal_at(log_z)
        lost = self.starts.log_lost > log_z + np.log(se)
        for name, failures in {**digits, **checks, "prior's digits": [_LOST] * int(lost)}.items():
            result = result.checked(name, failures)
        if method not in ("grid", "prior") and self.winds:
            result = result.checked("count of modes", [_WINDS])
        if result.reliable:
            short = (
                f"the standard error would not fall below {goal:.2g} within the work budget "
                f"(it reached {se:.2g})"
            )
            result = result.checked("standard error", [short] * (not error <= goal))
        if result.reliable and grid is None:
            light = bool(log_z + AGREEMENT * se < self._floor)
            result = result.checked("mass of the heaviest mode", [_TOO_LIGHT] * light)
        even = method in ("importance", "bridge") and is_even(diagnostics)
        if result.reliable and grid is None and not even:
            result = result.checked("funnels", self._necks(target, points))
        return result
