"""The chances of each outcome of a study, and the size at which it stops."""

import math
from collections.abc import Hashable
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from bayesodds.errors import InputError
from bayesodds.numerics.weights import Floats
from bayesodds.planning.blocks import Job, Simulation
from bayesodds.planning.power import least_size
from bayesodds.planning.rules import UNDECIDED, Rule
from bayesodds.planning.study import Study

if TYPE_CHECKING:
    from xarray import Dataset

QUANTILES = (0.05, 0.25, 0.5, 0.75, 0.8, 0.9, 0.95)
MAX_RUNS = 10_000_000  # in all


class _Found(NamedTuple):
    """Chances by (truth, outcome, size). Without `runs` they are exact but for `error`."""

    chances: Floats
    error: Floats  # numerical, by (truth, 1, size or 1)
    runs: int = 0

    def se(self, chances: Floats, error: Any) -> Floats:
        return np.hypot(share_se(chances, self.runs) if self.runs else 0 * chances, error)


def share_se(share: Any, runs: Any) -> Floats:
    """One more hit and one more miss keep the error of a share of 0 or 1 from being 0."""
    shrunk = (share * runs + 1) / (runs + 2)
    return np.sqrt(shrunk * (1 - shrunk) / np.maximum(runs, 1))


def _exact(study: Study, rule: Rule, sequential: bool) -> _Found | None:
    found = []
    for truth in study.truths:
        if (one := (study.sequential if sequential else study.fixed)(truth, rule)) is None:
            return None
        found.append(one)
    errors = np.reshape([one.error for one in found], (-1, 1, 1))
    return _Found(np.stack([one.chances for one in found]), errors)


def _simulated(study: Study, rule: Rule, sequential: bool, runs: int, how: Simulation) -> _Found:
    rules = [rule] if sequential else [*map(rule.at, rule.looks)]
    jobs = [
        Job(partial(study.endings, truth, one), runs, (study.names.index(truth), one.looks[-1]))
        for one in rules  # size by size, so that all truths use what was compiled for it
        for truth in study.truths
    ]
    if runs * len(jobs) > MAX_RUNS:
        raise InputError(
            f"That is {runs * len(jobs):,} simulated studies in all; the limit is {MAX_RUNS:,}."
        )
    results = how.run(
        jobs, study.block, 3, lambda: (study.fingerprint(rule.looks), rule.looks, rule.bounds)
    )
    kinds, truths = len(study.names) + len(UNDECIDED), len(study.truths)
    counts = np.zeros((len(jobs), len(rules[0].looks), kinds))
    for table, rows in zip(counts, results, strict=True):
        np.add.at(table, (rows[:, 1].astype(int), rows[:, 0].astype(int)), 1)
    doubt = np.reshape([rows[:, 2].clip(max=1).mean() for rows in results], (-1, truths))
    by_size = counts.reshape(len(rules), truths, -1, kinds).transpose(1, 3, 0, 2)
    return _Found(by_size.reshape(truths, kinds, -1) / runs, doubt.T[:, None], runs)


def _first_to_reach(chances: Floats, level: Any, sizes: np.ndarray) -> Floats:
    """Along the last axis. Rounding in a sum of shares must not cost a look."""
    return np.where(chances >= level - 1e-12, sizes, math.inf).min(axis=-1)


def _stopping(found: _Found, looks: np.ndarray) -> dict[str, Any]:
    chance, by_look = found.chances.sum(axis=2).round(12), found.chances.sum(axis=1)
    mean, error = by_look @ looks, found.error[:, 0]
    variance = (by_look * (looks - mean[:, None]) ** 2).sum(axis=1)
    span = looks[-1] - looks[0]
    # As for a share, one more run at the far end stands for the endings that were never seen.
    noise = np.sqrt((variance + span**2 / found.runs) / found.runs) if found.runs else 0.0
    quantiles = _first_to_reach(by_look.cumsum(axis=1)[:, None], np.c_[[*QUANTILES]], looks)
    return {
        "chance": (("truth", "outcome"), chance),
        "chance_se": (("truth", "outcome"), found.se(chance, error)),
        "stopped": (("truth", "outcome", "n"), found.chances),
        "mean_n": ("truth", mean),
        "mean_n_se": ("truth", np.hypot(noise, span * error[:, 0])),
        "quantile_n": (("truth", "quantile"), quantiles),
        "quantile": [*QUANTILES],
    }


def labelled(study: Study, variables: dict[str, Any], **attributes: Any) -> Dataset:
    """Return a result, with what it needs to describe itself."""
    from xarray import Dataset

    names = [*map(str, study.names)]
    coordinates = {
        "truth": [*map(str, study.truths)],
        "generated": ("truth", [*study.truths.values()]),
        "model": names,
    }
    about = {"title": study.title, "analysis": study.analysis, "unit": study.unit}
    return Dataset(variables, coordinates, about | attributes)


def searched_sizes(study: Study, bounds: Floats, power: float) -> dict[Hashable, float] | None:
    """Return the least of all sizes with this power, unless the chances need simulation."""
    if study.fixed(next(iter(study.truths)), Rule(np.array(study.sizes[:1]), bounds)) is None:
        return None
    return {truth: least_size(study, truth, bounds, power) for truth in study.truths}


def analyse(
    study: Study,
    sizes: np.ndarray | None,
    bounds: Floats,
    sequential: bool,
    power: float | None,
    runs: int,
    how: Simulation,
) -> Dataset:
    least = None if power is None or sequential else searched_sizes(study, bounds, power)
    if sizes is None:
        if least is None:
            raise InputError(
                "Give n, the sizes to try."
                + " Only a fixed size whose chances need no simulation is searched for."
                * (power is not None)
            )
        reached = [int(n) for n in least.values() if n < math.inf]
        sizes = np.unique(reached or study.sizes[1:])
    rule = Rule(sizes, bounds)
    found = _exact(study, rule, sequential) or _simulated(study, rule, sequential, runs, how)
    dims = "truth", "outcome", "n"
    variables: dict[str, Any] = {
        "outcome": [*map(str, study.names), *UNDECIDED],
        "n": sizes,
        "chance": (dims, found.chances),
        "chance_se": (dims, found.se(found.chances, found.error)),
        "bound": ("model", bounds),
    }
    if sequential:
        variables |= _stopping(found, sizes)
    about: dict[str, Any] = {"kind": "sequential" if sequential else "fixed", "runs": found.runs}
    if power is not None:
        compelling = found.chances[
            range(len(study.truths)), [*map(study.names.index, study.truths)]
        ]
        tried = _first_to_reach(compelling.cumsum(1) if sequential else compelling, power, sizes)
        variables["least_n"] = "truth", np.array([*least.values()], float) if least else tried
        about |= {"power": power, "greatest_tried": study.sizes[1] if least else int(sizes[-1])}
    return labelled(study, variables, **about, seed=how.seed)
