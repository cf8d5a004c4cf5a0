"""Do the error bars cover? Every stochastic method over many seeds, against known values.

Usage: python run.py benchmarks/calibration.py STUDY [SEEDS [PATTERN]]
STUDY is methods, hard, index, surfaces or probabilities. PATTERN picks rows by their titles.
A figure that misses its target is printed in bold.
"""

import re
import sys
from collections.abc import Callable, Iterator
from functools import cache, partial
from itertools import combinations, islice, product
from typing import Any

import hard
import index_accuracy
import numpy as np
import numpyro.distributions as dist
from jax import Array
from numpyro import sample
from problems import (
    Problem,
    centred,
    eight_schools,
    hierarchy_log_z,
    regression,
    regression_data,
    regression_log_z,
    simulated_groups,
)
from scipy import special, stats
from scoring import Coverage, miscalibration

import bayesodds as bo

# A title, and for a seed the misses and stated errors of some estimates.
Row = tuple[str, Callable[[int], tuple[Any, Any]]]
METHODS = ("auto", "grid", "prior", "gelfand-dey", "importance", "bridge", "smc")
HARD_ONES = ("all heads, 1", "Cauchy on Cauchy, 3")
# Each of these takes millions of nodes or draws a seed.
_TOO_SLOW = {("Cauchy on Cauchy, 3", "grid"), ("regression, 4", "prior")}
_PATIENCE = 5  # seeds, after which a method that has refused them all is left


def coin(y: Array, a: float = 3.5, b: float = 8.5) -> None:
    sample("y", dist.Binomial(20, sample("theta", dist.Beta(a, b))), obs=y)


def normal(y: Array, mean_scale: float, rate: float) -> None:
    """The priors are independent, so a tight one on the mean gives a second mode."""
    mean = sample("mean", dist.Normal(0.0, mean_scale))
    sample("y", dist.Normal(mean, sample("precision", dist.Gamma(1.0, rate)) ** -0.5), obs=y)


def normal_log_z(y: Any, mean_scale: float, rate: float) -> float:
    logs, step = np.linspace(-25, 10, 14_001, retstep=True)
    precision, count = np.exp(logs), len(y)
    terms = (count - 1) / 2 * (logs - np.log(2 * np.pi)) - precision * count * y.var() / 2
    terms += stats.norm.logpdf(y.mean(), 0, np.sqrt(mean_scale**2 + 1 / (count * precision)))
    terms += np.log(rate) + logs - rate * precision - np.log(count) / 2
    return special.logsumexp(terms) + np.log(step)


def _regression() -> Problem:
    data, columns = regression_data(20), (0, 1)
    model = partial(regression, columns=columns)
    return Problem(model, data, regression_log_z(**data, columns=columns))


def estimates(make: Callable[[], Problem], method: str, seed: int) -> tuple[float, float]:
    problem = make()
    try:
        found = bo.evidence(problem.model, problem.data, method=method, seed=seed)
    except bo.NotApplicableError, bo.UnreliableError:
        return np.nan, np.nan
    return found.log_z - problem.log_z, found.se


def methods() -> Iterator[Row]:
    cases = {
        "coin, 1": lambda: Problem(coin, {"y": 13}, stats.betabinom.logpmf(13, 20, 3.5, 8.5)),
        "regression, 4": _regression,
        "eight schools, 10": partial(eight_schools, centred),
        "groups, 32": partial(simulated_groups, centred, 30, 120),
    } | {name: hard.PROBLEMS[name] for name in HARD_ONES}
    for (name, make), method in product(cases.items(), METHODS):
        if (name, method) not in _TOO_SLOW:
            yield f"{name} | `{method}`", partial(estimates, cache(make), method)


def hard_posteriors() -> Iterator[Row]:
    for kind, problems in hard.KINDS.items():
        for name, make in problems.items():
            yield f"{name} | {kind}", partial(estimates, cache(make), "auto")


def index() -> Iterator[Row]:
    def factors(arguments: Any, truth: dict[str, float], method: str, seed: int) -> Any:
        found = bo.compare(method=method, seed=seed, on_failure="flag", **arguments)
        pairs = [(found.bayes_factor(a, b), truth[a] - truth[b]) for a, b in combinations(truth, 2)]
        return np.array([(f.log - t if f.reliable else np.nan, f.se) for f, t in pairs]).T

    for title, arguments, truth in index_accuracy.studies():
        for method in ("enumerate", "gibbs"):
            yield f"{title} | `{method}`", partial(factors, arguments, truth, method)


def surfaces() -> Iterator[Row]:
    """8 x 8 cells, on axes that each span a factor of 10,000."""

    def cells(model: Any, data: Any, over: Any, truth: Any, seed: int) -> Any:
        found = bo.sweep({"model": model}, data, over, seed=seed)
        return found["log_z"].values.ravel() - truth(), found["se"].values.ravel()

    def true_cells(log_z: Any, data: Any, over: Any) -> Any:
        settings = (dict(zip(over, cell, strict=True)) for cell in product(*over.values()))
        return np.array([log_z(**data, **setting) for setting in settings])

    wide, y = np.geomspace(0.03, 300, 8), np.random.default_rng(0).normal(8, 2, 20)
    cases = {
        "coin": (coin, {"y": 13}, ("a", "b"), lambda y, a, b: stats.betabinom.logpmf(y, 20, a, b)),
        "mean and noise": (normal, {"y": y}, ("mean_scale", "rate"), normal_log_z),
        "eight schools": (
            centred,
            eight_schools(centred).data,
            ("mean_scale", "scale"),
            hierarchy_log_z,
        ),
    }
    for name, (model, data, axes, log_z) in cases.items():
        over = dict.fromkeys(axes, wide)
        truth = cache(partial(true_cells, log_z, data, over))
        yield f"{name} | `sweep`", partial(cells, model, data, over, truth)


def probabilities(sets: int) -> None:
    """Draw a model, its parameters and data from the priors, and see what `compare` says."""
    subsets, prior = [(), (0,), (0, 1)], [0.5, 0.3, 0.2]
    models = {k: partial(regression, columns=subset) for k, subset in enumerate(subsets)}
    print(
        "| method | data sets | frequency score | sharpness score | said 0-20% | 20-80% | 80-100% |"
    )
    print("|---" * 7 + "|")
    for method in ("auto", "gibbs"):
        rng = np.random.default_rng(0)
        true, found = rng.choice(3, sets, p=prior), []
        for seed, k in enumerate(true):
            x, noise = rng.normal(0, 0.5, (8, 2)), rng.gamma(2.0, 0.5) ** -0.5
            design = np.column_stack([np.ones(8), x[:, list(subsets[k])]])
            y = rng.normal(design @ rng.normal(0, 2 * noise, k + 1), noise)
            chances = dict(enumerate(prior))
            result = bo.compare(models, {"x": x, "y": y}, prior=chances, method=method, seed=seed)
            found.append([*result.probability.values()])
        said, happened = np.array(found), np.arange(3) == true[:, None]
        bands = [np.digitize(said, [0.2, 0.8]) == band for band in range(3)]
        cells = [f"{score:.1f}" for score in miscalibration(said, true)]
        cells += [f"{said[band].mean():.1%}; true {happened[band].mean():.1%}" for band in bands]
        print(f"| `{method}` | {sets} | {' | '.join(cells)} |", flush=True)


def coverage(row: Row, seeds: int) -> Coverage:
    results = map(row[1], range(seeds))
    found = list(islice(results, _PATIENCE))
    if np.isfinite([misses for misses, _ in found]).any():
        found += results
    return Coverage.of(*zip(*found, strict=True))


def main(study: str, seeds: str = "100", pattern: str = "") -> None:
    if study == "probabilities":
        return probabilities(int(seeds))
    rows = {"methods": methods, "hard": hard_posteriors, "index": index, "surfaces": surfaces}
    print("| case | method | answered | covered | real error | stated | worst / stated |")
    print("|---" * 7 + "|")
    for row in rows[study]():
        if re.search(pattern, row[0]):
            print(f"| {row[0]} | {coverage(row, int(seeds))} |", flush=True)
    return None


if __name__ == "__main__":
    main(*sys.argv[1:])
