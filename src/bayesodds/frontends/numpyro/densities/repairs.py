"""Lend NumPyro and funsor accurate parts while a model is traced, and take them back after."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpyro.distributions as dist
from jax import Array
from jax.nn import softplus
from numpyro.distributions.distribution import validation_enabled
from numpyro.distributions.transforms import SimplexToOrderedTransform
from numpyro.distributions.util import validate_sample
from numpyro.infer.reparam import CircularReparam

from bayesodds.frontends.numpyro.densities.atoms import mixture_log_prob
from bayesodds.frontends.numpyro.densities.stable import LOG_PROBS
from bayesodds.frontends.numpyro.densities.truncation import TRUNCATED, truncated_sample
from bayesodds.targets.rounding import TESTED

_ABSENT = object()


@contextmanager
def replaced(owner: Any, name: str, replacement: Any) -> Iterator[None]:
    original = vars(owner).get(name, _ABSENT)
    setattr(owner, name, replacement)
    try:
        yield
    finally:
        if original is _ABSENT:
            delattr(owner, name)
        else:
            setattr(owner, name, original)


def _as_log_prob(function: Callable[[Any, Any], Array]) -> Any:
    def log_prob(fn: Any, value: Any, intermediates: Any = None) -> Array:
        with jax.named_scope(TESTED):
            return function(fn, jnp.asarray(value))

    return validate_sample(log_prob)


def _as_method(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda *arguments, **keywords: function(*arguments, **keywords)


def _log_ordering_jacobian(transform: Any, x: Array, y: Array, intermediates: Any = None) -> Array:
    """NumPyro's leaves the anchor in."""
    logits = y - jnp.expand_dims(transform.anchor_point, -1)
    return (softplus(logits) + softplus(-logits)).sum(axis=-1)


_REPLACEMENTS = [
    *((kind, "log_prob", _as_log_prob(function)) for kind, function in LOG_PROBS.items()),
    *((kind, "sample", _as_method(partial(truncated_sample, kind.sample))) for kind in TRUNCATED),
    (
        dist.MixtureGeneral,
        "log_prob",
        _as_log_prob(partial(mixture_log_prob, dist.MixtureGeneral.log_prob)),
    ),
    (SimplexToOrderedTransform, "log_abs_det_jacobian", _log_ordering_jacobian),
    # It only helps MCMC, by repeating the density along the whole line, which makes Z infinite.
    (CircularReparam, "__call__", lambda _, name, fn, obs: (fn, obs)),
]


@contextmanager
def tracing() -> Iterator[None]:
    """The settings under which a model runs."""
    with ExitStack() as stack:
        # Validation makes the density of data outside the support zero, whatever NumPyro's default.
        stack.enter_context(validation_enabled(True))
        for replacement in _REPLACEMENTS:
            stack.enter_context(replaced(*replacement))
        yield
