"""65 heads in 100: the Bayes factor over the rival's prior, before and after equal informing."""

import numpy as np
import truth
from logbook import Logbook, main

import bayesodds as bo

DATA = {"successes": 65, "trials": 100}
TRAINING = {"as given": None, "informed": {"successes": 6, "trials": 10}}
FAIR = 500
MODE, CONCENTRATION = np.linspace(0, 1, 101), np.geomspace(2, 200, 100)
SHAPE = np.geomspace(0.001, 100, 51)  # Haldane's prior is the limit as both shapes go to 0
# Each surface's axes, and the rival's a and b in each of its cells.
SURFACES = {
    "mode by concentration": (
        {"biased.mode": MODE, "biased.concentration": CONCENTRATION},
        truth.shapes(MODE[:, None], CONCENTRATION),
    ),
    "toward Haldane": ({"biased.a=b": SHAPE}, (SHAPE, SHAPE)),
}


def exact_log_bf(counts: dict[str, int], a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return truth.log_evidence(**counts, a=FAIR, b=FAIR) - truth.log_evidence(**counts, a=a, b=b)


def run(book: Logbook) -> None:
    beta = bo.families.BetaBernoulli
    models = {"fair": beta(FAIR, FAIR), "biased": beta(1, 1)}
    with book.figure("surfaces", 2, 2, sharey="row") as axes:
        for column, (state, training) in zip(axes.T, TRAINING.items(), strict=True):
            for ax, (name, (over, shapes)) in zip(column, SURFACES.items(), strict=True):
                surface = bo.sweep(models, DATA, over, training=training)
                spent = exact_log_bf(training, *shapes) if training else 0
                book.check_surface(
                    f"log BF, {name}, {state}", exact_log_bf(DATA, *shapes) - spent, surface
                )
                bo.plots.surface(surface, ax).set_title(f"priors {state}")
            factors = np.exp(surface["log_bf"][0, ::10]).to_series()  # at each power of ten
            book.log(f"BF toward Haldane, priors {state}:", factors.to_string())


if __name__ == "__main__":
    main(run)
