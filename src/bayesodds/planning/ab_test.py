"""The design of a logistic A/B test with equal groups.

A study has thousands of different pairs of counts, so they are integrated together. The mean log
odds goes by a Gauss-Hermite rule about its mode, which is far quicker than the test's own rule.
"""

from collections.abc import Hashable
from functools import cache
from typing import Any

import numpy as np
from scipy import special

from bayesodds.errors import InputError
from bayesodds.numerics.adaptive import between
from bayesodds.numerics.inputs import one_number
from bayesodds.numerics.weights import Floats
from bayesodds.planning.effect_study import EffectStudy
from bayesodds.planning.study import Paths
from bayesodds.standard.ab_test import ABTest, read_model

_RULES = 3, 7, 15, 31  # numbers of nodes
_GOAL = 1e-3  # for the error of a log Bayes factor
_AT_ONCE = 256  # data sets
_MOST_STEPS = 100
_NEAR, _FAR = np.array([-7, 0, 7]), np.array([-1e12, -60, 60, 1e12])  # widths from a peak
_hermite = cache(np.polynomial.hermite_e.hermegauss)


def _mode(model: ABTest, psi: Floats, total: Floats, n: int) -> tuple[Floats, Floats]:
    """Return the mode of beta and the curvature there, by Newton steps within a bracket."""
    centre, precision = model.beta_location, model.beta_scale**-2
    high = np.abs(psi) / 2 + abs(centre) + 50
    share = (total + 0.5) / (2 * n + 1)
    low, beta = -high, special.logit(share) + np.sign(share - 0.5) * np.log1p(psi**2 / 16)
    curvature, open_ = np.ones(len(psi)), np.arange(len(psi))
    for _ in range(_MOST_STEPS):
        at, half = beta[open_], psi[open_] / 2
        first, second = special.expit(at - half), special.expit(at + half)
        slope = total[open_] - n * (first + second) - (at - centre) * precision
        curvature[open_] = bend = n * (first * (1 - first) + second * (1 - second)) + precision
        low[open_] = below = np.where(slope > 0, at, low[open_])
        high[open_] = above = np.where(slope > 0, high[open_], at)
        step, done = at + slope / bend, slope**2 < 1e-14 * bend
        beta[open_] = np.where(done | ((below < step) & (step < above)), step, (below + above) / 2)
        if not len(open_ := open_[~done]):
            break
    return beta, curvature


def _log_likelihood(model: ABTest, psi: Floats, successes: Floats, n: int, nodes: int) -> Floats:
    """Integrate beta out. `successes` has the two groups last, and broadcasts against `psi`."""
    shape = psi.shape
    psi, *counts = (
        np.broadcast_to(v, shape).ravel() for v in (psi, *np.moveaxis(successes, -1, 0))
    )
    mode, curvature = _mode(model, psi, counts[0] + counts[1], n)
    scores, weights = _hermite(nodes)
    beta = mode + scores[:, None] / np.sqrt(curvature)
    logs = scores[:, None] ** 2 / 2 - ((beta - model.beta_location) / model.beta_scale) ** 2 / 2
    for count, logit in zip(counts, (beta - psi / 2, beta + psi / 2), strict=True):
        logs += (count - n * (logit > 0)) * logit - n * np.log1p(np.exp(-np.abs(logit)))
    top = logs.max(axis=0)
    return (top + np.log(weights @ np.exp(logs - top) / np.sqrt(curvature))).reshape(shape)


def _peaks(successes: Floats, n: int) -> tuple[Floats, Floats]:
    """Return about where each likelihood of psi peaks, and its width, as columns."""
    hits, misses = successes + 0.5, n - successes + 0.5
    return np.diff(np.log(hits / misses)), np.sqrt((1 / hits + 1 / misses).sum(1, keepdims=True))


def _log_z(model: ABTest, successes: Floats, n: int, nodes: int) -> Floats:
    if not model.region:
        return _log_likelihood(model, np.zeros(len(successes)), successes, n, nodes)
    peak, width = _peaks(successes, n)
    own = model.location + model.scale * np.append(_NEAR, _FAR)
    breaks = np.hstack([peak + width * _NEAR, np.tile(own, (len(peak), 1))])

    def log_integral(log_f: Any, breaks: Floats) -> Floats:
        parts = []
        for low, high in model.region:
            ends = np.tile([low, high], (len(breaks), 1)).clip(own.min(), own.max())
            parts.append(between(log_f, np.hstack([breaks.clip(low, high), ends])).log)
        return special.logsumexp(parts, axis=0)

    def log_joint(psi: Floats, k: np.ndarray) -> Floats:
        return model.log_prior(psi) + _log_likelihood(model, psi, successes[k], n, nodes)

    mass = log_integral(lambda psi, _: model.log_prior(psi), own[None])
    return log_integral(log_joint, breaks) - mass


class ABStudy(EffectStudy[ABTest]):
    """The data of a run are the successes of its two groups."""

    title, unit = "A/B test", "in each group"
    runs, block = 2000, 1000

    def __init__(
        self,
        truth: Any,
        *,
        rate: float | None = None,
        alternative: Any = "two-sided",
        prior: Any = None,
        interval: Any = None,
        baseline: Any = None,
    ) -> None:
        model, null = read_model(alternative, prior, interval, baseline)
        super().__init__(model, null, "the log odds ratio of group 2 to group 1", truth)
        self._rate = None if rate is None else one_number("rate", rate, 0, 1)
        if self._rate in (0, 1):
            raise InputError("rate must lie between 0 and 1.")
        said = "beta is drawn from its prior" if rate is None else f"group 1 has the rate {rate:g}"
        self.truths = {name: f"{words}, and {said}" for name, words in self.truths.items()}

    def fingerprint(self, sizes: np.ndarray) -> Any:
        return super().fingerprint(sizes), self._rate

    def paths(self, truth: Hashable, looks: np.ndarray, count: int, rng: Any) -> Paths:
        psi, model = rng.choice(self.effects[truth].values, count), self.models[0]
        beta = rng.normal(model.beta_location, model.beta_scale, count)
        if self._rate is not None:
            beta = special.logit(self._rate) + psi / 2
        rates = special.expit(np.column_stack([beta - psi / 2, beta + psi / 2]))
        successes, added = np.zeros((count, 2)), np.diff(looks, prepend=0)

        def counts(look: int, runs: np.ndarray) -> Floats:
            successes[runs] += rng.binomial(added[look], rates[runs])
            return successes[runs]

        return counts

    def evidences(self, data: Floats, n: int, rng: Any = None) -> tuple[Floats, Any]:
        """Each data set gets the shortest rule that agrees with the next, or the test's own."""
        distinct, which = np.unique(data, axis=0, return_inverse=True)
        probes = _peaks(distinct, n)[0] * [0, 1]
        tried = [_log_likelihood(self.models[0], probes, distinct[:, None], n, k) for k in _RULES]
        errors = 2 * np.abs(np.diff(tried, axis=0)).max(axis=2)
        log_z, se = np.zeros((2, len(distinct), 2))
        left = np.ones(len(distinct), bool)
        for nodes, error in zip(_RULES, errors, strict=False):
            rows = np.flatnonzero(left & (error < _GOAL))
            left[rows], se[rows] = False, error[rows, None]
            for some in (rows[k : k + _AT_ONCE] for k in range(0, len(rows), _AT_ONCE)):
                log_z[some] = np.transpose(
                    [_log_z(m, distinct[some], n, nodes) for m in self.models]
                )
        for row in np.flatnonzero(left):
            counts = {"successes": distinct[row][None], "trials": np.full((1, 2), float(n))}
            log_z[row], se[row] = self.models[0].integrals([(m, counts) for m in self.models])
        return log_z[which], se[which]
