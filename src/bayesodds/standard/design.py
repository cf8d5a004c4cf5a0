"""The design of a linear model: its terms, their columns, and the checks that they make sense."""

import hashlib
import math
from dataclasses import dataclass
from functools import cached_property, reduce
from itertools import product
from typing import Any

import numpy as np
from scipy import linalg

from bayesodds.comparison.terms import Term, term_name
from bayesodds.errors import InputError
from bayesodds.numerics.weights import Floats
from bayesodds.standard.samples import check_varies, length, triangular_root

MAX_COLUMNS, MAX_ENTRIES = 2000, 100_000_000
_COLLINEAR = 1e-7  # the share of a column's length that the others leave, as in R's lm


def contrasts(levels: int) -> Floats:
    """Return orthonormal columns that sum to 0, so that the levels are exchangeable."""
    return linalg.helmert(levels).T


@dataclass(frozen=True, eq=False, repr=False)
class Design:
    """`values` holds each predictor, and `levels` those of the factors.

    A model has the terms `always` and some `tested` ones. A term with a `random` factor is random.
    """

    outcome: str
    values: dict[str, np.ndarray]
    levels: dict[str, list[str]]
    tested: tuple[Term, ...]
    always: tuple[Term, ...] = ()
    random: frozenset[str] = frozenset()

    @cached_property
    def _digest(self) -> str:
        content = b"".join(values.tobytes() for values in self.values.values())
        return hashlib.sha256(content).hexdigest()[:16]

    def __repr__(self) -> str:
        return f"Design({self.tested}, {self.always}, {sorted(self.random)}, {self._digest})"

    @property
    def rows(self) -> int:
        return len(next(iter(self.values.values())))

    @property
    def terms(self) -> tuple[Term, ...]:
        return self.always + self.tested

    def terms_of(self, mask: int) -> list[Term]:
        return [*self.always, *(t for bit, t in enumerate(self.tested) if mask >> bit & 1)]

    def kind(self, term: Term) -> str:
        if self.random & {*term}:
            return "random"
        return "fixed" if self.levels.keys() >= {*term} else "covariate"

    def coding(self, factor: str) -> Floats:
        count = len(self.levels[factor])
        return np.eye(count) if factor in self.random else contrasts(count)

    def width(self, term: Term) -> int:
        return math.prod(
            len(self.levels[f]) - (f not in self.random) for f in term if f in self.levels
        )

    def unit(self, term: Term, rows: int) -> float:
        """Return what the term's columns were divided by."""
        columns = (self.values[name][:rows] for name in term if name not in self.levels)
        return math.prod(length(column - column.mean()) for column in columns)

    def columns(self, term: Term, rows: int) -> Floats:
        """Return the row-wise Kronecker product of its variables. Covariates are centred."""
        block = np.ones((rows, 1))
        for name in term:
            values = self.values[name][:rows]
            if name in self.levels:
                part = self.coding(name)[values]
            else:
                part = (values - values.mean())[:, None] / self.unit((name,), rows)
            block = (block[:, :, None] * part[:, None, :]).reshape(rows, -1)
        return block

    def effects(self, term: Term) -> tuple[list[str], Floats]:
        """Return the names of a term's effects, and the map to them from its coefficients."""
        parts = [
            [f"{term_name((name,))}={level}" for level in self.levels[name]]
            if name in self.levels
            else [term_name((name,))]
            for name in term
        ]
        kron: Any = np.kron
        codings = (self.coding(name) for name in term if name in self.levels)
        return [*map(":".join, product(*parts))], reduce(kron, codings, np.ones((1, 1)))

    def check_size(self, width: int, rows: int) -> None:
        if width > MAX_COLUMNS or width * rows > MAX_ENTRIES:
            widest = max(
                self.terms, key=lambda term: self.width(term) * (self.kind(term) != "random")
            )
            raise InputError(
                f"The design has {width:,} columns of {rows:,} rows; the limits are "
                f"{MAX_COLUMNS:,} columns and {MAX_ENTRIES:,} entries. Is a column in "
                f"{term_name(widest)} a subject, or a covariate?"
            )

    def _check_cells(self, term: Term, rows: int) -> None:
        factors = [name for name in term if name in self.levels]
        shape = [len(self.levels[name]) for name in factors]
        cells = np.ravel_multi_index([self.values[name][:rows] for name in factors], shape)
        empty = np.flatnonzero(np.bincount(cells, minlength=math.prod(shape)) == 0)
        for cell in empty[:1]:
            pairs = zip(factors, np.unravel_index(cell, shape), strict=True)
            place = " and ".join(f"{name} = {self.levels[name][k]}" for name, k in pairs)
            raise InputError(
                f"The design has an empty cell: no row has {place}"
                f"{f' (one of {len(empty):,} such cells)' * (len(empty) > 1)}. So the data cannot "
                f"tell the term {term_name(term)}. Leave it out, or merge levels."
            )

    def check(self, y: Floats) -> None:
        """Refuse the first rows, whose outcomes are y, unless they identify every fixed term."""
        rows, fixed = len(y), [term for term in self.terms if self.kind(term) != "random"]
        owners = np.repeat(
            np.arange(len(fixed)), [min(self.width(t), MAX_COLUMNS + 1) for t in fixed]
        )
        self.check_size(sum(map(self.width, fixed)), rows)
        check_varies(f"The outcome {self.outcome!r}", y, y - y.mean())
        for name in (name for name in self.values if name not in self.levels):
            values = self.values[name][:rows]
            if not np.ptp(values) > 1e-13 * np.abs(values).max():
                raise InputError(f"The column {name!r} is constant. Leave it out.")
        for term in (term for term in fixed if self.levels.keys() & {*term}):
            self._check_cells(term, rows)
        spare = any(self.kind(term) == "covariate" for term in fixed)
        if rows < len(owners) + 1 + spare:
            raise InputError(
                f"The terms have {len(owners):,} coefficients, and need at least "
                f"{len(owners) + 1 + spare:,} complete rows, not {rows:,}."
            )
        matrix = np.hstack([self.columns(term, rows) for term in fixed])
        sizes = np.linalg.norm(matrix, axis=0)
        root = triangular_root((matrix - matrix.mean(axis=0)) / np.where(sizes, sizes, 1))
        for column in np.flatnonzero(np.abs(root.diagonal()) < _COLLINEAR)[:1]:
            weights = linalg.solve_triangular(root[:column, :column], root[:column, column])
            others = dict.fromkeys(
                term_name(fixed[k]) for k in owners[:column][abs(weights) > 1e-5]
            )
            raise InputError(
                f"The term {term_name(fixed[owners[column]])} is collinear with "
                f"{', '.join(others) or 'the intercept'}, so their effects cannot be told apart. "
                "Leave one out."
            )
