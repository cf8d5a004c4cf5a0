"""Find rows that sum up others, as they would count the data twice.

A row is weighed in bits: how unlikely its numbers are to equal those sums by chance, less the
number of places in which such a chance could have been met.
"""

from collections.abc import Callable, Iterable
from functools import partial

import numpy as np

from bayesodds.io.tables.columns import Column

_ENOUGH = 8.0  # bits. A column that disagrees costs as many
_AGREEING = 3.0  # for each of the first two columns that agree
_UNUSUAL = 6.0  # against a row with no label of its own, or whose parts begin just anywhere
_FOOT = 5  # the last rows, among which a mean may stand
Array = np.ndarray
Sum = Callable[[Array], Array]  # gives each row the sum of its supposed parts


class _Amounts:
    """A column's numbers, with 0 for any other cell. `step` is the last digit of each."""

    def __init__(self, column: Column) -> None:
        known = np.isfinite(column.values) & ~column.absent
        values, codes = np.where(known, column.values, 0), column.codes
        digits = np.sum([values.round(places) != values for places in range(9)], axis=0)
        self.step = (0.1 ** np.maximum(digits, np.median(digits) // 1)).astype("f4")[codes]
        self.known, self.values, alike = known[codes], values[codes], np.bincount(codes)
        # A value that is common in its column is no surprise.
        self.most = np.where(alike > 1, np.log2(len(codes) / alike), np.inf).astype("f4")[codes]

    def _bits(self, expected: Array, slack: Array, spread: Array) -> Array:
        agrees = np.abs(expected - self.values) <= 0.51 * slack + 1e-15 * np.abs(self.values).sum()
        bits = np.clip(np.log2(spread / slack), 0, self.most)
        return np.where(self.known, np.where(agrees, bits, -_ENOUGH), np.nan)

    def as_sums(self, add: Sum, chosen: bool = False) -> Array:
        """A sum of many parts is the less likely, unless their number was `chosen` to fit."""
        parts = add(1.0 * (self.values != 0))
        slack = self.step * (np.sqrt(parts + 1) if self.step.min() < 1 else 1)  # of rounded parts
        size = np.abs(self.values)
        many = 2 / parts if chosen else np.minimum(parts / 2, 1 + size / size.mean()) ** 2
        return self._bits(add(self.values), slack, np.where(parts > 1, size * many, 0))

    def as_means(self, foot: int) -> Array:
        mean = np.full(len(self.values), np.inf)
        mean[-foot:] = self.values[:-foot].sum() / self.known[:-foot].sum()
        finer = self.step < self.step[:-foot].min()  # data seldom show more digits at their end
        return self._bits(mean, self.step, self.values[:-foot].std() * np.where(finer, 8, 0.25))


def _weigh(by_column: Iterable[Array]) -> Array:
    """Return each row's bits: 0 if it agrees only as a copy would, and below 0 if it does not."""
    bits, agreeing = np.zeros(1), np.zeros(1, np.int16)
    for one in by_column:
        bits, agreeing = bits + np.nan_to_num(one), agreeing + (one >= 0)
    return np.where(bits > 0, bits + _AGREEING * np.minimum(agreeing, 2), bits - (agreeing == 0))


def _convicted(bits: Array, cost: Array, labels: list[Column]) -> Array:
    """Return the rows with enough bits. The rows that share a label stand or fall together."""
    found = bits - cost - _UNUSUAL >= _ENOUGH
    for column in labels if (bits > 0).any() else ():
        codes, named = column.codes, np.isnan(column.values)
        # The fewer labels a column has, the more a row stands out by having its own.
        weight = (own := np.bincount(codes, bits)) + np.log2(len(codes) / max(int(named.sum()), 1))
        whole = named & (own > 0) & (np.bincount(codes, bits < 0) == 0)
        found |= (whole & (np.bincount(codes, weight[codes] - cost >= _ENOUGH) > 0))[codes]
    return found


def _subtotals(columns: list[_Amounts], step: int, cost: Array, labels: list[Column]) -> Array:
    """Return the rows that sum up a run just above them, or with `step` -1 just below."""
    lead = np.abs(max((c.values for c in columns), key=lambda v: (v.min() >= 0, v.sum())))[::step]
    before = np.cumsum(lead) - lead
    nearest = np.searchsorted((before[1:] + before[:-1]) / 2, before - lead)
    starts = np.minimum(nearest, np.arange(len(lead)))

    def add(values: Array) -> Array:
        sums = np.cumsum(values[::step]) - values[::step]
        return (sums - sums[starts])[::step]

    bits = _weigh(column.as_sums(add, chosen=True) for column in columns)
    found = _convicted(bits, cost + _UNUSUAL * (starts > 0)[::step], labels)
    # Subtotals that part the whole table, but for a grand total, are weighed together.
    for row in (len(lead) - 1, len(lead) - 2):
        chain = list[int]()
        while row > 0 and bits[::step][row] >= 0 and starts[row] < row:
            chain.append(row)
            row = starts[row] - 1
        weight = np.maximum(bits[::step][chain] - _AGREEING, 0).sum()
        found[::step][chain] |= row <= 0 and len(chain) > 1 and weight >= _ENOUGH + 2
    return found


def _copies(columns: list[_Amounts], label: Column) -> list[int]:
    """Return the subtotals of one row, which are copies of it under a longer label."""
    same = np.all([np.diff(column.values) == 0 for column in columns], axis=0)
    rows = (np.flatnonzero(same & (np.diff(label.codes) != 0)) + 1).tolist()
    words = [{*text.split()} for text in label.texts]
    return [row for row in rows if set() < words[label.codes[row - 1]] < words[label.codes[row]]]


def _ends_in_a_stranger(amounts: list[Column], labels: list[Column]) -> bool:
    """Even a sum of 0 or 1 is telling in the one row with a label among numbers or repeats."""
    numeric = [column for column in amounts if np.isfinite(column.values[column.codes[-1]])]
    sums = (np.nansum(c.values * np.bincount(c.codes)) - 2 * c.values[c.codes[-1]] for c in numeric)
    return (bool(numeric) and not any(sums)) and any(
        np.isnan(c.values[c.codes[-1]])
        and c.codes[-1] not in c.codes[:-1]
        and 2 * np.isnan(c.values).sum() <= len(c.codes) > 2
        for c in labels
    )


@np.errstate(all="ignore")
def find_totals(amounts: list[Column], labels: list[Column]) -> Array:
    """Return for each row whether it is a sum or a mean of others."""
    found = np.zeros(size := len(amounts[0].codes), bool)
    found[-1] = _ends_in_a_stranger(amounts, labels)
    if all(np.isin(np.nan_to_num(column.values), (0, 1, 2)).all() for column in amounts):
        return found  # such numbers are each other's sums all the time
    columns = [*map(_Amounts, amounts)]
    if not labels and sum(column.most.max() for column in columns) < _ENOUGH:
        return found  # no row can stand out
    anywhere, at_an_end = np.full((2, size), np.log2(size) + 2, "f4")
    at_an_end[[0, -1]] = 0

    def margin(codes: Array, values: Array) -> Array:
        return np.bincount(codes, values)[codes] - values

    sums: list[tuple[Sum, Array]] = [
        (lambda values: values.sum() - values, at_an_end),
        (lambda values: (values.sum() - values) / 2, at_an_end + 2),  # beside subtotals
        *((partial(margin, c.codes), anywhere + np.log2(len(labels)) + 1) for c in labels),
    ]
    for add, cost in sums:
        found |= _convicted(_weigh(column.as_sums(add) for column in columns), cost, labels)
    for step in (1, -1):
        found |= _subtotals(columns, step, anywhere, labels)
    for foot in range(1, min(_FOOT + 1, size - 1)):
        bits = _weigh(column.as_means(foot) for column in columns)
        found |= _convicted(bits, np.minimum(at_an_end, 2), labels)
    for label in labels if found.any() or (size <= _FOOT and len(columns) > 1) else ():
        found[_copies(columns, label)] = True
    return found
