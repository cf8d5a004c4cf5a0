"""Surfaces of a model that is Gaussian in all its parameters."""

import numpy as np
import numpyro.distributions as dist
from numpyro import sample
from scipy import stats

import bayesodds as bo


def regression(x, y, scale=1.0, noise=1.0):
    sample("y", dist.Normal(x @ sample("b", dist.Normal(0, scale).expand([30])), noise), obs=y)


def test_every_cell_is_exact():
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(40, 30)) + rng.normal(size=(40, 1)), rng.normal(0, 3, 40)
    over = {"scale": np.geomspace(0.01, 100, 7), "noise": np.geomspace(0.1, 10, 5)}
    surface = bo.sweep({"m": regression}, {"x": x, "y": y}, over).sel(model="m")
    # The covariance itself is too ill-conditioned to check six digits against.
    axes, lengths, _ = np.linalg.svd(x)
    spreads = np.hypot(
        over["scale"][:, None, None] * np.pad(lengths, (0, 10)), over["noise"][:, None]
    )
    truth = stats.norm.logpdf(y @ axes, 0, spreads).sum(axis=-1)
    assert surface["se"].max() < 2e-6
    np.testing.assert_allclose(surface["log_z"], truth, rtol=0, atol=2e-6)
