"""Plain likelihoods through each door, loose targets, and given draws that fall just short."""

import jax.numpy as jnp
import likelihoods
import numpy as np
import numpyro.distributions as dist
import pandas as pd
import pytest
from helpers import assert_right, run, stored
from numpyro import sample
from scipy import special, stats

import bayesodds as bo

Y = np.array([0.3, 1.9, 1.1, 0.8, 1.6, -0.2])


def normal(mean, y, noise=1.0):
    return -(((y - mean) / noise) ** 2 + np.log(2 * np.pi * noise**2)).sum() / 2


def log_z(scale, noise=1.0):
    return stats.multivariate_normal(cov=noise**2 * np.eye(len(Y)) + scale**2).logpdf(Y)


@pytest.mark.parametrize("name", ["three_modes", "counts"])
def test_known_evidence(name):
    problem = likelihoods.PROBLEMS[name]()
    found, se = likelihoods.by_bayesodds(problem, problem.log_likelihood, 1)
    assert abs(found - problem.log_z) < 4 * se < 0.04


def test_several_processes_give_the_same_result():
    one, two = (
        bo.evidence(bo.from_likelihood(normal, {"mean": dist.Normal()}, processes=n), {"y": Y})
        for n in (1, 2)
    )
    assert_right(two, log_z(1.0))
    assert one.log_z == two.log_z


def test_a_sweep_over_the_prior_and_over_the_functions_own_argument():
    model = bo.from_likelihood(normal, lambda scale=1.0: {"mean": dist.Normal(0, scale)})
    over = {"scale": [0.5, 1.0, 4.0], "noise": [0.7, 1.5]}
    surface = bo.sweep({"only": model}, {"y": Y}, over=over).sel(model="only")
    truth = [[log_z(scale, noise) for noise in over["noise"]] for scale in over["scale"]]
    misses = np.abs(surface.log_z.transpose("scale", "noise") - np.array(truth))
    assert (misses < 4 * surface.se + 1e-5).all()


MODELS = """
import numpy as np, numpyro.distributions as dist, bayesodds as bo

def wave(phase):
    return 30 * np.cos(phase - 0.05)

turning = bo.from_likelihood(wave, {"phase": dist.Uniform(0, 2 * np.pi)})
draws = {"x": np.random.default_rng(0).normal(size=2000)}
drawn = bo.from_draws(draws, lambda x: -x * x / 2, vectorised=True)
"""
CONFIG = """
time_limit = 600
[models.turning]
function = "m.py:turning"
periodic = ["phase"]
starts = [{ phase = 0.1 }]
[models.drawn]
function = "m.py:drawn"
"""


def test_a_config_with_its_report(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "m.py").write_text(MODELS)
    ran = run(CONFIG, "--out", "run")
    assert ran.exit_code == 0, ran.stderr
    models = stored("run")["models"]
    truths = {"turning": 30 + np.log(special.i0e(30)), "drawn": np.log(2 * np.pi) / 2}
    for name, truth in truths.items():
        assert abs(models[name]["log_z"] - truth) < 4 * models[name]["se"]
    assert len(models["turning"]["modes"]) == 1
    assert {path.name for path in tmp_path.iterdir()} <= {"m.py", "c.toml", "run", "__pycache__"}


def test_draws_of_another_density_are_refused():
    draws = {"x": np.random.default_rng(0).normal(0, 1.5, size=4000)}
    with pytest.raises(bo.UnreliableError, match="do not follow"):
        bo.evidence(bo.from_draws(draws, lambda x: -x * x / 2, vectorised=True))


def skewed(y):
    sample("y", dist.Poisson(sample("rate", dist.Gamma(1.0, 1.0).expand([len(y)]))), obs=y)


COUNTS = np.array([0, 1, 0, 2, 5, 0, 1, 3])
COUNTS_LOG_Z = stats.nbinom.logpmf(COUNTS, 1, 0.5).sum()


def test_draws_that_fall_short_need_no_new_chains():
    draws, heard = np.random.default_rng(0).gamma(COUNTS + 1, 0.5, (2, 200, 8)), []
    found = bo.evidence(
        skewed, {"y": COUNTS}, posterior={"rate": draws}, target_se=0.0005, progress=heard.append
    )
    assert_right(found, COUNTS_LOG_Z, 0.0005)
    assert "given draws alone" in found.attempts[0]
    assert not any("warming up" in text for text in heard)


@pytest.mark.parametrize("method", ["bridge", "smc"])
def test_a_loose_target_keeps_its_coverage(method):
    found = [
        bo.evidence(skewed, {"y": COUNTS}, method=method, target_se=0.5, seed=s) for s in range(12)
    ]
    scores = np.abs([(one.log_z - COUNTS_LOG_Z) / one.se for one in found])
    assert np.mean(scores < 1.96) >= 0.8
    assert scores.max() < 4


def test_the_empty_middle_of_two_shells_is_not_listed_as_a_mode():
    def shells(x):
        centre = np.array([3.5, 0, 0, 0, 0])
        each = [stats.norm.logpdf(np.linalg.norm(x - c, axis=1), 2, 0.1) for c in (centre, -centre)]
        return np.logaddexp(*each)

    model = bo.from_likelihood(shells, {"x": dist.Uniform(-6, 6).expand([5])}, vectorised=True)
    found = bo.evidence(model, target_se=0.1)
    assert_right(found, np.log(2 * 8 * np.pi**2 / 3 * stats.norm(2, 0.1).moment(4) / 12**5), 0.1)
    assert all(shells(mode.place["x"][None]) > -5 for mode in found.modes)


@pytest.mark.parametrize("xp", [np, jnp])
def test_a_function_that_fails_within_a_posterior_far_from_the_prior_is_refused(xp):
    def fails(mean, y):
        return -xp.sum((y - mean) ** 2) / 2 + 0 * xp.sqrt(6.2 - mean)

    with pytest.raises(bo.ModelError, match=r"returns nan at mean = 6\.2"):
        bo.evidence(bo.from_likelihood(fails, {"mean": dist.Normal()}), {"y": Y + 6})


def test_a_forgotten_bound_is_refused():
    draws = {"x": stats.truncnorm.rvs(-2, np.inf, 2, size=4000, random_state=0)}

    def model(bounds):
        return bo.from_draws(draws, lambda x: stats.norm.logpdf(x, 2), bounds, vectorised=True)

    with pytest.raises(bo.UnreliableError, match=r"bound were missing|do not follow"):
        bo.evidence(model(None))
    assert_right(bo.evidence(model({"x": (0, None)})), stats.norm.logcdf(2))


def test_a_store_sees_a_change_that_only_the_posterior_shows(tmp_path):
    gain = [20.0]

    def line(x):
        return np.logaddexp(0, gain[0] - ((x - 6562) / 0.05) ** 2 / 2)

    model = bo.from_likelihood(line, {"x": dist.Uniform(3000, 9000)}, vectorised=True)
    for gain[0], stored_already in ((20.0, False), (25.0, False), (20.0, True)):
        heard, starts = [], {"m": [{"x": 6562.0}]}
        result = bo.compare({"m": model}, starts=starts, store=tmp_path, progress=heard.append)
        truth = np.log1p(np.exp(gain[0]) * 0.05 * np.sqrt(2 * np.pi) / 6000)
        assert_right(result.evidence["m"], truth)
        assert any("from the store" in text for text in heard) == stored_already


def test_a_series_keeps_its_index_and_a_model_from_draws_does_not_predict():
    def paired(mean, before, after):
        return normal(mean, (after - before).to_numpy())

    before = pd.Series(np.arange(6.0))
    data = {"before": before, "after": (before + Y)[::-1]}
    assert_right(bo.evidence(bo.from_likelihood(paired, {"mean": dist.Normal()}), data), log_z(1.0))
    draws = {"x": np.random.default_rng(0).normal(size=2000)}
    model = bo.from_draws(draws, lambda x, y: -((x - y) ** 2) / 2, vectorised=True)
    with pytest.raises(bo.NotApplicableError, match="no prior apart"):
        bo.compare({"m": model}, {"y": 0.0}).predictive_density({"y": 1.0})


def test_draws_that_show_a_wrong_density_are_not_set_aside():
    draws = {"x": np.random.default_rng(1).normal(Y.sum() / 7, 7**-0.5, 1000)}
    wrong = bo.from_draws(draws, lambda x: -((x - Y.mean()) ** 2) * 3, vectorised=True)
    with pytest.raises(bo.UnreliableError, match="do not follow"):
        bo.evidence(wrong)
