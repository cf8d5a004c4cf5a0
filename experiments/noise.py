"""Normal against Student-t noise for copper in flour, with and without the two outliers."""

from typing import Any

import numpy as np
import truth
from logbook import Logbook, load_data, load_models, main
from scipy import stats

import bayesodds as bo


def exact_log_z(y: np.ndarray, noise: Any) -> float:
    centre, log_scale = np.linspace(-8, 16, 801), np.linspace(-3, 4, 141)
    log_joint = stats.norm.logpdf(centre[:, None], 0, 10) + stats.norm.logpdf(log_scale)
    for value in y:
        log_joint += noise.logpdf((value - centre[:, None]) / np.exp(log_scale)) - log_scale
    return float(truth.log_integral(truth.log_integral(log_joint, log_scale), centre))


def run(book: Logbook) -> None:
    file, copper = load_models("noise"), np.sort(load_data("copper")["copper"])
    models = {"student_t": file.student_t, "normal": file.normal}
    cases = {"all 24 values": copper, "without the largest 2": copper[:-2]}
    with book.figure("noise", 2, 2) as axes:
        for (left, right), (case, y) in zip(axes, cases.items(), strict=True):
            result = bo.compare(models, {"y": y})
            exact = exact_log_z(y, stats.t(3)) - exact_log_z(y, stats.norm)
            book.check_factor(f"log BF, t : normal, {case}", exact, result)
            book.log(result.average("centre"))
            left.hist(y, bins=np.arange(0, 30, 0.5), color="grey")
            left.set(xlabel="copper, parts per million", ylabel="measurements", title=case)
            left.locator_params(axis="y", integer=True)
            bo.plots.by_model(result, "centre", right).set_xlabel("centre, parts per million")


if __name__ == "__main__":
    main(run)
