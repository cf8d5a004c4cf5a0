"""Reduce a linear model's rows, once, to what the likelihood of any of its submodels needs.

The terms of the random factor with the most levels are local: each subject has its own few
coefficients. Their covariance is block diagonal, so the work grows only linearly with the subjects,
and not at all among subjects with the same cells. The other terms are global.
"""

import hashlib
from dataclasses import dataclass
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
from scipy import sparse

from bayesodds.comparison.terms import Term
from bayesodds.errors import InputError
from bayesodds.numerics.weights import Floats
from bayesodds.standard.design import Design
from bayesodds.standard.samples import length, triangular_root

_LEAST_NOISE = 1e-11  # of the residual's length, as a share of the outcome's
_MOST_LOCAL_NUMBERS = 50_000_000


class Stratum(NamedTuple):
    """`number` directions whose variance is 1 + `size` g, with g that of the local term `term`."""

    term: int
    size: float
    number: int
    root: Floats  # of the global columns' cross products in those directions


class Blocks(NamedTuple):
    """Subjects whose local columns Z are not orthogonal. Those with one Z'Z share a pattern."""

    shapes: Floats  # (k, k, pattern, term): the covariance is I + shapes @ g
    pattern: np.ndarray  # of each subject
    rows: Floats  # (subject, k, global column)


@dataclass(frozen=True, eq=False)
class Reduced:
    """The global columns are the intercept, each term's at `places`, and last the outcome.

    They had the `means` taken off, and the outcome was divided by its `unit`. Each root is a matrix
    R with R'R as the cross products: of the whole, and of the part that no local term reaches.
    """

    rows: int
    places: dict[Term, np.ndarray]
    local: list[Term]
    means: Floats
    unit: float
    whole: Floats
    within: Floats
    strata: list[Stratum]
    blocks: Blocks | None


def _by_subject(
    subjects: np.ndarray, local: Floats, owners: np.ndarray, matrix: Floats
) -> tuple[Floats, int, list[Stratum], Blocks | None]:
    """Return the part of the matrix that the local columns leave, their rank, and the rest."""
    (rows, k), count = local.shape, subjects.max() + 1
    places = (subjects[:, None] * k + np.arange(k)).ravel()
    spread = sparse.csr_array((local.ravel(), places, np.arange(rows + 1) * k), (rows, count * k))
    squares, crossed = ((spread.T @ part).reshape(count, k, -1) for part in (local, matrix))
    _, first, pattern = np.unique(
        squares.round(8).reshape(count, -1) + 0.0, axis=0, return_index=True, return_inverse=True
    )
    squares, pattern = squares[first], pattern.ravel()
    sizes, axes = np.linalg.eigh(squares)
    alive = sizes > 1e-11 * sizes[:, -1:]
    roots = np.sqrt(np.where(alive, sizes, 1.0))
    half, inverse = ((axes * (alive * s)[:, None]) @ axes.mT for s in (roots, 1 / roots))
    scores = inverse[pattern] @ crossed
    left = matrix - spread @ (inverse[pattern] @ scores).reshape(count * k, -1)
    plain = (np.abs(squares * (1 - np.eye(k))) < 1e-8).all(axis=(1, 2))
    diagonal, strata = np.einsum("pkk->pk", squares)[pattern], []
    keys = np.where(plain[pattern, None], diagonal.round(8), 0.0)
    for term in np.unique(owners).tolist():
        for key in np.setdiff1d(keys[:, owners == term], 0.0):
            chosen = (keys == key) & (owners == term)
            size = float(diagonal[chosen].mean())
            strata.append(Stratum(term, size, int(chosen.sum()), triangular_root(scores[chosen])))
    blocks = None
    if not plain.all():
        # In triangular form a huge variance of the intercepts swamps only one entry.
        turn, triangle = np.linalg.qr(half)
        member, uneven = np.eye(owners.max() + 1)[owners], ~plain[pattern]
        shapes = np.einsum(
            "pac,pbc,cj->abpj", triangle[~plain], triangle[~plain], member, optimize=True
        )
        turned = (turn.mT[pattern] @ scores)[uneven]
        blocks = Blocks(shapes, (np.cumsum(~plain) - 1)[pattern[uneven]], turned)
    return left, int(alive[pattern].sum()), strata, blocks


def _check_noise(design: Design, within: Floats, spare: int) -> None:
    """With rows to spare, a perfect fit would have an infinite evidence."""
    sizes = np.linalg.norm(within[:, :-1], axis=0)
    terms = within[:, :-1][:, sizes > 1e-9] / sizes[sizes > 1e-9]
    fit, _, rank, _ = np.linalg.lstsq(terms, within[:, -1], rcond=1e-9)
    if spare > rank and np.linalg.norm(within[:, -1] - terms @ fit) < _LEAST_NOISE:
        raise InputError(
            f"The terms fit {design.outcome!r} exactly, so there is no noise to set them against. "
            "Is one of them made from it, or are rows repeated?"
        )


def _reduce(design: Design, y: Floats) -> Reduced:
    design.check(y)
    rows, used = len(y), sorted(design.random & {name for t in design.terms for name in t})
    subject = max(used, key=lambda name: len(design.levels[name]), default=None)
    local = sorted((term for term in design.terms if subject in term), key=len)
    shared = [term for term in design.terms if subject not in term]
    inner = [tuple(name for name in term if name != subject) for term in local]
    widths, k = [*map(design.width, shared)], sum(map(design.width, inner))
    design.check_size(sum(widths) + k, rows)
    unit = length(y - y.mean())
    columns = [design.columns(term, rows) for term in shared]
    matrix = np.column_stack([np.ones(rows), *columns, y])
    means = np.append(0.0, matrix[:, 1:].mean(axis=0))
    matrix -= means
    matrix[:, -1] /= unit
    whole = within = triangular_root(matrix)
    rank, strata, blocks = 0, list[Stratum](), None
    if subject is not None:
        if len(design.levels[subject]) * k * (k + matrix.shape[1]) > _MOST_LOCAL_NUMBERS:
            raise InputError(f"{subject} has too many levels for its {k:,} random columns each.")
        owners = np.repeat(np.arange(len(inner)), [*map(design.width, inner)])
        own = np.hstack([design.columns(term, rows) for term in inner])
        subjects = np.unique(design.values[subject][:rows], return_inverse=True)[1]
        left, rank, strata, blocks = _by_subject(subjects, own, owners, matrix)
        within = triangular_root(left)
    _check_noise(design, within, rows - rank)
    places = np.split(np.arange(1, 1 + sum(widths)), np.cumsum(widths)[:-1])
    by_term = dict(zip(shared, places, strict=True))
    return Reduced(rows, by_term, local, means, unit, whole, within, strata, blocks)


_LATEST = WeakKeyDictionary[Design, tuple[bytes, Reduced]]()


def reduced(design: Design, y: Floats) -> Reduced:
    """Reduce the design's first rows, whose outcomes are y. All its models share the result."""
    key, latest = hashlib.sha256(y.tobytes()).digest(), _LATEST.get(design)
    if latest is None or latest[0] != key:
        latest = _LATEST[design] = key, _reduce(design, y)
    return latest[1]
