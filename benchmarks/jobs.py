"""Jobs of any size, for growth.py and gpu.py. Each gives log Z and its errors."""

from collections.abc import Callable
from functools import partial
from itertools import combinations, islice
from typing import Any

import numpy as np
from many import logistic_study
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


def regressions(count: int) -> Job:
    """Each has another three of eight predictors."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=(100, 8))
    chosen = islice(combinations(range(8), 3), count)
    models = {columns: partial(regression, columns=columns) for columns in chosen}
    return _reading(partial(bo.compare, models, {"x": x, "y": rng.normal(x[:, 0])}))
