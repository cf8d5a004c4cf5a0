"""Notice a frequency table, whose rows must not be taken for one case each."""

import numpy as np

from bayesodds.errors import InputError
from bayesodds.io.tables.cells import THOUSANDS
from bayesodds.io.tables.columns import Column

_LEAST_CROSSED = 0.7  # of the combinations, as those with a count of 0 are often left out


def _combinations(columns: list[Column]) -> int:
    joint = np.zeros(1, np.int64)
    for column in columns:
        joint = np.unique(joint * len(column.texts) + column.codes, return_inverse=True)[1]
    return int(joint.max()) + 1


def _holds_counts(column: Column) -> bool:
    """Row numbers and codes of 0 and 1 are whole too."""
    values, size = column.values, len(column.codes)
    odd = (column.texts[k] for k in np.flatnonzero((values % 1 > 0) | (values < 0)))
    running = len(values) == size and bool((np.diff(values) == 1).all())
    running = running and bool(values[0] < 2 or size > 4 or column.place == 0)
    numeric = 2 * np.isfinite(values).sum() > len(values) and (values > 1).any()
    return bool(numeric and not running) and all(map(THOUSANDS.fullmatch, odd))


def _is_categorical(column: Column) -> bool:
    """Whether it holds words, consecutive numbers, or two numbers that recur."""
    steps = np.diff(np.sort(column.values))
    two = len(steps) == 1 and len(column.codes) > 2
    return len(steps) > 0 and bool(two or np.isnan(steps).all() or (steps == 1).all())


@np.errstate(invalid="ignore")
def refuse_frequencies(
    outcomes: list[Column], groups: list[Column], others: list[Column], trials: Column | None = None
) -> None:
    """Refuse a table whose combinations each occur once beside counts: `trials`, or any other."""
    read = outcomes + groups
    size, crossing = len(read[0].codes), [*filter(_is_categorical, outcomes or groups)]
    factors = [c for c in others if 2 * len(c.texts) <= size and not (c.values % 1 > 0).any()]
    binary = not trials and all(len(c.texts) < 3 and not (c.values > 2).any() for c in outcomes)
    suspects = [trials] if trials else others[::-1]
    for counts in filter(_holds_counts, suspects) if read[0].reading.counts is None else ():
        every = read + [column for column in factors if column is not counts]
        # A subject's number makes rows unique too, but a subject has only one of the outcomes.
        rests = ((one, [column for column in every if column is not one]) for one in crossing)
        crossed = (size >= _LEAST_CROSSED * len(c.texts) * _combinations(rest) for c, rest in rests)
        if (binary and _combinations(read) == size) or (
            crossing and all(crossed) and _combinations(every) == size
        ):
            raise InputError(
                f"each combination occurs once, beside {counts.key!r}, which looks like a column "
                f"of counts. If it says how often each row occurs, give `counts {counts.key}`"
                f"{' in place of --trials' * bool(trials)}. If not, give `counts 0`."
            )
