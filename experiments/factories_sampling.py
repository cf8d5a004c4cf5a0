"""The tail-biased factory's evidence from prior draws and from posterior draws, as data grow."""

import numpy as np
import truth
from factories_formula import FLIPS, HEADS, MODELS, A, B
from logbook import BLUE, VERMILION, Logbook, main
from scipy import stats

import bayesodds as bo

METHODS = {"prior": VERMILION, "gelfand-dey": BLUE}
MULTIPLES = (1, 10, 100)
THETA = np.linspace(0, 1, 1001)
PRIOR = stats.beta(A[0], B[0])


def running_log_z(result: bo.Comparison, heads: int, tails: int) -> dict[str, np.ndarray]:
    """Return each method's plain estimate after 1, 2, ... draws, which bayesodds does not keep."""
    from_prior = result.prior_draws("tails")["theta"]
    from_posterior = result.evidence["tails"].draws["theta"].ravel()[: len(from_prior)]

    def log_likelihood(theta: np.ndarray) -> np.ndarray:
        return heads * np.log(theta) + tails * np.log1p(-theta)

    def running_mean(log_terms: np.ndarray) -> np.ndarray:
        return np.logaddexp.accumulate(log_terms) - np.log(np.arange(len(log_terms)) + 1)

    # Gelfand and Dey's h should resemble the posterior, with thinner tails.
    h = stats.truncnorm(-2, 2, from_posterior.mean(), from_posterior.std())
    log_joint = log_likelihood(from_posterior) + PRIOR.logpdf(from_posterior)
    return {
        "prior": running_mean(log_likelihood(from_prior)),
        "gelfand-dey": -running_mean(h.logpdf(from_posterior) - log_joint),
    }


def run(book: Logbook) -> None:
    with book.figure("convergence", 2, len(MULTIPLES), sharey="row") as axes:
        for multiple, (above, below) in zip(MULTIPLES, axes.T, strict=True):
            heads, flips = HEADS * multiple, FLIPS * multiple
            data = {"successes": heads, "trials": flips}
            exact = truth.log_evidence(heads, flips, A[0], B[0])
            running = running_log_z(bo.compare(MODELS, data), heads, flips - heads)
            for method, colour in METHODS.items():
                found = bo.evidence(MODELS["tails"], data, method=method)
                book.check(f"log Z, {heads} of {flips}, {method}", exact, found.log_z, found.se)
                book.log(f"  from {found.diagnostics['evaluations']:,.0f} evaluations")
                misses = running[method] - exact
                below.semilogx(np.arange(len(misses)) + 1, misses, color=colour, label=method)
            below.axhline(0, color="black", linewidth=0.6)
            below.set_yscale("symlog", linthresh=0.1)
            below.set(xlabel="draws", ylabel="estimate minus exact log Z", ylim=(-1000, 10))
            below.legend(frameon=False, loc="lower right")

            posterior = stats.beta(A[0] + heads, B[0] + flips - heads)
            share = np.diff(PRIOR.cdf(posterior.interval(0.95))).item()
            title = (
                f"{heads} of {flips}: {share:.1%} of prior draws\nhit the posterior's middle 95%"
            )
            book.log(title.replace("\n", " "))
            above.plot(THETA, PRIOR.pdf(THETA), color=VERMILION, label="prior")
            above.plot(THETA, posterior.pdf(THETA), color=BLUE, label="posterior")
            above.set(xlabel="θ", ylabel="density", title=title)
            above.legend(frameon=False, loc="upper left")


if __name__ == "__main__":
    main(run)
