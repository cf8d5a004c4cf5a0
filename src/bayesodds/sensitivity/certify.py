"""Add anchors and draws until every cell of a region has an estimate that can be believed."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np

from bayesodds.estimators.problem import DENSITY_ERROR, Problem
from bayesodds.estimators.result import Evidence
from bayesodds.model.dial import Dial
from bayesodds.numerics.weights import Floats
from bayesodds.sensitivity.anchors import Anchor, grid_anchor, sampled_anchor
from bayesodds.sensitivity.pool import Pool

_MOST_ANCHORS = 40
_MOST_CORNERS = 16
_MOST_NUMBERS = 2**25  # in the pooled points
_MOST_DISAGREEMENT = 4.5  # standard errors between the pool and a fresh fit
_LEAST_GAIN = 1.5  # cells that an anchor must settle, on average, to be worth more than a fit


@dataclass
class Region:
    """Cells with their argument `values`, and their `places` in the unit box, by (cell, axis).

    `problem(cell)` poses the problem at one cell, and `alone` solves it without a pool.
    """

    dial: Dial
    values: Mapping[str, np.ndarray]
    places: Floats
    problem: Callable[[int], Problem]
    alone: Callable[[int], Evidence]
    goal: float
    report: Callable[[str], None]

    def __post_init__(self) -> None:
        self.results = np.full((len(self.places), 2), np.nan)
        self._failed: set[int] = set()

    def _at(self, cells: Any) -> dict[str, Any]:
        return {name: column[cells] for name, column in self.values.items()}

    def _distances(self, cells: np.ndarray, others: Any) -> Floats:
        """Return each cell's distance to the nearest of the others."""
        gaps = [np.abs(self.places[cells] - self.places[other]).sum(axis=1) for other in others]
        return np.min(gaps, axis=0)

    def _extremes(self, cells: np.ndarray) -> list[int]:
        """Return the cells nearest the middle and the corners, where posteriors differ most."""
        places = self.places[cells]
        ends = np.array([places.min(axis=0), places.max(axis=0)])
        corners = np.array(list(product(*(sorted(set(pair)) for pair in ends.T))))
        if len(corners) > _MOST_CORNERS:
            some = np.random.default_rng(0).choice(len(corners), _MOST_CORNERS // 2, replace=False)
            corners = corners[np.union1d(some, len(corners) - 1 - some)]  # with their opposites
        nearest = [np.abs(places - at).sum(axis=1).argmin() for at in (ends.mean(axis=0), *corners)]
        return list(dict.fromkeys(map(int, cells[nearest])))

    def _next_anchors(self, poor: np.ndarray, sizes: Floats, tried: list[int]) -> list[int]:
        """Return the worst cell, and others far from it while many are waiting."""
        fresh = ~np.isin(poor, tried)
        poor, sizes = poor[fresh], sizes[fresh]
        if not len(poor):
            return []
        # Among the hopeless ones the order means nothing, so take the most remote.
        worst = poor[sizes <= max(sizes.min(), 3)]
        chosen = [int(worst[self._distances(worst, tried).argmax()])]
        for _ in range(min(len(poor) // 256, 2)):
            chosen.append(int(poor[self._distances(poor, [*tried, *chosen]).argmax()]))
        return chosen

    def _agrees(self, cell: int, anchor: Anchor) -> bool:
        log_z, error = self.results[cell]
        return abs(log_z - anchor.log_z) <= _MOST_DISAGREEMENT * np.hypot(error, anchor.error)

    def _from_one_pool(self, cells: np.ndarray, on_grids: bool) -> int:
        """Settle the cells that one pool can. Returns how many anchors it found."""
        pool, tried = Pool(self.dial, on_grids), list[int]()

        def anchor_at(cell: int) -> Anchor | None:
            tried.append(cell)
            return (grid_anchor if on_grids else sampled_anchor)(self.problem(cell))

        wanted, waiting = self._extremes(cells), cells
        while True:
            for cell in wanted:
                if (anchor := anchor_at(cell)) is None:
                    self.results[cells] = np.nan
                    return 0
                pool.add(self._at(cell), anchor)
            found = pool.judge(self._at(waiting))
            error = np.hypot(found.error, DENSITY_ERROR)
            good = found.sound & (error <= self.goal)
            self.results[waiting[good]] = np.column_stack([found.log_z, error])[good]
            poor, waiting = found.poor[~good], waiting[~good]
            settled = len(cells) - len(waiting)
            self.report(f"{len(pool.anchors)} anchors settle {settled:,} of {len(cells):,} cells")
            room = len(tried) < _MOST_ANCHORS and settled + 8 >= _LEAST_GAIN * len(tried)
            wanted = (
                self._next_anchors(waiting[poor], found.size[~good][poor], tried) if room else []
            )
            if wanted:
                continue
            affordable = 2 * pool.size * pool.anchors[0].points.shape[-1] <= _MOST_NUMBERS
            if (~poor).any() and affordable:
                waiting = waiting if room else waiting[~poor]
                pool.double()
                continue
            # Weights cannot show a mode that no anchor has, but a fresh search may.
            done = np.setdiff1d(cells[np.isfinite(self.results[cells, 0])], tried)
            if not len(done):
                return len(pool.anchors)
            remote = int(done[self._distances(done, tried).argmax()])
            anchor = anchor_at(remote)
            if anchor is not None and self._agrees(remote, anchor):
                return len(pool.anchors)
            self.results[cells] = np.nan
            if anchor is None or len(tried) >= _MOST_ANCHORS:
                return 0
            pool.add(self._at(remote), anchor)
            waiting = cells

    def fit_each(self, cells: np.ndarray) -> None:
        for number, cell in enumerate(cells, start=1):
            if cell not in self._failed and np.isnan(self.results[cell, 0]):
                self.report(f"fitting cell {number:,} of {len(cells):,} on its own")
                result = self.alone(int(cell))
                if result.reliable:
                    self.results[cell] = result.log_z, result.se
                else:
                    self._failed.add(cell)

    def settle(self, cells: np.ndarray, kinds: tuple[bool, ...]) -> None:
        """Try a pool of each kind, on grids or not. Then halve what is left, and go on."""
        extremes, anchors = self._extremes(cells), 0
        if len(cells) <= len(extremes) + 2:
            return self.fit_each(cells)
        for on_grids in kinds:
            if anchors := self._from_one_pool(cells, on_grids):
                break
        left = cells[np.isnan(self.results[cells, 0])]
        if not anchors:
            self.fit_each(np.array(extremes))
            if self._failed.issuperset(extremes):  # then the rest would take long to fail too
                return None
        elif len(cells) - len(left) < _LEAST_GAIN * anchors:
            return self.fit_each(left)
        if len(left):
            along = self.places[left, np.ptp(self.places[left], axis=0).argmax()]
            for half in np.array_split(left[np.argsort(along, kind="stable")], 2):
                if len(half):
                    self.settle(half, kinds)
        return None
