"""Read result.json. This needs no JAX, so a listing is quick."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from bayesodds.comparison.table import Table
from bayesodds.errors import BayesOddsError, InputError

# The newest that is read. A run is written as 1 unless it is a plan, or its record lists only some
# of its models.
FORMAT_VERSION = 2
RESULT_FILE, REPORT_FILE, CONFIG_FILE = "result.json", "report.html", "config.toml"


@contextmanager
def refusing_damage(folder: Path) -> Iterator[None]:
    """Turn whatever a spoilt file raises into one refusal."""
    try:
        yield
    except BayesOddsError, ImportError, PermissionError:
        raise
    except Exception as error:
        raise InputError(
            f"The run in {folder} is damaged. {type(error).__name__}: {error}"
        ) from error


def read_record(folder: Path) -> dict[str, Any]:
    if not (folder / RESULT_FILE).is_file():
        raise InputError(f"There is no run in {folder}: it has no {RESULT_FILE}.")
    with refusing_damage(folder):
        record = json.loads((folder / RESULT_FILE).read_bytes())
        if (version := record["format_version"]) > FORMAT_VERSION:
            raise InputError(
                f"The run in {folder} has format {version}, from a newer bayesodds. Upgrade it."
            )
    return record


def plans_in(record: dict[str, Any]) -> list[str]:
    """A plan's folder has these in place of a comparison."""
    return [name for name in ("design", "calibration") if name in record]


def _outcome(record: dict[str, Any]) -> str:
    """Return the best model's Bayes factor against the next most probable."""
    if plans := plans_in(record):
        return f"({' and '.join(plans)})"
    if not record["reliable"]:
        return "UNRELIABLE"
    if record.get("prior_only"):
        return "prior only"
    factor = max(
        record["bayes_factors"],
        key=lambda factor: float(record["models"][factor["second"]]["log_probability"]),
        default=None,
    )
    return f"{factor['text']} against {factor['second']}" if factor else ""


def runs_in(folder: Path) -> Table:
    """Return a row for each run, the oldest first, and a note for each that cannot be read."""
    if not folder.is_dir():
        raise InputError(f"There is no folder {folder}.")
    rows, notes = list[tuple[str, ...]](), []
    paths = sorted([*folder.glob(RESULT_FILE), *folder.glob(f"*/{RESULT_FILE}")])
    for run in (path.parent for path in paths):
        try:
            with refusing_damage(run):
                record = read_record(run)
                created = record["created"][:19].replace("T", " ")
                best = str(record["best"]) if record.get("reliable") else ""
                rows.append((str(run), created, best, _outcome(record)))
        except (BayesOddsError, PermissionError) as error:
            notes.append(str(error))
    notes += [f"There are no runs in {folder}."] * (not paths)
    header = ("run", "created (UTC)", "most probable", "Bayes factor")
    return Table(header, sorted(rows, key=lambda row: row[1]), notes)
