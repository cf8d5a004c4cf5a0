"""The sums and cross products of growing normal samples, at a cost that their size does not set."""

from typing import Any

import numpy as np

from bayesodds.numerics.weights import Floats


class RunningSums:
    """Each of `count` runs has one sample of rows of `width` independent standard normals."""

    def __init__(self, count: int, width: int, rng: np.random.Generator) -> None:
        self._sums, self._products = np.zeros((count, width)), np.zeros((count, width, width))
        self._size, self._rng = 0, rng

    def _scatter(self, count: int, df: int) -> Any:
        """Draw from the Wishart distribution by Bartlett's decomposition. It may be singular."""
        width = self._sums.shape[1]
        steps = np.arange(rank := min(df, width))
        root = np.tril(self._rng.standard_normal((count, width, rank)), -1)
        root[:, steps, steps] = np.sqrt(self._rng.chisquare(df - steps, (count, rank)))
        return root @ root.mT

    def grow(self, size: int, runs: np.ndarray) -> tuple[Floats, Floats]:
        """Add rows up to this size. Return the runs' means, and cross products about those."""
        added, self._size = size - self._size, size
        scores = self._rng.standard_normal((len(runs), self._sums.shape[1]))
        sums = self._sums[runs] + np.sqrt(added) * scores
        products = self._products[runs] + scores[:, :, None] * scores[:, None]
        if added > 1:
            products += self._scatter(len(runs), added - 1)
        self._sums[runs], self._products[runs] = sums, products
        return sums / size, products - sums[:, :, None] * sums[:, None] / size
