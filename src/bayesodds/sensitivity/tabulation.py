"""Evaluate each term of a density once for each value of the axes that it depends on.

Two prior scales usually belong to different sites. A grid of m x n cells then needs m + n
evaluations at each point, and not m n.
"""

from collections.abc import Mapping
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.tree_util import Partial

from bayesodds.frontends.numpyro.parametric_density import ParametricDensity
from bayesodds.numerics.arrays import Point, Scalar
from bayesodds.numerics.batches import batch_size, rows_of
from bayesodds.sensitivity.devices import padded
from bayesodds.sensitivity.weighing import FUSED, Plan

Names = tuple[str, ...]
_MOST_CELLS = 512  # at once, which share the tables


def _look_up(
    density: ParametricDensity, levels: dict[Names, Any], cell: dict[Names, Array], point: Point
) -> Scalar:
    """Under `vmap` over cells, the tables do not vary and are made only once."""
    tables = {
        names: jax.vmap(partial(density.log_terms_of, names), (0, None))(values, point)
        for names, values in levels.items()
    }
    tables = jax.lax.optimization_barrier(tables)  # or XLA may make each entry anew for each cell
    return sum((table[cell[names]] for names, table in tables.items()), jnp.zeros(()))


class Tabulation:
    """The moving terms of a density at a region's cells, in the form that `weigh` takes.

    `cost` is the rough nanoseconds for one cell at one point.
    """

    def __init__(self, density: ParametricDensity, values: Mapping[str, np.ndarray]) -> None:
        self._cells: dict[Any, np.ndarray]
        levels, places = {}, {}
        for names in filter(None, dict.fromkeys(density.reads)):
            table = np.column_stack([values[name] for name in names])
            _, first, inverse = np.unique(table, axis=0, return_index=True, return_inverse=True)
            levels[names], places[names] = {n: values[n][first] for n in names}, inverse.ravel()
        count = sum(int(place.max()) + 1 for place in places.values())
        together = min(len(next(iter(values.values()))), _MOST_CELLS)
        if count < together / 4 and density.size.array > FUSED:
            self.integrand, self._cells = Partial(_look_up, density, jax.device_put(levels)), places
            self.cost = density.size.cost * count / together + 5
            points = batch_size(density.size.array * count, density.size.factorisation * count)
            self.plan = Plan(padded(_MOST_CELLS), min(points, density.terms.batch))
        else:
            self.integrand = Partial(ParametricDensity.log_moving, density)
            self._cells = dict(values)
            self.cost = density.size.cost + 5
            # Many cells at once, as what they share is worked out once for each lot.
            self.plan = Plan.within(density.size, 256, density.terms.batch)

    def at(self, cells: np.ndarray) -> Any:
        return rows_of(self._cells, cells)
