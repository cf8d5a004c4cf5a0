"""Search for all of a posterior's modes, by multistart optimisation."""

from collections.abc import Iterable
from itertools import chain

import numpy as np

from bayesodds.errors import ModelError
from bayesodds.inference.modes import generators, rugged, scans
from bayesodds.inference.modes.catalogue import ROUND, Catalogue, Start, alike
from bayesodds.inference.modes.climbing import ascend
from bayesodds.inference.modes.effort import effort_for
from bayesodds.inference.modes.mode import Mode, Modes
from bayesodds.inference.modes.starts import Starts
from bayesodds.inference.thresholds import (
    LEAST_HITS,
    LEAST_HITS_IN_A_MIXTURE,
    MOST_LEFT_OUT,
    MOST_MODES,
    NEGLIGIBLE_MODE,
)
from bayesodds.numerics.arrays import Points
from bayesodds.numerics.progress import Report, Running, silent
from bayesodds.numerics.weights import Floats
from bayesodds.targets.target import Target

_MOST_ROUNDS = 16  # of scattered starts
_CLIMB_COST = 1000  # evaluations, roughly


class _Search(Catalogue):
    def __init__(self, target: Target, starts: Starts, budget: float, report: Report) -> None:
        super().__init__(target)
        self._starts, self._budget, self._report = starts, budget, report
        self.unconverged, self.rugged = list[str](), False
        self._census: tuple[Floats, Floats] | None = None  # every peak of a rugged axis

    def optimise(self, start: Start) -> tuple[Points, Floats]:
        ends = super().optimise(start)
        if len(start.points) and (found := self.found):
            masses = np.logaddexp.reduce([mode.log_mass for mode in found])
            log_z = float(masses + self.target.dim * (1 + np.log(2 * np.pi)) / 2)
            work = f"{len(found)} mode{'s' * (len(found) > 1)} so far"
            self._report(Running.of("Laplace approximation", work, log_z, np.inf))
        return ends

    def begin_at(self, points: Points) -> None:
        """Climb from the user's points. Reaching a mode so says nothing of its basin's size."""
        for first in range(0, len(points), ROUND):
            some = points[first : first + ROUND]
            self.optimise(generators.from_given_points(some, self._starts, self.target))

    def _climb_every_peak(self, mode: Mode, axis: int, values: Floats) -> None:
        def height_at(values: Floats) -> Floats:
            self._budget -= len(values)
            if self._budget < 0:
                raise rugged.UnresolvedError
            axes = np.array([axis])
            return scans.along_axes(self.target.log_joints, mode.centre, axes, values[None])[0]

        self.rugged = True
        try:
            places, spacings = rugged.turning_points(height_at, values)
            if (cost := len(places) * _CLIMB_COST) > self._budget:
                raise rugged.UnresolvedError
        except rugged.UnresolvedError:
            name = str(self.target.layout.by_coordinate("name")[axis])
            self.unconverged.append(
                f"the density has more local maxima along {name!r} than the search can climb "
                "within the work budget. Narrow its prior, or split it into ranges"
            )
            return
        points, widths = (np.tile(row, (len(places), 1)) for row in (mode.centre, mode.widths))
        points[:, axis], widths[:, axis], self._budget = places, spacings / 4, self._budget - cost
        if len(places):
            points, heights = ascend(self.target, points, widths)
            tops = rugged.distinct_peaks(points[:, axis], heights, spacings)
            # The mode's widths may be far too large here, and small ones soon grow.
            self._census = self.optimise(Start(points[tops], widths[tops] / 20, widths[tops] / 20))
        for known in self.modes:  # none of them was reached by luck
            known.hits = max(known.hits, LEAST_HITS_IN_A_MIXTURE)

    def _add_concentric(self, mode: Mode) -> None:
        for size, gain in scans.other_sizes(self.target, mode):
            factors = size * mode.factor, mode.unfactor / size
            twin = Mode(
                mode.centre, *factors, mode.log_mass + gain, mode.peak, LEAST_HITS_IN_A_MIXTURE
            )
            twin.scanned = twin.concentric = True
            near = (m for m in self.modes if m.distance(twin.centre) < 2)
            if not any(alike(m.widths, twin.widths) for m in near):
                self.modes[:] = sorted([*self.modes, twin], key=lambda m: -m.log_mass)

    def _scan_from(self, mode: Mode, pool: Points) -> None:
        target, thorough = self.target, mode is self.modes[0] and self._budget != 0
        if not target.regular:
            self._add_concentric(mode)
        scan = scans.across_the_prior(target, pool, mode.centre)
        points = np.concatenate([each(target, mode, scan) for each in generators.FROM_EACH_MODE])
        known = np.min([m.distance(points) for m in self.modes if not m.concentric], axis=0) < 3
        self.optimise(generators.with_short_steps(points[~known], self._starts, target, mode))
        for axis in (
            np.flatnonzero(rugged.is_unresolved(scan.heights).any(axis=1)) if thorough else ()
        ):
            ends = pool[:, axis].min(), pool[:, axis].max()
            if not self.unconverged:
                self._climb_every_peak(mode, int(axis), np.union1d(scan.values[axis], ends))

    def scan(self, pool: Points) -> None:
        """Look along the axes through each mode, and through those which that turns up."""
        while len(pool) and not self.unconverged:
            # With too many modes to list, the heaviest must still be shown to be the heaviest.
            waiting = found if len(found := self.found) <= MOST_MODES else found[:1]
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
        left_out = self._left_out(kept := self.found[:MOST_MODES])
        if len(self.found) > MOST_MODES if left_out is None else left_out > MOST_LEFT_OUT:
            failures, left_out = (f"the posterior has more than {MOST_MODES} modes",), None
        return Modes(kept, failures, tuple(self.unconverged), self.rugged, left_out or 0.0)


def find_modes(
    target: Target,
    starts: Starts,
    pools: Iterable[Floats] = (),
    budget: float = 0.0,
    given: Points | None = None,
    report: Report = silent,
) -> Modes:
    """Search until every mode that matters has been reached several times.

    `pools` hold prior draws, in which to look for signs of further modes. Rugged axes get `budget`
    evaluations. With none, they are taken to have been searched in other coordinates. The user's
    `given` points are climbed from as well as the scattered ones, and never in their place.
    """
    search, found, pools = _Search(target, starts, budget, report), list[Mode](), iter(pools)
    pool, size = next(pools, starts.points[:0]), effort_for(target).starts
    if given is not None:
        search.begin_at(given)
    for number, first in enumerate(range(0, len(starts.points), size)[:_MOST_ROUNDS]):
        search.optimise(generators.with_long_steps(starts.points[first : first + size], starts))
        if search.modes and not found:
            for generator in generators.ONCE:
                search.optimise(generator(search, starts, chain([pool], pools)))
        search.scan(pool)
        if len(found := search.found) > MOST_MODES:
            return search.result()
        heavy = [mode for mode in found if mode.log_mass >= found[0].log_mass - NEGLIGIBLE_MODE / 2]
        rare = sum(mode.hits < LEAST_HITS for mode in heavy)
        alone = len(found) == 1 and (
            not target.layout.mixes or found[0].hits >= LEAST_HITS_IN_A_MIXTURE
        )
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
