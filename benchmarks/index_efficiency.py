"""1 / (mean squared error of p(m | D) x CPU seconds) in the product space, beside JAGS.

Usage: python run.py benchmarks/index_efficiency.py [REPEATS]
The peer needs Debian's jags, r-cran-rjags and r-cran-jsonlite.
"""

import sys
from functools import partial

from efficiency import run_ours, run_r, summarise
from scipy.special import betaln, expit

import bayesodds as bo

FACTORY = bo.families.BetaBernoulli.from_mode
MODELS = {"tails": FACTORY(0.1, 20), "heads": FACTORY(0.9, 20)}
DATA = {"successes": 17, "trials": 30}
TRUTH = expit(betaln(2.8 + 17, 17.2 + 13) - betaln(17.2 + 17, 2.8 + 13))


def probability(method: str, seed: int) -> float:
    return bo.compare(MODELS, DATA, method=method, seed=seed).probability["tails"]


def main(repeats: int) -> None:
    runs = [(row["probability"], row["cpu"]) for row in run_r("index_peer.R", repeats)]
    error, seconds, peer = summarise(runs, TRUTH)
    print("| sampler | RMSE | CPU s | compile s | times JAGS |\n|---|---|---|---|---|")
    print(f"| JAGS, tuned pseudo-priors | {error:.1e} | {seconds:.2f} | | 1 |")
    for method in ("enumerate", "gibbs"):
        runs, compiling = run_ours(partial(probability, method), repeats)
        error, seconds, ours = summarise(runs, TRUTH)
        print(f"| `{method}` | {error:.1e} | {seconds:.2f} | {compiling:.0f} | {ours / peer:.0f} |")


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 100)
