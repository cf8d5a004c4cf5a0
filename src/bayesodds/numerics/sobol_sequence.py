"""Sobol's sequence with Joe and Kuo's (2008) direction numbers, under a random linear scramble.

`scipy.stats.qmc` makes the same points, but its import would be a tenth of a first answer.
"""

from functools import cache, lru_cache

import numpy as np
from jaxtyping import UInt32

from bayesodds.internals import sobol_table

BITS = 32
_PLACES = np.arange(BITS - 1, -1, -1, dtype=np.uint32)  # of the digits, the leading one first
_table = cache(sobol_table)


@lru_cache(16)
def _directions(dim: int) -> UInt32[np.ndarray, "dim bit"]:
    """Extend each polynomial's first numbers by the recurrence of Bratley and Fox (1988)."""
    polynomials, first = (part[:dim] for part in _table())
    rows, degrees = np.arange(dim), np.log2(polynomials).astype(int)
    numbers = np.pad(first, ((0, 0), (0, BITS - first.shape[1])))
    for bit in range(1, BITS):
        lags = np.arange(1, bit + 1)
        after = degrees[:, None] - lags
        used = (after >= 0) & (polynomials[:, None] >> np.maximum(after, 0) & 1)
        new = np.bitwise_xor.reduce(used * (numbers[:, bit - lags] << lags), axis=1)
        new ^= numbers[rows, bit - degrees]
        numbers[:, bit] = np.where(degrees <= bit, new, numbers[:, bit])
    numbers[:1] = 1
    return numbers.astype(np.uint32) << _PLACES


class Sobol:
    """Without `rng` it is not scrambled. Its first point is 0, so shift its digits before use."""

    def __init__(self, dim: int, rng: np.random.Generator | None) -> None:
        self._directions, self._drawn = _directions(dim), 0
        if rng is not None:  # each digit takes in a random choice of those before (Matoušek, 1998)
            masks = (rng.integers(2**BITS, size=(dim, 1, BITS), dtype=np.uint32) | 1) << _PLACES
            digits = np.bitwise_count(self._directions[..., None] & masks) & 1
            self._directions = (digits << _PLACES).sum(axis=-1, dtype=np.uint32)

    def digits(self, count: int) -> UInt32[np.ndarray, "point dim"]:
        """Return the next points, as whole numbers below 2 ** BITS."""
        start, self._drawn = self._drawn, self._drawn + count
        numbers = np.arange(start, self._drawn)
        # In the order of a Gray code, each point differs from the last by one direction.
        steps = self._directions.T[np.bitwise_count(numbers ^ (numbers - 1)) - 1]
        code = (start ^ start >> 1) >> np.arange(BITS) & 1
        steps[:1] = np.bitwise_xor.reduce(self._directions[:, code > 0], axis=1)
        return np.bitwise_xor.accumulate(steps)
