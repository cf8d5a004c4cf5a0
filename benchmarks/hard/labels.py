"""Mixtures, whose components can swap their labels."""

from collections import defaultdict
from functools import partial
from itertools import product
from typing import Any

import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from jax import Array
from numpyro import plate, sample
from problems import Problem
from scipy import special, stats

_MEAN_WORTH, _SHAPE, _RATE = 0.01, 2.0, 1.0


def normal_mixture(y: Array, components: int, concentration: float = 1.0) -> None:
    weights = sample("weights", dist.Dirichlet(jnp.full(components, concentration)))
    with plate("components", components):
        spread = sample("precision", dist.Gamma(_SHAPE, _RATE)) ** -0.5
        mean = sample("mean", dist.Normal(0.0, spread / _MEAN_WORTH**0.5))
    parts = dist.Normal(mean, spread)
    sample("y", dist.MixtureSameFamily(dist.Categorical(weights), parts), obs=y)


def _normal_mixture_log_z(y: Any, components: int, concentration: float) -> float:
    """Sum over every allocation of the rows, by convolving a function of their subsets."""
    subsets = np.arange(2 ** len(y))
    members = subsets[:, None] >> np.arange(len(y)) & 1
    count, total, squares = members.sum(1), members @ y, members @ y**2
    shape, rate = _SHAPE + count / 2, _RATE + (squares - total**2 / (count + _MEAN_WORTH)) / 2
    one = np.exp(
        special.gammaln(shape)
        - special.gammaln(_SHAPE)
        + _SHAPE * np.log(_RATE)
        - shape * np.log(rate)
        - (np.log1p(count / _MEAN_WORTH) + count * np.log(2 * np.pi)) / 2
    ) * special.poch(concentration, count)
    several = one
    for _ in range(components - 1):
        parts = ((whole, subsets[subsets & whole == subsets]) for whole in subsets)
        several = np.array([one[part] @ several[whole ^ part] for whole, part in parts])
    return np.log(several[-1] / special.poch(components * concentration, len(y)))


def clusters(true: int, fitted: int, concentration: float = 1.0) -> Problem:
    rows = 12
    y = 8.0 * (np.arange(rows) % true - true / 2) + np.random.default_rng(0).normal(0, 0.6, rows)
    model = partial(normal_mixture, components=fitted, concentration=concentration)
    return Problem(model, {"y": y}, _normal_mixture_log_z(y, fitted, concentration))


def far_clusters(components: int) -> Problem:
    """So far apart that only the relabellings of one allocation count."""

    def model(y: Array) -> None:
        mean = sample("mean", dist.Normal(jnp.zeros(components), 50.0))
        shares = dist.Categorical(logits=jnp.zeros(components))
        sample("y", dist.MixtureSameFamily(shares, dist.Normal(mean, 1.0)), obs=y)

    y = np.random.default_rng(1).normal(np.linspace(-50, 50, components), 1, (10, components))
    each = stats.multivariate_normal(cov=np.eye(10) + 2500).logpdf(y.T)
    log_z = each.sum() - y.size * np.log(components) + special.gammaln(components + 1)
    return Problem(model, {"y": y.ravel()}, log_z)


def poisson_mixture(components: int) -> Problem:
    """Summed out by bayesodds here, and by the sufficient statistics for the truth."""

    def model(y: Array) -> None:
        weights = sample("weights", dist.Dirichlet(jnp.ones(components)))
        rates = sample("rates", dist.Gamma(jnp.ones(components), 0.1).to_event(1))
        with plate("rows", len(y)):
            sample("y", dist.Poisson(rates[sample("kind", dist.Categorical(weights))]), obs=y)

    y = np.array([0, 1, 0, 2, 1, 0, 1, 3, 9, 12, 8, 11, 14, 0, 2, 10])
    ways = {((0, 0),) * components: 1.0}
    for value in y.tolist():
        grown: Any = defaultdict(float)
        for (state, count), k in product(ways.items(), range(components)):
            joined = (state[k][0] + 1, state[k][1] + value)
            grown[tuple(sorted((*state[:k], joined, *state[k + 1 :])))] += count
        ways = grown
    rows, total = np.array(list(ways)).T
    each = special.gammaln(rows + 1) + special.gammaln(total + 1) - (total + 1) * np.log(rows + 0.1)
    log_z = special.logsumexp(each.sum(0), b=list(ways.values())) + components * np.log(0.1)
    log_z -= np.log(special.poch(components, len(y))) + special.gammaln(y + 1).sum()
    return Problem(model, {"y": y}, log_z)


PROBLEMS = {
    "2 normals, 5": partial(clusters, 2, 2),
    "3 normals, 8": partial(clusters, 3, 3),
    "2 normals for 1, 5": partial(clusters, 1, 2),
    "3 normals for 2, 8": partial(clusters, 2, 3),
    "4 normals for 3, 11": partial(clusters, 3, 4),
    "5 sparse normals for 2, 14": partial(clusters, 2, 5, 0.2),
    "2 far normals, 2": partial(far_clusters, 2),
    "4 far normals, 4": partial(far_clusters, 4),
    "6 far normals, 6": partial(far_clusters, 6),
    "3 Poissons for 2, 5": partial(poisson_mixture, 3),
}
