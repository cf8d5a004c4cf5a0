"""What a model observes, whatever the names, shapes and order of its sites."""

from dataclasses import replace
from functools import partial, reduce
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist

from bayesodds.errors import BayesOddsError
from bayesodds.frontends.binding import BoundModel
from bayesodds.frontends.functions.likelihood import Likelihood
from bayesodds.frontends.numpyro.checks import Site, is_factor
from bayesodds.frontends.numpyro.densities.atoms import CENSORED, at_an_atom
from bayesodds.frontends.numpyro.densities.bernoulli_sequence import BernoulliSequence
from bayesodds.frontends.numpyro.densities.truncation import interval_kinds
from bayesodds.frontends.numpyro.distributions import unwrap
from bayesodds.frontends.numpyro.edits import PINNED
from bayesodds.frontends.numpyro.prior_terms import Terms
from bayesodds.frontends.numpyro.simulation import Row, Trace, simulator
from bayesodds.numerics.weights import Floats

_PARTS = 8
_BINOMIALS = (dist.BinomialProbs, dist.BinomialLogits, dist.BetaBinomial)


class Tally(NamedTuple):
    """Distinct values in order, and how many times each counts."""

    values: Floats
    counts: Floats

    @classmethod
    def of(cls, parts: list[tuple[Any, Any]]) -> Tally:
        values, counts = (np.concatenate([[], *(np.ravel(p[k]) for p in parts)]) for k in (0, 1))
        distinct, places = np.unique(values[counts > 0], return_inverse=True)
        return cls(distinct, np.bincount(places, counts[counts > 0]).astype(float))

    @property
    def total(self) -> float:
        return float(self.counts.sum())

    def summary(self) -> Tally:
        """Return the means of eight equal parts of the sorted values, in place of them all."""
        if not self.total:
            return self
        ends, sums = (np.cumsum([0.0, *v]) for v in (self.counts, self.counts * self.values))
        part = self.total / _PARTS
        means = np.diff(np.interp(part * np.arange(_PARTS + 1), ends, sums)) / part
        return Tally(means, np.full(_PARTS, part))

    def matches(self, other: Tally) -> bool:
        """Compare quantiles, so that values which differ only by rounding to float32 match."""
        if not np.isclose(self.total, other.total, rtol=1e-12):
            return False
        ends = [np.cumsum(tally.counts) for tally in (self, other)]
        edges = np.unique(np.concatenate([[0.0], *ends]))
        levels = (edges[:-1] + np.diff(edges) / 2)[np.diff(edges) > 1e-6]
        mine, theirs = (
            t.values[np.searchsorted(e, levels)] for t, e in zip((self, other), ends, strict=True)
        )
        scale = np.median(np.abs(mine)) if len(mine) else 0.0
        return bool(np.allclose(mine, theirs, rtol=1e-6, atol=1e-6 * scale))


class Observations(NamedTuple):
    """The values that are given a probability, those given a density, and censored counts.

    A censored continuous value has a probability, as one at a hurdle does.
    """

    masses: Tally
    densities: Tally
    censored: Tally

    def __str__(self) -> str:
        kinds = (
            ("discrete", self.masses),
            ("continuous", self.densities),
            ("censored", self.censored),
        )
        parts = [
            f"{t.total:,.10g} {kind} value{'s' * (t.total != 1)} "
            f"with mean {np.average(t.values, weights=t.counts):.6g}"
            for kind, t in kinds
            if t.total
        ]
        return " and ".join(parts) or "nothing"


def _sequence(successes: Any, trials: Any) -> tuple[Any, Any]:
    return np.array([1.0, 0.0]), [successes, trials - successes]


def _values_and_counts(site: Site, unrolled: bool) -> tuple[Any, Any]:
    (base, masks), value = unwrap(site["fn"]), jnp.asarray(site["value"], float)
    counts = jnp.asarray(reduce(jnp.logical_and, masks, jnp.asarray(True)), float)
    counts = jnp.expand_dims(counts, tuple(range(-base.event_dim, 0)))
    if site["scale"] is not None:
        counts *= jnp.expand_dims(site["scale"], tuple(range(-site["fn"].event_dim, 0)))
    trials = base.trials if isinstance(base, BernoulliSequence) else None
    if unrolled and isinstance(base, _BINOMIALS):
        trials = base.total_count
    if trials is not None:
        return _sequence((counts * value).sum(), (counts * (trials + 0 * value)).sum())
    value, counts = jnp.broadcast_arrays(value, counts)
    return value, counts


def _by_kind(site: Site, unrolled: bool) -> list[tuple[Any, Any]]:
    """Return the site's values, with how often each counts toward each field of `Observations`."""
    base = unwrap(site["fn"])[0]
    values, counts = map(jnp.asarray, _values_and_counts(site, unrolled))
    if isinstance(base, dist.IntervalCensoredDistribution):
        below, above, point = interval_kinds(base, values)
        ends = jnp.where(below, values[..., 1], jnp.where(above, values[..., 0], values.mean(-1)))
        values, counts, special = ends, counts[..., 0], ~point
    elif isinstance(base, CENSORED):
        special = base.censored
    else:
        special = at_an_atom(base, values)
    kinds = jnp.where(special, 2, 0) if base.support.is_discrete else jnp.where(special, 0, 1)
    return [tuple(jnp.broadcast_arrays(values, counts * (kinds == kind))) for kind in range(3)]


def _read(unrolled: bool, factors: list[str], trace: Trace) -> list[list[tuple[Any, Any]]]:
    observed = [
        site
        for site in trace.values()
        if site["type"] == "sample" and site["is_observed"] and PINNED not in site["infer"]
    ]
    factors[:] = [site["name"] for site in observed if is_factor(site)]
    parts = [_by_kind(site, unrolled) for site in observed if not is_factor(site)]
    return [[part[kind] for part in parts] for kind in range(len(Observations._fields))]


def _are_beside_the_data(bound: BoundModel, factors: list[str]) -> bool:
    """Whether all the data enter the model elsewhere than in these factors."""
    terms = Terms(bound, {}, 1)
    reached = {name for name, term in terms.on_data().items() if term.log_density}
    arrays = [name for name, value in bound.data.items() if not isinstance(value, int)]
    return (
        bool(reached) and not reached & {*factors} and {*arrays} <= {*terms.traced_function.names}
    )


def observations(bound: BoundModel, unrolled: bool = False) -> Observations | None:
    """Return None if data in a factor, or moving with the parameters, hide what is observed.

    With `unrolled`, a Binomial count stands for its trials.
    """
    if isinstance(bound.function, Likelihood):
        return None
    # A closed form needs no tracing. Without a tally of its own, it is read as any model is.
    if bound.family is not None and (discrete := bound.family.tally(bound.data)) is not None:
        return Observations(Tally.of([discrete]), Tally.of([]), Tally.of([]))
    rows, factors = Row.many(2, {}, np.random.default_rng(0)), list[str]()
    try:
        traced_function = simulator(bound, partial(_read, unrolled, factors), rows, loosely=True)
        if factors and not _are_beside_the_data(bound, factors):
            return None
    except BayesOddsError:  # the estimate will say what is wrong, if anything is
        return None
    found = replace(traced_function, batch=2).rows(rows)
    if not all(np.array_equal(leaf[0], leaf[1], equal_nan=True) for leaf in jax.tree.leaves(found)):
        return None
    first = jax.tree.map(lambda leaf: leaf[0], found)
    return Observations(*map(Tally.of, first))
