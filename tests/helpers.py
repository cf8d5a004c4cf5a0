import numpy as np
import numpyro
import numpyro.distributions as dist

FLIPS = {"y": np.array([1, 1, 1, 1, 1, 1, 0, 0, 0])}
COUNTS = {"successes": 6, "trials": 9}
TAILS, HEADS = np.log(4.993438721e-4), np.log(2.338556143e-3)


def coin(y, a=3.5, b=8.5):
    theta = numpyro.sample("theta", dist.Beta(a, b))
    with numpyro.plate("flips", len(y)):
        numpyro.sample("y", dist.Bernoulli(theta), obs=y)


def assert_right(result, truth, most_se=0.01, truth_error=1e-9):
    assert result.reliable, result.failures
    assert result.se <= most_se
    assert abs(result.log_z - truth) <= 4 * result.se + truth_error, (result, truth)
