"""Turn the columns that a config names into a model's arguments."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from bayesodds.errors import InputError
from bayesodds.io.configs.schema import DataFile, PredictEntry
from bayesodds.io.tables.files import blaming_file
from bayesodds.io.tables.options import Reading
from bayesodds.io.tables.table import read_table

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
    table = read_table(
        path, wanted, {keys[name][0] for name in source.groups if name in keys}, source
    )
    table.check_cases()
    if fitted and len(table.incomplete):
        raise InputError(
            f"line {table.incomplete[0]} has a missing value, so it cannot be predicted."
        )
    dropped = len(table.incomplete)
    note = f" and dropped {dropped:,} of them for missing values, for every model" * bool(dropped)
    sentences = [f"Read {table.rows:,} rows from {path.name}{note}."]
    if table.counts is not None:
        sentences.append(f"They stand for {table.counts.sum():,} cases.")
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
        values = values.astype(np.result_type(values, np.int64))
        values = values if table.counts is None else values.repeat(table.counts, axis=0)
        if name not in source.groups and values.ndim == 1 and np.isin(values, (0, 1)).all():
            sentences.append(f"{name} has {values.sum():,} successes in {len(values):,}.")
        if name in source.standardise:
            if not np.ptp(values, axis=0).all():
                raise InputError(f"{name!r} has a constant column, which cannot be standardised.")
            scalings[name] = Scaling(values.mean(axis=0), values.std(axis=0, ddof=1))
            values = scalings[name].apply(values)
        arrays[name] = values
    return Loaded(arrays, " ".join([*sentences, *dict.fromkeys(table.notes)]), scalings, groups)


def load_table(folder: Path, source: DataFile, fitted: Loaded | None = None) -> Loaded:
    """Read `source`, whose path is relative to `folder`. New data come with the `fitted` ones."""
    with blaming_file(path := folder / source.path, source):
        return _load(path, source, fitted)


def load_new_table(
    folder: Path, like: DataFile, fitted: Loaded, entry: PredictEntry
) -> dict[str, np.ndarray]:
    """Read every row of a file with the columns of another. `unknown` arguments get zeros."""
    unknown = entry.unknown
    columns = {name: given for name, given in like.columns.items() if name not in unknown}
    own = entry.model_dump(include={*vars(Reading())}, exclude_none=True)
    anew: dict[str, object] = {"path": entry.path, "columns": columns, "standardise": []}
    source = like.model_copy(update=dict.fromkeys(["skip", "keep", "counts"]) | own | anew)
    arrays = load_table(folder, source, fitted).arrays
    rows = len(next(iter(arrays.values())))
    return arrays | {name: np.zeros((rows, *np.shape(like.columns[name])), int) for name in unknown}
