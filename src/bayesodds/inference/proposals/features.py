"""Smooth functions of the globals, on which the other coordinates' means and scales depend.

All but the globals themselves level off, so a fit extrapolates tamely.
"""

from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bayesodds.numerics.arrays import PerDraw, Rows, Square, invert_triangle, namespace
from bayesodds.numerics.weights import Floats

_KNOTS = (0.0, -2.0, 2.0)
_BEND_WIDTH = 2.0
_SATURATION = 6.0


@dataclass(frozen=True)
class Features:
    """In order: a constant, the levelled globals, bends in one, products of two, the globals.

    Scales use the first `scale_count`. `last[f]` is the last global in feature f.
    """

    bend_picks: Floats
    knots: Floats
    left_picks: Floats
    right_picks: Floats
    last: NDArray[np.intp]
    scale_count: int

    def __call__(self, v: Any) -> Any:
        """Evaluate along the last axis."""
        xp = namespace(v)
        knots = self.knots.reshape((1,) * (v.ndim - 1) + (-1,))
        bounded = v / xp.sqrt(xp.sqrt(xp.sqrt(1 + (v / _SATURATION) ** 8)))
        bends = xp.sqrt((bounded @ self.bend_picks - knots) ** 2 + _BEND_WIDTH**2)
        left = xp.concatenate([bounded, bends[..., : len(_KNOTS)]], axis=-1)
        products = (left @ self.left_picks) * (bounded @ self.right_picks)
        return xp.concatenate([xp.ones_like(v[..., :1]), bounded, bends, products, v], axis=-1)


@cache
def features_of(count: int) -> Features:
    """Return the features of `count` globals. The first two get the most detail."""
    bends = [(j, knot) for j in range(count) for knot in (_KNOTS if j < 2 else _KNOTS[:1])]
    pairs = [(i, j) for j in range(count) for i in range(j)]
    pairs += [(count + k, j) for j in range(1, min(count, 4)) for k in range(len(_KNOTS))]
    return Features(
        bend_picks=np.eye(count)[:, [j for j, _ in bends]],
        knots=np.array([knot for _, knot in bends]),
        left_picks=np.eye(count + len(_KNOTS))[:, [i for i, _ in pairs]],
        right_picks=np.eye(count)[:, [j for _, j in pairs]],
        last=np.array(
            [-1, *range(count), *(j for j, _ in bends), *(j for _, j in pairs), *range(count)]
        ),
        scale_count=1 + count + len(bends),
    )


def orthonormaliser(columns: Rows, weights: PerDraw, ridge: float) -> Square:
    """Return the upper triangle that makes `columns @ it` orthonormal under the weights.

    The ridge damps combinations that only a few draws in the tails determine.
    """
    gram = (columns * weights[:, None]).T @ columns
    lower = namespace(gram).linalg.cholesky(gram + ridge * np.diag(np.arange(len(gram)) > 0))
    return invert_triangle(lower).T
