"""The least size at which a fixed-size study reaches a power."""

import math
from collections.abc import Hashable
from functools import cache

import numpy as np

from bayesodds.planning.rules import Rule
from bayesodds.planning.study import Study


def least_size(study: Study, truth: Hashable, bounds: np.ndarray, power: float) -> float:
    """Search a study whose chances are exact. Return infinity if its greatest size falls short."""

    @cache
    def at(n: int) -> tuple[float, float]:
        found = study.fixed(truth, Rule(np.array([n]), bounds))
        assert found is not None
        return found.chances[study.names.index(truth), 0], float(np.sum(found.sawtooth))

    least, most = study.sizes
    short, enough = least - 1, least
    while at(enough)[0] < power:
        if enough == most:
            return math.inf
        short, enough = enough, min(2 * enough, most)
    while enough - short > 1:
        middle = (short + enough) // 2
        short, enough = (short, middle) if at(middle)[0] >= power else (middle, enough)
    # With counts, a smaller size may reach the power that a larger one misses.
    for n in range(short, least - 1, -1):
        chance, sawtooth = at(n)
        if chance + sawtooth < power:
            break
        enough = n if chance >= power else enough
    return enough
