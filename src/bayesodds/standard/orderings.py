"""The probability that normal values of two kinds fall in a given order.

The kinds have the means +shift and -shift. With `folded`, the values are cut to be positive: they
are the sizes of the positive and of the negative draws of one normal. `blocks` has a row for each
rank, from the least up, with how many of each kind share it in no particular order.
"""

import math
from typing import Any

import numpy as np
from scipy import special

from bayesodds.errors import InputError
from bayesodds.numerics import cubature
from bayesodds.numerics.adaptive import Integral
from bayesodds.numerics.weights import Floats

MAX_CHAINED, MAX_STATES, MAX_BLOCKS = 1000, 4000, 40
_LEVELS = np.array([3, 4, 6, 8, 12])  # the grids' sizes, in proportion
_TOP = 1e280  # at which the running integrals are kept, to leave room below
_BLOCK_SE = 7e-4


def merged(blocks: np.ndarray) -> np.ndarray:
    """Join neighbours of one kind. Their order among themselves says nothing of the shift."""
    kinds = np.where(blocks.all(axis=1), 2 + np.arange(len(blocks)), blocks[:, 0] > 0)
    return np.add.reduceat(blocks, np.flatnonzero(np.diff(kinds, prepend=-1)))


def log_chance_at_zero(blocks: np.ndarray, folded: bool) -> float:
    count = blocks.sum()
    ways = special.gammaln(blocks.sum(axis=1) + 1).sum() - special.gammaln(count + 1)
    return float(ways - folded * count * math.log(2))


def _chained(blocks: np.ndarray, shift: float, folded: bool, steps: int) -> float:
    """Take one running integral for each value, by the trapezoid rule.

    Within a block, state i holds all the orders so far that have i values of the first kind.
    """
    bend = 1.2 + abs(shift) / 2
    reach = math.asinh((8.5 + abs(shift)) / bend)
    even, step = np.linspace(0 if folded else -reach, reach, steps + 1, retstep=True)
    points, weights = bend * np.sinh(even), bend * np.cosh(even) * step / math.sqrt(8 * math.pi)
    first, second = (weights * np.exp(-((points - mean) ** 2) / 2) for mean in (shift, -shift))
    running, log = np.full((1, steps + 1), _TOP), 0.0
    for a, b in blocks.tolist():
        for taken in range(a + b):
            grown = np.zeros((len(running) + 1, steps + 1))
            np.multiply(running, second, out=grown[:-1])
            grown[1:] += running * first
            grown = grown[int(taken >= b) : len(grown) - (taken >= a)]
            running = np.zeros_like(grown)
            np.cumsum(grown[:, 1:] + grown[:, :-1], axis=1, out=running[:, 1:])
            scale = running[:, -1].max() / _TOP
            running, log = running / scale, log + math.log(scale)
    return log + special.gammaln(blocks + 1).sum()


def _extrapolated(blocks: np.ndarray, shift: float, folded: bool) -> Integral:
    """The rule's error is a series in the squared step, so Richardson's method removes it."""
    unit = math.ceil((blocks.sum() + 60) * (0.9 + abs(shift) / 4))
    row = np.array([_chained(blocks, shift, folded, unit * level) for level in _LEVELS])
    for order in range(1, len(_LEVELS)):
        change = np.diff(row) / ((_LEVELS[order:] / _LEVELS[:-order]) ** 2 - 1)
        row = row[1:] + change
    return Integral(row[0], abs(change[0]) + 1e-12 * blocks.sum())


def log_density_of_cuts(
    cuts: Any, blocks: Any, shift: Any, folded: bool, xp: Any = np, functions: Any = special
) -> Any:
    """Return the joint density of the order and of every block's largest value but the last's."""
    # Beyond 40 deviations there is no mass, and unlike infinity that leaves gradients finite.
    far, blank = 40.0 + xp.abs(shift), xp.zeros((*cuts.shape[:-1], 1))
    ends = xp.concatenate([blank - (0 if folded else far), cuts, blank + far], axis=-1)
    ends = ends[..., None] - shift * np.array([1.0, -1.0])
    low, high = ends[..., :-1, :], ends[..., 1:, :]
    flipped = low + high > 0
    near, beyond = (
        functions.log_ndtr(xp.where(flipped, -b, a)) for a, b in ((high, low), (low, high))
    )
    masses = near + xp.log(-xp.expm1(xp.minimum(beyond - near, -1e-300)))
    tops = (-(high**2 + math.log(2 * math.pi)) / 2 - masses)[..., :-1, :]
    tops += xp.where(blocks[:-1] > 0, xp.log(xp.maximum(blocks[:-1], 1)), -1e300)
    return (blocks * masses).sum(axis=(-2, -1)) + xp.logaddexp(tops[..., 0], tops[..., 1]).sum(-1)


def _over_cuts(blocks: np.ndarray, shift: float, folded: bool) -> Integral:
    """Integrate over the blocks' largest values, which costs the same however many they hold."""
    sizes, at_zero = blocks.sum(axis=1), log_chance_at_zero(blocks, folded)
    if len(blocks) == 1:
        return Integral(float(log_density_of_cuts(np.zeros(0), blocks, shift, folded)))
    grid = np.linspace(0 if folded else -25, 25, 4001)
    kinds = np.ones(2) if folded else blocks.sum(axis=0)
    pooled = special.ndtr(grid[:, None] - [shift, -shift]) @ kinds
    guess = np.interp(
        sizes.cumsum()[:-1] / (sizes.sum() + 1), (pooled - pooled[0]) / np.ptp(pooled), grid
    )
    # Gaps are measured outwards from the middle, as the sparse ends would blur all the others.
    middle = 0 if folded else min(np.searchsorted(sizes.cumsum(), sizes.sum() / 2), len(guess) - 1)
    places = np.arange(len(guess))
    sums = (places[:, None] >= places) & (places >= middle) | (places == middle)
    sums = sums * 1.0 - ((places[:, None] <= places) & (places < middle))
    gaps, logged = np.linalg.solve(sums, guess), (places != middle) | folded
    widths = np.where(logged, sizes[places + (places < middle)], sizes.sum()) ** -0.5
    centre = np.where(logged, np.log(np.abs(gaps) + 1e-12), gaps)

    @np.errstate(all="ignore")
    def log_f(points: Floats) -> Floats:
        free = centre + widths * points
        cuts = np.where(logged, np.exp(free), free) @ sums.T
        logs = log_density_of_cuts(cuts, blocks, shift, folded) + free[:, logged].sum(axis=1)
        return np.where(
            np.abs(cuts).max(axis=1) < 39 + abs(shift),
            logs - at_zero + np.log(widths).sum(),
            -np.inf,
        )

    peaks = [cubature.climb(log_f, np.zeros(len(gaps)))]
    log, error = cubature.integrate(log_f, peaks, _BLOCK_SE, 1e4 * len(blocks)).integral
    return Integral(log + at_zero, error + 1e-14 * sizes.sum())


def log_ratio(blocks: np.ndarray, shift: float, folded: bool) -> Integral:
    """Return the log probability of `merged` blocks at this shift, less that at none."""
    count, states = blocks.sum(), ((blocks + 1).prod(axis=1) - 1).sum()
    if len(blocks) > 3 and count <= MAX_CHAINED and states <= MAX_STATES:
        log, error = _extrapolated(blocks, shift, folded)
    elif len(blocks) <= MAX_BLOCKS:
        log, error = _over_cuts(blocks, shift, folded)
    else:
        raise InputError(
            f"A rank test takes up to {MAX_CHAINED:,} values with few ties, or any number in up to "
            f"{MAX_BLOCKS} ranks. These are {count:,} values in {len(blocks):,}. Use a t test, or "
            "round the values."
        )
    return Integral(log - log_chance_at_zero(blocks, folded), error)
