"""What the speed rests on, counted and never timed."""

import os
import subprocess
import sys
import threading
from collections import Counter

import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from helpers import CONFIGS, assert_right
from scipy import stats

import bayesodds as bo
from bayesodds.numerics import compiling


@pytest.mark.quick
def test_what_is_compiled_ahead_is_what_gets_called(compiled):
    def model(y):
        numpyro.sample("y", dist.Normal(numpyro.sample("x", dist.Normal().expand([13]))), obs=y)

    # An earlier test may have left something compiling on a spare core.
    idle = threading.Barrier(cores := compiling._pool._max_workers)
    compiling.side_by_side(lambda _: idle.wait(), range(cores))
    compiled.clear()
    y = np.linspace(-1, 1, 13)
    assert_right(bo.evidence(model, {"y": y}), stats.norm.logpdf(y, 0, 2**0.5).sum())
    counts = Counter(details["fun_name"] for details in compiled)
    assert counts["jit(_scores)"] == 1
    assert max(counts.values()) == 1


@pytest.mark.skipif(sys.platform != "linux", reason="the cache folder is moved the Linux way")
def test_the_command_line_keeps_compiled_code(tmp_path):
    plain = {key: value for key, value in os.environ.items() if "COMPILATION_CACHE" not in key}
    plain |= {"XDG_CACHE_HOME": str(tmp_path), "JAX_LOG_COMPILES": "1"}
    command = [sys.executable, "-X", "importtime", "-m", "bayesodds", "run", "--no-figures"]

    def run():
        config = CONFIGS / "two_factories.toml"
        ran = subprocess.run([*command, config], env=plain, cwd=tmp_path, capture_output=True)
        assert b"4.683" in ran.stdout, ran.stderr
        return ran.stderr.decode()

    first, again = run(), run()
    assert "cache hit" not in first
    assert "cache hit" in again
    assert "matplotlib.figure" not in first
    assert " scipy.stats" not in first
    assert (tmp_path / "bayesodds").stat().st_mode & 0o077 == 0
    for entry in (tmp_path / "bayesodds").glob("*-cache"):
        entry.write_bytes(b"spoilt")
    assert "Warning" not in run()
