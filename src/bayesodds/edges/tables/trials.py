"""Read successes and trials, one row a trial or one row a unit, and perhaps by group."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from bayesodds.edges.tables.files import blaming_file, read_file
from bayesodds.edges.tables.layout import Key, only_column, read_table
from bayesodds.errors import InputError

_LAST_POSITION = 99  # a larger number is a name, such as a year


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
    sheet: str | None = None
    encoding: str | None = None

    def read(self) -> Trials:
        if self.trials is not None and (self.success is not None or self.column is None):
            raise InputError("With --trials, give the --column that counts hits, and no --success.")
        if self.group is not None and self.column is None:
            raise InputError("With --group, give the --column of outcomes too.")
        with blaming_file(self.path):
            return self._read()

    def _read(self) -> Trials:
        source = read_file(self.path, self.encoding, self.sheet)
        first = only_column(source) if self.column is None else _key(self.column)
        keys = [first, *(_key(given) for given in (self.trials, self.group) if given is not None)]
        if len({*keys}) < len(keys):
            raise InputError("one column is named for two purposes.")
        table = read_table(source, keys)
        column, meaning = table.columns[first], ""
        if self.trials is None:
            successes, label = column.outcomes(self.success)
            trials, meaning = np.ones_like(successes), f" ({label!r})" * bool(label)
        else:
            successes, trials = column.counts(), table.columns[_key(self.trials)].counts()
            for row in np.flatnonzero(successes > trials)[:1]:
                raise InputError(
                    f"line {column.lines[row]} has {successes[row]} hits in {trials[row]} trials."
                )
        group, groups = np.zeros_like(successes), list[str]()
        if self.group is not None:
            group, groups = table.columns[_key(self.group)].groups()
        summary = (
            f"Read {table.rows:,} rows from {self.path.name}, from line {table.first_line}: "
            f"{successes.sum():,} successes{meaning} in {trials.sum():,} trials; "
            f"{len(table.incomplete):,} rows dropped for missing values.{table.remark}"
        )
        return Trials(successes, trials, group, groups, len(table.incomplete), summary)


def _key(given: str) -> Key:
    return int(given) if given.isdecimal() and 1 <= int(given) <= _LAST_POSITION else given
