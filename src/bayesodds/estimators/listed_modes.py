"""The modes as a user sees them: each with its place, and its share of the draws."""

from collections.abc import Callable
from typing import Any

import numpy as np

from bayesodds.estimators.result import PosteriorMode
from bayesodds.inference.modes.mode import Mode, nearest_modes
from bayesodds.numerics.arrays import Points
from bayesodds.targets.target import Target

_MOST_PLACED = 100  # numbers of a site that is given in the place of a mode
_CHECKED = 8  # draws of each mode


def _is_a_peak(target: Target, mode: Mode, draws: Points) -> bool:
    """The search smooths the density, and so may settle in the empty middle of a ring."""
    some = draws[:: max(len(draws) // _CHECKED, 1)]
    return target.regular or not len(some) or bool(mode.peak > target.log_joints(some).min() - 1)


def listed(
    target: Target, modes: list[Mode], points: Points, places: Callable[[Points], dict[str, Any]]
) -> tuple[PosteriorMode, ...]:
    """Return none, if the modes that were found do not describe these posterior draws."""
    draws = points.reshape(-1, target.dim)
    # A spike and a slab with one centre are one peak.
    modes = [
        m for k, m in enumerate(modes) if not any((m.centre == o.centre).all() for o in modes[:k])
    ]
    nearest = nearest_modes(modes, draws) if len(modes) > 1 else np.zeros(len(draws), int)
    if not all(_is_a_peak(target, mode, draws[nearest == k]) for k, mode in enumerate(modes)):
        return ()
    shares = np.bincount(nearest, minlength=len(modes)) / len(draws)
    values = places(np.array([mode.centre for mode in modes]))
    values = {site: v for site, v in values.items() if v[0].size <= _MOST_PLACED}
    return tuple(
        PosteriorMode(
            float(shares[k]),
            {site: v[k] if v.ndim > 1 else v[k].item() for site, v in values.items()},
        )
        for k in np.argsort(-shares, kind="stable")
    )
