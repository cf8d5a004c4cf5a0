"""Search for all of a posterior's modes."""

from functools import partial

import numpy as np

from bayesodds.errors import ModelError
from bayesodds.inference import scouting
from bayesodds.inference.climbing import MOST_PROBED, climb, converge, measure_mode, probe_widths
from bayesodds.inference.conflict import follow_the_data
from bayesodds.inference.modes import NEGLIGIBLE, Mode, Modes
from bayesodds.inference.starts import Starts, is_cheap_to_search
from bayesodds.model.target import Target
from bayesodds.numerics.weights import Floats

MAX_MODES = 32
_LEAST_HITS = 4
_MIXTURE_HITS = 12  # so that one of two labellings is missed but once in 2,000


def _same_hill(target: Target, mode: Mode, centre: Floats, log_width: Floats, peak: float) -> bool:
    narrower = np.log(mode.widths) - log_width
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
        if height < heights[0] - 2 * NEGLIGIBLE or len(modes) > 4 * MAX_MODES:
            break
        nearest = sorted(modes, key=lambda mode: float(mode.distance(centre)))[:2]
        same = next((m for m in nearest if _same_hill(target, m, centre, log_width, peak)), None)
        if same is None:
            modes.append(measure_mode(target, centre, log_width, height))
            continue
        same.hits += 1
        # Four points that straddle two modes make a false one, which must not hide either.
        if peak > same.peak + 1 and peak - target.dim / 2 + log_width.sum() > same.log_mass + 1:
            vars(same).update(vars(measure_mode(target, centre, log_width, height)), hits=same.hits)
    modes.sort(key=lambda mode: -mode.log_mass)


def _alike(first: Mode, second: Mode) -> bool:
    return bool(abs(np.log(first.widths / second.widths).mean()) < 0.7)


def together(target: Target) -> int:
    """Return how many starts climb in one batch."""
    return 32 if is_cheap_to_search(target) else 8 if target.cost < 1e6 else 4


class _Search:
    def __init__(self, target: Target, starts: Starts) -> None:
        self._target, self._starts, self.modes = target, starts, list[Mode]()
        self.together = together(target)

    @property
    def found(self) -> list[Mode]:
        return [m for m in self.modes if m.log_mass >= self.modes[0].log_mass - NEGLIGIBLE]

    def _climb(self, points: Floats, scales: Floats, widths: Floats) -> None:
        shape = self.together, self._target.dim
        full = (np.resize(part, shape) for part in (points, scales, widths))
        _record(self._target, self.modes, *converge(self._target, *full))

    def climb(self, points: Floats) -> None:
        if len(points):
            self._climb(points, self._starts.scale, 0.01 * np.minimum(self._starts.scale, 1.0))

    def climb_gently(self, points: Floats, mode: Mode) -> None:
        """An ordinary climb leaps off a spike. Widths are measured where points leave `mode`."""
        if not len(points := points[: self.together]):
            return
        widths, least = np.tile(mode.widths, (len(points), 1)), 1e-9 * self._starts.scale
        for point, width in zip(points, widths, strict=True):
            if 0 < len(axes := np.flatnonzero(point != mode.centre)) <= MOST_PROBED:
                multiples = probe_widths(self._target, point, np.diag(least)[axes])
                width[axes] = least[axes] * multiples / 2
        self._climb(points, widths, widths)

    def _unexplained(self, points: Floats) -> np.ndarray:
        """Return, highest first, the places of points that lie well above the modes' Gaussians."""
        heights = self._target.log_joints(points) if len(points) else np.zeros(0)
        expected = np.max([m.peak - m.distance(points) ** 2 / 2 for m in self.found], axis=0)
        peak = max(mode.peak for mode in self.modes)
        above = np.flatnonzero(scouting.is_unexplained(heights, expected, peak, self._target.dim))
        return above[np.argsort(-heights[above])]

    def follow_the_data(self) -> None:
        target, known = self._target, [(mode, mode.hits) for mode in self.modes]
        shape = self.together, target.dim
        centres = np.resize([mode.centre for mode in self.found], shape)
        widths = np.resize([mode.widths for mode in self.found], shape)
        lap = partial(climb, target, np.eye(target.dim))
        ends, loose = follow_the_data(lap, target.layout, centres, widths)
        if len(odd := self._unexplained(ends)):
            widths = np.minimum(widths, loose)[odd]
            self._climb(ends[odd], widths, widths)
        for mode, hits in known:  # a return to where it began says nothing of a basin's size
            mode.hits = hits

    def scout(self, pool: Floats) -> None:
        target, peak = self._target, max(mode.peak for mode in self.modes)
        if target.cost < 1e6:
            self.climb(pool[self._unexplained(pool)])
        if is_cheap_to_search(target):
            points = self._starts.points
            above = points[target.log_joints(points) > peak + 1]
            self.climb_gently(above[:: len(above) // 4 + 1], self.modes[0])

    def scan(self, pool: Floats) -> None:
        """Look along the axes through each mode, and through those which that turns up."""
        while len(found := self.found) <= MAX_MODES:
            if (mode := next((m for m in found if not m.scanned), None)) is None:
                return
            mode.scanned = True
            if not len(pool):
                return
            for size, gain in scouting.other_sizes(self._target, mode):
                factors = size * mode.factor, mode.unfactor / size
                twin = Mode(
                    mode.centre, *factors, mode.log_mass + gain, mode.peak, _MIXTURE_HITS, True
                )
                if not any(m.distance(twin.centre) < 2 and _alike(m, twin) for m in self.modes):
                    self.modes[:] = sorted([*self.modes, twin], key=lambda m: -m.log_mass)
            tops = np.concatenate(
                [
                    scouting.mirror_images(self._target, mode.centre, mode.peak),
                    scouting.humps(self._target, pool, mode.centre, mode.peak),
                ]
            )
            known = np.min([m.distance(tops) for m in self.modes], axis=0) < 3
            self.climb_gently(tops[~known], mode)


def find_modes(target: Target, starts: Starts, pool: Floats) -> Modes:
    """Search until every mode that matters has been reached several times.

    `pool` holds prior draws, in which to look for signs of further modes.
    """
    search = _Search(target, starts)
    size, found = search.together, list[Mode]()
    for first in range(0, min(len(starts.points), 16 * size), size):
        search.climb(starts.points[first : first + size])
        if search.modes and not found:
            search.scout(pool)
            if len(starts.points) > 1:  # a lone start is a known mode, in new coordinates
                search.follow_the_data()
        search.scan(pool)
        if len(found := search.found) > MAX_MODES:
            return Modes(found[:MAX_MODES], (f"the posterior has more than {MAX_MODES} modes",))
        heavy = [mode for mode in found if mode.log_mass >= found[0].log_mass - NEGLIGIBLE / 2]
        rare = sum(mode.hits < _LEAST_HITS for mode in heavy)
        alone = len(found) == 1 and (not target.layout.mixes or found[0].hits >= _MIXTURE_HITS)
        if alone or (len(found) > 1 and not rare and first >= 2 * size):
            return Modes(found, ())
    if not found:
        raise ModelError(
            "The model's gradient is NaN or infinite at every starting point. Look for NaN in "
            "masked predictors, or for a jnp.where whose unused branch is not finite."
        )
    # Several modes that were barely reached suggest others that were not reached at all.
    more = (f"the search found {len(found)} modes and there are probably more",)
    return Modes(found, more if rare > 2 else ())
