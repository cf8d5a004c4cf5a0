"""Design analysis and calibration at full length.

The true values of the first test are in the `values.json` that BAYESODDS_STANDARD names.
"""

import json
import math
import os
import socket
import subprocess
import sys
from functools import partial
from pathlib import Path

import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
import xarray
from scipy import stats
from typer.testing import CliRunner

import bayesodds as bo
from bayesodds.cli.app import app

VALUES = Path(os.environ.get("BAYESODDS_STANDARD", "absent")) / "values.json"
DESIGNS = json.loads(VALUES.read_bytes())["design_analysis"] if VALUES.is_file() else []


@pytest.mark.parametrize("case", DESIGNS, ids=lambda case: f"{case['design']} {case['effect']}")
def test_a_true_design(case):
    n = ":".join(map(str, np.atleast_1d(case["n_per_group"])))
    line = f"design ttest --effect {case['effect']} --n {n} --bound {case['bounds'][1]} --json"
    found = json.loads(CliRunner().invoke(app, [*line.split(), "--runs", "200000"]).stdout)
    for ours, theirs in (("p_alternative", "p_h1"), ("p_null", "p_h0"), ("mean_n", "mean_n")):
        if theirs not in case:
            continue
        print(ours, found[ours], case[theirs])
        if case["design"] == "fixed":
            assert abs(found[ours] - case[theirs]) <= case["error"]
        else:
            error = math.hypot(found[f"{ours}_se"], case["error"][theirs])
            assert abs(found[ours] - case[theirs]) <= 3 * error


def test_right_models_give_uniform_p_values():
    """Counts have many tied probabilities, which is where such a test would go wrong."""
    found = [
        bo.calibration("proportion", 8, runs=200, seed=s)["p_value"].item() for s in range(200)
    ]
    assert stats.binomtest(sum(p <= 0.1 for p in found), 200, 0.1, "greater").pvalue > 0.01
    assert sum(p <= 0.3 for p in found) > 20


def counts(x, y, scale=0.5):
    a = numpyro.sample("a", dist.Normal(1, 0.5))
    b = numpyro.sample("b", dist.Normal(0, scale)) if scale else 0.0
    numpyro.sample("y", dist.Poisson(np.e ** (a + b * x)), obs=y)


def test_calibration_of_models_fails_only_under_another_prior():
    models = {"slope": counts, "null": partial(counts, scale=0)}
    calibrate = partial(bo.calibration, models, data={"x": np.linspace(-1, 1, 20)}, runs=1000)
    right, wrong = calibrate(), calibrate(truth={"slope": {"b": dist.Normal(0, 0.25)}})
    print(right.summary, wrong.summary, sep="\n")
    assert right["passed"]
    assert not wrong["passed"]


def flips(y, free=True):
    theta = numpyro.sample("theta", dist.Beta(1, 1)) if free else 0.5
    numpyro.sample("y", dist.Bernoulli(theta), obs=y)


def test_a_simulated_sequence_agrees_with_enumeration():
    looks, options = [10, 25, 40], {"bound": 3, "sequential": True}
    found = bo.design(
        {"alternative": flips, "null": partial(flips, free=False)},
        looks,
        data=lambda n: {"y": np.zeros(n)},
        truth={"alternative": {"theta": 0.7}},
        runs=200,
        **options,
    )
    exact = bo.design("proportion", looks, effect=0.7, **options)
    for key in ("chance", "mean_n"):
        assert (abs(found[key] - exact[key]) <= 4 * found[f"{key}_se"]).all()


MODELS = """
import numpy as np, numpyro, numpyro.distributions as dist

def line(x, y, scale=1.0):
    numpyro.sample("y", dist.Normal(numpyro.sample("b", dist.Normal(0, scale)) * x), obs=y)

def ones(n):
    return {"x": np.ones(n)}
"""
PILOT = """
data = { x = [1.0, 1.0, 1.0], y = [0.5, 1.5, 1.0] }
models.wide = { function = "models.py:line" }
models.narrow = { function = "models.py:line", hyperparameters = { scale = 0.1 } }
design = { data = "models.py:ones", truth = "pilot", n = 20, bound = 2, runs = 500 }
"""


def test_a_killed_config_carries_on_from_its_pilot(tmp_path):
    (tmp_path / "models.py").write_text(MODELS, encoding="utf-8")
    (tmp_path / "plan.toml").write_text(PILOT, encoding="utf-8")
    words = [sys.executable, "-m", "bayesodds", "run", "plan.toml", "--out", "plan", "--no-figures"]
    with subprocess.Popen(words, cwd=tmp_path, stderr=subprocess.PIPE, text=True) as first:
        assert any(line.startswith("1 of 2 blocks") for line in first.stderr)
        first.kill()
    again = subprocess.run(words, cwd=tmp_path, capture_output=True, text=True)
    assert "1 of 2 blocks of runs are stored already" in again.stderr, again.stderr
    plan = xarray.load_dataset(tmp_path / "plan" / "design.nc").squeeze("n")
    # The sample mean is normal, with these variances under the two priors.
    wide, narrow = 1 + 1 / 20, 0.01 + 1 / 20
    edges = np.sqrt(np.log(wide / narrow * np.array([4, 1 / 4])) / (1 / narrow - 1 / wide))
    for truth, precision in (("wide", 4), ("narrow", 103)):
        spread = math.sqrt(1 / precision + 1 / 20)
        high, low = stats.foldnorm(3 / precision / spread, scale=spread).cdf(edges)
        own = plan.sel(truth=truth)
        assert (abs(own["chance"] - [1 - high, low, high - low, 0]) <= 4 * own["chance_se"]).all()


def test_two_hosts_give_the_result_of_one(tmp_path):
    text = 'seed = 3\n[design]\ntest = "ttest"\neffect = 0.5\nn = "10:40"\nruns = 25000\n'
    (tmp_path / "plan.toml").write_text(text, encoding="utf-8")
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    words = [sys.executable, "-m", "bayesodds", "run", "plan.toml", "--out", "plan", "--no-figures"]
    words += ["--coordinator", address, "--processes", "2", "--process-id"]
    hosts = [subprocess.Popen([*words, number], cwd=tmp_path) for number in "01"]
    assert [host.wait(120) for host in hosts] == [0, 0]
    alone = bo.design("ttest", range(10, 41), effect=0.5, sequential=True, runs=25_000, seed=3)
    assert xarray.load_dataset(tmp_path / "plan" / "design.nc").equals(alone)
