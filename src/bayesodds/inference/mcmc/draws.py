"""What the estimators need from a source of posterior draws, and a bounded store for them."""

from typing import Protocol

import numpy as np

from bayesodds.inference.proposals.transport import Transport
from bayesodds.numerics.arrays import Points
from bayesodds.numerics.weights import Floats


class Draws(Protocol):
    """Posterior draws, and a transport that was fitted to other draws than these."""

    transport: Transport
    evaluations: float

    def more(self) -> Floats | None:
        """Return further points shaped (chain, draw, dim), or None if there are no more."""

    def kept(self) -> Floats:
        """Return the points to report, shaped (chain, draw, dim)."""

    def health(self) -> tuple[dict[str, float], list[str]]:
        """Return diagnostics, and reasons not to trust the draws so far."""

    def is_hopeless(self) -> bool:
        """Whether more draws would not mend `health`."""


class Thinned:
    """Evenly spaced draws shaped (chain, draw, dim), never more than `most` a chain."""

    def __init__(self, most: int) -> None:
        self.kept, self.seen = np.zeros((0, 0, 0)), 0
        self._most, self._stride = most, 1

    def add(self, points: Points) -> None:
        due = points[:, -self.seen % self._stride :: self._stride]
        self.kept = np.concatenate([self.kept, due], axis=1) if self.seen else due
        self.seen += points.shape[1]
        if self.kept.shape[1] > self._most:
            self.kept, self._stride = self.kept[:, ::2], 2 * self._stride
