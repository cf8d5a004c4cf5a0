"""A proposal of many small Student-t components, laid over posterior draws of any shape."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy
from scipy.special import gammaln

from bayesodds.inference.proposals.protocol import log_ratio
from bayesodds.numerics.arrays import Points
from bayesodds.numerics.compiling import side_by_side
from bayesodds.numerics.weights import Floats
from bayesodds.targets.target import Target

MAX_DIM = 32
_MOST_COMPONENTS = 1024
_FREEDOM = 6.0
_BLOCK = 2**20  # pairs of point and component


def _in_frame(points: Points, origin: Floats, frame: Floats) -> Floats:
    return np.asarray(np.linalg.solve(frame, (points - origin).T).T, float)


def _monomials(points: Points) -> Floats:
    padded = np.column_stack([points, np.ones(len(points))])
    rows, columns = np.triu_indices(padded.shape[1])
    return padded[:, rows] * padded[:, columns]


@dataclass(frozen=True)
class StudentMixture:
    """A mixture in u, where x = origin + frame @ u. Component k has scale matrix `roots[k]`."""

    origin: Floats
    frame: Floats
    shares: Floats
    centres: Points
    roots: Floats
    rng: np.random.Generator

    @property
    def cost(self) -> float:
        """Rough nanoseconds a draw."""
        return len(self.shares) * (12 + 0.05 * len(self.origin) ** 2)

    @cached_property
    def forms(self) -> Floats:
        """Each component's squared distance over its freedom, as coefficients of the monomials."""
        inverses = np.linalg.inv(self.roots)
        offsets = -inverses @ self.centres[..., None]
        maps = np.concatenate([inverses, offsets], axis=2)
        rows, columns = np.triu_indices(maps.shape[2])
        return ((maps.mT @ maps)[:, rows, columns] * (2 - (rows == columns))).T / _FREEDOM

    @cached_property
    def _log_peaks(self) -> Floats:
        dim = len(self.origin)
        constant = gammaln((_FREEDOM + dim) / 2) - gammaln(_FREEDOM / 2)
        constant -= dim / 2 * np.log(_FREEDOM * np.pi) + np.linalg.slogdet(self.frame)[1]
        return np.log(self.shares) + constant - np.linalg.slogdet(self.roots)[1]

    def survey(self, inner: Floats) -> tuple[Floats, np.ndarray]:
        """Return the log density at points of the frame, and the highest component at each."""
        forms, log_peaks = self.forms, self._log_peaks

        def survey(block: Floats) -> tuple[Floats, np.ndarray]:
            logs = np.log1p(np.maximum(_monomials(block) @ forms, 0.0))
            logs = log_peaks - (_FREEDOM + len(self.origin)) / 2 * logs
            top = logs.max(axis=1)
            return top + np.log(np.exp(logs - top[:, None]).sum(axis=1)), logs.argmax(axis=1)

        blocks = np.array_split(inner, 1 + len(inner) * len(self.shares) // _BLOCK)
        heights, owners = zip(*side_by_side(survey, blocks), strict=True)
        return np.concatenate(heights), np.concatenate(owners)

    def log_density(self, points: Points) -> Floats:
        return self.survey(_in_frame(points, self.origin, self.frame))[0]

    def weigh(self, target: Target, normals: Points) -> tuple[Floats, Floats]:
        """Return points and log weights, by (replicate, draw), for normals with those axes."""
        flat = normals.reshape(-1, target.dim)
        components = self.rng.choice(len(self.shares), len(flat), p=self.shares)
        flat = flat * np.sqrt(_FREEDOM / self.rng.chisquare(_FREEDOM, (len(flat), 1)))
        inner = self.centres[components]
        for axis, column in enumerate(flat.T):
            inner += self.roots[components, :, axis] * column[:, None]
        points = self.origin + inner @ self.frame.T
        log_weights = log_ratio(target.log_joints(points), self.survey(inner)[0])
        return points.reshape(normals.shape), log_weights.reshape(normals.shape[:2])


def _seeds(inner: Floats, count: int, rng: np.random.Generator) -> Floats:
    """Spread centres as k-means++ does. SciPy's takes a minute for a thousand."""
    gaps, chosen, squares = np.full(len(inner), np.inf), [0], (inner**2).sum(axis=1)
    for _ in range(count - 1):
        last = chosen[-1]
        gaps = np.minimum(gaps, np.abs(squares - 2 * inner @ inner[last] + squares[last]))
        # Capped, or a heavy tail would take every centre.
        totals = np.cumsum(np.minimum(gaps, 1e3 * inner.shape[1]))
        chosen.append(int(np.searchsorted(totals, rng.random() * totals[-1])))
    return inner[chosen]


def _components(inner: Floats, owners: np.ndarray) -> tuple[Floats, Floats, Floats]:
    dim, order = inner.shape[1], np.argsort(owners, kind="stable")
    groups = np.split(inner[order], np.flatnonzero(np.diff(owners[order])) + 1)
    groups = [group for group in groups if len(group) > 2]
    sizes = np.array([len(group) for group in groups], float)
    spreads = np.stack([np.atleast_2d(np.cov(group.T)) for group in groups])
    # A small group borrows from the typical spread, and none may be too thin to compute.
    variances = np.diagonal(spreads, axis1=1, axis2=2)
    typical = np.median(variances, axis=0) + 1e-12
    borrowed = (dim / sizes)[:, None] ** 2 * np.sqrt(variances * typical) + 1e-6 * typical
    spreads = spreads + borrowed[..., None] * np.eye(dim)
    centres = np.stack([group.mean(axis=0) for group in groups])
    return sizes / sizes.sum(), centres, np.linalg.cholesky(spreads)


def fit_student_mixture(
    points: Points, frame: Floats, rng: np.random.Generator
) -> StudentMixture | None:
    """`frame` gives rough local widths. Returns None if the draws admit no such fit."""
    points = np.unique(points[np.isfinite(points).all(axis=1)], axis=0)
    origin, dim = np.median(points, axis=0), points.shape[1]
    count = min(len(points) // (4 * dim + 8), _MOST_COMPONENTS)
    if dim > MAX_DIM or not count:
        return None
    try:
        inner = _in_frame(points, origin, frame)
        owners = scipy.cluster.vq.vq(inner, _seeds(inner, count, rng))[0]
        for _ in range(3):
            found = StudentMixture(origin, frame, *_components(inner, owners), rng)
            owners = found.survey(inner)[1]
    except np.linalg.LinAlgError:
        return None
    # Far from the origin a thin component's distances would have no digits left.
    return found if np.abs(found.forms).max() < 1e11 else None
