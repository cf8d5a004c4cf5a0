"""Simulate in blocks, each with its own random stream, so that a study can stop and go on.

The blocks are the cells of a surface: they are stored, and shared among hosts, in the same way.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from bayesodds.numerics.weights import Floats
from bayesodds.sensitivity.tiles import Tile, fill
from bayesodds.targets.fingerprint import digest


class Job(NamedTuple):
    """`work(count, rng)` returns a row for each run. `stream` sets it apart from other jobs."""

    work: Callable[[int, np.random.Generator], Floats]
    runs: int
    stream: tuple[int, ...]


@dataclass
class _Solver:
    blocks: list[Job]
    width: int
    seed: int
    identity: Callable[[], Any]
    tile_size: int = 1

    def fingerprint(self) -> str:
        return digest(self.identity(), self.seed, [block[1:] for block in self.blocks])

    def solve(self, tile: Tile) -> Floats:
        work, count, stream = self.blocks[tile.start]
        rng = np.random.default_rng(np.random.SeedSequence(self.seed, spawn_key=stream))
        return np.resize(work(count, rng), (1, self.width))


@dataclass(frozen=True)
class Simulation:
    """How a simulation is run. `store` is a folder for the blocks so far."""

    seed: int
    store: Path | None
    report: Callable[[str], None]

    def run(
        self, jobs: Sequence[Job], block: int, columns: int, identity: Callable[[], Any]
    ) -> list[Floats]:
        """Return each job's rows. `identity` gives all else that decides them."""
        blocks = [
            Job(work, min(block, runs - start), (*stream, start))
            for work, runs, stream in jobs
            for start in range(0, runs, block)
        ]
        solver = _Solver(blocks, columns * max(b.runs for b in blocks), self.seed, identity)
        store = fill((len(blocks),), solver, self.store, self.report, "blocks of runs")
        cells = zip(store.cells(0, len(blocks)), blocks, strict=True)
        rows = np.concatenate([cell.reshape(-1, columns)[: b.runs] for cell, b in cells])
        return np.split(rows, np.cumsum([job.runs for job in jobs])[:-1])
