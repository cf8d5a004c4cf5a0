"""Regression and ANOVA, against the outcome's whole covariance matrix."""

import pickle
from itertools import permutations

import numpy as np
import pandas as pd
import pytest
from dense_linear import crossed, g_prior_kernel, kernel, log_factor, log_factors
from helpers import log_bf
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import special, stats

import bayesodds as bo
from bayesodds.numerics import cubature

FRAME = crossed(1, 0.8, r=4, A=3, B=2)
NUMBERS = pd.DataFrame(np.random.default_rng(2).normal(size=(25, 11)), columns=[*"yabcdefghij"])
NUMBERS["y"] += NUMBERS["a"] - NUMBERS["c"] / 2
few = settings(max_examples=8)


@given(st.integers(0, 99), st.sampled_from([1.0, 0.9, 0.6]))
@few
def test_the_likelihood_of_a_mixed_design(seed, keep):
    frame = crossed(seed, keep, id=6, A=3, item=4).assign(G=lambda f: f["id"] % 2)
    random = ["id", "item"]
    found = bo.anova(
        "y ~ A * G + x * A + id + id:A + item",
        frame,
        random=random,
        covariates="x",
        models="full",
        target_se=0.05,
    )
    bound = found.models[found.names[0]]
    centred = frame[["x"]].to_numpy() - frame["x"].mean()
    kernels = [kernel(frame, term, random) for term in ("id", "id:A", "item", "A", "G", "A:G")]
    kernels.append(g_prior_kernel(centred * np.eye(3)[frame["A"]]))
    log_g = np.random.default_rng(seed).normal(0, 4, (20, 7))
    given_g = bound.family.likelihood(bound.data).log_factors(log_g)
    np.testing.assert_allclose(given_g, log_factors(frame["y"], kernels, np.exp(log_g)), atol=1e-7)


@pytest.mark.parametrize("keep", [1.0, 0.7])
def test_models_with_up_to_two_terms(keep):
    frame = crossed(3, keep, id=4, A=3, B=2)
    a, b, subjects = (kernel(frame, term, ["id"]) for term in ("A", "B", "id"))
    found = bo.anova("y ~ A + B + x", frame, covariates="x", fixed_scale=0.8)
    slope = g_prior_kernel(frame[["x"]].to_numpy())
    for name, kernels, scales in (
        ("B + A", [a, b], [0.8] * 2),
        ("A + x", [a, slope], [0.8, 8**-0.5]),
    ):
        assert log_bf(found, name) == pytest.approx(
            log_factor(frame["y"], kernels, scales), abs=1e-6
        )
    truth = log_factor(frame["y"], [a, subjects], [0.5, 1]) - log_factor(
        frame["y"], [subjects], [1]
    )
    assert log_bf(bo.anova("y ~ A + id", frame, random="id"), "A") == pytest.approx(truth, abs=1e-6)


@given(st.integers(0, 99), st.floats(0, 9), st.integers(1, 30))
@few
def test_two_levels_are_the_t_test(seed, power, count):
    rng = np.random.default_rng(seed)
    x, y = rng.normal(10**power - 1, 1, count), rng.normal(0, 1, 3)
    frame = {"y": [*x, *y], "A": ["u"] * count + ["v"] * 3}
    truth = pytest.approx(log_bf(bo.ttest(x, y)), abs=1e-7 + 1e-14 * 10**power)
    assert log_bf(bo.anova("y ~ A", frame), "A") == truth
    scale = np.sqrt(0.5 * 3 * count) / (count + 3)
    assert log_bf(bo.regression("y ~ A", frame, covariate_scale=scale), "A") == truth


@given(st.floats(-100, 100), st.integers(0, 99), st.permutations(["null", "a + b", "µ:1"]))
@settings(max_examples=3)
def test_units_row_order_level_names_and_term_order_change_nothing(power, seed, levels):
    first = bo.anova("y ~ A * B", FRAME, subject="r", models="full")
    other = FRAME.sample(frac=1, random_state=seed)
    other = other.assign(y=(other["y"] + 50) * 10**power, A=np.array(levels)[other["A"]])
    second = bo.anova("y ~ B:A + B + A", other, subject="r", models="full")
    for name in first.evidence:
        assert log_bf(second, name) == pytest.approx(log_bf(first, name), abs=1e-5)


def test_sobol_points_agree_with_the_grid_within_their_errors():
    scores = []
    for seed in range(6):
        bound = bo.anova("y ~ A * B", crossed(seed, 0.8, r=5, A=3, B=2), models="full").models[
            "A + B + A:B"
        ]
        likelihood = bound.family.likelihood(bound.data)
        posed = bound.family.log_joint(likelihood), bound.family.peaks(likelihood), 1e-3, 1e3
        exact, sampled = (f(*posed).integral for f in (cubature.integrate, cubature.sample))
        assert exact.se < 1e-6
        scores.append((sampled.log - exact.log) / sampled.se)
    assert 0.3 < np.sqrt(np.mean(np.square(scores))) < 1.5


def test_a_subject_brings_slopes_for_all_but_the_highest_interaction():
    frame = crossed(0, id=6, A=2, B=2).assign(G=lambda f: f["id"] < 3)
    found = bo.anova("y ~ A * B + G", frame, subject="id", models="bottom")
    written = bo.anova("y ~ A * B + G + id + id:A + id:B", frame, random="id", models="bottom")
    assert log_bf(found, "A") == log_bf(written, "A")
    assert "Within them: A, B. Between them: G." in str(found)
    legacy = bo.anova("y ~ A", frame, subject="id", slopes=False)
    assert log_bf(legacy, "A") == log_bf(bo.anova("y ~ A + id", frame, random="id"), "A")
    assert "has id + id:A." in bo.anova("y ~ A", frame, subject="id").verdict


@pytest.mark.quick
def test_names_and_inclusion():
    found = bo.anova("y ~ A * B", FRAME)
    assert [*found.evidence] == ["A + B + A:B", "A + B", "B", "A", "null"]
    z = {name: np.exp(log_bf(found, name)) for name in found.evidence}
    having = (z["A"] + z["A + B"] + z["A + B + A:B"]) / 3
    assert found.inclusion("A").value == pytest.approx(having / ((z["B"] + 1) / 2))
    assert found.inclusion("A", matched=True).value == pytest.approx(
        (z["A"] + z["A + B"]) / (z["B"] + 1)
    )
    assert found.inclusion("B:A", matched=True).value == pytest.approx(
        z["A + B + A:B"] / z["A + B"]
    )
    odd = FRAME.rename(columns={"A": "null", "B": "a + b: c"})
    assert log_bf(bo.anova("y ~ null * `a + b: c`", odd), "`null`") == pytest.approx(
        log_bf(found, "A")
    )
    assert pickle.loads(pickle.dumps(found)).effects()["A=0"] == found.effects()["A=0"]


@pytest.mark.quick
def test_all_subsets():
    found = bo.regression("y ~ . - j", NUMBERS, nuisance=["i"], model_prior="beta-binomial")
    assert len(found.evidence) == 256
    base = log_factor(NUMBERS["y"], [g_prior_kernel(NUMBERS[["i"]].to_numpy())], [8**-0.5], 0.2)
    for names in ("a", "bh", "acdg", "abcdefgh"):
        slopes, name = g_prior_kernel(NUMBERS[[*names, "i"]].to_numpy()), " + ".join(names)
        truth = log_factor(NUMBERS["y"], [slopes], [8**-0.5], 0.2) - base
        assert log_bf(found, name) == pytest.approx(truth, abs=1e-7)
        assert found.prior[name] == pytest.approx(1 / 9 / special.comb(8, len(names)))
        alone = bo.evidence(found.models[name].family, found.models[name].data)
        assert alone.log_z == pytest.approx(found.evidence[name].log_z, abs=1e-8)


def test_averages_over_more_models_than_are_drawn_from():
    """Given g, the posterior mean is the least-squares fit, shrunk by n g / (1 + n g)."""
    found, k = bo.regression("y ~ . - j", NUMBERS), np.exp(np.arange(-4, 20, 0.25))
    centred, truth = NUMBERS - NUMBERS.mean(), 0.0
    for name, chance in found.probability.items():
        if "c" in (names := name.split(" + ")):
            fit, left = np.linalg.lstsq(centred[names].to_numpy(), centred["y"].to_numpy())[:2]
            weights = (1 + k) ** (12 - len(names) / 2) * (
                1 + k * left / (centred["y"] ** 2).sum()
            ) ** -12
            shrink = np.average(k / (1 + k), weights=weights * np.exp(-25 / 16 / k) / k**0.5)
            truth += chance * shrink * fit[names.index("c")]
    averaged = found.average("c", absent=0)
    assert found.only("c + a", "null").probability["null"] < 0.5
    assert abs(averaged.mean - truth) <= 4 * averaged.mean_se < 0.04


def test_under_a_wide_prior_the_effects_are_those_of_least_squares():
    frame = FRAME.assign(x=FRAME["x"] * 1e3)
    found = bo.anova("y ~ A + x", frame, covariates="x", fixed_scale=1e3, covariate_scale=1e3)
    columns = np.column_stack([np.eye(3)[frame["A"]], frame["x"] - frame["x"].mean()])
    fit, left = np.linalg.lstsq(columns, frame["y"])[:2]
    draws, level = found.evidence["A + x"].draws, fit[:3].mean()
    for site, truth in (("x", fit[3]), ("A=2", fit[2] - level), ("(intercept)", level)):
        assert draws[site].mean() == pytest.approx(truth, abs=4 * draws[site].std() / 4000**0.5)
    df = len(frame) - 1
    spread = np.sqrt(left[0] / df * np.linalg.inv(columns.T @ columns)[3, 3])
    assert stats.kstest(draws["x"][0], stats.t(df, fit[3], spread).cdf).pvalue > 0.001


def test_an_order_of_two_levels_is_the_one_sided_t_test():
    frame = FRAME.assign(y=FRAME["y"] + 40 * FRAME["B"])
    x, y = (frame["y"][frame["B"] == level] for level in (0, 1))
    for order, side in (("0 < 1", "less"), ("0 > 1", "greater")):
        truth = log_bf(bo.ttest(x, y, alternative=side))
        assert log_bf(bo.anova("y ~ B", frame, order=order), "order") == pytest.approx(
            truth, abs=1e-6
        )


def test_all_orders_average_to_the_unrestricted_model():
    orders = [
        bo.anova("y ~ A + B + x", FRAME, covariates="x", order={"A": order})
        for order in permutations(range(3))
    ]
    factors = [found.bayes_factor("order", "unrestricted") for found in orders]
    assert np.mean([f.value for f in factors]) == pytest.approx(
        1, abs=4 * max(f.se for f in factors)
    )
    best = max(orders, key=lambda found: found.probability["order"])
    ordered, free = (best.evidence[name].draws for name in ("order", "unrestricted"))
    places = [f"A={level}" for level in best.models["order"].family.order]
    assert (np.diff([ordered[site] for site in places], axis=0) > 0).all()
    kept = (np.diff([free[site] for site in places], axis=0) > 0).all(axis=0)
    assert stats.ks_2samp(ordered[places[0]][0], free[places[0]][kept]).pvalue > 0.001


def test_pairs_of_levels():
    frame = crossed(0, id=5, A=3, trial=2)
    means = frame.groupby(["id", "A"])["y"].mean().unstack()
    paired = bo.pairwise("y ~ A", frame, subject="id")
    assert log_bf(paired[0, 2]) == pytest.approx(log_bf(bo.ttest(means[0], means[2], paired=True)))
    assert paired[0, 2].prior["null"] == pytest.approx(0.5 ** (2 / 3))
    apart = bo.ttest(*(frame["y"][frame["A"] == level] for level in (1, 2)))
    assert log_bf(bo.pairwise("y ~ A", frame)["1", "2"]) == pytest.approx(log_bf(apart))


def test_missing_values_sweeps_and_sequences():
    holes = pd.concat(
        [FRAME, pd.DataFrame({"y": [1, np.nan, 2], "A": [None, 1, 1], "B": [0, 1, " "]})]
    )
    found = bo.anova("y ~ A + B", holes)
    assert f"Dropped 3 of {len(holes)} rows" in str(found)
    assert log_bf(found, "A") == pytest.approx(log_bf(bo.anova("y ~ A", FRAME), "A"))
    pair = found.only("A + B", "null")
    wide = log_bf(bo.anova("y ~ A + B", FRAME, fixed_scale=2), "A + B")
    assert bo.sweep(pair, {"fixed_scale": [2]})["log_bf"].item() == pytest.approx(wide)
    early = log_bf(bo.anova("y ~ A + B", FRAME[:12]), "A + B")
    assert bo.sequential(pair)["log_bf"].sel(observations=12).item() == pytest.approx(early)


def test_a_number_that_is_a_label_is_pointed_out():
    assert "A counts as a number" in str(bo.regression("y ~ A + x", FRAME))
    assert "A holds numbers, which count as 3 unordered levels" in str(bo.anova("y ~ A", FRAME))


WIDE = pd.DataFrame(np.random.default_rng(0).normal(size=(40, 31))).add_prefix("v")


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: bo.anova("y ~ A + c", FRAME.assign(c="k")), "'c' is constant"),
        (lambda: bo.regression("y ~ x + c", FRAME.assign(c=0.1)), "'c' is constant"),
        (lambda: bo.anova("y ~ A", FRAME.assign(y=3)), "'y' is constant"),
        (
            lambda: bo.regression("y ~ a + b + d + c", NUMBERS.eval("c = a - 2 * d")),
            "c is collinear with a, d,",
        ),
        (lambda: bo.anova("y ~ A + C", FRAME.eval("C = A > 0")), "C is collinear with A"),
        (lambda: bo.anova("y ~ A * B", FRAME.query("A + B < 3")), "no row has A = 2 and B = 1"),
        (lambda: bo.anova("y ~ x", FRAME), "'x' has 19 different numbers"),
        (lambda: bo.regression("y ~ a + b", NUMBERS.eval("y = a + b")), "fit 'y' exactly"),
        (lambda: bo.regression("y ~ a + b", NUMBERS[:3]), "at least 4 complete rows"),
        (lambda: bo.regression("y ~ A", FRAME.astype({"A": str})), "'A' holds 3 labels"),
        (lambda: bo.anova("A ~ B", FRAME.astype({"A": str})), "'A' must hold numbers"),
        (lambda: bo.anova("y ~ a", FRAME), "no column 'a'"),
        (lambda: bo.anova("y ~ A", FRAME, covariates="x"), "'x' is not in the formula"),
        (lambda: bo.anova("y ~ A", FRAME.assign(id=range(19)), subject="id"), "only one row"),
        (lambda: bo.anova("y ~ A + (1 | r)", FRAME), "random terms plainly"),
        (lambda: bo.anova("y ~ A - 1", FRAME), "keep its intercept"),
        (lambda: bo.anova("y = A", FRAME), "Cannot read the formula"),
        (lambda: bo.regression("v0 ~ .", WIDE), "over 4,194,304 models"),
        (lambda: bo.anova("v0 ~ v1 * v2 * v3 * v4 * v5 * v6", WIDE), "1 to 62 terms"),
        (lambda: bo.anova("v0 ~ (.)^9", WIDE), "too many interactions"),
        (lambda: bo.anova("y ~ A", FRAME).inclusion("C", matched=True), "no term 'C'"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(bo.InputError, match=message):
        call()


@pytest.mark.parametrize("term", ["{open('ran', 'w')}", "open('ran', 'w')", "I(open('ran', 'w'))"])
def test_a_formula_is_never_run(term, in_an_empty_folder, tmp_path):
    with pytest.raises(bo.InputError, match="only the names of columns"):
        bo.regression(f"y ~ x + {term}", FRAME)
    assert not [*tmp_path.iterdir()]
