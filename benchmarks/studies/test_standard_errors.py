"""The errors of ANOVA's many-dimensional integrals cover the truth.

In a balanced design of two-level factors, the g's are independent given sigma, but for a term and
its random slope. So the truth is a product of short integrals inside one more.
"""

from itertools import combinations

import numpy as np
import pytest
from dense_linear import crossed
from scipy.special import logsumexp

import bayesodds as bo

STEP = 0.4
LOG_G = np.arange(-5, 50, STEP)
PRIOR = -LOG_G / 2 - np.exp(-LOG_G) / 2 + np.log(STEP / np.sqrt(2 * np.pi))


def log_z(frame, factors, tested, slopes):
    """Up to a constant. With `slopes`, each subject has an intercept and a slope a main effect."""
    y, rows = (frame["y"] - frame["y"].mean()).to_numpy(), len(frame)
    log_tau = np.arange(-32, 14, 1.2 / np.sqrt(rows))
    log_tau = log_tau[np.abs(log_tau) < 4] if rows > 50 else log_tau
    tau, left, g = np.exp(log_tau)[:, None], y @ y, np.exp(LOG_G)
    total = (rows - 1) / 2 * log_tau

    def stratum(df, squares, variance):
        return -df / 2 * np.log(variance) - tau * squares / variance / 2

    for term in [(), *(t for k in range(len(factors)) for t in combinations(factors, k + 1))]:
        signed = y * (2 * frame[[*term]] - 1).prod(axis=1)
        squares, size = signed.sum() ** 2 / rows, rows / 2 ** len(term)
        fixed = g * size / 4 if tested and term else np.zeros_like(g)
        left -= squares
        if not slopes or len(term) > 1:
            total += logsumexp(stratum(bool(term), squares, 1 + fixed) + PRIOR, axis=1) * bool(term)
            continue
        count = frame["id"].nunique()
        among = (signed.groupby(frame["id"]).sum() ** 2).sum() * count / rows - squares
        left, random = left - among, 1 + g * size / count
        own = [logsumexp(stratum(bool(term), squares, r + fixed) + PRIOR, axis=1) for r in random]
        total += logsumexp(stratum(count - 1, among, random) + np.transpose(own) + PRIOR, axis=1)
    return logsumexp(total - tau[:, 0] * max(left, 0) / 2)


@pytest.mark.parametrize(
    ("repeats", "factors", "effect", "slopes", "runs"),
    [
        (10, "ABCD", 0, False, 40),
        (2, "ABC", 1000, False, 40),
        (1, "ABC", 0, False, 40),
        (1, "ABC", 300, False, 40),
        (30, "AB", 1, True, 20),
        (3, "AB", 30, True, 20),
    ],
)
def test_the_errors_cover(repeats, factors, effect, slopes, runs):
    scores = []
    for seed in range(runs):
        frame = crossed(seed, id=repeats, **dict.fromkeys(factors, 2))
        frame["y"] += effect * (frame["A"] + slopes * np.sin(frame["id"]))
        formula, subject = f"y ~ {' * '.join(factors)}", "id" if slopes else None
        found = bo.anova(formula, frame, subject=subject, models="full")
        factor = found.bayes_factor(found.names[0], "null")
        truth = log_z(frame, factors, True, slopes) - log_z(frame, factors, False, slopes)
        assert factor.se <= 0.002
        scores.append((factor.log - truth) / factor.se)
    print(f"{np.sum(np.abs(scores) < 1.96)} of {runs} cover, worst {np.abs(scores).max():.1f}")
    assert np.abs(scores).max() < 4
    assert np.sqrt(np.mean(np.square(scores))) < 1.3
