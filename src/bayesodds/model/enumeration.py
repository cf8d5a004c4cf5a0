"""Sum discrete latent sites out of a model, with funsor."""

import warnings
from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
from jax import Array
from numpyro import handlers

from bayesodds.model.checks import Site
from bayesodds.model.layout import Layout


def _ignore_data(site: Site) -> None:
    if site["type"] == "sample" and site["is_observed"]:
        site["fn"] = site["fn"].mask(False)


def sum_out(
    model: Callable[..., Any], arguments: list[Any], layout: Layout
) -> tuple[Array, Array, dict[str, Site]]:
    """Return the marginal log joint, the marginal log prior and the trace."""
    from numpyro.contrib.funsor import config_enumerate, enum, log_density

    def marginal(program: Callable[..., Any]) -> tuple[Array, dict[str, Site]]:
        enumerated = enum(config_enumerate(program), -layout.plate_depth - 1)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", module="funsor")
            value, trace = log_density(enumerated, (arguments,), {}, {})
        return jnp.asarray(value, float), trace

    log_joint, trace = marginal(model)
    log_prior, _ = marginal(handlers.substitute(model, substitute_fn=_ignore_data))
    return log_joint, log_prior, trace
