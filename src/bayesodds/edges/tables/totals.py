"""Refuse a row that sums up others, as it would count the data twice."""

import re
from collections import defaultdict
from contextlib import suppress
from itertools import islice, pairwise
from typing import NoReturn

import numpy as np

from bayesodds.edges.tables.meaning import as_number
from bayesodds.errors import InputError

_SUMS = r"(?:grand |sub|zwischen)?(?:total(?:s|e|es)?|totaal|sum(?:me)?|gesamt\w*|ergebnis)"
_SURE = re.compile(rf"(?:{_SUMS}|mean|average)\b(.*)", re.I)
# These could well be a group's name.
_POSSIBLE = re.compile(
    rf"{_SURE.pattern}|(?:overall|alle?|both|combined|pooled|insgesamt|somme|suma)\b.*", re.I
)
_SUBTOTAL = re.compile(rf"(.+) {_SUMS}", re.I)
_ABOVE = slice(None, -1)
_LABELLING = 3  # leading cells that are filled
_LEAST_SUMMED = 3  # rows, for a total that no word gives away


class _Numbers:
    """A column. Its sums are judged to the digits that a cell shows."""

    def __init__(self, cells: list[str]) -> None:
        self._cells = cells
        self._values = np.array([as_number(cell) for cell in cells])

    def _slack(self, row: int) -> float:
        return 0.51 * 10.0 ** -len(re.sub(r"^[^.,]*.?", "", self._cells[row]))

    def is_sum(self, row: int, block: slice) -> bool:
        return bool(abs(self._values[block].sum() - self._values[row]) <= self._slack(row))

    def is_telling_sum(self, row: int, block: slice) -> bool:
        """A value that is among its parts, such as 1 beside zeros, is often a sum by chance."""
        parts = self._values[block]
        return len(parts) > 1 and self.is_sum(row, block) and self._values[row] not in parts

    def ends_in_its_mean(self) -> bool:
        """Among whole numbers, many a value is the rounded mean by chance."""
        *parts, last = self._values
        return bool(parts) and abs(np.mean(parts) - last) <= min(self._slack(-1), 0.051)


def _sums_up(columns: list[_Numbers], row: int, block: slice, least_telling: int = 1) -> bool:
    return all(column.is_sum(row, block) for column in columns) and (
        sum(column.is_telling_sum(row, block) for column in columns) >= least_telling
    )


class Totals:
    """Sees the complete rows in turn, and then judges them by the columns that are read."""

    def __init__(self) -> None:
        self._lines, self._last = list[int](), list[str]()
        self._labelled = defaultdict[str, list[int]](list)
        self._unlabelled = 0

    def see(self, line: int, cells: list[str]) -> None:
        for cell in islice(filter(None, cells), _LABELLING):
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

    def _check_last_label(self, columns: list[_Numbers]) -> None:
        """A longer label, such as "Mean Girls", marks a total only if the numbers agree."""
        label = next(filter(None, self._last))
        if (named := _SURE.fullmatch(label)) and len(self._labelled[label]) == 1:
            bare = not re.search(r"[^\W\d]{2}", named[1])
            if bare or any(c.is_telling_sum(-1, _ABOVE) or c.ends_in_its_mean() for c in columns):
                self._refuse_label(label)

    def _check_labels(self, columns: list[_Numbers]) -> None:
        """Refuse a label whose every row sums up the block above it, or the block below."""
        marked = sorted({-1, len(self._lines)}.union(*self._labelled.values()))
        above = {row: slice(start + 1, row) for start, row in pairwise(marked)}
        below = {row: slice(row + 1, end) for row, end in pairwise(marked)}
        for label, rows in self._labelled.items():
            for blocks in (above, below):
                if all(_sums_up(columns, row, blocks[row]) for row in rows):
                    self._refuse_label(label)

    def _check_ends(self, columns: list[_Numbers]) -> None:
        lone = self._unlabelled == 1 and not self._last[0]
        if lone and _sums_up(columns, -1, _ABOVE):
            raise InputError(
                f"line {self._lines[-1]} has no label, and is the sum of those above. Remove it."
            )
        for row, others in ((0, slice(1, None)), (-1, _ABOVE)):
            if len(self._lines) > _LEAST_SUMMED and _sums_up(columns, row, others, least_telling=2):
                raise InputError(
                    f"line {self._lines[row]} is the sum of the other rows. Remove it, or if it "
                    "is a row of data, move it in among them."
                )

    @np.errstate(all="ignore")
    def refuse(self, columns: list[list[str]]) -> None:
        numeric = []
        for cells in columns:
            with suppress(ValueError):
                numeric.append(_Numbers(cells))
        self._check_last_label(numeric)
        self._check_labels(numeric)
        self._check_ends(numeric)
