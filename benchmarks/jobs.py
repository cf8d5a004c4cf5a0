"""Jobs of any size, for growth.py and gpu.py. Each gives log Z and its errors."""

from collections.abc import Callable
from functools import partial
from itertools import combinations, islice
from typing import Any

import design
import numpy as np
import numpyro.distributions as dist
import structured
from many import logistic_study
from numpyro import sample
from problems import centred, eight_schools, noncentred, regression, simulated_groups

import bayesodds as bo

Job = Callable[..., tuple[Any, Any]]  # takes `seed` and `device`


def _reading(call: Callable[..., Any]) -> Job:
    def job(**options: Any) -> tuple[Any, Any]:
        found = call(**options)
        if isinstance(found, bo.Comparison):
            return tuple(np.transpose([(e.log_z, e.se) for e in found.evidence.values()]))
        return np.asarray(found.log_z), np.asarray(found.se)

    return job


def _axis(low: float, high: float, cells: int) -> np.ndarray:
    return np.geomspace(low, high, round(cells**0.5))


def closed_surface(cells: int) -> Job:
    data, axis = {"successes": 65, "trials": 100}, _axis(0.01, 100, cells)
    return _reading(
        partial(bo.sweep, {"m": bo.families.BetaBernoulli()}, data, {"a": axis, "b": axis})
    )


def reweighted_surface(cells: int) -> Job:
    schools, axis = eight_schools(noncentred), _axis(0.5, 50, cells)
    over = {"scale": axis, "mean_scale": axis}
    return _reading(partial(bo.sweep, {"m": schools.model}, schools.data, over))


def hierarchy(groups: int, rows: int, method: str = "auto") -> Job:
    problem = simulated_groups(centred, groups, rows)
    return _reading(partial(bo.evidence, problem.model, problem.data, method=method))


def data_sets(count: int, rows: int) -> Job:
    return _reading(logistic_study(count, rows).together)


def _crossed(subject: Any, item: Any, x: Any, y: Any, counts: tuple[int, int]) -> None:
    mean = sample("a", dist.Normal(0, 2)) + sample("b", dist.Normal(0, 0.5)) * x
    for name, labels, count in zip(("subject", "item"), (subject, item), counts, strict=True):
        sd = sample(f"sd_{name}", dist.HalfNormal(1))
        mean += sample(name, dist.Normal(0, sd).expand([count]))[labels]
    sample("y", dist.Normal(mean, sample("sigma", dist.HalfNormal(1))), obs=y)


def crossed_effects(rows: int) -> Job:
    """A subject has about 25 rows, and an item about 75."""
    rng, counts = np.random.default_rng(0), (max(rows // 25, 30), max(rows // 75, 10))
    (subject, item), x = (rng.integers(count, size=rows) for count in counts), rng.normal(size=rows)
    y = rng.normal(0, 0.4, counts[0])[subject] + rng.normal(
        0.1 * x + rng.normal(0, 0.5, counts[1])[item]
    )
    data = {"subject": subject, "item": item, "x": x, "y": y}
    return _reading(partial(bo.evidence, partial(_crossed, counts=counts), data))


def binomial_groups(count: int) -> Job:
    rng = np.random.default_rng(8)
    y = rng.binomial(10, 1 / (1 + np.exp(rng.normal(0.5, 1, count))))
    return _reading(partial(bo.evidence, structured.proportions, {"y": y}))


def counts_in_time(length: int) -> Job:
    y = structured.simulated_counts(length, 1, 0.9, 0.2)[:, 0]
    return _reading(partial(bo.evidence, structured.recursion, {"y": y}))


def design_analysis(runs: int) -> Job:
    """It gives the chances of each outcome, for two mixed models and 40 subjects."""
    models = {"effect": design.slopes, "null": partial(design.slopes, effect=False)}

    def job(**options: Any) -> tuple[Any, Any]:
        plan = bo.design(models, 40, data=design.layout, runs=runs, **options)
        return plan["chance"].values, plan["chance_se"].values

    return job


def regressions(count: int) -> Job:
    """Each has another three of eight predictors."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=(100, 8))
    chosen = islice(combinations(range(8), 3), count)
    models = {columns: partial(regression, columns=columns) for columns in chosen}
    return _reading(partial(bo.compare, models, {"x": x, "y": rng.normal(x[:, 0])}))
