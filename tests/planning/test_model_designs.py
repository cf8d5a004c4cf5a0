"""Designs of NumPyro models and of users' simulators, against closed forms."""

from functools import partial

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from scipy import stats

import bayesodds as bo
from bayesodds.numerics.scope import computing
from bayesodds.planning.generator import Generator


def mean(x, y=None, scale=1.0):
    b = numpyro.sample("b", dist.Normal(0, scale))
    numpyro.sample("obs", dist.Normal(b * x, 1), obs=y)


def ones(n):
    return {"x": np.ones(n)}


def assert_near(plan, truth, expected):
    found, se = (plan[key].sel(truth=truth).squeeze().values for key in ("chance", "chance_se"))
    assert np.all(np.abs(found - expected) <= 4 * se), (found, expected)


def test_a_design_of_models_agrees_with_its_closed_form():
    n, models = 24, {"narrow": partial(mean, scale=0.1), "wide": mean}
    plan = bo.design(models, n, data=ones, truth={"wide": {"b": 0.4}}, bound=3, runs=200)
    wide, narrow = 1 + 1 / n, 0.01 + 1 / n  # the sample mean's variance under each
    edges = np.sqrt(np.log(wide / narrow * np.array([1 / 9, 9])) / (1 / narrow - 1 / wide))
    for truth, b, spread in (("wide", 0.4, n**-0.5), ("narrow", 0, narrow**0.5)):
        low, high = stats.foldnorm(b / spread, scale=spread).cdf(edges)
        assert_near(plan, truth, [low, 1 - high, high - low, 0])
    assert "b is 0.4" in plan.summary


def drawn(model, truth, data, looks, runs=4000):
    with computing():
        generator = Generator("m", model, truth, data)
        at_look = generator.draw(np.array(looks), runs, np.random.default_rng(0))
        return [at_look(look)["y"] for look in range(len(looks))]


def subjects(subject, y):
    b, sd = numpyro.sample("b", dist.Normal()), numpyro.sample("sd", dist.HalfNormal())
    u = numpyro.sample("u", dist.Normal(0, sd).expand([len(subject) // 2]))
    numpyro.sample("y", dist.Normal(b + u[subject], 1), obs=y)


def pairs(n):
    return {"subject": np.arange(2 * n) // 2}


def test_later_looks_add_rows_to_the_same_data():
    truth = {"b": dist.Normal(3, 2), "sd": 0.5}
    first, last = drawn(subjects, truth, pairs, [1, 2])
    assert np.array_equal(first, last[:, :2])
    assert last.mean() == pytest.approx(3, abs=0.15)
    assert np.var(last[:, 0] - last[:, 2]) == pytest.approx(2.5, rel=0.1)
    assert np.var(last[:, 0]) == pytest.approx(5.25, rel=0.1)
    with pytest.raises(bo.InputError, match="only add rows at the end"):
        drawn(subjects, truth, lambda n: {"subject": np.arange(2 * n) % n}, [1, 2])


def test_a_pilot_lends_its_globals_and_not_its_subjects():
    b = np.arange(100.0) * 100
    draws = {"b": b, "sd": 1e-3 * b + 1, "u": np.full((100, 2), 40.0)}
    pilot = bo.Evidence(0.0, 0.0, "", draws={site: v[None] for site, v in draws.items()})
    (y,) = drawn(subjects, pilot, pairs, [2])
    b = y.mean(axis=1, keepdims=True).round(-2)
    scores = (y - b) / np.hypot(1e-3 * b + 1, 1)
    assert (scores.mean(), scores.std()) == pytest.approx((0, 1), abs=0.05)


def scaled_by_the_data(y):
    b = numpyro.sample("b", dist.Normal(0, 1 + jnp.std(y)))
    numpyro.sample("y", dist.Normal(b, 1), obs=y)


def transformed(y):
    numpyro.sample("y", dist.Normal(numpyro.sample("b", dist.Normal())), obs=jnp.log1p(y))


def reweighted(y):
    numpyro.factor("positive", 3 * (b := numpyro.sample("b", dist.Normal())))
    numpyro.sample("y", dist.Normal(b), obs=y)


def improper(y):
    b = numpyro.sample("b", dist.ImproperUniform(dist.constraints.real, (), ()))
    numpyro.sample("y", dist.Normal(b), obs=y)


def switched(y):
    numpyro.sample("y", dist.Normal(numpyro.sample("on", dist.Bernoulli(0.5))), obs=y)


@pytest.mark.parametrize(
    ("model", "truth", "message"),
    [
        (scaled_by_the_data, {}, "depends on the values of the outcome"),
        (transformed, {}, "does not observe one whole argument"),
        (reweighted, {}, "reweights parameters"),
        (switched, {"on": 0.5}, "whole numbers"),
        (improper, {}, "give its value in truth"),
        (improper, {"bb": 1}, "Did you mean 'b'"),
        (improper, {"b": [1, 2]}, "has shape"),
    ],
)
def test_a_model_that_cannot_be_simulated_as_written_is_refused(model, truth, message):
    with pytest.raises(bo.BayesOddsError, match=message):
        drawn(model, truth, lambda n: {"y": np.zeros(n)}, [3])


def two_samples(n, rng, effect=0.0, broken=0.0):
    x, y = rng.normal(size=(2, n)) * (rng.random() >= broken)
    return {"x": x + effect, "y": y}


def test_any_test_takes_simulators_and_counts_its_refusals():
    truth = {"alternative": partial(two_samples, effect=1.0, broken=0.3)}
    plan = bo.design(bo.ttest, 12, truth=truth, bound=3, runs=250, alternative="greater")
    exact = bo.design("ttest", 12, effect=1.0, bound=3, alternative="greater")["chance"][0, :, 0]
    assert_near(plan, "alternative", 0.7 * exact.values + [0, 0, 0, 0.3])
    assert plan["chance"].sum() == pytest.approx(1)
    assert "no reliable Bayes factor" in plan.summary


def test_each_size_and_truth_keeps_its_own_place():
    models = {"low": bo.families.PointBernoulli(0.3), "high": bo.families.PointBernoulli(0.6)}

    def flips(n, rng, rate):
        return {"successes": rng.binomial(n, rate), "trials": n}

    truth = {name: partial(flips, rate=model.theta) for name, model in models.items()}
    plan, exact = (bo.design(models, [4, 12, 40], truth=t, runs=200) for t in (truth, None))
    assert (abs(plan["chance"] - exact["chance"]) <= 4 * plan["chance_se"]).all()


def test_a_model_that_refuses_some_data_sets_loses_only_those():
    seen = []

    def simulate(n, rng):
        seen.append(rng.random() < 0.2)
        return {"successes": n + seen[-1] - (not seen[-1]) * rng.integers(2), "trials": n}

    models = {"fair": bo.families.PointBernoulli(), "free": bo.families.BetaBernoulli()}
    plan = bo.design(models, 30, truth={"free": simulate, "fair": simulate}, runs=40, seed=1)
    for row, bad in zip(plan["chance"].values[..., 0], np.reshape(seen, (2, 40)), strict=True):
        assert row == pytest.approx([0, 1 - bad.mean(), 0, bad.mean()])


def test_a_stopped_study_carries_on_to_the_same_result(tmp_path):
    call = partial(bo.design, "ttest", range(5, 12), effect=0.5, sequential=True, runs=25_000)

    def stop(text):
        if text.startswith("2 of"):
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        call(store=tmp_path, progress=stop)
    told = []
    assert call(store=tmp_path, progress=told.append).identical(call())
    assert told[0] == "2 of 6 blocks of runs are stored already"
    assert len(told) == 5
    for change in ({"bound": 3}, {"seed": 1}, {"effect": 0.6}, {"paired": True}):
        assert call(store=tmp_path, **change).identical(call(**change))
