"""Estimate log Z for many data sets at once. It answers only for one plain mode."""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from bayesodds.estimators.marginalised import MarginalProblem
from bayesodds.estimators.problem import Problem
from bayesodds.inference.coordinates.bound_bijector import bends, may_bend
from bayesodds.inference.importance_sampling import adapt, sample
from bayesodds.inference.many_targets import MOST_DRAWS, ManyTargets
from bayesodds.inference.modes.effort import effort_for
from bayesodds.inference.modes.mode import widened
from bayesodds.inference.modes.stacked import (
    climb_all,
    climb_toward_the_data,
    log_joints,
    standardise,
)
from bayesodds.inference.proposals.gaussian import Gaussian
from bayesodds.inference.proposals.protocol import Proposal
from bayesodds.inference.proposals.transport import gaussian
from bayesodds.inference.thresholds import DENSITY_ERROR, EVEN_WEIGHT, MOST_FAILED_SHARE
from bayesodds.numerics.arrays import Point
from bayesodds.numerics.batches import map_rows, rows_of, set_rows
from bayesodds.numerics.low_rank import row_norms
from bayesodds.numerics.progress import silent
from bayesodds.numerics.weights import Floats
from bayesodds.targets.indices import is_out_of_range
from bayesodds.targets.marginal.target import has_probes, probes_of
from bayesodds.targets.stack import Stack
from bayesodds.targets.target import Target

_POOL, _SEEDS = 1024, 256
_FIRST_DRAWS = 256  # a replicate
_BENT = 30.0  # nats. A smaller bend at a bound hides less mass than a stacked estimate's error.
_FAR, _WIDEST_DRAW = 8.0, 12.0  # standard deviations


def _as_it_is(_: Target, fit: Gaussian) -> Proposal:
    return fit


def _as_transport(target: Target, fit: Gaussian) -> Proposal:
    return gaussian(target.layout, fit.centre, fit.factor)


class Estimates(NamedTuple):
    """`log_z` is NaN where a data set needs the full method."""

    log_z: Floats
    se: Floats
    largest_weight: Floats


def _faults(target: Target, point: Point, seeds: Array) -> Array:
    """Return the share of prior draws with each finding, then whether an index is too large."""
    draw = partial(target.forwards, target.arguments)
    _, findings = map_rows(draw, (seeds,), target.written_batch)
    beyond = is_out_of_range(target.density, target.arguments, target.centring, point)
    return jnp.stack([*(flags.mean() for flags in findings.values()), beyond * 1.0])


def _faults_of(stack: Stack, point: Floats, seeds: np.ndarray) -> Floats:
    points = len(seeds) * max(stack.target.batch // stack.target.written_batch, 1)
    return stack.map(_faults, points, (point, seeds))


def _are_valid(faults: Floats, usual: Floats) -> np.ndarray:
    return (faults <= usual + 0.01).all(axis=1)


def without_parameters(stack: Stack) -> Floats:
    """Return each likelihood. It is NaN where data may be faulty, as the first set's are not."""
    faults = _faults_of(stack, np.zeros(0), np.zeros(1, np.int64))
    log_z = stack.map(log_joints, 1, (np.zeros((1, 0)),))[:, 0]
    return np.where(_are_valid(faults, faults[0]), log_z, np.nan)


class Stacked:
    """Works in the coordinates that suit the `pilot`, which is one of the data sets.

    Its stacks are of the whole target. If the pilot is a marginal problem, so are all the others.
    """

    def __init__(self, pilot: Problem, own: Stack, rng: np.random.Generator) -> None:
        landscape = pilot.landscape
        self._target, self._mode = landscape.target, landscape.modes.found[0]
        self._goal, self._rng = pilot.goal, rng
        self._kinds = [_as_it_is, _as_transport]  # of proposal, cheapest first
        marginal = isinstance(pilot, MarginalProblem)
        count, self._draws = (_POOL // 4, _FIRST_DRAWS // 4) if marginal else (_POOL, _FIRST_DRAWS)
        pool = landscape.convert(pilot.prior_sampler(landscape.written)(count, rng))
        self._pool = np.where(np.isfinite(pool), pool, self._mode.centre)
        self._log_prior = self._target.log_parts(self._pool)[0]
        point = self._mode.centre
        if marginal:
            point = pilot.as_written(point[None])[0]
            self._probes = self._on_own_target(own).map(probes_of, 1, ())
            # The others are taken to be as skewed as the pilot, until their own fits show more.
            centre, factor = widened(self._mode, self._target.log_joints)
            spreads = self._mode.spreads
            self._skew = (
                (centre - self._mode.centre) / spreads,
                row_norms(factor) / spreads,
            )
            del self._kinds[0]
        self._probe = point, rng.integers(2**63, size=_SEEDS)
        self._usual_faults = _faults_of(own, *self._probe)

    def _on_own_target(self, stack: Stack) -> Stack:
        return Stack(self._target, stack.changed)

    def _keeps_the_integral(self, stack: Stack, fits: Gaussian, heights: Floats) -> np.ndarray:
        """Which data sets have the pilot's structure, and an integral that nowhere near fails."""
        probes = [tuple(jax.tree.map(lambda rows: rows[0], self._probes))]
        steps = _FAR * np.linalg.norm(fits.factor, axis=2)[:, None] * np.eye(self._target.dim)
        far = stack.map(
            log_joints, 2 * len(steps[0]), (), fits.centre[:, None] + np.hstack([-steps, steps])
        )
        return stack.map(has_probes, 1, probes) & np.isfinite(np.hstack([heights, far])).all(axis=1)

    def _is_bent(self, stack: Stack, fits: Gaussian) -> np.ndarray:
        """Which data sets have a ridge that runs into a bound, and so need their own bijector."""
        spreads, widths = (np.linalg.norm(m, axis=2) for m in (fits.factor, fits.unfactor.mT))
        axes = np.flatnonzero(self._target.layout.by_coordinate("constrained"))
        if not may_bend(spreads, 1 / widths, _BENT)[:, axes].any():
            return np.zeros(len(stack), bool)

        def heights(points: Floats) -> Floats:
            return stack.map(log_joints, points.shape[1], (), points)

        fit = fits.centre, fits.factor[:, axes] @ fits.factor.mT
        return (np.hstack([bends(heights, *fit, axes, side) for side in (1, -1)]) > _BENT).any(1)

    def _starts(self, heights: Floats) -> Floats:
        """The pilot's mode, the highest prior draw, and arbitrary ones."""
        count = 10 if self._target.layout.mixes else 2
        chances = np.where(np.isfinite(heights), self._rng.random(heights.shape), -1)
        arbitrary = np.argpartition(-chances, count, axis=1)[:, :count]
        drawn = self._pool[np.column_stack([heights.argmax(axis=1), arbitrary])]
        return np.hstack([np.broadcast_to(self._mode.centre, drawn[:, :1].shape), drawn])

    def _unseen(self, log_q: Floats, heights: Floats, log_z: Floats) -> Floats:
        """Return the share of Z that prior draws find where the proposal is far too low."""
        relative = heights - log_z[:, None]
        shares = np.exp(relative - self._log_prior)
        return np.where(relative - log_q > np.log(EVEN_WEIGHT), shares, 0.0).mean(axis=1)

    def _weigh(
        self, stack: Stack, start: Proposal, heights: Floats, draws: int
    ) -> tuple[Estimates, Proposal]:
        """Fit from these proposals on, and begin to sample with so many draws a replicate."""
        batch, members = ManyTargets(stack, start, draws, self._rng), np.arange(len(stack))
        found = sample(
            batch, adapt(batch, members, silent), lambda _: self._goal, MOST_DRAWS, silent
        ).values()
        log_z, error, largest = np.transpose(
            [(one.log_z, one.error, one.diagnostics.get("largest_weight", np.inf)) for one in found]
        )
        # That mass may have been missed, and so few prior draws measure it only roughly.
        error = np.hypot(
            error, 2 * self._unseen(batch.log_density(members, self._pool), heights, log_z)
        )
        passed = np.array([not one.failures for one in found]) & (error <= self._goal)
        return Estimates(
            np.where(passed, log_z, np.nan), np.hypot(error, DENSITY_ERROR), largest
        ), batch.proposals

    def _escalate(self, stack: Stack, fits: Gaussian, heights: Floats) -> Estimates:
        """Use the cheapest kind of proposal that few fail with, and give those few a longer try."""
        start = stack.map(self._kinds[0], _POOL, (), fits)
        found, proposals = self._weigh(stack, start, heights, self._draws)
        failed = np.flatnonzero(np.isnan(found.log_z))
        if len(failed) > MOST_FAILED_SHARE * len(stack):
            if len(self._kinds) == 1:
                return found
            del self._kinds[0]
            return self._escalate(stack, fits, heights)
        if len(failed):
            again = stack[failed], rows_of(proposals, failed), heights[failed]
            set_rows(found, failed, self._weigh(*again, 4 * self._draws)[0])
        return found

    @np.errstate(all="ignore")
    def estimate(self, stack: Stack) -> Estimates:
        dim, layout = self._target.dim, self._target.layout
        valid = _are_valid(_faults_of(stack, *self._probe), self._usual_faults)
        stack = self._on_own_target(stack)
        heights = stack.map(log_joints, len(self._pool), (self._pool,))
        widths = self._mode.spreads
        fits, ends = climb_all(stack, self._starts(heights), widths)
        tempered = min(ends.shape[1], effort_for(self._target).tempered)
        ends = np.hstack([ends, climb_toward_the_data(stack, fits, tempered)])
        one_mode = (np.linalg.norm(standardise(fits, ends), axis=2) < 2 + np.sqrt(dim) / 2).all(1)
        extent = np.abs(fits.centre) + _WIDEST_DRAW * np.linalg.norm(fits.factor, axis=2)
        within = (extent < layout.by_coordinate("reach")).all(axis=1)
        valid &= ~self._is_bent(stack, fits)
        if self._target.marginal:
            valid &= self._keeps_the_integral(stack, fits, heights)
            (lean, growth), spreads = self._skew, np.linalg.norm(fits.factor, axis=2)
            fits = fits._replace(
                centre=fits.centre + lean * spreads, factor=growth[:, None] * fits.factor
            )
        found = Estimates(*np.full((3, len(stack)), np.nan))
        if len(plain := np.flatnonzero(valid & one_mode & within)):
            set_rows(
                found, plain, self._escalate(stack[plain], rows_of(fits, plain), heights[plain])
            )
        return found
