"""Which part of a flat point belongs to which of the model's parameters."""

import math
from dataclasses import dataclass
from functools import partial
from typing import Any

import jax
import numpy as np
from jax import Array

from bayesodds.numerics.low_rank import MOST_DENSE

SIGMOID_REACH = 32.0  # past this, a sigmoid rounds to its bound
_MOST_NUMBERS, _LEAST_DRAWS = 2**24, 100  # in the draws that a user is given


@dataclass(frozen=True)
class Latent:
    """A continuous latent site. Its density is accurate for free values within `reach`."""

    name: str
    shape: tuple[int, ...]
    free_shape: tuple[int, ...]
    constrained: bool
    reach: float
    improper: bool  # and declared so
    flat: bool  # and not declared, so that only a factor can make it proper
    vouched: bool  # its distribution is known to have mass 1

    @property
    def size(self) -> int:
        return math.prod(self.free_shape)

    def cut(self, start: int, flat: Array) -> Array:
        return flat[start : start + self.size].reshape(self.free_shape)


@dataclass(frozen=True)
class Layout:
    """The sites of a model, in program order."""

    latents: tuple[Latent, ...]
    discrete: tuple[str, ...]
    sites: tuple[str, ...]
    deterministic: tuple[tuple[str, tuple[int, ...]], ...]
    observed: tuple[tuple[str, tuple[int, ...]], ...]
    factors: tuple[str, ...]
    mixes: bool  # whether the likelihood may be a mixture
    fragile: bool  # whether the likelihood may lose digits even if its parameters do not
    plate_depth: int
    can_draw_prior: bool
    scans_backwards: bool
    few_globals: bool = False  # all that remain of a larger model, so few as to need no gradient

    @property
    def dim(self) -> int:
        return sum(latent.size for latent in self.latents)

    @property
    def dense(self) -> bool:
        """Whether the coordinates are few enough for a whole covariance matrix."""
        return self.dim <= MOST_DENSE

    def affordable(self, draws: int) -> int:
        """Return how many of so many draws fit the memory that is allowed for them."""
        return min(draws, max(_MOST_NUMBERS // max(self.dim, 1), _LEAST_DRAWS))

    def by_coordinate(self, attribute: str) -> np.ndarray:
        """Return an attribute of the latents, repeated for each of their coordinates."""
        values = [getattr(latent, attribute) for latent in self.latents]
        return np.repeat(values, np.array([latent.size for latent in self.latents], int))

    def sites_at(self, coordinates: Any) -> list[str]:
        """Return the names of the sites that hold these coordinates, each once."""
        return [*dict.fromkeys(map(str, self.by_coordinate("name")[coordinates]))]

    def near_bounds(self, points: np.ndarray, reach: float = SIGMOID_REACH) -> np.ndarray:
        """Return which points have a value so near a bound that it may have been rounded."""
        return ~(np.abs(points[:, self.by_coordinate("constrained")]) < reach).all(axis=1)

    def split(self, flat: Any) -> dict[str, Any]:
        """Cut a flat point, or each array in a pytree like it, into the part of each site."""
        parts, start = {}, 0
        for latent in self.latents:
            parts[latent.name] = jax.tree.map(partial(latent.cut, start), flat)
            start += latent.size
        return parts
