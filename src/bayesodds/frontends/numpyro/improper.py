"""Flat priors. One is declared as shared by all the models, or a factor gives it mass 1."""

from typing import Any, NoReturn

import numpyro.distributions as dist
from jax import Array
from numpyro.distributions.transforms import biject_to

from bayesodds.errors import ModelError
from bayesodds.frontends.numpyro.distributions import unwrap

DECLARATION = "shared_improper"


def is_improper(fn: Any) -> bool:
    base, masks = unwrap(fn)
    return isinstance(base, dist.ImproperUniform) or any(mask is False for mask in masks)


def refuse_improper(name: str) -> NoReturn:
    raise ModelError(
        f"Site {name!r} has an improper or masked prior, so the marginal likelihood is undefined. "
        "Give it a proper prior. Or, if it is a continuous nuisance parameter that all compared "
        f"models share, say so with infer={{{DECLARATION!r}: True}}, "
        f"or in from_pymc's {DECLARATION}."
    )


def is_declared(site: dict[str, Any]) -> bool:
    return site["infer"].get(DECLARATION) is True


def prior_of(site: dict[str, Any]) -> Any:
    """Return the site's distribution. A latent's mask becomes what it means: a flat density."""
    fn = site["fn"]
    base = unwrap(fn)[0]
    if site["is_observed"] or not is_improper(fn) or base.support.is_discrete:
        return fn
    shape = fn.shape()[: len(fn.shape()) - base.event_dim]
    flat = dist.ImproperUniform(base.support, shape, base.event_shape)
    return flat.to_event(fn.event_dim - base.event_dim)


def made_proper(fn: Any) -> Any:
    """Return some proper distribution with the same shape and support."""
    transform = biject_to(fn.support)
    shape = transform.inverse_shape(fn.shape())
    normal = dist.Normal().expand(shape).to_event(len(shape) - len(fn.batch_shape))
    return dist.TransformedDistribution(normal, transform)


def any_value(fn: Any, key: Array, sample_shape: tuple[int, ...]) -> Array:
    """Return a random value in the support of a distribution that cannot be sampled."""
    return made_proper(fn).sample(key, sample_shape)
