"""The tests of one effect, against mpmath, plain quadrature and simulation."""

import math
from itertools import combinations, product

import mpmath
import numpy as np
import numpyro.distributions as dist
import pandas as pd
import pytest
from helpers import log_bf
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import integrate, special, stats

import bayesodds as bo
from bayesodds.standard import noncentral, orderings

X = np.array([0.7, -1.6, -0.2, -1.2, -0.1, 3.4, 3.7, 0.8, 0.0, 2.0])
Y = np.array([1.9, 0.8, 1.1, 0.1, -0.1, 4.4, 5.5, 1.6, 4.6, 3.4])
few = settings(max_examples=15)


def powers(low, high):
    return st.floats(low, high).map(lambda power: 10**power)


def assert_true(result, truth, slack=1e-9):
    factor = result.bayes_factor("alternative", "null")
    assert abs(factor.log - truth) <= 4 * factor.se + slack, (factor.log, factor.se, truth)
    assert factor.se < 1e-7 + 1e-14 * abs(result.evidence["null"].log_z)


def jzs(t, df, size, scale):
    with mpmath.workdps(30):
        t, df, size, scale = map(mpmath.mpf, (t, df, size, scale))

        def joint(x):
            k = 1 + size * mpmath.exp(x)
            ratio = ((1 + t**2 / df) / (1 + t**2 / df / k)) ** ((df + 1) / 2) / mpmath.sqrt(k)
            return ratio * scale * mpmath.exp(-x / 2 - scale**2 * mpmath.exp(-x) / 2)

        ends = mpmath.log(scale**2) - 6, mpmath.log(scale**2 + (1 + t**2) / size) + 45
        total = mpmath.fsum(map(joint, mpmath.arange(*ends, 0.2))) * 0.2
        return float(mpmath.log(total / mpmath.sqrt(2 * mpmath.pi)))


@given(powers(-2, 7), powers(0.31, 11).map(int), powers(-5, 3))
@settings(max_examples=30)
def test_the_default_t_test_at_any_size(t, n, scale):
    truth = jzs(t, n - 1, n, scale)
    assert_true(bo.ttest(t=t, n=n, prior=scale), truth)
    # Off centre by a hair, the same prior takes the integral over the effect instead.
    assert_true(bo.ttest(t=t, n=n, prior=dist.Cauchy(1e-300, scale)), truth)


@pytest.mark.parametrize(
    ("t", "df", "shift"), [(3, 1, 2), (-40, 1, 9), (30, 4999, -2), (1e4, 3, 9e3), (2, 1e9, -30)]
)
def test_the_noncentral_density_in_its_tails(t, df, shift):
    with mpmath.workdps(40):
        b = shift * mpmath.mpf(t) / mpmath.sqrt(df + mpmath.mpf(t) ** 2)
        mode = (b + mpmath.sqrt(b**2 + 4 * df)) / 2
        ends = sorted({max(mode + k, 0) for k in (-40, -8, -2, 0, 2, 8, 40)})
        moment = mpmath.quad(
            lambda s: mpmath.exp(df * mpmath.log(s / mode) + (b - (s + mode) / 2) * (s - mode)),
            ends,
        )
        top = df * mpmath.log(mode) + b * mode - mode**2 / 2 - mpmath.mpf(shift) ** 2 / 2
        chi = mpmath.loggamma(mpmath.mpf(df + 1) / 2) + mpmath.log(2) * (df - 1) / 2
        truth = float(mpmath.log(moment) + top - chi)
    found = noncentral.log_density_ratio(t, df, np.array(shift * 1.0))
    assert found == pytest.approx(truth, abs=1e-10, rel=1e-13)


@given(
    st.floats(-60, 60),
    st.integers(2, 10**7),
    powers(-3, 2),
    st.sampled_from([0, 0.4]),
    st.sampled_from([1, 3, 1e9]),
)
@settings(max_examples=30)
def test_the_two_sides_average_to_the_two_sided_factor(t, n, scale, location, df):
    prior, cut = dist.StudentT(df, location * scale, scale), stats.t.sf(-location, df)
    both, up, down = (
        log_bf(bo.ttest(t=t, n=(n, 3), prior=prior, alternative=side))
        for side in ("two-sided", "greater", "less")
    )
    assert both == pytest.approx(np.logaddexp(up + np.log(cut), down + np.log1p(-cut)), abs=1e-8)


@given(st.floats(-24, 24), st.integers(2, 10**6), powers(-3, 2))
@few
def test_a_side_is_the_same_by_either_integral(t, n, scale):
    slow = bo.ttest(t=t, n=n, prior=dist.Cauchy(1e-300, scale), alternative="less")
    assert_true(bo.ttest(t=t, n=n, prior=scale, alternative="less"), log_bf(slow), 1e-8)


def test_an_interval_null_and_the_posterior():
    t, prior = stats.ttest_rel(Y, X).statistic, stats.norm(0.3, 0.5)

    def mass(low, high):
        return integrate.quad(lambda d: stats.nct.pdf(t, 9, d * 10**0.5) * prior.pdf(d), low, high)[
            0
        ]

    inside = prior.cdf(0.2) - prior.cdf(-0.1)
    truth = (mass(-4, -0.1) + mass(0.2, 5)) / (1 - inside) / (mass(-0.1, 0.2) / inside)
    assert_true(
        bo.ttest(Y, X, True, prior=dist.Normal(0.3, 0.5), interval=(-0.1, 0.2)), np.log(truth)
    )
    delta = bo.ttest(Y, X, True, prior=dist.Normal(0.3, 0.5)).effects()["delta"]
    levels = [mass(-4, end) / mass(-4, 5) for end in delta]
    np.testing.assert_allclose(levels, [0.5, 0.025, 0.975], atol=1e-4)


@given(powers(-150, 150), st.floats(-1e3, 1e3), st.randoms())
@few
def test_units_and_row_order_change_nothing(unit, offset, random):
    order = random.sample(range(10), 10)
    x, y = ((values[order] + offset) * unit for values in (X, Y))
    for test in (bo.ttest, bo.correlation, bo.rank_sum, bo.signed_rank):
        assert log_bf(test(x, y)) == pytest.approx(log_bf(test(X, Y)), abs=1e-9)


def test_data_give_what_their_statistic_gives():
    for found, t, n in (
        (bo.ttest(X, Y[:7], alternative="less"), stats.ttest_ind(X, Y[:7]).statistic, (10, 7)),
        (bo.ttest(X, mu=2, alternative="less"), stats.ttest_1samp(X, 2).statistic, 10),
    ):
        assert_true(found, log_bf(bo.ttest(t=t, n=n, alternative="less")))
    assert_true(bo.correlation(X, Y), log_bf(bo.correlation(r=np.corrcoef(X, Y)[0, 1], n=10)))


def test_many_statistics_in_one_call():
    t, n = np.array([-30, -1, 0, 2.5, 400]), np.array([2, 9, 50, 5000, 70])
    for options in ({}, {"alternative": "greater"}, {"interval": (-0.1, 0.1)}):
        each = [log_bf(bo.ttest(t=x, n=(size, 8), **options)) for x, size in zip(t, n, strict=True)]
        np.testing.assert_allclose(log_bf(bo.ttest(t=t, n=(n, 8), **options)), each, atol=1e-9)


def test_missing_values_are_dropped_and_counted():
    x = pd.Series([*X, None, 1.0], dtype="Float64", name="before")
    found = bo.ttest(x, np.ma.masked_equal([*Y, 1, -9], -9), paired=True)
    assert_true(found, log_bf(bo.ttest(X, Y, paired=True)))
    assert "Dropped 2 of 12 rows of before and y" in str(found)


def test_unequal_variances():
    x, y = X[:4], 3 * Y[:7]
    logit, log_sigma = np.meshgrid(np.arange(-14, 14, 0.25), np.arange(-1, 6, 0.06), indexing="ij")
    v1, v2 = (2 * special.expit(sign * logit) * np.exp(2 * log_sigma) for sign in (1, -1))
    shared = stats.logistic.pdf(logit) * v1**-1.5 * v2**-3
    shared *= np.exp(-2 * x.var() / v1 - 3.5 * y.var() / v2)

    def z(scale):
        spread = np.sqrt(v1 / 4 + v2 / 7 + scale**2 * np.exp(2 * log_sigma))
        return (shared * stats.norm.pdf(x.mean() - y.mean(), 0, spread)).sum()

    assert_true(
        bo.ttest(x, y, prior=dist.Normal(0, 0.8), equal_var=False), np.log(z(0.8) / z(0)), 1e-7
    )


@given(st.floats(-4, 4).map(math.tanh), st.integers(3, 400), powers(-2, 0.6))
@few
def test_a_correlation(r, n, kappa):
    with mpmath.workdps(30):
        half, a = mpmath.mpf(n - 1) / 2, 1 / mpmath.mpf(kappa)
        truth = 2 ** (1 - 2 * a) * mpmath.beta(half + a, 0.5) / mpmath.beta(a, a)
        truth = float(
            mpmath.log(truth * mpmath.hyp2f1(half, half, half + 0.5 + a, mpmath.mpf(r) ** 2))
        )
    assert_true(bo.correlation(r=r, n=n, kappa=kappa), truth)
    sides = [
        log_bf(bo.correlation(r=r, n=n, kappa=kappa, alternative=s)) for s in ("less", "greater")
    ]
    assert np.logaddexp(*sides) - np.log(2) == pytest.approx(truth, abs=1e-8)


def test_correlations_at_the_edges():
    assert log_bf(bo.correlation([1, 2], [5, 3])) == pytest.approx(0, abs=1e-9)
    # With this many pairs the likelihood is a normal of variance 1 / n, under a flat prior.
    assert_true(bo.correlation(r=2e-6, n=10**12), 2 + np.log(np.pi / 2e12) / 2)


@pytest.mark.parametrize(("successes", "trials"), [((0, 9), (7, 9)), ((3, 0), (200, 0))])
def test_the_logistic_ab_test(successes, trials):
    beta, psi = np.meshgrid(*[np.arange(-120, 121) * 0.08] * 2, indexing="ij")
    rates = special.expit([beta - psi / 2, beta + psi / 2])
    joint = stats.norm.pdf(beta) * np.prod(
        [*map(stats.binom.pmf, successes, trials, rates, strict=True)], axis=0
    )
    posterior = joint * stats.norm.pdf(psi) * 0.08
    found = bo.ab_test(successes, trials)
    assert_true(found, np.log(posterior.sum() / joint[:, 120].sum()))
    draws = found.evidence["alternative"].draws["difference"]
    mean = np.average(rates[1] - rates[0], weights=posterior)
    assert draws.mean() == pytest.approx(mean, abs=4 * draws.std() / draws.size**0.5)


def test_an_ab_test_of_huge_counts():
    """The log odds ratio is then normal about its estimate."""
    hits = np.array([3e11, 3e11 + 2e6])
    psi, sd = np.diff(special.logit(hits / 1e12))[0], np.sqrt(2 / 0.21e12)
    truth = stats.norm.logpdf(psi) - stats.norm.logpdf(psi, 0, sd)
    assert_true(bo.ab_test(hits, (1e12, 1e12)), truth, 3e-5)


def test_a_meta_analysis_with_an_outlier():
    y, se = np.array([0.1, 0.3, 4.0, 0.2]), np.array([0.01, 0.2, 0.5, 0.1])
    taus = np.exp(np.arange(-9, 12, 0.05))

    def z(effect, tau):
        return stats.multivariate_normal.logpdf(y, cov=np.diag(se**2 + tau**2) + effect * 0.25)

    weights = stats.invgamma.pdf(taus, 1, scale=0.15) * taus * 0.05
    random = [special.logsumexp([z(d, tau) for tau in taus], b=weights) for d in (0, 1)]
    found = bo.meta_analysis(y, se, prior=dist.Normal(0, 0.5))
    truth = np.logaddexp(z(1, 0), random[1]) - np.logaddexp(z(0, 0), random[0])
    assert found.inclusion("effect").log == pytest.approx(truth, abs=1e-8)
    assert found.evidence["heterogeneity"].log_z == pytest.approx(random[0], abs=1e-8)
    tau = found.evidence["heterogeneity"].draws["tau"]
    mean = np.average(np.log(taus), weights=weights * np.exp([z(0, t) for t in taus]))
    assert np.log(tau).mean() == pytest.approx(mean, abs=1e-3)


def test_one_effect_behind_several_t_statistics():
    t, n = np.array([-0.2, 2.4, 3.0]), np.array([10, 25, 8])

    def joint(delta):
        ratios = stats.nct.pdf(t, n - 1, delta * n**0.5) / stats.t.pdf(t, n - 1)
        return ratios.prod() * 2 * stats.cauchy.pdf(delta, 0, 0.5**0.5)

    assert_true(bo.meta_ttest(t, n, "greater"), np.log(integrate.quad(joint, 0, 3)[0]))


@pytest.mark.parametrize("folded", [False, True])
def test_the_chances_of_all_orders_add_up_and_ties_sum_over_them(folded):
    def chance(*blocks):
        return np.exp(orderings._extrapolated(np.array(blocks), 0.6, folded).log)

    one = (0, 1), (1, 0)
    if folded:  # each order of the kinds stands for several of the values
        total = 24 * sum(chance(*(one[i] for i in signs)) for signs in product((0, 1), repeat=4))
    else:
        places = combinations(range(4), 2)
        total = 4 * sum(chance(*(one[i in some] for i in range(4))) for some in places)
    assert total == pytest.approx(1, abs=1e-9)
    tied = chance(one[0], one[1], one[0], one[1]) + chance(one[0], one[0], one[1], one[1])
    assert chance(one[0], (1, 1), one[1]) == pytest.approx(tied, rel=1e-9)


@given(
    st.lists(st.tuples(st.integers(0, 25), st.integers(1, 25)), min_size=2, max_size=6),
    st.floats(-1.5, 1.5),
    st.booleans(),
)
@few
def test_the_two_integrals_of_an_order_agree(blocks, shift, folded):
    blocks = np.array([(2, 1), *blocks])
    one, other = (f(blocks, shift, folded) for f in (orderings._extrapolated, orderings._over_cuts))
    assert abs(one.log - other.log) <= 4 * (one.se + other.se)


def test_rank_tests_of_a_few_values():
    """Two values are in order with the chance Phi(delta / sqrt(2))."""

    def truth(chance):
        prior = stats.halfcauchy(0, 0.5**0.5).pdf
        return np.log(integrate.quad(lambda d: chance(d) * prior(d), 0, np.inf, epsabs=1e-12)[0])

    assert_true(bo.rank_sum([2], [1], "greater"), truth(lambda d: 2 * special.ndtr(d / 2**0.5)))
    found = bo.signed_rank([-1, -4, 0, -4], alternative="greater")
    assert_true(found, truth(lambda d: 8 * special.ndtr(-d) ** 3))
    assert "Left out 1 differences of 0" in str(found)


def test_differences_that_are_equal_but_for_rounding_tie():
    exact = bo.signed_rank([1, -1, 3, 2, 1])
    assert_true(
        bo.signed_rank([0.3, 0.7, 1.0, 0.2, 100.1], [0.2, 0.8, 0.7, 0.0, 100.0]), log_bf(exact)
    )


def test_sweeps_bounds_and_sequences():
    found = bo.ttest(X, Y, alternative="less")
    swept = bo.sweep(found, {"scale": [0.2, 3.0]})
    truths = [log_bf(bo.ttest(X, Y, alternative="less", prior=scale)) for scale in (0.2, 3.0)]
    np.testing.assert_allclose(swept["log_bf"].values[0], truths, atol=1e-9)
    assert swept["scale"].attrs["chosen"] == 0.5**0.5
    t = stats.ttest_ind(X, Y).statistic
    # Under a normal prior the factor peaks where 1 + N scale^2 is t^2.
    top = bo.bounds(bo.ttest(X, Y, prior=dist.Normal(0, 1)), {"scale": (0.05, 5)}).greatest
    assert top.at["scale"] == pytest.approx(np.sqrt((t**2 - 1) / 5), rel=1e-3)
    in_turn = bo.sequential(found)["log_bf"][0]
    assert in_turn["observations"].values.tolist() == [*range(3, 21)]
    assert in_turn.sel(observations=9) == pytest.approx(
        log_bf(bo.ttest(X[:5], Y[:4], alternative="less"))
    )
    batches = bo.sequential(bo.ab_test([[1, 4], [2, 5]], [[6, 6], [7, 7]]), looks=1)
    assert batches["log_bf"].item() == pytest.approx(log_bf(bo.ab_test((3, 9), (13, 13))))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: bo.ttest([2, 2, 2]), "is constant"),
        (lambda: bo.ttest([0.3, 1.1, 2.2], [0.2, 1.0, 2.1], paired=True), "is constant"),
        (lambda: bo.ttest([1.0]), "2 or more values"),
        (lambda: bo.ttest([1, "two", 3]), "must hold numbers"),
        (lambda: bo.ttest([1, np.inf, 3]), "infinite"),
        (lambda: bo.ttest(X, Y[:5], paired=True), "equally long"),
        (lambda: bo.ttest(X, alternative="larger"), "Unknown alternative"),
        (lambda: bo.ttest(X, prior=dist.Gamma(1, 1)), "not a Gamma"),
        (lambda: bo.ttest(X, prior=-1), "scale must be"),
        (lambda: bo.ttest(X, interval=(1, -1)), "low below high"),
        (lambda: bo.ttest(t=2, n=7.5), "whole numbers"),
        (lambda: bo.ttest(t=np.nan, n=7), "t must be a number"),
        (lambda: bo.ttest(X, t=2, n=7), "either the data"),
        (lambda: bo.correlation(X, 2 * X + 1), "straight line"),
        (lambda: bo.correlation(pd.Series(X * 0, name="age"), Y), "age is constant"),
        (lambda: bo.correlation(r=1.2, n=9), "r must be"),
        (lambda: bo.ab_test((8, 2), (7, 9)), "exceed trials"),
        (lambda: bo.meta_analysis([1, 2], [1, 0]), "standard error must be"),
        (lambda: bo.rank_sum([1, 1], [1]), "All values are tied"),
        (lambda: bo.rank_sum(np.arange(900.0), np.arange(900) + 0.5), "takes up to 1,000"),
        (lambda: bo.sequential(bo.ttest(t=2, n=9)), "no rows"),
        (lambda: bo.sweep(bo.ttest(X), {"scale": [-1, 1]}), "scale must be"),
        (lambda: bo.sweep(bo.ttest(X), {"scale": [1]}, training=0.1), "no training data"),
        (lambda: bo.ttest(X).predict(), "makes no predictions"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(bo.BayesOddsError, match=message):
        call()
