"""Surfaces, training, sequences and bounds of plain NumPyro models."""

import os
import subprocess
import sys
from functools import partial

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from helpers import coin
from numpyro.contrib.control_flow import scan
from problems import centred, eight_schools
from scipy import integrate, stats
from scipy.special import logsumexp

import bayesodds as bo
from bayesodds.families import BetaBernoulli
from bayesodds.frontends.binding import bind
from bayesodds.frontends.numpyro.parametric_density import trace_parametric_density
from bayesodds.numerics.scope import computing
from bayesodds.sensitivity import certify, numerical

Y = np.repeat([1, 0, 1, 0], [6, 4, 59, 31])
COINS = {"fair": partial(coin, a=500, b=500), "free": partial(coin, a=1, b=1)}
FAMILIES = {"fair": BetaBernoulli(500, 500), "free": BetaBernoulli()}
TO_HALDANE = {"free.a=free.b": np.geomspace(0.01, 1, 12)}
SAMPLE = np.array([2.1, 3.4, 2.9, 3.8, 2.5])


def assert_covers(surface, truth):
    misses = np.abs(surface["log_z"].values - np.asarray(truth))
    assert surface["reliable"].all()
    assert surface["se"].max() <= 0.01
    assert (misses <= 4.5 * surface["se"].values + 1e-8).all(), misses.max()
    return (misses <= 1.96 * surface["se"].values).mean()


@pytest.mark.parametrize("training", [None, range(10), 0.1], ids=["none", "rows", "fraction"])
def test_plain_coins_agree_with_the_families(training):
    truth = bo.sweep(FAMILIES, {"successes": Y}, TO_HALDANE, training=training)
    assert_covers(bo.sweep(COINS, {"y": Y}, TO_HALDANE, training=training), truth["log_z"])


@pytest.mark.parametrize("training", [np.arange(100) < 10, {"y": Y[:10]}], ids=["mask", "data"])
def test_an_informed_comparison(training):
    factor = bo.compare(COINS, {"y": Y}, training=training).bayes_factor("fair", "free")
    assert abs(factor.log - np.log(0.05570508895)) <= 4 * factor.se


def test_training_counts_must_be_part_of_the_data():
    def binomial(k, n):
        numpyro.sample("k", dist.Binomial(n, 0.5), obs=k)

    with pytest.raises(bo.InputError, match="6 successes and 94 failures, are not a part"):
        bo.compare({"m": binomial}, {"k": 65, "n": 100}, training={"k": 6})


def test_another_process_finds_what_was_stored(tmp_path):
    models = {"free": COINS["free"]}
    first = bo.sweep(models, {"y": Y}, TO_HALDANE, store=tmp_path)
    script = (
        "import sys, numpy, bayesodds, quiet; from test_reweighted_surfaces import *; "
        "found = bo.sweep({'free': COINS['free']}, {'y': Y}, TO_HALDANE, store=sys.argv[1], "
        "progress=print); print(found['log_z'].sum().item())"
    )
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    command = [sys.executable, "-c", script, tmp_path]
    said = subprocess.run(
        command, env=environment, capture_output=True, text=True, check=True
    ).stdout
    assert said == f"free: 12 of 12 cells are stored already\n{first['log_z'].sum().item()}\n"


def test_sequences_and_splits():
    for call in (bo.sequential, partial(bo.random_splits, size=10, splits=30)):
        assert_covers(call(COINS, {"y": Y}), call(FAMILIES, {"successes": Y})["log_z"])


@pytest.mark.quick
def test_bounds_of_a_plain_model():
    within = {"free.a=free.b": (0.01, 100)}
    found, truth = bo.bounds(COINS, {"y": Y}, within), bo.bounds(FAMILIES, {"successes": Y}, within)
    assert found.least.factor.log == pytest.approx(truth.least.factor.log, abs=1e-3)
    assert found.greatest.at == truth.greatest.at
    misses = np.abs(found.crossings["free.a=free.b"] - truth.crossings["free.a=free.b"])
    assert (misses <= 4 * found.crossings["se"]).all()


def test_the_likelihood_is_not_evaluated_again_for_a_prior():
    with computing():
        bound = bind(centred, eight_schools(centred).data)
        assert sum(trace_parametric_density(bound, ["scale"])[1].moving) == 1


def mean_of(y, scale=1.0, noise=1.0):
    """Non-centred, so that both hyperparameters enter the likelihood."""
    numpyro.sample("y", dist.Normal(scale * numpyro.sample("z", dist.Normal()), noise), obs=y)


def mean_log_z(scale, noise):
    return stats.multivariate_normal(cov=noise**2 * np.eye(5) + scale**2).logpdf(SAMPLE)


@pytest.mark.parametrize("method", ["grid", "reweight"])
def test_hyperparameters_in_the_likelihood(method):
    scales, noises = np.geomspace(0.1, 30, 12), np.geomspace(0.3, 3, 8)
    surface = bo.sweep(
        {"m": mean_of}, {"y": SAMPLE}, {"scale": scales, "noise": noises}, method=method
    )
    assert_covers(surface, [[mean_log_z(scale, noise) for noise in noises] for scale in scales])


def test_a_support_that_moves():
    def model(y, high=1.0):
        numpyro.sample("y", dist.Normal(numpyro.sample("mean", dist.Uniform(0, high))), obs=y)

    def likelihood(mean):
        return stats.norm.pdf(SAMPLE, mean).prod()

    highs = np.geomspace(0.5, 500, 40)
    truth = [np.log(integrate.quad(likelihood, 0, min(h, 9), epsabs=0)[0] / h) for h in highs]
    assert_covers(bo.sweep({"m": model}, {"y": SAMPLE}, {"high": highs}), truth)


def test_a_mode_that_matters_only_inside_the_range():
    def model(y, t=0.0):
        far = 1e-3 * jnp.exp(-60 + 70 * 4 * t * (1 - t)) * jnp.exp(-(((t - 0.25) / 0.2) ** 8) * 9)
        weights = dist.Categorical(jnp.stack([1 / (1 + far), far / (1 + far)]))
        mean = numpyro.sample(
            "mean", dist.MixtureSameFamily(weights, dist.Normal(jnp.array([-2.0, 2.0]), 0.05))
        )
        numpyro.sample("y", dist.Normal(mean), obs=y)

    t = np.linspace(0, 1, 41)
    far = 1e-3 * np.exp(-60 + 280 * t * (1 - t) - ((t - 0.25) / 0.2) ** 8 * 9)
    near, distant = (
        stats.multivariate_normal([m] * 5, np.eye(5) + 0.0025).pdf(SAMPLE) for m in (-2, 2)
    )
    truth = np.log((near + far * distant) / (1 + far))
    assert_covers(bo.sweep({"m": model}, {"y": SAMPLE}, {"t": t}), truth)


@pytest.mark.parametrize(
    ("method", "ends"),
    [("grid", (0.1, 100)), ("reweight", (0.1, 100)), ("auto", (0.01, 1)), ("auto", (0.03, 3000))],
)
def test_a_prior_that_conflicts_with_the_data(method, ends):
    """As the mean's prior narrows, the posterior jumps to a mean of 0 and a large spread."""

    def model(y, scale=1.0):
        mean = numpyro.sample("mean", dist.Normal(0, scale))
        numpyro.sample("y", dist.Normal(mean, numpyro.sample("sd", dist.HalfCauchy(10.0))), obs=y)

    y, scales = stats.norm.ppf(np.linspace(0.01, 0.99, 66), 26, 11), np.geomspace(*ends, 50)
    log_sd, width = np.linspace(0, 6, 3001, retstep=True)
    sd = np.exp(log_sd)
    within = (
        stats.norm.logpdf(y[:, None], y.mean(), sd).sum(axis=0) + np.log(2 * np.pi * sd**2 / 66) / 2
    )
    between = stats.norm.logpdf(y.mean(), 0, np.sqrt(sd**2 / 66 + scales[:, None] ** 2))
    truth = logsumexp(
        within + between + stats.halfcauchy.logpdf(sd, 0, 10) + log_sd, axis=1, b=width
    )
    assert_covers(bo.sweep({"m": model}, {"y": y}, {"scale": scales}, method=method), truth)


def test_bounds_where_the_posterior_moves_fast():
    def model(y, scale=1.0):
        means = scale * numpyro.sample("z", dist.Normal().expand([20]))
        numpyro.sample("y", dist.Normal(means, 0.01), obs=y)

    def null(y):
        numpyro.sample("y", dist.Normal(), obs=y)

    y = np.linspace(-3, 3, 20)
    found = bo.bounds({"free": model, "null": null}, {"y": y}, {"scale": (0.5, 50)})
    for end, spread in ((found.least, np.hypot(50, 0.01)), (found.greatest, y.std())):
        truth = min if end is found.least else max
        logs = [
            (stats.norm.logpdf(y, 0, s) - stats.norm.logpdf(y)).sum()
            for s in (spread, np.hypot(0.5, 0.01))
        ]
        assert end.factor.log == pytest.approx(truth(logs), abs=0.01)


def test_a_hidden_chain_with_a_tempered_likelihood():
    def chain(y, reverse=False):
        def step(state, outcome):
            state = numpyro.sample("state", dist.Bernoulli(0.2 + 0.6 * state))
            numpyro.sample("y", dist.Normal(3.0 * state), obs=outcome)
            return state, None

        scan(step, 0, y, reverse=reverse)

    def log_z(power):
        mass = np.array([1.0, 0.0])
        for outcome in SAMPLE:
            mass = mass @ [[0.8, 0.2], [0.2, 0.8]] * stats.norm.pdf(outcome, [0, 3]) ** power
        return np.log(mass.sum())

    found = bo.compare({"m": chain}, {"y": SAMPLE}, training=0.3).evidence["m"]
    assert found.log_z == pytest.approx(log_z(1) - log_z(0.3))
    backwards = bo.evidence(partial(chain, reverse=True), {"y": SAMPLE[::-1]})
    assert backwards.log_z == pytest.approx(log_z(1))
    with pytest.raises(bo.InputError, match="reversed scan"):
        bo.compare({"m": partial(chain, reverse=True)}, {"y": SAMPLE}, training=[0])


def test_a_store_notices_a_change_that_the_first_cell_does_not_see(tmp_path):
    def model(y, robust=0):
        numpyro.sample("y", dist.StudentT(dfs[-1]) if robust else dist.Normal(), obs=y)

    dfs = []
    for df in (3.0, 30.0):
        dfs.append(df)
        surface = bo.sweep({"m": model}, {"y": SAMPLE}, {"robust": [0, 1]}, store=tmp_path)
        assert surface["log_z"][0, 1] == pytest.approx(stats.t.logpdf(SAMPLE, df).sum())


def test_models_without_parameters_and_plain_python_values():
    def fixed(y, centre=0.0):
        numpyro.sample("y", dist.Normal(centre), obs=y)

    def with_numpy(y, centre=0.0):
        fixed(y, float(centre))

    surface = bo.sweep({"a": fixed, "b": with_numpy}, {"y": SAMPLE}, {"centre": [1.0, 3.0]})
    assert_covers(surface, [stats.norm.logpdf(SAMPLE, centre).sum() for centre in (1, 3)])
    with pytest.raises(bo.InputError, match="compiled 300 times"):
        bo.sweep({"b": with_numpy}, {"y": SAMPLE}, {"centre": np.arange(300.0)})


def test_a_cell_that_fails_is_blank(monkeypatch):
    honest = numerical.estimate

    def failing(problem, request):
        found = honest(problem, request)
        return (
            found if found.log_z > -12 else bo.Evidence(found.log_z, 1.0, "test", failures=("no",))
        )

    monkeypatch.setattr(numerical, "estimate", failing)
    for kind in ("grid_anchor", "sampled_anchor"):
        monkeypatch.setattr(certify, kind, lambda problem: None)
    scales = np.geomspace(0.1, 10, 8)
    arguments = {"a": mean_of, "b": mean_of}, {"y": SAMPLE}, {"a.scale": scales, "b.scale": [3.0]}
    surface = bo.sweep(*arguments).isel({"b.scale": 0})
    good = np.array([mean_log_z(scale, 1) > -12 for scale in scales])
    assert np.array_equal(surface["reliable"][0], good)
    for name in ("log_z", "se", "log_bf", "probability"):
        assert np.array_equal(surface[name][0].notnull(), good)
    with pytest.raises(bo.UnreliableError, match=r"Model 'a': At scale = 0\.1"):
        bo.sweep(*arguments, on_failure="raise")


def test_swapping_the_models_inverts_the_surface():
    models = {"a": mean_of, "b": partial(mean_of, noise=2.0)}
    one, other = (
        bo.sweep(
            m,
            {"y": SAMPLE},
            {"scale": np.geomspace(1, 3, 8), "a.noise": [1], "b.noise": [2]},
            method="reweight",
        )
        for m in (models, dict(reversed(models.items())))
    )
    assert np.array_equal(one["log_bf"], -other["log_bf"].values)
    chance, slope = one["probability"].values, one["log_bf_se"].values[0]
    np.testing.assert_allclose(one["probability_se"], [chance.prod(axis=0) * slope] * 2)


@pytest.mark.parametrize(
    ("over", "options", "message"),
    [
        ({"scale": [1.0], "noise": [-1.0, 1.0]}, {}, "noise = -1: Site 'y' has an invalid"),
        ({"y": [1.0]}, {}, "names an array of data"),
        ({"scale": [1.0]}, {"training": {"y": [2.1, 9.0]}}, "not rows of the data"),
        ({"scale": [1.0]}, {"training": [7]}, "from 0 to 4"),
        ({"scale": [1.0]}, {"method": "exact"}, "cannot make a surface"),
    ],
)
def test_refusals_come_before_any_work(over, options, message):
    told = []
    with pytest.raises(bo.BayesOddsError, match=message):
        bo.sweep({"m": mean_of}, {"y": SAMPLE}, over, progress=told.append, **options)
    assert not told


def test_terms_that_depend_on_one_axis_each_are_tabulated():
    def model(y, first=1.0, second=1.0):
        a = numpyro.sample("a", dist.Normal(0, first).expand([9]))
        b = numpyro.sample("b", dist.Normal(0, second))
        numpyro.sample("y", dist.Normal(jnp.append(a, b)), obs=y)

    y, scales = np.linspace(-1.5, 2, 10), np.geomspace(1, 3, 12)
    surface = bo.sweep({"m": model}, {"y": y}, {"first": scales, "second": scales[::-1]})
    each = stats.norm.logpdf(y, 0, np.hypot(1, scales)[:, None])
    truth = each[:, :9].sum(axis=1)[:, None] + each[::-1, 9]
    assert (np.abs(surface["log_z"][0] - truth) < 4 * surface["se"][0]).all()
