"""Look inside NumPyro distributions."""

from copy import copy
from typing import Any

import jax
import jax.numpy as jnp
import numpyro.distributions as dist
from numpyro.distributions import transforms

_WRAPPERS = (dist.ExpandedDistribution, dist.Independent, dist.MaskedDistribution)


def unwrap(fn: Any) -> tuple[Any, list[Any]]:
    """Return the distribution under expand, to_event and mask, and masks for its batch."""
    masks: list[Any] = []
    while isinstance(fn, _WRAPPERS):
        if isinstance(fn, dist.MaskedDistribution):
            masks.append(fn._mask)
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
    changes = {"_validate_args": True} if vars(fn).get("_validate_args") is False else {}
    if isinstance(inner := vars(fn).get("base_dist"), dist.Distribution):
        changes |= {} if (checked := validating(inner)) is inner else {"base_dist": checked}
    if changes:
        vars(fn := copy(fn)).update(changes)
    return fn


def is_known_to_be_normalised(part: Any) -> bool:
    """Whether a distribution is made only of library parts, with their own supports."""
    if isinstance(part, list | tuple):
        return all(map(is_known_to_be_normalised, part))
    if not isinstance(part, dist.Distribution | transforms.Transform):
        return True
    altered = any(vars(part).get(name) is not None for name in ("support", "log_prob"))
    if isinstance(part, dist.MixtureGeneral) and part._support is None:  # takes the first's support
        altered |= any(one.support is not type(one).support for one in part.component_distributions)
    return (
        type(part).__module__.partition(".")[0] in ("numpyro", "bayesodds")
        and not altered
        and not isinstance(part, transforms.AbsTransform)
        and not _folds(part)
        and all(is_known_to_be_normalised(v) for k, v in vars(part).items() if k != "_inv")
    )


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
