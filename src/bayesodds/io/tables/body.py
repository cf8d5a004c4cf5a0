"""Go through the rows under the header, and refuse any that does not fit the table."""

import re
from collections.abc import Iterator
from itertools import islice

from bayesodds.errors import InputError
from bayesodds.io.tables.layout import Layout, folded
from bayesodds.io.tables.options import Reading, spans
from bayesodds.io.tables.source import Row, Source

# What Qualtrics writes in the further lines of its header, and SurveyMonkey after an empty cell.
_SURVEY = re.compile(r"\{.ImportId.:.*|Start Date|Response ?ID|((Open-Ended )?Response)", re.S)


def listed(lines: list[int], most: int = 20) -> str:
    return ",".join(map(str, lines[:most])) + f" and {len(lines) - most:,} more" * (
        len(lines) > most
    )


def _is_header(row: Row, at: int, names: list[str]) -> bool:
    """Surveys have several lines of header, and files that were joined have it again."""
    marks = map(_SURVEY.fullmatch, row.cells.values()) if names and at < 2 else ()
    if any(mark and not (mark[1] and 0 in row.cells) for mark in marks):
        return True
    if not len(row.cells) == len(names) > 1 or folded(min(row.cells.values())) not in names:
        return False
    texts = [*map(folded, row.cells.values())]
    if texts != names and sorted(texts) == sorted(names):
        raise InputError(f"line {row.line} has the header in another order. Align the columns.")
    return texts == names


def _check_quotes(row: Row, delimiter: str) -> None:
    for cell in (cell for cell in row.cells.values() if "\n" in cell):
        if cell.count(delimiter) == (row.width - 1) * len(re.findall("\n+", cell)):
            raise InputError(
                f"line {row.line} opens a quote that takes in whole rows. If quotes are text, "
                f"give `quote `. If this is one cell, give `keep {row.line}`."
            )


def rows_of_data(
    source: Source, layout: Layout, reading: Reading, notes: list[str]
) -> Iterator[Row]:
    """Yield the rows. The lines that are left out go into `notes`."""
    skipped, kept, left = spans(reading.skip), spans(reading.keep), list[int]()
    names, last = [*map(folded, layout.names.values())], max(layout.names, default=layout.width - 1)
    rows = islice(source.rows(layout.delimiter, layout.start), bool(names), None)
    for at, row in enumerate(rows):
        judged = not (kept and any(row.line in span for span in kept))
        if (skipped and any(row.line in s for s in skipped)) or (
            judged and _is_header(row, at, names)
        ):
            left.append(row.line)
            continue
        if judged and not source.grid:
            _check_quotes(row, layout.delimiter)
        if not source.grid and (row.width <= last or max(row.cells) >= layout.width):
            raise InputError(
                f"line {row.line} has {row.width} fields, but the table has {layout.width}. "
                f"Mend it, or give `skip {row.line}`, `header` or `delimiter`."
            )
        yield row
    notes += [f"Lines skipped: {listed(left)}."] * bool(left)
