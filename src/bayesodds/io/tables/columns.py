"""What the cells of a column mean together: numbers, outcomes or groups."""

import re
from collections import defaultdict
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NoReturn, Self

import numpy as np

from bayesodds.errors import InputError
from bayesodds.io.tables.cells import (
    ERROR,
    MISSING,
    THOUSANDS,
    as_number,
    is_number,
    loosely,
    vocabularies,
    without_slips,
)
from bayesodds.io.tables.options import Key, Reading
from bayesodds.io.tables.source import Source

_GIVE_DECIMAL = "Give `decimal .` or `decimal ,` to say which."


@dataclass(eq=False)
class Column:
    """Row k stands on `lines[k]`, and holds `texts[codes[k]]`. `notes` gathers any merges."""

    reading: Reading
    source: Source
    delimiter: str
    notes: list[str]
    lines: np.ndarray
    key: Key
    place: int
    texts: list[str]
    codes: np.ndarray
    dropped: dict[str, int] = field(default_factory=dict)  # a line for each text that is missing

    def refuse(self, cell: str, fault: str) -> NoReturn:
        line = self.dropped.get(cell) or self.lines[np.argmax(self.codes == self.texts.index(cell))]
        fault = fault.replace("`skip`", f"`skip {line}`").replace("`missing`", f"`missing {cell}`")
        raise InputError(f"line {line}, column {self.key!r}: {cell!r} {fault}")

    @cached_property
    def value_labels(self) -> dict[str, str]:
        labels = self.source.value_labels.get(self.place, {})
        return {self.source.shown(code): label for code, label in labels.items()}

    @cached_property
    def values(self) -> np.ndarray:
        """The number in each text, or NaN."""
        return np.array([as_number(text, self.reading.decimal) for text in self.texts])

    @cached_property
    def absent(self) -> np.ndarray:
        """Whether each text is missing. A marker for this column alone reads NAME=TEXT."""
        given = self.reading.missing
        markers = {"", *(text.removeprefix(f"{self.key}=") for text in given or ())}
        usual = MISSING if given is None or (given and all(given)) else set()
        named = (self.value_labels.get(text) or text for text in self.texts)
        marked = [
            text in markers or name in markers or text.lower() in usual
            for text, name in zip(self.texts, named, strict=True)
        ]
        return marked | np.isin(self.values, [as_number(text) for text in markers])

    def take(self, rows: np.ndarray) -> Self:
        used = np.bincount(self.codes[rows], minlength=len(self.texts)) > 0
        words = (k for k in np.flatnonzero(self.absent) if self.texts[k].isalpha())
        dropped = {self.texts[k]: self.lines[np.argmax(self.codes == k)] for k in words}
        texts = [self.texts[k] for k in np.flatnonzero(used)]
        codes = (used.cumsum(dtype=np.int32) - 1)[self.codes[rows]]
        taken = replace(self, texts=texts, codes=codes, lines=self.lines[rows], dropped=dropped)
        taken.values, taken.absent = self.values[used], self.absent[used]
        return taken

    def without_errors(self) -> Self:
        for cell in filter(ERROR.fullmatch, self.texts):
            self.refuse(
                cell, "is not a number but a spreadsheet's error. Mend it, or give `missing`."
            )
        return self

    def _check_marks(self, whole: bool) -> None:
        """Refuse a column unless it uses one decimal mark throughout, and beyond doubt."""
        commas, points = ([cell for cell in self.texts if mark in cell] for mark in ",.")
        if commas and points:
            self.refuse(commas[0], f"has a comma; the column also has points. {_GIVE_DECIMAL}")
        # A point may group thousands too, where the file or the other numbers hint at that.
        hinted = (np.abs(self.values) >= 100)[["." not in cell for cell in self.texts]].any()
        hinted |= self.delimiter == ";" or all(cell.endswith("00") for cell in points)
        doubtful = commas or whole or (hinted and self.delimiter != "," and not self.source.grid)
        if doubtful and (marked := commas + points) and all(map(THOUSANDS.fullmatch, marked)):
            self.refuse(marked[0], f"could be a decimal or thousands. {_GIVE_DECIMAL}")

    def numbers(self, counts: bool = False) -> np.ndarray:
        """Return the numbers, whole if all are. Known words for outcomes count as 1 and 0."""
        for word in (self.texts[k] for k in np.flatnonzero(~np.isfinite(self.values))):
            if vocabularies({loosely(word)}) and not counts:
                return self.outcomes()[0]
            advice = "If these are outcomes, name the column of row `counts` in place of --trials."
            advice = advice if counts else "For labels, give `success`, or read them as groups."
            options = "Give `missing`, `skip`, `decimal` or `delimiter`."
            self.refuse(word, f"is not a number. {options} {advice}")
        if not self.reading.decimal:
            self._check_marks(counts)
        whole = (self.values % 1 == 0) & (np.abs(self.values) < 2**53)
        for k in np.flatnonzero(counts & (~whole | (self.values < 0))):
            self.refuse(self.texts[k], "is not a count. Give `missing` or `skip` to leave it out.")
        return (self.values.astype(np.int64) if whole.all() else self.values)[self.codes]

    def _labels(self, how: str | None) -> dict[str, str]:
        """Return the label of each text. Spellings of one label get the commonest of them."""
        labels = {text: self.value_labels.get(text, text) for text in self.texts}
        families = defaultdict[str, list[str]](list)
        for k in np.argsort(-np.bincount(self.codes), kind="stable"):
            families[loosely(labels[self.texts[k]])].append(self.texts[k])
        for first, *others in families.values() if how != "exact" else ():
            spellings = {without_slips(labels[text]) for text in (first, *others)}
            # Case has meaning in a short code that is spelt in several ways, one of them like aB.
            coded = len(spellings) > 2 and all(len({*s.lower()}) < 3 for s in spellings)
            if not others or (not how and coded and re.search("[a-z][A-Z]", " ".join(spellings))):
                continue
            if not how and len(spellings) > 1:
                fault = (
                    f"could be {first!r} or another label. Give `labels loose` or `labels exact`."
                )
                self.refuse(others[0], fault)
            merged = ", ".join(map(repr, others))
            self.notes.append(f"In column {self.key!r}, {merged} counted as {labels[first]!r}.")
            labels |= dict.fromkeys(others, labels[first])
        return labels

    def _check_dropped(self, labels: list[str]) -> None:
        """Among words, NA may be a region and null a genotype. R shows which by its quotes."""
        wordy = [
            s for s in labels if len(s) > 1 and not (is_number(s) or vocabularies({loosely(s)}))
        ]
        declared = {text.removeprefix(f"{self.key}=") for text in self.reading.missing or ()}
        for cell in sorted(self.dropped.keys() - declared) if wordy else ():
            if (
                cell != "NA"
                or self.source.quotes(cell)
                or not all(map(self.source.quotes, wordy[:9]))
            ):
                self.refuse(
                    cell, "could be a label or missing. Give `missing`, or `missing ` to keep it."
                )

    def outcomes(self, success: str | None = None) -> tuple[np.ndarray, str]:
        """Return 1 for each success and 0 for each failure, and the label of a success."""
        labels = {text: self.value_labels.get(text, text) for text in self.texts}
        if (
            success is None
            and {*labels} <= {"0", "1"}
            and not vocabularies({*map(loosely, labels.values())})
        ):
            success = "1"  # the codes say what their labels do not
        success = success and self.value_labels.get(success, success)
        wanted = set() if success is None else {loosely(success)}
        sides = vocabularies((found := {*map(loosely, labels.values())}) | wanted)
        labels = self._labels("loose" if sides else self.reading.labels)
        if sides:
            side = next(side for side in sides[0] if wanted <= side)
            if not wanted and any(side & found != other & found for other, _ in sides):
                self.refuse(
                    self.texts[0], "could be tails or true. Say which is a success, with `success`."
                )
            ones = [label for label in labels.values() if loosely(label) in side]
        else:
            ones = self._one_of_two(labels, success)
        hits = np.array([labels[text] in ones for text in self.texts], np.int8)
        return hits[self.codes], " or ".join(map(repr, dict.fromkeys(ones)))

    def _one_of_two(self, labels: dict[str, str], success: str | None) -> list[str]:
        ranked = (self.texts[k] for k in np.argsort(-np.bincount(self.codes), kind="stable"))
        common = [*dict.fromkeys(labels[text] for text in ranked)][:2]
        named = " and ".join(map(repr, common))
        for cell in (cell for cell, label in labels.items() if label not in common):
            hint = " If these are counts, give the trials too." * all(map(is_number, labels))
            options = "Give `missing`, `skip` or `header`."
            self.refuse(cell, f"is a third label, beside {named}. {options}{hint}")
        self._check_dropped(common * (len(common) == 1))
        ones = [label for label in common if label == success]
        ones = ones or [s for s in common if success is not None and loosely(s) == loosely(success)]
        if len(ones) != 1:
            raise InputError(
                f"column {self.key!r} holds {named}. Say which is a success, with `success`."
            )
        return ones

    def groups(self, known: list[str] | None = None) -> tuple[np.ndarray, list[str]]:
        """Return group numbers from 0 and the groups' names, in order or as already `known`."""
        labels = self._labels(self.reading.labels)
        self._check_dropped(names := [*dict.fromkeys(labels.values())])
        order = as_number if all(map(is_number, names)) else str.casefold
        known = known or sorted(sorted(names), key=order)
        same: Any = {"loose": loosely, "exact": str, None: without_slips}[self.reading.labels]
        numbers = {spell(name): k for spell in (same, str) for k, name in enumerate(known)}
        found = [numbers.get(label, numbers.get(same(label), -1)) for label in labels.values()]
        if -1 in found:
            self.refuse(self.texts[found.index(-1)], "is not one of the fitted groups.")
        return np.array(found, np.int32)[self.codes], known
