"""Distributions that give some values a probability, and the others a density.

A spike-and-slab prior is one. Its atom has no width, so no sampler could ever meet it. On the
unconstrained scale it is given an interval of its own, over which the value stands still.
"""

from functools import reduce
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from jax import Array
from numpyro.distributions.util import sum_rightmost

from bayesodds import internals
from bayesodds.frontends.numpyro.bijectors import place, unplace
from bayesodds.frontends.numpyro.distributions import parts_of, unwrap

CENSORED = (
    dist.LeftCensoredDistribution,
    dist.RightCensoredDistribution,
    dist.IntervalCensoredDistribution,
)
# Offsets from an atom at which to look for the slab's highest density.
_PROBES = np.concatenate([[0.0], 4.0 ** np.arange(-6, 7), -(4.0 ** np.arange(-6, 7))])


class Part(NamedTuple):
    """An atom's value or a continuous distribution, with its log probability."""

    content: Any
    log_weight: Any


def _is_hurdle(fn: Any) -> bool:
    return isinstance(fn, dist.HurdleProbs) and not fn.support.is_discrete


def has_atoms(fn: Any) -> bool:
    """Whether a distribution that is not discrete gives any single value a probability."""
    if unwrap(fn)[0].support.is_discrete:
        return False
    return any(isinstance(p, (dist.Delta, *CENSORED)) or _is_hurdle(p) for p in parts_of(fn))


def split_off_atoms(fn: Any, log_weight: Any = 0.0) -> tuple[list[Part], list[Part]]:
    """Return the atoms that mixtures and hurdles of single numbers hold, and the other parts."""
    base = unwrap(fn)[0]
    if base.event_dim or not has_atoms(base):
        return [], [Part(base, log_weight)]
    if isinstance(base, dist.Delta):
        return [Part(jnp.asarray(base.v, float), log_weight + base.log_density)], []
    if _is_hurdle(base):
        log_zero, log_other = internals.log_gates(base)
        atoms, slabs = split_off_atoms(base.base_dist, log_weight + log_other)
        return [Part(jnp.zeros(()), log_weight + log_zero), *atoms], slabs
    if not isinstance(base, dist.MixtureGeneral):
        return [], [Part(base, log_weight)]
    logs = jax.nn.log_softmax(base.mixing_distribution.logits)
    found = [
        split_off_atoms(one, log_weight + logs[..., k])
        for k, one in enumerate(base.component_distributions)
    ]
    return [a for atoms, _ in found for a in atoms], [s for _, slabs in found for s in slabs]


def is_spike_and_slab(fn: Any) -> bool:
    """Whether `place_with_atoms` can take it."""
    atoms, slabs = split_off_atoms(fn)
    return bool(atoms and slabs) and not any(has_atoms(slab.content) for slab in slabs)


def at_an_atom(fn: Any, value: Any) -> Array:
    hits = (value == atom.content for atom in split_off_atoms(fn)[0])
    return reduce(jnp.logical_or, hits, jnp.zeros(jnp.shape(value), bool))


def mixture_log_prob(original: Any, fn: Any, value: Any) -> Array:
    """At an atom, NumPyro's `original` adds the slab's density to the spike's probability."""
    if not (atoms := split_off_atoms(fn)[0]):
        return original(fn, value)
    mass = sum(jnp.where(value == at, jnp.exp(log_weight), 0.0) for at, log_weight in atoms)
    hit = at_an_atom(fn, value)
    return jnp.where(hit, jnp.log(jnp.where(hit, mass, 1.0)), original(fn, value))


def slab_of(fn: Any) -> Part:
    """Return the continuous parts as one distribution."""
    slabs = split_off_atoms(fn)[1]
    if len(slabs) == 1:
        return slabs[0]
    logs = jnp.stack(jnp.broadcast_arrays(*(slab.log_weight for slab in slabs)), axis=-1)
    parts, support = [slab.content for slab in slabs], unwrap(fn)[0].support
    mixture = dist.MixtureGeneral(dist.Categorical(logits=logs), parts, support=support)
    return Part(mixture, jax.nn.logsumexp(logs, axis=-1))


def _intervals(fn: Any, slab: Any, shape: tuple[int, ...]) -> list[tuple[Part, Array, Array]]:
    """Return each atom with the start and length of its interval, given those before it."""
    found = list[tuple[Part, Array, Array]]()
    for atom in split_off_atoms(fn)[0]:
        # In its own place the likelihood stays continuous. Outside the slab, any place will do.
        own = jnp.broadcast_to(unplace(slab, atom.content), shape)
        start = jnp.where(jnp.isfinite(own), own, 0.0)
        probes = start + _PROBES.reshape(-1, *[1] * len(shape))
        height = jnp.nan_to_num(place(slab, probes)[1], nan=-np.inf).max(axis=0)
        for _, earlier, length in found:
            start += jnp.where(start > earlier, length, 0.0)
        found.append((atom, start, jnp.exp(-jnp.maximum(height, -30.0))))
    return found


def place_with_atoms(fn: Any, free: Array) -> tuple[Array, Array, Array]:
    """Like `place`. Within an atom's interval the log Jacobian is 0."""
    slab, log_slab_weight = slab_of(fn)
    chosen = []
    for atom, start, length in reversed(_intervals(fn, slab, free.shape)):
        inside = (free >= start) & (free < start + length)
        chosen.append((inside, atom.content, atom.log_weight - jnp.log(length)))
        free = free - jnp.clip(free - start, 0.0, length)
    value, log_density, log_jacobian = place(slab, free)
    log_density += log_slab_weight
    for inside, at, log_height in reversed(chosen):
        value, log_jacobian = jnp.where(inside, at, value), jnp.where(inside, 0.0, log_jacobian)
        log_density = jnp.where(inside, log_height, log_density)
    return (
        value,
        sum_rightmost(log_density, fn.event_dim),
        sum_rightmost(log_jacobian, fn.event_dim),
    )


def unplace_with_atoms(fn: Any, value: Array, key: Array) -> Array:
    """Like `unplace`. A value at an atom goes to a random place in its interval."""
    slab, shares = slab_of(fn).content, jax.random.uniform(key, jnp.shape(value))
    free = jnp.broadcast_to(unplace(slab, value), jnp.shape(value))
    for atom, start, length in _intervals(fn, slab, jnp.shape(value)):
        moved = jnp.where(free >= start, free + length, free)
        free = jnp.where(value == atom.content, start + shares * length, moved)
    return free
