"""Read the wanted columns of a data file. Every command that takes a file comes through here."""

import re
from array import array
from collections.abc import Collection
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from bayesodds.errors import InputError
from bayesodds.io.tables.body import listed, rows_of_data
from bayesodds.io.tables.columns import Column
from bayesodds.io.tables.files import read_file
from bayesodds.io.tables.frequencies import refuse_frequencies
from bayesodds.io.tables.layout import Layout, find_layout, place_of
from bayesodds.io.tables.options import Key, Reading, as_key, spans
from bayesodds.io.tables.source import Source
from bayesodds.io.tables.totals import find_totals

_MOST_CASES = 10_000_000
_MOST_OTHERS = 6  # unread columns from each end, which are searched for labels and counts


@dataclass(frozen=True)
class Table:
    """The `columns` that were asked for and some `others`, in the rows that are complete.

    A row stands for `counts` cases. `notes` grows as the columns are given a meaning.
    """

    columns: dict[Key, Column]
    others: list[Column]
    counts: np.ndarray | None
    incomplete: np.ndarray
    first_line: int
    rows: int
    notes: list[str]

    def check_cases(self) -> None:
        """Refuse a frequency table that is too large to be spelt out in rows."""
        if self.counts is not None and not 0 < self.counts.sum(dtype=float) <= _MOST_CASES:
            raise InputError(f"its `counts` must add up to between 1 and {_MOST_CASES:,}.")


def _gather(source: Source, layout: Layout, keys: list[Key], reading: Reading) -> list[Column]:
    """Return these columns, and then some others. Long decimals would only take memory."""
    read = {place_of(key, layout): key for key in keys}
    if len(read) < len(keys):
        raise InputError("one column is named for two purposes.")
    cells = [cell for row in layout.below for cell in row.cells.items()]
    measured = {place for place, text in cells if re.fullmatch(r"-?\d*\.\d{4,}", text)}
    others = sorted({place for place, _ in cells if place < layout.width} - measured - {*read})
    ends = others[:_MOST_OTHERS] + others[-_MOST_OTHERS:]
    named = read | {place: layout.names.get(place, place + 1) for place in ends}
    lines, notes = array("i"), list[str]()
    found = [(place, dict[str, int](), array("i")) for place in named]
    for line, row, _ in rows_of_data(source, layout, reading, notes):
        lines.append(line)
        for place, texts, codes in found:
            codes.append(texts.setdefault(row.get(place, ""), len(texts)))
        for place in read if source.faults else ():
            if fault := source.faults.get((line, place)):
                raise InputError(f"line {line} {fault}")
    if not lines:
        raise InputError("it has no rows under its header. If it has no header, give `header 0`.")
    column = partial(Column, reading, source, layout.delimiter, notes, np.asarray(lines))
    return [column(named[p], p, [*texts], np.asarray(codes)) for p, texts, codes in found]


def _refuse_totals(amounts: list[Column], labels: list[Column], complete: np.ndarray) -> None:
    lines, found = amounts[0].lines, np.zeros_like(complete)
    # A total may or may not take in the rows that are dropped.
    for rows in [complete] + [np.ones_like(complete)] * (not complete.all()):
        found[rows] |= find_totals(*([c.take(rows) for c in part] for part in (amounts, labels)))
    kept = spans(amounts[0].reading.keep)
    if totals := [n for n in lines[found & complete].tolist() if all(n not in s for s in kept)]:
        some = listed(totals[:200], 200)
        raise InputError(
            f"line {listed(totals)} is the sum or mean of other rows, which would count twice. "
            f"Leave out every such row, as with `skip {some}`. If it is data, give `keep {some}`."
        )


def read_table(path: Path, keys: list[Key], groups: Collection[Key], reading: Reading) -> Table:
    """Read these columns, or with no keys the only one. Those of `groups` hold no amounts."""
    counted = [as_key(reading.counts)] if reading.counts and reading.counts != "0" else []
    source = read_file(path, reading)
    layout = find_layout(source, [*keys, *counted], reading)
    filled = {place + 1 for row in layout.below[len(layout.below) // 2 :] for place in row.cells}
    asked = [*(keys or sorted(filled) or [1]), *counted]
    every = _gather(source, layout, asked, reading)
    if not keys and len(asked) > 1:
        names = ", ".join((layout.names or layout.below[0].cells).values())
        raise InputError(f"choose a column, by name or position: {names}. Give --column.")
    read, lines, notes = every[: len(asked)], every[0].lines, every[0].notes
    complete = ~np.any([column.absent[column.codes] for column in read], axis=0)
    if not complete.any():
        raise InputError(
            "no row has a value in every named column. If a marker is a value, give `missing `."
        )
    columns = {column.key: column.take(complete).without_errors() for column in read}
    amounts = read[-1:] if counted else [column for column in read if column.key not in groups]
    if any(np.isfinite(column.values).any() for column in amounts):
        _refuse_totals(amounts, [column for column in every if column not in amounts], complete)
    counts = columns.pop(counted[0]).numbers(counts=True) if counted else None
    others = [column.take(complete) for column in every[len(asked) :]]
    outcomes = [column for key, column in columns.items() if key not in groups]
    refuse_frequencies(outcomes, [columns[key] for key in groups], others)
    if hidden := np.isin(lines[complete], [*source.hidden]).sum():
        notes.append(f"{hidden:,} of the rows that count are hidden in the sheet.")
    return Table(columns, others, counts, lines[~complete], lines[0], len(lines), notes)
