"""Sum weighted points for many cells at once, and judge the estimates."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Float

from bayesodds.inference.diagnostics import widening
from bayesodds.inference.thresholds import LEAST_REWEIGHTED_SIZE, MOST_REWEIGHTED_SHARE
from bayesodds.numerics.arrays import Points
from bayesodds.numerics.batches import batch_size, map_rows, rows_of
from bayesodds.numerics.compiling import compiled, side_by_side
from bayesodds.numerics.weights import Floats, effective_size
from bayesodds.sensitivity.anchors import Anchor
from bayesodds.sensitivity.devices import padded, sharded
from bayesodds.targets.program import Size

Integrand = Callable[[Any, Array], Array]  # a pytree that gives the log at a cell and a point
FUSED = 8  # work on arrays of up to so many numbers fuses into one loop, and needs no memory
_SLAB = 32  # draws a group in one call
_FLOOR = -1e300


class Sums(NamedTuple):
    """By cell: the log of the largest weight and, in units of it, the groups' sums and squares."""

    top: Float[Any, " cell"]
    groups: Float[Any, "group cell"]
    squares: Float[Any, " cell"]


class Verdict(NamedTuple):
    """By cell. `sound` ones can be believed, and `poor` ones need an anchor nearby.

    The lower a cell's `merit`, the more it needs one.
    """

    log_z: Floats
    error: Floats
    sound: np.ndarray
    poor: np.ndarray
    merit: Floats


class Plan(NamedTuple):
    """How many cells and points to evaluate at once."""

    cells: int
    points: int

    @classmethod
    def within(cls, size: Size, most_cells: int, most_points: int) -> Plan:
        """`size` is that of the work for one cell at one point."""
        together = 8 * batch_size(16 * size.array, 8 * size.factorisation)
        cells = padded(min(most_cells, max(together // 4, 1)))
        return cls(
            cells,
            most_points if size.array <= FUSED else min(most_points, max(together // cells, 1)),
        )


@compiled("full", static_argnums=1)
def _add_slab(
    integrand: Integrand, together: int, cells: Any, sums: Sums, points: Array, log_weights: Array
) -> Sums:
    rows = (points.reshape(-1, points.shape[-1]),)
    logs = map_rows(
        partial(jax.vmap(integrand, (0, None)), cells), rows, 2 ** int(np.log2(together))
    )
    logs = logs.reshape(*log_weights.shape, -1) + log_weights[..., None]
    top = jnp.maximum(sums.top, logs.max(axis=(0, 1)))
    weights, shrink = jnp.exp(logs - top), jnp.exp(sums.top - top)
    return Sums(
        top,
        sums.groups * shrink + weights.sum(axis=1),
        sums.squares * shrink**2 + (weights**2).sum(axis=(0, 1)),
    )


def weigh(
    integrand: Integrand, plan: Plan, cells: Any, points: Points, log_weights: Floats
) -> Sums:
    """Sum weight x integrand over points shaped (group, draw, dim), for each row of `cells`."""
    spare = ((0, 0), (0, -log_weights.shape[1] % _SLAB))
    whole = (
        np.pad(points, (*spare, (0, 0)), "edge"),
        np.pad(log_weights, spare, constant_values=-np.inf),
    )
    parts = (np.split(part, part.shape[1] // _SLAB, axis=1) for part in whole)
    slabs = jax.device_put(list(zip(*parts, strict=True)))
    count, chunk = len(jax.tree.leaves(cells)[0]), plan.cells
    nothing = Sums(np.full(chunk, _FLOOR), np.zeros((len(points), chunk)), np.zeros(chunk))

    def chunk_from(first: int) -> Any:
        return sharded(rows_of(cells, np.minimum(np.arange(first, first + chunk), count - 1)))

    def total(first: int) -> Sums:
        part, sums = jax.device_put(chunk_from(first)), nothing
        for slab in slabs:
            sums = _add_slab(integrand, plan.points, part, sums, *slab)
        return jax.device_get(sums)

    results = side_by_side(total, range(0, count, chunk))
    return jax.tree.map(lambda *parts: np.hstack(parts)[..., :count], *results)


@np.errstate(all="ignore")
def judge_draws(sums: Sums, anchors: list[Anchor]) -> Verdict:
    """The groups are independent replicates."""
    count, total = len(sums.groups), sums.groups.sum(axis=0)
    size = np.nan_to_num(total**2 / sums.squares)
    spread = widening(count) * (sums.groups / total).std(axis=0, ddof=1) * np.sqrt(count)
    # The second part stands for weights so rare that none was drawn.
    error = np.sqrt(spread**2 + (1.5 / total) ** 2 + max(anchor.bias for anchor in anchors) ** 2)
    sound = (size > LEAST_REWEIGHTED_SIZE) & (total > 1 / MOST_REWEIGHTED_SHARE)
    own = min(effective_size(anchor.log_weights) for anchor in anchors)
    return Verdict(sums.top + np.log(total / count), error, sound, ~(size > 0.3 * own), size)


@np.errstate(all="ignore")
def judge_nodes(sums: Sums, dim: int) -> Verdict:
    """The groups are coarser lattices, and last the edges."""
    lattices, edges = sums.groups[:-1], sums.groups[-1]
    mean, size = lattices.mean(axis=0), np.nan_to_num(lattices.sum(axis=0) ** 2 / sums.squares)
    error, sound = np.abs(lattices / mean - 1).max(axis=0) + edges / mean, size > 6**dim
    merit = np.where(sound, 1 / error, size)
    return Verdict(sums.top + np.log(mean), error, sound, np.ones_like(sound), merit)
