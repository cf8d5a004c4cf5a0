"""What the cells of a column mean: numbers, outcomes or groups."""

import re
from collections import Counter
from dataclasses import dataclass
from typing import NoReturn
from unicodedata import normalize

import numpy as np

from bayesodds.errors import InputError

_MISSING = {"", "na", "n/a", "nan", "null", "#n/a", "."}
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?", re.ASCII)
# A spreadsheet's error, or digits and marks with no letter: a faulty value, and not a header.
_NO_NAME = re.compile(r"#[A-Z/0]+[!?]|Err:\d+|[?-]+|\W*\d[\W\d]*")
_GROUPED = r"[+-]?[1-9]\d{0,2}[%s]\d{3}"
# Spellings of a success and of a failure. A column keeps to one pair of them.
_VOCABULARIES = [
    (set(successes.split()), set(failures.split()))
    for successes, failures in (
        ("1 true yes y wahr vrai verdadero", "0 false no n falsch faux falso"),
        ("h head heads", "t tail tails"),
        ("t true", "f false"),
        ("s success", "f fail failure"),
        ("hit", "miss"),
        ("correct", "incorrect wrong"),
    )
]


def _plain(cell: str) -> str:
    """Return the cell in one case, with a decimal point, and without a quoting apostrophe."""
    cell = normalize("NFC", cell)
    return (
        " ".join(cell.split())
        .casefold()
        .strip("'")
        .replace(",", ".")
        .replace("\N{MINUS SIGN}", "-")
    )


def is_missing(cell: str) -> bool:
    return cell.lower() in _MISSING


def is_number(cell: str) -> bool:
    return bool(_NUMBER.fullmatch(_plain(cell)))


def as_number(cell: str) -> float:
    return float(_plain(cell))


def _label(cell: str) -> str:
    """Return what tells outcomes apart, so that 1.0 is 1 and "Yes." is yes."""
    if is_number(cell):
        return re.sub(r"(?<=\d)\.0*$", "", _plain(cell))
    return re.sub(r"(?<=[^\W\d])\.$", "", _plain(normalize("NFKC", cell)))


def _vocabularies(labels: set[str]) -> list[tuple[set[str], set[str]]]:
    return [pair for pair in _VOCABULARIES if labels <= pair[0] | pair[1]]


def is_stray_among(cell: str, below: list[str]) -> bool:
    """Whether a column's top cell is a title or a name, and not a value like those below it."""
    labels = Counter(_label(other) for other in below if not is_missing(other))
    if _NO_NAME.fullmatch(cell) or is_number(cell) or is_missing(cell):
        return False
    if _label(cell) in labels or not labels:
        return False
    common = {label for label, _ in labels.most_common(2)}
    if any(_vocabularies({label, _label(cell)}) for label in common):
        # Above bare digits, "y" is far likelier a name than a yes.
        return all(map(is_number, labels))
    if len(labels) == 1 and not _vocabularies(common) and not is_number(*common):
        raise InputError(f"its first cell, {cell!r}, could be a name or a value. Name the column.")
    return True


@dataclass(frozen=True)
class Column:
    """The cells that are not missing, with their line numbers."""

    key: str | int
    lines: list[int]
    cells: list[str]
    delimiter: str  # empty in a workbook

    def refuse(self, cell: str, fault: str) -> NoReturn:
        line = self.lines[self.cells.index(cell)]
        raise InputError(f"line {line}, column {self.key!r}: {cell!r} {fault}")

    def _check_marks(self, distinct: list[str]) -> None:
        """Refuse a column unless it uses one decimal mark throughout, and beyond doubt."""
        for mark, other in (",.", ".,"):
            marked = [cell for cell in distinct if mark in cell]
            # Thousands are grouped by commas anywhere, and by points where semicolons part fields.
            doubtful = mark == "," or self.delimiter == ";"
            if marked and doubtful and all(re.fullmatch(_GROUPED % mark, c) for c in marked):
                self.refuse(
                    marked[0],
                    "could be a decimal or thousands. "
                    "Save the file with commas between fields, decimal points and no grouping.",
                )
            if marked and mark == "," and any(other in cell for cell in distinct):
                self.refuse(marked[0], "has a comma; the column also has points.")

    def _mapped(self, values: dict[str, float] | dict[str, int]) -> np.ndarray:
        return np.array([values[cell] for cell in self.cells])

    def numbers(self) -> np.ndarray:
        """Return the numbers, whole if all are. Known words for outcomes count as 1 and 0."""
        distinct = list(dict.fromkeys(self.cells))
        words = [cell for cell in distinct if not is_number(cell)]
        if words and _vocabularies({_label(words[0])}):
            return self.outcomes()[0]
        if words:
            self.refuse(words[0], "is not a number. For labels, say which is a success or a group.")
        self._check_marks(distinct)
        values = self._mapped({cell: as_number(cell) for cell in distinct})
        whole = (values == np.round(values)).all() and np.abs(values).max() < 2**53
        return values.astype(np.int64) if whole else values

    def counts(self) -> np.ndarray:
        values = self.numbers()
        for row in np.flatnonzero((values < 0) | (values % 1 != 0) | (values > 1e15))[:1]:
            self.refuse(self.cells[row], "is not a count.")
        return values

    def outcomes(self, success: str | None = None) -> tuple[np.ndarray, str]:
        """Return 1 for each success and 0 for each failure, and the label of a success."""
        labels = {cell: _label(cell) for cell in dict.fromkeys(self.cells)}
        wanted = set() if success is None else {_label(success)}
        sides = _vocabularies({*labels.values()} | wanted)
        if sides and wanted:
            ones = next(side for side in sides[0] if wanted <= side)
        elif sides:
            ones = sides[0][0]
            if any(ones & {*labels.values()} != other & {*labels.values()} for other, _ in sides):
                self.refuse(self.cells[0], "could be tails or true. Say which label is a success.")
        else:
            self._check_two_labels(labels, success)
            ones = wanted
        name = next((cell for cell, label in labels.items() if label in ones), success)
        return self._mapped({c: int(label in ones) for c, label in labels.items()}), name or ""

    def _check_two_labels(self, labels: dict[str, str], success: str | None) -> None:
        spelling = {label: cell for cell, label in reversed(labels.items())}
        common = [
            label for label, _ in Counter(map(labels.get, self.cells)).most_common(2) if label
        ]
        named = " and ".join(repr(spelling[label]) for label in common)
        known = {label for pair in _vocabularies({*common}) for side in pair for label in side}
        for cell, label in labels.items():
            if label not in known and label not in common:
                hint = " If these are counts, give the trials too." * all(map(is_number, labels))
                self.refuse(cell, f"is a third label, beside {named}.{hint}")
        if success is None or _label(success) not in common or len(spelling) > 2:
            raise InputError(f"column {self.key!r} holds {named}. Say which of them is a success.")

    def groups(self, known: list[str] | None = None) -> tuple[np.ndarray, list[str]]:
        """Return group numbers from 0 and the groups' names, in order or as already `known`."""
        labels = {cell: _label(cell) for cell in dict.fromkeys(self.cells)}
        if known is None:
            spelling = {label: cell for cell, label in reversed(labels.items())}
            numeric = all(map(is_number, spelling))
            order = sorted(spelling, key=lambda label: float(label) if numeric else label)
            known = [spelling[label] for label in order]
        numbers = {_label(name): number for number, name in enumerate(known)}
        for cell, label in labels.items():
            if label not in numbers:
                self.refuse(cell, "is not one of the fitted groups.")
        return self._mapped({cell: numbers[label] for cell, label in labels.items()}), known
