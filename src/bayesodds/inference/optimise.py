"""L-BFGS (Liu and Nocedal, 1989), as one compiled loop or for many runs at once on the host.

A step of rate a along the direction d is accepted if f(x - a d) <= f(x) - 1e-4 a d'grad f(x), which
is Armijo's rule. The line search is unrolled into the main loop, one evaluation a pass, so no run
waits for another's. benchmarks/kernels.py times this beside optax's own line search.

On the host, every array has a last axis over the runs. The same code then serves one run or many.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from bayesodds.numerics.arrays import Point, Points, Scalar, namespace
from bayesodds.numerics.weights import Floats

_PAIRS = 8
# From the numbers of some runs and their points, to the loss and its gradient at each.
Losses = Callable[[np.ndarray, Points], tuple[Floats, Points]]


class _Run(NamedTuple):
    point: Any
    value: Any
    direction: Any
    slope: Any
    rate: Any
    stalls: Any
    memory: Any

    @classmethod
    def at(cls, start: Any, memory: Any) -> _Run:
        zero = namespace(start).zeros(start.shape[1:])
        return cls(start, zero + np.inf, 0 * start, zero, zero + 1, zero, memory)

    @property
    def trial(self) -> Any:
        return self.point - self.rate * self.direction

    @property
    def is_moving(self) -> Any:
        """A step is not shortened further once its gain would be lost in rounding."""
        visible = self.rate * self.slope > 1e-14 * (1 + abs(self.value))
        return (self.stalls < 3) & (visible | (self.rate == 1))

    def advanced(self, value: Any, gradient: Any, update: Any, tolerance: float) -> _Run:
        """Take the trial point, where the loss and its gradient are these, or shorten the step."""
        xp, trial, gain = namespace(gradient), self.trial, self.value - value
        accepted = (gain >= 1e-4 * self.rate * self.slope) & xp.isfinite(gradient).all(axis=0)
        direction, memory = update(gradient, self.memory, trial)
        # Negative curvature spoils the memory. Carry on downhill and forget it.
        downhill = _dot(direction, gradient) > 0
        if xp is jnp or not downhill.all():
            direction = xp.where(downhill, direction, gradient * _first_scale(gradient))
            kept = type(memory)(*(xp.where(downhill, part, 0) for part in memory))
            memory = kept._replace(count=xp.maximum(kept.count, 1), params=trial, updates=gradient)
        stalls = xp.where(gain < tolerance, self.stalls + 1, 0)
        moved = _Run(trial, value, direction, _dot(direction, gradient), 1.0, stalls, memory)
        stayed = self._replace(rate=self.rate * xp.where(xp.isfinite(value), 0.3, 0.1))
        return jax.tree.map(partial(xp.where, accepted), moved, stayed)


def _dot(first: Any, second: Any) -> Any:
    return (first * second).sum(axis=0)


def _first_scale(gradient: Any) -> Any:
    """With no curvature known, a step is at most 1 long."""
    return 1 / namespace(gradient).maximum(_dot(gradient, gradient) ** 0.5, 1.0)


def minimise(
    loss: Callable[[Point], Scalar], start: Point, most_steps: int, tolerance: float
) -> tuple[Point, Scalar]:
    """Return the best point and its loss. Stops once three steps each gain under `tolerance`."""
    import optax

    lbfgs = optax.scale_by_lbfgs(memory_size=_PAIRS)

    def step(now: tuple[Array, _Run]) -> tuple[Array, _Run]:
        steps, run = now
        value, gradient = jax.value_and_grad(loss)(run.trial)
        return steps + 1, run.advanced(value, gradient, lbfgs.update, tolerance)

    first = jnp.zeros((), int), _Run.at(start := jnp.asarray(start), lbfgs.init(start))
    end = jax.lax.while_loop(lambda now: (now[0] < most_steps) & now[1].is_moving, step, first)[1]
    return end.point, end.value


class _Memory(NamedTuple):
    """Like optax's: the last point and gradient, then pairs of their changes, oldest first."""

    count: Any
    params: Floats
    updates: Floats
    pairs: Floats
    weights: Floats


def _update(gradient: Floats, memory: _Memory, point: Floats) -> tuple[Floats, _Memory]:
    """Do in NumPy what `optax.scale_by_lbfgs` does: the two-loop recursion."""
    pair = np.where(memory.count > 0, [point - memory.params, gradient - memory.updates], 0.0)
    bend, square = _dot(*pair), _dot(pair[1], pair[1])
    pairs = np.concatenate([memory.pairs[1:], [pair]])
    weights = np.concatenate([memory.weights[1:], [np.where(bend == 0, 0.0, 1 / bend)]])
    direction, shares = gradient.copy(), {}
    used = np.flatnonzero(weights.any(axis=1))
    for k in used[::-1]:
        shares[k] = weights[k] * _dot(pairs[k, 0], direction)
        direction -= shares[k] * pairs[k, 1]
    scale = np.where(square > 0, bend / square, 1.0)
    direction *= np.where(memory.count > 0, scale, _first_scale(gradient))
    for k in used:
        direction += (shares[k] - weights[k] * _dot(pairs[k, 1], direction)) * pairs[k, 0]
    return direction, _Memory(memory.count + 1, point, gradient, pairs, weights)


@np.errstate(all="ignore")
def minimise_each(
    losses: Losses, starts: Points, most_steps: int, tolerance: float
) -> tuple[Points, Floats]:
    """Like `minimise` from each start. Nothing is compiled, and a run that has ended is free."""
    (count, dim), runs = starts.shape, np.arange(len(starts))
    shapes = (), (dim,), (dim,), (_PAIRS, 2, dim), (_PAIRS,)
    run = _Run.at(starts.T, _Memory(*(np.zeros((*shape, count)) for shape in shapes)))
    ends, values = np.array(starts, float), np.full(count, np.inf)
    for _ in range(most_steps):
        value, gradient = losses(runs, run.trial.T)
        run = run.advanced(value, gradient.T, _update, tolerance)
        ends[runs], values[runs] = run.point.T, run.value
        if not (moving := run.is_moving).any():
            break
        if not moving.all():
            runs, run = jax.tree.map(partial(np.compress, moving, axis=-1), (runs, run))
    return ends, values
