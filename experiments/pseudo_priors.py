"""How pseudo-priors change the index's mixing, but not the answer, for 17 heads in 30 flips."""

import numpy as np
import numpyro.distributions as dist
import truth
from logbook import Logbook, main

import bayesodds as bo

HEADS, FLIPS, MODES, CONCENTRATION = 17, 30, {"tails": 0.1, "heads": 0.9}, 20


def beta_like(draws: np.ndarray) -> dist.Beta:
    """Return the beta distribution with the mean and variance of these draws."""
    mean = draws.mean()
    size = mean * (1 - mean) / draws.var() - 1
    return dist.Beta(mean * size, (1 - mean) * size)


def run(book: Logbook) -> None:
    models = {n: bo.families.BetaBernoulli.from_mode(m, CONCENTRATION) for n, m in MODES.items()}
    data = {"successes": HEADS, "trials": FLIPS}
    tails, heads = truth.log_evidence(HEADS, FLIPS, *truth.shapes([*MODES.values()], CONCENTRATION))

    def sample(pseudo_prior: object) -> bo.Comparison:
        # At the default target of 0.01, the true priors would take a million draws.
        return bo.compare(models, data, method="gibbs", pseudo_prior=pseudo_prior, target_se=0.03)

    first = sample("prior")
    by_hand = {name: beta_like(found.draws["theta"]) for name, found in first.evidence.items()}
    results = {"true priors": first, "two-stage": sample(by_hand), "automatic": sample("auto")}
    with book.figure("mixing", 3, 4) as axes:
        for row, (recipe, result) in zip(axes, results.items(), strict=True):
            book.check_factor(f"log BF, {recipe}", tails - heads, result)
            bo.plots.index_trace(result, row[0]).set_title(recipe, fontweight="bold")
            bo.plots.index_autocorrelation(result, row[1])
            for ax, name in zip(row[2:], models, strict=True):
                bo.plots.pseudo_prior(result, name, "theta", ax).set_xlim(0, 1)


if __name__ == "__main__":
    main(run)
