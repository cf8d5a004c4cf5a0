"""A nearly fair coin against one with any bias, for every outcome of 20 flips."""

import numpy as np
import truth
from logbook import BLUE, VERMILION, Logbook, main
from scipy.special import comb

import bayesodds as bo

FLIPS, SHAPES = 20, {"fair": 500, "any": 1}


def run(book: Logbook) -> None:
    heads = np.arange(FLIPS + 1)
    models = {name: bo.families.BetaBernoulli(a, a) for name, a in SHAPES.items()}
    surface = bo.sweep(models, {"successes": 0, "trials": FLIPS}, over={"successes": heads})
    fair, anything = (truth.log_evidence(heads, FLIPS, a, a) for a in SHAPES.values())
    book.check_surface("log BF, fair : any", fair - anything, surface)
    book.log(np.exp(surface["log_bf"][0]).to_series().rename("BF").to_string())

    # Both models spend one unit of probability on the outcomes. The flexible one spreads it thin.
    predicted = comb(FLIPS, heads) * np.exp(surface["log_z"].values)
    with book.figure("outcomes", 1, 2) as (left, right):
        left.plot(heads, predicted[0], "o-", color=BLUE, label="fair: Beta(500, 500)")
        left.plot(heads, predicted[1], "s--", color=VERMILION, label="any: Beta(1, 1)")
        left.set(ylabel="prior probability of the outcome", ylim=(-0.01, 1.3 * predicted.max()))
        left.legend(frameon=False)
        for ax in (left, bo.plots.surface(surface, right)):
            ax.set(xlabel=f"heads in {FLIPS} flips", xticks=heads[::5])


if __name__ == "__main__":
    main(run)
