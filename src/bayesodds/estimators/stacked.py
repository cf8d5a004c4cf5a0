"""Importance sampling for many data sets at once. It answers only where all is plain."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from bayesodds.estimators.problem import DENSITY_ERROR, Problem
from bayesodds.inference.diagnostics import TAME_WEIGHT, check_weights, replicate_error
from bayesodds.inference.sobol import REPLICATES, SobolNormals, random_shifts
from bayesodds.inference.stack_fit import (
    BLOCK,
    Gaussians,
    climb_all,
    climb_toward_the_data,
    log_joints,
    refit,
)
from bayesodds.model.indices import is_out_of_range
from bayesodds.model.stack import Stack
from bayesodds.model.target import Target
from bayesodds.numerics.weights import Floats, log_mean_exp

_POOL, _SEEDS = 1024, 256
_FIRST_BLOCKS, _MOST_BLOCKS = 4, 64
_REFITS = 2
_WIDEST_DRAW = 12.0  # standard deviations


class Estimates(NamedTuple):
    """`log_z` is NaN where a data set needs the full method."""

    log_z: Floats
    se: Floats
    largest_weight: Floats


def _faults(target: Target, point: Array, seeds: Array) -> Array:
    """Return the share of prior draws with each finding, then whether an index is too large."""
    findings = target.map(lambda seed: target.forwards(target.arguments, seed)[1], seeds)
    beyond = is_out_of_range(target.density, target.arguments, target.centring, point)
    return jnp.stack([*(flags.mean() for flags in findings.values()), beyond * 1.0])


class Stacked:
    """Works in the coordinates that suit the `pilot`, which is one of the data sets."""

    def __init__(self, pilot: Problem, own: Stack, rng: np.random.Generator) -> None:
        landscape = pilot.landscape
        self._target, self._mode = landscape.target, landscape.modes.found[0]
        self._goal, self._rng = pilot.goal, rng
        sobol = SobolNormals(own.target.dim, 1, rng)
        self._blocks = [sobol.digits(BLOCK // REPLICATES) for _ in range(_MOST_BLOCKS)]
        pool = landscape.convert(landscape.written.prior_draws(_POOL, rng)[0])
        self._pool = np.where(np.isfinite(pool), pool, self._mode.centre)
        self._log_prior = self._target.log_parts(self._pool)[0]
        self._probe = self._mode.centre, rng.integers(2**63, size=_SEEDS)
        self._usual_faults = own.map(_faults, _SEEDS, self._probe)

    def _starts(self, heights: Floats) -> Floats:
        """The pilot's mode, the highest prior draw, and arbitrary ones."""
        count = 10 if self._target.layout.mixes else 2
        chances = np.where(np.isfinite(heights), self._rng.random(heights.shape), -1)
        arbitrary = np.argpartition(-chances, count, axis=1)[:, :count]
        drawn = self._pool[np.column_stack([heights.argmax(axis=1), arbitrary])]
        return np.hstack([np.broadcast_to(self._mode.centre, drawn[:, :1].shape), drawn])

    def _weigh(self, stack: Stack, fits: Gaussians) -> Estimates:
        """Double the draws of each data set until its error is small enough, or it is hopeless."""
        found, active = Estimates(*np.full((3, len(stack)), np.nan)), np.arange(len(stack))
        log_weights, done = np.zeros((len(stack), REPLICATES, 0)), 0
        shifts = random_shifts((len(stack), REPLICATES, self._target.dim), self._rng)
        while len(active) and done < _MOST_BLOCKS:
            blocks = self._blocks[done : max(2 * done, _FIRST_BLOCKS)]
            done, own = done + len(blocks), fits.at(active)
            more = (own.log_weights(stack[active], block, shifts[active]) for block in blocks)
            log_weights = np.dstack(
                [log_weights, *(m.reshape(len(active), REPLICATES, -1) for m in more)]
            )
            log_z, again = log_mean_exp(log_weights.reshape(len(active), -1), axis=1), []
            largest = np.exp(log_weights.max(axis=(1, 2)) - log_z)
            for k in np.flatnonzero(largest < TAME_WEIGHT):
                error = replicate_error(log_weights[k])
                if error <= self._goal and not (
                    largest[k] > 6 and check_weights(log_weights[k])[1]
                ):
                    for column, value in zip(found, (log_z[k], error, largest[k]), strict=True):
                        column[active[k]] = value
                else:
                    again.append(k)
            active, log_weights = active[again], log_weights[again]
        return found._replace(se=np.hypot(found.se, DENSITY_ERROR))

    def _unseen(self, stack: Stack, fits: Gaussians, heights: Floats, log_z: Floats) -> Floats:
        """Return the share of Z that prior draws find where the proposal is far too low."""
        log_q = fits.log_density(stack, self._pool)
        relative = heights - log_z[:, None]
        shares = np.exp(relative - self._log_prior)
        return np.where(relative - log_q > np.log(TAME_WEIGHT), shares, 0.0).mean(axis=1)

    @np.errstate(all="ignore")
    def estimate(self, stack: Stack) -> Estimates:
        dim, layout = self._target.dim, self._target.layout
        valid = (stack.map(_faults, _SEEDS, self._probe) <= self._usual_faults + 0.01).all(axis=1)
        heights = stack.map(log_joints, _POOL, (self._pool,))
        widths = np.linalg.norm(self._mode.factor, axis=1)
        fits, ends = climb_all(stack, self._starts(heights), widths)
        for _ in range(_REFITS):
            shifts = random_shifts((REPLICATES, dim), self._rng)
            fits = refit(stack, _usable(fits), self._blocks[0], shifts)
        found = self._weigh(stack, _usable(fits))
        ends = np.hstack([ends, climb_toward_the_data(stack, fits, ends.shape[1])])
        one_hill = (np.linalg.norm(fits.standardise(ends), axis=2) < 2 + np.sqrt(dim) / 2).all(1)
        extent = np.abs(fits.centres) + _WIDEST_DRAW * np.linalg.norm(fits.factors, axis=2)
        plain = valid & one_hill & (extent < layout.by_coordinate("reach")).all(axis=1)
        plain &= self._unseen(stack, fits, heights, found.log_z) < found.se / 2
        return found._replace(log_z=np.where(plain, found.log_z, np.nan))


def _usable(fits: Gaussians) -> Gaussians:
    """Put any Gaussian in place of one that broke down. Its weights will then fail."""
    finite = np.isfinite(fits.centres).all(axis=1) & np.isfinite(np.linalg.slogdet(fits.factors)[1])
    fits.centres[~finite], fits.factors[~finite] = 0.0, np.eye(fits.centres.shape[1])
    return fits
