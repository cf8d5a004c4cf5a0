"""Tests whose factor depends on one statistic. A fixed size then needs no simulation."""

from abc import abstractmethod
from collections.abc import Hashable
from functools import partial
from typing import Any

import numpy as np
from scipy import special

from bayesodds.numerics.weights import Floats
from bayesodds.planning.critical import intervals_below
from bayesodds.planning.effects import Effects
from bayesodds.planning.rules import INCONCLUSIVE, Rule
from bayesodds.planning.study import Exact, Study

_ERROR = 1e-7  # of a chance, from those of the quadratures and the critical values
_BEYOND, _MOST_REACH = 1e-10, 1e12


def reach_of_t(shift: Any, df: Any) -> Floats:
    """Return a size that a t statistic with this noncentrality all but never passes."""
    least = np.sqrt(special.gammaincinv(df / 2, _BEYOND) / (df / 2))
    return np.minimum((shift + 7) / least, _MOST_REACH)


class OneStatistic(Study):
    """The data of a run are its statistic, which is on the scale of t."""

    effects: dict[Hashable, Effects]
    _critical: tuple[Rule, Floats] | None = None

    @abstractmethod
    def log_bf(self, statistics: Floats, n: Any) -> Floats:
        """The arguments broadcast."""

    @abstractmethod
    def cdf(self, statistic: float, n: float, effects: Floats) -> Floats:
        """Return the chance of a lower statistic, for each true effect."""

    @abstractmethod
    def reach(self, effect: float, n: Floats) -> Floats:
        """Return a size of the statistic that an effect of this size all but never passes."""

    def critical(self, rule: Rule) -> Floats:
        """Return the intervals in which the factor is under the upper and the lower bound."""
        if self._critical is None or self._critical[0] is not rule:
            largest = max(np.abs(effects.values).max() for effects in self.effects.values())
            sizes, levels = rule.looks * 1.0, np.log(rule.bounds) * [1, -1]
            found = intervals_below(self.log_bf, sizes, self.reach(largest, sizes), levels)
            self._critical = rule, found
        return self._critical[1]

    def evidences(self, data: Floats, n: int, rng: Any) -> tuple[Floats, Any]:
        return np.outer(self.log_bf(data, float(n)), [1, 0]), 0.0

    def outcomes(self, data: Floats, rule: Rule, look: int, rng: Any) -> tuple[np.ndarray, Any]:
        upper, lower = ((a < data) & (data < b) for a, b in self.critical(rule)[..., look])
        return np.select([lower, upper], [1, INCONCLUSIVE], 0), 0.0

    def fixed(self, truth: Hashable, rule: Rule) -> Exact:
        effects = self.effects[truth]

        def chance_below(end: float, n: float) -> float:
            return effects.mean(partial(self.cdf, end, n)) if np.isfinite(end) else float(end > 0)

        below = np.vectorize(chance_below)(self.critical(rule), rule.looks * 1.0)
        upper, lower = below[:, 1] - below[:, 0]
        chances = np.stack([1 - upper, lower, upper - lower, 0 * lower])
        return Exact(chances.clip(0, 1), _ERROR + effects.error)
