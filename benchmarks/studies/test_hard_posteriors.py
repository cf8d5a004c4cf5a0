"""One of each kind that needs more than importance sampling. The benchmarks run them all."""

from itertools import permutations

import hard
import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
import pytest
from helpers import assert_right
from hypothesis import given
from hypothesis import strategies as st
from numpyro import sample
from scipy import integrate, stats

import bayesodds as bo
from bayesodds.estimators import auto
from bayesodds.estimators import problem as budgets
from bayesodds.frontends.numpyro.bijectors import place, unplace
from bayesodds.frontends.numpyro.relabelling import log_chance_of_order
from bayesodds.inference.proposals.student_mixture import fit_student_mixture
from bayesodds.numerics.scope import computing


def solved(name, **options):
    problem = hard.PROBLEMS[name]()
    result = bo.evidence(problem.model, problem.data, **options)
    assert_right(result, problem.log_z, options.get("target_se", 0.01), truth_error=1e-7)
    return result


@pytest.mark.parametrize(
    ("name", "seeds"),
    [("far prior peak, 1", 12), ("wide and narrow blob, 5", 4), ("spike amid a slab, 20", 2)],
)
def test_modes_that_few_starts_lead_to(name, seeds):
    for seed in range(seeds):
        assert solved(name, seed=seed).diagnostics["modes"] > 1


@pytest.mark.parametrize("name", ["far mean, 2", "far slopes, 6", "far groups, 44"])
def test_the_mode_that_no_prior_draw_leads_to(name):
    solved(name)


@pytest.mark.parametrize("spread", [0.05, 0.003])
def test_draws_that_all_lie_in_a_minor_mode_are_refused(spread):
    rng = np.random.default_rng(0)
    data = {"x": np.ones((10, 1)), "y": 9 + spread * stats.zscore(rng.normal(size=10))}
    # Exact draws from the mode near the prior, in which a sampler would stay.
    mean, log_sd = rng.uniform([-4, 1], [6, 4], (400_000, 2)).T
    logs = stats.norm.logpdf(data["y"][:, None], mean, np.exp(log_sd)).sum(0)
    logs += stats.norm.logpdf(mean) + hard.modes.log_cauchy(log_sd)
    kept = np.flatnonzero(np.log(rng.random(len(logs))) < logs - logs.max())[:4000]
    stuck = {"slopes": mean[kept, None], "spread": np.exp(log_sd[kept])}
    for options in ({"posterior": stuck}, {"method": "prior", "target_se": 0.05}):
        with pytest.raises(bo.UnreliableError, match=r"reached one of|more mass than"):
            bo.evidence(hard.modes.far_model, data, **options)


@pytest.mark.parametrize("name", ["inverse gamma, 1", "no events, 1", "random walk, 52"])
def test_mass_that_plain_coordinates_lose(name):
    solved(name)


def test_gelfand_dey_beside_a_cliff():
    for seed in range(4):
        solved("all heads, 1", method="gelfand-dey", target_se=0.005, seed=seed)


def test_power_law_tails_from_the_likelihood():
    solved("Cauchy likelihood, 6", method="importance")


def test_labels_are_folded_for_the_estimate_and_unfolded_in_the_draws():
    result = solved("4 far normals, 4")
    assert result.diagnostics["labellings"] == 24
    orders, counts = np.unique(result.draws["mean"][0].argsort(), axis=0, return_counts=True)
    assert len(orders) == 24
    assert stats.chisquare(counts).pvalue > 0.001


def test_a_climb_that_stalls_on_widths_far_apart_is_finished():
    for seed in range(6):
        assert solved("widths 1e9 apart, 10", seed=seed).method == "importance"


def test_both_branches_of_a_thin_ridge_are_counted():
    assert solved("hyperbola, 2").draws["a"].mean() == pytest.approx(0, abs=0.2)


def test_more_modes_than_can_be_listed():
    result = solved("256 signs, 8", target_se=0.03)
    assert result.method == "smc"
    positive = 1 / (1 + np.exp(-np.sqrt(np.linspace(3, 9, 8)) / 4))
    np.testing.assert_allclose((result.draws["x"][0] > 0).mean(axis=0), positive, atol=0.06)


def test_a_refusal_says_what_the_budget_reached(monkeypatch):
    monkeypatch.setattr(budgets, "BUDGET_NANOSECONDS", 1e10)
    problem = hard.PROBLEMS["256 signs, 8"]()
    with pytest.raises(bo.UnreliableError, match=r"in [\d,]+ evaluations(?s:.*)it reached 0\.0"):
        bo.evidence(problem.model, problem.data, target_se=0.001)


def test_a_proposal_that_misses_the_ends_of_a_ridge_is_caught():
    assert "uneven" in solved("hyperbola, 6").attempts[0]


def test_no_result_may_lie_below_mass_that_was_found():
    doubted = bo.Evidence(
        -10.0, 0.005, "importance", failures=("heavy tails",), checks=("rounding",)
    )
    low, near = (bo.Evidence(log_z, 0.005, "smc") for log_z in (-10.1, -10.02))
    assert [r.reliable for r in auto._not_refuted([doubted, low, near])] == [False, False, True]


def test_mass_beyond_float64_in_any_other_prior_is_refused():
    def model():
        parts = dist.InverseGamma(jnp.array([0.003, 0.004]), 1.0)
        sample("x", dist.MixtureSameFamily(dist.Categorical(jnp.full(2, 0.5)), parts))

    with pytest.raises(bo.UnreliableError, match="float64"):
        bo.evidence(model, method="grid")


SHIFT = dist.transforms.AffineTransform(-1.0, 2.0)


@pytest.mark.parametrize(
    "make",
    [
        lambda shape: dist.InverseGamma(shape, 0.5),
        lambda shape: dist.Kumaraswamy(2 * shape, shape),
        lambda shape: dist.Weibull(3.0, shape),
        lambda shape: dist.LogNormal(1.0, 1 / shape),
        lambda shape: dist.Pareto(2.0, shape),
        lambda shape: dist.LogUniform(shape / 10, 5.0),
        lambda shape: dist.TransformedDistribution(dist.Beta(shape, shape), SHIFT),
    ],
)
def test_priors_keep_their_density_and_their_whole_mass(make):
    with computing():
        free = jnp.linspace(-2, 2, 5)
        value, log_density, log_jacobian = place(make(1.5).expand([5]), free)
        np.testing.assert_allclose(log_density - log_jacobian, make(1.5).log_prob(value), 1e-6)
        np.testing.assert_allclose(unplace(make(1.5), value), free, atol=1e-9)
        nodes = np.sinh(np.linspace(-13, 13, 20_001))
        density = np.exp(place(make(0.001).expand(nodes.shape), jnp.asarray(nodes))[1])
    assert integrate.simpson(density, x=nodes) == pytest.approx(1, abs=1e-6)


def test_correlations_keep_numpyros_density():
    with computing():
        for prior in (dist.LKJCholesky(4, 0.7), dist.LKJ(4, 2.5)):
            value, log_density, log_jacobian = place(prior, jnp.linspace(-1, 0.7, 6))
            assert log_density - log_jacobian == pytest.approx(
                float(prior.log_prob(value)), abs=1e-5
            )


@given(st.floats(-1e6, 1e6), st.floats(1e-4, 1e4), st.integers(0, 100))
def test_patches_make_a_density(centre, width, seed):
    rng = np.random.default_rng(seed)
    points = centre + width * (rng.normal(size=(120, 1)) + rng.choice([-8, 8], (120, 1)))
    patches = fit_student_mixture(points, np.array([[width]]), rng)
    nodes = centre + width * np.linspace(-60, 60, 24_001)
    mass = integrate.trapezoid(np.exp(patches.log_density(nodes[:, None])), nodes)
    assert mass == pytest.approx(1, abs=1e-3)


def test_a_ranking_has_no_chance_above_one_however_huge_the_scores():
    with computing():
        scores = np.random.default_rng(0).normal(0, 1e70, (1000, 3))
        chances = jax.jit(jax.vmap(lambda row: log_chance_of_order(0.37 * row)))(scores)
        assert chances.max() <= 0
        orders = [log_chance_of_order(jnp.array(order)) for order in permutations([0.3, 1.0, -2.0])]
        assert np.exp(orders).sum() == pytest.approx(1)
