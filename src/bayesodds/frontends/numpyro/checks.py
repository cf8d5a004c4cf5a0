"""Checks that a model has a marginal likelihood, and that its data and parameters are valid."""

import math
from collections.abc import Iterator
from functools import reduce
from typing import Any

import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from jax import Array
from numpyro.distributions import constraints
from numpyro.distributions.util import is_identically_one

from bayesodds import internals
from bayesodds.errors import ModelError
from bayesodds.frontends.numpyro.densities.atoms import has_atoms, is_spike_and_slab
from bayesodds.frontends.numpyro.distributions import unwrap
from bayesodds.frontends.numpyro.improper import is_declared, is_improper, refuse_improper
from bayesodds.targets.findings import Findings

HIDES_DATA = "hides_data"  # marks a factor that is the likelihood, though no data are seen in it
Site = dict[str, Any]


def hides_data(site: Site) -> bool:
    return bool(site["infer"].get(HIDES_DATA))


def is_factor(site: Site) -> bool:
    return isinstance(unwrap(site["fn"])[0], dist.Unit)


def _check_shape(site: Site) -> None:
    """Refuse data that broadcasting would count several times, as a column against a row is."""
    given, expected = jnp.shape(site["value"]), tuple(site["fn"].shape())
    try:
        repeated = 1 < math.prod(given) < math.prod(np.broadcast_shapes(given, expected))
    except ValueError:
        problem = "which does not match"
    else:
        if not repeated or unwrap(site["fn"])[1]:
            return
        problem = "so they would be counted several times against"
    raise ModelError(
        f"The data at site {site['name']!r} have shape {given}, {problem} its distribution's "
        f"{expected}. Check the lengths, and look for a one-column matrix in place of a vector."
    )


def check_site(site: Site) -> None:
    """Refuse a site that leaves the marginal likelihood undefined."""
    name = site["name"]
    # LocScaleReparam's parameter changes the coordinates, not the model.
    if site["type"] == "param" and not name.endswith("_centered"):
        raise ModelError(
            f"Site {name!r} is a numpyro.param, which would be held fixed and not integrated. "
            "Give it a prior with numpyro.sample, or pass it as a hyperparameter."
        )
    if site["type"] == "plate" and site["args"][1] not in (None, site["args"][0]):
        raise ModelError(
            f"Plate {name!r} subsamples. Evidence needs all the data: drop subsample_size."
        )
    if site["type"] != "sample":
        return
    if site["is_observed"]:
        _check_shape(site)
        return
    base = unwrap(site["fn"])[0]
    if is_improper(site["fn"]) and base.support.is_discrete:
        refuse_improper(name)
    if isinstance(base, dist.Delta):
        raise ModelError(f"Site {name!r} is a latent Delta. Use numpyro.deterministic.")
    if has_atoms(base) and not is_spike_and_slab(base):
        raise ModelError(
            f"The prior of {name!r} gives single values a probability, in a way that cannot be "
            "integrated. Use a MixtureGeneral of scalar Deltas and continuous parts, or let a "
            "Categorical site choose among the cases."
        )
    if site["scale"] is not None and not is_identically_one(site["scale"]):
        raise ModelError(
            f"The prior of {name!r} is scaled, so its mass is not 1. Scale only observed sites."
        )
    if base.support.is_discrete and site["fn"].event_dim > base.event_dim:
        raise ModelError(f"Site {name!r} is a discrete latent under to_event. Use numpyro.plate.")
    if base.support.is_discrete and not base.has_enumerate_support:
        raise ModelError(
            f"Site {name!r} is a latent {type(base).__name__}, which cannot be summed out. If it "
            "is data, pass it in. Otherwise give it a finite support, as with Categorical."
        )


def check_plates(samples: list[Site]) -> None:
    """Refuse batch axes that no plate declares: they would be mistaken for enumerated ones."""
    for site in samples:
        value_shape = jnp.shape(site["value"])[: jnp.ndim(site["value"]) - site["fn"].event_dim]
        shape = jnp.broadcast_shapes(site["fn"].batch_shape, value_shape)
        declared = {frame.dim for frame in site["cond_indep_stack"]}
        undeclared = [
            dim for dim in range(-len(shape), 0) if shape[dim] > 1 and dim not in declared
        ]
        # A scan adds one leading axis of its own.
        if len(undeclared) > internals.is_after_control_flow(site):
            raise ModelError(
                f"Site {site['name']!r} has a batch axis outside any plate. "
                "To sum out discrete latents, "
                "declare every batch axis with numpyro.plate, or .to_event() if it is not a latent."
            )


def any_unmasked(flags: Any, event_dim: int, masks: list[Any]) -> Array:
    """Whether any unmasked batch entry is flagged."""
    flags = jnp.any(jnp.asarray(flags), axis=tuple(range(-event_dim, 0)))
    return reduce(jnp.logical_and, masks, flags).any()


def _times_counted(site: Site) -> Array:
    """Return how often each of the site's values enters the likelihood, given its masks."""
    (base, masks), given = unwrap(site["fn"]), jnp.shape(site["value"])
    kept = reduce(jnp.logical_and, masks, jnp.asarray(True))
    shape = jnp.broadcast_shapes(given, site["fn"].shape())
    kept = jnp.broadcast_to(jnp.expand_dims(kept, tuple(range(-base.event_dim, 0))), shape)
    padded = (1,) * (len(shape) - len(given)) + given
    return kept.sum([axis for axis, size in enumerate(padded) if size == 1]).reshape(given)


def repeated_data(samples: list[Site], arguments: list[Any]) -> Findings:
    """Return where a value counts twice: broadcast under a mask, or at a second site."""
    by_array, findings = dict[int, list[Site]](), Findings()
    for site in samples:
        if site["is_observed"] and not is_factor(site) and jnp.size(site["value"]) > 1:
            passed = any(site["value"] is argument for argument in arguments)
            by_array.setdefault(id(site["value"] if passed else site), []).append(site)
    for *others, site in by_array.values():
        if others or unwrap(site["fn"])[1]:
            twice = jnp.any(sum(map(_times_counted, (*others, site))) > 1)
            # An array of ones or zeros may stand in for data at several sites, as in JAGS.
            varied = jnp.any(site["value"] != jnp.ravel(site["value"])[0]) | (not others)
            names = "".join(f", and at {other['name']!r}" for other in others[:3])
            findings["twice", site["name"], names] = twice & varied
    return findings


def _parameter_findings(name: str, fn: Any, masks: list[Any]) -> Iterator[tuple[Any, Array]]:
    for parameter, value in vars(fn).items():
        constraint = fn.arg_constraints.get(parameter)
        if isinstance(value, dist.Distribution) and not masks:
            yield from _parameter_findings(name, unwrap(value)[0], [])
        if constraint is None or value is None or constraints.is_dependent(constraint):
            continue
        kind = type(constraint).__name__.strip("_")
        detail = f"{parameter} of {type(fn).__name__} breaks its {kind} constraint"
        yield ("invalid", name, detail), any_unmasked(jnp.logical_not(constraint(value)), 0, masks)
        # Vague priors underflow onto a bound harmlessly. Only crossing one is a fault.
        low = getattr(constraint, "lower_bound", -np.inf)
        high = getattr(constraint, "upper_bound", np.inf)
        if constraint.event_dim == 0:
            yield ("crossed", name, detail), any_unmasked((value < low) | (value > high), 0, masks)


def inspect_site(site: Site) -> Findings:
    """Return what is invalid at a sample site, as traced truth values."""
    name, value = site["name"], site["value"]
    base, masks = unwrap(site["fn"])
    if isinstance(base, dist.Unit):
        return {("nan-factor", name, ""): any_unmasked(jnp.isnan(base.log_factor), 0, masks)}
    findings = dict(_parameter_findings(name, base, masks))
    if site["is_observed"]:
        findings["nan", name, ""] = any_unmasked(jnp.isnan(value), base.event_dim, masks)
        censored = isinstance(base, dist.IntervalCensoredDistribution)  # its value is two ends
        inside = internals.is_valid_sample(base, value) if censored else base.support(value)
        outside = jnp.logical_not(inside)
        # A user's log_prob may well be finite outside the support that its class declares.
        kind = "fixed-support" if base.support is type(base).support else "support"
        findings[kind, name, type(base).__name__] = any_unmasked(outside, 0, masks)
        if isinstance(base, dist.BernoulliProbs | dist.BinomialProbs):
            failed = value < getattr(base, "total_count", 1)
            ruled_out = ((base.probs == 0) & (value > 0)) | ((base.probs == 1) & failed)
            findings["ruled-out", name, ""] = any_unmasked(ruled_out, 0, masks)
    elif masks and not (
        base.support.is_discrete
        or name.endswith("_unobserved")
        or is_declared(site)
        or is_improper(site["fn"])
    ):
        findings["masked", name, ""] = jnp.logical_not(
            reduce(jnp.logical_and, masks, jnp.asarray(True))
        ).any()
    return findings
