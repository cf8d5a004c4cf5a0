"""The optimiser, the bridge equation, the error estimate and the proposals' fits."""

from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpyro.diagnostics import split_gelman_rubin
from plain_target import LAYOUT, X, log_z, plain_target
from scipy import special, stats

from bayesodds.inference.bridge_equation import solve_bridge
from bayesodds.inference.diagnostics import array_statistics, pareto_k, replicate_error, worst_r_hat
from bayesodds.inference.importance_sampling import UNEVEN, Weighed, adapt, judge, sample
from bayesodds.inference.many_targets import ManyTargets
from bayesodds.inference.optimise import minimise, minimise_each
from bayesodds.inference.proposals.gaussian import Gaussian
from bayesodds.inference.proposals.protocol import Scored, push
from bayesodds.inference.proposals.tails import Tails
from bayesodds.inference.proposals.transport import gaussian
from bayesodds.inference.sobol import REPLICATES, SobolNormals
from bayesodds.inference.thresholds import agree
from bayesodds.numerics.batches import rows_of
from bayesodds.numerics.scope import computing
from bayesodds.numerics.weights import effective_size, log_mean_exp
from bayesodds.targets.stack import Stack

pytestmark = pytest.mark.quick


@pytest.fixture(autouse=True, scope="module")
def in_float64():
    with computing():
        yield


def test_the_optimiser_follows_rosenbrocks_valley_from_many_starts_at_once():
    def loss(x):
        return 100 * (x[1] - x[0] ** 2) ** 2 + (1 - x[0]) ** 2

    starts = np.random.default_rng(0).uniform(-2, 2, (16, 2))
    ends, _ = jax.vmap(lambda start: minimise(loss, start, 400, 1e-14))(starts)
    np.testing.assert_allclose(ends, 1.0, atol=1e-4)


def test_the_optimiser_backs_off_from_where_the_loss_is_not_finite():
    end, _ = minimise(lambda x: (x - 0.01 * jnp.log(x)).sum(), jnp.array([0.5]), 200, 1e-14)
    np.testing.assert_allclose(end, 0.01, rtol=1e-4)


@pytest.mark.parametrize("steps", [2, 5, 14])
def test_the_optimiser_takes_the_same_steps_on_the_host_as_with_optax(steps):
    def loss(x):  # it has slopes of negative curvature, and no value past a wall
        return jnp.log1p((x - 1) ** 2) @ jnp.arange(1.0, 4) + x[0] * x[1] / 9 - jnp.log(5 - x[2])

    def losses(_, points):
        return jax.device_get(jax.vmap(jax.value_and_grad(loss))(points))

    starts = np.random.default_rng(0).uniform(-6, 4, (16, 3))
    expected = jax.vmap(lambda start: minimise(loss, start, steps, 1e-3))(starts)
    for ours, theirs in zip(minimise_each(losses, starts, steps, 1e-3), expected, strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-6)


def test_a_run_that_begins_at_the_optimum_ends_at_once():
    trials = []

    def level(_, points):  # its gradient is only rounding
        trials.append(points)
        return np.full(1, 3000.0), np.full_like(points, 1e-9)

    minimise_each(level, np.zeros((1, 2)), 200, 1e-6)
    assert len(trials) == 2


def bridge_between_normals(seed, shift=0.0):
    """The target is e^3 N(0.5, 0.8), and the proposal N(0, 1)."""
    rng = np.random.default_rng(seed)
    sides = rng.normal(0.5 + shift, 0.8, (8, 400)), rng.normal(size=(REPLICATES, 256))
    return solve_bridge(
        *((3 + stats.norm.logpdf(x, 0.5, 0.8) - stats.norm.logpdf(x))[..., None] for x in sides)
    )


def test_the_bridge_equation_has_an_error_of_the_right_size():
    scores = np.array([(b.log_z - 3) / b.error for b in map(bridge_between_normals, range(60))])
    assert 0.6 < scores.std() < 1.25
    assert abs(scores.mean()) < 4 / np.sqrt(len(scores))


def test_the_bridge_equation_notices_draws_from_another_posterior():
    assert not bridge_between_normals(0).failures
    assert bridge_between_normals(0, shift=0.5).failures


@pytest.mark.parametrize("spread", [0.3, 1.2])
def test_the_error_of_sobol_replicates_covers_and_beats_that_of_independent_draws(spread):
    misses, errors = [], []
    for seed in range(150):
        (z,) = SobolNormals(4, REPLICATES, np.random.default_rng(seed)).take(256)
        terms = spread * z.sum(axis=2) / 2 - spread**2 / 2  # log-normal, with mean 1
        misses.append(log_mean_exp(terms))
        errors.append(replicate_error(terms))
    assert np.mean(np.abs(misses) < 1.96 * np.array(errors)) >= 0.9
    assert np.median(errors) < 0.8 * np.sqrt(np.expm1(spread**2) / terms.size)


@given(st.integers(0, 2**32), st.floats(-1e4, 1e4))
def test_a_mean_of_logs_matches_scipy(seed, level):
    rng = np.random.default_rng(seed)
    values = np.where(rng.random((5, 3)) < 0.5, level + rng.normal(0, 50, (5, 3)), -np.inf)
    np.testing.assert_allclose(
        log_mean_exp(values, 1), special.logsumexp(values, 1) - np.log(3), atol=1e-9
    )


@given(st.integers(0, 2**32), st.integers(4, 41))
def test_r_hat_matches_numpyros(seed, length):
    points = np.random.default_rng(seed).normal(size=(3, length, 2)).cumsum(axis=1)
    assert worst_r_hat(points) == pytest.approx(split_gelman_rubin(points).max())


def test_a_minor_mode_is_judged_by_its_own_weights():
    weights = np.ones((REPLICATES, 2, 256)) * [[1.0], [0.02]]
    assert not judge(Weighed.plain(np.log(weights)), 1.0, lambda _: 0.01, True, False).failures
    weights[0, 1, 0] = 2.0  # 4 times the mean of all, but 100 times its own mode's
    assert judge(Weighed.plain(np.log(weights)), 1.0, lambda _: 0.01, True, False).failures == [
        UNEVEN
    ]


def funnel(x):
    return -(x[0] ** 2) / 2 - 3 * x[0] - ((x[1:] - x[0]) ** 2).sum() / 2 * jnp.exp(-x[0])


def scored(proposal, seed):
    points, log_q = push(
        proposal.with_heavy_tails(), np.random.default_rng(seed).normal(size=(2048, 7))
    )
    heights, scores = jax.device_get(jax.vmap(jax.value_and_grad(funnel))(points))
    return Scored(points, scores, heights - log_q)


def test_a_transport_learns_a_funnel_alike_in_numpy_and_under_vmap():
    sites = replace(X, shape=(), free_shape=()), replace(X, name="z", shape=(6,), free_shape=(6,))
    layout = replace(LAYOUT, latents=sites)
    start = gaussian(layout, np.zeros(7), np.column_stack([np.ones(7), 1.3 * np.eye(7)[:, 1:]]))
    draws = [scored(start, seed) for seed in range(2)]
    stacked = jax.tree.map(lambda *parts: np.stack(parts), *draws)
    together = jax.device_get(jax.jit(jax.vmap(lambda one: start.fitted(layout, one)))(stacked))
    for member, own in enumerate(draws):
        weights = [
            scored(fit, 9).log_weights
            for fit in (start.fitted(layout, own), rows_of(together, member))
        ]
        assert (
            effective_size(own.log_weights) < 0.3 * 2048 < 0.6 * 2048 < effective_size(weights[0])
        )
        assert effective_size(weights[1]) == pytest.approx(effective_size(weights[0]), rel=0.02)


def test_a_batch_fits_each_member_from_a_poor_start():
    ys, members, eye = (
        np.random.default_rng(0).normal(0, 1.5, (6, 3)),
        np.arange(6),
        np.tile(np.eye(3), (6, 1, 1)),
    )
    start = Gaussian(np.zeros((6, 3)), eye, eye, np.zeros(6))
    batch = ManyTargets(Stack.of(plain_target(), {"y": ys}), start, 256, np.random.default_rng(1))
    found = sample(batch, adapt(batch, members, len), lambda _: 0.005, 1e6, len)
    np.testing.assert_allclose(batch.proposals.centre, ys / 2, atol=0.1)
    for member, one in found.items():
        assert not one.failures
        assert one.error < 0.005
        assert agree(one.log_z - log_z(ys[member]), one.error)


@given(st.integers(0, 2**32), st.integers(100, 5000), st.floats(0.05, 3))
def test_pareto_k_matches_arvizs(seed, size, spread):
    log_weights = np.random.default_rng(seed).normal(0, spread, size)
    expected = array_statistics().pareto_khat(np.exp(log_weights)[None], r_eff=1.0, tail="right")
    assert pareto_k(log_weights) == pytest.approx(expected, abs=1e-8)
    assert np.isnan(pareto_k(np.zeros(size)))


@pytest.mark.parametrize("dim", [1, 5, 40])
def test_the_control_has_mean_zero_and_takes_out_what_stretching_adds(dim):
    tails = Tails.suited_to(1, np.full(dim, 0.3), 0.0)
    normals = np.random.default_rng(0).normal(size=(REPLICATES, 1, 2048, dim))
    controls = tails.control(normals)
    assert abs(controls.mean()) < 4 * controls.std() / np.sqrt(controls.size)
    # These are the weights of a standard normal target, whose Z is 1.
    with np.errstate(divide="ignore"):
        found = judge(Weighed(np.log1p(controls), controls), 1.0, lambda _: 0.01, True, False)
    assert abs(found.log_z) < 1e-12 < abs(controls.mean())
