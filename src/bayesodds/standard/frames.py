"""Take a model's columns from a data frame: numbers, and factors with their levels."""

import re
from collections import defaultdict
from collections.abc import Collection, Mapping
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from bayesodds.errors import InputError, suggest
from bayesodds.standard.samples import as_sample, dropped

_LABEL = r"(\b|_)id$|subj|particip|group|code|site|cond"


class Columns(NamedTuple):
    """`values` are of the complete rows. A factor's are the positions of its `levels`."""

    values: dict[str, np.ndarray]
    levels: dict[str, list[str]]
    notes: list[str]
    numeric: list[str]  # the factors whose levels are numbers


def as_frame(given: Any) -> Any:
    import pandas as pd

    if not isinstance(given, pd.DataFrame):
        if not isinstance(given, Mapping) and not hasattr(given, "columns"):
            raise InputError(
                f"Give a data frame or a dict of columns, not a {type(given).__name__}."
            )
        try:
            given = pd.DataFrame({name: given[name] for name in getattr(given, "columns", given)})
        except ValueError as error:
            raise InputError(f"The columns do not make a table: {error}.") from None
    return given.set_axis([*map(str, given.columns)], axis=1)


def level_name(value: Any) -> str:
    is_number = isinstance(value, float | np.floating)
    return np.format_float_positional(value, trim="-") if is_number else str(value)


def _factor(column: Any) -> tuple[np.ndarray, list[str], bool]:
    """Return codes, with -1 for missing or blank, the levels, and whether all are numbers."""
    import pandas as pd

    ordered = isinstance(column.dtype, pd.CategoricalDtype)
    codes, found = pd.factorize(column, sort=ordered)
    numeric = all(isinstance(v, Real) and not isinstance(v, bool) for v in found)
    names = [level_name(value) for value in found]
    spelt = all(re.fullmatch(r"[-+]?\d*[.,]?\d+(e[-+]?\d+)?", name) for name in names)
    keys = range(len(names)) if ordered else list(found) if numeric else names
    levels = [*dict.fromkeys(n for _, n in sorted(zip(keys, names, strict=True)) if n.strip())]
    places = {name: place for place, name in enumerate(levels)}
    return (
        np.array([*(places.get(n, -1) for n in names), -1])[codes],
        levels,
        numeric or spelt,
    )


def _lookalikes(name: str, levels: list[str]) -> list[str]:
    spellings = defaultdict[str, list[str]](list)
    for level in levels:
        spellings[" ".join(level.casefold().split())].append(level)
    alike = [" and ".join(map(repr, some)) for some in spellings.values() if len(some) > 1]
    return [f"In {name}, {some} count as different levels." for some in alike[:3]]


def label_notes(numbers: Mapping[str, np.ndarray]) -> list[str]:
    """Point out the predictors that look like codes of groups, or like row numbers."""
    notes = []
    for name, values in numbers.items():
        found = np.unique(values)
        running = len(found) > 2 and found[0] in (0, 1) and (np.diff(found) == 1).all()
        few = 2 < len(found) <= 4 and len(values) >= 3 * len(found) and not (found % 1).any()
        if few or (running and (len(found) <= 8 or re.search(_LABEL, name, re.IGNORECASE))):
            notes.append(
                f"{name} counts as a number, but it holds only {len(found):,} whole values, from "
                f"{found[0]:g} to {found[-1]:g}. If those are labels, make it a factor in anova."
            )
    return notes


def read_columns(frame: Any, numbers: Collection[str], factors: Collection[str]) -> Columns:
    """A row in which any of them is missing is dropped, so that every model has the same rows."""
    values, levels, numeric = dict[str, Any](), {}, []
    for name in (*numbers, *factors):
        if (count := [*frame.columns].count(name)) != 1:
            fault = f"There is no column {name!r}. {suggest(name, frame.columns)}"
            raise InputError(f"{count} columns are named {name!r}." if count else fault)
        if name in numbers:
            values[name] = as_sample(f"The column {name!r}", frame[name])
        else:
            values[name], levels[name], is_numeric = _factor(frame[name])
            numeric += [name] * is_numeric
    kept = np.all([v >= 0 if n in levels else ~np.isnan(v) for n, v in values.items()], axis=0)
    if not kept.any():
        raise InputError(f"No row has a value in each of {', '.join(values)}.")
    values = {name: column[kept] for name, column in values.items()}
    notes = dropped(kept, "the data")
    for name, every in levels.items():
        used, values[name] = np.unique(values[name], return_inverse=True)
        levels[name] = [every[code] for code in used]
        if len(used) < 2:
            raise InputError(f"The column {name!r} is constant: it is always {levels[name][0]!r}.")
        notes += _lookalikes(name, levels[name])
    return Columns(values, levels, notes, numeric)
