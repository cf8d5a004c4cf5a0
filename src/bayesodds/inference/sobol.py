"""Independent replicates of scrambled Sobol points, as standard normals."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy.special import ndtri

from bayesodds.numerics.weights import Floats

REPLICATES = 16
_BITS = 32
_FIRST_NANOSECONDS = 1e9  # about what the search and the fit take before any draw is weighed
_MOST_NUMBERS = 2**21  # in one block, to bound memory


def random_shifts(shape: tuple[int, ...], rng: np.random.Generator) -> np.ndarray:
    return rng.integers(2**_BITS, size=shape, dtype=np.uint32)


def shifted_uniforms(digits: Any, shifts: Any) -> Any:
    return ((digits ^ shifts) + 0.5) * 2.0**-_BITS


class SobolNormals:
    """One scrambled sequence under a random digital shift for each replicate.

    Given the scramble, replicates are independent and unbiased, so their spread is an error bar.
    """

    def __init__(self, dim: int, replicates: int, rng: np.random.Generator) -> None:
        from scipy.stats import qmc

        self._engine = qmc.Sobol(dim, bits=_BITS, rng=rng)
        self._shifts = random_shifts((replicates, 1, dim), rng)
        self._block = 2 ** max(int(np.log2(_MOST_NUMBERS / self._shifts.size)), 0)

    def digits(self, count: int) -> np.ndarray:
        """Return the next points of the sequence, unshifted."""
        return (self._engine.random(count) * 2.0**_BITS).astype(np.uint32)

    def take(self, count: int) -> Iterator[Floats]:
        """Yield the next `count` points a replicate, in blocks shaped (replicate, point, dim).

        The points are balanced only if each running total is a power of two.
        """
        size = min(count, self._block)
        for _ in range(count // size):
            yield ndtri(shifted_uniforms(self.digits(size), self._shifts))


def first_count(cost: float, marginal: bool = False) -> int:
    """Return the points a replicate to begin with: more when the density is cheap.

    A `marginal` posterior is so near its proposal that a few hundred in all can be enough.
    """
    count = np.clip(_FIRST_NANOSECONDS / REPLICATES / cost, 32 if marginal else 1024, 4096)
    return 2 ** int(np.log2(count))
