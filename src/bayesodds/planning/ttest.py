"""The design of a t test."""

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
from bayesodds.standard.effect import Prior, read_prior, regions
from bayesodds.standard.ttest import TStatistic, sizes_of


class TTestStudy(EffectStudy[TStatistic], OneStatistic):
    sizes = 2, MAX_SIZE

    def __init__(
        self,
        truth: Any,
        *,
        paired: bool = False,
        one_sample: bool = False,
        alternative: Any = "two-sided",
        prior: Any = None,
        interval: Any = None,
    ) -> None:
        if paired and one_sample:
            raise InputError("A t test is either paired or of one sample.")
        kind, self.unit, meaning = "Two-sample", "in each group", "difference of the means"
        if paired:
            kind, self.unit, meaning = "Paired", "pairs", "mean of the pairs' differences"
        elif one_sample:
            kind, self.unit, meaning = "One-sample", "observations", "mean"
        self.title, self._samples = f"{kind} t test", 1 if paired or one_sample else 2
        where, null = regions(alternative, interval)
        model = TStatistic(where, *read_prior(prior, Prior()), self._samples)
        spread = "their standard deviations" if paired else "standard deviations"
        super().__init__(model, null, f"the {meaning} in {spread}", truth)

    def _df_and_size(self, n: Any) -> tuple[Any, Any]:
        return sizes_of({"n": n * 1.0, "n2": n * 1.0 if self._samples == 2 else None})

    def log_bf(self, statistics: Floats, n: Any) -> Floats:
        top, bottom = (m.log_factors(statistics, *self._df_and_size(n)).log for m in self.models)
        return top - bottom

    def reach(self, effect: float, n: Floats) -> Floats:
        df, size = self._df_and_size(n)
        return reach_of_t(effect * np.sqrt(size), df)

    def cdf(self, statistic: float, n: float, effects: Floats) -> Floats:
        """t is (Z + shift) / s, and x is log s. SciPy's `nctdtr` is NaN in places."""
        df, size = self._df_and_size(n)
        shifts = effects * np.sqrt(size)
        return expectation(
            lambda x, k: special.ndtr(statistic * np.exp(x) - shifts[k]),
            lambda x: df * (x - np.expm1(2 * x) / 2),
            (2 * df) ** -0.5,
            len(shifts),
        )

    def paths(self, truth: Hashable, looks: np.ndarray, count: int, rng: Any) -> Paths:
        effects = rng.choice(self.effects[truth].values, count)
        samples = [RunningSums(count, 1, rng) for _ in range(self._samples)]

        def statistics(look: int, runs: np.ndarray) -> Floats:
            df, size = self._df_and_size(looks[look])
            means, squares = zip(*(one.grow(looks[look], runs) for one in samples), strict=True)
            # The noise is symmetric, so the second sample's may be added as well as subtracted.
            gap = effects[runs] + np.sum(means, axis=0).ravel()
            return gap * np.sqrt(size * df / np.sum(squares, axis=0).ravel())

        return statistics
