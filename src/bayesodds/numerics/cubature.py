"""The integral of a smooth function of a few variables, each of whose features is about 1 wide.

Up to three variables it is the trapezoid rule, whose error falls exponentially (Trefethen and
Weideman, 2014). Beyond that it is importance sampling at randomised Sobol points. Nothing is
compiled, so that hundreds of small models take milliseconds each. The result depends on the
function alone: not on a seed, nor on the order of the variables.
"""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple, Self

import numpy as np

from bayesodds.errors import UnreliableError
from bayesodds.numerics.adaptive import ROUNDING, TOLERANCE, Integral
from bayesodds.numerics.weights import Floats, log_mean_exp

LogFunction = Callable[[Floats], Floats]  # of points shaped (point, variable)
_NEGLIGIBLE = 23.0  # nats below the peak
_GRID_ERROR = 1e-7
_MOST_NODES, _GRID_NANOSECONDS, _SOBOL_NANOSECONDS = 4_000_000, 3e9, 1e11
_REPLICATES, _FIRST_POINTS, _MOST_POINTS = 16, 2**7, 2**16
_LARGEST_SHARE = 0.003  # of one weight, past which the replicates may all miss a tail
_SLICE = np.sinh(np.linspace(-3.2, 3.2, 65) / 0.75) * 1.5  # standard deviations
_HEAVY = -2 * np.log1p(_SLICE**2 / 8)
_WIDENINGS = np.array([2, 6, 16])  # of the pilot's scale, over the number of variables
_PILOT_POINTS, _MOST_ADDED = 1024, 4
_OUTLYING, _MOST_TAIL = 8.0, 0.005  # a weight, and what such weights may add to the variance
_DIFFERENCE = 2e-3
_BITS = 30


class Cloud(NamedTuple):
    """An integral, with weighted points that stand for its normalised integrand."""

    integral: Integral
    points: Floats
    log_weights: Floats


class Peak(NamedTuple):
    place: Floats
    height: float
    curvature: Floats  # positive definite


@cache
def _stencil(dim: int) -> Floats:
    eye, (first, second) = np.eye(dim), np.triu_indices(dim, 1)
    steps = np.vstack([eye, eye[first] + eye[second]])
    return np.vstack([np.zeros(dim), steps, -steps]) * _DIFFERENCE


def climb(log_f: LogFunction, start: Floats) -> Peak:
    """Newton's method on finite differences, each step of which is two batches of points."""
    place, dim = np.array(start, float), len(start)
    first, second = np.triu_indices(dim, 1)
    lengths = 2.0 ** np.arange(2, -10, -1)
    for _ in range(200):
        values = log_f(place + _stencil(dim))
        if not np.isfinite(values).all():
            raise UnreliableError("The integrand leaves the range of float64.")
        up, down = np.split(values[1:] - values[0], 2)
        slope, bends = (up - down)[:dim] / (2 * _DIFFERENCE), -(up + down) / _DIFFERENCE**2
        hessian = np.diag(bends[:dim])
        hessian[first, second] = (bends[dim:] - bends[first] - bends[second]) / 2
        sizes, axes = np.linalg.eigh(hessian, UPLO="U")
        sizes = np.maximum(np.abs(sizes), 0.1)
        step = axes @ (slope @ axes / sizes)
        if slope @ step < 1e-7:
            place += step
            break
        tried = place + lengths[:, None] * step / max(1, np.abs(step).max() / 4)
        heights = log_f(tried)
        if heights.max() <= values[0]:
            break
        place = tried[heights.argmax()]
    return Peak(place, float(values[0]), (axes * sizes) @ axes.T)


def distinct(peaks: Iterable[Peak]) -> list[Peak]:
    """Return the peaks that matter, once each, the highest first."""
    kept: list[Peak] = []
    for peak in sorted(peaks, key=lambda peak: -peak.height):
        gaps = ((peak.place - k.place) @ k.curvature @ (peak.place - k.place) for k in kept)
        if not kept or (min(gaps) > 1 and peak.height > kept[0].height - _NEGLIGIBLE):
            kept.append(peak)
    return kept


def _slices(log_f: LogFunction, place: Floats, directions: Floats) -> Floats:
    """Return the function along each column of `directions`, shaped (direction, step)."""
    points = place + directions.T[:, None, :] * _SLICE[:, None]
    return log_f(points.reshape(-1, len(place))).reshape(len(place), -1)


def _on_a_grid(log_f: LogFunction, peaks: list[Peak], most: float) -> Cloud | None:
    """Widen and refine a grid until it is enough. Return None if it needs over `most` nodes."""
    centre, dim = peaks[0].place, len(peaks[0].place)
    step = np.min([np.minimum(0.6 / np.sqrt(np.diag(p.curvature)), 0.4) for p in peaks], axis=0)
    step *= 0.5 if dim < 3 else 1.0
    low, high = centre - 4 * step, centre + 4 * step
    for peak in peaks:
        spread = np.sqrt(np.diag(np.linalg.inv(peak.curvature)))
        alive = _slices(log_f, peak.place, np.diag(spread)) > peaks[0].height - _NEGLIGIBLE
        reach = np.where(alive, _SLICE, 0.0) * spread[:, None] * 1.15
        low = np.minimum(low, peak.place + reach.min(axis=1) - spread)
        high = np.maximum(high, peak.place + reach.max(axis=1) + spread)
    while np.prod((high - low) / step + 2) <= most:
        ends = np.floor((low - centre) / step), np.ceil((high - centre) / step) + 1
        axes = [c + h * np.arange(*e) for c, h, *e in zip(centre, step, *ends, strict=True)]
        points = np.stack(np.meshgrid(*axes, indexing="ij")).reshape(dim, -1).T
        logs = log_f(points)
        masses = np.exp(logs - logs.max()).reshape([len(axis) for axis in axes])
        total = masses.sum()
        sums = [masses.sum(axis=tuple({*range(dim)} - {k})) / total for k in range(dim)]
        faces = np.array([(s[0], s[-1]) for s in sums]) / step[:, None]
        # The rule's error at three times the step, whatever its phase. Ours is at most its cube.
        errors = np.array([abs(2 * s @ np.exp(2j * np.pi / 3 * np.arange(len(s)))) for s in sums])
        short, coarse = faces > TOLERANCE, errors**3 > _GRID_ERROR
        if not short.any() and not coarse.any():
            log = float(logs.max() + math.log(total) + np.log(step).sum())
            error = TOLERANCE + 2 * faces.sum() + (errors**3).sum() + ROUNDING * abs(log)
            return Cloud(Integral(log, float(error)), points, logs)
        low, high = low - short[:, 0] * (centre - low) / 2, high + short[:, 1] * (high - centre) / 2
        step = np.where(coarse & ~short.any(axis=1), 0.75 * step, step)
    return None


def _root(place: Floats, covariance: np.ndarray) -> Floats:
    """Return a Cholesky factor in an order that the variables' own order does not change."""
    order, root = np.lexsort((place, np.diag(covariance).round(4))), np.empty_like(covariance)
    root[order] = np.linalg.cholesky(covariance[np.ix_(order, order)])
    return root


@dataclass(frozen=True)
class _Proposal:
    """Independent variables along the columns of `root`, each with a log-linear table."""

    place: Floats
    root: Floats
    heights: Floats  # log densities at _SLICE, by variable
    below: Floats  # the mass before each of those nodes
    log_volume: float

    @classmethod
    def at(cls, log_f: LogFunction, peak: Peak, margin: float) -> Self:
        """Follow the function's skew, flattened by the `margin`, above a heavy-tailed floor."""
        root = _root(peak.place, np.linalg.inv(peak.curvature))
        along = _slices(log_f, peak.place, root)
        flattened = (1 - margin) * (along - along.max(axis=1, keepdims=True))
        return cls.of(peak.place, root, np.logaddexp(flattened, math.log(0.3 * margin**2) + _HEAVY))

    @classmethod
    def of(cls, place: Floats, root: Floats, heights: Floats) -> Self:
        rise = np.diff(heights) + 1e-30
        masses = np.exp(heights[:, :-1]) * np.diff(_SLICE) * np.expm1(rise) / rise
        total = masses.sum(axis=1, keepdims=True)
        below = (np.cumsum(masses, axis=1) - masses) / total
        return cls(place, root, heights - np.log(total), below, np.linalg.slogdet(root)[1])

    def draw(self, uniform: Floats) -> tuple[Floats, Floats]:
        """Return points and their log density, from uniforms shaped (variable, point)."""
        scores, logs = np.empty_like(uniform), np.full(uniform.shape[1], -self.log_volume)
        slopes = (np.diff(self.heights) + 1e-30) / np.diff(_SLICE)
        rates = slopes * np.exp(-self.heights[:, :-1])
        for k, levels in enumerate(uniform):
            cell = np.searchsorted(self.below[k], levels, "right") - 1
            rise = np.log1p((levels - self.below[k, cell]) * rates[k, cell])
            scores[k] = _SLICE[cell] + rise / slopes[k, cell]
            logs += self.heights[k, cell] + rise
        return self.place + scores.T @ self.root.T, logs

    def log_density(self, points: Floats) -> Floats:
        scores = np.linalg.solve(self.root, (points - self.place).T)
        pairs = zip(scores, self.heights, strict=True)
        parts = [np.interp(z, _SLICE, heights, -np.inf, -np.inf) for z, heights in pairs]
        return np.sum(parts, axis=0) - self.log_volume


@cache
def _sobol(dim: int, count: int) -> np.ndarray:
    from scipy.stats import qmc

    points = qmc.Sobol(dim, bits=_BITS, rng=np.random.default_rng(0)).random(count)
    return np.ascontiguousarray((points.T * 2**_BITS).astype(np.int32))


def _mixed(proposals: list[_Proposal], points: Floats) -> Floats:
    return log_mean_exp(np.array([one.log_density(points) for one in proposals]), axis=0)


def _covering(log_f: LogFunction, proposals: list[_Proposal]) -> list[_Proposal]:
    """Add a component wherever wider draws show mass that the others would reach too seldom.

    With few residual degrees of freedom, all the g's can grow together along a ridge. A sample
    that misses it looks precise, and is too low.
    """
    dim = len(proposals[0].place)
    uniform = (_sobol(dim, _PILOT_POINTS) + 0.5) / 2**_BITS
    wider = [
        _Proposal.of(p.place, k * p.root, p.heights)
        for p in proposals
        for k in 1 + _WIDENINGS / dim
    ]
    points = np.vstack([one.draw(uniform)[0] for one in wider])
    values, pilot = log_f(points), _mixed(wider, points)
    values -= log_mean_exp(values - pilot)
    for _ in range(_MOST_ADDED):
        weights = values - np.maximum(_mixed(proposals, points), pilot - 20)
        tail = np.exp(weights + values - pilot) * (weights > math.log(_OUTLYING))
        if tail.mean() <= _MOST_TAIL:
            break
        shares = np.sqrt(tail) / np.sqrt(tail).sum()
        centre, first = shares @ points, proposals[0].root
        spread = (shares * (points - centre).T) @ (points - centre) + first @ first.T
        heights = np.tile(-4 * np.log1p(_SLICE**2 / 6), (dim, 1))
        proposals = [*proposals, _Proposal.of(centre, _root(centre, spread), heights)]
    return proposals


def _at_sobol_points(
    log_f: LogFunction, peaks: list[Peak], margin: float, target: float, most: float
) -> Cloud | None:
    proposals = _covering(log_f, [_Proposal.at(log_f, peak, margin) for peak in peaks])
    dim = len(peaks[0].place)
    # Each function gets shifts of its own, so that the errors of two models are independent.
    seed = [abs(round(value * 100)) for value in (peaks[0].height, peaks[0].place.sum())]
    shifts = np.random.default_rng(seed).integers(2**_BITS, size=(dim, _REPLICATES, 1), dtype="i4")
    points, logs, done, count = [], [], 0, _FIRST_POINTS
    while count <= _MOST_POINTS and (not done or count * _REPLICATES * len(proposals) <= most):
        uniform = ((_sobol(dim, count)[:, None, done:] ^ shifts).reshape(dim, -1) + 0.5) / 2**_BITS
        for proposal in proposals:
            drawn, density = proposal.draw(uniform)
            if len(proposals) > 1:
                density = _mixed(proposals, drawn)
            points.append(drawn.reshape(_REPLICATES, -1, dim))
            logs.append((log_f(drawn) - density).reshape(_REPLICATES, -1))
        every = np.hstack(logs)
        log = float(log_mean_exp(every))
        means = np.exp(every - log).mean(axis=1)
        # A spread that was used to decide when to stop is a little too small.
        error = 1.25 * float(means.std(ddof=1)) / math.sqrt(_REPLICATES)
        if error <= target and math.exp(every.max() - log) / every.size <= _LARGEST_SHARE:
            return Cloud(Integral(log, error), np.hstack(points).reshape(-1, dim), every.ravel())
        done, count = count, 2 * count
    return None


def integrate(log_f: LogFunction, peaks: list[Peak], target: float, nanoseconds: float) -> Cloud:
    """Integrate to a standard error of `target` or less. A point costs about `nanoseconds`."""
    if len(peaks[0].place) <= 3:
        nodes = min(max(_GRID_NANOSECONDS / nanoseconds, 1000), _MOST_NODES)
        if (found := _on_a_grid(log_f, peaks, nodes)) is not None:
            return found
    return sample(log_f, peaks, target, nanoseconds)


def sample(log_f: LogFunction, peaks: list[Peak], target: float, nanoseconds: float) -> Cloud:
    """Like `integrate`, but always at Sobol points, which unlike a grid's can serve as draws."""
    # Each variable's margin of safety costs a share of the points, so many variables get less.
    for margin in sorted({min(0.15, 0.3 / len(peaks[0].place)), 0.15, 0.5}):
        found = _at_sobol_points(log_f, peaks, margin, target, _SOBOL_NANOSECONDS / nanoseconds)
        if found is not None:
            return found
    raise UnreliableError(
        f"The integral in {len(peaks[0].place)} dimensions did not reach a standard error of "
        f"{target:g}. Ask for a larger target_se, or use fewer terms."
    )
