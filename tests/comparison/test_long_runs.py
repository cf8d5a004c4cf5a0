"""Time limits, progress, resuming, saved results, and what a user knows of the modes."""

import pickle
import time
from functools import partial

import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
import pytest
from helpers import COUNTS, FLIPS, HEADS, TAILS, assert_right, coin
from numpyro import factor, sample
from scipy import special, stats

import bayesodds as bo
from bayesodds.estimators.glossary import GLOSSARY
from bayesodds.numerics import interruptions, progress

Y = np.array([0.4, -1.2, 2.0])
COINS = {"tails": coin, "heads": partial(coin, a=8.5, b=3.5), "flat": partial(coin, a=1.0, b=1.0)}


def heavy(y, centre=0.0):
    sample("y", dist.Normal(sample("mean", dist.Cauchy(centre, 1.0).expand([3]))), obs=y)


def heavy_log_z(centre=0.0):
    return np.log(special.voigt_profile(Y - centre, 1, 1)).sum()


def expire_at(words):
    """Return a progress function that uses the time up, so that no test waits for a clock."""

    def listen(text):
        if words in text:
            interruptions._state.deadline = 0.0

    return listen


def test_a_time_limit_refuses_with_the_estimate_so_far():
    options = {"time_limit": 1000, "progress": expire_at("importance:")}
    with pytest.raises(bo.UnreliableError, match=r"limit of 1000 s ran out.* So far, log Z = -"):
        bo.evidence(heavy, {"y": Y}, **options)
    found = bo.evidence(heavy, {"y": Y}, on_failure="flag", **options)
    assert not found.reliable
    assert abs(found.log_z - heavy_log_z()) < 4 * found.se < 0.1
    within, without = (bo.evidence(heavy, {"y": Y}, time_limit=limit) for limit in (1000, None))
    assert within.log_z == without.log_z


def test_a_comparison_without_any_time_is_flagged():
    result = bo.compare(COINS, FLIPS, time_limit=1e-9, on_failure="flag")
    assert not result.reliable
    assert "time limit" in str(result)
    with pytest.raises(bo.InputError, match="time_limit must be"):
        bo.compare(COINS, FLIPS, time_limit=-1)


def test_a_stopped_comparison_resumes_with_the_same_result(tmp_path):
    def stop(text):
        if text.startswith("flat: searching"):
            raise KeyboardInterrupt

    options, heard = {"method": "importance", "store": tmp_path}, []
    with pytest.raises(KeyboardInterrupt) as stopped:
        bo.compare(COINS, FLIPS, progress=stop, **options)
    assert [*stopped.value.finished] == ["tails", "heads"]
    resumed = bo.compare(COINS, FLIPS, progress=heard.append, **options)
    assert sum("from the store" in text for text in heard) == 2
    for name, whole in bo.compare(COINS, FLIPS, method="importance").evidence.items():
        assert resumed.evidence[name].log_z == whole.log_z
        assert np.array_equal(resumed.evidence[name].draws["theta"], whole.draws["theta"])
    heard.clear()
    bo.compare(COINS, {"y": 1 - FLIPS["y"]}, progress=heard.append, **options)
    bo.compare(COINS, FLIPS, progress=heard.append, seed=1, **options)
    assert not any("from the store" in text for text in heard)


def test_saved_results_are_compared_with_the_same_data_check(tmp_path):
    found = bo.evidence(coin, FLIPS)
    bo.save_evidence(path := tmp_path / "tails.evidence", found)
    loaded = bo.load_evidence(path)
    assert (loaded.log_z, loaded.checks) == (found.log_z, found.checks)
    assert np.array_equal(loaded.grid.mass, found.grid.mass)
    heads = bo.evidence(bo.families.BetaBernoulli(a=8.5, b=3.5), COUNTS)
    for other, data in ((pickle.loads(pickle.dumps(heads)), None), (COINS["heads"], FLIPS)):
        result = bo.compare({"tails": loaded, "heads": other}, data)
        assert result.bayes_factor("tails", "heads").log == pytest.approx(TAILS - HEADS, abs=1e-5)
    with pytest.raises(bo.ModelError, match="same data"):
        bo.compare({"tails": loaded, "other": bo.evidence(coin, {"y": 1 - FLIPS["y"]})})
    with pytest.raises(bo.InputError, match="exists"):
        bo.save_evidence(path, heads)
    path.write_bytes(path.read_bytes()[:-40])
    with pytest.raises(bo.InputError, match="damaged"):
        bo.save_evidence(path, heads, overwrite=True)


def test_a_result_whose_model_reads_changed_data_is_not_trusted():
    results = {}
    for name, y in enumerate((FLIPS["y"], 1 - FLIPS["y"])):
        results[name] = bo.evidence(lambda: coin(y))  # noqa: B023
    with pytest.raises(bo.InputError, match="does not say what data"):
        bo.compare(results)


def test_a_model_far_behind_is_not_polished():
    models = {"near": heavy, "far": partial(heavy, centre=1e5)}
    near, far = bo.compare(models, {"y": Y}, target_se=5e-5).evidence.values()
    assert_right(near, heavy_log_z(), 5e-5)
    assert_right(far, heavy_log_z(1e5), 0.5)
    assert far.diagnostics["evaluations"] < near.diagnostics["evaluations"]


def test_progress_has_the_running_estimate_and_the_summary_explains_itself():
    heard = []
    found = bo.evidence(heavy, {"y": Y}, method="bridge", progress=heard.append)
    assert any("log Z = -" in text and "of the work budget" in text for text in heard)
    assert found.diagnostics.keys() <= GLOSSARY.keys()
    assert 0.5 < found.diagnostics["overlap"] <= 1
    assert "overlap: 0." in found.summary()


def test_a_long_step_is_never_silent(monkeypatch):
    monkeypatch.setattr(progress, "_SILENCE", 0.0)
    heard = []
    with progress.reporting(heard.append) as report:
        report("compiling")
        for _ in range(1000):
            time.sleep(0.01 * (len(heard) < 2))
    assert heard[1].startswith("compiling (still working")


def test_a_known_mode_is_found_and_listed_with_its_share():
    def needle():
        x = sample("x", dist.Normal(0, 3).expand([3]))
        parts = dist.Normal(0, 1).log_prob(x).sum(), dist.Normal(7, 1e-3).log_prob(x).sum() + 8
        factor("data", jnp.logaddexp(*parts))

    masses = 3 * stats.norm.logpdf([0, 7], 0, np.hypot(3, [1, 1e-3])) + [0, 8]
    found = bo.evidence(needle, starts=[{"x": 7.001}])
    assert_right(found, special.logsumexp(masses))
    narrow = max(found.modes, key=lambda mode: mode.place["x"][0])
    assert narrow.share == pytest.approx(special.softmax(masses)[1], abs=0.03)
    assert narrow.place["x"] == pytest.approx(7, abs=1e-3)


def test_a_periodic_mode_across_the_ends_counts_once():
    def phase():
        factor("data", 30 * jnp.cos(sample("phase", dist.Uniform(0, 2 * np.pi)) - 0.05))

    found = bo.evidence(phase, periodic=["phase"])
    assert_right(found, 30 + np.log(special.i0e(30)))
    assert [mode.place["phase"] for mode in found.modes] == pytest.approx([0.05], abs=0.02)
    assert np.mean(found.draws["phase"] > np.pi) == pytest.approx(0.392, abs=0.03)


@pytest.mark.parametrize(
    ("option", "words"),
    [
        ({"starts": [{"theta": 1.5}]}, "zero at the start"),
        ({"starts": [{"teta": 0.5}]}, "Did you mean 'theta'"),
        ({"starts": [{"theta": [0.1, 0.2]}]}, "shape"),
        ({"starts": 0.5}, "list of dicts"),
        ({"periodic": ["teta"]}, "Did you mean 'theta'"),
        ({"progress": "bar"}, "progress must be"),
    ],
)
def test_faulty_hints_are_refused(option, words):
    with pytest.raises(bo.InputError, match=words):
        bo.evidence(coin, FLIPS, **option)


def test_only_an_interval_can_be_periodic():
    with pytest.raises(bo.InputError, match="not on an interval"):
        bo.evidence(heavy, {"y": Y}, periodic="mean")
