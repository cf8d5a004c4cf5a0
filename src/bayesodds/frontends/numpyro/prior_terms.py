"""Tell which of a model's factors belong to its prior, and not to its likelihood.

A factor is taken for prior only on clear signs. It moves with the parameters and with no data, and
it is either a cut, or stands beside a likelihood and ignores how many rows that has.
"""

from contextlib import suppress
from dataclasses import replace
from itertools import product
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from jax import Array

from bayesodds.errors import BayesOddsError
from bayesodds.frontends.binding import BoundModel
from bayesodds.frontends.numpyro.build import build_target
from bayesodds.frontends.numpyro.checks import is_factor
from bayesodds.frontends.numpyro.distributions import unwrap
from bayesodds.frontends.numpyro.edits import PINNED
from bayesodds.frontends.numpyro.simulation import Row, Trace, simulator
from bayesodds.numerics.weights import Floats
from bayesodds.targets.target import Target

_DRAWS = 4096
_MOST_LEVELS = 32  # of a cut, which may be a sum of several
_CUT_DEPTH = 30.0  # nats; people write -1e10 and the like for minus infinity


class _Term(NamedTuple):
    log_density: Any
    value: Any  # of an observed site; for a factor, the log density again
    gate: Any  # the log density, if the site could be a cut: a factor or JAGS's "ones trick"


def _read(trace: Trace) -> dict[str, _Term]:
    def term(site: dict[str, Any]) -> _Term:
        scale = 1.0 if site["scale"] is None else site["scale"]
        log_density: Array = jnp.sum(scale * site["fn"].log_prob(site["value"]))
        value = log_density if is_factor(site) else jnp.sum(site["value"])
        ones = isinstance(unwrap(site["fn"])[0], dist.BernoulliProbs)
        return _Term(log_density, value, log_density if ones else value)

    return {
        name: term(site)
        for name, site in trace.items()
        if site["type"] == "sample" and PINNED not in site["infer"]
    }


class Terms:
    """The log density of each sample site, at given latent values, and what it depends on."""

    def __init__(self, bound: BoundModel, given: dict[str, Floats], count: int) -> None:
        self._bound, self.rows = bound, Row.many(count, given, np.random.default_rng(0))
        self.traced_function = simulator(bound, _read, self.rows, loosely=True)

    def _reached(self, positions: list[int], or_constants: bool = False) -> dict[str, _Term]:
        program = self.traced_function.program
        return jax.tree.unflatten(program.code.outputs, program.reach(positions, or_constants)[0])

    def on_data(self, or_arrays: bool = True) -> dict[str, _Term]:
        """With `or_arrays`, any array that the model is set with or closes over may be data."""
        names, hyperparameters = self.traced_function.names, self._bound.hyperparameters
        data = [
            i
            for i, name in enumerate(names)
            if name not in hyperparameters or (or_arrays and np.size(hyperparameters[name]) > 1)
        ]
        return self._reached(data, or_arrays)

    def on_latents(self, names: set[str], drawn: bool) -> dict[str, _Term]:
        """`drawn` stands for all the latents that are not given."""
        first = len(self.traced_function.names)
        given = [first + 1 + i for i, name in enumerate(sorted(self.rows.given)) if name in names]
        return self._reached(given + [first] * drawn)

    def values(self) -> dict[str, Floats]:
        return {
            name: term.log_density for name, term in self.traced_function.rows(self.rows).items()
        }

    def with_more_data(self) -> dict[str, Floats] | None:
        """Return the values with every row twice, or None if the model cannot take that."""

        def doubled(leaf: Any) -> Any:
            return np.concatenate([leaf, leaf]) if np.ndim(leaf) else leaf

        def counted(leaf: Any) -> Any:
            return 2 * leaf if type(leaf) is int else doubled(leaf)

        given, data = self.rows.given, self._bound.data
        lengths = {len(leaf) for leaf in jax.tree.leaves(data) if np.ndim(leaf)}
        by_row = {n: np.hstack([v, v]) for n, v in given.items() if {*v.shape[1:2]} & lengths}
        for change, latents in product((counted, doubled), (given, given | by_row)):
            with suppress(BayesOddsError):
                more = replace(self._bound, data=jax.tree.map(change, data))
                return Terms(more, latents, len(self.rows.seed)).values()
        return None


def _is_cut(values: Floats, least_inside: int) -> bool:
    inside = values[values > values.max() - _CUT_DEPTH]
    flat = not len(inside) or np.ptp(inside) < 1e-9
    return (
        bool(flat) and least_inside <= len(inside) < len(values) and len({*values}) <= _MOST_LEVELS
    )


def prior_factors(bound: BoundModel, target: Target) -> list[str]:
    """Return the observed sites that are part of the prior. Improper ones are left out."""
    layout = target.layout
    if not layout.factors and len(layout.observed) < 2:
        return []
    count, given = min(_DRAWS, max(int(1e9 / target.cost), 64)), {}
    if layout.latents:
        points = target.prior_draws(count, np.random.default_rng(0))
        given = target.constrain(points, latents_only=True)
    terms = Terms(bound, given, count)
    observed = [name for name, _ in layout.observed if name not in bound.edits.pinned]
    on_data, on_given_data = terms.on_data(), terms.on_data(or_arrays=False)
    on_latents = terms.on_latents(set(given), drawn=True)
    on_improper = terms.on_latents({one.name for one in layout.latents if one.improper}, False)
    suspects = [
        name
        for name in observed
        if on_latents[name].gate
        and not on_given_data[name].log_density
        and not on_improper[name].log_density
    ]
    # Another library's graph shows which factors read no data, more plainly than a trace does.
    declared = [
        name
        for name in (bound.translation.prior_factors() if bound.translation else ())
        if not on_given_data[name].log_density and not on_improper[name].log_density
    ]
    if not suspects and not declared:
        return []
    values = terms.values()
    # A likelihood with a narrow support also looks like a cut, until two draws fall within it.
    found = [n for n in suspects if _is_cut(values[n], 2 * on_data[n].log_density)]
    smooth = [
        n for n in suspects if n not in found and on_latents[n].value and not on_data[n].log_density
    ]
    beside = any(on_given_data[n].log_density for n in observed if n not in layout.factors)
    if smooth and beside and (more := terms.with_more_data()) is not None:
        found += [name for name in smooth if np.array_equal(values[name], more[name], True)]
    # As in Stan, a flat site leaves its whole prior to factors.
    on_flat = terms.on_latents({one.name for one in layout.latents if one.flat}, False)
    found += [n for n in suspects if n not in found and n in layout.factors and on_flat[n].value]
    found += [name for name in declared if name not in found]
    # A constant beside them may be what normalises them.
    constants = [
        name
        for name in layout.factors
        if not on_data[name].log_density and not on_latents[name].log_density
    ]
    return found and found + [name for name in constants if name not in found]


def flat_without_a_factor(bound: BoundModel, target: Target, factors: list[str]) -> list[str]:
    """Return the flat sites that none of the prior's factors reads."""
    flat = [latent.name for latent in target.layout.latents if latent.flat]
    if not flat or not factors:
        return flat
    terms = Terms(bound, target.constrain(np.zeros((1, target.dim)), latents_only=True), 1)
    reached = {name: terms.on_latents({name}, drawn=False) for name in flat}
    return [name for name in flat if not any(reached[name][one].value for one in factors)]


def _improper_terms(
    bound: BoundModel, target: Target
) -> tuple[dict[str, Floats], dict[str, Floats]]:
    """Return probe values of the declared improper sites, and there the terms of their prior."""
    layout, count = target.layout, 8
    improper = [latent for latent in layout.latents if latent.improper]
    if not improper:
        return {}, {}
    # Each site's probes follow from its name alone, whatever else the model has.
    free = [
        np.random.default_rng([*one.name.encode()]).normal(size=(count, one.size))
        for one in layout.latents
    ]
    given = target.constrain(np.hstack(free), latents_only=True)
    terms, names = Terms(bound, given, count), {latent.name for latent in improper}
    on_data, on_own = terms.on_data(), terms.on_latents(names, drawn=False)
    on_others = terms.on_latents(given.keys() - names, drawn=True)
    factors = [
        name
        for name in layout.factors
        if on_own[name].value and not on_data[name].value and not on_others[name].value
    ]
    values = terms.values()
    if factors and (more := terms.with_more_data()) is not None:
        factors = [name for name in factors if np.array_equal(values[name], more[name], True)]
    return {n: given[n] for n in sorted(names)}, {n: values[n] for n in (*names, *factors)}


def improper_profile(bound: BoundModel, target: Target) -> dict[str, Floats]:
    """Return probe values of each declared improper site, and under "" their joint log density."""
    probes, terms = _improper_terms(bound, target)
    return probes and probes | {"": np.sum([*terms.values()], axis=0)}


def with_its_prior_marked(bound: BoundModel) -> BoundModel:
    """Return the model ready to have its likelihood tempered or cut down, and only that."""
    if bound.family is not None:
        return bound
    bound.require_a_prior()
    target = build_target(bound)
    names = {*prior_factors(bound, target), *_improper_terms(bound, target)[1]}
    return bound.edited(of_the_prior=frozenset(names))
