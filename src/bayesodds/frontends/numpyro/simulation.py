"""Run a model forwards from given latent values: prior draws, predictions and their densities."""

from collections.abc import Callable, Collection
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpyro import handlers

from bayesodds import internals
from bayesodds.errors import InputError, NotApplicableError
from bayesodds.frontends.binding import BoundModel
from bayesodds.frontends.numpyro.arguments import Call
from bayesodds.frontends.numpyro.build import as_fitted
from bayesodds.frontends.numpyro.checks import Site, is_factor
from bayesodds.frontends.numpyro.distributions import widen
from bayesodds.frontends.numpyro.edits import PINNED
from bayesodds.frontends.numpyro.forward_run import run_forwards
from bayesodds.frontends.numpyro.improper import any_value, prior_of
from bayesodds.frontends.numpyro.log_density import MAX_DETERMINISTIC_SIZE, draw_discrete
from bayesodds.frontends.numpyro.traced_function import TracedFunction
from bayesodds.frontends.numpyro.user_handlers import fresh_key
from bayesodds.numerics.weights import Floats, resample
from bayesodds.targets.layout import Layout

Trace = dict[str, Site]
_MOST_CANDIDATES = 2**20


class Row(NamedTuple):
    """The seed of one run, and the values of the latent sites that it does not draw."""

    seed: Any
    given: dict[str, Any]

    @classmethod
    def many(cls, count: int, given: dict[str, Floats], rng: np.random.Generator) -> Row:
        return cls(rng.integers(2**63, size=count), given)

    def at(self, index: Any) -> Row:
        return Row(self.seed[index], {name: values[index] for name, values in self.given.items()})


def _draw(site: Site, shape: tuple[int, ...], loosely: bool = False) -> Array:
    fn, key = site["fn"].expand(shape[: len(shape) - site["fn"].event_dim]), fresh_key(site)
    try:
        return fn.sample(key)
    except NotImplementedError as error:
        if loosely:
            return any_value(fn, key, ())
        raise NotApplicableError(
            f"The distribution at site {site['name']!r} cannot be sampled."
        ) from error


def _check_fit(site: Site, value: Array) -> None:
    in_scan = internals.scan_step(site) is not None
    expected = tuple(site["fn"].shape(site["kwargs"]["sample_shape"]))
    if value.shape[in_scan:] != expected:
        raise InputError(
            f"With the new data, site {site['name']!r} has shape {expected}, but it was fitted "
            f"with shape {value.shape}. If it belongs to new units, name it in fresh."
        )


def run(
    call: Call, arguments: list[Any], row: Row, redraw_data: bool = False, loosely: bool = False
) -> Trace:
    """Return the trace of one run. Latents that are not given come from their priors.

    With `loosely`, any value will do for a prior that cannot be sampled.
    """

    def choose(site: Site) -> Any:
        if site["type"] != "sample" or is_factor(site):
            return None
        site["fn"] = widen(prior_of(site))
        if site["name"] in row.given:
            _check_fit(site, row.given[site["name"]])
            return row.given[site["name"]]
        shape = site["fn"].shape(site["kwargs"]["sample_shape"])
        if not site["is_observed"]:
            return _draw(site, shape, loosely)
        if redraw_data and PINNED not in site["infer"]:
            return _draw(site, jnp.broadcast_shapes(shape, jnp.shape(site["value"])))
        return None

    chosen = handlers.substitute(call.run, substitute_fn=choose)
    return handlers.trace(handlers.seed(chosen, jax.random.key(row.seed))).get_trace(arguments)


def simulator(
    bound: BoundModel, read: Callable[[Trace], Any], rows: Row, **options: bool
) -> TracedFunction:
    """Trace what gives `read(trace)` for each row. The options are those of `run`."""

    def simulate(call: Call, arguments: list[Any], row: Row) -> Any:
        return read(run(call, arguments, row, **options))

    return TracedFunction.trace(bound, simulate, rows.at(0))


def prior_draws(bound: BoundModel, count: int, rng: np.random.Generator) -> dict[str, Floats]:
    """Return independent prior draws of the latent and deterministic sites."""
    if bound.family is not None:
        return bound.family.prior_draws(count, rng)
    bound.require_a_prior()
    factors, kept = (
        (bound.snapshot.prior_factors, bound.snapshot.target) if bound.snapshot else ([], None)
    )
    plain = not any(bound.edits) and not factors
    target = kept or as_fitted(bound)
    count = target.layout.affordable(count)
    if plain and target.dim and target.layout.can_draw_prior and not target.layout.discrete:
        return target.constrain(target.prior_draws(count, rng))  # compiled already
    if kept is not None:
        as_fitted(bound)
    # These sites give the others another prior than the one that they are drawn from.
    names, weighing = list[str](), [*factors, *(bound.edits.pinned if bound.edits.weighed else ())]

    def read(trace: Trace) -> tuple[dict[str, Array], Array]:
        names[:] = [
            name
            for name, site in trace.items()
            if (site["type"] == "sample" and not site["is_observed"])
            or (
                site["type"] == "deterministic"
                and jnp.size(site["value"]) <= MAX_DETERMINISTIC_SIZE
            )
        ]
        weights = [trace[name]["fn"].log_prob(trace[name]["value"]).sum() for name in weighing]
        return {name: trace[name]["value"] for name in names}, sum(weights, jnp.zeros(()))

    rows = Row.many(count, {}, rng)
    traced_function = simulator(bound, read, rows)
    if weighing:
        rows = Row.many(min(64 * count, _MOST_CANDIDATES), {}, rng)
        log_weights = simulator(bound, lambda trace: read(trace)[1], rows).rows(rows)
        rows = rows.at(resample(log_weights, count, rng))
    values, _ = traced_function.rows(rows)
    return {name: values[name] for name in names}


def discrete_draws(
    bound: BoundModel, layout: Layout, rows: Row, fresh: Collection[str]
) -> dict[str, Floats]:
    """Return posterior draws of the summed-out sites, one for each row of continuous latents."""
    wanted = [name for name in layout.discrete if name not in fresh]
    if not wanted:
        return {}

    def draw(call: Call, arguments: list[Any], row: Row) -> dict[str, Array]:
        trace, key = run(call, arguments, row), jax.random.key(row.seed + 1)
        if any(internals.is_after_control_flow(trace[name]) for name in layout.discrete):
            raise NotApplicableError(
                "Discrete latents in a scan cannot be drawn from their posterior. To predict a "
                f"new series, name {', '.join(map(repr, layout.discrete))} in fresh."
            )
        point = run_forwards(call, arguments, key, row.given)[1]
        values = draw_discrete(call, layout, arguments, point, key)
        return {name: values[name].reshape(jnp.shape(trace[name]["value"])) for name in wanted}

    return TracedFunction.trace(bound, draw, rows.at(0)).rows(rows)
