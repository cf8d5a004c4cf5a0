"""`evidences`: many data sets through one model."""

import many
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from hard.modes import far_log_z, far_model
from hypothesis import given
from hypothesis import strategies as st
from scipy import integrate, special, stats
from scoring import Coverage

import bayesodds as bo

RNG = np.random.default_rng(0)
COUNTS = RNG.poisson(3, (12, 20))


@pytest.mark.parametrize(
    "name", [pytest.param("Poisson, 1", marks=pytest.mark.quick), "regression, 5"]
)
def test_error_bars_cover(name):
    study = many.studies(200)[name]
    found = study.together()
    assert found.reliable.all()
    assert np.mean(found.method == "stacked") > 0.9
    assert found.se.max() <= 0.01
    misses = found.log_z - [study.truth(y=y, **study.shared) for y in study.ys]
    score = Coverage.of(misses, found.se)
    assert score.covered >= 0.9
    assert score.worst < 4
    # Errors that all data sets shared would not average out.
    assert abs(np.mean(misses / found.se)) < 4 / np.sqrt(len(misses))


def test_a_smaller_target_is_met():
    found = bo.evidences(many.counts, each={"y": COUNTS}, target_se=1e-4)
    assert found.se.max() <= 1e-4
    assert (np.abs(found.log_z - [*map(many.counts_log_z, COUNTS)]) < 4 * found.se).all()


def test_a_narrow_second_mode_in_one_data_set_is_counted():
    def model(y):
        numpyro.sample("y", dist.Cauchy(numpyro.sample("at", dist.Normal(0, 10)), 0.1), obs=y)

    ys = np.linspace(-0.02, 0.02, 8) + np.linspace(-1, 1, 10)[:, None]
    ys[5, 4:] += 12

    def truth(y):
        at = np.linspace(-30, 30, 60_001)
        logs = stats.cauchy.logpdf(y, at[:, None], 0.1).sum(axis=1) + stats.norm.logpdf(at, 0, 10)
        return np.log(integrate.simpson(np.exp(logs), x=at))

    found = bo.evidences(model, each={"y": ys})
    assert (np.abs(found.log_z - [*map(truth, ys)]) < 4 * found.se).all()
    assert "stacked" not in found.method


def test_data_sets_far_from_the_prior():
    x, rng = np.ones((10, 1)), np.random.default_rng(1)
    # The audit takes the least Z, which is the last one's and has no second mode.
    ys = rng.normal([*rng.normal(size=(20, 1)), [9], [0]], [[1]] * 20 + [[0.05], [100]], (22, 10))
    found = bo.evidences(far_model, {"x": x}, each={"y": ys})
    assert (np.abs(found.log_z - [far_log_z(x, y) for y in ys]) < 4 * found.se).all()


def test_a_faulty_data_set_is_named():
    faulty = COUNTS.copy()
    faulty[7, 3] = -1
    with pytest.raises(bo.ModelError, match=r"Data set 7: .*outside the support"):
        bo.evidences(many.counts, each={"y": faulty})

    def grouped(y, group):
        rate = numpyro.sample("rate", dist.LogNormal().expand([2]))
        numpyro.sample("y", dist.Poisson(rate[group]), obs=y)

    groups = np.tile(np.arange(20) % 2, (12, 1))
    groups[9] += 1
    with pytest.raises(bo.ModelError, match=r"Data set 9: .*index 2 in an array of 2"):
        bo.evidences(grouped, each={"y": COUNTS, "group": groups})


@given(st.lists(st.tuples(st.integers(0, 50), st.integers(0, 50)), min_size=1, max_size=9))
def test_families_are_exact(pairs):
    heads, tails = np.transpose(pairs)
    each = {"successes": heads, "trials": heads + tails}
    found = bo.evidences(bo.families.BetaBernoulli(2, 3), each=each)
    truth = special.betaln(2 + heads, 3 + tails) - special.betaln(2, 3)
    np.testing.assert_allclose(found.log_z, truth, atol=1e-10)


@pytest.mark.parametrize(
    ("data", "each", "message"),
    [
        ({}, {"y": [[1, 2], [3]]}, "differ in the shape"),
        ({}, {"y": [*np.ma.masked_equal(COUNTS, 3)]}, "masked array"),
        ({}, [COUNTS], "must be a dict"),
        ({"y": COUNTS[0]}, {"y": COUNTS}, "both data and each"),
        ({}, {"y": COUNTS, "x": COUNTS[:2]}, "one number of rows"),
        ({}, {"y": COUNTS[:0]}, "one number of rows"),
        ({}, {"z": COUNTS}, "no data named 'z'"),
    ],
)
def test_refusals(data, each, message):
    with pytest.raises(bo.InputError, match=message):
        bo.evidences(many.counts, data, each=each)


def test_a_model_without_parameters_is_evaluated_for_all_sets_at_once():
    def null(y):
        numpyro.sample("y", dist.Poisson(2.0), obs=y)

    ys, heard = np.random.default_rng(0).poisson(2.0, (200, 5)) * 1.0, []
    found = bo.evidences(null, each={"y": ys}, progress=heard.append)
    assert found.log_z == pytest.approx(stats.poisson.logpmf(ys, 2.0).sum(axis=1), abs=1e-10)
    assert sum("on its own" in text and "still" not in text for text in heard) == 1
    ys[7, 0] = 0.5
    with pytest.raises(bo.ModelError, match="Data set 7"):
        bo.evidences(null, each={"y": ys})
