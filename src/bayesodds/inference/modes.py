"""Find the posterior's modes from many starts, and a Gaussian for each.

The density is smoothed first: we maximise its mean over four points round a centre, plus the
log volume they span. Unlike the joint mode, that optimum stays in the bulk of a hierarchical
posterior, and it exists for kinked and flat densities.
"""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from bayesodds.errors import ModelError
from bayesodds.inference import scouting
from bayesodds.inference.optimise import minimise
from bayesodds.inference.starts import Starts, is_cheap_to_search
from bayesodds.model.target import Target
from bayesodds.numerics.weights import Floats

MAX_MODES = 32
_NEGLIGIBLE = 12.0  # nats below the heaviest mode
_LEAST_HITS = 4


@dataclass
class Mode:
    """A Gaussian with covariance `factor @ factor.T`, and the rough log mass under it."""

    centre: Floats
    factor: Floats
    unfactor: Floats
    log_mass: float
    peak: float  # the log density at the centre
    hits: int = 1
    scanned: bool = False

    def distance(self, points: Floats) -> Floats:
        """Return Mahalanobis distances from the centre."""
        return np.linalg.norm((points - self.centre) @ self.unfactor.T, axis=-1)


@dataclass(frozen=True)
class Modes:
    """The modes that matter, heaviest first. `failures` says if others were probably missed."""

    found: list[Mode]
    failures: tuple[str, ...]


def nearest_modes(modes: list[Mode], points: Floats) -> np.ndarray:
    """Return the index of the mode nearest to each point."""
    return np.argmin([mode.distance(points) for mode in modes], axis=0)


def unreached_mode(modes: list[Mode], draws: Floats, least_share: float = 0.02) -> bool:
    """Whether some mode, of at least this share of the heaviest, is the nearest to no draw."""
    heavy = [mode for mode in modes if mode.log_mass >= modes[0].log_mass + np.log(least_share)]
    return len(np.unique(nearest_modes(heavy, draws))) < len(heavy)


def _corners(dim: int) -> Floats:
    signs = np.random.default_rng(0).choice([-1.0, 1.0], dim)
    flipped = signs * np.resize([1.0, -1.0], dim)
    return np.stack([signs, -signs, flipped, -flipped])


@jax.jit
def _climb(
    target: Target, centres: Array, log_widths: Array, scales: Array, metric: Array
) -> tuple[Array, Array, Array]:
    """Improve each start for a few steps, in units of its `scales` times the shared `metric`."""
    corners = _corners(target.dim)

    def climb_one(centre: Array, log_width: Array, scale: Array) -> tuple[Array, Array, Array]:
        def unpack(step: Array) -> tuple[Array, Array]:
            move, growth = jnp.split(step, 2)
            return centre + scale * (metric @ move), log_width + growth

        def loss(step: Array) -> Array:
            middle, log_size = unpack(step)
            points = middle[None] + corners * jnp.exp(log_size)[None]
            return -target.map(target.log_joint, points).mean() - log_size.sum()

        step, value = minimise(loss, jnp.zeros(2 * target.dim), most_steps=40, tolerance=1e-3)
        return *unpack(step), -value

    return target.map(climb_one, centres, log_widths, scales, evaluations=len(corners))


def _probe_widths(target: Target, centre: Floats, steps: Floats) -> Floats:
    """Return the multiple of each step at which the density has fallen on both sides."""
    multiples = 2.0 ** np.arange(48)
    moves = np.concatenate([[0.0], multiples, -multiples])[:, None, None] * steps
    heights = target.log_joints(centre + moves.reshape(-1, target.dim)).reshape(moves.shape[:2])
    fallen = (heights[1:] < heights[0] - 1).reshape(2, len(multiples), -1).all(axis=0)
    return multiples[fallen.argmax(axis=0)]


def _gaussian(target: Target, centre: Floats, log_width: Floats, height: float) -> Mode:
    """Measure curvature by differences of the gradient, a width apart to step over kinks."""
    log_width = np.clip(log_width, -300, 300)
    width = np.exp(log_width)
    steps = np.diag(width)
    heights, scores = target.scores(np.concatenate([centre - steps, centre + steps]))
    # The four points may straddle a real mode from afar. The centre itself then lies low.
    peak = target.log_joints(centre[None])[0]
    height = min(height, peak - target.dim / 2 + log_width.sum())
    rows = (scores[: target.dim] - scores[target.dim :]) * width / 2
    usable = np.isfinite(heights).reshape(2, -1).all(axis=0) & np.isfinite(rows).all(axis=1)
    usable &= np.diag(rows) > 1e-3
    if len(axes := np.flatnonzero(~usable)[:32]):  # flat, or against an edge of the support
        width[axes] *= _probe_widths(target, centre, steps[axes])
    precision = np.where(np.outer(usable, usable), (rows + rows.T) / 2, np.eye(target.dim))
    values, vectors = np.linalg.eigh(precision)
    roots = np.sqrt(np.maximum(np.abs(values), 1e-14))
    factor = width[:, None] * vectors / roots
    return Mode(
        centre,
        factor,
        (vectors * roots).T / width,
        height + (np.log(width / roots) - log_width).sum(),
        peak,
    )


def _converge(
    target: Target, points: Floats, scales: Floats, widths: Floats
) -> tuple[Floats, Floats, Floats]:
    """Climb from all points until those that could matter have stopped. Returns the best first."""
    centres, log_widths, metric = points, np.log(widths), np.eye(target.dim)
    heights = np.full(len(points), -np.inf)
    for lap in range(16):
        before = heights
        centres, log_widths, heights = jax.device_get(
            _climb(target, centres, log_widths, scales, metric)
        )
        if not np.isfinite(heights).any():
            break
        gains = np.where(np.isfinite(heights), heights, 0) - np.where(
            np.isfinite(heights), before, 0
        )
        margin = _NEGLIGIBLE if lap < 3 else 3.0
        climbing = (gains > 0.05) & (heights + 3 * gains > heights.max() - margin)
        if not climbing.any():
            break
        scales = np.exp(np.clip(log_widths, -300, 300))
        if lap >= 3 and lap % 2:  # slow progress means strong correlations
            best = int(heights.argmax())
            gaussian = _gaussian(target, centres[best], log_widths[best], heights[best])
            metric = gaussian.factor / scales[best][:, None]
    order = np.argsort(-heights)[: np.isfinite(heights).sum()]
    return centres[order], log_widths[order], heights[order]


def _same_hill(target: Target, mode: Mode, centre: Floats, log_width: Floats, peak: float) -> bool:
    narrower = -(log_width + np.log(np.linalg.norm(mode.unfactor, axis=0)))
    contrast = abs(peak - mode.peak) > 1.0 and (np.sign(peak - mode.peak) * narrower).max() > 1.5
    if mode.distance(centre) < 2.0 and not contrast:
        return True
    heights = target.log_joints(np.linspace(mode.centre, centre, 16))
    # A spike on a slab has no valley before it. But it is higher and narrower, and the way up
    # sags below a straight line, as it never does on one smooth hill.
    if contrast and (np.linspace(heights[0], heights[-1], 16) - heights).max() > 0.5 * abs(
        peak - mode.peak
    ):
        return False
    return bool(heights.min() > min(heights[0], heights[-1]) - 1.0 or mode.distance(centre) < 2.0)


def _record(
    target: Target, modes: list[Mode], centres: Floats, log_widths: Floats, heights: Floats
) -> None:
    """Count each optimum toward the mode that it repeats, or add it as a new one."""
    peaks = target.log_joints(centres) if len(centres) else heights
    for centre, log_width, height, peak in zip(centres, log_widths, heights, peaks, strict=True):
        if height < heights[0] - 2 * _NEGLIGIBLE or len(modes) > 4 * MAX_MODES:
            break
        nearest = sorted(modes, key=lambda mode: float(mode.distance(centre)))[:2]
        same = next((m for m in nearest if _same_hill(target, m, centre, log_width, peak)), None)
        if same is None:
            modes.append(_gaussian(target, centre, log_width, height))
            continue
        same.hits += 1
        # Four points that straddle two modes make a false one, which must not hide either.
        if peak > same.peak + 1 and peak - target.dim / 2 + log_width.sum() > same.log_mass + 1:
            vars(same).update(vars(_gaussian(target, centre, log_width, height)), hits=same.hits)
    modes.sort(key=lambda mode: -mode.log_mass)


class _Search:
    def __init__(self, target: Target, starts: Starts) -> None:
        self._target, self._starts, self.modes = target, starts, list[Mode]()
        self.together = 32 if is_cheap_to_search(target) else 8 if target.cost < 1e6 else 4

    @property
    def found(self) -> list[Mode]:
        return [m for m in self.modes if m.log_mass > self.modes[0].log_mass - _NEGLIGIBLE]

    def _climb(self, points: Floats, scales: Floats, widths: Floats) -> None:
        shape = self.together, self._target.dim
        full = (np.resize(part, shape) for part in (points, scales, widths))
        _record(self._target, self.modes, *_converge(self._target, *full))

    def climb(self, points: Floats) -> None:
        if len(points):
            self._climb(points, self._starts.scale, 0.01 * np.minimum(self._starts.scale, 1.0))

    def climb_gently(self, points: Floats) -> None:
        """An ordinary climb leaps off a spike."""
        if len(points := points[: self.together]):
            least = 1e-9 * self._starts.scale
            widths = least * [_probe_widths(self._target, p, np.diag(least)) for p in points] / 2
            self._climb(points, widths, widths)

    def scout(self, pool: Floats) -> None:
        target, peak = self._target, max(mode.peak for mode in self.modes)
        expected = np.max([m.peak - m.distance(pool) ** 2 / 2 for m in self.found], axis=0)
        odd = scouting.unexplained(target, pool, expected, peak)
        if target.cost < 1e6:
            self.climb(odd)
        if is_cheap_to_search(target):
            points = self._starts.points
            above = points[target.log_joints(points) > peak + 1]
            self.climb_gently(above[:: len(above) // 4 + 1])

    def scan(self, pool: Floats) -> None:
        """Look along the axes through each mode, and through those which that turns up."""
        while len(found := self.found) <= MAX_MODES:
            if (mode := next((m for m in found if not m.scanned), None)) is None:
                return
            mode.scanned = True
            tops = scouting.humps(self._target, pool, mode.centre, mode.peak)
            known = np.min([m.distance(tops) for m in self.modes], axis=0) < 3
            self.climb_gently(tops[~known])


def find_modes(target: Target, starts: Starts, pool: Floats) -> Modes:
    """Search until every mode that matters has been reached several times.

    `pool` holds prior draws, in which to look for signs of further modes.
    """
    search = _Search(target, starts)
    together, found = search.together, list[Mode]()
    for first in range(0, min(len(starts.points), 16 * together), together):
        search.climb(starts.points[first : first + together])
        if search.modes and not found:
            search.scout(pool)
        search.scan(pool)
        if len(found := search.found) > MAX_MODES:
            return Modes(found[:MAX_MODES], (f"the posterior has more than {MAX_MODES} modes",))
        heavy = [mode for mode in found if mode.log_mass > found[0].log_mass - _NEGLIGIBLE / 2]
        rare = sum(mode.hits < _LEAST_HITS for mode in heavy)
        if len(found) == 1 or (found and not rare and first >= 2 * together):
            return Modes(found, ())
    if not found:
        raise ModelError(
            "The model's gradient is NaN or infinite at every starting point. Look for NaN in "
            "masked predictors, or for a jnp.where whose unused branch is not finite."
        )
    # Several modes that were barely reached suggest others that were not reached at all.
    more = (f"the search found {len(found)} modes and there are probably more",)
    return Modes(found, more if rare > 2 else ())
