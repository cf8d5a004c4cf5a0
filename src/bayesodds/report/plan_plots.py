"""Plots of a design analysis and of a calibration."""

from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.axes import Axes

from bayesodds.errors import InputError, suggest
from bayesodds.report.style import COLOURS, axes_for, label, legend, styles_for

if TYPE_CHECKING:
    from xarray import Dataset

_UNDECIDED = {"inconclusive": "#999999", "refused": "#000000"}
_MOST_BARS = 60


def _check(plan: Any, *kinds: str) -> None:
    if getattr(plan, "attrs", {}).get("kind") not in kinds:
        wanted = "calibration" if "calibration" in kinds else "design"
        raise InputError(f"This plot takes a result of {wanted}.")


def _stopping(ax: Axes, own: Dataset, styles: dict[str, Any]) -> list[Any]:
    looks, stopped = own["n"].values, own["stopped"].sel(outcome=[*styles]).values
    starts = np.arange(0, len(looks), -(-len(looks) // _MOST_BARS))
    widths = np.diff(looks[starts], append=2 * looks[-1] - looks[max(len(looks) - 2, 0)]).clip(1)
    heights = np.add.reduceat(stopped, starts, axis=1)
    ax.set(ylabel="chance of stopping", ylim=(0, 1.05 * heights.sum(axis=0).max()))
    bottoms = heights.cumsum(axis=0) - heights
    return [
        ax.bar(looks[starts], height, widths, bottom, align="edge", color=style["color"])
        for height, bottom, style in zip(heights, bottoms, styles.values(), strict=True)
    ]


def _by_size(ax: Axes, own: Dataset, styles: dict[str, Any]) -> list[Any]:
    sizes, handles = own["n"].values, []
    few = len(sizes) <= 20
    for outcome, style in styles.items():
        chance, error = (own[key].sel(outcome=outcome).values for key in ("chance", "chance_se"))
        handles += ax.plot(sizes, chance, marker="o" if few else "", markersize=4, **style)
        ax.vlines(sizes, chance - 1.96 * error, chance + 1.96 * error, style["color"], linewidth=1)
    if "power" in own.attrs:
        ax.axhline(own.power, color="black", linewidth=0.6)
    if len(sizes) <= 3:
        ax.set_xticks(sizes)
    ax.set(ylabel="chance", ylim=(-0.02, 1.02))
    return handles


def design(plan: Dataset, truth: Any = None, ax: Axes | None = None) -> Axes:
    """Plot each outcome's chance by size, or a sequential design's stopping size.

    By default it is for the first `truth`.
    """
    _check(plan, "fixed", "sequential")
    truths = plan["truth"].values.tolist()
    truth = truths[0] if truth is None else str(truth)
    if truth not in truths:
        raise InputError(f"The design has no truth {truth!r}. {suggest(truth, truths)}")
    own, ax = plan.sel(truth=truth), axes_for(ax)
    styles: dict[Any, Any] = styles_for(plan["model"].values.tolist())
    names = [f"for {label(name)}" for name in styles]
    shown = [*_UNDECIDED][: 1 + bool(own["chance"].sel(outcome="refused").any())]
    styles |= {name: {"color": _UNDECIDED[name]} for name in shown}
    handles = (_by_size if plan.kind == "fixed" else _stopping)(ax, own, styles)
    legend(ax, handles, [*names, *shown])
    ax.set_xlabel(f"n {plan.unit}")
    ax.set_title(f"if {label(truth)} is true", fontsize="medium", parse_math=False)
    return ax


def reliability(calibration: Dataset, ax: Axes | None = None) -> Axes:
    """Plot how often each model was the true one, against its posterior probability.

    The bars on the diagonal hold about 95% of the points if the probabilities are calibrated.
    """
    _check(calibration, "calibration")
    ax, names = axes_for(ax), calibration["model"].values.tolist()
    names = names[:1] if len(names) == 2 else names  # the second would mirror the first
    ax.plot([0, 1], [0, 1], color="black", linewidth=0.6)
    handles = []
    for name, style in styles_for(names).items():
        own = calibration.sel(model=name)
        x, y, error = (own[key].values for key in ("predicted", "frequency", "frequency_se"))
        ax.vlines(x, x - 1.96 * error, x + 1.96 * error, style["color"], linewidth=5, alpha=0.3)
        handles += ax.plot(x, y, "o", color=style["color"])
    legend(ax, handles, map(label, names))
    ax.set(xlabel="posterior probability", ylabel="share of data sets that the model made")
    ax.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02))
    if not calibration["passed"]:
        ax.set_title("NOT CALIBRATED", loc="left", color=COLOURS[1], fontsize="medium")
    return ax
