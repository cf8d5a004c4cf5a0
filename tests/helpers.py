import json
from pathlib import Path

import numpy as np
import numpyro
import numpyro.distributions as dist
from typer.testing import CliRunner

from bayesodds.cli.app import app

CONFIGS = Path(__file__).parent.parent / "configs"
FLIPS = {"y": np.array([1, 1, 1, 1, 1, 1, 0, 0, 0])}
COUNTS = {"successes": 6, "trials": 9}
TAILS, HEADS = np.log(4.993438721e-4), np.log(2.338556143e-3)


def coin(y, a=3.5, b=8.5):
    theta = numpyro.sample("theta", dist.Beta(a, b))
    with numpyro.plate("flips", len(y)):
        numpyro.sample("y", dist.Bernoulli(theta), obs=y)


def assert_right(result, truth, most_se=0.01, truth_error=1e-9):
    assert result.reliable, result.failures
    assert result.se <= most_se
    assert abs(result.log_z - truth) <= 4 * result.se + truth_error, (result, truth)


def run(text, *options):
    Path("c.toml").write_text(text, encoding="utf-8")
    return CliRunner().invoke(app, ["run", "c.toml", *options], catch_exceptions=False)


def stored(folder):
    def refuse(constant):
        raise ValueError(f"{constant} is not JSON")

    return json.loads(
        Path(folder, "result.json").read_text(encoding="utf-8"), parse_constant=refuse
    )


def log_bf(result, first="alternative", second="null"):
    return result.bayes_factor(first, second).log
