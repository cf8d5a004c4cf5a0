"""Move an anchor's points to each cell, for axes that change the likelihood.

There the posterior may shift by many times its width between cells, so that reweighting alone
would need an anchor at each. An affine map from the anchor's Gaussian frame to the cell's keeps
the points where the mass is. The estimate is unbiased whatever the map.
"""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.tree_util import Partial

from bayesodds.frontends.numpyro.parametric_density import ParametricDensity
from bayesodds.numerics.arrays import invert_triangle
from bayesodds.sensitivity.anchors import Anchor
from bayesodds.sensitivity.cells import Cells
from bayesodds.sensitivity.gaussian_fits import GaussianFits
from bayesodds.sensitivity.weighing import Plan, Verdict, judge_draws, weigh

MAX_DIM = 300
MAX_NUMBERS = 2**23  # in the frames, which have a matrix for each cell


def _log_moved(
    parametric: ParametricDensity, cell: tuple[Any, Array, Array], standard: Array
) -> Array:
    values, centre, factor = cell
    return (
        parametric.log_joint(values, centre + factor @ standard) + jnp.log(jnp.diag(factor)).sum()
    )


class AffineTransport:
    """Implements `Estimator`. Each cell uses the points of its nearest anchor."""

    on_grids = False

    def __init__(self, region: Cells, cells: np.ndarray) -> None:
        self._numbers = np.sort(cells)  # from here on, a cell is its position among these
        self._region, self._parametric = region.only(self._numbers), region.parametric
        self._frames = GaussianFits(self._region)
        self._size = region.parametric.terms.program.measure()
        self.anchors: list[Anchor] = []
        self._cells: list[int] = []

    def add(self, cell: int, anchor: Anchor) -> bool:
        """One frame cannot follow several modes, a jump to another, or a hard edge."""
        cell = int(np.searchsorted(self._numbers, cell))
        walled = np.isneginf(anchor.log_weights).mean() > 0.002
        if anchor.modes > 1 or walled or not self._frames.plant(cell, anchor):
            return False
        if not self.anchors:  # so that later anchors can tell if this one's mode leads to theirs
            self._frames.spread(np.arange(len(self._numbers)))
        self.anchors.append(anchor)
        self._cells.append(cell)
        return True

    @property
    def cost(self) -> float:
        return self._size.cost * self.anchors[0].log_weights.size

    @np.errstate(invalid="ignore")
    def _from_anchor(self, owner: int, cells: np.ndarray) -> Verdict:
        anchor, home, frames = self.anchors[owner], self._cells[owner], self._frames
        factor, length = frames.factors[home], anchor.points.shape[1]
        heights = self._parametric.joint_at(self._region.at(home), anchor.points)
        log_weights = anchor.log_weights - heights - np.log(np.diag(factor)).sum() - np.log(length)
        sums = weigh(
            Partial(_log_moved, self._parametric),
            Plan.within(self._size, 16, self._parametric.terms.batch),
            (self._region.at(cells), frames.centres[cells], frames.factors[cells]),
            (anchor.points - frames.centres[home]) @ invert_triangle(factor).T,
            np.where(np.isfinite(log_weights), log_weights, -np.inf),
        )
        return judge_draws(sums, [anchor])

    def judge(self, cells: np.ndarray) -> Verdict:
        cells = np.searchsorted(self._numbers, cells)
        self._frames.spread(cells)
        owners = self._region.nearest(self._cells, cells)
        parts = [self._from_anchor(owner, cells[owners == owner]) for owner in np.unique(owners)]
        places = np.argsort(np.argsort(owners, kind="stable"))
        return Verdict(*(np.concatenate(column)[places] for column in zip(*parts, strict=True)))
