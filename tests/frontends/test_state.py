"""What a result depends on besides its arguments: globals, stores, threads and forks."""

import multiprocessing
import pickle
import warnings
from concurrent.futures import ThreadPoolExecutor

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
import pytest
from helpers import COUNTS, TAILS, assert_right
from numpyro import plate, sample
from scipy import stats

import bayesodds as bo
from bayesodds.numerics import compiling
from bayesodds.targets import fingerprint

Y, SETTINGS = np.array([0.3, 1.2, 2.1, 0.8]), {"scale": 1.0}
FAMILY = bo.families.BetaBernoulli(3.5, 8.5)


def reads_a_global(y):
    sample("y", dist.Normal(sample("m", dist.Normal(0, SETTINGS["scale"])), 1.0), obs=y)


def test_a_global_that_changes_after_the_fit(monkeypatch, tmp_path):
    result = bo.compare({"m": reads_a_global}, {"y": Y})
    copied, before = pickle.loads(pickle.dumps(result)), result.predict().mean
    monkeypatch.setitem(SETTINGS, "scale", 50.0)
    for one in (result, copied):
        with pytest.raises(bo.NotApplicableError, match="changed since it was fitted"):
            one.predict()
    bo.save_run(tmp_path / "run", result, figures=False)
    stored = bo.load_run(tmp_path / "run").comparison
    assert stored.prior_draws("m")["m"].std() == pytest.approx(1, abs=0.05)
    assert "search for modes" in stored.evidence["m"].checks == result.evidence["m"].checks
    monkeypatch.undo()
    assert copied.predict().mean == pytest.approx(before)


@pytest.mark.parametrize(
    "statistic",
    [
        lambda x: x.mean(),
        lambda x: x.max(),
        lambda x: x.min(),
        len,
        lambda x: jnp.bincount(x, length=9)[x],
    ],
)
def test_a_statistic_of_whole_number_predictors(statistic):
    def model(x, y):
        sample("y", dist.Normal(x - statistic(x), 1.0), obs=y)

    result = bo.compare({"m": model}, {"x": [3, 1, 2, 2], "y": Y})
    with pytest.raises(bo.InputError, match="from all the rows of"):
        result.predict({"x": [7, 8], "y": Y[:2]})


def test_masked_arrays_are_refused_unless_they_hide_nothing():
    outcomes = np.ma.masked_array([1] * 6 + [0] * 3, [False] * 9)
    assert_right(bo.evidence(FAMILY, {"successes": outcomes}), TAILS)
    outcomes[0] = np.ma.masked
    models = {"a": FAMILY, "b": bo.families.PointBernoulli()}
    for call in (
        lambda: bo.evidence(FAMILY, {"successes": outcomes}),
        lambda: bo.sequential(models, {"successes": outcomes}),
        lambda: bo.evidences(FAMILY, {"trials": 1}, each={"successes": outcomes}),
        lambda: bo.sweep(models, COUNTS, {"a.a": outcomes[:2]}),
    ):
        with pytest.raises(bo.InputError, match="masked array"):
            call()


def test_a_store_made_by_other_code_is_not_reused(monkeypatch, tmp_path):
    def files():
        bo.sweep({"m": FAMILY}, COUNTS, {"a": [1.0, 2.0]}, store=tmp_path)
        return len([*tmp_path.iterdir()])

    assert (files(), files()) == (1, 1)
    monkeypatch.setattr(fingerprint, "version", lambda package: "0")
    fingerprint._code.cache_clear()
    assert files() == 2
    monkeypatch.undo()
    fingerprint._code.cache_clear()


def test_each_cell_of_a_sweep_has_its_own_model(monkeypatch):
    def model(y, count):
        with plate("terms", count):
            sample("y", dist.Normal(sample("m", dist.Normal()).sum(), 1.0), obs=y[:count])

    from bayesodds.sensitivity import numerical

    seen, estimate = [], numerical.estimate

    def spy(problem, request):
        seen.append((problem.model.hyperparameters["count"], problem.layout.dim))
        return estimate(problem, request)

    monkeypatch.setattr(numerical, "estimate", spy)
    surface = bo.sweep({"m": model}, {"y": Y}, {"count": [1, 2]})
    assert seen == [(1, 1), (2, 2)]
    truth = [stats.multivariate_normal.logpdf(Y[:k], cov=k + np.eye(k)) for k in (1, 2)]
    np.testing.assert_allclose(surface["log_z"].values[0], truth, atol=1e-5)


@pytest.mark.quick
def test_old_programs_are_let_go_and_the_users_are_kept(monkeypatch, compiled):
    monkeypatch.setattr(compiling, "MAX_PROGRAMS", 3)
    monkeypatch.setattr(compiling, "_programs", {})
    ours, theirs = compiling.compiled("least")(lambda x: x + 1), jax.jit(lambda x: x - 1)
    theirs(np.ones(2))
    alive = len(jax.devices()[0].client.live_executables())
    for length in range(1, 12):
        ours(np.ones(length))
    assert len(jax.devices()[0].client.live_executables()) <= alive + 3
    compiled.clear()
    theirs(np.ones(2)), ours(np.ones(11))
    assert compiled == []


def test_calls_from_several_threads():
    def call(shift):
        return bo.evidence(reads_a_global, {"y": Y + shift})

    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(call, range(8)))
    for shift, result in enumerate(results):
        assert_right(result, stats.multivariate_normal.logpdf(Y + shift, cov=1 + np.eye(4)))


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="it cannot fork")
def test_a_forked_child_is_told_to_spawn():
    bo.evidence(FAMILY, COUNTS)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # JAX and Python both advise against forking
        pool = multiprocessing.get_context("fork").Pool(1)
    with pool, pytest.raises(bo.NotApplicableError, match="spawn"):
        pool.apply_async(bo.evidence, (FAMILY, COUNTS)).get(timeout=60)
