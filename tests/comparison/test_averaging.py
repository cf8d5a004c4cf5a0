"""Averaged posteriors, predictions and inclusion Bayes factors."""

import math
import pickle
from functools import partial
from itertools import product

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from helpers import COUNTS
from hypothesis import given
from hypothesis import strategies as st
from numpyro.contrib.control_flow import scan
from problems import regression, regression_data, regression_log_z
from scipy import stats
from scipy.special import logsumexp

import bayesodds as bo
from bayesodds.families import BetaBernoulli, PointBernoulli

FACTORIES = {"tails": BetaBernoulli(3.5, 8.5), "heads": BetaBernoulli(8.5, 3.5)}
SUBSETS = {"first": (0,), "second": (1,), "third": (2,)}


@pytest.fixture(scope="module")
def factories():
    return bo.compare(FACTORIES, COUNTS)


@pytest.mark.quick
def test_the_averaged_bias(factories):
    theta = factories.average("theta")
    grid = np.linspace(0, 1, 10_001)
    mixed = 0.175955 * stats.beta.pdf(grid, 9.5, 11.5) + 0.824045 * stats.beta.pdf(grid, 14.5, 6.5)
    densest = np.argsort(-mixed)
    inside = grid[densest[np.cumsum(mixed[densest]) < 0.95 * mixed.sum()]]
    assert abs(theta.mean - 0.648582) <= 4 * theta.mean_se < 0.008
    assert theta.mode == pytest.approx(grid[densest[0]], abs=0.025)
    assert theta.hdi == pytest.approx((inside.min(), inside.max()), abs=0.025)
    assert theta.sd == pytest.approx(np.cov(grid, aweights=mixed) ** 0.5, rel=0.04)
    assert theta.best.mean == pytest.approx(0.690476, abs=0.007)
    assert "heads alone" in str(theta)


def test_the_stated_error_of_a_mean_is_the_real_one():
    means = [bo.compare(FACTORIES, COUNTS, seed=seed).average("theta") for seed in range(100)]
    scores = [(found.mean - 0.648582) / found.mean_se for found in means]
    assert 0.75 < np.sqrt(np.mean(np.square(scores))) < 1.2


def test_point_hypotheses_and_functions():
    models = {"fair": PointBernoulli(0.5), "free": BetaBernoulli(), "never": PointBernoulli(0.0)}
    result = bo.compare(models, COUNTS)
    fair = 0.5**9 / (0.5**9 + 1 / 840)
    theta = result.average("theta")
    assert (theta.mode, theta.best.mean, theta.best.hdi) == (0.5, 0.5, (0.5, 0.5))
    assert abs(theta.mean - (fair / 2 + (1 - fair) * 7 / 11)) <= 4 * theta.mean_se
    above = result.average({"fair": 0, "free": lambda draws: draws["theta"] > 0.5})
    assert abs(above.mean - (1 - fair) * stats.beta.sf(0.5, 7, 4)) <= 4 * above.mean_se


@pytest.mark.quick
def test_predictions_of_a_family(factories):
    heads = factories.predict({"trials": 3})
    truth = 0.175955 * stats.betabinom.pmf(range(4), 3, 9.5, 11.5)
    truth += 0.824045 * stats.betabinom.pmf(range(4), 3, 14.5, 6.5)
    assert stats.chisquare(np.bincount(heads.draws), truth * len(heads.draws)).pvalue > 1e-3
    assert heads.mode == 2
    density = factories.predictive_density({"successes": 3, "trials": 3})
    assert abs(density.log - math.log(truth[3])) <= 4 * density.se < 0.04
    assert density.best == pytest.approx(stats.betabinom.logpmf(3, 3, 14.5, 6.5), abs=0.03)


def test_a_density_that_rests_on_few_draws_is_withheld(factories):
    density = factories.predictive_density({"successes": 0, "trials": 1000})
    assert math.isnan(density.log)
    assert not density.reliable


@pytest.fixture(scope="module")
def regressions():
    data = regression_data(12, seed=3)
    models = {name: partial(regression, columns=columns) for name, columns in SUBSETS.items()}
    return bo.compare(models, data), data


def test_regression_predictions(regressions):
    (result, data), new = regressions, regression_data(3, seed=1)

    def log_z(rows):
        x, y = (np.concatenate([data[key], new[key][rows]]) for key in ("x", "y"))
        return logsumexp([regression_log_z(x, y, columns) for columns in SUBSETS.values()])

    density = result.predictive_density(new)
    pointwise = [log_z([row]) - log_z([]) for row in range(3)]
    assert (np.abs(density.log - pointwise) <= 4 * density.se).all()
    assert density.se.max() < 0.05
    assert abs(density.joint - log_z([0, 1, 2]) + log_z([])) <= 4 * density.joint_se

    truth = 0
    for name, columns in SUBSETS.items():
        old, later = (np.insert(d["x"][:, list(columns)], 0, 1, axis=1) for d in (data, new))
        coefficients = np.linalg.solve(old.T @ old + np.eye(2) / 4, old.T @ data["y"])
        truth += result.probability[name] * later @ coefficients
    predicted = result.predict({"x": new["x"]})
    assert (np.abs(predicted.mean - truth) <= 4 * predicted.mean_se).all()
    assert predicted.hdi[0].shape == predicted.mode.shape == (3,)
    assert result.predict().draws.shape == (4000, 12)


@pytest.mark.parametrize(
    ("ask", "message"),
    [
        (lambda r: r.average("intercep"), "Did you mean 'intercept'"),
        (lambda r: r.average("slope", absent=0), "No model has draws of 'slope'"),
        (lambda r: r.average({"first": "slops"}, absent=0), "Did you mean 'slopes'"),
        (lambda r: r.average({"first": "slopes"}), "give absent"),
        (lambda r: r.average(lambda draws: draws["intercept"].mean()), "one row for each"),
        (lambda r: r.average(dict.fromkeys(SUBSETS, "slopes") | {"first": "intercept"}), "shapes"),
        (lambda r: r.predict({"y": [1.0]}), "leave out 'x'"),
        (lambda r: r.predict({"z": [1.0]}), "No model takes data named 'z'"),
        (lambda r: r.predict({"x": [[np.nan] * 3]}), "NaN"),
        (lambda r: r.predict(fresh=["slope"]), "Did you mean 'slopes'"),
        (lambda r: r.predictive_density({"x": [[1.0] * 3]}), "needs the outcomes"),
        (lambda r: r.predictive_density({"x": [[1.0] * 3], "y": [np.nan]}), "contain NaN"),
        (lambda r: r.inclusion(SUBSETS), "outside the group"),
        (lambda r: r.inclusion(["frist"]), "Did you mean 'first'"),
    ],
)
def test_refusals(regressions, ask, message):
    with pytest.raises(bo.BayesOddsError, match=message):
        ask(regressions[0])


def test_a_slope_is_zero_where_it_is_absent(regressions):
    result, _ = regressions
    slope = result.average({"second": "slopes"}, absent=0.0)
    alone = result.evidence["second"].draws["slopes"].mean()
    assert slope.mean == pytest.approx([result.probability["second"] * alone])
    assert result.average("slopes[0]").mean == pytest.approx(result.average("slopes").mean[0])


def switches(y):
    """No continuous latents: a global switch, and one for each row that depends on it."""
    regime = numpyro.sample("regime", dist.DiscreteUniform(1, 2))
    with numpyro.plate("rows", len(y)):
        on = numpyro.sample("on", dist.Bernoulli(0.3 * regime))
        numpyro.deterministic("both", on * regime)
        numpyro.sample("y", dist.Normal(on * regime), obs=y)


def test_summed_out_sites_are_drawn_from_their_posterior():
    y = np.array([2.5, 0.2])
    result = bo.compare({"only": switches}, {"y": y})
    states = [(r, np.array(on)) for r in (1, 2) for on in product((0, 1), repeat=2)]
    joint = [
        (stats.bernoulli.pmf(on, 0.3 * r) * stats.norm.pdf(y, on * r)).prod() for r, on in states
    ]
    same_rows = result.predict(site="both")
    truth = np.average([on * r for r, on in states], axis=0, weights=joint)
    assert (np.abs(same_rows.mean - truth) <= 4 * same_rows.mean_se).all()
    second = result.average("both[1]", absent=0.0)
    assert abs(second.mean - truth[1]) <= 4 * second.mean_se
    with pytest.raises(bo.InputError, match="name it in fresh"):
        result.predict({"y": np.zeros(3)})
    new_rows = result.predict({"y": np.zeros(3)}, fresh=["on"])
    truth = np.average([0.3 * r * r for r, _ in states], weights=joint)
    assert (np.abs(new_rows.mean - truth) <= 4 * new_rows.mean_se).all()


def test_a_series_is_simulated_from_its_own_draws():
    def walk(y):
        def step(last, outcome):
            return numpyro.sample("y", dist.Normal(last, 1.0), obs=outcome), None

        scan(step, 0.0, y)

    predicted = bo.compare({"walk": walk}, {"y": [5.0, 9.0]}).predict({"y": np.zeros(4)})
    np.testing.assert_allclose(predicted.sd**2, [1, 2, 3, 4], rtol=0.1)


def test_models_that_new_data_would_mislead():
    def centred(x, y):
        numpyro.sample("y", dist.Normal(x - x.mean()), obs=y)

    def lagged(y):
        numpyro.sample("y", dist.Normal(0.5 * y[:-1]), obs=y[1:])

    result = bo.compare({"only": centred}, {"x": [1.0, 2.0, 6.0], "y": [0.0, 0.0, 1.0]})
    with pytest.raises(bo.InputError, match="from all the rows of 'x'"):
        result.predict({"x": [9.0]})
    result = bo.compare({"only": lagged}, {"y": [0.0, 1.0, 3.0]})
    with pytest.raises(bo.InputError, match="depend on the values given"):
        result.predict({"y": [4.0, 0.0, 0.0]})
    assert result.predict({"y": [4.0, 0.0]}, as_written=True).mean == pytest.approx([2], abs=0.07)
    assert result.predictive_density({"y": [4.0, 2.0]}).joint == pytest.approx(stats.norm.logpdf(0))


@pytest.mark.parametrize(("chance", "known"), [(1e-3, False), (1e-40, True)])
def test_a_poorly_known_model_blanks_the_average_unless_it_cannot_matter(chance, known):
    models = {"free": BetaBernoulli(), "fair": PointBernoulli(0.5)}
    result = bo.compare(
        models, {"successes": 500, "trials": 1000}, prior={"free": chance, "fair": 1}
    )
    density = result.predictive_density({"successes": 100, "trials": 100})
    assert density.reliable == known
    np.testing.assert_allclose(density.log, 100 * math.log(0.5) if known else math.nan)


def test_a_new_group_past_the_end_is_refused():
    def groups(group, y):
        numpyro.sample("y", dist.Normal(jnp.array([0.0, 1.0])[group]), obs=y)

    result = bo.compare({"only": groups}, {"group": [0, 1], "y": [0.1, 0.9]})
    with pytest.raises(bo.ModelError, match="index 2 in an array of 2"):
        result.predict({"group": [2]})
    again = pickle.loads(pickle.dumps(result))
    assert again.probability == result.probability
    with pytest.raises(bo.NotApplicableError, match="could not be pickled"):
        again.predict()


@given(st.lists(st.tuples(st.floats(-20, 20), st.floats(0.1, 1)), min_size=3, max_size=6))
def test_inclusion_is_the_change_in_odds(models):
    log_z, prior = np.array(models).T
    prior /= prior.sum()
    evidence = {k: bo.Evidence(value - 5000, 0.01, "test") for k, value in enumerate(log_z)}
    result = bo.Comparison(evidence, dict(enumerate(prior)))
    mass = np.exp(log_z) * prior
    truth = mass[:2].sum() / mass[2:].sum() / (prior[:2].sum() / prior[2:].sum())
    factor = result.inclusion([0, 1], "group")
    assert factor.value == pytest.approx(truth)
    assert result.inclusion(range(2, len(models))).log == pytest.approx(-factor.log)
    slopes = np.concatenate([side / side.sum() for side in (mass[:2], mass[2:])])
    assert factor.se == pytest.approx(0.01 * np.linalg.norm(slopes))


def test_the_interval_of_counts_is_the_heaviest_of_the_shortest():
    draws = np.repeat([0, 1, 2, 3], [10, 480, 480, 30])
    assert bo.Summary(((1.0, np.repeat([0, 1, 2], [20, 940, 40])),), 1, 0).hdi == (1, 2)
    assert bo.Summary(((1.0, draws),), 1, 0).hdi == (1, 2)
