"""A run folder is replaced, written and read without losing or inventing anything."""

import json
import math
import shutil
import signal
import zipfile
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest
import xarray as xr
from helpers import COUNTS, stored
from matplotlib.figure import Figure
from typer.testing import CliRunner

import bayesodds as bo
from bayesodds.cli.app import app
from bayesodds.families import BetaBernoulli, PointBernoulli
from bayesodds.io.runs import surface_files
from bayesodds.io.runs.folders import clear_store
from bayesodds.sensitivity.store import Store

pytestmark = pytest.mark.usefixtures("in_an_empty_folder")
MODELS = {"free": BetaBernoulli(), "fair": PointBernoulli()}


@pytest.fixture(scope="module")
def result():
    return bo.compare(MODELS, COUNTS)


@pytest.fixture(scope="module")
def surface():
    return bo.sweep(MODELS, COUNTS, {"a": np.linspace(1, 9, 40), "b": np.linspace(1, 9, 40)})


@pytest.fixture(scope="module")
def saved(result, surface, tmp_path_factory):
    folder = tmp_path_factory.mktemp("saved") / "out"
    return bo.save_run(folder, result, surfaces={"sweep": surface}, figures=False).parent


def everything(folder="."):
    return {p.relative_to(folder): p.is_file() and p.read_bytes() for p in Path(folder).rglob("*")}


def overwrite(result, folder="out"):
    bo.save_run(folder, result, figures=False, overwrite=True)


def edit_record(**changes):
    Path("out/result.json").write_text(json.dumps(stored("out") | changes))


@pytest.mark.parametrize(
    "record",
    [{"files": ["a.txt"]}, {"format_version": 1, "models": {}, "files": ["a.txt"]}, ["files"], 3],
)
def test_another_programs_result_is_left_alone(result, record):
    Path("out").mkdir()
    Path("out/a.txt").write_text("mine")
    Path("out/result.json").write_text(json.dumps(record))
    before = everything()
    with pytest.raises(bo.InputError, match="holds no run"):
        overwrite(result)
    assert everything() == before


def link(name):
    shutil.move(f"out/{name}", "elsewhere")
    Path(f"out/{name}").symlink_to(Path("elsewhere").resolve())


@pytest.mark.parametrize(
    "change",
    [
        lambda: Path("out/report.html").write_text("with my notes"),
        lambda: Path("out/sweep.csv").write_text("my own table"),
        lambda: edit_record(files=["mine.txt"]),
        lambda: edit_record(remark="mine"),
        lambda: link("report.html"),
        lambda: link("result.json"),
    ],
)
def test_a_run_that_the_user_changed_is_not_replaced(result, saved, change):
    shutil.copytree(saved, "out")
    Path("out/mine.txt").write_text("mine")
    change()
    before = everything()
    with pytest.raises(bo.InputError, match=r"has changed since|holds no run"):
        overwrite(result)
    assert everything() == before


def test_nothing_is_written_through_a_link(result, saved):
    shutil.copytree(saved, "out")
    link("draws")
    before = everything("elsewhere")
    with pytest.raises(bo.InputError, match="draws is in the way"):
        overwrite(result)
    assert everything("elsewhere") == before
    assert "sweep" in stored("out")["surfaces"]


def test_a_run_without_digests_is_moved_and_not_deleted(result):
    zipfile.ZipFile(Path(__file__).parent / "data/format_1.zip").extractall()
    Path("run/sweep.csv").write_text("edited")
    before = everything("run")
    overwrite(result, "run")
    assert everything("run/earlier-run") == before
    assert list(bo.load_run("run").comparison.evidence) == ["free", "fair"]
    overwrite(result, "run")
    names = sorted(path.name for path in Path("run").iterdir())
    assert names == ["draws", "earlier-run", "report.html", "result.json"]


def test_only_our_sheets_are_cleared():
    Path("out.partial").mkdir()
    for name in ("balance.sheet", f"{'0a' * 12}-64.sheet"):
        Path("out.partial", name).write_text("1")
    clear_store(Path("out.partial"))
    assert [path.name for path in Path("out.partial").iterdir()] == ["balance.sheet"]


@contextmanager
def files_of_at_most(size):
    """Writing past the size fails in the system call, as it does on a full disk."""
    resource = pytest.importorskip("resource")
    assert signal.getsignal(signal.SIGXFSZ) == signal.SIG_IGN
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


@pytest.mark.parametrize("folder", ["out", "new/out"])
def test_a_failed_save_changes_nothing(result, saved, folder):
    shutil.copytree(saved, "out")
    before = everything()
    with pytest.raises(OSError, match=folder), files_of_at_most(20_000):
        overwrite(result, folder)
    assert everything() == before


@pytest.mark.filterwarnings("error")
def test_a_surface_that_fails_at_any_point_raises_that_error(surface, saved):
    for size in np.linspace(1000, (saved / "sweep.nc").stat().st_size - 1, 6, dtype=int):
        with pytest.raises(OSError, match="too large"), files_of_at_most(size):
            surface_files.write_netcdf(surface, Path("s.nc"))


@pytest.mark.parametrize(
    "words", ["init a/b", "proportion --successes 1 --trials 3 --figure f.svg"]
)
def test_a_command_that_cannot_write_leaves_nothing(words):
    with files_of_at_most(900):
        ran = CliRunner().invoke(app, words.split(), catch_exceptions=False)
    assert ran.exit_code == 1
    assert ran.stderr.endswith(": File too large.\n")
    assert not everything()


def test_a_store_keeps_only_whole_tiles():
    path = Path("a/b/c.sheet")
    with pytest.raises(OSError, match="too large"), files_of_at_most(100):
        Store((40,), 1, path).write(0, np.ones((20, 1)))
    assert not everything()
    (store := Store((40,), 1, path)).write(0, np.ones((10, 1)))
    with pytest.raises(OSError, match="too large"), files_of_at_most(100):
        store.write(10, np.ones((10, 1)))
    assert Store((40,), 1, path).filled == 10


@pytest.mark.parametrize("name", ["sweep.nc", "draws/1-free.nc"])
def test_one_flipped_bit_is_noticed(saved, name):
    shutil.copytree(saved, "out")
    content = bytearray(Path("out", name).read_bytes())
    content[len(content) // 2] ^= 1
    Path("out", name).write_bytes(content)
    with pytest.raises(bo.InputError, match=f"is damaged: {name}"):
        bo.load_run("out")


@pytest.mark.filterwarnings("error")
def test_a_large_surface_without_a_digest_is_read_through(saved, surface, monkeypatch):
    monkeypatch.setattr(surface_files, "_PIECE_SIZE", 2000)
    shutil.copytree(saved, "out")
    record = stored("out")
    del record["digests"]
    Path("out/result.json").write_text(json.dumps(record))
    with bo.load_run("out").surfaces["sweep"] as loaded:
        xr.testing.assert_equal(loaded, surface)
    whole = Path("out/sweep.nc").read_bytes()
    for spoilt in (whole[:-100], whole.replace(b"TREE", b"XXXX")):  # that is the index of chunks
        Path("out/sweep.nc").write_bytes(spoilt)
        with pytest.raises(bo.InputError, match="is damaged"):
            bo.load_run("out")


def test_a_factor_is_not_rounded_into_another_grade():
    models = {"a": PointBernoulli(0.299997), "b": PointBernoulli(0.1)}
    close = bo.compare(models, {"successes": 1, "trials": 1})
    bo.save_run("out", close, figures=False)
    assert stored("out")["bayes_factors"][0]["text"] == "2.99997"
    ax = bo.plots.factors(close, Figure().subplots())
    assert -math.log(float(ax.texts[1].get_text().removeprefix("BF "))) < math.log(3)
