"""The closed-form experiments run, their table can fail, and every config is valid."""

import csv
import runpy
from importlib import import_module
from inspect import signature
from pathlib import Path

import numpy as np
import pytest
from helpers import CONFIGS

from bayesodds.io.configs.models import Workshop
from bayesodds.io.configs.schema import read_config
from bayesodds.io.tables.arguments import load_table

EXPERIMENTS = CONFIGS.parent / "experiments"


@pytest.fixture
def logbook(monkeypatch):
    monkeypatch.syspath_prepend(EXPERIMENTS)
    return import_module("logbook")


def verdicts(folder):
    with (folder / "table.csv").open(encoding="utf-8", newline="") as file:
        return [(row["experiment"], row["verdict"]) for row in csv.DictReader(file)]


def agreeing(book):
    book.check("near", 1.0, 1.39, 0.1)


@pytest.mark.usefixtures("logbook")
def test_the_closed_form_experiments_agree_with_scipy(tmp_path, monkeypatch):
    names = ["factories_formula", "complexity", "prior_surfaces"]
    monkeypatch.setattr("sys.argv", ["run_all.py", *names, "--out", str(tmp_path)])
    runpy.run_path(str(EXPERIMENTS / "run_all.py"), run_name="__main__")
    assert set(verdicts(tmp_path)) == {(name, "ok") for name in names}
    assert "| -1.543994 | -1.543994 |" in (tmp_path / "table.md").read_text(encoding="utf-8")
    for name in names:
        assert {path.suffix for path in (tmp_path / name).iterdir()} == {".txt", ".png", ".svg"}


@pytest.mark.parametrize(
    ("computed", "error"),
    [(1.41, 0.1), (0.59, 0.1), (1 + 1e-7, 0), ([1, 2, 1], 0.1), ([1, np.nan], 0.1), (1, np.inf)],
)
def test_a_wrong_or_missing_value_fails_the_run(logbook, tmp_path, computed, error):
    def experiment(book):
        agreeing(book)
        book.check("wrong", 1.0, computed, error)

    with pytest.raises(SystemExit, match="off: 1 of 2"):
        logbook.main(experiment, arguments=["--out", str(tmp_path)])
    assert [verdict for _, verdict in verdicts(tmp_path)] == ["ok", "OFF"]


def test_a_crash_fails_the_run_but_not_the_other_experiments(logbook, tmp_path):
    crashing = eval(compile("lambda book: 1 / 0", "crashing.py", "eval"))  # named after its file
    with pytest.raises(SystemExit, match="off: 1 of 2"):
        logbook.main(crashing, agreeing, arguments=["--out", str(tmp_path)])
    assert verdicts(tmp_path) == [("crashing", "OFF"), (Path(__file__).stem, "ok")]


def test_nothing_is_overwritten(logbook, tmp_path, monkeypatch):
    (mine := tmp_path / "table.md").write_text("mine")
    for out, message in ((tmp_path, "not empty"), (mine, "Cannot use")):
        with pytest.raises(SystemExit, match=message):
            logbook.main(agreeing, arguments=["--out", str(out)])
    assert mine.read_text() == "mine"

    monkeypatch.setattr(logbook, "ROOT", tmp_path)
    for _ in range(2):
        logbook.main(agreeing, arguments=[])
    assert len(list(tmp_path.glob("runs/*/table.csv"))) == 2


def test_an_unknown_name_is_refused(logbook, tmp_path, capsys):
    with pytest.raises(SystemExit):
        logbook.main(agreeing, arguments=["nonsense", "--out", str(tmp_path / "out")])
    assert "no experiment 'nonsense'" in capsys.readouterr().err
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("path", sorted(CONFIGS.glob("*.toml")), ids=lambda path: path.stem)
def test_every_config_has_its_models_and_their_data(path, monkeypatch):
    monkeypatch.syspath_prepend(CONFIGS)  # so that what Workshop adds is undone
    config = read_config(path)
    data = config.data | (load_table(CONFIGS, config.data_file).arrays if config.data_file else {})
    for entry in config.models.values():
        takes = signature(Workshop(CONFIGS).model(entry))
        takes.bind(**{name: value for name, value in data.items() if name in takes.parameters})
