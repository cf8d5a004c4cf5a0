"""Add anchors and draws until every cell of a region has an estimate that can be believed."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import product
from typing import Protocol

import numpy as np

from bayesodds.estimators.problem import Problem
from bayesodds.estimators.result import Evidence
from bayesodds.inference.thresholds import DENSITY_ERROR, agree
from bayesodds.numerics.weights import Floats
from bayesodds.sensitivity.affine_transport import MAX_DIM, MAX_NUMBERS, AffineTransport
from bayesodds.sensitivity.anchors import Anchor, grid_anchor, sampled_anchor
from bayesodds.sensitivity.cells import Cells
from bayesodds.sensitivity.gaussian_cells import exact_cells
from bayesodds.sensitivity.mbar import MBAR
from bayesodds.sensitivity.weighing import Verdict

_MOST_ANCHORS = 40
_MOST_CORNERS = 16
_MOST_NUMBERS = 2**25  # in the pooled points
_MOST_ALONE = 256  # more cells than this get smaller regions before a fit each
_PAIR_COST = 2e6  # nanoseconds to evaluate one anchor at the points of another
_PATIENCE = 4  # rounds over which new anchors must help at least two cells each
_ADVANCE = 12  # fits' worth of work that an estimator may spend before it has settled any cell


class Estimator(Protocol):
    """Estimates log Z at any cell of a region from a few anchors."""

    on_grids: bool
    anchors: list[Anchor]

    @property
    def cost(self) -> float:
        """Rough nanoseconds to judge one cell."""

    def add(self, cell: int, anchor: Anchor) -> bool:
        """Take in an anchor. Returns false if it shows that this way will not work."""

    def judge(self, cells: np.ndarray) -> Verdict: ...


@dataclass
class Region:
    """`problem(cell)` poses the problem at one cell, and `alone` solves it on its own."""

    cells: Cells
    problem: Callable[[int], Problem]
    alone: Callable[[int], Evidence]
    report: Callable[[str], None]

    def __post_init__(self) -> None:
        self.results = np.full((len(self.cells.places), 2), np.nan)
        self._failed: set[int] = set()

    def _extremes(self, cells: np.ndarray) -> list[int]:
        """Return the cells nearest the middle and the corners, where posteriors differ most."""
        places = self.cells.places[cells]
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
        chosen = [int(worst[self.cells.distances(tried, worst).argmax()])]
        for _ in range(min(len(poor) // 256, 2)):
            chosen.append(int(poor[self.cells.distances([*tried, *chosen], poor).argmax()]))
        return chosen

    def _agrees(self, cell: int, anchor: Anchor) -> bool:
        log_z, error = self.results[cell]
        return bool(agree(log_z - anchor.log_z, error, anchor.error))

    def _estimator(self, kind: str, cells: np.ndarray) -> Estimator:
        if kind == "warp":
            return AffineTransport(self.cells, cells)
        return MBAR(self.cells, on_grids=kind == "grid")

    def _run(self, estimator: Estimator, cells: np.ndarray, may_grow: bool) -> float:
        """Settle what the estimator can. Returns its work in fits, or 0 if it broke down."""
        tried, anchors, spent = list[int](), estimator.anchors, 0.0
        one_fit = 4e7 + 5e4 * self.cells.target.cost  # in nanoseconds

        def anchor_at(cell: int) -> Anchor | None:
            tried.append(cell)
            return (grid_anchor if estimator.on_grids else sampled_anchor)(self.problem(cell))

        def take(cell: int, anchor: Anchor | None) -> bool:
            if anchor is not None and anchors:
                anchor.reach(anchors[0].drawn)
            return anchor is not None and estimator.add(cell, anchor)

        wanted, waiting, hard = self._extremes(cells), cells, list[int]()
        while all(take(cell, anchor_at(cell)) for cell in wanted):
            found = estimator.judge(waiting)
            spent += (len(waiting) * estimator.cost + 2 * _PAIR_COST * len(anchors)) / one_fit
            error = np.hypot(found.error, DENSITY_ERROR)
            good = found.sound & (error <= self.cells.goal)
            self.results[waiting[good]] = np.column_stack([found.log_z, error])[good]
            poor, waiting, merit = found.poor[~good], waiting[~good], found.merit[~good]
            done = cells[np.isfinite(self.results[cells, 0])]
            self.report(f"{len(anchors)} fits settle {len(done):,} of {len(cells):,} cells")
            # Go on only while that has been cheaper than fitting each cell, or soon may be.
            pays = spent + len(tried) < len(done) + (~poor).sum() + _ADVANCE + len(cells) / 20
            hard.append(int(poor.sum()))
            stalled = len(hard) > _PATIENCE and hard[-1 - _PATIENCE] - hard[-1] < 2 * _PATIENCE
            room = (
                may_grow
                and pays
                and not stalled
                and len(tried) < _MOST_ANCHORS
                and estimator.cost < one_fit
            )
            wanted = self._next_anchors(waiting[poor], merit[poor], tried) if room else []
            if wanted:
                continue
            small = 2 * sum(anchor.points.size for anchor in anchors) <= _MOST_NUMBERS
            doubling = (
                2 * estimator.cost * (len(waiting) + len(anchors)) + _PAIR_COST * len(anchors) ** 2
            )
            if small and doubling < (~poor).sum() * one_fit:
                waiting = waiting if room else waiting[~poor]
                for anchor in anchors:
                    anchor.reach(2 * anchor.drawn)
                continue
            # Weights cannot show a mode that no anchor has, but a fresh search may.
            if not len(unfitted := np.setdiff1d(done, tried)):
                return spent + len(tried)
            remote = int(unfitted[self.cells.distances(tried, unfitted).argmax()])
            check = anchor_at(remote)
            if check is not None and self._agrees(remote, check):
                return spent + len(tried)
            self.results[cells], waiting = np.nan, cells
            if len(tried) > _MOST_ANCHORS or not take(remote, check):
                break
        self.results[cells] = np.nan
        return 0.0

    def try_closed_form(self, cells: np.ndarray) -> None:
        """Keep its values only if the full method, with all its checks, agrees at the extremes."""
        found = exact_cells(self.problem(int(cells[0])), self.cells.at(cells))
        if found is None or not len(done := cells[np.isfinite(found[:, 0])]):
            return
        self.results[cells] = found
        for cell in self._extremes(done):
            alone, (log_z, error) = self.alone(cell), self.results[cell]
            if not (alone.reliable and agree(alone.log_z - log_z, alone.se, error)):
                self.results[cells] = np.nan
                return
            self.results[cells, 1] = np.maximum(self.results[cells, 1], alone.se)

    def fit_each(self, cells: np.ndarray) -> None:
        for number, cell in enumerate(cells, start=1):
            if cell not in self._failed and np.isnan(self.results[cell, 0]):
                self.report(f"fitting cell {number:,} of {len(cells):,} on its own")
                result = self.alone(int(cell))
                if result.reliable:
                    self.results[cell] = result.log_z, result.se
                else:
                    self._failed.add(cell)

    def settle(self, cells: np.ndarray, kinds: tuple[str, ...]) -> None:
        """Try each kind of estimator until one works. Then halve what is left, and go on."""
        extremes = self._extremes(cells)
        if len(cells) <= len(extremes) + 2:
            return self.fit_each(cells)
        # Unlike grids hand over badly. So where draws may follow, grids get no further anchors.
        attempts = (
            self._run(self._estimator(kind, cells), cells, kind != "grid" or "pool" not in kinds)
            for kind in kinds
        )
        spent = next(filter(None, attempts), 0.0)
        left = cells[np.isnan(self.results[cells, 0])]
        if len(left) and "grid" in kinds and "pool" in kinds:
            return self.settle(left, tuple(kind for kind in kinds if kind != "grid"))
        if not spent:
            self.fit_each(np.array(extremes))
            if self._failed.issuperset(extremes):  # then the rest would take long to fail too
                return None
        elif len(cells) - len(left) < spent and len(left) <= _MOST_ALONE and "warp" in kinds:
            return self.fit_each(left)
        # What reweighting has left are posteriors that move fast.
        dim = self.cells.target.dim
        if "pool" in kinds and dim <= MAX_DIM and len(left) * dim**2 <= 2 * MAX_NUMBERS:
            kinds = tuple(dict.fromkeys(("warp", *kinds)))
        if len(left):
            along = self.cells.places[left, np.ptp(self.cells.places[left], axis=0).argmax()]
            for half in np.array_split(left[np.argsort(along, kind="stable")], 2):
                if len(half):
                    self.settle(half, kinds)
        return None
