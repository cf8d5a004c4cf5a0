"""The log density of a NumPyro model at a flat, unconstrained point."""

import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpyro.distributions as dist
from jax import Array
from numpyro import handlers
from numpyro.infer.util import compute_log_probs

from bayesodds import internals
from bayesodds.frontends.numpyro.arguments import Call
from bayesodds.frontends.numpyro.checks import Site
from bayesodds.frontends.numpyro.distributions import (
    is_known_to_be_normalised,
    unmask,
    unwrap,
    validating,
    widen,
)
from bayesodds.frontends.numpyro.enumeration import (
    Runnable,
    both_ways,
    count_from_zero,
    sum_in,
    sum_out,
)
from bayesodds.frontends.numpyro.improper import prior_of
from bayesodds.frontends.numpyro.recentring import place_centred
from bayesodds.numerics.arrays import Point
from bayesodds.targets.centring import Centring, PriorShape
from bayesodds.targets.density import Density
from bayesodds.targets.layout import Layout
from bayesodds.targets.rounding import TESTED, UNTESTED

# Larger deterministic sites, typically one value a data row, would dwarf the other draws.
MAX_DETERMINISTIC_SIZE = 5_000


class _Placed(dist.Distribution):
    """Stands in for a latent site's distribution, and carries what placing it found."""

    arg_constraints = {"log_density": dist.constraints.real}  # noqa: RUF012
    pytree_data_fields = ("log_density", "log_jacobian", "prior_shape")
    support = dist.constraints.real

    def __init__(self, event_shape: tuple[int, ...], *found: Any) -> None:
        self.log_density, self.log_jacobian, self.prior_shape = found
        super().__init__(jnp.shape(self.log_density), event_shape, validate_args=False)

    def log_prob(self, value: Any, intermediates: Any = None) -> Array:
        return self.log_density


def _scope_of(fn: Any) -> str:
    return TESTED if is_known_to_be_normalised(fn) else UNTESTED


def _placer(parts: dict[str, tuple[Array, Centring | None]]) -> Callable[[Site], Any]:
    """Return a `substitute_fn` that sets latents from free values. Only those work in scan."""

    def place_site(site: Site) -> Any:
        if site["type"] != "sample":
            return None
        site["fn"] = validating(widen(prior_of(site)))
        if site["is_observed"]:
            return None
        # Masked latents that get this far are padding, whose prior must still sum to 1.
        fn = site["fn"] = unmask(site["fn"])
        if site["name"] not in parts:
            return count_from_zero(site)
        part, step = parts[site["name"]], internals.scan_step(site)
        if step is not None:
            part = jax.tree.map(lambda array: array[step], part)
        with jax.named_scope(_scope_of(fn)):
            value, *found = place_centred(fn, *part)
        site["fn"] = _Placed(fn.event_shape, *found)
        site["kwargs"]["sample_shape"] = ()
        return value

    return place_site


def _placed_as_written(call: Call, layout: Layout, point: Point) -> Runnable:
    return handlers.substitute(call.run, substitute_fn=_placer(layout.split((point, None))))


def audit_enumeration(
    call: Call, layout: Layout, arguments: list[Any], point: Point, seed: Array
) -> Array:
    """Return two log densities that agree if the discrete latents can be summed out."""
    model = _placed_as_written(call, layout, point)
    return both_ways(model, arguments, layout, jax.random.key(seed))


def draw_discrete(
    call: Call, layout: Layout, arguments: list[Any], point: Point, key: Array
) -> dict[str, Array]:
    """Draw the summed-out sites from their posterior, given the continuous ones."""
    return sum_in(_placed_as_written(call, layout, point), arguments, layout, key)


def log_terms(layout: Layout, call: Call, arguments: list[Any], point: Point) -> list[Array]:
    """Return the log joint at a point as written, split by site where that is possible."""
    if layout.discrete or not layout.latents:
        return [evaluate(call, layout, arguments, None, point).log_joint]
    terms, _ = compute_log_probs(_placed_as_written(call, layout, point), (arguments,), {}, {})
    return [terms[site] for site in layout.sites]


@jax.named_scope(TESTED)
def evaluate(
    call: Call, layout: Layout, arguments: list[Any], centring: Centring | None, point: Point
) -> Density:
    """Run the model at `point`, with any discrete latents summed out."""
    model = handlers.substitute(call.run, substitute_fn=_placer(layout.split((point, centring))))
    zero = jnp.zeros(())
    if layout.discrete:
        log_joint, log_prior, trace = sum_out(model, arguments, layout)
        log_likelihood = log_joint - log_prior
    else:
        terms, trace = compute_log_probs(model, (arguments,), {}, {})
        log_prior = sum((terms[latent.name] for latent in layout.latents), zero)
        observed = [name for name in terms if trace[name]["is_observed"]]
        log_likelihood = sum((terms[name] for name in observed), zero)
        log_joint = log_prior + log_likelihood

    shapes = {latent.name: latent.shape for latent in layout.latents}
    shapes |= {n: s for n, s in layout.deterministic if math.prod(s) <= MAX_DETERMINISTIC_SIZE}
    # A value that depends on a summed-out site has grown an axis, and is no draw.
    values = {
        name: jnp.reshape(trace[name]["value"], shape)
        for name, shape in shapes.items()
        if name in trace and jnp.size(trace[name]["value"]) == math.prod(shape)
    }
    placed = [unwrap(trace[latent.name]["fn"])[0] for latent in layout.latents]
    log_jacobian = sum((fn.log_jacobian.sum() for fn in placed), zero)
    empty = PriorShape(*jnp.zeros((3, 0)))
    prior_shape = jax.tree.map(
        lambda *parts: jnp.concatenate([part.ravel() for part in parts]),
        empty,
        *(fn.prior_shape for fn in placed),
    )
    site_priors = jnp.array(
        [
            fn.log_density.sum()
            if fn.log_density.ndim + len(fn.event_shape) <= len(latent.shape)
            else zero
            for fn, latent in zip(placed, layout.latents, strict=True)
        ]
    )
    return Density(
        log_joint, log_prior, log_likelihood, log_jacobian, values, prior_shape, site_priors
    )
