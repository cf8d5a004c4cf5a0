"""Did Prussian corps differ in their deaths by horse kick? A hierarchy against one shared rate."""

import numpy as np
import truth
from logbook import BLUE, Logbook, load_data, load_models, main
from scipy import stats

import bayesodds as bo

SPREAD_SCALE, MEAN_SCALE = np.geomspace(0.05, 5, 21), np.geomspace(0.2, 10, 21)


def exact_log_bf(
    totals: np.ndarray, years: int, spread_scale: np.ndarray, mean_scale: np.ndarray
) -> np.ndarray:
    """Given the mean and the spread, the corps are independent: one integral for each."""
    spread, mean, z = np.linspace(0, 2, 81), np.linspace(-3, 2, 101), np.linspace(-8, 8, 201)
    log_rate = mean[:, None] + spread[:, None, None] * z
    common = stats.norm.logpdf(z) - years * np.exp(log_rate)  # the factorials cancel in the end
    log_likelihood = sum(truth.log_integral(total * log_rate + common, z) for total in totals)
    mean_prior = stats.norm.logpdf(mean, 0, mean_scale[..., None, None])
    given_spread = truth.log_integral(log_likelihood + mean_prior, mean)
    spread_prior = stats.halfnorm.logpdf(spread, 0, spread_scale[..., None])
    return truth.log_integral(given_spread + spread_prior, spread) - given_spread[..., 0]


def run(book: Logbook) -> None:
    file, kicks = load_models("horse_kicks"), load_data("horse_kicks")
    models = {"corps_differ": file.corps_differ, "corps_alike": file.corps_alike}
    corps, names = kicks["corps"].factorize()
    data = {"deaths": kicks["deaths"], "corps": corps}
    totals, years = np.bincount(corps, kicks["deaths"]), kicks["year"].nunique()

    result = bo.compare(models, data)
    exact = exact_log_bf(totals, years, np.array(0.5), np.array(1.0))
    book.check_factor("log BF, corps differ : alike", exact, result)
    surface = bo.sweep(models, data, {"spread_scale": SPREAD_SCALE, "mean_scale": MEAN_SCALE})
    exact = exact_log_bf(totals, years, SPREAD_SCALE[:, None], MEAN_SCALE)
    book.check_surface("its surface", exact, surface)

    rates = np.exp(np.concatenate(result.evidence["corps_differ"].draws["log_rates"]))
    low, middle, high = np.quantile(rates, [0.025, 0.5, 0.975], axis=0)
    with book.figure("horse_kicks", 1, 2) as (left, right):
        left.errorbar(middle, names, xerr=[middle - low, high - middle], fmt="o", color=BLUE)
        left.plot(totals / years, names, "x", color="black")
        left.set(xlabel="deaths a year", ylabel="corps")
        left.set_title("observed (x) and hierarchical, with 95% intervals", fontsize="medium")
        bo.plots.surface(surface, right)


if __name__ == "__main__":
    main(run)
