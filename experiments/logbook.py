"""What the experiments share: reading configs/, logging, saving figures, and the table."""

import argparse
import csv
import runpy
import sys
import tempfile
import time
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from numpy.typing import ArrayLike
from xarray import Dataset

import bayesodds as bo

ROOT = Path(__file__).resolve().parent.parent
BLUE, VERMILION = "#0072b2", "#d55e00"  # Okabe and Ito's, as in bo.plots
MOST_ERRORS = 4
ROUNDING = 1e-9  # the error allowed to a closed form, which states none
COLUMNS = ("experiment", "quantity", "exact", "computed", "error", "miss", "verdict")


def load_models(name: str) -> SimpleNamespace:
    return SimpleNamespace(**runpy.run_path(str(ROOT / f"configs/{name}_models.py")))


def load_data(name: str) -> pd.DataFrame:
    return pd.read_csv(ROOT / f"configs/data/{name}.csv")


@dataclass(frozen=True)
class Row:
    """`miss` is in stated errors. It is NaN, and so off, if a value or its error is missing."""

    experiment: str
    quantity: str
    exact: float
    computed: float
    error: float
    miss: float

    @property
    def ok(self) -> bool:
        return abs(self.miss) <= MOST_ERRORS

    def cells(self, digits: int = 7) -> tuple[str, ...]:
        values = f"{self.exact:.{digits}g}", f"{self.computed:.{digits}g}"
        judgement = f"{self.error:.2g}", f"{self.miss:z.1f}", "ok" if self.ok else "OFF"
        return self.experiment, self.quantity, *values, *judgement


@dataclass
class Logbook:
    """One experiment's folder, and its rows of the table."""

    folder: Path
    rows: list[Row] = field(default_factory=list)

    def log(self, *things: object) -> None:
        with (self.folder / "log.txt").open("a", encoding="utf-8") as file:
            for stream in (sys.stdout, file):
                print(*things, sep="\n", file=stream, flush=True)

    def check(self, quantity: str, exact: ArrayLike, computed: ArrayLike, error: ArrayLike) -> None:
        """Add a row to the table. Of arrays, it shows the entry that misses by the most errors."""
        exact, computed, error = map(np.ravel, np.broadcast_arrays(exact, computed, error))
        miss = (computed - exact) / np.where(np.isfinite(error), error.clip(ROUNDING), np.nan)
        worst = np.argmax(np.abs(miss))  # a NaN comes first
        quantity += f", worst of {miss.size:,}" if miss.size > 1 else ""
        numbers = (float(values[worst]) for values in (exact, computed, error, miss))
        self.rows.append(Row(self.folder.name, quantity, *numbers))
        self.log("{1}: exact {2}, computed {3} with error {4}, {6}".format(*self.rows[-1].cells()))

    def check_factor(self, quantity: str, exact: float, comparison: bo.Comparison) -> None:
        """Check the log Bayes factor of the first of two models."""
        factor = comparison.bayes_factor(*comparison.evidence)
        self.log(comparison)
        self.check(quantity, exact, factor.log, factor.se)

    def check_surface(self, quantity: str, exact: ArrayLike, surface: Dataset) -> None:
        """Check that log Bayes factor in every cell."""
        self.check(quantity, exact, surface["log_bf"][0].values, surface["log_bf_se"][0].values)

    @contextmanager
    def figure(self, name: str, rows: int = 1, columns: int = 1, **options: Any) -> Iterator[Any]:
        """Yield the axes of a new figure, and then save it as PNG and SVG."""
        figure = Figure(figsize=(0.8 + 4.4 * columns, 0.6 + 3.6 * rows), layout="constrained")
        yield figure.subplots(rows, columns, **options)
        for suffix in ("png", "svg"):
            figure.savefig(self.folder / f"{name}.{suffix}", dpi=130)


Experiment = Callable[[Logbook], None]


def _new_folder(out: Path | None) -> Path:
    if out is None:
        (ROOT / "runs").mkdir(exist_ok=True)
        prefix = time.strftime("experiments-%Y%m%d-%H%M%S-")
        return Path(tempfile.mkdtemp(prefix=prefix, dir=ROOT / "runs"))
    try:
        out.mkdir(parents=True, exist_ok=True)
        if any(out.iterdir()):
            sys.exit(f"{out} is not empty. Give --out a new or empty folder.")
    except OSError as error:
        sys.exit(f"Cannot use {out} as a folder: {error.strerror}.")
    return out


def _run(experiment: Experiment, folder: Path) -> list[Row]:
    folder.mkdir()
    book, started = Logbook(folder), time.perf_counter()
    book.log(f"== {folder.name} ==")
    try:
        experiment(book)
    except Exception as error:  # a failure becomes a row, so that the others still run
        book.log(traceback.format_exc())
        book.check(f"stopped by {type(error).__name__}", np.nan, np.nan, np.nan)
    book.log(f"{time.perf_counter() - started:.0f} s\n")
    return book.rows


def _write_table(rows: list[Row], folder: Path) -> str:
    with (folder / "table.csv").open("x", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([COLUMNS, *(row.cells(digits=15) for row in rows)])
    lines = [COLUMNS, ["---"] * len(COLUMNS), *(row.cells() for row in rows)]
    markdown = "".join(f"| {' | '.join(line)} |\n" for line in lines)
    (folder / "table.md").write_text(markdown, encoding="utf-8")
    return markdown


def main(*experiments: Experiment, arguments: Sequence[str] | None = None) -> None:
    """Run experiments, each named after its file. Exit with status 1 if a row is off."""
    by_name = {Path(run.__code__.co_filename).stem: run for run in experiments}
    parser = argparse.ArgumentParser(description="Set exact values beside computed ones.")
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"of: {', '.join(by_name)}")
    parser.add_argument("--out", type=Path, metavar="DIR", help="a new or empty folder")
    options = parser.parse_args(arguments)
    if unknown := [name for name in options.names if name not in by_name]:
        parser.error(f"there is no experiment {unknown[0]!r}. Choose from {', '.join(by_name)}.")
    folder, names = _new_folder(options.out), dict.fromkeys(options.names or by_name)
    rows = [row for name in names for row in _run(by_name[name], folder / name)]
    print(_write_table(rows, folder), f"Saved in {folder}", sep="\n")
    if off := sum(not row.ok for row in rows):
        sys.exit(f"Rows that are off: {off} of {len(rows)}.")
