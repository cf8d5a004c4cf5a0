"""The designs of a one-way ANOVA and of a regression, each against the intercept alone."""

import math
from abc import abstractmethod
from collections.abc import Hashable
from typing import Any

import numpy as np
from scipy import special

from bayesodds.comparison.by_name import check_keys
from bayesodds.comparison.result import Comparison
from bayesodds.errors import InputError
from bayesodds.numerics.counts import log_poisson
from bayesodds.numerics.inputs import one_number
from bayesodds.numerics.weights import Floats
from bayesodds.planning.effects import FROM_PRIOR, LEVELS, Effects, read_effects
from bayesodds.planning.expectation import expectation
from bayesodds.planning.one_statistic import OneStatistic, reach_of_t
from bayesodds.planning.rules import MAX_SIZE, whole_number
from bayesodds.planning.running_sums import RunningSums
from bayesodds.planning.study import Paths
from bayesodds.standard.effect import ALTERNATIVE, NULL
from bayesodds.standard.zellner_siow import zellner_siow

MAX_GROUPS, MAX_PREDICTORS = 100, 30


def _noncentral_f(root: float, size: int, df: float, shifts: Floats) -> Floats:
    """Return the chance that F times `size` is under root^2, at noncentralities shifts^2.

    It is a Poisson mixture of Beta probabilities, as SciPy's `ncfdtr` is NaN in places. The terms
    change only over a standard deviation of the count, so a few to each stand for them all.
    """
    mean = np.maximum(shifts[..., None] ** 2 / 2, 1e-300)
    spread = np.sqrt(mean)
    counts = np.floor((mean - 8 * spread).clip(0)) + np.floor(spread / 3).clip(1) * np.arange(128)
    weights = special.softmax(log_poisson(counts, np.log(mean)), axis=-1)
    shapes, chances = size / 2 + counts[used := weights > 1e-16], np.zeros(counts.shape)
    if root**2 < df:
        chances[used] = special.betainc(shapes, df / 2, root**2 / (root**2 + df))
    else:
        chances[used] = special.betaincc(df / 2, shapes, df / (root**2 + df))
    return (weights * chances).sum(axis=-1)


class _Linear(OneStatistic):
    """The statistic is the root of F times its `size` coefficients. The effect is Cohen's f."""

    names = ALTERNATIVE, NULL

    def __init__(self, truth: Any, size: int, scale: float, from_prior: Effects | None) -> None:
        self._size, self._scale = size, scale
        given = truth.values() if isinstance(truth, dict) else [truth]
        if any(isinstance(one, Comparison) for one in given):
            raise InputError("This design takes no pilot study. Give Cohen's f, or draws of it.")
        check_keys("truth", truth, {ALTERNATIVE: None})
        if truth.get(ALTERNATIVE) is not None:
            from_prior = read_effects(truth[ALTERNATIVE], ALTERNATIVE, "f", (0, 1e3))
        if from_prior is None:
            raise InputError("Give effect: Cohen's f, which is the root of R^2 / (1 - R^2).")
        self.effects = {ALTERNATIVE: from_prior} if from_prior.values.any() else {}
        self.effects[NULL] = Effects(np.zeros(1), "0")
        self.truths = {name: f"Cohen's f is {e.words}" for name, e in self.effects.items()}

    @abstractmethod
    def rows(self, n: Any) -> Any:
        """Return the number of observations in all."""

    def _df(self, n: Any) -> Any:
        return self.rows(n) - 1.0 - self._size

    def log_bf(self, statistics: Floats, n: Any) -> Floats:
        odds = statistics**2 / self._df(n)
        return zellner_siow(odds, self.rows(n) - 1.0, self._size, n * self._scale**2).log

    def reach(self, effect: float, n: Floats) -> Floats:
        return reach_of_t(effect * (np.sqrt(self.rows(n)) + 7) + self._size**0.5, self._df(n))

    def fingerprint(self, sizes: np.ndarray) -> Any:
        return self.title, self._size, self._scale, [e.values for e in self.effects.values()]


class AnovaStudy(_Linear):
    title, unit, sizes = "One-way ANOVA", "in each group", (2, MAX_SIZE)

    def __init__(self, truth: Any, *, groups: int | None = None, fixed_scale: float = 0.5) -> None:
        groups = whole_number("groups", groups, 2, MAX_GROUPS)
        scale = one_number("fixed_scale", fixed_scale, 1e-6, 1e3)
        # The sum of the squared effects is g times a chi-squared, and g is scale^2 over another.
        squares = scale**2 * special.fdtri(groups - 1, 1, LEVELS) * (groups - 1) / groups
        from_prior = Effects.of_quantiles(np.sqrt(squares).clip(max=1e3), FROM_PRIOR)
        super().__init__(truth, groups - 1, scale, from_prior)
        self.analysis = (
            f"The alternative gives the means of {groups} groups Rouder's default prior with scale "
            f"{scale:.4g}, and the null has one mean."
        )

    def rows(self, n: Any) -> Any:
        return n * (self._size + 1.0)

    def cdf(self, statistic: float, n: float, effects: Floats) -> Floats:
        shifts = effects * np.sqrt(self.rows(n))
        return _noncentral_f(statistic, self._size, self._df(n), shifts) * (statistic > 0)

    def paths(self, truth: Hashable, looks: np.ndarray, count: int, rng: Any) -> Paths:
        """In orthonormal contrasts, the whole effect may be laid to the first."""
        effects = rng.choice(self.effects[truth].values, count) * math.sqrt(self._size + 1)
        contrasts = [RunningSums(count, 1, rng) for _ in range(self._size + 1)]

        def statistics(look: int, runs: np.ndarray) -> Floats:
            n = looks[look]
            means, squares = map(np.array, zip(*(c.grow(n, runs) for c in contrasts), strict=True))
            means[0, :, 0] += effects[runs]
            between = n * (means[:-1] ** 2).sum(axis=0).ravel()
            return np.sqrt(between * self._df(n) / squares.sum(axis=0).ravel())

        return statistics


class RegressionStudy(_Linear):
    title, unit, block = "Regression", "observations", 2000

    def __init__(
        self, truth: Any, *, predictors: int | None = None, covariate_scale: float = 0.125**0.5
    ) -> None:
        size = whole_number("predictors", predictors, 1, MAX_PREDICTORS)
        scale = one_number("covariate_scale", covariate_scale, 1e-6, 1e3)
        super().__init__(truth, size, scale, None)
        self.sizes = size + 2, MAX_SIZE
        self.analysis = (
            f"The alternative gives {size} slopes the Zellner-Siow prior with scale {scale:.4g}, "
            "and the null has only the intercept. The predictors are taken to be jointly normal."
        )

    def rows(self, n: Any) -> Any:
        return n

    def cdf(self, statistic: float, n: float, effects: Floats) -> Floats:
        """x is the log of the spread that the true linear predictor has in the sample."""
        if statistic <= 0:
            return 0 * effects
        shifts = effects * math.sqrt(n - 1)
        return expectation(
            lambda x, k: _noncentral_f(statistic, self._size, self._df(n), shifts[k] * np.exp(x)),
            lambda x: (n - 1) * (x - np.expm1(2 * x) / 2),
            (2 * n - 2) ** -0.5,
            len(shifts),
        )

    def paths(self, truth: Hashable, looks: np.ndarray, count: int, rng: Any) -> Paths:
        """The predictors may be taken as independent, with the whole effect on the first."""
        effects = rng.choice(self.effects[truth].values, count)
        sums = RunningSums(count, self._size + 1, rng)  # the last column is the noise

        def statistics(look: int, runs: np.ndarray) -> Floats:
            root = np.linalg.cholesky(sums.grow(looks[look], runs)[1])
            fitted = root[:, -1, :-1] + effects[runs, None] * root[:, 0, :-1]
            return np.linalg.norm(fitted, axis=1) * np.sqrt(self._df(looks[look])) / root[:, -1, -1]

        return statistics
