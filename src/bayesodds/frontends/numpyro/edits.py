"""Changes to a model's sites that are made from outside, as it runs."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from jax import Array

from bayesodds import internals
from bayesodds.errors import InputError
from bayesodds.frontends.numpyro.checks import Site
from bayesodds.frontends.numpyro.distributions import widen
from bayesodds.frontends.numpyro.improper import made_proper

# The keys of `Edits.weights`. With a space, none can be the name of a model's own argument.
FRACTION, RANKS, SPLIT, ROWS = "likelihood fraction", "row ranks", "rank table", "rows kept"
PINNED = "pinned"  # in the `infer` of a site that is observed only because it was pinned


class _SomeRows(dist.MaskedDistribution):
    """Masks only the finished log densities, so that many masks can share them under `vmap`."""

    def log_prob(self, value: Any, intermediates: Any = None) -> Array:
        return jnp.where(internals.mask_of(self), self.base_dist.log_prob(value), 0.0)


class _Tempered(_SomeRows):
    """The likelihood to a power."""

    pytree_data_fields = ("power",)

    def __init__(self, base_dist: Any, power: Any) -> None:
        super().__init__(base_dist, jnp.asarray(power) > 0)
        self.power = jnp.broadcast_to(power, jnp.shape(internals.mask_of(self)))

    def log_prob(self, value: Any, intermediates: Any = None) -> Array:
        return self.power * super().log_prob(value)


def _keep_rows(site: Site, fn: Any, kept: Array) -> Any:
    if (step := internals.scan_step(site)) is not None:
        return _SomeRows(fn, kept[step])
    if isinstance(fn, dist.Independent):
        return _keep_rows(site, fn.base_dist, kept).to_event(fn.reinterpreted_batch_ndims)
    shape = jnp.shape(site["value"])[: jnp.ndim(site["value"]) - fn.event_dim]
    if shape[:1] != kept.shape:
        raise InputError(
            f"Site {site['name']!r} does not give each of the {len(kept)} rows a density of its "
            "own, so rows cannot be left out of it."
        )
    return _SomeRows(fn, kept.reshape(-1, *[1] * (len(shape) - 1)))


def _weigh(site: Site, weights: Mapping[str, Any]) -> None:
    # The first step of an enumerated scan passes through a handler twice.
    if FRACTION in weights and not isinstance(site["fn"], _Tempered):
        site["fn"] = _Tempered(site["fn"], weights[FRACTION])
    if RANKS in weights:
        kept = jnp.asarray(weights[RANKS])[weights[SPLIT]] < weights[ROWS]
        site["fn"] = _keep_rows(site, site["fn"], kept)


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

    With `weighed`, the prior probability of a pinned value counts, as if it were observed.
    `weights` raise the likelihood to a FRACTION, or keep the rows whose RANKS[SPLIT] < ROWS.
    They leave alone the observed sites that are `of_the_prior`.
    Observed sites may be `ignored`, and improper priors `made_proper`.
    """

    pinned: Mapping[str, int] = {}
    weighed: bool = False
    priors: Mapping[str, Any] = {}
    weights: Mapping[str, Any] = {}
    ignored: frozenset[str] = frozenset()
    made_proper: frozenset[str] = frozenset()
    of_the_prior: frozenset[str] = frozenset()

    def apply(self, pinned: Mapping[str, Any], weights: Mapping[str, Any], site: Site) -> Any:
        """A `substitute_fn`. It takes the numbers apart, as they may be traced."""
        if site["type"] != "sample":
            return None
        name = site["name"]
        if site["is_observed"]:
            _weigh(site, {} if name in self.of_the_prior else weights)
            if name in self.ignored:
                site["fn"] = site["fn"].mask(False)
            return None
        if name in self.made_proper:
            site["fn"] = made_proper(site["fn"])
        if name in self.priors:
            site["fn"] = _in_place_of(site, self.priors[name])
        if name not in pinned:
            return None
        value = np.int64(pinned[name]) if isinstance(pinned[name], int) else pinned[name]
        if self.weighed:
            site["is_observed"], site["infer"] = True, {PINNED: True}
            site["fn"] = site["fn"].mask(name not in self.ignored)
        else:
            site["stop"] = True
        return value
