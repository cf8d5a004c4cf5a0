"""A box of hyperparameters, and where in it a surface crosses given levels."""

import math
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from bayesodds.errors import InputError
from bayesodds.numerics.weights import Floats
from bayesodds.sensitivity.axes import Axis

if TYPE_CHECKING:
    from xarray import Dataset

MAX_AXES = 8
CROSSING = "crossing"
LEVELS = (1 / 3, 1.0, 3.0)


def is_logarithmic(values: Any) -> bool:
    """Whether an axis is better measured in ratios."""
    return bool(np.min(values) > 0 and np.max(values) >= 10 * np.min(values))


class Box(NamedTuple):
    """Each axis runs from `low` to `high`, in ratios where it is `logarithmic`."""

    low: Any
    high: Any
    logarithmic: Any

    @classmethod
    def of(cls, axes: list[Axis]) -> Box:
        if not 1 <= len(axes) <= MAX_AXES:
            raise InputError(f"within must name 1 to {MAX_AXES} hyperparameters.")
        for axis in axes:
            if axis.role:
                raise InputError(f"Bounds are over hyperparameters, and {axis.name!r} is not one.")
            if len(axis.values) != 2 or axis.values[0] > axis.values[1]:
                raise InputError(f"The range of {axis.name!r} must be (low, high).")
        low, high = np.array([axis.values for axis in axes], float).T
        return cls(low, high, np.array([is_logarithmic(axis.values) for axis in axes]))

    def at(self, unit: Any, xp: Any = np) -> Any:
        """Return the values at places from 0 to 1, which lie along a last axis."""
        ratio = xp.where(self.logarithmic, self.high / xp.where(self.logarithmic, self.low, 1), 1)
        values = xp.where(
            self.logarithmic, self.low * ratio**unit, self.low + (self.high - self.low) * unit
        )
        return xp.where(unit == 1, self.high, values)

    def axes(self, like: list[Axis], units: Floats) -> list[Axis]:
        """Return the axes with the values at units shaped (step, axis)."""
        return [replace(a, values=v) for a, v in zip(like, self.at(units).T, strict=True)]


@np.errstate(invalid="ignore")
def crossings(box: Box, names: list[str], log_bf: Floats, errors: Floats) -> Dataset:
    """Return where each line of an even grid crosses each level, by linear interpolation."""
    from xarray import Dataset

    found: list[tuple[Any, ...]] = []
    steps = np.array(log_bf.shape) - 1
    for level in LEVELS:
        gaps = log_bf - math.log(level)
        signs = np.where(np.abs(gaps) < 1e-10, 0.0, np.sign(gaps))
        for axis, along in enumerate(np.eye(len(names), dtype=int)):
            ends = [(k, k) for k in along]
            bends = np.pad(np.abs(np.diff(log_bf, 2, axis)), ends, "edge")
            # A level that is only touched, or followed for a stretch, is not crossed there.
            last = np.maximum.accumulate(
                np.where(signs != 0, np.indices(signs.shape)[axis], 0), axis
            )
            held = np.take_along_axis(signs, last, axis)
            for cell in np.argwhere(np.abs(np.diff(held, axis=axis)) == 2):
                before, after = gaps[tuple(cell)], gaps[tuple(cell + along)]
                if np.isfinite(before - after):
                    values = box.at((cell + along * before / (before - after)) / steps)
                    width = (box.at((cell + along) / steps) - box.at(cell / steps))[axis]
                    # A straight line misses a curve by at most an eighth of its second difference.
                    bend = max(bends[tuple(cell)], bends[tuple(cell + along)])
                    error = math.hypot(errors[tuple(cell)], bend / 8) * abs(
                        width / (before - after)
                    )
                    found.append((level, names[axis], error, *values))
    keys = ("level", "along", "se", *names)
    return Dataset({key: (CROSSING, [row[i] for row in found]) for i, key in enumerate(keys)})
