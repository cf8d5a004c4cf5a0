"""Integrate out independent groups, or Markov chains, by importance sampling within each.

The nodes x_k of a group follow its Laplace approximation, whose precision is sparse. Then

    integral = product over groups of mean_k f(x_k) / q(x_k)

is unbiased, so its noise only adds to the error that the outer method measures (Andrieu and
Roberts, 2009). For a chain this is the method of Durbin and Koopman (1997). The noise is a fixed
function of the global parameters, so that the target stays an ordinary one.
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
from bayesodds.targets.marginal import lattices
from bayesodds.targets.marginal.conditional import MOST_AT_ONCE, Conditional, Coupling, Terms, total
from bayesodds.targets.marginal.groups import ByGroup, Groups, Peak, climb
from bayesodds.targets.marginal.integral import LocalDraws, random_bits, random_uniforms, seed_from
from bayesodds.targets.marginal.lattices import CHUNK, STEPS, Table
from bayesodds.targets.structure.search import SMALL_GROUP

USUAL_NODES = 32
NEWTON_STEPS = 4  # as a rule


class Rule(NamedTuple):
    """How to sample. Newton's method begins at `start`, and there are `chunks` of nodes.

    Unless the noise is `fresh` at each point it is the same at all, which makes the integral smooth
    for a search, but biased.
    """

    table: Table
    start: Vector
    chunks: Any
    fresh: Any


class Chunk(NamedTuple):
    values: Float[Array, "node local"]
    heights: Float[Array, "node group"]
    log_weights: Float[Array, "node group"]
    rest: Float[Array, " node"]  # the terms of no group


class _Proposal(NamedTuple):
    terms: Terms
    mean: Vector
    factor: Factor
    doubt: Scalar


class SampledIntegral(NamedTuple):
    """Implements `Integral`."""

    conditional: Conditional
    groups: Groups
    generators: Any
    rule: Rule

    @classmethod
    def of(cls, coupling: Coupling) -> "SampledIntegral":
        groups, dim = Groups.of(coupling), coupling.conditional.dim
        labels = np.arange(dim) if groups.labels is None else groups.labels
        order, positions = np.argsort(labels, kind="stable"), np.empty(dim, int)
        positions[order] = np.arange(dim) - np.searchsorted(labels[order], labels[order])
        table = lattices.table(0.8 if groups.largest == 1 else 0.0)
        rule = Rule(table, np.zeros(dim), np.int32(1), np.False_)
        return cls(coupling.conditional, groups, lattices.generators(positions), rule)

    def cost_with(self, nodes: int) -> float:
        conditional = self.conditional
        node = conditional.size.cost + 10 * conditional.dim + 3 * conditional.plan.edges
        return NEWTON_STEPS * conditional.cost + nodes * node

    @property
    def cost(self) -> float:
        return self.cost_with(USUAL_NODES)

    def peak(self, globals_: Vector, start: Vector) -> Peak:
        terms = self.conditional.given(jax.lax.stop_gradient(globals_))
        return climb(self.conditional, self.groups, terms, jax.lax.stop_gradient(start))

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
        step = jnp.where(self.groups.spread(peak.arrived), factor.solve(slope), 0.0)
        return _Proposal(terms, peak.point + step, factor, doubt)

    def _chunks(self, globals_: Vector, proposal: _Proposal) -> Callable[[Any], Chunk]:
        seed = jnp.where(self.rule.fresh, seed_from(globals_), 0)
        shifts = (random_bits(seed, proposal.mean.shape) >> 48).astype(jnp.int32)

        def at_node(turn: Array) -> Chunk:
            steps = (turn * self.generators + shifts) & (STEPS - 1)
            nodes, log_widths = (take(column, steps) for column in self.rule.table)
            values = proposal.mean + proposal.factor.colour(nodes)
            heights, rest = self.groups.split(proposal.terms(values))
            heights = jnp.where(heights < jnp.inf, heights, -jnp.inf)
            return Chunk(values, heights, heights + self.groups.sum(log_widths), rest)

        together = max(MOST_AT_ONCE // self.conditional.size.array, 1)
        function = at_node if together >= CHUNK else jax.checkpoint(at_node)
        turns = jnp.asarray(lattices.turns()).reshape(-1, CHUNK)
        return lambda number: map_rows(function, (turns[number],), 2 ** int(np.log2(together)))

    def log_integral(self, globals_: Vector) -> Scalar:
        """The gradient is that of the first chunk of nodes alone, which is a lattice too."""
        proposal = self._proposal(globals_)
        chunk = self._chunks(globals_, proposal)(0)
        first = jax.nn.logsumexp(chunk.log_weights, axis=0)
        fixed = jax.lax.stop_gradient((globals_, proposal[1:], first))
        later = self._chunks(fixed[0], _Proposal(self.conditional.given(fixed[0]), *fixed[1]))

        def add(number: Array, sums: ByGroup) -> ByGroup:
            return jnp.logaddexp(sums, jax.nn.logsumexp(later(number).log_weights, axis=0))

        sums = jax.lax.fori_loop(1, self.rule.chunks, add, fixed[2])
        value = (sums - jnp.log(CHUNK * self.rule.chunks * 1.0)).sum()
        follows = jnp.where(jnp.isfinite(first), first - fixed[2], 0.0).sum()
        return value + follows + chunk.rest[0] - proposal.factor.log_determinant() / 2

    def draw(self, globals_: Vector, seed: Array, count: int) -> LocalDraws:
        """Each group picks among its nodes by their weights, a chunk at a time."""
        proposal, groups = self._proposal(globals_), self.groups
        chunks = self._chunks(globals_, proposal)

        def add(number: Array, state: Any) -> Any:
            (values, heights, sums, _), chunk = state, chunks(number)
            running = jax.lax.cumlogsumexp(jnp.vstack([sums, chunk.log_weights]), axis=0)
            levels = running[-1] + jnp.log(random_uniforms(seed + number, heights.shape))
            for node in range(CHUNK):
                picked = running[node] < levels
                values = jnp.where(jax.vmap(groups.spread)(picked), chunk.values[node], values)
                heights = jnp.where(picked, chunk.heights[node], heights)
            return values, heights, running[-1], chunk.rest[0]

        nothing = jnp.full((count, groups.count), -jnp.inf)
        state = jnp.zeros((count, len(proposal.mean))), nothing, nothing[0], jnp.zeros(())
        values, heights, _, rest = jax.lax.fori_loop(0, self.rule.chunks, add, state)
        return LocalDraws(values, heights.sum(axis=1) + rest, proposal.doubt)
