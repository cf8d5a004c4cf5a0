"""The two factories as one hierarchical model, with MCMC over its index: prior, then posterior."""

import numpy as np
from factories_formula import EXACT_LOG_BF, EXACT_MEAN, MODES, SEQUENCE, A, B
from logbook import BLUE, VERMILION, Logbook, load_models, main

import bayesodds as bo


def run(book: Logbook) -> None:
    model = load_models("factories").factories
    prior = bo.compare(model, SEQUENCE, index="m", method="gibbs", prior_only=True)
    posterior = bo.compare(model, SEQUENCE, index="m", method="gibbs")
    book.check_factor("log BF", EXACT_LOG_BF, posterior)

    stages = {"prior": (prior, np.mean(A / (A + B))), "posterior": (posterior, EXACT_MEAN)}
    with book.figure("index", 2, 3) as axes:
        for row, (stage, (result, exact_mean)) in zip(axes, stages.items(), strict=True):
            theta = result.average("theta")
            book.check(f"{stage} mean of θ", exact_mean, theta.mean, theta.mean_se)
            bo.plots.index_trace(result, row[0]).set_title(f"{stage}: the sampler's visits")
            # Visits are balanced on purpose; the tree has the index in its true proportions.
            index = result.to_datatree()[stage]["model_index"].values.ravel()
            names = [f"{m} ({name})" for m, name in enumerate(MODES)]
            bars = row[1].bar(names, np.bincount(index) / index.size, color=[BLUE, VERMILION])
            row[1].bar_label(bars, fmt="%.2f")
            row[1].set(xlabel="model", ylabel=f"{stage} probability", ylim=(0, 1))
            bo.plots.by_model(result, "theta", row[2])


if __name__ == "__main__":
    main(run)
