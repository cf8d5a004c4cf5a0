"""The data of a test of location: one sample, paired ones, or two independent ones."""

from typing import Any, NamedTuple

import numpy as np

from bayesodds.comparison.table import Table
from bayesodds.errors import InputError
from bayesodds.numerics.inputs import one_number
from bayesodds.numerics.weights import Floats
from bayesodds.standard.samples import complete, described, difference


class Samples(NamedTuple):
    """`data` has the values `y`, and for two samples `first`, which is 1 for those of the first."""

    data: dict[str, Floats]
    kind: str
    contrast: str
    descriptives: Table
    notes: tuple[str, ...]


def label_of(given: Any, default: str) -> str:
    """A pandas column brings its name."""
    name = getattr(given, "name", None)
    return name if isinstance(name, str) else default


def labels_of(x: Any, y: Any) -> tuple[str, str]:
    labels = label_of(x, "x"), label_of(y, "y")
    return ("x", "y") if labels[0] == labels[1] else labels


def _in_turn(x: Any, y: Any, counts: list[int]) -> np.ndarray:
    """Order two samples' rows as in the data frame that they came from, or else evenly mixed."""
    if all(hasattr(sample, "dropna") and sample.index.dtype.kind in "iu" for sample in (x, y)):
        rows = np.concatenate([sample.dropna().index for sample in (x, y)])
        if len(np.unique(rows)) == len(rows) == sum(counts):
            return np.argsort(rows)
    return np.argsort(np.concatenate([np.arange(n) / n for n in counts]), kind="stable")


def read_samples(x: Any, y: Any, paired: bool, mu: float) -> Samples:
    """`mu` is taken off the first sample, so that the null is 0."""
    mu, (first, second) = one_number("mu", mu, -1e300, 1e300), labels_of(x, y)
    if not isinstance(paired, bool | np.bool_) or (paired and y is None):
        raise InputError("paired is True or False, and a paired test needs both x and y.")
    given = {first: x} if y is None else {first: x, second: y}
    if paired or y is None:
        columns, notes = complete(given)
    else:
        read = [complete({name: sample}) for name, sample in given.items()]
        columns, notes = [one[0][0] for one in read], [note for one in read for note in one[1]]
    shown = dict(zip(given, columns, strict=True))
    for name in (name for name, values in shown.items() if not len(values)):
        raise InputError(f"{name} has no values.")
    contrast = " - ".join(given) + (f" - {mu:g}" if mu > 0 else f" + {-mu:g}") * bool(mu)
    if y is None:
        data, kind = {"y": difference(columns[0], mu) if mu else columns[0]}, "One-sample"
    elif paired:
        shown[" - ".join(given)] = columns[0] - columns[1]
        data, kind = {"y": difference(columns[0], columns[1] + mu)}, "Paired"
    else:
        counts, kind = [len(column) for column in columns], "Two-sample"
        values = np.concatenate(columns)
        is_first, order = np.repeat([1.0, 0.0], counts), _in_turn(x, y, counts)
        values = difference(values, mu * is_first) if mu else values
        data = {"y": values[order], "first": is_first[order]}
    return Samples(data, kind, contrast, described(shown), tuple(notes))


def checked_rows(data: dict[str, Any], names: tuple[str, ...]) -> dict[str, Floats]:
    """Return the named data as complete columns, of which `first` holds 0 and 1."""
    for name in (name for name in names if name not in data):
        raise InputError(f"The model needs {name!r}, which is not in the data.")
    columns, notes = complete({name: data[name] for name in names})
    if notes:
        raise InputError(f"{' or '.join(names)} has missing values. Leave those rows out.")
    rows = dict(zip(names, columns, strict=True))
    if "first" in rows and {*np.unique(rows["first"])} != {0, 1}:
        raise InputError("first must be 1 for the first sample and 0 for the second, with both.")
    return rows


def groups_of(data: dict[str, Floats]) -> list[Floats]:
    return [data["y"][data["first"] == k] for k in (1, 0)] if "first" in data else [data["y"]]
