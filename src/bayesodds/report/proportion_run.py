"""A test of proportions as a run: its draws, its curves, and the figure of those."""

from collections.abc import Hashable
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from bayesodds.comparison.result import Comparison
from bayesodds.estimators.result import DRAWS, Evidence
from bayesodds.frontends.family import Family
from bayesodds.io.runs.run import Run
from bayesodds.io.runs.surface_summary import summarise
from bayesodds.numerics.weights import Floats
from bayesodds.report.proportion import Proportion
from bayesodds.sensitivity.axes import Axis
from bayesodds.sensitivity.dataset import Part, Surface, to_dataset
from bayesodds.sensitivity.store import Store

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from xarray import Dataset

_MOST_GROUPS = 40  # that get draws
_ORDERED_TRIES = 500 * DRAWS
Draws = dict[str, Floats]


def _surface(test: Proportion, axis: str, values: Floats, log_z: Floats) -> "Dataset":
    parts = dict[Hashable, list[Part]]()
    for name, row in zip(test.log_z, log_z, strict=True):
        (store := Store(row.shape, 1, None)).write(0, row[:, None])
        parts[name] = [Part((axis,), store)]
    return to_dataset(Surface([Axis(axis, values)], parts, dict.fromkeys(parts, 0.5)))


def _surfaces(test: Proportion, sequential: bool) -> dict[str, "Dataset"]:
    surfaces = {"sweep": _surface(test, "prior concentration", *test.robustness())}
    if sequential and len(test.data.trials) > 1:  # a single row has no order
        surfaces["sequential"] = _surface(test, "trials so far", *test.sequence())
    return surfaces


def _draws(test: Proportion, seen: bool, rng: np.random.Generator) -> tuple[Draws, Draws]:
    """Return the rates under the alternative and the null, after the data or before them."""

    def rate(family: Family, successes: int, trials: int, count: int = DRAWS) -> Floats:
        counts = {"successes": successes * seen, "trials": trials * seen}
        return family.posterior_draws(counts, count, rng)["theta"]

    groups, totals = test.by_group(), (test.data.successes.sum(), test.data.trials.sum())
    if not test.data.groups:
        return {"rate": rate(test.prior, *totals)}, {"rate": rate(test.null, *totals)}
    count = DRAWS if test.higher is None else _ORDERED_TRIES
    free = {f"rate of {g}": rate(test.prior, z, n, count) for g, z, n in groups[:_MOST_GROUPS]}
    if test.higher is not None:
        kept = np.flatnonzero(np.greater(*[*free.values()][:: -1 if test.higher else 1]))[:DRAWS]
        # If the data all but rule the order out, too few draws have it.
        free = {site: draws[kept] for site, draws in free.items() if len(kept) == DRAWS}
    return free, {"rate": rate(test.prior, *totals)}


def _definitions(test: Proportion) -> list[str]:
    shared = f"rate ~ {test.prior_text}"
    if not test.data.groups:
        return [shared, f"rate = {test.null.theta:g}"]
    ordered = ", given that they are in this order" * (test.higher is not None)
    return [f"each group's {shared}{ordered}", f"every group has the same {shared}"]


def as_run(test: Proportion, about: dict[str, Any], sequential: bool) -> Run:
    rng, names = np.random.default_rng(0), list[Hashable](test.log_z)
    priors, posteriors = (
        dict(zip(names, _draws(test, s, rng), strict=True)) for s in (False, True)
    )
    evidence = {
        name: Evidence(log_z, 0.0, "exact", draws={k: v[None] for k, v in posteriors[name].items()})
        for name, log_z in zip(names, test.log_z.values(), strict=True)
    }
    run = Run(Comparison(evidence, dict.fromkeys(names, 0.5), priors=priors))
    run.surfaces = _surfaces(test, sequential)
    run.summaries = {name: summarise(surface) for name, surface in run.surfaces.items()}
    run.definitions = {n: {"source": t} for n, t in zip(names, _definitions(test), strict=True)}
    run.record = about | {
        "data": test.data.summary or None,
        "arguments": {g: f"{z:,} successes in {n:,} trials" for g, z, n in test.by_group()},
        "proportion": test.record(),
    }
    return run


def draw_curves(test: Proportion, sequential: bool) -> "Figure":
    from bayesodds.report import plots
    from bayesodds.report.figures import panels
    from bayesodds.report.style import COLOURS

    surfaces = _surfaces(test, sequential).values()
    figure = panels([partial(plots.surface, surface) for surface in surfaces], size=(5.5, 4))
    for ax, title in zip(figure.axes, ("Robustness, at the same mean", "Sequence"), strict=False):
        ax.set_title(title)
    used = test.prior.a + test.prior.b, test.factor.log
    figure.axes[0].plot(*used, "o", color=COLOURS[1], label="the prior used")
    figure.axes[0].legend(frameon=False)
    return figure
