"""Search for all of a posterior's modes."""

from collections.abc import Iterable
from functools import partial
from itertools import chain

import numpy as np

from bayesodds.errors import ModelError
from bayesodds.inference import rugged, scouting
from bayesodds.inference.climbing import (
    MOST_PROBED,
    climb,
    converge,
    measure_mode,
    probe_widths,
    profile,
)
from bayesodds.inference.conflict import follow_the_data
from bayesodds.inference.modes import NEGLIGIBLE, Mode, Modes
from bayesodds.inference.starts import Starts
from bayesodds.model.target import Target
from bayesodds.numerics.weights import Floats

MAX_MODES = 32
_ROUND, _MOST_ROUNDS = 32, 16  # starts, and rounds of them
_CLIMB_COST = 1000  # evaluations, roughly
_LEAST_HITS = 4
_MOST_LEFT_OUT = 0.003  # of the mass, in minor peaks that are counted but not sampled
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
    peaks, known = target.log_joints(centres) if len(centres) else heights, len(modes)
    for centre, log_width, height, peak in zip(centres, log_widths, heights, peaks, strict=True):
        if height < heights[0] - 2 * NEGLIGIBLE or len(modes) - known > 2 * MAX_MODES:
            break
        # A slab round a mode spans much ground, but is not every narrow peak on that ground.
        rivals = (m for m in modes if not m.concentric or _alike(m.widths, np.exp(log_width)))
        nearest = sorted(rivals, key=lambda mode: float(mode.distance(centre)))[:2]
        same = next((m for m in nearest if _same_hill(target, m, centre, log_width, peak)), None)
        if same is None:
            modes.append(measure_mode(target, centre, log_width, height))
            continue
        same.hits += 1
        # Four points that straddle two modes make a false one, which must not hide either.
        if peak > same.peak + 1 and peak - target.dim / 2 + log_width.sum() > same.log_mass + 1:
            vars(same).update(vars(measure_mode(target, centre, log_width, height)), hits=same.hits)
    modes.sort(key=lambda mode: -mode.log_mass)


def _alike(widths: Floats, others: Floats) -> bool:
    return bool(abs(np.log(widths / others).mean()) < 0.7)


def batch_of_starts(target: Target) -> int:
    """Return how many starts climb in lock step. That costs time, and changes no finding."""
    return _ROUND if target.cost < 1e5 and target.dim <= 30 else 8


class _Search:
    def __init__(self, target: Target, starts: Starts, budget: float) -> None:
        self._target, self._starts, self._budget = target, starts, budget
        self.modes, self.unconverged, self.rugged = list[Mode](), list[str](), False
        self._batch = batch_of_starts(target)
        self._census: tuple[Floats, Floats] | None = None  # every peak of a rugged axis

    @property
    def found(self) -> list[Mode]:
        return [m for m in self.modes if m.log_mass >= self.modes[0].log_mass - NEGLIGIBLE]

    def _climb(self, points: Floats, scales: Floats, widths: Floats) -> tuple[Floats, Floats]:
        """Record the modes that these points lead to, and return the ends and their log masses."""
        shape, ends = (self._batch, self._target.dim), []
        parts = np.broadcast_arrays(points, scales, widths)
        for first in range(0, len(points), self._batch):
            full = (np.resize(part[first : first + self._batch], shape) for part in parts)
            ends.append(converge(self._target, *full))
        centres, log_widths, heights = map(np.concatenate, zip(*ends, strict=True))
        order = np.argsort(-heights, kind="stable")
        _record(self._target, self.modes, centres[order], log_widths[order], heights[order])
        return centres, heights

    def climb(self, points: Floats) -> None:
        if len(points := points[:_ROUND]):
            self._climb(points, self._starts.scale, 0.01 * np.minimum(self._starts.scale, 1.0))

    def climb_gently(self, points: Floats, mode: Mode) -> None:
        """An ordinary climb leaps off a spike. Widths are measured where points leave `mode`."""
        if not len(points := points[:_ROUND]):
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
        shape = self._batch, target.dim
        centres = np.resize([mode.centre for mode in self.found], shape)
        widths = np.resize([mode.widths for mode in self.found], shape)
        lap = partial(climb, target, np.eye(target.dim))
        ends, loose = follow_the_data(lap, target.layout, centres, widths)
        if len(odd := self._unexplained(ends)):
            widths = np.minimum(widths, loose)[odd]
            self._climb(ends[odd], widths, widths)
        for mode, hits in known:  # a return to where it began says nothing of a basin's size
            mode.hits = hits

    def scout(self, pools: Iterable[Floats]) -> None:
        points, peak = self._starts.points, max(mode.peak for mode in self.modes)
        odd = np.concatenate([pool[self._unexplained(pool)[:_ROUND]] for pool in pools])
        self.climb(odd[self._unexplained(odd)])
        above = points[self._target.log_joints(points) > peak + 1]
        self.climb_gently(above[:: len(above) // 4 + 1], self.modes[0])

    def _climb_every_peak(self, mode: Mode, axis: int, values: Floats) -> None:
        def height_at(values: Floats) -> Floats:
            self._budget -= len(values)
            if self._budget < 0:
                raise rugged.UnresolvedError
            return scouting.along_axes(self._target, mode.centre, np.array([axis]), values[None])[0]

        self.rugged = True
        try:
            places, spacings = rugged.turning_points(height_at, values)
            if (cost := len(places) * _CLIMB_COST) > self._budget:
                raise rugged.UnresolvedError
        except rugged.UnresolvedError:
            name = str(self._target.layout.by_coordinate("name")[axis])
            self.unconverged.append(
                f"the density has more local maxima along {name!r} than the search can climb "
                "within the work budget. Narrow its prior, or split it into ranges"
            )
            return
        points, widths = (np.tile(row, (len(places), 1)) for row in (mode.centre, mode.widths))
        points[:, axis], widths[:, axis], self._budget = places, spacings / 4, self._budget - cost
        if len(places):
            points = profile(self._target, points, widths, axis, self._batch)
            peaks = rugged.is_peak(self._target.log_joints(points))
            self._census = self._climb(points[peaks], widths[peaks], widths[peaks])
        for known in self.modes:  # none of them was reached by luck
            known.hits = max(known.hits, _MIXTURE_HITS)

    def _scan_from(self, mode: Mode, pool: Floats) -> None:
        target, thorough = self._target, mode is self.modes[0] and self._budget != 0
        for size, gain in scouting.other_sizes(target, mode):
            factors = size * mode.factor, mode.unfactor / size
            twin = Mode(mode.centre, *factors, mode.log_mass + gain, mode.peak, _MIXTURE_HITS)
            twin.scanned = twin.concentric = True
            near = (m for m in self.modes if m.distance(twin.centre) < 2)
            if not any(_alike(m.widths, twin.widths) for m in near):
                self.modes[:] = sorted([*self.modes, twin], key=lambda m: -m.log_mass)
        values = scouting.across_the_prior(pool, mode.centre)
        heights = scouting.along_axes(target, mode.centre, np.arange(target.dim), values)
        tops = np.concatenate(
            [
                scouting.mirror_images(target, mode.centre, mode.peak),
                scouting.humps(values, heights, mode.centre),
            ]
        )
        known = np.min([m.distance(tops) for m in self.modes if not m.concentric], axis=0) < 3
        self.climb_gently(tops[~known], mode)
        for axis in np.flatnonzero(rugged.is_unresolved(heights).any(axis=1)) if thorough else ():
            ends = pool[:, axis].min(), pool[:, axis].max()
            if not self.unconverged:
                self._climb_every_peak(mode, int(axis), np.union1d(values[axis], ends))

    def scan(self, pool: Floats) -> None:
        """Look along the axes through each mode, and through those which that turns up."""
        while len(pool) and not self.unconverged:
            # With too many modes to list, the heaviest must still be shown to be the heaviest.
            waiting = found if len(found := self.found) <= MAX_MODES else found[:1]
            if (mode := next((m for m in waiting if not m.scanned), None)) is None:
                return
            mode.scanned = True
            self._scan_from(mode, pool)

    def _left_out(self, kept: list[Mode]) -> float | None:
        """Return the share of the mass in the other peaks, if they have all been counted."""
        if self._census is None or not len(self._census[1]):
            return None
        centres, heights = self._census
        others = np.min([mode.distance(centres) for mode in kept], axis=0) > 3
        return float(np.exp(heights[others] - heights.max()).sum())

    def result(self, *failures: str) -> Modes:
        left_out = self._left_out(kept := self.found[:MAX_MODES])
        if len(self.found) > MAX_MODES if left_out is None else left_out > _MOST_LEFT_OUT:
            failures, left_out = (f"the posterior has more than {MAX_MODES} modes",), None
        return Modes(kept, failures, tuple(self.unconverged), self.rugged, left_out or 0.0)


def find_modes(
    target: Target, starts: Starts, pools: Iterable[Floats] = (), budget: float = 0.0
) -> Modes:
    """Search until every mode that matters has been reached several times.

    `pools` hold prior draws, in which to look for signs of further modes. Rugged axes get `budget`
    evaluations. With none, they are taken to have been searched in other coordinates.
    """
    search, found, pools = _Search(target, starts, budget), list[Mode](), iter(pools)
    pool = next(pools, starts.points[:0])
    for number, first in enumerate(range(0, len(starts.points), _ROUND)[:_MOST_ROUNDS]):
        search.climb(starts.points[first : first + _ROUND])
        if search.modes and not found:
            search.scout(chain([pool], pools))
            if len(starts.points) > 1:  # a single start is a known mode, in new coordinates
                search.follow_the_data()
        search.scan(pool)
        if len(found := search.found) > MAX_MODES:
            return search.result()
        heavy = [mode for mode in found if mode.log_mass >= found[0].log_mass - NEGLIGIBLE / 2]
        rare = sum(mode.hits < _LEAST_HITS for mode in heavy)
        alone = len(found) == 1 and (not target.layout.mixes or found[0].hits >= _MIXTURE_HITS)
        if alone or search.unconverged or (len(found) > 1 and not rare and number >= 2):
            return search.result()
    if not found:
        raise ModelError(
            "The model's gradient is NaN or infinite at every starting point. Look for NaN in "
            "masked predictors, or for a jnp.where whose unused branch is not finite."
        )
    # Several modes that were barely reached suggest others that were not reached at all.
    more = f"the search found {len(found)} modes and there are probably more"
    return search.result(*[more] * (rare > 2))
