"""One linear model's likelihood given its g's, with the coefficients and sigma integrated out.

With V the covariance that the local terms give, X the global columns and P their prior precision,
A = X' V^-1 X + P. The factor against the intercept alone is (Rouder and others, 2012)

    sqrt(n) (|V| |A| / |P|)^(-1/2) (the penalised residual sum of squares)^(-(n - 1) / 2),

for an outcome whose own sum of squares is 1. The intercept has no P.
"""

import math
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from bayesodds.comparison.terms import Term
from bayesodds.errors import InputError
from bayesodds.numerics.weights import Floats
from bayesodds.standard.design import Design
from bayesodds.standard.reduction import Reduced

_MOST_LOG_G = 150.0
MOST_UNEVEN_LOG_G = 28.0  # of a local term in `Blocks`, past which float64 loses the residual
_AT_ONCE = 2**17  # numbers
_MOST_NUMBERS = 50_000_000


class Conditional(NamedTuple):
    """Given the g's, the coefficients are N(mean, sigma^2 root root')."""

    mean: Floats
    root: Floats
    residual: Floats  # over sigma^2, it is chi-squared with n - 1 degrees of freedom


def _invert(matrices: Floats) -> Floats:
    """Invert in place along the first two axes, and return the log determinants.

    Each matrix is I plus a positive one. At this size LAPACK takes several times as long.
    """
    product = np.zeros(matrices.shape[2:])
    for k in range(len(matrices)):
        pivot = np.maximum(matrices[k, k], 1.0)
        product += np.log(pivot)
        row = matrices[k] / pivot
        row[k] = 1 / pivot
        column = matrices[:, k].copy()
        matrices[:, k] = 0.0
        for other in range(len(matrices)):
            matrices[other] -= column[other] * row
        matrices[k] = row
    return product


def _cholesky(matrices: Floats) -> Floats:
    """A matrix that rounding has spoilt gives NaN. That happens only at absurd values of g."""
    with suppress(np.linalg.LinAlgError):
        return np.asarray(np.linalg.cholesky(matrices), float)
    if len(matrices) == 1:
        return np.full_like(matrices, np.nan)
    return np.concatenate([_cholesky(half) for half in np.array_split(matrices, 2)])


class GLikelihood:
    """The g's are those of the local terms, of each global one, and last one for all covariates."""

    def __init__(self, design: Design, data: Reduced, terms: list[Term]) -> None:
        self.data, self.kinds = data, ["random"] * len(data.local)
        kinds = {term: design.kind(term) for term in terms if term in data.places}
        groups = [[term] for term, kind in kinds.items() if kind != "covariate"]
        groups += filter(None, [[term for term, kind in kinds.items() if kind == "covariate"]])
        eye, owners = np.eye(len(data.means)), []
        turns = [eye[:, :1]]
        for group in groups:
            places = np.concatenate([data.places[term] for term in group])
            sizes = (
                np.linalg.norm(data.whole[:, places], axis=0)
                if kinds[group[0]] == "covariate"
                else 1
            )
            _, lengths, axes = np.linalg.svd(data.whole[:, places] / sizes, full_matrices=False)
            turn = (eye[:, places] / sizes) @ axes.T
            if kinds[group[0]] == "covariate":  # whitened, so that its g-prior is spherical
                turns.append(turn / lengths * math.sqrt(data.rows))
            else:  # the data say nothing of a direction that the intercept takes up
                turns.append(turn[:, lengths > 1e-9])
            owners += [len(self.kinds)] * turns[-1].shape[1]
            self.kinds.append(kinds[group[0]])
        self.turn, self._owners = np.hstack(turns), np.array(owners, int)
        self._widths = np.bincount(self._owners, minlength=len(self.kinds)) * 1.0
        # Working with a fit's residual keeps the digits when the model explains nearly everything.
        self._fit = np.linalg.lstsq(data.whole @ self.turn, data.whole[:, -1], rcond=1e-10)[0]
        self._prepare(np.column_stack([self.turn, eye[:, -1] - self.turn @ self._fit]))

    def _prepare(self, turn: Floats) -> None:
        data, size = self.data, turn.shape[1]
        roots = [data.within @ turn, *(stratum.root @ turn for stratum in data.strata)]
        uneven = 0 if data.blocks is None else data.blocks.shapes[..., 0].size
        if (len(roots) + uneven) * size**2 > _MOST_NUMBERS:
            raise InputError("The design is too large for how unbalanced its subjects are.")
        grams = np.array([root.T @ root for root in roots])
        scale = np.sqrt(np.einsum("cii->i", grams))[:-1]
        crossed = (
            np.abs(grams[:, :-1, :-1])
            * (1 - np.eye(size - 1))
            / np.outer(scale, scale).clip(1e-300)
        )
        self.orthogonal = data.blocks is None and bool(crossed.max() < 1e-13)
        self._sides = np.hstack([np.einsum("cii->ci", grams), grams[:, -1, :-1]])
        self._grams = grams.reshape(len(roots), -1)
        if data.blocks is not None:
            rows = data.blocks.rows @ turn
            each = (rows[data.blocks.pattern == p] for p in range(data.blocks.shapes.shape[2]))
            parts = np.stack([np.tensordot(r, r, (0, 0)).transpose(0, 2, 1, 3) for r in each], 2)
            self._uneven = parts.reshape(uneven, -1)
        self._terms, self._sizes, self._counts = (
            np.array([getattr(s, key) for s in data.strata], kind)
            for key, kind in (("term", int), ("size", float), ("number", float))
        )
        dense = size**2 * (6 + len(roots) / 10 + size / 40) + uneven * (15 + size**2 / 10)
        self.nanoseconds = 100 + 20 * (len(roots) + size) + (0 if self.orthogonal else dense)
        self._numbers = len(roots) + size if self.orthogonal else size**2 + uneven // 4

    def _weights(self, g: Floats) -> tuple[Floats, Floats]:
        """Return each stratum's precision, and log |V|. Points lie along the last axis."""
        rise = g[self._terms] * self._sizes[:, None]
        return np.vstack([np.ones(g.shape[1]), 1 / (1 + rise)]), self._counts @ np.log1p(rise)

    def _precision(self, g: Floats) -> Floats:
        return np.vstack([np.zeros(g.shape[1]), 1 / g[self._owners]])

    def _diagonal(self, g: Floats) -> tuple[Floats, Floats]:
        weights, log_det = self._weights(g)
        size, fit, prior = len(self._fit), self._fit[:, None], self._precision(g)
        sides = self._sides.T @ weights
        own, shared = sides[:size], sides[size + 1 :]
        total = own + prior
        parts = (fit * prior * (fit * own + 2 * shared) - shared**2) / total
        return log_det + np.log(total).sum(axis=0), sides[size] + parts.sum(axis=0)

    def _dense(self, g: Floats) -> tuple[Floats, Floats, Floats, Floats]:
        """Return log |V| |A|, the residual, A's root L, and L^-1 A (the mean less the fit)."""
        (weights, log_det), size, count = self._weights(g), len(self._fit), g.shape[1]
        grams = weights.T @ self._grams
        if (blocks := self.data.blocks) is not None:
            k, _, patterns, local = blocks.shapes.shape
            cut = np.minimum(g[:local], math.exp(MOST_UNEVEN_LOG_G))
            matrices = (blocks.shapes.reshape(-1, local) @ cut).reshape(k, k, patterns, count)
            matrices[range(k), range(k)] += 1
            log_det = log_det + np.bincount(blocks.pattern) @ _invert(matrices)
            grams += matrices.reshape(-1, count).T @ self._uneven
        grams, prior = grams.reshape(count, size + 1, -1), self._precision(g).T
        # Three more rows make the one factorisation solve for three vectors too.
        system, every = np.zeros((count, size + 3, size + 3)), np.arange(size)
        system[:, : size + 1, :size] = grams[:, :, :size]
        system[:, size + 1, :size] = prior * self._fit
        system[:, size + 2, :size] = grams[:, :size, :size] @ self._fit
        system[:, every, every] = system[:, every, every] * (1 + 4e-16 * size) + prior
        system[:, size:, size:] = 1e280 * np.eye(3)
        root = _cholesky(system)
        u, v, w = root[:, size:, :size].transpose(1, 0, 2)
        residual = grams[:, -1, -1] + (v * (2 * u + w) - u * u).sum(axis=1)
        log_det = log_det + 2 * np.log(root[:, every, every]).sum(axis=1)
        return log_det, residual, root[:, :size, :size], u - v

    def _batches(self, log_g: Floats, numbers: int) -> list[Floats]:
        log_g, step = log_g.T.clip(-_MOST_LOG_G, _MOST_LOG_G), max(_AT_ONCE // numbers, 8)
        return [
            np.ascontiguousarray(log_g[:, k : k + step]) for k in range(0, log_g.shape[1], step)
        ]

    @np.errstate(all="ignore")
    def log_factors(self, log_g: Floats) -> Floats:
        """Return the log factor against the intercept alone at each row of log g."""
        found, rows = [], self.data.rows
        for part in self._batches(log_g, 4 * self._numbers if self.orthogonal else self._numbers):
            log_det, residual, *_ = (self._diagonal if self.orthogonal else self._dense)(
                np.exp(part)
            )
            found.append(log_det + self._widths @ part + (rows - 1) * np.log(residual))
        logs = (math.log(rows) - np.concatenate(found)) / 2
        return np.where(np.isfinite(logs), logs, -np.inf)

    @np.errstate(all="ignore")
    def conditional(self, log_g: Floats) -> Conditional:
        """The coefficients are those of the columns `turn`."""
        numbers = max(self._numbers, len(self._fit) ** 2)
        parts = [self._dense(np.exp(part))[1:] for part in self._batches(log_g, numbers)]
        residual, root, scores = map(np.concatenate, zip(*parts, strict=True))
        inverse = np.linalg.inv(np.where(np.isfinite(root), root, np.eye(len(self._fit)))).mT
        return Conditional(self._fit + (inverse @ scores[..., None])[..., 0], inverse, residual)
