"""The flat target that every sampler and estimator works on."""

import gc
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpyro.distributions.distribution import validation_enabled

from bayesodds.errors import InputError, ModelError
from bayesodds.model.arguments import Call, trace_with_arguments
from bayesodds.model.binding import BoundModel
from bayesodds.model.centring import Centring, PriorShape
from bayesodds.model.checks import Findings
from bayesodds.model.density import Density, audit_enumeration, evaluate
from bayesodds.model.layout import Layout, run_forwards
from bayesodds.model.program import Program
from bayesodds.model.special_functions import accurate_special_functions
from bayesodds.numerics.batches import batch_size, in_batches, map_rows
from bayesodds.numerics.weights import Floats

MAX_ARRAY_SIZE = 200_000_000
_STATIC = {"static": True}
_truly_narrow: set[str] = set()


def _zero_if_nan(log_value: Array) -> Array:
    """Overflow far in the tails gives NaN or infinity; no mass lies there."""
    return jnp.where(log_value < jnp.inf, log_value, -jnp.inf)


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Target:
    """A model's density over R^dim. As a pytree its leaves are the data and hyperparameters.

    Methods on one point can be traced. Those in the plural take and return NumPy batches.
    """

    arguments: list[Any]
    centring: Centring
    density: Program
    forwards: Program
    audit: Program | None  # of the enumeration, if there is one
    layout: Layout = field(metadata=_STATIC)
    cost: float = field(metadata=_STATIC)  # rough nanoseconds an evaluation; sets work budgets
    batch: int = field(metadata=_STATIC)  # points to evaluate at once

    @property
    def dim(self) -> int:
        return self.layout.dim

    def at(self, point: Array) -> Density:
        """Return all that the model computes at a point. Unused parts cost nothing under jit."""
        return self.density(self.arguments, self.centring, point)

    def log_joint(self, point: Array) -> Array:
        return _zero_if_nan(self.at(point).log_joint)

    def log_prior(self, point: Array) -> Array:
        return _zero_if_nan(self.at(point).log_prior)

    def log_likelihood(self, point: Array) -> Array:
        return _zero_if_nan(self.at(point).log_likelihood)

    def map(self, function: Callable[..., Any], *rows: Any, evaluations: int = 1) -> Any:
        """Vectorise a function that evaluates the model, within the memory of one batch."""
        return map_rows(function, rows, max(self.batch // evaluations, 1))

    def log_joints(self, points: Floats) -> Floats:
        return in_batches(partial(_log_joints, self), points, self.batch)

    def log_parts(self, points: Floats) -> tuple[Floats, Floats, Floats]:
        """Return the log prior, the log likelihood and the log Jacobian within the former."""
        return in_batches(partial(_log_parts, self), points, self.batch)

    def scores(self, points: Floats) -> tuple[Floats, Floats]:
        """Return the log joint and its gradient."""
        return in_batches(partial(_scores, self), points, min(self.batch, 256))

    def constrain(self, points: Floats, latents_only: bool = False) -> dict[str, Floats]:
        """Return the values of the latent and deterministic sites, in that order."""
        names = [latent.name for latent in self.layout.latents]
        names += [] if latents_only else [name for name, _ in self.layout.deterministic]

        def wanted(batch: Floats) -> dict[str, Array]:
            return {name: value for name, value in _values(self, batch)[0].items() if name in names}

        values = in_batches(wanted, points, self.batch)
        return {name: values[name] for name in names if name in values}

    def prior_shapes(self, points: Floats) -> PriorShape:
        """Return the shape of each coordinate's prior, given the others."""
        return in_batches(lambda batch: _values(self, batch)[1], points, self.batch)

    def check_enumeration(self, point: Floats) -> None:
        """Refuse a model whose discrete latents would be summed out wrongly."""
        if self.audit is None:
            return
        plain, pinned = in_batches(partial(_audit, self, point), np.arange(8), min(self.batch, 8)).T
        # The enumerated sum underflows harmlessly at an assignment that is far from the best.
        comparable = (plain > -1e5) & (pinned > plain - 1e4) & np.isfinite(pinned)
        if not np.allclose(plain[comparable], pinned[comparable], rtol=1e-8, atol=1e-6):
            raise ModelError(
                f"The discrete latents {', '.join(map(repr, self.layout.discrete))} cannot be "
                "summed out as the model is written. "
                "Use them only element by element: no sum() or other reduction across them, and no "
                "reversed scan. Put the likelihood inside the plate, or sum them out by hand."
            )

    def prior_draws(self, count: int, rng: np.random.Generator) -> tuple[Floats, Findings]:
        """Return flat prior draws, in the coordinates as written, and what is invalid at each."""
        seeds = rng.integers(2**63, size=count)
        return in_batches(partial(_prior_draws, self), seeds, min(self.batch, 256))


@jax.jit
def _log_joints(target: Target, points: Array) -> Array:
    return jax.vmap(target.log_joint)(points)


@jax.jit
def _log_parts(target: Target, points: Array) -> tuple[Array, Array, Array]:
    density = jax.vmap(target.at)(points)
    return (
        _zero_if_nan(density.log_prior),
        _zero_if_nan(density.log_likelihood),
        density.log_jacobian,
    )


@jax.jit
def _scores(target: Target, points: Array) -> tuple[Array, Array]:
    return jax.vmap(jax.value_and_grad(target.log_joint))(points)


@jax.jit
def _values(target: Target, points: Array) -> tuple[dict[str, Array], PriorShape]:
    density = jax.vmap(target.at)(points)
    return density.values, density.prior_shape


@jax.jit
def _prior_draws(target: Target, seeds: Array) -> tuple[Array, Findings]:
    return jax.vmap(partial(target.forwards, target.arguments))(seeds)


@jax.jit
def _audit(target: Target, point: Array, seeds: Array) -> Array:
    assert target.audit is not None
    return jax.vmap(partial(target.audit, target.arguments, point))(seeds)


@jax.jit
def _unconstrain(program: Program, arguments: list[Any], values: dict[str, Array]) -> Array:
    return jax.vmap(partial(program, arguments))(values)


def _trace_target(call: Call) -> Target:
    layouts = []

    def forwards(arguments: list[Any], seed: Array) -> tuple[Array, Findings]:
        layout, point, findings = run_forwards(call, arguments, jax.random.key(seed), {})
        layouts.append(layout)
        return point, findings

    forwards_program = Program.trace(forwards, call.values, np.int64(0))
    (layout,) = layouts
    centring = Centring.as_written(layout.dim)
    density = Program.trace(
        partial(evaluate, call, layout), call.values, centring, np.zeros(layout.dim)
    )
    cost, largest, factorisation = density.measure()
    if largest > MAX_ARRAY_SIZE:
        raise InputError(
            f"One evaluation of the model makes an array of {largest:,} numbers; the limit is "
            f"{MAX_ARRAY_SIZE:,}. Discrete latents in a chain belong in numpyro's scan."
        )
    audit = None
    if layout.discrete:
        audit = Program.trace(
            partial(audit_enumeration, call, layout), call.values, np.zeros(layout.dim), np.int64(0)
        )
    arguments, centring = jax.device_put((call.values, centring))
    return Target(
        arguments,
        centring,
        density,
        forwards_program,
        audit,
        layout,
        cost + 50.0 * layout.dim + 50.0,
        batch_size(largest, factorisation),
    )


def _sites_of(call: Call) -> tuple[str, ...]:
    names: list[str] = []

    def run(arguments: list[Any]) -> None:
        names.extend(run_forwards(call, arguments, jax.random.key(0), {})[0].sites)

    jax.eval_shape(run, call.values)
    return tuple(names)


def _without_stale_constants(trace: Callable[[], Target]) -> Target:
    """Trace again if JAX handed the model 32-bit copies of NumPy arrays that it closes over.

    JAX remembers such a copy by the array's identity, for as long as code traced with it lives.
    """
    try:
        target = trace()
        if not target.density.narrow or target.density.code.fingerprint in _truly_narrow:
            return target
    except ModelError as error:
        if "int32" not in str(error) and "float32" not in str(error):
            raise
    jax.clear_caches()
    gc.collect()
    target = trace()
    if target.density.narrow:
        _truly_narrow.add(target.density.code.fingerprint)
    return target


def build_target(bound: BoundModel) -> Target:
    """Trace the model. Nothing is compiled or evaluated yet."""
    # Validation makes the density of data outside the support zero, whatever NumPyro's default.
    with validation_enabled(True), accurate_special_functions():
        target = _without_stale_constants(
            partial(trace_with_arguments, bound, _trace_target, _sites_of)
        )
    layout = target.layout
    has_arrays = any(np.ndim(leaf) for leaf in jax.tree.leaves(bound.data))
    if has_arrays and len(layout.sites) == len(layout.latents) + len(layout.discrete):
        raise ModelError(
            "The model was given data but observes nothing. Give the outcome's numpyro.sample an "
            "obs= argument, and check that it is not None."
        )
    return target


def unconstrain(bound: BoundModel, draws: dict[str, Floats], batch: int) -> Floats:
    """Map draws of all the continuous latents, by site name, to flat points."""

    def trace(call: Call) -> Callable[[dict[str, Floats]], Array]:
        def flatten(arguments: list[Any], values: dict[str, Array]) -> Array:
            return run_forwards(call, arguments, jax.random.key(0), values)[1]

        program = Program.trace(flatten, call.values, {name: v[0] for name, v in draws.items()})
        return partial(_unconstrain, program, jax.device_put(call.values))

    return in_batches(trace_with_arguments(bound, trace, _sites_of), draws, batch)
