"""Accuracy per likelihood call on plain NumPy functions, beside dynesty and nautilus.

Usage: python benchmarks/likelihoods.py [--seeds N] [--samplers a,b] [PROBLEM ...]
The peers come from `pip install dynesty nautilus-sampler`. Accuracy is 1 / (calls x mean squared
error), where a run's squared error is never taken below its stated error squared.
"""

import argparse
import time
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import numpyro.distributions as dist
from scipy import integrate, special, stats

import bayesodds as bo


class Problem(NamedTuple):
    """Every parameter has a uniform prior from -`reach` to `reach`."""

    log_likelihood: Callable[[np.ndarray], float]
    dim: int
    reach: float
    log_integral: float  # of the likelihood

    @property
    def log_z(self) -> float:
        return float(self.log_integral - self.dim * np.log(2 * self.reach))


def banana() -> Problem:
    """Rosenbrock's ridge, cut off by the prior."""
    across = lambda a: stats.norm.cdf([-5, 5], a * a, 200**-0.5) @ [-1, 1]  # noqa: E731
    mass = integrate.quad(lambda a: np.exp(-((1 - a) ** 2)) * across(a), -5, 5, points=[-2.2, 2.2])
    function = lambda x: -((1 - x[0]) ** 2) - 100 * (x[1] - x[0] ** 2) ** 2  # noqa: E731
    return Problem(function, 2, 5.0, np.log(mass[0] * np.sqrt(np.pi / 100)))


def three_modes() -> Problem:
    centres = np.array([[-2.0, 0, 1, 2], [2, 2, -1, 0], [0, -2, -2, -2]])
    widths, shares = np.array([0.3, 0.2, 0.4]), np.log([0.5, 0.3, 0.2])
    heights = shares - 4 * np.log(widths * np.sqrt(2 * np.pi))

    def function(x: np.ndarray) -> float:
        return np.logaddexp.reduce(heights - ((x - centres) ** 2).sum(1) / widths**2 / 2)

    return Problem(function, 4, 5.0, 0.0)


def counts() -> Problem:
    """Poisson counts with a log rate for each of six groups, and so a skewed posterior."""
    y = np.array([2.0, 3, 5, 9, 14, 30])
    inside = np.diff(special.gammainc(y[:, None], np.exp([-6.0, 6.0])))[:, 0]
    constant = special.gammaln(y + 1).sum()
    return Problem(lambda x: y @ x - np.exp(x).sum() - constant, 6, 6.0, np.log(inside / y).sum())


def heavy_tails() -> Problem:
    centres, constant = np.linspace(-2, 2, 10), 10 * stats.t.logpdf(0, 5, scale=0.3)
    inside = stats.t.cdf(10, 5, centres, 0.3) - stats.t.cdf(-10, 5, centres, 0.3)
    function = lambda x: constant - 3 * np.log1p(((x - centres) / 0.3) ** 2 / 5).sum()  # noqa: E731
    return Problem(function, 10, 10.0, np.log(inside).sum())


def regression() -> Problem:
    rng = np.random.default_rng(0)
    design = rng.normal(size=(100, 20)) + 0.8 * rng.normal(size=(100, 1))
    y = design @ rng.normal(size=20) + rng.normal(size=100)

    def function(x: np.ndarray) -> float:
        misses = y - design @ x
        return -(misses @ misses + 100 * np.log(2 * np.pi)) / 2

    volume = -np.linalg.slogdet(design.T @ design / (2 * np.pi))[1] / 2
    return Problem(function, 20, 10.0, function(np.linalg.lstsq(design, y)[0]) + volume)


PROBLEMS = {f.__name__: f for f in (banana, three_modes, counts, heavy_tails, regression)}
Counted = Callable[[np.ndarray], float]


def by_bayesodds(problem: Problem, function: Counted, seed: int) -> tuple[float, float]:
    prior = dist.Uniform(-problem.reach, problem.reach).expand([problem.dim])
    found = bo.evidence(bo.from_likelihood(function, {"x": prior}), seed=seed)
    return found.log_z, found.se


def by_dynesty(problem: Problem, function: Counted, seed: int) -> tuple[float, float]:
    from dynesty import NestedSampler

    rng = np.random.default_rng(seed)
    sampler = NestedSampler(
        function, lambda u: (2 * u - 1) * problem.reach, problem.dim, rstate=rng
    )
    sampler.run_nested(print_progress=False)
    return sampler.results.logz[-1], sampler.results.logzerr[-1]


def by_nautilus(problem: Problem, function: Counted, seed: int) -> tuple[float, float]:
    from nautilus import Sampler

    sampler = Sampler(lambda u: (2 * u - 1) * problem.reach, function, problem.dim, seed=seed)
    sampler.run(discard_exploration=True)
    return sampler.log_z, sampler.n_eff**-0.5


SAMPLERS = {"bayesodds": by_bayesodds, "dynesty": by_dynesty, "nautilus": by_nautilus}


def measure(name: str, sampler: str, seeds: int) -> float:
    """Print a line, and return the accuracy per call."""
    problem, calls, started = PROBLEMS[name](), [0], time.process_time()

    def function(x: np.ndarray) -> float:
        calls[0] += 1
        return problem.log_likelihood(x)

    log_z, se = np.transpose([SAMPLERS[sampler](problem, function, seed) for seed in range(seeds)])
    misses = log_z - problem.log_z
    accuracy = seeds / calls[0] / max(np.mean(misses**2), np.mean(se**2))
    print(
        f"{name:12} {sampler:10} {calls[0] / seeds:11,.0f} calls, error "
        f"{np.sqrt(np.mean(misses**2)):.2g}, stated {se.mean():.2g}, accuracy {accuracy:.3g}, "
        f"{(time.process_time() - started) / seeds:.0f} CPU s",
        flush=True,
    )
    return float(accuracy)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("problems", nargs="*", default=[*PROBLEMS])
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--samplers", default=",".join(SAMPLERS))
    asked = parser.parse_args()
    for name in asked.problems:
        first, *others = (measure(name, one, asked.seeds) for one in asked.samplers.split(","))
        if others:
            print(f"{name}: {first / max(others):.3g} times the best of the others")
