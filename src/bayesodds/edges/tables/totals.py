"""Refuse a row that sums up others, as it would count the data twice."""

import math
import re
from collections import defaultdict
from collections.abc import Sequence
from itertools import pairwise
from typing import NoReturn

from bayesodds.edges.tables.meaning import as_number, is_number
from bayesodds.errors import InputError

_SUMS = r"(?:grand |sub|zwischen)?(?:total(?:s|e|es)?|totaal|sum(?:me)?|gesamt\w*|ergebnis)"
_SURE = re.compile(rf"(?:{_SUMS}|mean|average)\b(.*)", re.I)
# These could well be a group's name.
_POSSIBLE = re.compile(
    rf"{_SURE.pattern}|(?:overall|alle?|both|combined|pooled|insgesamt|somme|suma)\b.*", re.I
)
_SUBTOTAL = re.compile(rf"(.+) {_SUMS}", re.I)
_LABELLING = 3  # leading cells
_LEAST_SUMMED = 3  # rows, for a total that no word gives away


def _sums_up(cell: str, others: Sequence[str], or_mean: bool = False) -> bool:
    """Whether the cell is the sum of the others, to the digits that it shows."""
    if not others:
        return False
    value, parts = as_number(cell), list(map(as_number, others))
    slack = 0.51 * 10.0 ** -len(re.sub(r"^[^.,]*.?", "", cell))
    summed = abs(math.fsum(parts) - value) <= slack and value not in parts
    # Among whole numbers, many a value is the rounded mean by chance.
    averaged = abs(math.fsum(parts) / len(parts) - value) <= min(slack, 0.051)
    return summed or (or_mean and averaged)


def _but(row: int, column: list[str]) -> list[str]:
    return column[:row] + column[row + 1 :]


class Totals:
    """Sees the complete rows in turn, and then judges them by the columns that are read."""

    def __init__(self) -> None:
        self._lines, self._last = list[int](), list[str]()
        self._labelled = defaultdict[str, list[int]](list)
        self._unlabelled = 0

    def see(self, line: int, cells: list[str]) -> None:
        for cell in cells[:_LABELLING]:
            if not cell[:1].isalpha():
                continue
            if _POSSIBLE.fullmatch(cell):
                self._labelled[cell].append(len(self._lines))
            elif " " in cell and (found := _SUBTOTAL.fullmatch(cell)) and found[1] in self._last:
                raise InputError(f"line {line} is the subtotal {cell!r}. Remove the subtotals.")
        self._lines.append(line)
        self._last, self._unlabelled = cells, self._unlabelled + (not cells[0])

    def _refuse_label(self, label: str) -> NoReturn:
        line = self._lines[self._labelled[label][0]]
        raise InputError(f"line {line} begins {label!r}, so it is not a row of data. Remove it.")

    def _check_last_label(self, columns: list[list[str]]) -> None:
        """A longer label, such as "Mean Girls", marks a total only if the numbers agree."""
        label = next(filter(None, self._last))
        if (named := _SURE.fullmatch(label)) and len(self._labelled[label]) == 1:
            bare = not re.search(r"[^\W\d]{2}", named[1])
            if bare or any(_sums_up(column[-1], column[:-1], True) for column in columns):
                self._refuse_label(label)

    def _check_labels(self, columns: list[list[str]]) -> None:
        """Refuse a label whose every row sums up the block above it, or the block below."""
        marked = sorted({-1, len(self._lines)}.union(*self._labelled.values()))
        above = {row: slice(start + 1, row) for start, row in pairwise(marked)}
        below = {row: slice(row + 1, end) for row, end in pairwise(marked)}
        for label, rows in self._labelled.items():
            for blocks in (above, below):
                if all(_sums_up(c[row], c[blocks[row]]) for row in rows for c in columns):
                    self._refuse_label(label)

    def _check_ends(self, columns: list[list[str]]) -> None:
        count = len(self._lines)
        lone = self._unlabelled == 1 and not self._last[0] and count > 2
        if lone and all(_sums_up(column[-1], column[:-1]) for column in columns):
            raise InputError(
                f"line {self._lines[-1]} has no label, and is the sum of those above. Remove it."
            )
        for row in (0, count - 1) if len(columns) > 1 and count > _LEAST_SUMMED else ():
            if all(_sums_up(column[row], _but(row, column)) for column in columns):
                raise InputError(
                    f"line {self._lines[row]} is the sum of the other rows. Remove it, or if it "
                    "is a row of data, move it in among them."
                )

    def refuse(self, columns: list[list[str]]) -> None:
        numeric = [column for column in columns if all(map(is_number, {*column}))]
        self._check_last_label(numeric)
        if numeric:
            self._check_labels(numeric)
            self._check_ends(numeric)
