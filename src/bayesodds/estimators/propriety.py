"""Refuse an improper prior that the data do not make into a proper posterior."""

import numpy as np

from bayesodds.errors import ModelError
from bayesodds.estimators.problem import Problem

_LOG_STEPS = np.array([40.0, 80.0])  # far out for a log scale, and still within float64
_DEPTH = 20.0  # nats; a lower floor may be only NumPyro's clamp on probabilities
_WIDTHS = np.array([1e4, 1e8])


def check_propriety(problem: Problem) -> None:
    """Follow each improper coordinate outward from the mode, and see that its mass dies away.

    Any floor has infinite mass, as that of a hierarchy's scale near 0 does under 1 / scale.
    """
    layout = problem.target.layout
    if not layout.by_coordinate("improper").any():
        return
    target, mode = problem.landscape.target, problem.landscape.modes.found[0]
    widths = mode.widths
    for axis in np.flatnonzero(layout.by_coordinate("improper")):
        # The mass beyond a distance is about that distance times the density there.
        distances = np.outer(
            [-1, 1], [max(widths[axis] / 4, 1) * _LOG_STEPS, widths[axis] * _WIDTHS]
        )
        points = np.tile(mode.centre, (distances.size, 1))
        points[:, axis] += distances.ravel()
        near, far = target.log_joints(points).reshape(-1, 2).T
        gain = np.log(distances[0, 1::2] / distances[0, ::2])
        if ((near > mode.peak - _DEPTH) & (far + np.tile(gain, 2) > near - 0.01)).any():
            raise ModelError(
                f"The posterior of {str(layout.by_coordinate('name')[axis])!r} is improper too: "
                "the data leave it infinite mass toward one end. Give it a proper prior."
            )
