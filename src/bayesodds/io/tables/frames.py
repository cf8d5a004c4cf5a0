"""Read a file's columns as a data frame, or as a tally of their labels."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from bayesodds.io.tables.files import blaming_file, read_file
from bayesodds.io.tables.layout import find_layout, folded
from bayesodds.io.tables.options import Reading
from bayesodds.io.tables.table import Table, read_table


def column_names(path: Path, reading: Reading, known: str) -> list[str]:
    """Return the names in the header that has the `known` one, but for that."""
    with blaming_file(path, reading):
        names = find_layout(read_file(path, reading), [known], reading).names.values()
    taken = {folded(known), folded(reading.counts or "")}
    return [name for name in names if name and folded(name) not in taken]


def _told(path: Path, table: Table) -> list[str]:
    lost = len(table.incomplete)
    note = f" and dropped {lost:,} of them for missing values, for every model" * bool(lost)
    told = [
        f"Read {table.rows:,} rows of {', '.join(map(str, table.columns))} from {path.name}{note}."
    ]
    if table.counts is not None:
        told.append(f"They stand for {table.counts.sum():,} cases.")
    return [*told, *table.notes]


def _labels(table: Table, name: str) -> Any:
    import pandas as pd

    return pd.Categorical.from_codes(*table.columns[name].groups())


def read_frame(
    path: Path, reading: Reading, numbers: list[str], labels: list[str], either: Sequence[str] = ()
) -> tuple[Any, list[str]]:
    """Return the complete rows, and what was read in words.

    A column of `either` holds labels if none is a number, or if the file labels its two codes.
    """
    import pandas as pd

    with blaming_file(path, reading):
        table, columns = read_table(path, [*numbers, *either, *labels], labels, reading), {}
        for name, column in table.columns.items():
            words = np.isnan(column.values)
            worded = name in either and (
                words.all() or (len(words) == 2 and bool(column.value_labels))
            )
            is_label = name in labels or worded
            columns[name] = _labels(table, str(name)) if is_label else column.numbers() * 1.0
        frame = pd.DataFrame(columns)
        if table.counts is not None:
            table.check_cases()
            frame = frame.loc[frame.index.repeat(table.counts)].reset_index(drop=True)
    return frame, _told(path, table)


def read_tally(path: Path, reading: Reading, names: list[str]) -> tuple[Any, list[str]]:
    """Return how many cases have each combination of labels, and what was read in words."""
    import pandas as pd

    from bayesodds.io.tables.frequencies import refuse_frequencies

    with blaming_file(path, reading):
        table = read_table(path, [*names], names, reading)
        *groups, outcome = table.columns.values()
        refuse_frequencies([outcome], groups, table.others)
        labels = [_labels(table, name) for name in names]
        counts = np.ones(len(outcome.codes)) if table.counts is None else table.counts * 1.0
    tally = pd.Series(counts).groupby(labels if len(labels) > 1 else labels[0], observed=True).sum()
    return tally, _told(path, table)
