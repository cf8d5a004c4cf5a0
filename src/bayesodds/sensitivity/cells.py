"""The cells of one tile that share a traced model."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.spatial import KDTree

from bayesodds.frontends.numpyro.parametric_density import ParametricDensity
from bayesodds.numerics.weights import Floats
from bayesodds.targets.target import Target


@dataclass(frozen=True)
class Cells:
    """Each cell's argument `values` and place in the unit box. `goal` is the error to reach."""

    target: Target
    parametric: ParametricDensity
    values: Mapping[str, np.ndarray]
    places: Floats
    goal: float
    rng: np.random.Generator

    def at(self, cells: Any) -> dict[str, Any]:
        return {name: column[cells] for name, column in self.values.items()}

    def only(self, cells: np.ndarray) -> Cells:
        return replace(self, values=self.at(cells), places=self.places[cells])

    def nearest(self, others: Any, cells: np.ndarray) -> np.ndarray:
        """Return the position in `others` of the one nearest to each cell."""
        return KDTree(self.places[others]).query(self.places[cells])[1]

    def distances(self, others: Any, cells: np.ndarray) -> Floats:
        """Return each cell's distance to the nearest of the others."""
        return KDTree(self.places[others]).query(self.places[cells])[0]
