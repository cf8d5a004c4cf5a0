"""A linear model's factor given its g's, straight from the n x n covariance of the outcome."""

from functools import reduce
from itertools import product

import numpy as np
import pandas as pd
from scipy import special


def crossed(seed=0, keep=1.0, **levels):
    """Return a factorial design with some of its rows, an outcome y and a covariate x."""
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(product(*map(range, levels.values())), columns=[*levels])
    frame["x"] = rng.normal(size=len(frame)) + frame.iloc[:, 1]
    effects = (rng.normal(size=count)[frame[name]] for name, count in levels.items())
    frame["y"] = rng.normal(size=len(frame)) + sum(effects) / 2 + frame["x"] / 3
    return frame.sample(frac=keep, random_state=seed).sort_index()


def kernel(frame, term, random=()):
    """Return X X' of a term. A fixed factor's is its indicators' less their mean over levels."""

    def one(name):
        same = np.equal.outer(*[frame[name].to_numpy()] * 2)
        return same - (name not in random) / frame[name].nunique()

    return reduce(np.multiply, map(one, term.split(":")))


def g_prior_kernel(columns):
    basis = np.linalg.qr(columns - columns.mean(axis=0))[0]
    return len(columns) * basis @ basis.T


def log_factors(y, kernels, g):
    """`g` has one row a point."""
    basis = np.linalg.qr(np.ones((len(y), 1)), mode="complete")[0][:, 1:]
    y, kernels = basis.T @ np.asarray(y), basis.T @ np.array(kernels) @ basis
    covariance = np.eye(len(y)) + np.tensordot(g, kernels, 1)
    squares = np.linalg.solve(covariance, np.tile(y, (len(g), 1))[..., None])[..., 0] @ y
    return -(np.linalg.slogdet(covariance)[1] + len(y) * np.log(squares / (y @ y))) / 2


def log_factor(y, kernels, scales, step=0.4):
    """Integrate over one or two g's, on a fixed grid."""
    grid = np.array([*product(np.arange(-4.5, 19, step), repeat=len(scales))])
    priors = (-grid / 2 - np.exp(-grid) / 2 + np.log(step / np.sqrt(2 * np.pi))).sum(axis=1)
    return special.logsumexp(log_factors(y, kernels, np.exp(grid) * np.square(scales)) + priors)
