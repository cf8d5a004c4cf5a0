"""Sum discrete latent sites out of a model, with funsor, and check that the sum is valid."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import jax.numpy as jnp
import numpyro
import numpyro.distributions as dist
from jax import Array
from numpyro import handlers
from numpyro.infer.util import log_density as plain_log_density

from bayesodds import internals
from bayesodds.frontends.numpyro.checks import Site
from bayesodds.frontends.numpyro.densities.repairs import replaced
from bayesodds.frontends.numpyro.distributions import unwrap
from bayesodds.targets.layout import Layout

Runnable = Callable[..., Any]
_HELPER = "{} position"


def count_from_zero(site: Site) -> Array | None:
    """Give a DiscreteUniform site its value through a helper site that counts from 0.

    NumPyro enumerates 0, 1, 2, ... whatever the support.
    """
    base = unwrap(site["fn"])[0]
    if not isinstance(base, dist.DiscreteUniform):
        return None
    support = base.enumerate_support(expand=False).ravel()
    position = dist.Categorical(logits=jnp.zeros(len(support)))
    value = support[
        numpyro.sample(_HELPER.format(internals.own_name(site)), position.expand(base.batch_shape))
    ]
    site["fn"] = dist.Normal().expand(jnp.shape(value)).mask(False)
    site["infer"].pop("enumerate", None)
    return value


@contextmanager
def _summing() -> Iterator[None]:
    """The settings under which funsor runs."""
    from funsor import cnf

    from bayesodds.frontends.numpyro import log_einsum

    backends = cnf.BACKEND_TO_LOGSUMEXP_BACKEND | {"jax": log_einsum.__name__}
    with warnings.catch_warnings(), replaced(cnf, "BACKEND_TO_LOGSUMEXP_BACKEND", backends):
        warnings.filterwarnings("ignore", module="funsor")
        yield


def _marginal(
    model: Runnable, arguments: list[Any], layout: Layout
) -> tuple[Array, dict[str, Site]]:
    from numpyro.contrib.funsor import config_enumerate, enum, log_density

    enumerated = enum(config_enumerate(model), -layout.plate_depth - 1)
    with _summing():
        value, trace = log_density(enumerated, (arguments,), {}, {})
    return jnp.asarray(value, float), trace


def _ignore_data(site: Site) -> None:
    if site["type"] == "sample" and site["is_observed"]:
        site["fn"] = site["fn"].mask(False)


def sum_out(
    model: Runnable, arguments: list[Any], layout: Layout
) -> tuple[Array, Array, dict[str, Site]]:
    """Return the marginal log joint, the marginal log prior and the trace."""
    log_joint, trace = _marginal(model, arguments, layout)
    log_prior, _ = _marginal(
        handlers.substitute(model, substitute_fn=_ignore_data), arguments, layout
    )
    return log_joint, log_prior, trace


def sum_in(model: Runnable, arguments: list[Any], layout: Layout, key: Array) -> dict[str, Array]:
    """Return one joint posterior draw of the discrete sites. None of them may be in a scan."""
    from numpyro.contrib.funsor import config_enumerate, infer_discrete

    inferred = infer_discrete(config_enumerate(model), -layout.plate_depth - 1, rng_key=key)
    with _summing():
        trace = handlers.trace(inferred).get_trace(arguments)
    # A site that takes its value from a helper has to be worked out again.
    helpers = {name: _HELPER.format(name) for name in layout.discrete}
    drawn = [helper if helper in trace else name for name, helper in helpers.items()]
    replayed = handlers.substitute(model, {name: trace[name]["value"] for name in drawn})
    trace = handlers.trace(replayed).get_trace(arguments)
    return {name: trace[name]["value"] for name in layout.discrete}


class _Table(dist.CategoricalLogits):
    """Log probabilities that are taken as they stand, and not normalised."""

    def log_prob(self, value: Any) -> Array:
        chosen = jnp.expand_dims(value, -1) == jnp.arange(jnp.shape(self.logits)[-1])
        return jnp.where(chosen, self.logits, 0.0).sum(axis=-1)


def both_ways(model: Runnable, arguments: list[Any], layout: Layout, key: Array) -> Array:
    """Return the log joint at one draw of the discrete sites: run plainly, and by enumeration.

    Enumeration runs the model with an extra axis for each site. Code that sums over that axis, or
    couples the members of a plate, silently gives another number than the plain run.
    """
    plain, trace = plain_log_density(handlers.seed(model, key), (arguments,), {}, {})

    def pin(site: Site) -> None:
        if site["type"] != "sample" or site["is_observed"] or not site["fn"].has_enumerate_support:
            return
        drawn, step = trace[internals.own_name(site)]["value"], internals.scan_step(site)
        drawn = drawn if step is None else drawn[step]
        logits = jnp.moveaxis(
            site["fn"].log_prob(site["fn"].enumerate_support(expand=False)), 0, -1
        )
        site["fn"] = _Table(
            jnp.where(drawn[..., None] == jnp.arange(logits.shape[-1]), logits, -1e6)
        )

    pinned, _ = _marginal(handlers.substitute(model, substitute_fn=pin), arguments, layout)
    return jnp.stack([plain, pinned])
