"""Randomly shifted lattice rules (Cranley and Patterson, 1976), as tables of nodes and weights.

A table maps equal steps round a circle to the real line. Node k of a variable lies at
k x generator / count + shift round it. With a random shift the rule is unbiased, and for a smooth
density of a few variables its error falls far faster than that of independent draws.
"""

from functools import cache
from typing import Any, NamedTuple

import numpy as np
from scipy.special import logit, ndtri

STEPS = 2**16
CHUNK = 8  # nodes
MOST_NODES = 2048
# Its powers make a good lattice for any power of 2 of the nodes (Hickernell et al., 2000).
_KOROBOV = 17_797
_TAIL_ONSET = 4.0


class Table(NamedTuple):
    """At each step, a node in standard deviations, and the log of the length that it stands for."""

    nodes: Any
    log_widths: Any


@cache
def table(spread: float) -> Table:
    """Return logistic quantiles of that scale with power-law tails, or for 0 normal ones.

    Those go out and back, so that nodes half a turn apart are antithetic.
    """
    turns = (np.arange(STEPS) + 0.5) / STEPS
    if not spread:
        from scipy.optimize import brentq

        nodes = ndtri(1 - np.abs(2 * turns - 1))
        # The outermost stand for the whole tail. A long chain would add up an error in the moments.
        outermost = np.abs(nodes) > np.abs(nodes).max() - 1e-6

        def stretched(factor: float) -> np.ndarray:
            return (moved := np.where(outermost, factor, 1.0) * nodes) / moved.std()

        nodes = stretched(brentq(lambda factor: np.mean(stretched(factor) ** 4) - 3, 1, 2))
        return Table(nodes, (nodes**2 + np.log(2 * np.pi)) / 2)
    angles = spread * logit(turns) / _TAIL_ONSET
    return Table(
        _TAIL_ONSET * np.sinh(angles), np.log(spread * np.cosh(angles) / turns / (1 - turns))
    )


def generators(positions: np.ndarray) -> np.ndarray:
    """Return the generator for each variable, given its position within its group."""
    powers = np.cumprod(np.full(STEPS // 4, _KOROBOV, np.uint16), dtype=np.uint16)
    return powers[(positions - 1) % len(powers)].astype(np.int32)


def turns() -> np.ndarray:
    """Return the steps in an order in which every power of 2 of them is evenly spaced."""
    order = np.zeros(1, np.int32)
    while len(order) < MOST_NODES:
        order = np.concatenate([order, order + STEPS // (2 * len(order))])
    return order
