"""The flat target that every sampler and estimator works on, and what a front end must supply."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, field, replace
from functools import partial
from operator import attrgetter, itemgetter
from typing import Any, Protocol

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from bayesodds.errors import InputError, ModelError
from bayesodds.numerics.arrays import Point, Points, Rows, Scalar
from bayesodds.numerics.batches import batch_size, in_batches, map_rows
from bayesodds.numerics.compiling import compiled
from bayesodds.numerics.scope import on_a_cpu
from bayesodds.numerics.weights import Floats
from bayesodds.targets.centring import Centring, PriorShape
from bayesodds.targets.density import Density
from bayesodds.targets.findings import Findings
from bayesodds.targets.layout import Layout
from bayesodds.targets.pencil import with_pencils
from bayesodds.targets.program import Program
from bayesodds.targets.rounding import NOISE, may_cancel, rounding_error

MAX_ARRAY_SIZE = 200_000_000
LEAST_LOCALS = 12  # fewer are not worth the search for a structure, or integrating out
_CALL_NANOSECONDS = 2e6
_CHECK_NANOSECONDS, _LEAST_CHECKED = 4e9, 16  # for the validity of prior draws
_STATIC = {"static": True}
Draw = Callable[[int, np.random.Generator], Floats]  # as `Target.prior_draws`


class LogDensity(Protocol):
    """A model at one point. `arguments` are its data and hyperparameters.

    A front end that knows its priors' locations and scales reads the point in the coordinates of
    `centring`. One that does not reports a fixed `prior_shape`, and is never asked to. Without a
    `centring` the point is as the model is written.
    """

    def __call__(
        self, arguments: list[Any], centring: Centring | None, point: Point, /
    ) -> Density: ...


class PriorSampler(Protocol):
    """One prior draw, as a point in the coordinates as written, and what is invalid there."""

    def __call__(self, arguments: list[Any], seed: Scalar, /) -> tuple[Point, Findings]: ...


def zero_if_nan(log_value: Array) -> Array:
    """Overflow far in the tails gives NaN or infinity; no mass lies there."""
    return jnp.where(log_value < jnp.inf, log_value, -jnp.inf)


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Target:
    """A model's density over R^dim. As a pytree its leaves are the data and hyperparameters.

    A front end makes one with `trace`. Methods on one point can be traced. Those in the plural
    take and return NumPy batches.
    """

    arguments: list[Any]
    centring: Centring
    density: Program
    forwards: Program
    audit: Program | None  # of the enumeration, if there is one
    names: tuple[Any, ...] = field(metadata=_STATIC)  # of the arguments, as in `Call`
    layout: Layout = field(metadata=_STATIC)
    cost: float = field(metadata=_STATIC)  # rough nanoseconds an evaluation; sets work budgets
    batch: int = field(metadata=_STATIC)  # points to evaluate at once
    written_batch: int = field(metadata=_STATIC)  # the same for `forwards` and `audit`
    may_cancel: bool = field(metadata=_STATIC)  # whether its rounding errors need to be measured
    guarded: bool = field(default=False, metadata=_STATIC)  # it has no mass where they are large
    # The log joint and the sites' priors as written, if there are enough to integrate some out.
    plain: Program | None = None
    marginal: bool = field(default=False, metadata=_STATIC)  # they have been integrated out
    # And what remains is no mixture, and has nothing periodic or stepwise.
    regular: bool = field(default=False, metadata=_STATIC)

    @classmethod
    def trace(
        cls,
        density: LogDensity,
        forwards: Program,
        layout: Layout,
        arguments: list[Any],
        names: tuple[Any, ...],
    ) -> Target:
        """`forwards` is a traced `PriorSampler`. Nothing is compiled or evaluated yet."""
        centring = Centring.as_written(layout.dim)
        program = Program.trace(density, arguments, centring, np.zeros(layout.dim))
        cost, largest, factorisation = program.measure()
        if largest > MAX_ARRAY_SIZE:
            raise InputError(
                f"One evaluation of the model makes an array of {largest:,} numbers; the limit is "
                f"{MAX_ARRAY_SIZE:,}. Discrete latents in a chain belong in numpyro's scan."
            )

        def as_written(arguments: list[Any], point: Point) -> tuple[Scalar, Array]:
            return (found := density(arguments, None, point)).log_joint, found.site_priors

        plain = None
        if layout.dim >= LEAST_LOCALS:
            plain = Program.trace(as_written, arguments, np.zeros(layout.dim))
        arguments, centring = jax.device_put((arguments, centring))
        return cls(
            arguments,
            centring,
            program,
            forwards,
            None,
            names,
            layout,
            cost + 50.0 * layout.dim + 50.0,
            batch := batch_size(largest, factorisation),
            batch,
            may_cancel=layout.fragile or may_cancel(program),
            plain=plain,
        )

    def factorised(self, varying: Collection[str] = ()) -> Target:
        """Return the target with its covariances factorised once, if that halves the work.

        The data that they are made of can then no longer be changed, and so lose their names.
        """
        point = np.zeros(self.dim)
        program, built_in = with_pencils(self.density, self.arguments, self.centring, point)
        if program is self.density:
            return self
        plain, more = with_pencils(self.plain, self.arguments, point) if self.plain else (None, ())
        built_in, (cost, largest, factorisation) = built_in.union(more), program.measure()
        saved = self.density.measure().cost - cost
        if saved < cost or any(self.names[k] in varying for k in built_in):
            return self
        return replace(
            self,
            density=program,
            plain=plain,
            names=tuple(None if k in built_in else name for k, name in enumerate(self.names)),
            cost=self.cost - saved,
            batch=batch_size(largest, factorisation),
        )

    def wrapped(self, wrapper: Callable[[Callable[[Point], Density], Point], Density]) -> Target:
        """Return the target whose density is `wrapper(this density, point)`.

        Changes of coordinates are made so, and the model knows nothing of them.
        """

        def density(arguments: list[Any], centring: Centring, point: Point) -> Density:
            return wrapper(partial(self.density, arguments, centring), point)

        example = self.arguments, self.centring, np.zeros(self.dim)
        return replace(self, density=Program.trace(density, *example), plain=None)

    @property
    def dim(self) -> int:
        return self.layout.dim

    def at(self, point: Point) -> Density:
        """Return all that the model computes at a point. Unused parts cost nothing under jit."""
        given = self.arguments, self.centring, point
        found = self.density(*given)
        if not self.guarded:
            return found
        error = rounding_error(self.density, *jax.lax.stop_gradient(given))[1]
        # Far below any mode, even a large error is a small part of the fall that guides a climb.
        cut = jnp.where(error > 10 * NOISE - 1e-9 * jnp.minimum(found.log_joint, 0), -jnp.inf, 0.0)
        return found._replace(
            log_joint=found.log_joint + cut, log_likelihood=found.log_likelihood + cut
        )

    def parts(self, point: Point, *names: str) -> Any:
        """Return those fields of the `Density`, unguarded."""
        return self.density.part(attrgetter(*names), self.arguments, self.centring, point)

    def log_joint(self, point: Point, slack: Array | None = None) -> Scalar:
        """`slack` is the share of each site's log prior to leave out."""
        names = ("log_joint",) if slack is None else ("log_joint", "site_priors")
        found: Any
        found = attrgetter(*names)(self.at(point)) if self.guarded else self.parts(point, *names)
        return zero_if_nan(found if slack is None else found[0] - (slack * found[1]).sum())

    def log_prior(self, point: Point) -> Scalar:
        return zero_if_nan(self.parts(point, "log_prior"))

    def log_likelihood(self, point: Point) -> Scalar:
        return zero_if_nan(self.at(point).log_likelihood)

    def map(self, function: Callable[..., Any], *rows: Any, evaluations: int = 1) -> Any:
        """Vectorise a function that evaluates the model, within the memory of one batch."""
        return map_rows(function, rows, max(self.batch // evaluations, 1))

    def compile_first_calls(self) -> None:
        """Start to compile what checking the model calls."""
        _prior_draws.ahead(self, np.True_, np.zeros(self._prior_batch, np.int64))
        _log_joints.ahead(self, np.zeros((self.rows, self.dim)))
        if self.may_cancel and self.dim:
            _rounding_errors.ahead(self, np.zeros((self._rounding_batch, self.dim)))

    def compile_later_calls(self) -> None:
        _scores.ahead(self, self._with_slack(np.zeros((self._small_batch, self.dim))))
        _values.ahead(self, np.zeros((self.batch, self.dim)))

    def compile_marginal(self, gradient: bool) -> None:
        _log_joints.ahead(self, np.zeros((self.rows, self.dim)))
        if gradient:
            _scores.ahead(self, self._with_slack(np.zeros((self._small_batch, self.dim))))

    def _worth_a_call(self, most: int) -> int:
        """Return how many points hide the cost of a call. A GPU takes a hundred as fast as one."""
        room = _CALL_NANOSECONDS * (1 if on_a_cpu() else 256)
        return 2 ** int(np.log2(np.clip(room / self.cost, 1, most)))

    @property
    def rows(self) -> int:
        """Points in one call. Many of a marginal target's calls have few, and the rest is waste."""
        return self._worth_a_call(256) if self.marginal else self.batch

    @property
    def _small_batch(self) -> int:
        """For gradients. A search asks for 128 at most, and of a marginal target for four."""
        return max(self.rows // 8, 1) if self.marginal else self._worth_a_call(min(self.batch, 128))

    @property
    def _light_batch(self) -> int:
        """For work that needs none of a marginal target's integral."""
        return 64 if self.marginal else self.batch

    @property
    def _prior_batch(self) -> int:
        return 64 if self.marginal else min(self.written_batch, 256)

    @property
    def _rounding_batch(self) -> int:
        return max(self._small_batch // 2, 1)

    def log_joints(self, points: Points) -> Floats:
        return in_batches(partial(_log_joints, self), points, self.rows, self.marginal)

    def log_parts(self, points: Points) -> tuple[Floats, Floats, Floats]:
        """Return the log prior, the log likelihood and the log Jacobian within the former."""
        if self.marginal:  # whose likelihood is too slow to compile again
            prior = in_batches(partial(_log_priors, self), points, self._light_batch)
            rest = self.log_joints(points) - np.where(np.isfinite(prior), prior, 0.0)
            return prior, rest, np.zeros(len(points))
        return in_batches(partial(_log_parts, self), points, self.batch)

    def _with_slack(self, points: Points, slack: Floats | None = None) -> tuple[Points, Any]:
        """One program serves with and without slack, which a marginal target never takes."""
        if slack is None and not self.marginal:
            slack = np.zeros((len(points), len(self.layout.latents)))
        return points, slack

    def scores(self, points: Points, slack: Floats | None = None) -> tuple[Floats, Floats]:
        """Return the log joint and its gradient. Each point may have its own `slack`."""
        rows, size = self._with_slack(points, slack), self._small_batch
        slow = self.marginal or size * self.cost > _CALL_NANOSECONDS / 2
        return in_batches(partial(_scores, self), rows, size, spread=slow)

    def prior_scores(self, points: Points, shares: Floats) -> tuple[Floats, Floats]:
        """Return the sum of these shares of the sites' log priors, and its gradient."""
        return in_batches(partial(_prior_scores, self, shares), points, self._small_batch)

    def rounding_errors(self, points: Points) -> tuple[Floats, Floats]:
        """Return the log joint, and about how much of it is rounding error."""
        return in_batches(partial(_rounding_errors, self), points, self._rounding_batch)

    def constrain(self, points: Points, latents_only: bool = False) -> dict[str, Floats]:
        """Return the values of the latent and deterministic sites, in that order."""
        names = [latent.name for latent in self.layout.latents]
        names += [] if latents_only else [name for name, _ in self.layout.deterministic]

        def wanted(batch: Floats) -> dict[str, Array]:
            return {name: value for name, value in _values(self, batch)[0].items() if name in names}

        values = in_batches(wanted, points, self._light_batch)
        return {name: values[name] for name in names if name in values}

    def constrain_chains(self, points: Points) -> dict[str, Floats]:
        """Like `constrain`, for points shaped (chain, draw, dim)."""
        values = self.constrain(points.reshape(-1, self.dim))
        return {name: v.reshape(points.shape[:2] + v.shape[1:]) for name, v in values.items()}

    def prior_shapes(self, points: Points) -> PriorShape:
        """Return the shape of each coordinate's prior, given the others."""
        return in_batches(lambda batch: _values(self, batch)[1], points, self._light_batch)

    def check_enumeration(self, point: Floats) -> None:
        """Refuse a model whose discrete latents would be summed out wrongly."""
        if self.audit is None:
            return
        size = min(self.written_batch, 8)
        plain, pinned = in_batches(partial(_audit, self, point), np.arange(8), size).T
        # Pinning gives the other assignments a tiny weight, which matters only beside a tinier one.
        comparable = (plain > -1e5) & (pinned > plain - 1e4) & np.isfinite(pinned)
        if not np.allclose(plain[comparable], pinned[comparable], rtol=1e-8, atol=1e-6):
            raise ModelError(
                f"The discrete latents {', '.join(map(repr, self.layout.discrete))} cannot be "
                "summed out as the model is written. "
                "Use them only element by element: no sum() or other reduction across them. "
                "Put the likelihood inside the plate, or sum them out by hand."
            )

    def _draw(self, count: int, rng: np.random.Generator, check: bool) -> tuple[Floats, Findings]:
        seeds = rng.integers(2**63, size=count)
        return in_batches(partial(_prior_draws, self, np.bool_(check)), seeds, self._prior_batch)

    def prior_draws(self, count: int, rng: np.random.Generator) -> Floats:
        """Return flat prior draws, in the coordinates as written."""
        return self._draw(count, rng, check=False)[0]

    def checked_prior_draws(self, count: int, rng: np.random.Generator) -> tuple[Floats, Findings]:
        """Also return what is invalid at each, or at the first few if that is slow to find out."""
        checked = max(int(_CHECK_NANOSECONDS / (1 + self.forwards.measure().cost)), _LEAST_CHECKED)
        points, findings = self._draw(min(checked, count), rng, check=True)
        if checked < count:
            points = np.concatenate([points, self.prior_draws(count - checked, rng)])
        return points, findings


@compiled("full")
def _log_joints(target: Target, points: Rows) -> Array:
    return target.map(target.log_joint, points)


@compiled("quick")
def _log_parts(target: Target, points: Rows) -> tuple[Array, Array, Array]:
    density = jax.vmap(target.at)(points)
    return (
        zero_if_nan(density.log_prior),
        zero_if_nan(density.log_likelihood),
        density.log_jacobian,
    )


@compiled("least")
def _log_priors(target: Target, points: Rows) -> Array:
    return jax.vmap(target.log_prior)(points)


@compiled("least")
def _prior_scores(target: Target, shares: Array, points: Rows) -> tuple[Array, Array]:
    return jax.vmap(jax.value_and_grad(lambda point: shares @ target.parts(point, "site_priors")))(
        points
    )


@compiled("full")
def _scores(target: Target, rows: tuple[Rows, Array | None]) -> tuple[Array, Array]:
    return target.map(jax.value_and_grad(target.log_joint), *rows)


@compiled("least")
def _values(target: Target, points: Rows) -> tuple[dict[str, Array], PriorShape]:
    return jax.vmap(lambda point: target.parts(point, "values", "prior_shape"))(points)


@compiled("least")
def _rounding_errors(target: Target, points: Rows) -> tuple[Array, Array]:
    error = partial(rounding_error, target.density, target.arguments, target.centring)
    heights, errors = jax.vmap(error)(points)
    return zero_if_nan(heights), errors


@compiled("quick")
def _prior_draws(target: Target, check: Array, seeds: Array) -> tuple[Array, Findings]:
    """One program serves with and without the check, as a prior's sampler is slow to compile."""

    unchecked = jax.tree.map(jnp.zeros_like, target.forwards.shapes[1])

    def draw(seed: Array) -> tuple[Array, Findings]:
        point, finish = target.forwards.in_two_steps(itemgetter(0), target.arguments, seed)
        return point, jax.lax.cond(check, lambda: finish()[1], lambda: unchecked)

    return jax.vmap(draw)(seeds)


@compiled("least")
def _audit(target: Target, point: Point, seeds: Array) -> Array:
    assert target.audit is not None
    return jax.vmap(partial(target.audit, target.arguments, point))(seeds)
