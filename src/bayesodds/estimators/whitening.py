"""Estimate Z with the conditionally Gaussian coordinates whitened."""

from copy import copy
from dataclasses import replace

import numpy as np

from bayesodds.estimators.problem import Problem, search_budget
from bayesodds.inference.coordinates.conditional_gaussian import (
    cost_of_whitening,
    gaussian_coordinates,
    likelihood_alone,
    whitened,
)
from bayesodds.inference.coordinates.recentre import Landscape
from bayesodds.inference.modes.multistart import find_modes
from bayesodds.inference.modes.starts import Starts

_EVALUATIONS = 1e5  # that an estimate takes, roughly


class Whitening:
    """`nanoseconds` is about what an estimate would take: infinite if there is nothing to gain.

    A search that found no end of modes may have met one thin, curved ridge. Whitening straightens
    that if the likelihood is Gaussian across it, and the search is then made afresh.
    """

    def __init__(self, problem: Problem) -> None:
        self._problem, self._ridge = problem, bool(problem.landscape.modes.failures)
        landscape = (
            Landscape(problem.target, problem.modes, problem.target)
            if self._ridge
            else problem.landscape
        )
        self._landscape, target = landscape, landscape.target
        tested = likelihood_alone(target) if self._ridge else target
        self._chosen = np.zeros(target.dim, bool)
        if not target.marginal:  # what was Gaussian has been integrated out
            self._chosen = gaussian_coordinates(tested, landscape.modes.found[0])
        useful = (0 if self._ridge else 1) < self._chosen.sum() < target.dim and not target.guarded
        self.nanoseconds = (
            _EVALUATIONS * cost_of_whitening(target, self._chosen) if useful else np.inf
        )

    def problem(self) -> Problem:
        """Return the problem in the new coordinates. No prior draws can be made in them."""
        problem, chosen, landscape = copy(self._problem), self._chosen, self._landscape
        problem.report(f"whitening {chosen.sum():,} conditionally Gaussian parameters")
        modes = landscape.modes
        target = whitened(landscape.target, chosen, modes.found[0].centre, exact=not self._ridge)
        centres = np.where(chosen, 0.0, [mode.centre for mode in modes.found])
        if self._ridge:
            scattered = np.where(chosen, 0.0, problem.starts.points)
            starts = Starts(
                np.vstack([centres, scattered]), np.where(chosen, 1.0, problem.starts.scale)
            )
            modes = find_modes(target, starts, [scattered], search_budget(target))
        else:
            widths = np.where(chosen, 1.0, modes.found[0].spreads)
            modes = replace(modes, found=find_modes(target, Starts(centres, widths)).found)
        problem.landscape = replace(landscape, target=target, modes=modes)
        problem.least_cost = target.cost
        return problem
