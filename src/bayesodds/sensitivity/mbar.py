"""Pool the points of several anchors, and reweight them to any cell.

Let f be likelihood x prior. Anchor k answers for the share (f_k / Z_k) / sum_j (f_j / Z_j) of the
integrand at each point, as in MBAR (Shirts and Chodera, 2008). The shares sum to 1, so the estimate
is unbiased whatever the Z_j. Grids share by the density of their nodes instead, since nodes do not
follow f. Every term of f that no axis changes cancels, and is never evaluated here.
"""

from functools import reduce

import numpy as np

from bayesodds.inference.thresholds import MOST_REWEIGHTED_SHARE
from bayesodds.numerics.arrays import Points
from bayesodds.numerics.weights import Floats
from bayesodds.sensitivity.anchors import Anchor
from bayesodds.sensitivity.blind_spots import probe_priors, redrawn
from bayesodds.sensitivity.cells import Cells
from bayesodds.sensitivity.tabulation import Tabulation
from bayesodds.sensitivity.weighing import Verdict, judge_draws, judge_nodes, weigh


class MBAR:
    """Implements `Estimator`."""

    def __init__(self, cells: Cells, on_grids: bool) -> None:
        self._region, self._parametric, self.on_grids = cells, cells.parametric, on_grids
        self._terms = Tabulation(cells.parametric, cells.values)
        self.anchors: list[Anchor] = []
        self._cells: list[int] = []
        self._mixed: list[Floats] = []  # all the claims to each anchor's points
        self._uncancelled: list[Floats | float] = []

    def _mix(self, points: Points, first: int = 0) -> Floats:
        pairs = zip(self._cells[first:], self.anchors[first:], strict=True)
        terms = [self._parametric.moving_at(self._region.at(c), points) - a.log_z for c, a in pairs]
        return reduce(np.logaddexp, terms)

    def _claims(self, points: Points, first: int = 0) -> Floats:
        """Return the log of the anchors' summed claims to these points, from the `first` on."""
        grids = [anchor.grid for anchor in self.anchors[first:] if anchor.grid]
        if not grids:
            return self._mix(points, first)
        return reduce(np.logaddexp, (grid.log_claim(points) for grid in grids))

    def add(self, cell: int, anchor: Anchor) -> bool:
        newest = len(self.anchors)
        self.anchors.append(anchor)
        self._cells.append(cell)
        self._mixed = [
            np.logaddexp(mixed, self._claims(old.points[:, : mixed.shape[1]], newest))
            for mixed, old in zip(self._mixed, self.anchors, strict=False)
        ]
        self._mixed.append(self._claims(anchor.points))
        # A drawn anchor's claim is its f / Z, which cancels that in its weights. A grid's does not.
        points = anchor.points
        self._uncancelled.append(
            self._mix(points, newest) - self._claims(points, newest) if anchor.grid else 0.0
        )
        return True

    @property
    def cost(self) -> float:
        return self._terms.cost * sum(anchor.log_weights.size for anchor in self.anchors)

    @np.errstate(invalid="ignore")
    def _log_weights(self) -> Floats:
        parts = []
        for k, anchor in enumerate(self.anchors):
            known, length = self._mixed[k].shape[1], anchor.points.shape[1]
            if known < length:
                self._mixed[k] = np.hstack([self._mixed[k], self._mix(anchor.points[:, known:])])
            mixed = self._mixed[k] + self._uncancelled[k]
            parts.append(anchor.log_weights - np.log(length) - anchor.log_z - mixed)
        log_weights = np.hstack(parts)
        # No anchor answers for a point that all rule out, so a cell that allows one must fail.
        unclaimed = ~(log_weights < np.inf)
        log_weights[unclaimed] = np.median(log_weights[np.isfinite(log_weights)]) + 50
        return log_weights

    @np.errstate(all="ignore")
    def _unseen(self, cells: np.ndarray, log_z: Floats) -> Floats:
        """Return about what share of each cell's Z lies where the pool has too few points."""
        region, owners = self._region, self._region.nearest(self._cells, cells)
        probes, heights, shares = probe_priors(
            region.target, region.parametric, region.at(cells), self.anchors, owners, region.rng
        )
        # The share of the whole that a pooled point would have had there.
        weights = (
            heights - self._mix(probes) - np.log(self.anchors[0].log_weights.size) - log_z[:, None]
        )
        return np.where(
            (weights > np.log(MOST_REWEIGHTED_SHARE)) & (shares > -np.inf), np.exp(shares), 0
        ).sum(axis=1)

    def judge(self, cells: np.ndarray) -> Verdict:
        parametric, points = self._parametric, np.hstack([anchor.points for anchor in self.anchors])
        judged = np.concatenate([cells, self._cells]) if self.on_grids else cells
        sums = weigh(
            self._terms.integrand,
            self._terms.plan,
            self._terms.at(judged),
            points,
            self._log_weights(),
        )
        if self.on_grids:
            found = judge_nodes(sums, points.shape[-1])
            # What one grid hands to another may be lost. The anchors' own cells show how much.
            lost = np.abs(found.log_z[len(cells) :] - [anchor.log_z for anchor in self.anchors])
            unexplained = np.where(lost > found.error[len(cells) :], lost, 0).max()
            found = Verdict(
                *(part[: len(cells)] for part in found._replace(error=found.error + unexplained))
            )
        else:
            found = judge_draws(sums, self.anchors)
        hopeful = found.sound & (found.error <= self._region.goal) & ~np.isin(cells, self._cells)
        if hopeful.any() and redrawn(self._region.target, parametric):
            unseen = self._unseen(cells[hopeful], found.log_z[hopeful])
            blind = np.flatnonzero(hopeful)[unseen > self._region.goal / 4]
            found.sound[blind], found.poor[blind] = False, True
        return found
