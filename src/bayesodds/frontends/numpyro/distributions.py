"""Look inside NumPyro distributions."""

from collections.abc import Iterator
from copy import copy
from typing import Any

import jax
import jax.numpy as jnp
import numpyro.distributions as dist
from numpyro.distributions import transforms

from bayesodds import internals

_WRAPPERS = (dist.ExpandedDistribution, dist.Independent, dist.MaskedDistribution)
# A prior with one of these has its mass measured. tests/test_densities.py vouches for the others.
_UNSOUND = (
    *("AbsTransform", "ImproperUniform", "L1BallTransform", "SineBivariateVonMises"),
    *("SineSkewed", "TruncatedPolyaGamma"),
)


def unwrap(fn: Any) -> tuple[Any, list[Any]]:
    """Return the distribution under expand, to_event and mask, and masks for its batch."""
    masks: list[Any] = []
    while isinstance(fn, _WRAPPERS):
        if isinstance(fn, dist.MaskedDistribution):
            masks.append(internals.mask_of(fn))
        elif isinstance(fn, dist.Independent):
            added = (..., *[None] * fn.reinterpreted_batch_ndims)
            masks = [mask[added] if jnp.ndim(mask) else mask for mask in masks]
        fn = fn.base_dist
    return fn, masks


def unmask(fn: Any) -> Any:
    """Return the distribution without its masks."""
    if isinstance(fn, dist.MaskedDistribution):
        return unmask(fn.base_dist).expand(fn.batch_shape)
    if isinstance(fn, dist.ExpandedDistribution):
        return unmask(fn.base_dist).expand(fn.batch_shape)
    if isinstance(fn, dist.Independent):
        return unmask(fn.base_dist).to_event(fn.reinterpreted_batch_ndims)
    return fn


def widen(fn: Any) -> Any:
    """Return the distribution with float32 parameters, made outside our scope, in float64."""

    def narrow(leaf: Any) -> bool:
        return getattr(leaf, "dtype", None) == jnp.float32

    if not any(map(narrow, jax.tree.leaves(fn))):
        return fn
    return jax.tree.map(lambda leaf: jnp.asarray(leaf, float) if narrow(leaf) else leaf, fn)


def validating(fn: Any) -> Any:
    """Return the distribution as if `validate_args=False` had been given to no part of it."""
    fn, inner = internals.with_validation(fn), vars(fn).get("base_dist")
    if isinstance(inner, dist.Distribution) and (checked := validating(inner)) is not inner:
        vars(fn := copy(fn)).update(base_dist=checked)
    return fn


def parts_of(part: Any) -> Iterator[Any]:
    """Yield a distribution, and every distribution and transform that it is made of."""
    if isinstance(part, dist.Distribution | transforms.Transform):
        yield part
        part = internals.attributes_of(part)
    for inner in part if isinstance(part, list | tuple) else ():
        yield from parts_of(inner)


def _cuts_a_component(fn: Any) -> bool:
    """Whether a mixture's support may be narrower than that of one of its components."""
    if not isinstance(fn, dist.MixtureGeneral) or is_real(fn.support):
        return False
    supports = [one.support for one in fn.component_distributions if type(one) is not dist.Delta]
    return any(support is not fn.support for support in supports)


def _is_sound(part: Any) -> bool:
    kind, library = type(part), type(part).__module__.partition(".")[0]
    return (
        (library == "bayesodds" or (library == "numpyro" and kind.__name__ not in _UNSOUND))
        and all(vars(part).get(name) is None for name in ("support", "log_prob"))
        and not _cuts_a_component(part)
        and not _folds(part)
    )


def is_known_to_be_normalised(fn: Any) -> bool:
    """Whether a distribution is made only of sound library parts, with their own supports."""
    return all(map(_is_sound, parts_of(fn)))


def _folds(fn: Any) -> bool:
    """Whether a transform may meet values outside its domain, as a Normal's square root does."""
    if type(fn) is not dist.TransformedDistribution:
        return False
    supports = [fn.base_dist.support, *(step.codomain for step in fn.transforms)]
    return any(
        not is_real(step.domain) and type(step.domain) is not type(before)
        for before, step in zip(supports, fn.transforms, strict=False)
    )


def base_constraint(support: Any) -> Any:
    while isinstance(support, dist.constraints.independent):
        support = support.base_constraint
    return support


def is_real(support: Any) -> bool:
    return isinstance(base_constraint(support), type(dist.constraints.real))
