"""Turn the columns that a config names into a model's arguments."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from bayesodds.edges.config import DataFile
from bayesodds.edges.tables.files import blaming_file, read_file
from bayesodds.edges.tables.layout import read_table
from bayesodds.errors import InputError

_MOST_NAMED_GROUPS = 12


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
    """The arrays by argument name, the names behind group numbers, and what was read in words."""

    arrays: dict[str, np.ndarray]
    summary: str
    scalings: dict[str, Scaling]
    groups: dict[str, list[str]]


def _load(path: Path, source: DataFile, fitted: Loaded | None) -> Loaded:
    keys = {n: given if isinstance(given, list) else [given] for n, given in source.columns.items()}
    wanted = list(dict.fromkeys(key for group in keys.values() for key in group))
    table = read_table(read_file(path, source.encoding, source.sheet), wanted)
    if fitted and table.incomplete:
        raise InputError(
            f"line {table.incomplete[0]} has a missing value, so it cannot be predicted."
        )
    dropped = len(table.incomplete)
    note = f" and dropped {dropped:,} of them for missing values, for every model" * bool(dropped)
    sentences = [f"Read {table.rows:,} rows from {path.name}{note}.{table.remark}"]
    arrays, scalings, groups = {}, {}, {}
    for name, group in keys.items():
        columns = [table.columns[key] for key in group]
        if name in source.groups:
            values, groups[name] = columns[0].groups(fitted.groups[name] if fitted else None)
            shown = [f"{k} = {label}" for k, label in enumerate(groups[name][:_MOST_NAMED_GROUPS])]
            shown += ["..."] * (len(groups[name]) > len(shown))
            sentences.append(f"{name} has {len(groups[name]):,} groups: {', '.join(shown)}.")
        else:
            success = source.success.get(name)
            parts = [c.numbers() if success is None else c.outcomes(success)[0] for c in columns]
            values = np.column_stack(parts) if isinstance(source.columns[name], list) else parts[0]
            if values.ndim == 1 and np.isin(values, (0, 1)).all():
                sentences.append(f"{name} has {values.sum():,} successes in {len(values):,}.")
        if name in source.standardise:
            if not np.ptp(values, axis=0).all():
                raise InputError(f"{name!r} has a constant column, which cannot be standardised.")
            scalings[name] = Scaling(values.mean(axis=0), values.std(axis=0, ddof=1))
            values = scalings[name].apply(values)
        arrays[name] = values
    return Loaded(arrays, " ".join(sentences), scalings, groups)


def load_table(folder: Path, source: DataFile, fitted: Loaded | None = None) -> Loaded:
    """Read `source`, whose path is relative to `folder`. New data come with the `fitted` ones."""
    with blaming_file(path := folder / source.path):
        return _load(path, source, fitted)


def load_new_table(
    folder: Path, like: DataFile, fitted: Loaded, path: str, unknown: list[str]
) -> dict[str, np.ndarray]:
    """Read every row of a file with the columns of another. `unknown` arguments get zeros."""
    columns = {name: given for name, given in like.columns.items() if name not in unknown}
    source = like.model_copy(update={"path": path, "columns": columns, "standardise": []})
    arrays = load_table(folder, source, fitted).arrays
    rows = len(next(iter(arrays.values())))
    return arrays | {name: np.zeros((rows, *np.shape(like.columns[name])), int) for name in unknown}
