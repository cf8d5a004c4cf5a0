"""Read successes and trials, one row a trial or one row a unit, and perhaps by group."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from bayesodds.errors import InputError
from bayesodds.io.tables.files import blaming_file
from bayesodds.io.tables.frequencies import refuse_frequencies
from bayesodds.io.tables.options import Reading, as_key
from bayesodds.io.tables.table import read_table


@dataclass(frozen=True)
class Trials:
    """The arrays have an entry for each complete row. `group` numbers the `groups` from 0."""

    successes: np.ndarray
    trials: np.ndarray
    group: np.ndarray
    groups: list[str]
    missing: int = 0
    summary: str = ""


@dataclass(frozen=True)
class TrialsFile:
    """Columns are given as on the command line: by name, or by position from 1."""

    path: Path
    column: str | None = None
    trials: str | None = None
    group: str | None = None
    success: str | None = None
    reading: Reading = field(default_factory=Reading)

    def read(self) -> Trials:
        if self.trials is not None and (self.success is not None or self.column is None):
            raise InputError("With --trials, give the --column that counts hits, and no --success.")
        if (self.group, self.reading.counts) != (None, None) and self.column is None:
            raise InputError("With --group or --counts, give the --column of outcomes too.")
        with blaming_file(self.path, self.reading):
            return self._read()

    def _read(self) -> Trials:
        keys = [as_key(key) for key in (self.column, self.trials, self.group) if key is not None]
        table = read_table(self.path, keys, keys[-1:] * (self.group is not None), self.reading)
        (column, *rest), meaning = table.columns.values(), ""
        if self.trials is None:
            successes, label = column.outcomes(self.success)
            trials, meaning = np.ones_like(successes), f" ({label})" * bool(label)
        else:
            successes, trials = column.numbers(counts=True), rest[0].numbers(counts=True)
            if {*column.values} == {0, 1} and len(np.unique(trials)) > 1:
                # The "trials" may be the counts of a frequency table.
                refuse_frequencies([column], rest[1:], table.others, rest[0])
            for row in np.flatnonzero(successes > trials)[:1]:
                raise InputError(
                    f"line {column.lines[row]} has {successes[row]} hits in {trials[row]} trials."
                )
        if (trials * (1.0 if table.counts is None else 1.0 * table.counts)).sum() > 1e15:
            raise InputError("it has over 1e15 trials.")
        if table.counts is not None:
            successes, trials = successes * table.counts, trials * table.counts
        group, groups = np.zeros_like(successes), list[str]()
        if self.group is not None:
            group, groups = rest[-1].groups()
        summary = (
            f"Read {table.rows:,} rows from {self.path.name}, from line {table.first_line}: "
            f"{successes.sum():,} successes{meaning} in {trials.sum():,} trials; "
            f"{len(table.incomplete):,} rows dropped for missing values."
        )
        summary = " ".join([summary, *table.notes])
        return Trials(successes, trials, group, groups, len(table.incomplete), summary)
