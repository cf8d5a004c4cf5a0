"""A test of proportions as a run: its curves, and the figure of those."""

from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

from bayesodds.comparison.about import About
from bayesodds.families.rates import DIFFERENCE
from bayesodds.io.runs.run import Run
from bayesodds.report.proportion import Proportion

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from xarray import Dataset


def _surfaces(test: Proportion, sequential: bool) -> dict[str, Dataset]:
    surfaces = {"sweep": test.robustness()}
    if sequential and len(test.data.trials) > 1:  # a single row has no order
        surfaces["sequential"] = test.sequence()
    return surfaces


def _definitions(test: Proportion) -> list[str]:
    shared = f"rate ~ {test.prior_text}"
    if not test.data.groups:
        return [shared, f"rate = {test.null.theta:g}"]
    ordered = ", given that they are in this order" * (test.higher is not None)
    return [f"each group's {shared}{ordered}", f"every group has the same {shared}"]


def as_run(test: Proportion, about: dict[str, Any], sequential: bool) -> Run:
    groups, definitions = test.data.groups, _definitions(test)
    effects = {site: f"the {site}" for site in next(iter(test.models.values())).sites}
    if len(groups) == 2:
        effects = {DIFFERENCE: "the rate of {} minus that of {}".format(*groups)} | effects
    prior = "Under the alternative {}, and under the null {}.".format(*definitions)
    said = About("Test of proportions", prior, test.descriptives(), effects)
    run = Run(replace(test.comparison, about=said))
    for name, surface in _surfaces(test, sequential).items():
        run.add_surface(name, surface)
    run.definitions = {n: {"source": t} for n, t in zip(test.models, definitions, strict=True)}
    run.record = about | {
        "data": test.data.summary or None,
        "arguments": {g: f"{z:,} successes in {n:,} trials" for g, z, n in test.by_group()},
        "proportion": test.record(),
    }
    return run


def draw_curves(test: Proportion, sequential: bool) -> Figure:
    from bayesodds.report import plots
    from bayesodds.report.figures import panels

    surfaces = _surfaces(test, sequential).values()
    figure = panels([partial(plots.surface, surface) for surface in surfaces], size=(5.5, 4))
    for ax, title in zip(figure.axes, ("Robustness, at the same mean", "Sequence"), strict=False):
        ax.set_title(title)
    return figure
