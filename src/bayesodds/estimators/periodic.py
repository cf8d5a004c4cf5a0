"""Estimate Z with each periodic parameter's circle cut open opposite the heaviest mode."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy.special import expit

from bayesodds.estimators.hints import turn, turned
from bayesodds.estimators.problem import Problem
from bayesodds.estimators.result import Evidence


def on_the_circle(problem: Problem, method: Callable[[Problem], Evidence]) -> Evidence:
    """A mode that straddles the ends of the interval then counts as one, and not as two."""
    assert problem.periodic is not None
    known = np.array([mode.centre for mode in problem.modes.found])
    shifts = np.where(problem.periodic, expit(known[0]) - 0.5, 0.0)
    starts = np.array([turn(centre, -shifts)[0] for centre in known])
    problem.report("centring the periodic parameters")
    centred = replace(problem, traced=turned(problem.target, shifts), hinted=starts, periodic=None)
    return replace(method(centred), grid=None)
