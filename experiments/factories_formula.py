"""Which of two factories minted a coin that gave 6 heads in 9 flips? By the closed form."""

import numpy as np
import truth
from logbook import Logbook, main
from scipy.special import softmax

import bayesodds as bo

# The other experiments on the two factories take the case from here.
HEADS, FLIPS, MODES, CONCENTRATION = 6, 9, {"tails": 0.25, "heads": 0.75}, 12
MODELS = {name: bo.families.BetaBernoulli.from_mode(m, CONCENTRATION) for name, m in MODES.items()}
COUNTS = {"successes": HEADS, "trials": FLIPS}
SEQUENCE = {"y": np.arange(FLIPS) < HEADS}
A, B = truth.shapes(list(MODES.values()), CONCENTRATION)
EXACT_LOG_Z = truth.log_evidence(HEADS, FLIPS, A, B)
EXACT_LOG_BF = EXACT_LOG_Z[0] - EXACT_LOG_Z[1]
EXACT_PROBABILITY = softmax(EXACT_LOG_Z)
EXACT_MEAN = EXACT_PROBABILITY @ ((A + HEADS) / (A + B + FLIPS))


def run(book: Logbook) -> None:
    result = bo.compare(MODELS, COUNTS, method="exact")
    book.check_factor("log BF, tails : heads", EXACT_LOG_BF, result)
    probability, error = result.probability["tails"], result.probability_se["tails"]
    book.check("probability of tails", EXACT_PROBABILITY[0], probability, error)
    with book.figure("posteriors") as ax:
        bo.plots.by_model(result, "theta", ax)


if __name__ == "__main__":
    main(run)
