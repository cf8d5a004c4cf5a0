"""What the user knows of a posterior's shape: where modes may lie, and what is periodic."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from bayesodds.errors import InputError, suggest
from bayesodds.frontends.binding import BoundModel
from bayesodds.frontends.numpyro.build import flattener
from bayesodds.numerics.arrays import Points
from bayesodds.targets.target import Target

MAX_STARTS = 1000
_FILLINGS = 64  # prior draws, of which the best completes a start that omits some parameters


@dataclass(frozen=True)
class Hints:
    starts: Any = None
    periodic: Any = ()

    def points(self, model: BoundModel, target: Target) -> Points | None:
        """Return the starting points as flat points of the model as it is written."""
        if self.starts is None:
            return None
        starts = [self.starts] if isinstance(self.starts, Mapping) else self.starts
        if not isinstance(starts, Sequence) or not all(isinstance(s, Mapping) for s in starts):
            raise InputError('starts must be a list of dicts, as in [{"period": 4.2}].')
        if not 0 < len(starts) <= MAX_STARTS:
            raise InputError(f"starts has {len(starts):,} points. Give 1 to {MAX_STARTS:,}.")
        drawn = target.prior_draws(_FILLINGS, np.random.default_rng(0))
        values = target.constrain(drawn, latents_only=True)
        flatten = flattener(model, target.layout)
        points = []
        for start in starts:
            given = {name: _filled(name, value, values) for name, value in start.items()}
            filled = flatten.rows(values | given)
            heights = np.where(np.isfinite(filled).all(axis=1), target.log_joints(filled), -np.inf)
            best = filled[heights.argmax()]
            # A value outside its support is moved onto the bound, and so comes back changed.
            back = target.constrain(best[None], latents_only=True)
            kept = all(np.allclose(back[name], value[0]) for name, value in given.items())
            if not kept or not np.isfinite(heights.max()):
                raise InputError(f"The model's density is zero at the start {dict(start)}.")
            points.append(best)
        return np.array(points)

    def periodic_axes(self, target: Target) -> np.ndarray | None:
        """Return whether each coordinate is periodic, or None if none is."""
        names = [self.periodic] if isinstance(self.periodic, str) else list(self.periodic)
        if not names:
            return None
        sites = [latent.name for latent in target.layout.latents]
        for name in (name for name in names if name not in sites):
            raise InputError(f"periodic names no parameter {name!r}. {suggest(name, sites)}")
        axes = np.isin(target.layout.by_coordinate("name"), names)
        values = target.constrain(np.outer([-60.0, -30, 30, 60], axes), latents_only=True)
        for name in names:
            far, near = values[name][[0, 3]], values[name][[1, 2]]
            if not np.allclose(far, near, 0, 1e-6 * np.abs(near[1] - near[0]).min()):
                raise InputError(
                    f"{name!r} cannot be periodic, as its prior is not on an interval. "
                    "Give it one that spans a period, as dist.Uniform(0, 2 * pi)."
                )
        return axes


def _filled(name: str, value: Any, values: dict[str, Any]) -> np.ndarray:
    if name not in values:
        raise InputError(f"starts names no continuous parameter {name!r}. {suggest(name, values)}")
    try:
        return np.broadcast_to(np.asarray(value, float), values[name].shape)
    except TypeError, ValueError:
        raise InputError(
            f"A start of {name!r} must be numbers of shape {values[name].shape[1:]}, not {value!r}."
        ) from None
