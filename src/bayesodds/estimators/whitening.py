"""Estimate Z with the conditionally Gaussian coordinates whitened exactly."""

from copy import copy
from dataclasses import replace

import numpy as np

from bayesodds.estimators.problem import Problem
from bayesodds.inference.conditional_gaussian import (
    cost_of_whitening,
    gaussian_coordinates,
    whitened,
)
from bayesodds.inference.search import find_modes
from bayesodds.inference.starts import Starts

_EVALUATIONS = 1e5  # that an estimate takes, roughly


class Whitening:
    """`nanoseconds` is about what an estimate would take: infinite if there is nothing to gain."""

    def __init__(self, problem: Problem) -> None:
        self._problem, landscape = problem, problem.landscape
        self._chosen = gaussian_coordinates(landscape.target, landscape.modes.found[0])
        useful = 1 < self._chosen.sum() < landscape.target.dim and not landscape.target.guarded
        cost = cost_of_whitening(landscape.target, self._chosen)
        self.nanoseconds = _EVALUATIONS * cost if useful else np.inf

    def problem(self) -> Problem:
        """Return the problem in the new coordinates. No prior draws can be made in them."""
        problem, chosen, landscape = copy(self._problem), self._chosen, self._problem.landscape
        problem.report(f"whitening {chosen.sum():,} conditionally Gaussian parameters")
        modes = landscape.modes.found
        target = whitened(landscape.target, chosen, modes[0].centre)
        centres = np.where(chosen, 0.0, [mode.centre for mode in modes])
        widths = np.where(chosen, 1.0, np.linalg.norm(modes[0].factor, axis=1))
        found = find_modes(target, Starts(centres, widths)).found
        modes_found = replace(landscape.modes, found=found)
        problem.landscape, problem.fit = replace(landscape, target=target, modes=modes_found), None
        problem.least_cost = target.cost
        return problem
