"""The design of a test of a correlation."""

from collections.abc import Hashable
from typing import Any

import numpy as np
from scipy import special

from bayesodds.errors import InputError
from bayesodds.numerics.weights import Floats
from bayesodds.planning.effect_study import EffectStudy
from bayesodds.planning.expectation import expectation
from bayesodds.planning.one_statistic import OneStatistic, reach_of_t
from bayesodds.planning.rules import MAX_SIZE
from bayesodds.planning.running_sums import RunningSums
from bayesodds.planning.study import Paths
from bayesodds.standard.correlation import CorrelationStatistic
from bayesodds.standard.effect import SIDES, regions


def _slope(rho: Any) -> Floats:
    """Return the slope of y on x, in units of the noise about that line."""
    return rho / np.sqrt((1 - rho) * (1 + rho))


class CorrelationStudy(EffectStudy[CorrelationStatistic], OneStatistic):
    """The statistic is r sqrt((n - 2) / (1 - r^2))."""

    title, unit = "Correlation", "pairs"
    sizes, limits = (3, MAX_SIZE), (-1 + 1e-12, 1 - 1e-12)

    def __init__(self, truth: Any, *, kappa: float = 1.0, alternative: str = "two-sided") -> None:
        if not isinstance(alternative, str):
            raise InputError(f"alternative must be one of {', '.join(SIDES)}.")
        model = CorrelationStatistic(regions(alternative)[0], kappa)
        super().__init__(model, (), "the correlation", truth)

    def log_bf(self, statistics: Floats, n: Any) -> Floats:
        return self.models[0].log_factors(np.arcsinh(statistics / np.sqrt(n - 2)), n).log

    def reach(self, effect: float, n: Floats) -> Floats:
        return reach_of_t(_slope(effect) * (np.sqrt(n) + 7), n - 2)

    def cdf(self, statistic: float, n: float, effects: Floats) -> Floats:
        """The statistic is sqrt(n - 2) (Z + slope a) / b, with a^2 and b^2 chi-squared.

        Their sum is independent of their ratio, so given x, the log of b^2 / a^2, the chance is
        that of Student's t.
        """
        df, slopes = 2 * n - 3, _slope(effects)
        share = (n - 2) / df  # of b^2 in the sum, at the peak

        def chance(x: Floats, k: np.ndarray) -> Floats:
            b, a = (np.sqrt(special.expit(s * (x + special.logit(share)))) for s in (1, -1))
            return special.stdtr(df, np.sqrt(df) * (statistic / np.sqrt(n - 2) * b - slopes[k] * a))

        def log_density(x: Floats) -> Floats:
            return df / 2 * (share * x - np.log1p(share * np.expm1(x)))

        return expectation(chance, log_density, 2 / np.sqrt(n - 2), len(slopes))

    def paths(self, truth: Hashable, looks: np.ndarray, count: int, rng: Any) -> Paths:
        slopes = _slope(rng.choice(self.effects[truth].values, count))
        sums = RunningSums(count, 2, rng)  # of x and of the noise

        def statistics(look: int, runs: np.ndarray) -> Floats:
            (xx, xe), (_, ee) = sums.grow(looks[look], runs)[1].transpose(1, 2, 0)
            return (slopes[runs] * xx + xe) * np.sqrt((looks[look] - 2) / (xx * ee - xe**2))

        return statistics
