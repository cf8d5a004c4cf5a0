"""Pool the points of several anchors, and reweight them to any cell.

Let f be likelihood x prior. Anchor k answers for the share (f_k / Z_k) / sum_j (f_j / Z_j) of the
integrand at each point, as in MBAR. The shares sum to 1, so the estimate is unbiased whatever the
Z_j. Every term of f that no axis changes cancels, and is never evaluated here.
"""

from collections.abc import Mapping
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from scipy.special import logsumexp

from bayesodds.inference.diagnostics import widening
from bayesodds.model.dial import Dial
from bayesodds.numerics.batches import batch_size, in_batches, map_rows
from bayesodds.numerics.weights import Floats, effective_size
from bayesodds.sensitivity.anchors import Anchor
from bayesodds.sensitivity.devices import padded, sharded

_SLAB = 32  # draws a group in one call
_FLOOR = -1e300


class Sums(NamedTuple):
    """By cell: the log of the largest weight and, in units of it, the groups' sums and squares."""

    top: Any
    groups: Any
    squares: Any


class Verdict(NamedTuple):
    """By cell. `sound` ones can be believed, and `poor` ones need an anchor nearby."""

    log_z: Floats
    error: Floats
    sound: np.ndarray
    poor: np.ndarray
    size: Floats


def log_moving(dial: Dial, values: Mapping[str, Array], points: Array) -> Array:
    """Return the moving terms by (point, cell), within the memory of one batch."""
    cells = len(next(iter(values.values())))
    most = 8 * batch_size(cells * dial.size.array, 8 * cells * dial.size.factorisation)
    together = min(dial.terms.batch, most if dial.size.array > 8 else len(points))
    return map_rows(partial(jax.vmap(dial.log_moving, (0, None)), values), (points,), together)


@jax.jit
def _add_slab(
    dial: Dial, values: Mapping[str, Array], sums: Sums, points: Array, log_weights: Array
) -> Sums:
    logs = log_moving(dial, values, points.reshape(-1, points.shape[-1]))
    logs = logs.reshape(*log_weights.shape, -1) + log_weights[..., None]
    top = jnp.maximum(sums.top, logs.max(axis=(0, 1)))
    weights, shrink = jnp.exp(logs - top), jnp.exp(sums.top - top)
    return Sums(
        top,
        sums.groups * shrink + weights.sum(axis=1),
        sums.squares * shrink**2 + (weights**2).sum(axis=(0, 1)),
    )


@jax.jit
def _at_one_cell(dial: Dial, values: Mapping[str, Array], points: Array) -> Array:
    return log_moving(dial, jax.tree.map(lambda value: value[None], values), points)[:, 0]


def moving_at(dial: Dial, values: Mapping[str, Any], points: Floats) -> Floats:
    """Return the moving terms at one cell, for points shaped (group, draw, dim)."""
    rows = points.reshape(-1, points.shape[-1])
    return in_batches(partial(_at_one_cell, dial, values), rows, 2048).reshape(points.shape[:2])


class Pool:
    """Anchors that are all on grids, or all sampled."""

    def __init__(self, dial: Dial, on_grids: bool) -> None:
        self._dial, self._on_grids = dial, on_grids
        self.anchors: list[Anchor] = []
        self._cells: list[Mapping[str, Any]] = []
        self._mixed: list[Floats] = []  # log sum_j (f_j / Z_j) at each anchor's points
        self._slabs: list[tuple[Array, Array]] = []

    def _mix(self, points: Floats, first: int = 0) -> Floats:
        pairs = zip(self._cells[first:], self.anchors[first:], strict=True)
        return logsumexp([moving_at(self._dial, c, points) - a.log_z for c, a in pairs], axis=0)

    def add(self, values: Mapping[str, Any], anchor: Anchor) -> None:
        anchor.reach(self.anchors[0].drawn if self.anchors else 0)
        self.anchors.append(anchor)
        self._cells.append(values)
        self._mixed = [
            np.logaddexp(mixed, self._mix(old.points, len(self._mixed)))
            for mixed, old in zip(self._mixed, self.anchors, strict=False)
        ]
        self._mixed.append(self._mix(anchor.points))
        self._slabs = []

    def double(self) -> None:
        """Double every anchor's draws."""
        for k, anchor in enumerate(self.anchors):
            known = anchor.points.shape[1]
            anchor.reach(2 * anchor.drawn)
            self._mixed[k] = np.hstack([self._mixed[k], self._mix(anchor.points[:, known:])])
        self._slabs = []

    @property
    def size(self) -> int:
        return sum(anchor.log_weights.size for anchor in self.anchors)

    def _cut_slabs(self) -> list[tuple[Array, Array]]:
        with np.errstate(invalid="ignore"):
            log_weights = np.hstack(
                [
                    anchor.log_weights - np.log(anchor.points.shape[1]) - anchor.log_z - mixed
                    for anchor, mixed in zip(self.anchors, self._mixed, strict=True)
                ]
            )
        # No anchor answers for a point that all rule out, so a cell that allows one must fail.
        unclaimed = np.hstack(self._mixed) == -np.inf
        log_weights[unclaimed] = np.quantile(log_weights[np.isfinite(log_weights)], 0.5) + 50
        spare = ((0, 0), (0, -log_weights.shape[1] % _SLAB))
        points = np.pad(np.hstack([a.points for a in self.anchors]), (*spare, (0, 0)), "edge")
        log_weights = np.pad(log_weights, spare, constant_values=-np.inf)
        count = log_weights.shape[1] // _SLAB
        parts = (np.split(part, count, axis=1) for part in (points, log_weights))
        return jax.device_put(list(zip(*parts, strict=True)))

    def _sums(self, values: Mapping[str, np.ndarray]) -> Sums:
        self._slabs = self._slabs or self._cut_slabs()
        count, groups = len(next(iter(values.values()))), len(self.anchors[0].points)
        chunk = padded(
            max(batch_size(max(self._dial.size.array, 2048), self._dial.size.factorisation), 1)
        )
        results = []
        for first in range(0, count, chunk):
            cells = np.minimum(np.arange(first, first + chunk), count - 1)
            part = jax.device_put(sharded({name: column[cells] for name, column in values.items()}))
            sums = Sums(np.full(chunk, _FLOOR), np.zeros((groups, chunk)), np.zeros(chunk))
            for slab in self._slabs:
                sums = _add_slab(self._dial, part, sums, *slab)
            results.append(sums)
        return jax.tree.map(lambda *parts: np.hstack(parts)[..., :count], *jax.device_get(results))

    @np.errstate(all="ignore")
    def judge(self, values: Mapping[str, np.ndarray]) -> Verdict:
        """Estimate log Z at the cells that have these values."""
        sums, dim = self._sums(values), self.anchors[0].points.shape[-1]
        groups = sums.groups[:-1] if self._on_grids else sums.groups
        mean, total = groups.mean(axis=0), groups.sum(axis=0)
        log_z, size = sums.top + np.log(mean), np.nan_to_num(total**2 / sums.squares)
        if self._on_grids:
            error = np.abs(groups / mean - 1).max(axis=0) + sums.groups[-1] / mean
            sound = size > 6**dim
            return Verdict(
                log_z, error, sound, np.ones_like(sound), np.where(sound, 1 / error, size)
            )
        spread = widening(len(groups)) * (groups / mean).std(axis=0, ddof=1) / np.sqrt(len(groups))
        # The second part stands for weights so rare that none was drawn.
        bias = max(anchor.bias for anchor in self.anchors)
        error = np.sqrt(spread**2 + (1.5 / total) ** 2 + bias**2)
        own = min(effective_size(anchor.log_weights) for anchor in self.anchors)
        return Verdict(log_z, error, (size > 1000) & (total > 200), ~(size > 0.3 * own), size)
