"""Designs of the named tests, against SciPy, enumeration and simulated raw data."""

import math
from fractions import Fraction
from itertools import product

import numpy as np
import numpyro.distributions as dist
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import integrate, optimize, stats

import bayesodds as bo
from bayesodds.families import BetaBernoulli, PointBernoulli
from bayesodds.planning.ab_test import ABStudy

RNG = np.random.default_rng


def log_bf(result):
    return result.bayes_factor("alternative", "null").log


def chances(plan, truth="alternative"):
    return plan["chance"].sel(truth=truth).squeeze().values


def assert_near(plan, expected, error=0.0):
    found, se = (plan[key].isel(truth=0).squeeze().values[:2] for key in ("chance", "chance_se"))
    assert np.all(np.abs(found - expected) <= 4 * np.hypot(se, error)), (found, expected)


def by_scanning(factor, cdf, grid, bound):
    """Find every crossing on a grid, with no assumption about the curve's shape."""
    values, found = np.array([factor(x) for x in grid]), []
    for sign in (1, -1):
        past = sign * values > math.log(bound)
        roots = [
            optimize.brentq(lambda x, s=sign: s * factor(x) - math.log(bound), *grid[k : k + 2])
            for k in np.flatnonzero(np.diff(past))
        ]
        masses = np.diff([0, *map(cdf, roots), 1])
        found.append(masses[int(not past[0]) :: 2].sum())
    return found


@pytest.mark.parametrize(
    ("n", "effect", "options"),
    [
        (100, 0.5, {}),
        (40, -0.2, {"alternative": "greater"}),
        (2, 3.0, {"paired": True}),
        (3, 2.0, {"paired": True, "prior": dist.Normal(0, 0.5)}),  # no t reaches either bound
        (60, -0.3, {"prior": dist.StudentT(3, 0.35, 0.1)}),
        (300, 0.2, {"interval": (-0.1, 0.15), "paired": True}),
        (10**7, 0.002, {}),
    ],
)
def test_a_t_test_of_fixed_size(n, effect, options):
    paired = options.get("paired", False)
    df, size = (n - 1, n) if paired else (2 * n - 2, n / 2)
    expected = by_scanning(
        lambda t: log_bf(bo.ttest(t=t, n=n if paired else (n, n), **options)),
        stats.nct(df, effect * math.sqrt(size)).cdf,
        np.sinh(np.linspace(-1, 1, 19) * (9 if n < 5 else 2.6)),
        4,
    )
    assert_near(bo.design("ttest", n, effect=effect, bound=4, **options), expected)


@pytest.mark.parametrize(("n", "rho", "side"), [(40, 0.3, "two-sided"), (4, -0.8, "less")])
def test_a_correlation_of_fixed_size(n, rho, side):
    def density(r):  # Fisher's
        inner = integrate.quad(lambda w: (math.cosh(w) - rho * r) ** (1 - n), 0, 40)[0]
        return (n - 2) / math.pi * (1 - rho**2) ** ((n - 1) / 2) * (1 - r**2) ** (n / 2 - 2) * inner

    expected = by_scanning(
        lambda r: log_bf(bo.correlation(r=r, n=n, alternative=side)),
        lambda r: integrate.quad(density, -1, r)[0],
        np.tanh(np.linspace(-6, 6, 13)),
        3,
    )
    assert_near(bo.design("correlation", n, effect=rho, bound=3, alternative=side), expected)


def test_two_groups_and_one_predictor_are_the_tests_that_they_reduce_to():
    anova = bo.design("anova", [5, 80], groups=2, effect=0.25, fixed_scale=0.5, bound=3)
    assert chances(anova) == pytest.approx(
        chances(bo.design("ttest", [5, 80], effect=0.5, bound=3)), abs=1e-7
    )
    n, f = 30, 0.4

    def factor(r):
        x, noise = np.linalg.qr(np.c_[np.ones(n), RNG(0).normal(size=(n, 2))])[0].T[1:]
        frame = {"x": x, "y": r * x + math.sqrt(1 - r * r) * noise}
        return bo.regression("y ~ x", frame).bayes_factor("x", "null").log

    r = optimize.brentq(lambda r: factor(r) - math.log(3), 0, 0.9)
    t = r * math.sqrt((n - 2) / (1 - r * r))
    power = stats.chi2(n - 1).expect(lambda s: stats.ncf.sf(t * t, 1, n - 2, f * f * s))
    assert chances(bo.design("regression", n, predictors=1, effect=f, bound=3))[0] == pytest.approx(
        power, abs=1e-7
    )


@pytest.mark.parametrize(
    ("test", "options"),
    [
        ("ttest", {"one_sample": True}),
        ("ttest", {}),
        ("correlation", {}),
        ("anova", {"groups": 4}),
        ("regression", {"predictors": 3}),
    ],
)
def test_running_sums_give_the_statistic_its_distribution(test, options):
    """A bound of infinity lets every run reach the last look, by steps of every kind."""
    from bayesodds.planning.rules import Rule
    from bayesodds.planning.studies import TESTS

    study, looks = TESTS[test]({"alternative": 0.4}, **options), np.array([5, 6, 8, 30])
    paths, runs = study.paths("alternative", looks, 20_000, RNG(0)), np.arange(20_000)
    for look, n in enumerate(looks):
        for level, value in zip(
            (0.1, 0.9), np.quantile(paths(look, runs), [0.1, 0.9]), strict=True
        ):
            assert study.cdf(value, n, np.array([0.4]))[0] == pytest.approx(level, abs=4 * 0.0022)
    endings = study.endings("alternative", Rule(looks, np.full(2, np.inf)), 10, RNG(0))
    assert (endings[:, 1] == 3).all()


def test_a_sequential_t_test_agrees_with_raw_data():
    looks, runs = np.array([4, 5, 12, 30]), 4000
    x, y = RNG(1).normal(size=(2, runs, 30))
    t = np.transpose([stats.ttest_ind(x[:, :n] + 0.4, y[:, :n], axis=1).statistic for n in looks])
    logs = bo.ttest(t=t, n=(looks, looks), alternative="greater").log
    last = np.where((np.abs(logs) > math.log(3)).any(1), (np.abs(logs) > math.log(3)).argmax(1), 3)
    final = logs[np.arange(runs), last]
    plan = bo.design("ttest", looks, effect=0.4, bound=3, sequential=True, alternative="greater")
    assert_near(plan, [np.mean(s * final > math.log(3)) for s in (1, -1)], 0.5 / math.sqrt(runs))
    error = math.hypot(looks[last].std() / math.sqrt(runs), plan["mean_n_se"][0].item())
    assert abs(plan["mean_n"][0] - looks[last].mean()) < 4 * error
    assert plan["quantile_n"].sel(quantile=0.95)[0] == np.quantile(looks[last], 0.95)


def test_design_priors_and_pilots_average_the_chances():
    effects, weights = np.polynomial.hermite_e.hermegauss(25)
    each = [chances(bo.design("ttest", 30, effect=0.4 + 0.1 * d))[:2] for d in effects]
    expected = weights @ each / weights.sum()
    assert_near(bo.design("ttest", 30, effect=dist.Normal(0.4, 0.1)), expected)
    both = chances(bo.design("ttest", 30, effect=0.4 + 0.1 * effects[[3, 20]]))[:2]
    assert both == pytest.approx((each[3] + each[20]) / 2, abs=1e-7)
    # So large a pilot has a normal likelihood, and the prior is the normal one that it leaves.
    pilot = bo.ttest(t=0.0, n=10**6, prior=dist.Normal(0.4, 0.1))
    precision = 100 + 10**6
    posterior = dist.Normal(40 / precision, precision**-0.5)
    assert_near(
        bo.design("ttest", 10**7, effect=pilot),
        chances(bo.design("ttest", 10**7, effect=posterior))[:2],
    )


def test_the_least_size_is_the_first_with_the_power():
    for test, effect, most in (("ttest", 0.9, 70), ("proportion", 0.8, 70)):
        least = bo.design(test, effect=effect, bound=3, power=0.8)["least_n"][0].item()
        curve = chances(bo.design(test, range(2, most), effect=effect, bound=3))[0]
        assert least == 2 + np.argmax(curve >= 0.8) > 2
    wrong_side = bo.design("ttest", 20, effect=-0.5, alternative="greater", power=0.8)
    assert wrong_side["least_n"][0] == math.inf
    assert "No size that was tried" in wrong_side.summary


def test_an_effect_within_the_null_makes_the_null_true():
    assert bo.design("ttest", 50, effect=0.05, interval=(-0.1, 0.1))["truth"] == ["null"]
    assert bo.design("proportion", 50, effect=0.5)["truth"] == ["null"]


@settings(max_examples=15)
@given(
    st.lists(st.integers(1, 9), min_size=1, max_size=4, unique=True).map(sorted),
    st.integers(1, 3),
    st.sampled_from([2, 3, 4]),
    st.sampled_from([Fraction(7, 10), Fraction(1), None]),
)
def test_a_bernoulli_design_agrees_with_every_sequence_of_trials(looks, a, bound, rate):
    """Fractions make ties exact: one success under Beta(1, 1) has the factor 2 against 1/4."""

    def free(z, n):
        return Fraction(math.perm(a + z - 1, z) * math.factorial(n - z), math.perm(a + n, n))

    def outcome(z, n):
        factor = free(z, n) / (Fraction(1, 4) ** z * Fraction(3, 4) ** (n - z))
        return 0 if factor > bound else 1 if factor < Fraction(1, bound) else 2

    fixed, stopped, most = np.zeros((4, len(looks))), np.zeros((4, len(looks))), looks[-1]
    for trials in product((0, 1), repeat=most):
        z = sum(trials)
        chance = free(z, most) if rate is None else rate**z * (1 - rate) ** (most - z)
        seen = [outcome(sum(trials[:n]), n) for n in looks]
        fixed[seen, range(len(looks))] += float(chance)
        last = next((k for k, one in enumerate(seen) if one < 2), len(looks) - 1)
        stopped[seen[last], last] += float(chance)
    models = {"free": BetaBernoulli(a, 1), "known": PointBernoulli(0.25)}
    options = {"effect": rate and float(rate), "bound": bound}
    assert bo.design(models, looks, **options)["chance"][0].values == pytest.approx(
        fixed, abs=1e-12
    )
    plan = bo.design(models, looks, sequential=True, **options)
    assert plan["stopped"][0].values == pytest.approx(stopped, abs=1e-12)
    assert plan["mean_n"][0] == pytest.approx(stopped.sum(axis=0) @ looks)


def test_a_one_sided_rate_from_a_pilot():
    n, z = 3000, np.arange(3001)
    models = {"alternative": BetaBernoulli(1, 1, 0.5), "null": PointBernoulli()}
    log_z = [bo.evidences(m, {"trials": n}, each={"successes": z}).log_z for m in models.values()]
    past = [sign * (log_z[0] - log_z[1]) > math.log(10) for sign in (1, -1)]
    found = bo.design(models, n, effect=dist.Beta(3, 3))  # which is often far on the wrong side
    assert_near(found, past @ stats.betabinom.pmf(z, n, 3, 3))
    pilot = bo.compare({"alternative": BetaBernoulli(1, 2)}, {"successes": 2, "trials": 3})
    assert chances(bo.design(models, n, truth=pilot)) == pytest.approx(chances(found))


@pytest.mark.parametrize(
    "options",
    [{"alternative": "less", "prior": dist.Cauchy(0, 0.1)}, {"baseline": dist.Normal(-3, 5)}],
)
def test_the_quick_ab_factor_is_the_tests_own(options):
    for n, counts in ((2, [[0, 0], [0, 2]]), (10**6, [[3000, 3300], [600_000, 590_000]])):
        log_z, se = ABStudy({}, **options).evidences(np.array(counts, float), n)
        true = [log_bf(bo.ab_test(one, (n, n), **options)) for one in counts]
        assert np.all(np.abs(log_z[:, 0] - log_z[:, 1] - true) <= se.sum(axis=1) + 1e-6)


def test_an_ab_design_agrees_with_enumeration():
    pairs = np.array([*product(range(13), repeat=2)], float)
    logs = ABStudy({}, alternative="greater").evidences(pairs, 12)[0] @ [1, -1]
    weights = stats.binom.pmf(pairs, 12, [0.2, 0.5]).prod(axis=1)
    plan = bo.design("ab_test", 12, effect=math.log(4), rate=0.2, bound=2, alternative="greater")
    assert_near(plan, [weights @ (sign * logs > math.log(2)) for sign in (1, -1)])


@pytest.mark.parametrize(
    ("test", "options"), [("ttest", {"interval": (-0.1, 0.1)}), ("anova", {"groups": 3})]
)
def test_calibration_passes_only_under_the_analysis_prior(test, options):
    right = bo.calibration(test, 20, runs=400, model_prior={"alternative": 1, "null": 2}, **options)
    assert right["passed"]
    assert right["simulated"].sum() == right["count"].sel(model="null").sum() == 400
    wrong = bo.calibration(test, 20, runs=400, effect=dist.Uniform(0.11, 0.2), **options)
    assert not wrong["passed"]
    assert "FAILED" in wrong.summary


def test_recovery_shares_out_ties():
    """With two flips, one head is as likely at either rate."""
    found = bo.calibration({"low": PointBernoulli(0.2), "high": PointBernoulli(0.8)}, 2)
    assert found["passed"]
    gap = found["recovery"].values[:, :2] - [[0.8, 0.2], [0.2, 0.8]]
    assert np.all(np.abs(gap) < 4 * found["recovery_se"].values[:, :2])


@pytest.mark.parametrize(
    ("test", "options", "message"),
    [
        ("t-test", {"n": 9}, "Did you mean 'ttest'"),
        ("ttest", {}, "Give n"),
        ("ttest", {"n": 1}, "from 2 to"),
        ("ttest", {"n": 20.5}, "whole number"),
        ("ttest", {"n": (50, 30)}, "must rise"),
        ("ttest", {"n": range(2, 10**9)}, "larger step"),
        ("ttest", {"n": 9, "bound": 1 / 6}, "above 1"),
        ("ttest", {"n": 9, "bound": (1 / 6, 6)}, "dict by model"),
        ("ttest", {"n": 9, "power": 80}, "power must be"),
        ("ttest", {"n": 9, "effect": math.nan}, "must lie from"),
        ("ttest", {"n": 9, "kappa": 1}, "no option 'kappa'"),
        ("ttest", {"n": [9, 10], "sequential": True, "runs": 10**7}, "in all"),
        ("correlation", {"n": 9, "effect": dist.Normal(0.5, 0.3)}, "Cut the design prior"),
        ("regression", {"n": 9, "predictors": 2}, "Give effect"),
        ("ab_test", {"power": 0.8}, "Give n"),
        ("proportion", {"n": [5, 200_000], "sequential": True}, "up to 100,000"),
    ],
)
def test_bad_input_is_named(test, options, message):
    with pytest.raises(bo.InputError, match=message):
        bo.design(test, **options)
