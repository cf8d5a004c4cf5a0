"""Follow a Gaussian summary of the posterior from cell to cell."""

from functools import partial
from typing import Any

import jax
import numpy as np
from jax import Array

from bayesodds.frontends.numpyro.parametric_density import ParametricDensity
from bayesodds.numerics.arrays import invert_triangle, triangle
from bayesodds.numerics.batches import in_batches
from bayesodds.numerics.compiling import compiled
from bayesodds.numerics.weights import Floats, normalise
from bayesodds.sensitivity.anchors import Anchor
from bayesodds.sensitivity.cells import Cells

_WAVES, _MOST_STEPS, _CHECKED = 10, 12, 8
_CLOSE = 0.05  # a step, in standard deviations, at which a frame has settled


@compiled("quick")
def _scores(parametric: ParametricDensity, rows: tuple[Any, Array]) -> tuple[Array, Array]:
    return jax.vmap(jax.value_and_grad(parametric.log_joint, 1))(*rows)


class GaussianFits:
    """A centre and a triangular factor for each cell: a variational fit, by Newton steps."""

    def __init__(self, region: Cells) -> None:
        self._region = region
        self._parametric = region.parametric
        places = region.places
        dim = region.target.dim
        self.centres, self.factors = np.zeros((len(places), dim)), np.zeros((len(places), dim, dim))
        self.settled = np.zeros(len(places), bool)
        # The same probes everywhere, with exactly the first two moments of a standard normal.
        half = np.linalg.qr(
            np.random.default_rng(0).normal(size=(dim + np.clip(dim, 12, 16), dim))
        )[0]
        self._probes = np.concatenate([half, -half]) * np.sqrt(len(half))

    @np.errstate(all="ignore")
    def _step(self, cells: np.ndarray, rate: float) -> Floats:
        """Move these frames, and return how far. One that meets a zero density stays."""
        (count, dim), factors = self._probes.shape, self.factors[cells]
        points = self.centres[cells, None] + self._probes @ factors.mT
        rows = self._region.at(np.repeat(cells, count)), points.reshape(-1, dim)
        heights, scores = in_batches(
            partial(_scores, self._parametric), rows, self._parametric.terms.batch
        )
        scores = scores.reshape(points.shape)
        slopes = (scores.mean(axis=1)[:, None] @ factors)[:, 0]
        precisions = -self._probes.T / count @ scores @ factors  # by Stein's identity
        usable = np.isfinite(heights).reshape(-1, count).all(axis=1)
        usable &= (np.abs(precisions) < 1e100).all(axis=(1, 2)) & np.isfinite(slopes).all(axis=1)
        slopes[~usable], precisions[~usable] = 0.0, np.eye(dim)
        values, vectors = np.linalg.eigh((precisions + precisions.mT) / 2)
        values = np.maximum(np.abs(values), 0.1)
        moves = (slopes[:, None] @ vectors)[:, 0] / values
        self.centres[cells] += rate * (factors @ vectors @ moves[..., None])[..., 0]
        self.factors[cells] = triangle(factors @ vectors * values[:, None] ** (-rate / 2))
        sizes = np.maximum(np.abs(moves * np.sqrt(values)), np.abs(np.log(values)) / 2).max(axis=1)
        return np.where(usable, sizes, np.nan)

    def _settle(self, cells: np.ndarray) -> None:
        """Take Newton steps until they are small. A poor fit costs draws, but biases nothing."""
        for number in range(_MOST_STEPS):
            if not len(cells):
                break
            rate = 1.0 if number < 4 else 0.6
            sizes = self._step(cells, rate)
            # If those that moved furthest have arrived, as on any Gaussian, so have the others.
            furthest = cells[np.argsort(-sizes)[:_CHECKED]]
            if len(cells) > 4 * _CHECKED and (self._step(furthest, rate) < _CLOSE).all():
                sizes *= 0
            self.settled[cells] = sizes < _CLOSE
            cells = cells[sizes >= _CLOSE]

    def plant(self, cell: int, anchor: Anchor) -> bool:
        """Start a frame from an anchor's points. Returns whether it is where the others led."""
        followed, earlier = self.centres[cell].copy(), self.settled[cell]
        weights, points = normalise(anchor.log_weights.ravel()), np.concatenate(anchor.points)
        points, weights = points[weights > 0], weights[weights > 0]
        centre = self.centres[cell] = weights @ points
        factor = self.factors[cell] = triangle((points - centre).T * np.sqrt(weights))
        self._settle(np.array([cell]))
        if not self.settled[cell]:
            self.centres[cell], self.factors[cell], self.settled[cell] = centre, factor, True
        gap = invert_triangle(factor) @ (followed - self.centres[cell])
        return not earlier or bool(np.abs(gap).max() < 2)

    def spread(self, cells: np.ndarray) -> None:
        """Fit the cells that have not settled, in waves outward from those that have."""
        waiting = cells[~self.settled[cells]]
        if not len(waiting):
            return
        remoteness = self._region.distances(self.settled, waiting)
        waves = np.ceil(_WAVES * remoteness / remoteness.max())
        for wave in np.unique(waves):
            turn, known = waiting[waves == wave], np.flatnonzero(self.settled)
            nearest = known[self._region.nearest(known, turn)]
            self.centres[turn], self.factors[turn] = self.centres[nearest], self.factors[nearest]
            self._settle(turn)
