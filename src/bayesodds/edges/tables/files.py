"""Read a text file or a workbook as rows of text cells."""

import csv
import io
import warnings
import zipfile
from bisect import bisect_left
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bayesodds.edges.tables.meaning import is_number
from bayesodds.errors import InputError, suggest

MAX_FILE_BYTES = 200_000_000
DELIMITERS = (",", ";", "\t", "|")
Line = tuple[int, list[str]]  # its number, and its cells


@dataclass(frozen=True)
class Text:
    text: str
    delimiters = DELIMITERS
    hidden, shared = frozenset[int](), frozenset[tuple[int, int]]()

    def lines(self, delimiter: str, skipped: int = 0, strict: bool = True) -> Iterator[Line]:
        """Yield the lines that are not blank. Unless `strict`, a quote cannot span lines."""
        body = io.StringIO(self.text.split("\n", skipped)[-1])
        options: dict[str, Any] = {"delimiter": delimiter, "skipinitialspace": delimiter != "\t"}
        if strict:
            reader = csv.reader(body, strict=True, **options)
            rows = ((reader.line_num, cells) for cells in reader)
        else:
            rows = ((n, next(csv.reader([line], **options), [])) for n, line in enumerate(body, 1))
        for number, cells in rows:
            if "".join(cells).strip():
                yield skipped + number, [cell.strip() for cell in cells]


@dataclass(frozen=True)
class Sheet:
    """Every row is as wide as the widest.

    `hidden` has line numbers. `shared` has the line and place of each cell under a merged number.
    """

    rows: list[Line]
    hidden: frozenset[int]
    shared: frozenset[tuple[int, int]]
    delimiters = ("",)

    def lines(self, delimiter: str, skipped: int = 0, strict: bool = True) -> Iterator[Line]:
        return (line for line in self.rows if line[0] > skipped)


def _read_text(path: Path, encoding: str | None) -> Text:
    from charset_normalizer import from_bytes

    content = path.read_bytes()
    if encoding is not None:
        try:
            text = content.decode(encoding)
        except LookupError as error:
            raise InputError(f"there is no text encoding {encoding!r}.") from error
    elif found := from_bytes(content, threshold=1, cp_isolation=["utf_8", "utf_16", "cp1252"]):
        text = str(found.best())
    else:
        raise UnicodeError
    return Text(io.StringIO(text.removeprefix("\ufeff"), newline=None).read())


def _sheet_rows(values: Any, formulas: Any) -> list[Line]:
    rows = list[Line]()
    for sheet in (values, formulas):
        sheet.reset_dimensions()  # some programs state them wrongly, which would cut rows off
    for number, (cells, written) in enumerate(zip(values.values, formulas.values, strict=True), 1):
        for value, formula in zip(cells, written, strict=True):
            if value is None and formula is not None and not _gives_text(formula):
                raise InputError(
                    f"line {number} has a formula with no saved value. "
                    "Open the workbook in a spreadsheet program and save it."
                )
        texts = ["" if value is None else str(value).strip() for value in cells]
        while texts and not texts[-1]:
            texts.pop()
        rows += [(number, texts)] * bool(texts)
    width = max((len(cells) for _, cells in rows), default=0)
    if (size := width * len(rows)) > MAX_FILE_BYTES:
        raise InputError(f"the sheet spans {size:,} cells; the limit is {MAX_FILE_BYTES:,}.")
    return [(number, cells + [""] * (width - len(cells))) for number, cells in rows]


def _gives_text(formula: Any) -> bool:
    """A formula that returns "" is saved with no value too."""
    return '""' in str(formula) or not str(formula).strip()


def _as_shown(rows: list[Line], sheet: Any) -> Sheet:
    """Repeat each merged label on the lines that it spans, and note the hidden lines."""
    from openpyxl.utils import range_boundaries
    from openpyxl.xml.functions import iterparse

    hidden, shared, line = set[int](), set[tuple[int, int]](), 0
    numbers = [number for number, _ in rows]
    # A sheet that openpyxl streams tells of neither, and one that it loads takes far more memory.
    with sheet._get_source() as source:
        for _, element in iterparse(source):
            if element.tag.endswith("}row"):
                line = int(element.get("r", line + 1))
                if element.get("hidden") in ("1", "true"):
                    hidden.add(line)
            elif element.tag.endswith("}mergeCell"):
                column, top, _, bottom = range_boundaries(element.get("ref"))
                spanned = rows[bisect_left(numbers, top) : bisect_left(numbers, bottom + 1)]
                if spanned and spanned[0][0] == top and column <= len(spanned[0][1]):
                    text = spanned[0][1][column - 1]
                    for number, cells in spanned[1:]:
                        cells[column - 1] = text
                        shared |= {(number, column - 1)} if is_number(text) else set()
            element.clear()
    return Sheet(rows, frozenset(hidden), frozenset(shared))


def _read_workbook(path: Path, sheet: str | None) -> Sheet:
    from openpyxl import load_workbook

    with zipfile.ZipFile(path) as archive:
        if sum(part.file_size for part in archive.infolist()) > 5 * MAX_FILE_BYTES:
            raise InputError(f"the workbook unpacks to over {5 * MAX_FILE_BYTES:,} bytes.")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # of styles and extensions, which are not read
        content = path.read_bytes()
        values, formulas = (
            load_workbook(io.BytesIO(content), read_only=True, data_only=only)
            for only in (True, False)
        )
        names = [one.title for one in values.worksheets]
        if sheet is not None and sheet not in names:
            raise InputError(f"there is no sheet {sheet!r}. {suggest(sheet, names)}")
        filled = [n for n in names if any(cell is not None for r in values[n].values for cell in r)]
        if sheet is None and len(filled) > 1:
            raise InputError(f"choose a sheet: {', '.join(filled)}.")
        chosen = sheet or (filled or names)[0]
        return _as_shown(_sheet_rows(values[chosen], formulas[chosen]), values[chosen])


def read_file(path: Path, encoding: str | None, sheet: str | None) -> Text | Sheet:
    if path.suffix.lower() in (".xls", ".ods", ".numbers"):
        raise InputError(f"{path.suffix} files are not read. Save the sheet as xlsx or CSV.")
    if path.stat().st_size > MAX_FILE_BYTES:
        raise InputError(f"the file is over the limit of {MAX_FILE_BYTES:,} bytes.")
    if path.suffix.lower() not in (".xlsx", ".xlsm"):
        return _read_text(path, encoding)
    try:
        return _read_workbook(path, sheet)
    except (zipfile.BadZipFile, KeyError, SyntaxError) as error:
        raise InputError("it is not an xlsx workbook, or it is damaged or locked.") from error


@contextmanager
def blaming_file(path: Path) -> Iterator[None]:
    """Turn whatever goes wrong in reading into a refusal that names the file."""
    try:
        yield
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    except UnicodeError as error:
        raise InputError(
            f"{path} cannot be read as text. Save it as UTF-8, or give its encoding."
        ) from error
    except (InputError, csv.Error) as error:
        raise InputError(f"{path}: {error}") from error
