"""What the analysis of traced code finds is held to JAX's own derivatives, and to dense algebra."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.tree_util import Partial
from scipy import sparse, stats

from bayesodds.numerics import splitmix
from bayesodds.numerics.scope import computing
from bayesodds.numerics.sparse_cholesky import Factor, variances
from bayesodds.numerics.sparse_plan import locate, plan_for
from bayesodds.targets.marginal import lattices
from bayesodds.targets.structure.degree import HIGHER, degree
from bayesodds.targets.structure.dependence import find_dependence
from bayesodds.targets.structure.probes import prepare
from bayesodds.targets.structure.terms import terms_of

pytestmark = pytest.mark.quick
INDEX = np.array([3, 0, 0, 5, 2, 2, 2])
SITE_OF = np.repeat([0, 1], 6)


def analysed(function):
    prepared, probes = prepare(function, INDEX, 12)
    return prepared, find_dependence(prepared.graph, probes, SITE_OF)


def every_way_to_index(index, x):
    u, pairs, hot = x[:6], x.reshape(6, 2), jax.nn.one_hot(index, 6)
    return [
        *(u[index], pairs[index, 1], jnp.take_along_axis(pairs, index[:6, None] % 2, 1)),
        *(hot @ u, u @ hot.T, hot @ pairs, (hot * u).sum(1), jnp.where(hot > 0, u, 0).sum(1)),
        *(jax.ops.segment_sum(x[:7], index, 6), u.at[index[:2]].set(x[10:]), jnp.pad(u, 1)[::-1]),
        *(jnp.einsum("gi,gi->g", pairs, jnp.sin(pairs)), pairs @ pairs[:2], jnp.diff(x), pairs.T),
        *(jax.nn.softplus(u) * x[11], jax.nn.softmax(pairs), jnp.stack(jnp.split(x, 3))[1:]),
        *(jnp.where(jnp.isfinite(x).all(), u, -jnp.inf), jnp.tile(u[:2], 2), jnp.roll(x, 5)),
        jax.lax.fori_loop(0, 3, lambda _, now: jnp.tanh(now) + u, x[6:]),
    ]


def test_dependence_is_where_the_jacobian_is_not_zero():
    with computing():
        _, found = analysed(every_way_to_index)
        point = np.random.default_rng(0).normal(size=12)
        jacobians = jax.device_get(jax.jit(jax.jacfwd(every_way_to_index, 1))(INDEX, point))
    assert not found.dense
    for pattern, jacobian in zip(found.patterns, jacobians, strict=True):
        np.testing.assert_array_equal(pattern.toarray(), np.reshape(jacobian, (-1, 12)) != 0)


@pytest.mark.parametrize(
    "function", [lambda _, x: jnp.sort(x[:6]) + x[6:], lambda _, x: x[:6][x[:6].argmax()] + x[6:]]
)
def test_a_site_that_cannot_be_followed_counts_as_dense(function):
    with computing():
        assert analysed(function)[1].dense == {0}


@pytest.mark.parametrize(
    ("function", "expected"),
    [
        (lambda i, x: (x[:6][i] / jnp.exp(x[6])) ** 2.0, 2),
        (lambda _, x: x[:6] @ jnp.linalg.cholesky(jnp.diag(jnp.exp(x[6:]))) @ x[:6], 2),
        (lambda _, x: jax.lax.scan(lambda s, z: (z[1] * s + z[0],) * 2, 0.0, (x[:6], x[6:]))[1], 1),
        (lambda _, x: jax.lax.scan(lambda s, z: (s * z,) * 2, 1.0, x[:6])[1], HIGHER),
        (lambda _, x: jnp.where(x[:6] > 1e6, -jnp.inf, x[:6] ** 2), HIGHER),
        (lambda _, x: jnp.where(jnp.floor(x[:6]) == 9, 0, x[:6]), HIGHER),
        (lambda _, x: x[:6] ** 2 + 1e-12 * x[:6] ** 3, HIGHER),
        (lambda _, x: x[:6].astype(int) * 1.0, HIGHER),
    ],
)
def test_degrees(function, expected):
    with computing():
        prepared, found = analysed(function)
        assert degree(prepared.graph, found, frozenset([0])) == expected


def a_sum_in_many_styles(index, x):
    squares = jnp.where(jnp.isfinite(x).all(), (x.reshape(6, 2) ** 2).sum(1), -jnp.inf)
    return 3 - squares.sum() / 2 + (index + 1.0) @ x[index] - 2 * jnp.exp(x).mean() - x[0] ** 4


def split_sum(index, x):
    return terms_of(Partial(a_sum_in_many_styles, index), x)


def test_terms_add_up_and_each_has_one_coordinate():
    point = np.random.default_rng(0).normal(size=12)
    with computing():
        terms, found = analysed(split_sum)
        total = jax.jit(lambda x: sum(term.sum() for term in terms(x)))(point)
        assert total == pytest.approx(float(jax.jit(a_sum_in_many_styles)(INDEX, point)), rel=1e-13)
    assert max(pattern.sum(axis=1).max() for pattern in found.patterns) == 1


def coupled(kind, size, rng):
    """Return the terms of a precision by (term, variable), and which variables are in them all."""
    hot, steps = (lambda labels: np.eye(labels.max() + 1)[labels]), np.eye(size)
    terms = {
        "chain": lambda: steps + np.eye(size, k=1) + np.eye(size, k=2),
        "groups": lambda: np.kron(steps, np.ones((2, 3))),
        "crossed": lambda: np.hstack(
            [np.kron(steps, np.ones((9, 1))), np.kron(np.ones((size, 1)), np.eye(9))]
        ),
        "tangled": lambda: np.hstack(
            [hot(rng.integers(n, size=3 * size)) for n in (size, 7, size)]
        ),
    }[kind]()
    terms = np.hstack([terms, np.ones((len(terms), count := rng.integers(3)))])
    return terms * rng.normal(size=terms.shape), np.arange(terms.shape[1])[::-1] < count


@jax.jit
def factorised(plan, values, right):
    factor = Factor.of(plan, values)
    root = jax.vmap(factor.colour)(jnp.eye(len(right)))
    return factor.log_determinant(), factor.solve(right), root.T @ root, variances(plan, values)


@pytest.mark.parametrize("kind", ["chain", "groups", "crossed", "tangled"])
def test_a_sparse_factor_is_the_dense_one(kind):
    rng = np.random.default_rng(len(kind))
    terms, dense = coupled(kind, 45, rng)
    matrix = terms.T @ terms + np.eye(len(dense))
    graph = sparse.csr_array(
        (matrix != 0) & np.outer(~dense, ~dense) & ~np.eye(len(dense), dtype=bool)
    )
    plan, order = plan_for(graph, dense & False, dense, graph.sum(axis=1))
    matrix, values, right = (
        matrix[np.ix_(order, order)],
        np.zeros(plan.size),
        rng.normal(size=len(order)),
    )
    rows, columns = np.tril(matrix).nonzero()
    values[locate(plan, rows, columns)], inverse = matrix[rows, columns], np.linalg.inv(matrix)
    with computing():
        found = jax.device_get(factorised(plan, values, right))
    truths = np.linalg.slogdet(matrix)[1], inverse @ right, inverse, np.diag(inverse)
    for value, truth in zip(found, truths, strict=True):
        np.testing.assert_allclose(value, truth, atol=1e-10)


@pytest.mark.parametrize("spread", [0.0, 1.0, 2.8])
def test_a_lattice_is_unbiased_over_its_shifts(spread):
    nodes, log_widths = lattices.table(spread)
    density = stats.skewnorm(2, scale=0.8).logpdf(nodes)
    assert np.exp(density + log_widths).mean() == pytest.approx(1, abs=0.25 / lattices.STEPS)


def test_the_generator_of_prior_draws():
    def draw(seed):
        first, second = jax.random.split(key := splitmix.key(seed))
        keys = key, first, second, jax.random.fold_in(key, 0), jax.random.fold_in(key, 1)
        return jnp.concatenate([jax.random.uniform(one, (2,)) for one in keys])

    with computing():
        draws = np.asarray(jax.jit(jax.vmap(draw))(np.arange(20_000)))
    assert min(stats.kstest(column, "uniform").pvalue for column in draws.T) > 1e-3
    neighbours = np.hstack([draws[1:], draws[:-1]])
    assert np.abs(np.corrcoef(neighbours.T) - np.eye(20)).max() < 4.5 / np.sqrt(20_000)
