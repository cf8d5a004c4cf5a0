"""Carry particles from the prior toward the posterior, along prior x likelihood ** power."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Bool, Float, Int

from bayesodds.inference.mcmc import hmc
from bayesodds.numerics.arrays import Point, Points, Rows, Square, Vector
from bayesodds.numerics.batches import in_batches
from bayesodds.numerics.compiling import compiled
from bayesodds.numerics.weights import Floats
from bayesodds.targets.target import Target, zero_if_nan

# Each move draws its step from this ladder, so that wide and narrow regions are both served.
# On the second ladder a move changes one coordinate, which a narrow other one then cannot hold up.
LADDER = 2.0 ** np.arange(-13, 3)
RUNGS = np.tile(LADDER, 2)


class Stage(NamedTuple):
    """`moves` even rises of the power from `low` to `high`, each followed by an HMC transition.

    Transitions take `leaps` steps in the units of `factor`, or of one coordinate's `widths`.
    `chances` are those of the RUNGS.
    """

    low: Any
    high: Any
    moves: Any
    leaps: Any
    factor: Square
    widths: Vector
    chances: Float[Any, " rung"]

    @property
    def evaluations(self) -> float:
        """The cost for one particle."""
        return float(hmc.GRADIENT_COST * self.moves * (self.leaps + 1))

    def power(self, move: Array) -> Array:
        share = (move + 1) / self.moves
        geometric = self.low ** (1 - share) * self.high**share
        return jnp.where(self.low > 0, geometric, share * self.high)


class Moved(NamedTuple):
    """`scores` are in the units of the last move, and `rungs` are its."""

    points: Float[Any, "*particle dim"]
    heights: Float[Any, "*particle"]
    log_weights: Float[Any, "*particle"]
    scores: Float[Any, "*particle dim"]
    rungs: Int[Any, "*particle"]


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Path:
    """Where `following`, the centring's summary of the data is tempered with the data.

    The coordinates then go from non-centred to centred, and take the particles along.
    """

    target: Target
    following: Bool[Any, " dim"]

    def centring(self, power: Any, xp: Any = jnp) -> Any:
        centring, share = self.target.centring, xp.where(self.following, power, 1.0)
        return centring._replace(precision=share * centring.precision, pull=share * centring.pull)

    def height(self, power: Array, point: Point) -> Array:
        density = replace(self.target, centring=self.centring(power)).at(point)
        tempered = jnp.where(power > 0, power * density.log_likelihood, 0.0)
        return zero_if_nan(density.log_prior + tempered)

    def heights(self, power: float, points: Points) -> Floats:
        return in_batches(partial(_heights, self, np.float64(power)), points, self.target.batch)

    def advance(
        self, stage: Stage, points: Points, heights: Floats, rng: np.random.Generator
    ) -> Moved:
        """`heights` are at the stage's low power."""
        rows = points, heights, rng.integers(2**63, size=len(points))
        function = partial(_advance, self, jax.device_put(jax.tree.map(np.asarray, stage)))
        return Moved(*in_batches(function, rows, min(self.target.batch, 512), spread=True))


@compiled("quick")
def _heights(path: Path, power: Array, points: Rows) -> Array:
    return jax.vmap(partial(path.height, power))(points)


@compiled("quick")
def _advance(path: Path, stage: Stage, rows: tuple[Array, Array, Array]) -> Moved:
    thresholds = jnp.cumsum(stage.chances)[:-1]

    def move(key: Array, index: Array, now: Moved) -> Moved:
        step_key, key = jax.random.split(jax.random.fold_in(key, index))
        pick, jitter, place = jax.random.uniform(step_key, (3,))
        rung, dim = (pick > thresholds).sum(), len(now.points)
        step = LADDER[0] * 2.0 ** (rung % len(LADDER) + jitter - 0.5)
        alone = jnp.where(jnp.arange(dim) == jnp.floor(place * dim), stage.widths, 0.0)

        def shifted(shift: Array) -> Array:
            return now.points + jnp.where(rung < len(LADDER), stage.factor @ shift, alone * shift)

        def log_density(shift: Array) -> Array:
            return path.height(stage.power(index), shifted(shift))

        before = hmc.start(jnp.zeros_like(now.points), log_density)
        after, _ = hmc.transition(key, before, log_density, step, stage.leaps)
        return Moved(
            shifted(after.position),
            after.logdensity,
            zero_if_nan(now.log_weights + before.logdensity - now.heights),
            after.logdensity_grad,
            rung,
        )

    def carry(point: Point, height: Array, seed: Array) -> Moved:
        first = Moved(point, height, jnp.zeros(()), jnp.zeros_like(point), jnp.zeros((), int))
        return jax.lax.fori_loop(0, stage.moves, partial(move, jax.random.key(seed)), first)

    return jax.vmap(carry)(*rows)
