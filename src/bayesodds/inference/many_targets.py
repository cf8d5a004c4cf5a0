"""A batch of one model under many data sets, whose proposals are drawn and fitted under `vmap`."""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy.special import ndtri

from bayesodds.inference.importance_sampling import Members, Pilot, Weighed
from bayesodds.inference.proposals.protocol import Proposal, Scored, draw, locate, log_ratio
from bayesodds.inference.sobol import REPLICATES, SobolNormals, random_shifts, shifted_uniforms
from bayesodds.numerics.arrays import PerDraw, Points, Rows
from bayesodds.numerics.batches import rows_of, set_rows
from bayesodds.numerics.weights import Floats
from bayesodds.targets.stack import Stack
from bayesodds.targets.target import Target

_BLOCK = 1024  # draws in a pilot, and in one call
MOST_DRAWS = 64 * _BLOCK


def _draws(proposal: Proposal, digits: Array, shifts: Array) -> tuple[Rows, PerDraw]:
    """Return points, replicate after replicate, and their log density."""
    uniforms = shifted_uniforms(digits[None], shifts[:, None]).astype(float)
    return draw.function(proposal.with_heavy_tails(), ndtri(uniforms).reshape(-1, digits.shape[1]))


def _weigh(target: Target, digits: Array, shifts: Array, proposal: Proposal) -> PerDraw:
    points, log_proposal = _draws(proposal, digits, shifts)
    return log_ratio(target.map(target.log_joint, points), log_proposal)


def _refit(
    target: Target, digits: Array, shifts: Array, proposal: Proposal, log_weights: PerDraw
) -> Proposal:
    """The pilot draws are made again here, as that costs less than a trip to the host."""
    points = _draws(proposal, digits, shifts)[0]
    scores = 0 * points
    if not target.layout.few_globals:  # they are dropped if the fit does not read them
        scores = target.map(jax.grad(target.log_joint), points)
    fit = proposal.fitted(target.layout, Scored(points, scores, log_weights))
    sound = jnp.array([jnp.isfinite(leaf).all() for leaf in jax.tree.leaves(fit)]).all()
    return jax.tree.map(lambda new, old: jnp.where(sound, new, old), fit, proposal)


def _log_density(_: Target, points: Rows, proposal: Proposal) -> PerDraw:
    return locate.function(proposal.with_heavy_tails(), points)[1]


class ManyTargets:
    """Implements `Batch`. `proposals` is one proposal whose arrays have a row for each member.

    All members share one Sobol sequence, each under its own shifts, so their errors are
    independent.
    """

    reports_k = False

    def __init__(
        self, stack: Stack, proposals: Any, first_draws: int, rng: np.random.Generator
    ) -> None:
        self.proposals, self._trials = (jax.tree.map(np.array, proposals) for _ in range(2))
        self.first_draws, self._stack, self._rng = first_draws, stack, rng
        self.patience = int(stack.target.marginal)
        self._sobol = SobolNormals(stack.target.dim, 1, rng)
        self._pilot_digits = SobolNormals(stack.target.dim, 1, rng).digits(_BLOCK // REPLICATES)
        self._shifts = self._new_shifts()

    def _new_shifts(self) -> np.ndarray:
        return random_shifts((len(self._stack), REPLICATES, self._stack.target.dim), self._rng)

    def _on_pilot_draws(self, function: Any, members: Members, *more: Any) -> Any:
        own = rows_of((self._pilot_shifts, self._trials), members)
        return self._stack[members].map(function, _BLOCK, (self._pilot_digits,), *own, *more)

    def try_out(self, members: Members) -> list[Pilot]:
        self._pilot_shifts = self._new_shifts()
        return [Pilot(row[None], row[None]) for row in self._on_pilot_draws(_weigh, members)]

    def keep(self, member: int, _: np.ndarray) -> None:
        set_rows(self.proposals, member, rows_of(self._trials, member))

    def refit(self, members: Members, log_weights: Sequence[dict[int, np.ndarray]]) -> None:
        weights = np.stack([by_component[0] for by_component in log_weights])
        set_rows(self._trials, members, self._on_pilot_draws(_refit, members, weights))

    def weigh(self, members: Members, count: int) -> list[Weighed]:
        own, size = rows_of((self._shifts, self.proposals), members), _BLOCK // REPLICATES
        blocks = [
            self._stack[members].map(_weigh, _BLOCK, (self._sobol.digits(size),), *own)
            for _ in range(count // size)
        ]
        every = np.concatenate([b.reshape(-1, REPLICATES, 1, size) for b in blocks], axis=3)
        return [*map(Weighed.plain, every)]

    def log_density(self, members: Members, points: Points) -> Floats:
        """Return each member's proposal density at the same points."""
        own = rows_of(self.proposals, members)
        return np.asarray(self._stack[members].map(_log_density, len(points), (points,), own))
