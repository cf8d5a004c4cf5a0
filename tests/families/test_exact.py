"""The closed forms, against mpmath."""

import itertools
import math
from functools import partial

import mpmath as mp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import bayesodds as bo
from bayesodds.families import BetaBernoulli, PointBernoulli

pytestmark = pytest.mark.quick
mp.mp.dps = 60
shapes = st.floats(-8, 12).map(lambda power: 10.0**power)
sizes = st.floats(0, 9).map(lambda power: int(10**power))
shares = st.floats(0, 1)


def log_z(family, successes, trials):
    return bo.evidence(family, {"successes": successes, "trials": trials}, method="exact").log_z


def log_beta(a, b):
    return mp.loggamma(a) + mp.loggamma(b) - mp.loggamma(a + b)


def log_tail(a, b, x):
    """The integral from 0 to x, for x below the mean, by its continued fraction (DLMF 8.17.22)."""
    if x == 0:
        return -mp.inf
    depth, previous = 32, None
    while True:
        fraction = mp.mpf(1)
        for n in range(depth, 0, -1):
            m = n // 2
            top = -(a + m) * (a + b + m) if n % 2 else m * (b - m)
            fraction = 1 + top * x / ((a + n - 1) * (a + n)) / fraction
        if previous is not None and abs(fraction / previous - 1) < 1e-35:
            return a * mp.log(x) + b * mp.log(1 - x) - mp.log(a * fraction)
        depth, previous = 2 * depth, fraction


def log_interval(a, b, low, high):
    low, high, middle = mp.mpf(low), mp.mpf(high), (a + 1) / (a + b + 2)
    if high <= middle:
        return mp.log(mp.exp(log_tail(a, b, high)) - mp.exp(log_tail(a, b, low)))
    if low > middle:
        return log_interval(b, a, 1 - high, 1 - low)
    return mp.log(
        mp.exp(log_beta(a, b)) - mp.exp(log_tail(a, b, low)) - mp.exp(log_tail(b, a, 1 - high))
    )


def check(a, b, successes, trials, low=0.0, high=1.0):
    found = log_z(BetaBernoulli(a, b, low, high), successes, trials)
    a, b = mp.mpf(a), mp.mpf(b)
    truth = log_interval(a + successes, b + trials - successes, low, high) - log_interval(
        a, b, low, high
    )
    assert abs(found - truth) <= 1e-9 * max(1, abs(truth))


@pytest.mark.parametrize(
    ("a", "b"), list(itertools.product([1e-8, 0.5, 8.0, 14.9, 1e4, 1e12], repeat=2))
)
def test_corners(a, b):
    for trials in (0, 1, 9, 10**5, 10**9):
        for successes in {0, min(3, trials), trials // 2, max(trials - 1, 0), trials}:
            check(a, b, successes, trials)


@given(shapes, shapes, sizes, shares)
def test_any_shapes(a, b, trials, share):
    check(a, b, round(share * trials), trials)


@given(
    shapes,
    shapes,
    sizes,
    shares,
    st.sampled_from(
        [(0, 0.5), (0.5, 1), (0.45, 0.55), (0, 1e-6), (0.999, 1), (1e-100, 0.2), (0.3, 0.3 + 1e-9)]
    ),
)
def test_any_interval(a, b, trials, share, bounds):
    check(a, b, round(share * trials), trials, *bounds)


@pytest.mark.parametrize(
    "case",
    [
        (1e-8, 1e-8, 0, 10, 0, 0.5),
        (1e-8, 1e-8, 10, 10, 0, 0.5),
        (1e12, 1e-8, 3, 9, 0.5, 1),
        (1e7, 1e7, 6, 9, 0.5, 1),
        (1, 1, 10**9, 10**9, 0, 0.5),
    ],
)
def test_interval_corners(case):
    check(*case)


def test_symmetry_fixes_a_bound_at_the_peak_of_a_huge_prior():
    halves = [
        log_z(BetaBernoulli(1e12, 1e12, *bounds), 500_020_000, 10**9)
        for bounds in ((0, 0.5), (0.5, 1))
    ]
    whole = log_z(BetaBernoulli(1e12, 1e12), 500_020_000, 10**9)
    assert halves[1] - halves[0] > 0.01
    assert np.logaddexp(*halves) - math.log(2) == pytest.approx(whole, abs=1e-6)


def test_known_values():
    assert log_z(BetaBernoulli(low=0.5), 6, 9) == pytest.approx(-6.2288459, abs=1e-7)
    below = log_z(BetaBernoulli(high=0.5), 900, 1000) - log_z(PointBernoulli(0.5), 900, 1000)
    assert below == pytest.approx(-6.686171, abs=1e-6)
    assert BetaBernoulli.from_mode(0.25, 12) == BetaBernoulli(3.5, 8.5)
    assert log_z(partial(BetaBernoulli(3.5, 8.5), mode=0.75), 6, 9) == log_z(
        BetaBernoulli(8.5, 3.5), 6, 9
    )


@pytest.mark.parametrize(
    ("theta", "successes", "expected"),
    [
        (0, 0, 0.0),
        (0, 1, -math.inf),
        (1, 5, 0.0),
        (1, 4, -math.inf),
        (0.25, 2, math.log(27 / 1024)),
    ],
)
def test_point_hypotheses(theta, successes, expected):
    assert log_z(PointBernoulli(theta), successes, 5) == pytest.approx(expected, abs=1e-12)


@pytest.mark.parametrize("low", [0.0, 0.7])
def test_draws_follow_the_posterior(low):
    draws = bo.evidence(BetaBernoulli(2, 3, low=low), {"successes": 6, "trials": 9}).draws["theta"]
    beta = stats.beta(8, 6)
    assert stats.kstest(draws[0], lambda x: 1 - beta.sf(x) / beta.sf(low)).pvalue > 1e-3


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: BetaBernoulli(-1, 1), "shape a"),
        (lambda: BetaBernoulli(1, math.nan), "shape b"),
        (lambda: BetaBernoulli(low=0.5, high=0.5), "PointBernoulli"),
        (lambda: BetaBernoulli.from_mode(0.5, 1.5), "concentration"),
        (lambda: PointBernoulli(1.5), "theta"),
        (lambda: log_z(BetaBernoulli(), 10, 9), "exceed"),
        (lambda: log_z(BetaBernoulli(), 2.5, 9), "whole"),
        (lambda: log_z(partial(BetaBernoulli(), mdoe=0.5), 2, 9), "'mode'"),
        (lambda: log_z(partial(BetaBernoulli(), mode=0.3), 2, 9), "concentration"),
        (lambda: bo.evidence(BetaBernoulli(), {"successes": 1}), "trials"),
    ],
)
def test_invalid_input_names_the_cause(build, message):
    with pytest.raises(bo.InputError, match=message):
        build()
