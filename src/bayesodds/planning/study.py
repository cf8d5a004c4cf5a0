"""What design analysis and calibration need to know of a planned study."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable
from typing import Any, NamedTuple

import numpy as np

from bayesodds.numerics.weights import Floats
from bayesodds.planning.rules import INCONCLUSIVE, MAX_SIZE, Rule

# Takes the number of a look and those of some runs, and returns their data so far. Looks come in
# order, and a run that is left out of one is left out of all later ones.
Paths = Callable[[int, np.ndarray], Any]


class Exact(NamedTuple):
    """Chances shaped (outcome, size), and a bound on their error.

    With counts, the chance at a fixed size jumps up and down by as much as `sawtooth`.
    """

    chances: Floats
    error: float
    sawtooth: Any = 0.0


class Study(ABC):
    """Models by `names`, and in `truths` a phrase for how the data arise if each is the true one.

    `analysis` has sentences on the models' priors, and `unit` says what a size counts.
    """

    title: str
    analysis: str
    unit: str
    names: tuple[Hashable, ...]
    truths: dict[Hashable, str]
    sizes = 1, MAX_SIZE  # the least and the greatest
    runs = 10_000  # by default
    block = 10_000  # runs that are simulated, and stored, together

    @abstractmethod
    def paths(self, truth: Hashable, looks: np.ndarray, count: int, rng: Any) -> Paths:
        """Simulate so many runs, whose data grow from look to look."""

    @abstractmethod
    def evidences(self, data: Any, n: int, rng: Any) -> tuple[Floats, Any]:
        """Return log Z and its error by (run, model), to a constant a run. NaN is a refusal."""

    @abstractmethod
    def fingerprint(self, sizes: np.ndarray) -> Any:
        """Return a pytree of all that decides the simulation."""

    def fixed(self, truth: Hashable, rule: Rule) -> Exact | None:
        """Return the chances with each look as a fixed size, if they need no simulation."""
        return None

    def sequential(self, truth: Hashable, rule: Rule) -> Exact | None:
        """Return the chances of ending at each look, if they need no simulation."""
        return None

    def outcomes(self, data: Any, rule: Rule, look: int, rng: Any) -> tuple[np.ndarray, Any]:
        return rule.decide(*self.evidences(data, int(rule.looks[look]), rng))

    def endings(self, truth: Hashable, rule: Rule, count: int, rng: Any) -> Floats:
        """Return each run's outcome, its last look, and the chance that an error changed them."""
        paths, live = self.paths(truth, rule.looks, count, rng), np.arange(count)
        found = np.zeros((count, 3))
        for look in range(len(rule.looks)):
            outcome, doubt = self.outcomes(paths(look, live), rule, look, rng)
            found[live, 0], found[live, 1] = outcome, look
            found[live, 2] += doubt
            if not len(live := live[outcome == INCONCLUSIVE]):
                break
        return found
