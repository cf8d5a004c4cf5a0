"""Read the columns that a config names from a delimited text file."""

import csv
import io
import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from bayesodds.edges.config import DataFile
from bayesodds.errors import InputError, suggest

MAX_FILE_BYTES = 200_000_000
_DELIMITERS = (",", ";", "\t", "|")
_MOST_TITLE_LINES = 100
_MISSING = {"", "na", "n/a", "nan", "null", "#n/a", "."}
_TRUTHS = {"true": "1", "false": "0", "yes": "1", "no": "0"}
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?", re.ASCII)
_GROUPED = r"[+-]?[1-9]\d{0,2}[%s]\d{3}"

Rows = list[tuple[int, list[str]]]  # line number and cells


@dataclass(frozen=True)
class Scaling:
    """How columns were standardised. New data must be treated the same."""

    centre: np.ndarray
    spread: np.ndarray

    def apply(self, values: np.ndarray) -> np.ndarray:
        if np.ndim(self.centre) and values.shape[-1:] != self.centre.shape:
            raise ValueError("another number of columns")
        return (values - self.centre) / self.spread


@dataclass(frozen=True)
class Loaded:
    """The arrays by argument name, and a sentence on what was read."""

    arrays: dict[str, np.ndarray]
    summary: str
    scalings: dict[str, Scaling]


def _key(name: str) -> str:
    return " ".join(name.split())


def _header(cells: list[str], wanted: list[str]) -> list[str]:
    """Return the names, spelt as they are wanted where only their case differs."""
    names = [_key(cell) for cell in cells]
    spellings = {name.casefold(): name for name in wanted if name not in names}
    return [name if name in wanted else spellings.get(name.casefold(), name) for name in names]


def _find_header(text: str, wanted: list[str]) -> tuple[str, int]:
    """Return the delimiter and line at which the wanted names stand, so nothing is guessed."""
    lines = text.split("\n", _MOST_TITLE_LINES)[:_MOST_TITLE_LINES]
    readings = [
        (
            _header(
                next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), []), wanted
            ),
            delimiter,
            number,
        )
        for number, line in enumerate(lines)
        for delimiter in _DELIMITERS
    ]
    cells, delimiter, number = max(readings, key=lambda r: (len({*wanted} & {*r[0]}), len(r[0])))
    for name in wanted:
        if name not in cells:
            raise InputError(
                f"there is no column {name!r}. {suggest(name, filter(None, cells))}"
                + (" Separate fields by commas, semicolons or tabs." if len(cells) == 1 else "")
            )
        if cells.count(name) > 1:
            raise InputError(f"line {number + 1} has two columns named {name!r}.")
    # A lone column has no delimiter, and its commas are decimal marks.
    return (delimiter if len(cells) > 1 else ";"), number


def _read_rows(text: str, wanted: list[str]) -> tuple[Rows, str]:
    delimiter, skipped = _find_header(text, wanted)
    body = io.StringIO(text.split("\n", skipped)[-1])
    reader = csv.reader(body, delimiter=delimiter, skipinitialspace=delimiter != "\t", strict=True)
    header = _header(next(reader), wanted)
    places = [header.index(name) for name in wanted]
    named = max(i for i, name in enumerate(header) if name) + 1
    rows = []
    for cells in reader:
        line = skipped + reader.line_num
        if not "".join(cells).strip():
            continue
        if len(cells) < named or "".join(cells[len(header) :]).strip():
            raise InputError(
                f"line {line} has {len(cells)} fields, but the header has {len(header)}."
            )
        rows.append((line, [cells[place].strip() for place in places]))
    return rows, delimiter


def _parse_column(name: str, lines: list[int], cells: list[str], delimiter: str) -> np.ndarray:
    """Return numbers, whole if all are, where `cells` use one decimal mark throughout."""
    for mark, other in (",.", ".,"):
        marked = [(line, cell) for line, cell in zip(lines, cells, strict=True) if mark in cell]
        # Thousands are grouped by commas anywhere, and by points where semicolons part the fields.
        doubtful = mark == "," or delimiter == ";"
        if marked and doubtful and all(re.fullmatch(_GROUPED % mark, cell) for _, cell in marked):
            line, cell = marked[0]
            raise InputError(
                f"line {line}, column {name!r}: {cell!r} could be a decimal or thousands. "
                "Save the file with commas between fields, decimal points and no grouping."
            )
        if marked and mark == "," and any(other in cell for cell in cells):
            line, cell = marked[0]
            raise InputError(
                f"line {line}, column {name!r}: {cell!r} has a comma; the column also has points."
            )
    texts = [
        _TRUTHS.get(cell.lower(), cell.lower().replace(",", ".").replace("\N{MINUS SIGN}", "-"))
        for cell in cells
    ]
    for line, cell, text in zip(lines, cells, texts, strict=True):
        if not _NUMBER.fullmatch(text):
            raise InputError(
                f"line {line}, column {name!r}: {cell!r} is not a number. "
                "Code labels as 0, 1, 2 and so on."
            )
    values = np.array(texts, float)
    whole = (values == np.round(values)).all() and np.abs(values).max() < 2**53
    return values.astype(np.int64) if whole else values


def _load(path: Path, source: DataFile, may_drop: bool) -> Loaded:
    if path.suffix.lower() in (".xlsx", ".xls", ".ods"):
        raise InputError("spreadsheets are not read. Save the sheet as CSV.")
    if path.stat().st_size > MAX_FILE_BYTES:
        raise InputError(f"the file is over the limit of {MAX_FILE_BYTES:,} bytes.")
    groups = {
        name: [_key(c) for c in ([given] if isinstance(given, str) else given)]
        for name, given in source.columns.items()
    }
    wanted = list(dict.fromkeys(column for group in groups.values() for column in group))
    rows, delimiter = _read_rows(path.read_text(encoding=source.encoding), wanted)
    complete = [
        (line, cells) for line, cells in rows if not any(cell.lower() in _MISSING for cell in cells)
    ]
    for line in sorted(dict(rows).keys() - dict(complete).keys()) if not may_drop else ():
        raise InputError(f"line {line} has a missing value, so it cannot be predicted.")
    if not complete:
        raise InputError("no row has a value in every named column.")
    lines = [line for line, _ in complete]
    columns = {
        name: _parse_column(name, lines, [cells[i] for _, cells in complete], delimiter)
        for i, name in enumerate(wanted)
    }

    arrays, scalings = {}, {}
    for name, group in groups.items():
        values = np.column_stack([columns[column] for column in group])
        values = values[:, 0] if isinstance(source.columns[name], str) else values
        if name in source.standardise:
            if not np.ptp(values, axis=0).all():
                raise InputError(f"{name!r} has a constant column, which cannot be standardised.")
            scalings[name] = Scaling(values.mean(axis=0), values.std(axis=0, ddof=1))
            values = scalings[name].apply(values)
        arrays[name] = values
    dropped = len(rows) - len(complete)
    note = (
        f" and dropped {dropped:,} of them for missing values, for every model" if dropped else ""
    )
    return Loaded(arrays, f"Read {len(rows):,} rows from {path.name}{note}.", scalings)


def load_table(folder: Path, source: DataFile, may_drop: bool = True) -> Loaded:
    """Read `source`, whose path is relative to `folder`."""
    path = folder / source.path
    try:
        return _load(path, source, may_drop)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    except (UnicodeError, LookupError) as error:
        raise InputError(
            f"{path} cannot be read as {source.encoding}. Save it as UTF-8, or set encoding in "
            '[data_file], for example to "cp1252" or "utf-16".'
        ) from error
    except (InputError, csv.Error) as error:
        raise InputError(f"{path}: {error}") from error


def load_new_table(
    folder: Path, like: DataFile, path: str, unknown: list[str]
) -> dict[str, np.ndarray]:
    """Read every row of a file with the columns of another. `unknown` arguments get zeros."""
    columns = {name: given for name, given in like.columns.items() if name not in unknown}
    source = like.model_copy(update={"path": path, "columns": columns, "standardise": []})
    arrays = load_table(folder, source, may_drop=False).arrays
    rows = len(next(iter(arrays.values())))
    return arrays | {name: np.zeros((rows, *np.shape(like.columns[name])), int) for name in unknown}
