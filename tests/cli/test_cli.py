"""`bayesodds run`, from config to run folder."""

import signal
import subprocess
import sys
from pathlib import Path

import pytest
import xarray as xr
from helpers import CONFIGS, TAILS, run, stored
from typer.testing import CliRunner

from bayesodds.cli.app import app
from bayesodds.report import figures

pytestmark = pytest.mark.usefixtures("in_an_empty_folder")
FACTORIES = (CONFIGS / "two_factories.toml").read_text()


@pytest.mark.quick
def test_pima_from_another_folder():
    ran = CliRunner().invoke(
        app, ["run", str(CONFIGS / "pima.toml"), "--out", "out"], catch_exceptions=False
    )
    assert "Read 532 rows" in ran.stderr
    assert "strong evidence for without_age" in ran.stdout
    result = stored("out")
    for name, truth in {"without_age": -257.2326, "with_age": -259.8576}.items():
        model = result["models"][name]
        assert abs(model["log_z"] - truth) <= 4 * model["se"] + 1e-4
        assert model["se"] <= 0.01
    with xr.open_datatree(Path("out", model["draws"])) as tree:
        assert tree.posterior["slopes"].shape == (1, 4000, 5)
    assert (result["format_version"], result["seed"], result["config"]["method"]) == (1, 0, "auto")
    assert {"jax", "numpyro", "bayesodds"} <= result["versions"].keys()
    assert result["timings"]["compare"] > 0
    assert Path("out/comparison.png").read_bytes().startswith(b"\x89PNG")


def test_earlier_runs_are_kept():
    for _ in range(2):
        assert run(FACTORIES).exit_code == 0
    assert stored("runs/c-2")["models"]["tails"]["log_z"] == pytest.approx(TAILS)
    before = Path("runs/c/result.json").read_bytes()
    refused = run(FACTORIES, "--out", "runs/c")
    assert refused.exit_code == 1
    assert "--overwrite" in refused.stderr
    assert Path("runs/c/result.json").read_bytes() == before


def test_overwriting_replaces_only_the_run():
    run(FACTORIES, "--out", "out")
    Path("out/notes.txt").write_text("mine")
    assert run(FACTORIES.replace("heads", "other"), "--out", "out", "--overwrite").exit_code == 0
    assert sorted(path.name for path in Path("out").rglob("*") if path.is_file()) == [
        *(f"{stem}.{suffix}" for stem in ("1-tails", "2-other") for suffix in ("nc", "png", "svg")),
        "comparison.png",
        "comparison.svg",
        "config.toml",
        "notes.txt",
        "report.html",
        "result.json",
    ]


def test_a_folder_of_other_files_is_never_used():
    assert "holds no run" in run(FACTORIES, "--out", ".", "--overwrite").stderr
    assert [path.name for path in Path().iterdir()] == ["c.toml"]


def test_a_failed_write_leaves_the_earlier_run_whole(monkeypatch):
    run(FACTORIES, "--out", "out")
    before = {path: path.is_file() and path.read_bytes() for path in Path("out").rglob("*")}

    def full_disk(comparison):
        raise OSError("No space left on device")

    monkeypatch.setitem(figures.DRAW, "comparison", full_disk)
    assert "No space" in run(FACTORIES.replace("= 6", "= 2"), "--out", "out", "--overwrite").stderr
    assert {path: path.is_file() and path.read_bytes() for path in Path("out").rglob("*")} == before


def test_an_interrupt_leaves_the_earlier_run_whole():
    run(FACTORIES, "--out", "out")
    before = Path("out/result.json").read_bytes()
    command = [
        sys.executable,
        "-m",
        "bayesodds",
        "run",
        CONFIGS / "pima.toml",
        "--out",
        "out",
        "--overwrite",
    ]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        next(line for line in process.stderr if "searching for modes" in line)
        process.send_signal(signal.SIGINT)
        assert "Traceback" not in process.stderr.read()
    assert process.returncode == 130
    assert Path("out/result.json").read_bytes() == before
    assert not list(Path().rglob(".bayesodds*"))


def test_awkward_names_and_infinite_factors():
    config = FACTORIES.replace("models.tails", r"models.'../$\frac$ [red]'")
    ran = run(
        "\ufeff"
        + config
        + "[models.never]\nfamily = 'PointBernoulli'\nhyperparameters = { theta = 0 }",
        "--out",
        "out",
    )
    assert r"../$\frac$ [red]" in ran.stdout
    assert stored("out")["models"]["never"]["log_z"] == "-inf"
    assert sorted(path.name for path in Path().iterdir()) == ["c.toml", "out"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("methd = 'grid'\n" + FACTORIES, "unknown key 'methd'. Did you mean 'method'?"),
        ("method = 'brige'\n" + FACTORIES, "Did you mean 'bridge'?"),
        ("seed = 'one'\n" + FACTORIES, "seed: Input should be a valid integer"),
        (
            FACTORIES + "[data_file]\npath = 'a'\ncolumns.y = 1\nskip = 'x'",
            "data_file.skip must be",
        ),
        (FACTORIES + "seed = 1", "top of the file"),
        (FACTORIES + "prior = 0.3", "'tails' has no prior"),
        (
            FACTORIES.replace("family", "famly", 1),
            "models.tails: unknown key 'famly'. Did you mean 'family'?",
        ),
        (FACTORIES.replace("BetaB", "Betab", 1), "Did you mean 'BetaBernoulli'?"),
        (FACTORIES.replace("concentration", "concentraton"), "Did you mean 'concentration'?"),
        (FACTORIES.replace("trials", "trails"), "Did you mean 'trials'?"),
        (FACTORIES.replace("= 6", "= 16"), "exceed"),
        (FACTORIES.replace("= 6", "6"), "line 3"),
        ("[models.a]\nfunction = 'absent.py:f'", "no model file"),
        ("[models.a]\nfunction = 'model.py'", "file.py:function"),
        (
            f"[models.a]\nfunction = '{CONFIGS / 'pima_models.py'}:logistc'",
            "Did you mean 'logistic'?",
        ),
        (
            FACTORIES + "[data_file]\npath = 'absent.csv'\ncolumns = { y = 'y' }",
            "Cannot read absent.csv",
        ),
    ],
)
def test_faulty_configs_get_one_message_and_write_nothing(text, message):
    ran = run(text, "--out", "out")
    assert ran.exit_code == 1
    assert message in ran.stderr
    assert [path.name for path in Path().iterdir()] == ["c.toml"]


def test_a_config_error_needs_no_jax():
    Path("c.toml").write_text("methd = 1")
    command = [sys.executable, "-X", "importtime", "-m", "bayesodds", "run", "c.toml"]
    ran = subprocess.run(command, capture_output=True, text=True)
    assert ran.returncode == 1
    assert "pydantic" in ran.stderr
    assert "jax" not in ran.stderr
    assert "numpy" not in ran.stderr
    assert "Traceback" not in ran.stderr
