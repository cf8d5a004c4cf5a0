"""A set of models that differ in which terms they have."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from bayesodds.errors import InputError, suggest

NULL = "null"
Term = tuple[str, ...]  # the variables whose interaction it is


def term_name(term: Term) -> str:
    """Backticks keep a variable's name from reading as a model or as several terms."""
    odd = (name == NULL or re.search(r"[:+]|^\s|\s$", name) for name in term)
    return ":".join(f"`{n}`" if quoted else n for n, quoted in zip(term, odd, strict=True))


def _parts(text: str, mark: str) -> list[str]:
    return [part.strip() for part in re.findall(rf"(?:`[^`]*`|[^{mark}])+", text)]


def read_term(text: str) -> frozenset[str]:
    return frozenset(re.sub(r"^`(.*)`$", r"\1", part) for part in _parts(text, ":"))


def contained(terms: Sequence[Term], whole: Iterable[str]) -> int:
    """Return the mask of the lower terms of an interaction."""
    return sum(1 << bit for bit, term in enumerate(terms) if set(term) < set(whole))


@dataclass(frozen=True, eq=False)
class Terms:
    """Implements `Names`. Bit k of a model's mask says whether it has term k. Masks descend."""

    terms: tuple[Term, ...]
    masks: np.ndarray

    @cached_property
    def labels(self) -> list[str]:
        return [term_name(term) for term in self.terms]

    @cached_property
    def _bits(self) -> dict[frozenset[str], int]:
        return {frozenset(term): bit for bit, term in enumerate(self.terms)}

    def __len__(self) -> int:
        return len(self.masks)

    def __getitem__(self, position: int) -> str:
        mask = int(self.masks[position])
        return " + ".join(name for bit, name in enumerate(self.labels) if mask >> bit & 1) or NULL

    def position(self, name: Any) -> int:
        """The order of the terms, and of the variables within one, does not matter."""
        if not isinstance(name, str) or not name.strip():
            raise KeyError(name)
        mask = (
            0 if name == NULL else sum({1 << self._bits[read_term(t)] for t in _parts(name, "+")})
        )
        position = len(self) - 1 - int(np.searchsorted(self.masks[::-1], mask))
        if self.masks[position] != mask:
            raise KeyError(name)
        return position

    def knows(self, term: Any) -> bool:
        return isinstance(term, str) and read_term(term) in self._bits

    def sides(self, term: str, matched: bool) -> tuple[np.ndarray, np.ndarray]:
        """Return which models count for a term, and which against it.

        Matched models have all its lower terms, and no interaction that contains it.
        """
        if not self.knows(term):
            raise InputError(f"There is no term {term!r}. {suggest(term, self.labels)}")
        variables = read_term(term)
        having = (self.masks >> self._bits[variables] & 1).astype(bool)
        counted = np.ones_like(having)
        if matched:
            lower = contained(self.terms, variables)
            higher = sum(1 << bit for other, bit in self._bits.items() if variables < other)
            counted = self.masks & (lower | higher) == lower
        return having & counted, ~having & counted
