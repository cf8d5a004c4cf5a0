"""The target that remains when the local parameters are integrated out, and the way back."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cache, lru_cache, partial
from operator import attrgetter, itemgetter
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from bayesodds.numerics.arrays import Point, Points, Scalar
from bayesodds.numerics.batches import batch_size, in_batches
from bayesodds.numerics.compiling import compiled
from bayesodds.numerics.sparse_plan import TooDenseError
from bayesodds.numerics.weights import Floats
from bayesodds.targets.centring import Centring, PriorShape
from bayesodds.targets.density import Density
from bayesodds.targets.findings import Findings
from bayesodds.targets.layout import Layout
from bayesodds.targets.marginal.conditional import couple
from bayesodds.targets.marginal.gaussian import GaussianIntegral
from bayesodds.targets.marginal.integral import Integral
from bayesodds.targets.marginal.sampled import SampledIntegral
from bayesodds.targets.program import Program
from bayesodds.targets.rounding import may_oscillate
from bayesodds.targets.structure.graph import signature
from bayesodds.targets.structure.probes import prepare_in_trace
from bayesodds.targets.structure.recurrences import InStates
from bayesodds.targets.structure.search import SMALL_GROUP, Locals, Structure, find_locals
from bayesodds.targets.structure.terms import terms_of
from bayesodds.targets.target import Target

_MOST_DRAWN = 2**20  # numbers
_WELL_DETERMINED = 10  # terms to each coefficient


class _Whole(NamedTuple):
    """What the marginal target needs of the whole one."""

    density: Program
    forwards: Program
    in_states: InStates


def _global_parts(layout: Layout, sites: tuple[int, ...], flat: Array) -> Array:
    """Slices, so that the compiler drops the work for the other sites."""
    parts = [*layout.split(flat).values()]
    return jnp.concatenate([jnp.zeros(0, flat.dtype), *(parts[site].ravel() for site in sites)])


def _with_zeros(layout: Layout, kept: Layout, flat: Array) -> Array:
    parts = kept.split(flat)
    return jnp.concatenate(
        [parts.get(one.name, jnp.zeros(one.size, flat.dtype)).ravel() for one in layout.latents]
    )


@jax.jit
def _log_integral(integral: Integral, point: Point) -> Scalar:
    """Jitted, so that it is traced once for all that is compiled from it."""
    return integral.log_integral(point)


def _density(
    layout: Layout, kept: Layout, arguments: list[Any], centring: Centring, point: Point
) -> Density:
    (whole, integral), sites = arguments, _numbers(layout, kept)
    given, widen = whole.in_states.arguments, partial(_with_zeros, layout, kept)
    shape, log_volume = PriorShape(*(jnp.full(kept.dim, v) for v in (0.0, 1.0, 0.0))), jnp.zeros(())
    if has_a_hierarchy(kept):
        shape = whole.density.part(
            attrgetter("prior_shape"), given, jax.tree.map(widen, centring), widen(point)
        )
        shape = jax.tree.map(partial(_global_parts, layout, sites), shape)
        point, log_volume = centring.restore(point, shape, jnp)
    priors = whole.in_states.program.part(itemgetter(1), given, widen(point))
    priors = jnp.concatenate([jnp.zeros(0), *(priors[site : site + 1] for site in sites)])
    log_joint = _log_integral(integral, point)
    parts = log_joint, priors.sum(), log_joint - priors.sum(), jnp.zeros(())
    return Density(*parts, kept.split(point), shape, priors).with_volume(log_volume)


def _forwards(
    layout: Layout, kept: Layout, arguments: list[Any], seed: Array
) -> tuple[Point, Findings]:
    whole = arguments[0]
    point = whole.forwards(whole.in_states.arguments, seed)[0]
    return _global_parts(layout, _numbers(layout, kept), point), {}


def _numbers(layout: Layout, kept: Layout) -> tuple[int, ...]:
    names = {latent.name for latent in kept.latents}
    return tuple(k for k, latent in enumerate(layout.latents) if latent.name in names)


def has_a_hierarchy(layout: Layout) -> bool:
    """Whether group-level parameters may remain, as those of a second crossed factor do."""
    return any(latent.size > SMALL_GROUP // 2 for latent in layout.latents) or layout.dim > 32


@lru_cache(16)
def _traced(layout: Layout, kept: Layout, structure: Any, *types: Any) -> tuple[Program, Program]:
    (arguments,), dim = jax.tree.unflatten(structure, types), kept.dim
    density = partial(_density, layout, kept)
    return (
        Program.trace(density, arguments, Centring.as_written(dim), np.zeros(dim)),
        Program.trace(partial(_forwards, layout, kept), arguments, np.int64(0)),
    )


class Lifted(NamedTuple):
    """Whole points, by (global point, draw), with the `log_joints` and `doubt` of `LocalDraws`."""

    points: Points
    log_joints: Floats
    doubt: Floats


@compiled("quick", static_argnums=0)
def _lift(count: int, in_states: InStates, integral: Integral, rows: tuple[Array, Array]) -> Lifted:
    def lift(point: Point, seed: Array) -> Any:
        drawn = integral.draw(point, seed, count)
        points = jax.vmap(integral.conditional.point, (None, 0))(point, drawn.values)
        points, _, log_jacobians = jax.vmap(in_states.solve)(points)
        return points, drawn.log_joints - log_jacobians, drawn.doubt

    return Lifted(*jax.vmap(lift)(*rows))


@dataclass(frozen=True)
class Marginal:
    """`target` is over the global parameters. Its sites' values are their parts of the point.

    `coordinates` are those of the locals within the `whole` target, in the integral's order.
    """

    whole: Target
    target: Target
    coordinates: np.ndarray

    @property
    def integral(self) -> Any:
        return self.target.arguments[1]

    @property
    def methods(self) -> dict[str, str]:
        """How each local site is integrated out."""
        integral, kept = self.integral, {latent.name for latent in self.target.layout.latents}
        method, shared = "exactly, as a Gaussian", set[str]()
        if isinstance(integral, SampledIntegral):
            count, largest = integral.groups.count, integral.groups.largest
            where = f"within {count:,} groups of up to {largest:,}" if count > 1 else "as one chain"
            method = f"by importance sampling {where}"
            shared = {
                *self.whole.layout.by_coordinate("name")[
                    self.coordinates[integral.conditional.plan.sparse :]
                ]
            }
        return {
            one.name: "by importance sampling across the groups" if one.name in shared else method
            for one in self.whole.layout.latents
            if one.name not in kept
        }

    @property
    def is_global(self) -> np.ndarray:
        return ~np.isin(np.arange(self.whole.dim), self.coordinates)

    def prior_draws(self, count: int, rng: np.random.Generator) -> Points:
        """The whole target's sampler has been compiled, so it is the quicker unless it is large."""
        if count * self.whole.dim > _MOST_DRAWN:
            return self.target.prior_draws(count, rng)
        return self.whole.prior_draws(count, rng)[:, self.is_global]

    def _lifting(self, count: int) -> tuple[tuple[Any, ...], int]:
        size = min(self.target.batch, self.target.rows, batch_size(count * self.whole.dim))
        return (count, self.target.arguments[0].in_states, self.integral), size

    def compile_lift(self, count: int) -> None:
        given, size = self._lifting(count)
        _lift.ahead(*given, (np.zeros((size, self.target.dim)), np.zeros(size, np.int64)))

    def lift(
        self, points: Points, count: int, rng: np.random.Generator, kept: int | None = None
    ) -> Lifted:
        """Join each point to `count` draws of the locals, or to the first few that are `kept`."""
        (given, size), seeds = self._lifting(count), rng.integers(2**62, size=len(points))

        def lift(rows: tuple[Points, np.ndarray]) -> Lifted:
            found = jax.device_get(_lift(*given, rows))
            return Lifted(np.array(found.points[:, :kept]), found.log_joints[:, :kept], found.doubt)

        return in_batches(lift, (points, seeds), size, spread=True)


def with_integral(target: Target, integral: Integral) -> Target:
    """Return a marginal target, in any coordinates, with other settings for its integral."""
    return replace(target, arguments=[target.arguments[0], jax.device_put(integral)])


def _prepared(target: Target) -> tuple[list[Any], dict[int, Any]]:
    whole, integral = target.arguments
    return prepare_in_trace(terms_of, whole.in_states, len(integral.conditional.places))


def with_data(target: Target, changed: dict[int, Any]) -> Target:
    """Return a marginal target with some of the whole one's arguments changed, by position.

    That is right only if `probes_of` it are as they were. This can be traced.
    """
    whole, integral = target.arguments
    arguments = [changed.get(k, value) for k, value in enumerate(whole.in_states.arguments)]
    whole = whole._replace(in_states=replace(whole.in_states, arguments=arguments))
    constants = _prepared(replace(target, arguments=[whole, integral]))[0]
    conditional = replace(integral.conditional, constants=constants)
    return replace(target, arguments=[whole, integral._replace(conditional=conditional)])


def probes_of(target: Target) -> list[Array]:
    """Return all that a marginal target's structure took from the data, such as group labels."""
    return jax.tree.leaves(_prepared(target)[1])


def has_probes(target: Target, expected: tuple[Array, ...]) -> Array:
    pairs = zip(probes_of(target), expected, strict=True)
    return jnp.array([True, *((found == usual).all() for found, usual in pairs)]).all()


def _marginal(target: Target, structure: Structure, locals_: Locals) -> Marginal | None:
    try:
        coupling = couple(structure, locals_)
    except TooDenseError:
        return None
    layout, conditional = target.layout, coupling.conditional
    latents = [
        replace(latent, shape=latent.free_shape)
        for site, latent in enumerate(layout.latents)
        if site not in locals_.sites
    ]
    kept = replace(layout, latents=(*latents,), discrete=(), deterministic=(), can_draw_prior=False)
    kept = replace(kept, few_globals=kept.dim <= SMALL_GROUP and not has_a_hierarchy(kept))
    # Such a regression is nearly Gaussian as it stands, and far cheaper to evaluate so.
    plenty = structure.pattern.shape[0] > _WELL_DETERMINED * conditional.dim
    if plenty and not conditional.plan.sparse and not has_a_hierarchy(kept):
        return None
    integral = GaussianIntegral(conditional) if locals_.gaussian else SampledIntegral.of(coupling)
    arguments = jax.device_put(
        [_Whole(target.density, target.forwards, structure.density), integral]
    )
    density, forwards = _traced(layout, kept, *signature(arguments))
    _, largest, factorisation = density.measure()
    cost = integral.cost + 50.0 * kept.dim
    small = Target(
        arguments,
        jax.device_put(Centring.as_written(kept.dim)),
        density,
        forwards,
        None,
        (None, None),
        kept,
        cost,
        batch := batch_size(largest, factorisation),
        batch,
        may_cancel=False,  # the whole target's digits are checked, at whole draws
        marginal=True,
        regular=not layout.mixes and not may_oscillate(target.density),
    )
    return Marginal(target, small, coupling.coordinates)


class Option(NamedTuple):
    """A way to integrate. To `trace` it takes a second, and gives None if it would not pay."""

    gaussian: bool
    trace: Callable[[], Marginal | None]


def marginals_of(target: Target) -> Iterator[Option]:
    """Yield each way to integrate out many of the parameters, the most promising first."""
    if target.plain is None:
        return
    structure = Structure.of(target)
    for locals_ in find_locals(structure):
        yield Option(locals_.gaussian, cache(partial(_marginal, target, structure, locals_)))
