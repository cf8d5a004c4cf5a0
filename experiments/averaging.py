"""Estimates and predictions that weigh both factories, beside those of the better one alone."""

import numpy as np
import truth
from factories_formula import COUNTS, EXACT_MEAN, EXACT_PROBABILITY, FLIPS, HEADS, MODELS, A, B
from logbook import Logbook, main

import bayesodds as bo

NEW_FLIPS = 10


def run(book: Logbook) -> None:
    result = bo.compare(MODELS, COUNTS)
    theta, heads = result.average("theta"), result.predict({"trials": NEW_FLIPS})
    # A run of tails is where dropping the less probable factory costs most.
    all_tails = result.predictive_density({"successes": 0, "trials": 5})
    book.log(theta, heads, all_tails)

    by_factory = np.exp(truth.log_evidence(0, 5, A + HEADS, B + FLIPS - HEADS))
    exact = np.log(EXACT_PROBABILITY @ by_factory)
    book.check("mean of θ", EXACT_MEAN, theta.mean, theta.mean_se)
    book.check(f"mean heads in {NEW_FLIPS} more", NEW_FLIPS * EXACT_MEAN, heads.mean, heads.mean_se)
    book.check("log probability of 5 tails next", exact, all_tails.log, all_tails.se)
    with book.figure("averages", 1, 2) as (left, right):
        bo.plots.averaged(theta, left)
        bo.plots.averaged(heads, right).set_xlabel(f"heads in {NEW_FLIPS} more flips")
        right.set_ylim(-0.01, 0.32)  # room for the lowest dots, and for the legend


if __name__ == "__main__":
    main(run)
