"""Integrate out independent groups, or Markov chains, by importance sampling within each.

The nodes x_k of a group follow its Laplace approximation, whose precision is sparse. Then

    integral = product over groups of mean_k f(x_k) / q(x_k)

is unbiased, so its noise only adds to the error that the outer method measures (Andrieu and
Roberts, 2009). For a chain this is the method of Durbin and Koopman (1997). The noise is a fixed
function of the global parameters, so that the target stays an ordinary one.

Effects that the groups share, as those of a crossed factor, are drawn first, from their part of the
same approximation. The groups are independent given each such draw.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Float

from bayesodds.numerics.arrays import Scalar, Vector
from bayesodds.numerics.batches import map_rows
from bayesodds.numerics.sparse_cholesky import Factor, relative_error, take, variances
from bayesodds.numerics.splitmix import mix, random_bits, random_uniforms
from bayesodds.targets.marginal import lattices
from bayesodds.targets.marginal.conditional import MOST_AT_ONCE, Conditional, Coupling, Terms, total
from bayesodds.targets.marginal.groups import ByGroup, Groups, Peak, climb
from bayesodds.targets.marginal.integral import LOG_ROOT_TWO_PI, LocalDraws
from bayesodds.targets.marginal.lattices import CHUNK, STEPS, Table
from bayesodds.targets.structure.search import SMALL_GROUP

_USUAL_SPREAD, _REACH = 1.8, 12.0
_CACHED = 4096  # numbers in an array, from which nodes run quicker in turn than side by side
_NEWTON_STEPS = 4  # as a rule


class Rule(NamedTuple):
    """How to sample. Newton's method begins at `start`. The groups have `chunks` of nodes for each
    of the `replicates`, which are draws of the shared effects.

    With a `seed` of 0 the noise is the same at all points, which makes the integral smooth for a
    search, but biased. With no replicates, the shared effects are held at their mean.
    """

    table: Table
    start: Vector
    chunks: Any
    replicates: Any
    seed: Any


class Chunk(NamedTuple):
    values: Float[Array, "node local"]
    heights: Float[Array, "node group"]
    log_weights: Float[Array, "node group"]
    rest: Float[Array, " node"]  # the terms of no group


class _Proposal(NamedTuple):
    """`shift` is the mean of the shared effects' standard normals."""

    mean: Vector
    factor: Factor
    shift: Vector
    doubt: Scalar


@jax.custom_jvp
def _only_its_gradient(value: Scalar) -> Scalar:
    return jnp.zeros(())


_only_its_gradient.defjvps(lambda tangent, *_: tangent)


def _usual_table(groups: Groups) -> Table:
    return lattices.table(_USUAL_SPREAD if groups.largest == 1 else 0.0)


def _nodes(table: Table, turn: Any, generators: Array, seed: Array) -> Table:
    shifts = (random_bits(seed, generators.shape) >> 48).astype(jnp.int32)
    return Table(*(take(column, (turn * generators + shifts) & (STEPS - 1)) for column in table))


def _seed_from(point: Vector) -> Array:
    """The last bits are left out, so that a point which was rounded another way has the same."""
    bits = jax.lax.bitcast_convert_type(jax.lax.stop_gradient(point), jnp.uint64) >> 12
    return mix(bits + random_bits(jnp.zeros((), jnp.uint64), point.shape)).sum()


class SampledIntegral(NamedTuple):
    """Implements `Integral`. The plan's dense variables are the shared effects. With those, the
    `blocks` that Newton's method can treat apart are larger than the `groups`."""

    conditional: Conditional
    groups: Groups
    blocks: Groups
    generators: Any
    rule: Rule

    @classmethod
    def of(cls, coupling: Coupling) -> SampledIntegral:
        dim, sparse = coupling.conditional.dim, coupling.conditional.plan.sparse
        groups = Groups.of(coupling, sparse)
        blocks = groups if dim == sparse else Groups.of(coupling, dim)
        labels = np.pad(groups.by_local, (0, dim - sparse), constant_values=groups.count)
        order, positions = np.argsort(labels, kind="stable"), np.empty(dim, int)
        positions[order] = np.arange(dim) - np.searchsorted(labels[order], labels[order])
        rule = Rule(_usual_table(groups), np.zeros(dim), np.int32(1), np.int32(0), np.uint64(0))
        return cls(coupling.conditional, groups, blocks, lattices.generators(positions), rule)

    @property
    def shared(self) -> int:
        return self.conditional.plan.dense

    @property
    def _replicates(self) -> Any:
        return jnp.maximum(self.rule.replicates, 1) if self.shared else 1

    def cost_with(self, nodes: int) -> float:
        conditional = self.conditional
        node = conditional.size.cost + 10 * conditional.dim + 3 * conditional.plan.sweeps.size
        return float(
            _NEWTON_STEPS * conditional.cost + (nodes + 3 * CHUNK * bool(self.shared)) * node
        )

    @property
    def cost(self) -> float:
        return self.cost_with(2 * CHUNK)

    def peak(self, globals_: Vector, start: Vector) -> Peak:
        terms = self.conditional.given(jax.lax.stop_gradient(globals_))
        return climb(self.conditional, self.blocks, terms, jax.lax.stop_gradient(start))

    def _expansion(self, terms: Terms, point: Vector) -> tuple[Vector, Array]:
        return jax.grad(lambda x: total(terms(x)))(point), self.conditional.precision(terms, point)

    def _proposal(self, globals_: Vector) -> _Proposal:
        """A last Newton step lets the mean follow the globals in the gradient."""
        peak, plan = self.peak(globals_, self.rule.start), self.conditional.plan
        terms = self.conditional.given(globals_)
        if self.groups.largest <= SMALL_GROUP:
            slope, precision = self._expansion(terms, peak.point)
        else:
            # Skewness sets each state's mean a little off its mode, and a long chain adds that up.
            # So the step is taken on the density smoothed over a standard deviation each way.
            fixed = self.conditional.given(jax.lax.stop_gradient(globals_))
            widths = jnp.sqrt(
                jnp.abs(variances(plan, self.conditional.precision(fixed, peak.point)))
            )
            points = jnp.stack([peak.point - widths, peak.point + widths])
            both = jax.vmap(lambda point: self._expansion(terms, point))(points)
            slope, precision = (part.mean(axis=0) for part in both)
        factor = Factor.of(plan, precision)
        doubt = jnp.where(peak.arrived.all(), relative_error(factor, precision), 1.0)
        mean = peak.point + jnp.where(self.blocks.spread(peak.arrived), factor.solve(slope), 0.0)
        proposal = _Proposal(mean, factor, jnp.zeros(self.shared), doubt)
        if not self.shared:
            return proposal
        # The groups' volumes move the shared effects off the joint mode. One Newton step follows.
        fixed = self.conditional.given(jax.lax.stop_gradient(globals_))
        still = jax.lax.stop_gradient(proposal)
        shift = jax.grad(lambda shift: self._smooth(fixed, still._replace(shift=shift)))(
            still.shift
        )
        return proposal._replace(shift=shift)

    def _chunks(
        self, terms: Terms, proposal: _Proposal, normals: Vector, seed: Any
    ) -> Callable[[Any], Chunk]:
        """Return the chunks of nodes by their number, given the shared effects' normals."""
        centre, factor, sparse = proposal.mean, proposal.factor, self.conditional.plan.sparse
        if self.shared:
            centre += factor.colour(jnp.pad(proposal.shift + normals, (sparse, 0)))

        def at_node(turn: Array) -> Chunk:
            nodes, log_widths = _nodes(self.rule.table, turn, self.generators[:sparse], seed)
            values = centre + jnp.pad(factor.colour_sparse(nodes), (0, self.shared))
            heights, rest = self.groups.split(terms(values))
            heights = jnp.where(heights < jnp.inf, heights, -jnp.inf)
            return Chunk(values, heights, heights + self.groups.sum(log_widths), rest)

        together = CHUNK if (size := self.conditional.size.array) < _CACHED else 1
        function = at_node if CHUNK * size < MOST_AT_ONCE else jax.checkpoint(at_node)
        turns = jnp.asarray(lattices.turns()).reshape(-1, CHUNK)
        return lambda number: map_rows(function, (turns[number],), together)

    def _smooth(self, terms: Terms, proposal: _Proposal) -> Scalar:
        """The log integral, less some constants, from one chunk of fixed nodes.

        They are drawn in from the far tails, where an overflow would make the gradient NaN.
        """
        nodes, log_widths = _usual_table(self.groups)
        near = np.abs(nodes) < _REACH
        table = Table(
            np.clip(nodes, -_REACH, _REACH), np.minimum(log_widths, log_widths[near].max())
        )
        chunk = self._replace(rule=self.rule._replace(table=table))._chunks(
            terms, proposal, jnp.zeros(self.shared), np.uint64(0)
        )(0)
        return jax.nn.logsumexp(chunk.log_weights, axis=0).sum() + chunk.rest[0]

    def replicate(
        self, globals_: Vector, proposal: _Proposal, number: Any
    ) -> tuple[Callable[[Any], Chunk], Scalar]:
        """Return one replicate's chunks, and the part of its log weight that they leave out."""
        rule, terms = self.rule, self.conditional.given(globals_)
        seed = jnp.where(rule.seed > 0, _seed_from(globals_) + rule.seed, 0)
        normals, log_weight = jnp.zeros(0), -self.groups.count * jnp.log(CHUNK * rule.chunks * 1.0)
        if self.shared:
            turn = jnp.asarray(lattices.turns())[number]
            generators = self.generators[-self.shared :]
            normals = _nodes(lattices.table(0.0), turn, generators, ~seed).nodes * (
                rule.replicates > 0
            )
            log_weight += (normals**2 / 2 + LOG_ROOT_TWO_PI).sum()
        return self._chunks(terms, proposal, normals, seed + jnp.uint64(number)), log_weight

    def log_integral(self, globals_: Vector) -> Scalar:
        """The gradient is that of the smooth form, whatever the rule."""
        fixed = jax.lax.stop_gradient(globals_)
        # In one dimension a lattice is so accurate that the gradient need not follow its nodes.
        proposal = self._proposal(
            fixed if self.groups.largest == 1 and not self.shared else globals_
        )
        still = jax.lax.stop_gradient(proposal)

        def add_replicate(number: Array, total: Scalar) -> Scalar:
            chunks, log_weight = self.replicate(fixed, still, number)

            def add(number: Array, state: tuple[ByGroup, Scalar]) -> tuple[ByGroup, Scalar]:
                chunk = chunks(number)
                return jax.nn.logsumexp(
                    jnp.vstack([state[0], chunk.log_weights]), axis=0
                ), chunk.rest[0]

            nothing = jnp.full(self.groups.count, -jnp.inf), jnp.zeros(())
            sums, rest = jax.lax.fori_loop(0, self.rule.chunks, add, nothing)
            return jnp.logaddexp(total, sums.sum() + rest + log_weight)

        total = jax.lax.fori_loop(0, self._replicates, add_replicate, jnp.array(-jnp.inf))
        smooth = _only_its_gradient(self._smooth(self.conditional.given(globals_), proposal))
        return (
            total - jnp.log(self._replicates * 1.0) - proposal.factor.log_determinant() / 2 + smooth
        )

    def _pick(
        self, chunks: Callable[[Any], Chunk], seed: Array, count: int
    ) -> tuple[Array, Array, Scalar]:
        """Each group picks among its nodes by their weights, a chunk at a time.

        Returns the draws, their log densities, and the log of the summed weights.
        """
        groups, sparse = self.groups, self.conditional.plan.sparse

        def add(number: Array, state: Any) -> Any:
            (values, heights, sums, _), chunk = state, chunks(number)
            log_weights = jnp.vstack([sums, chunk.log_weights])
            sums = jax.nn.logsumexp(log_weights, axis=0)
            levels = jnp.cumsum(jnp.exp(log_weights - sums), axis=0)[:-1, None]
            picks = (levels < random_uniforms(seed + jnp.uint64(number), heights.shape)).sum(
                axis=0
            ) - 1
            own = jnp.pad(jax.vmap(groups.spread)(picks), ((0, 0), (0, len(values.T) - sparse)))
            values = jnp.where(own < 0, values, jnp.take_along_axis(chunk.values, own, axis=0))
            heights = jnp.where(
                picks < 0, heights, jnp.take_along_axis(chunk.heights, picks, axis=0)
            )
            return values, heights, sums, chunk.rest[0]

        nothing = jnp.full((count, groups.count), -jnp.inf)
        state = jnp.zeros((count, self.conditional.dim)), nothing, nothing[0], jnp.zeros(())
        values, heights, sums, rest = jax.lax.fori_loop(0, self.rule.chunks, add, state)
        return values, heights.sum(axis=1) + rest, sums.sum() + rest

    def draw(self, globals_: Vector, seed: Array, count: int) -> LocalDraws:
        proposal, integral = self._proposal(globals_), self
        if not len(globals_):  # then nothing else would vary the nodes from one draw to the next
            integral = self._replace(rule=self.rule._replace(seed=jnp.uint64(seed) + 1))

        def add_replicate(number: Array, state: Any) -> Any:
            (values, heights, total), own = state, mix(jnp.uint64(seed + number))
            chunks, log_weight = integral.replicate(globals_, proposal, number)
            new_values, new_heights, log_sum = self._pick(chunks, own, count)
            total = jnp.logaddexp(total, log_sum + log_weight)
            taken = jnp.log(random_uniforms(~own, (count,))) < log_sum + log_weight - total
            return (
                jnp.where(taken[:, None], new_values, values),
                jnp.where(taken, new_heights, heights),
                total,
            )

        state = jnp.zeros((count, self.conditional.dim)), jnp.zeros(count), jnp.array(-jnp.inf)
        values, heights, _ = jax.lax.fori_loop(0, self._replicates, add_replicate, state)
        return LocalDraws(values, heights, proposal.doubt)
