"""Fill a model surface tile by tile, so that memory stays bounded and a stopped run can go on."""

import math
from collections.abc import Callable, Iterator
from itertools import islice
from pathlib import Path
from typing import NamedTuple, Protocol

import jax
import numpy as np

from bayesodds.numerics.weights import Floats
from bayesodds.options import SHEET_SUFFIX
from bayesodds.sensitivity.devices import from_all_hosts
from bayesodds.sensitivity.store import Store


class Tile(NamedTuple):
    """A box of cells that are consecutive in C order, from the cell `start` on."""

    start: int
    box: tuple[range, ...]
    full: tuple[int, ...]  # the shape of a tile that the model surface's end does not cut short

    @property
    def size(self) -> int:
        return math.prod(map(len, self.box))


class Solver(Protocol):
    """Gives each cell of a tile its log Z and, if `width` is 2, the standard error."""

    width: int
    tile_size: int

    def fingerprint(self) -> str:
        """Return a digest of all that decides the results."""

    def solve(self, tile: Tile) -> Floats:
        """Return the results shaped (cell, width)."""


def tiles_of(shape: tuple[int, ...], most: int) -> Iterator[Tile]:
    """Yield tiles of at most `most` cells that cover the shape in order."""
    if not shape:
        yield Tile(0, (), ())
        return
    cut = next(axis for axis in range(len(shape)) if math.prod(shape[axis + 1 :]) <= most)
    rest, length = shape[cut + 1 :], shape[cut]
    step = math.ceil(length / math.ceil(length / (most // math.prod(rest))))
    for number, leading in enumerate(np.ndindex(shape[:cut])):
        for first in range(0, length, step):
            box = (*(range(i, i + 1) for i in leading), range(first, min(first + step, length)))
            start = (number * length + first) * math.prod(rest)
            yield Tile(start, (*box, *map(range, rest)), (*[1] * cut, step, *rest))


def fill(
    shape: tuple[int, ...],
    solver: Solver,
    folder: Path | None,
    report: Callable[[str], None],
    unit: str = "cells",
) -> Store:
    """Solve every tile that the folder does not hold yet. Hosts take turns, and all get all."""
    hosts, me, cells = jax.process_count(), jax.process_index(), math.prod(shape)
    most = min(solver.tile_size, math.ceil(cells / hosts))
    path = folder / f"{solver.fingerprint()}-{most}{SHEET_SUFFIX}" if folder and me == 0 else None
    store = Store(shape, solver.width, path)
    stored = int(from_all_hosts(np.array(store.filled))[0])
    if stored:
        report(f"{min(stored, cells):,} of {cells:,} {unit} are stored already")

    def shared(values: Floats | None) -> list[Floats]:
        if hosts == 1 and values is not None:
            return [values]
        whole = np.zeros((most, solver.width))
        if values is not None:
            whole[: len(values)] = values
        return from_all_hosts(whole)

    def unsolved() -> Iterator[Tile]:
        for tile in tiles_of(shape, most):
            if tile.start + tile.size > stored:
                yield tile
            elif hosts > 1:
                values = shared(
                    store.cells(tile.start, tile.start + tile.size) if me == 0 else None
                )
                if me:
                    store.write(tile.start, values[0][: tile.size])

    waiting = unsolved()
    while turn := list(islice(waiting, hosts)):
        results = shared(solver.solve(turn[me]) if me < len(turn) else None)
        for tile, values in zip(turn, results, strict=False):
            store.write(tile.start, values[: tile.size])
        report(f"{store.filled:,} of {cells:,} {unit}")
    return store
