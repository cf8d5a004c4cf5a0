"""Surfaces from a config: their files, carrying on, and several devices and processes."""

import errno
import os
import socket
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from helpers import CONFIGS, run, stored
from scipy import stats
from scipy.special import betaln

from bayesodds.io.runs import surface_files
from bayesodds.sensitivity import closed_form, store

pytestmark = pytest.mark.usefixtures("in_an_empty_folder")
HALDANE = (CONFIGS / "haldane.toml").read_text()
SWEEP = HALDANE.partition("[bounds")[0].replace("200", "21")
SHAPES = np.geomspace(0.001, 100, 21)
TRUTH = betaln(SHAPES[:, None] + 65, SHAPES + 35) - betaln(SHAPES[:, None], SHAPES)


@pytest.mark.quick
def test_the_files_of_a_surface(monkeypatch):
    monkeypatch.setattr(surface_files, "_PIECE_SIZE", 200)
    text = HALDANE.replace("200", "21").replace("models.fair", 'models."=fair$^{$"')
    ran = run(text.replace('"biased.a"', "biased.a"), "--out", "out")
    assert ran.exit_code == 0, ran.stderr
    assert "does not survive" in ran.stdout
    assert "441 of 441 cells" in ran.stderr
    with xr.open_dataset("out/sweep.nc") as surface:
        np.testing.assert_allclose(surface["log_z"].sel(model="biased"), TRUTH, atol=1e-9)
        assert surface["reliable"].dtype == bool
        assert surface["reliable"].all()
        assert not surface["se"].any()
    table = pd.read_csv("out/sweep.csv").sort_values(["model", "biased.a", "biased.b"])
    assert set(table["model"]) == {"'=fair$^{$", "biased"}
    fair = betaln(565, 535) - betaln(500, 500)
    np.testing.assert_allclose(
        table["log_bf"], [*np.zeros(441), *(fair - TRUTH).ravel()], atol=1e-9
    )
    result = stored("out")
    assert result["surfaces"]["sweep"]["against"]["biased"]["least"] == pytest.approx(
        fair - TRUTH.max()
    )
    assert np.exp(result["bounds"]["greatest"]["log"]) == pytest.approx(5.72806594)
    assert {"sweep.png", "bounds.png", "random_splits.nc"} <= set(result["files"])
    assert sorted(map(str, Path().iterdir())) == ["c.toml", "out"]


def test_awkward_axes_in_sequences_and_splits():
    text = SWEEP.partition("[sweep")[0].replace("models.biased", 'models."a/b"')
    text = text.replace("successes = 65\ntrials = 100", f"successes = {[1] * 12}")
    over = 'over = { "a/b.a=b" = [0.1, 1, 10] }\n'
    ran = run(f"{text}[sequential]\n{over}[random_splits]\nsize = 2\n{over}", "--out", "out")
    assert "It first falls below 1/10 at N = 5 to" in ran.stdout
    assert stored("out")["surfaces"]["sequential"]["against"]["a/b"]["first_below"][1] == 7
    with xr.open_dataset("out/random_splits.nc") as surface:
        assert surface["log_bf_mean"].dims == ("against", "a.b.a=b")


def test_a_run_carries_on_after_a_full_disk(monkeypatch):
    monkeypatch.setattr(closed_form, "_MOST_NUMBERS", 63)
    write = store.Store.write

    def until_full(self, start, values):
        if start >= 200:
            raise OSError(errno.ENOSPC, "No space left on device")
        write(self, start, values)

    with monkeypatch.context() as patch:
        patch.setattr(store.Store, "write", until_full)
        assert "No space left" in run(SWEEP, "--out", "out").stderr
    assert not Path("out").exists()
    assert "252 of 441 cells are stored already" in run(SWEEP, "--out", "out").stderr
    with xr.open_dataset("out/sweep.nc") as surface:
        np.testing.assert_allclose(surface["log_z"].sel(model="biased"), TRUTH, atol=1e-9)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("count = 21", "cont = 21", "sweep.over.biased.a: unknown key 'cont'"),
        ("low = 0.001", "low = 0", "above 0 if log"),
        ("[0.01, 100]", "[-1, 100]", "bounds: Model 'biased': At a = -1"),
        ("size = 10", "size = 100", "random_splits: Model 'fair': size must be"),
        ("[data]", 'device = "gpu"\n[data]', "no gpu device"),
    ],
)
def test_faulty_tables_are_refused_before_any_work(old, new, message):
    if "gpu" in new and Path("/dev/nvidiactl").exists():
        pytest.skip("this machine has a GPU")
    ran = run(HALDANE.replace("200", "21").replace(old, new, 1))
    assert ran.exit_code == 1
    assert message in ran.stderr
    assert len(ran.stderr.splitlines()) == 1


MODEL = """
import numpyro, numpyro.distributions as dist

def mean(successes, scale=1.0):
    numpyro.sample("y", dist.Normal(numpyro.sample("mean", dist.Normal(0, scale))), obs=successes)
"""


def test_two_processes_with_three_devices_each():
    Path("m.py").write_text(MODEL)
    plain = '[models.plain]\nfunction = "m.py:mean"\n'
    plain += "[sweep.over]\nscale = {low = 20, high = 60, count = 15}\n"
    Path("c.toml").write_text("check_data = false\n" + SWEEP.replace("[sweep.over]\n", plain))
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    command = [
        sys.executable,
        "-m",
        "bayesodds",
        "run",
        "c.toml",
        "--out",
        "out",
        "--device",
        "cpu",
    ]
    command += ["--coordinator", address, "--processes", "2", "--process-id"]
    environment = os.environ | {"JAX_NUM_CPU_DEVICES": "3", "JAX_PLATFORMS": "cpu"}
    options = {"env": environment, "stderr": subprocess.PIPE, "text": True}
    processes = [subprocess.Popen([*command, number], **options) for number in "01"]
    try:
        logs = [process.communicate(timeout=240)[1] for process in processes]
    finally:
        for process in processes:
            process.kill()
    assert [process.returncode for process in processes] == [0, 0], logs
    assert "settle 8 of 8 cells" in logs[0]
    assert "settle 7 of 7 cells" in logs[1]
    with xr.open_dataset("out/sweep.nc") as surface:
        np.testing.assert_allclose(surface["log_z"].sel(model="biased")[0], TRUTH, atol=1e-9)
        truth = stats.norm.logpdf(65, 0, np.hypot(1, surface["scale"]))
        np.testing.assert_allclose(surface["log_z"].sel(model="plain")[:, 0, 0], truth, atol=1e-5)
