"""Changes to a model's sites that are made from outside, as it runs."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
import numpyro

from bayesodds.errors import InputError
from bayesodds.model.checks import Site
from bayesodds.model.distributions import widen


def _in_place_of(site: Site, prior: Any) -> Any:
    """Return the prior, repeated to fill the site."""
    shape, event_dim = site["fn"].shape(), site["fn"].event_dim
    batch = shape[: len(shape) - prior.event_dim]
    try:
        fits = jnp.broadcast_shapes(prior.shape(), shape) == shape and prior.event_dim <= event_dim
    except ValueError:
        fits = False
    if not fits or shape[len(batch) :] != prior.event_shape:
        raise InputError(
            f"Site {site['name']!r} has shape {shape}, which a {type(prior).__name__} with batch "
            f"shape {prior.batch_shape} and event shape {prior.event_shape} cannot fill."
        )
    return widen(prior).expand(batch).to_event(event_dim - prior.event_dim)


class Edits(NamedTuple):
    """`pinned` sites become constants, and `priors` replace those of the sites they name.

    With `weighed`, the prior probability of a pinned value counts as a factor.
    """

    pinned: Mapping[str, int] = {}
    weighed: bool = False
    priors: Mapping[str, Any] = {}

    def apply(self, pinned: Mapping[str, Any], site: Site) -> Any:
        """A `substitute_fn`. It takes the pinned values apart, as they may be traced."""
        if site["type"] != "sample" or site["is_observed"]:
            return None
        name = site["name"]
        if name in self.priors:
            site["fn"] = _in_place_of(site, self.priors[name])
        if name not in pinned:
            return None
        value = np.int64(pinned[name]) if isinstance(pinned[name], int) else pinned[name]
        if self.weighed:
            numpyro.factor(name, widen(site["fn"]).log_prob(value))
        site["stop"] = True
        return value
