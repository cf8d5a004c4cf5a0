"""Look for the mode that a conflict between prior and data hides.

Data far from a prior can be explained as noise, near the prior, or be fitted closely, far out in
its tail. No prior draw leads to the second mode. A climb from the first does, under looser priors.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from bayesodds.numerics.arrays import Points
from bayesodds.numerics.weights import Floats
from bayesodds.targets.layout import Layout

_LOOSEST, _TIGHTEST = 1 / 256, 1 / 2  # powers of the prior
_MOST_LAPS = 3


def _slack(layout: Layout, starts: int) -> Floats:
    """Loosen all sites, or only the smaller ones, which are the top of a hierarchy."""
    sizes = np.array([latent.size for latent in layout.latents])
    limits = np.roll(np.unique(sizes), 1)[:starts]
    rungs, turns = np.divmod(np.arange(starts), len(limits))
    powers = np.geomspace(_LOOSEST, _TIGHTEST, max(int(rungs[-1]) + 1, 4))[rungs]
    return (1 - powers[:, None]) * (sizes <= limits[turns, None])


def temper_the_prior(
    lap: Callable[..., Any], layout: Layout, centres: Points, widths: Points
) -> tuple[Floats, Floats]:
    """Climb from modes, shaped (..., start, dim), and return the ends and their widths.

    `lap` is `one_lap` with its target given.
    """
    slack = _slack(layout, centres.shape[-2])
    slack = np.broadcast_to(slack, centres.shape[:-2] + slack.shape)
    widths, heights = np.broadcast_to(widths, centres.shape), np.full(centres.shape[:-1], -np.inf)
    for _ in range(_MOST_LAPS):
        before = heights
        centres, log_widths, heights = lap(centres, np.log(widths), widths, slack)
        widths = np.exp(np.clip(log_widths, -300, 300))
        if not (heights > before + 1).any():
            break
    return centres, widths
