"""Tables and multinomial counts, against the published formulas in mpmath."""

import mpmath
import numpy as np
import pandas as pd
import pytest
from helpers import log_bf
from hypothesis import given, settings
from hypothesis import strategies as st
from mpmath import fsum, log, loggamma
from scipy import integrate, stats

import bayesodds as bo


def dirichlet(counts, a):
    counts = [mpmath.mpf(int(count)) for count in counts]
    parts = fsum(loggamma(count + a) - loggamma(a) for count in counts)
    return parts - loggamma(fsum(counts) + len(counts) * a) + loggamma(len(counts) * a)


@mpmath.workdps(50)
def gunel_dickey(table, plan, a):
    table, a = table.T if plan == "columns" else table, mpmath.mpf(a)
    (rows, columns), total = table.shape, int(table.sum())
    by_column = dirichlet(table.sum(0), rows * (a - 1) + 1)
    if plan in ("rows", "columns"):
        return float(fsum(dirichlet(row, a) for row in table) - by_column)
    margins = by_column + dirichlet(table.sum(1), columns * (a - 1) + 1)
    if plan == "joint":
        return float(dirichlet(table.ravel(), a) - margins)
    b = table.size * a / total

    def poisson(k, s):
        return s * log(b) + loggamma(s + k) - (s + k) * log(1 + b) - loggamma(s)

    null = poisson(total, table.size * a - (rows - 1) * (columns - 1))
    return float(fsum(poisson(int(k), a) for k in table.ravel()) - null - margins)


@given(
    st.integers(2, 4),
    st.integers(0, 11),
    st.sampled_from(["rows", "columns", "joint", "poisson"]),
    st.sampled_from([1, 1.5, 40, 1e5]),
    st.integers(0, 99),
)
def test_tables_of_any_size(columns, power, plan, a, seed):
    table = np.random.default_rng(seed).poisson(
        10.0**power * np.outer([1, 2], np.arange(columns) + seed % 2)
    )
    table[0, 0] += 1
    factor = bo.contingency(table, plan, a).bayes_factor("alternative", "null")
    assert abs(factor.log - gunel_dickey(table, plan, a)) <= 4 * factor.se + 2e-8
    assert factor.se < 1e-5


@pytest.mark.parametrize("a", [1, 2.5])
def test_both_margins_fixed(a):
    firsts = np.arange(2, 10)
    cells = np.array([firsts, 9 - firsts, 12 - firsts, firsts - 2])
    weights = stats.nbinom.pmf(cells, a, 0.5).prod(axis=0)
    truth = weights[5] / weights.sum() / stats.hypergeom.pmf(7, 19, 9, 12)
    assert log_bf(bo.contingency([[7, 2], [5, 5]], "both", a)) == pytest.approx(np.log(truth))


@pytest.mark.parametrize("plan", ["rows", "columns", "poisson"])
def test_a_side_of_a_table(plan):
    table = pd.DataFrame([[2, 9], [7, 3]], ["new", "old"], ["cured", "ill"])
    above = integrate.quad(lambda p: stats.beta.pdf(p, 3, 10) * stats.beta.cdf(p, 8, 4), 0, 1)[0]
    found = bo.contingency(table, plan, alternative="greater")
    assert log_bf(found) == pytest.approx(log_bf(bo.contingency(table, plan)) + np.log(2 * above))
    assert found.evidence["alternative"].draws["log_odds_ratio"].min() > 0


@pytest.mark.parametrize(
    ("plan", "mean"), [("rows", 3 / 13 - 8 / 12), ("columns", 3 / 11 - 10 / 14)]
)
def test_the_difference_in_rates(plan, mean):
    draws = bo.contingency([[2, 9], [7, 3]], plan).evidence["alternative"].draws["difference"]
    assert draws.mean() == pytest.approx(mean, abs=4 * draws.std() / draws.size**0.5)


@given(st.integers(0, 11), st.floats(0.1, 50), st.integers(0, 99))
@settings(max_examples=20)
def test_multinomial_counts_of_any_size(power, a, seed):
    counts = np.random.default_rng(seed).poisson(10.0**power * np.array([1, 2, 5])) + np.array(
        [0, 0, 1]
    )
    with mpmath.workdps(50):
        null = fsum(int(k) * log(mpmath.mpf(p) / 8) for k, p in zip(counts, (1, 2, 5), strict=True))
        truth = float(dirichlet(counts, mpmath.mpf(a)) - null)
    assert log_bf(bo.multinomial(counts, [1, 2, 5], a)) == pytest.approx(truth, abs=1e-7)


@pytest.mark.parametrize("counts", [(3, 9, 4), (300, 20, 0), (0, 40, 900)])
def test_an_order_of_proportions(counts):
    """The proportions are in the order of independent gammas."""
    low, middle, high = (stats.gamma(count + 1) for count in counts)
    grid = np.geomspace(1e-3, 3000, 4000)
    logs = low.logcdf(grid) + middle.logpdf(grid) + high.logsf(grid) + np.log(grid)
    truth = logs.max() + np.log(6 * np.trapezoid(np.exp(logs - logs.max()), np.log(grid)))
    found = bo.multinomial(dict(zip("abc", counts, strict=True)) | {"d": 7}, order="c > b > a")
    assert log_bf(found, "order", "unrestricted") == pytest.approx(truth, abs=1e-7)
    assert (np.diff(found.evidence["order"].draws["p"][..., :3]) > 0).all()


def test_batches_of_counts_in_turn():
    batches = np.array([[[0, 0], [0, 0]], [[3, 1], [0, 2]], [[4, 0], [1, 6]]])
    for test, counts in ((bo.contingency, batches), (bo.multinomial, batches.reshape(3, 4))):
        truths = [log_bf(test(counts[:rows].sum(axis=0))) for rows in (2, 3)]
        np.testing.assert_allclose(bo.sequential(test(counts))["log_bf"].values[0], truths)


def test_an_order_of_equal_counts_is_as_likely_as_any():
    found = bo.multinomial([12] * 7, order=[f"p{k}" for k in range(1, 8)])
    factor = found.bayes_factor("order", "unrestricted")
    assert abs(factor.log) <= 4 * factor.se <= 0.004


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: bo.contingency([[1, 2], [3, -4]]), "whole numbers"),
        (lambda: bo.contingency([[0.2, 0.3], [0.1, 0.4]]), "whole numbers"),
        (lambda: bo.contingency([[1, 2], [3]]), "different lengths"),
        (lambda: bo.contingency([1, 2, 3]), "2 or more rows"),
        (lambda: bo.contingency([[1, 2, 3], [4, 5, 9], [5, 7, 12]]), "its totals"),
        (lambda: bo.contingency([[1, 2], [3, 4]], "cols"), "Did you mean 'columns'"),
        (lambda: bo.contingency([[1, 2, 3], [3, 4, 5]], "both"), "only a 2 x 2"),
        (lambda: bo.contingency([[1, 2], [3, 4]], concentration=0.5), "from 1 to"),
        (lambda: bo.multinomial([1, 2, 3], [0.5, 0.5]), "3 proportions"),
        (lambda: bo.multinomial([1, 2, 3], order="p1 < p4"), "'p4', which is not a level"),
        (lambda: bo.multinomial([1, 2, 3], order="p1 < p2 > p3"), "one direction"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(bo.InputError, match=message):
        call()
