"""A plan's result as tables, and as a paragraph for a preregistration."""

import math
from typing import TYPE_CHECKING, Any

import numpy as np

from bayesodds import __version__
from bayesodds.comparison.table import Table
from bayesodds.numerics.printing import with_error

if TYPE_CHECKING:
    from xarray import Dataset

_MOST_ROWS = 25  # sizes in a table


def _with_error(value: Any, error: Any) -> str:
    if value == 0:  # in a simulation, that it never happened is no estimate with two digits
        return "0"
    return f"{float(value):.4f}" if error < 1e-4 else with_error(float(value), float(error))


def _percent(chance: Any) -> str:
    if 0 < chance < 0.0005 or 0.9995 <= chance < 1:
        return "under 0.1%" if chance < 0.5 else "over 99.9%"
    if chance in (0, 1):
        return f"{float(chance):.0%}"
    return f"{float(chance):.1%}"


def _listed(parts: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(parts[:-1]), *parts[-1:]]))


def _size(plan: Dataset, n: Any) -> str:
    return f"n = {int(n):,} {plan.unit}".rstrip()


def _by_truth(plan: Dataset) -> list[tuple[str, Dataset]]:
    return [(str(name), plan.sel(truth=name)) for name in plan["truth"].values]


def _schedule(plan: Dataset) -> str:
    sizes = plan["n"].values
    if plan.kind == "fixed" and len(sizes) > 1:
        return f"We considered fixed sizes from n = {sizes[0]:,} to {_size(plan, sizes[-1])}."
    if len(sizes) == 1:
        return f"We will collect {_size(plan, sizes[0])}, and then compute the Bayes factor."
    steps = np.diff(sizes)
    even = len({*steps[:-1]}) <= 1 and steps[-1] <= steps[0]
    then = f"in steps of {steps[0]:,}" if even else f"at {len(steps):,} further looks"
    return (
        f"We will compute the Bayes factor first at {_size(plan, sizes[0])}, and then {then}. We "
        f"will stop at the first compelling evidence, or else at {_size(plan, sizes[-1])}."
    )


def _bounds(plan: Dataset) -> str:
    pairs = zip(plan["model"].values, plan["bound"].values, strict=True)
    passes = [f"{bound:g} for {name}" for name, bound in pairs if bound < math.inf]
    against = " against every other model" * (plan.sizes["model"] > 2)
    if not passes:
        return "No Bayes factor counts as compelling."
    return f"Evidence is compelling if the Bayes factor{against} exceeds {' or '.join(passes)}."


def _prospects(plan: Dataset, truth: str, own: Dataset) -> str:
    least, lead = float(own.get("least_n", math.nan)), ""
    chances = own["chance"]
    if plan.kind == "fixed":
        sizes = plan["n"].values
        n = least if least in sizes else sizes[-1]
        chances, lead = chances.sel(n=int(n)), f"with {_size(plan, n)}, " * (len(sizes) > 1)
    chance = dict(zip(plan["outcome"].values.tolist(), chances.values, strict=True))
    misleading = sum(chance[name] for name in plan["model"].values if name != truth)
    parts = [
        f"the chance of compelling evidence for {truth} is {_percent(chance[truth])}",
        f"that of inconclusive evidence {_percent(chance['inconclusive'])}",
        f"that of misleading evidence {_percent(misleading)}",
    ]
    if chance["refused"]:
        parts.append(f"that of no reliable Bayes factor {_percent(chance['refused'])}")
    text = f"If {truth} is true ({own['generated'].item()}), then {lead}{_listed(parts)}."
    if plan.kind == "sequential":
        median, most = own["quantile_n"].sel(quantile=[0.5, 0.8]).values
        text += f" The final n has mean {own['mean_n'].item():,.1f} and median {median:,.0f}, and"
        text += f" is at most {most:,.0f} in 80% of studies."
    if least < math.inf:
        tried = " of those tried" * bool(plan.runs and plan.kind == "fixed")
        text += f" The least size{tried} at which compelling evidence has a chance of"
        text += f" {100 * plan.power:g}% is {_size(plan, least)}."
    elif least == math.inf:
        text += f" No size that was tried, up to {plan.greatest_tried:,}, gives compelling evidence"
        text += f" a chance of {100 * plan.power:g}%."
    return text


def _design_summary(plan: Dataset) -> list[str]:
    method = f"These chances were computed without simulation by bayesodds {__version__}."
    if plan.runs:
        method = (
            f"These figures come from {plan.runs:,} simulated studies for each truth (bayesodds "
            f"{__version__}, seed {plan.seed}), with standard errors of up to "
            f"{100 * plan['chance_se'].max().item():.2g} percentage points."
        )
    prospects = (_prospects(plan, *pair) for pair in _by_truth(plan))
    return [_schedule(plan), _bounds(plan), *prospects, method]


def _calibration_summary(plan: Dataset) -> list[str]:
    size = f" of {_size(plan, plan.n)}" * bool(plan.n)
    sources = [f"under {name}, {own['generated'].item()}" for name, own in _by_truth(plan)]
    verdict = "passed: the posterior model probabilities are consistent with"
    verdict = verdict if plan["passed"] else "FAILED: the posterior model probabilities depart from"
    recovered = [
        f"{_percent(own['recovery'].sel(chosen=name).item())} of those from {name}"
        for name, own in _by_truth(plan)
        if own["simulated"]
    ]
    refused = plan["refused"].item()
    return [
        f"We simulated {plan.runs:,} data sets{size} (bayesodds {__version__}, seed {plan.seed}):",
        f"{'; '.join(sources)}.",
        f"Calibration {verdict} how often each model made the data",
        f"(Monte Carlo p = {plan['p_value'].item():.2g}).",
        f"The true model had the largest evidence in {_listed(recovered)}.",
        f"{refused:,} data sets were refused, and are not in the test." * bool(refused),
    ]


def with_summary(plan: Dataset) -> Dataset:
    sentences = _calibration_summary if plan.kind == "calibration" else _design_summary
    parts = [f"{plan.title}.", plan.analysis, *sentences(plan)]
    return plan.assign_attrs(summary=" ".join(filter(None, parts)))


def _cells(own: Dataset, name: str, **place: Any) -> list[str]:
    pairs = zip(*(own[key].sel(place).values for key in (name, f"{name}_se")), strict=True)
    return [_with_error(*pair) for pair in pairs]


def table(plan: Dataset) -> Table:
    """Return the chances of each outcome, or the model-recovery matrix."""
    models = [*map(str, plan["model"].values)]
    rows: list[tuple[str, ...]]
    if plan.kind == "calibration":
        rows = [
            (name, f"{own['simulated'].item():,}", *_cells(own, "recovery"))
            for name, own in _by_truth(plan)
        ]
        return Table(("truth", "data sets", *(f"{m} best" for m in models), "refused"), rows, [])
    outcomes = *(f"for {name}" for name in models), "inconclusive", "refused"
    if plan.kind == "sequential":
        rows = [
            (name, *_cells(own, "chance"), _with_error(own["mean_n"], own["mean_n_se"]))
            for name, own in _by_truth(plan)
        ]
        return Table(("truth", *outcomes, "mean n"), rows, [])
    sizes = plan["n"].values
    shown = sizes[np.unique(np.linspace(0, len(sizes) - 1, _MOST_ROWS).round().astype(int))]
    rows = [
        (name, f"{n:,}", *_cells(own, "chance", n=n))
        for name, own in _by_truth(plan)
        for n in shown
    ]
    notes = [f"{len(shown)} of the {len(sizes):,} sizes."] * (len(shown) < len(sizes))
    return Table(("truth", "n", *outcomes), rows, notes)


def printed(plan: Dataset) -> str:
    return f"{table(plan).text()}\n\n{plan.summary}"
