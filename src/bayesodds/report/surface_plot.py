"""A surface as curves or as a heat map."""

import math
from collections.abc import Hashable
from textwrap import fill
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import CenteredNorm

from bayesodds.errors import InputError, suggest
from bayesodds.report.style import COLOURS, GREY, axes_for, label, legend, styles_for
from bayesodds.sensitivity.axes import PRIOR_PROBABILITY, SPLITS
from bayesodds.sensitivity.box import is_logarithmic
from bayesodds.sensitivity.robustness import Bounds

if TYPE_CHECKING:
    from xarray import DataArray

_LEVELS = {
    math.log(value): text
    for value, text in ((0.1, "1/10"), (1 / 3, "1/3"), (1, "1"), (3, "3"), (10, "10"))
}
_MOST_POINTS, _MOST_CURVES = 500, 12
_LEADING = ("model", "against")
_FEW = 5  # values of a second axis that are better drawn as curves


def _scale(values: np.ndarray) -> Any:
    """Return "log" for an axis whose values are spaced more like ratios than like steps."""
    uneven = len(values) > 2 and np.median(values) < 0.35 * (values[0] + values[-1])
    return "log" if is_logarithmic(values) and uneven else "linear"


def _axis_label(coordinate: DataArray) -> str:
    of_a_model = str(coordinate.name).endswith(PRIOR_PROBABILITY)
    return label(
        coordinate.attrs.get("meaning", coordinate.name) if of_a_model else coordinate.name
    )


def _edges(values: np.ndarray) -> np.ndarray:
    """Return the borders of the cells, halfway between the values as the axis shows them."""
    left, right = values[:-1], values[1:]
    if _scale(values) == "log":
        product = left * right
        middles = np.sqrt(product)
    else:
        middles = (left + right) / 2
    return np.concatenate([values[:1], middles, values[-1:]])


def _curves(ax: Axes, values: DataArray, margins: DataArray) -> None:
    leading, axis = values.dims
    x, names = values[axis].values, values[leading].values[:_MOST_CURVES]
    dots: dict[str, Any] = (
        {"marker": "o", "markersize": 3} if len(x) <= 20 or axis == SPLITS else {}
    )
    lines = []
    for row, style in enumerate(styles_for(names).values()):
        y, margin = values.values[row], margins.values[row]
        style |= dots | ({"linestyle": "none"} if axis == SPLITS else {})
        lines += ax.plot(x, y, **style)
        if margin.any() and axis != SPLITS:
            ax.fill_between(
                x, y - margin, y + margin, color=style["color"], alpha=0.25, linewidth=0
            )
    ax.set_xscale(_scale(x))
    if ax.get_xscale() == "linear":
        ax.locator_params(axis="x", integer=x.dtype.kind == "i")
    else:  # plain numbers read better than powers of ten, and are much quicker to draw
        ax.xaxis.set_major_formatter("{x:g}")
        ax.xaxis.set_minor_formatter("")
    ax.set_xlabel(_axis_label(values[axis]), parse_math=False)
    if (chosen := values[axis].attrs.get("chosen")) is not None and x[0] <= chosen <= x[-1]:
        ax.axvline(chosen, color=COLOURS[1], linewidth=1, linestyle="--")
        place: dict[str, Any] = {
            "xycoords": ax.get_xaxis_transform(),
            "textcoords": "offset points",
        }
        ax.annotate("the prior used", (chosen, 0), (4, 5), color=COLOURS[1], size="small", **place)
    if axis == SPLITS and len(names) == 1:
        ax.axhline(values.values.mean(), color="black", linewidth=1)
    if len(names) > 1:
        legend(
            ax, lines, (label(n if leading in _LEADING else f"{leading} = {n:g}") for n in names)
        )


def _mark_levels(ax: Axes) -> None:
    low, high = ax.get_ylim()
    ax.set_ylim(min(low, -1.3), max(high, 1.3))
    for level, text in _LEVELS.items():
        if ax.get_ylim()[0] < level < ax.get_ylim()[1]:
            ax.axhline(
                level, color=GREY, linewidth=0.8, linestyle="-" if text == "1" else ":", zorder=0
            )
            if text == "1" or high - low < 30:  # or the labels would run together
                ax.text(
                    1.01,
                    level,
                    f"BF {text}",
                    transform=ax.get_yaxis_transform(),
                    va="center",
                    size="small",
                )


def _heat_map(ax: Axes, values: DataArray, title: str) -> None:
    x, y = (values[dim].values for dim in values.dims)
    heights = np.ma.masked_invalid(values.values.T)
    factors = str(values.name).startswith("log_bf")
    colours: dict[str, Any] = {"cmap": "cividis"}
    if factors:  # past a factor of 1,000 more colour says nothing
        reach = float(np.clip(np.abs(heights.filled(0)).max(), 1.2, math.log(1000)))
        colours = {"cmap": "RdBu", "norm": CenteredNorm(0, 1.15 * reach)}
    ax.set(xscale=_scale(x), yscale=_scale(y), facecolor=GREY, xlim=x[[0, -1]], ylim=y[[0, -1]])
    mesh = ax.pcolormesh(_edges(x), _edges(y), heights, rasterized=True, **colours)
    bar = ax.figure.colorbar(mesh, ax=ax, extend="both" if factors else "neither")
    bar.set_label(title, parse_math=False)
    crossed = [
        level
        for level in _LEVELS
        if factors and heights.count() and heights.min() < level < heights.max()
    ]
    if crossed:
        lines = ax.contour(
            x, y, heights, crossed, colors="black", linewidths=0.8, linestyles="solid"
        )
        ax.clabel(lines, fmt=_LEVELS, fontsize="small")
    ax.set_xlabel(_axis_label(values[values.dims[0]]), parse_math=False)
    ax.set_ylabel(_axis_label(values[values.dims[1]]), parse_math=False)


def surface(surface: Any, ax: Axes | None = None, against: Hashable = None) -> Axes:
    """Plot the first model's log Bayes factor over one or two axes. Select among any others first.

    `against` picks a rival. With one model the plot is of log Z, and over prior probabilities it
    is of the posterior ones.
    """
    ends = (surface.least, surface.greatest) if isinstance(surface, Bounds) else ()
    surface = surface.surface if ends else surface
    if "model" not in getattr(surface, "dims", ()) or "log_z" not in getattr(
        surface, "data_vars", ()
    ):
        raise InputError("Plot a whole surface, with all its models. Pick a rival with against.")
    name, error = ("log_bf", "log_bf_se") if "log_bf" in surface else ("log_z", "se")
    # Splits have no order, so beside another axis only their mean and spread make a picture.
    if averaged := "log_bf_mean" in surface and surface["log_bf_mean"][0].size > 1:
        name, error = "log_bf_mean", "log_bf_sd"
    elif any(str(dim).endswith(PRIOR_PROBABILITY) and n > 1 for dim, n in surface.sizes.items()):
        name, error = "probability", "probability_se"
    leading, *axes = surface[name].dims
    if leading not in _LEADING:
        raise InputError("Keep the against dimension. Pick a rival with against.")
    varying = [axis for axis in axes if surface.sizes[axis] > 1] or axes[:1]
    if len(varying) not in (1, 2):
        raise InputError(f"A plot shows 1 or 2 axes, not {varying}. Select with surface.sel(...).")
    names = surface[leading].values.tolist()
    if against is not None and against not in names:
        raise InputError(f"There is no rival {against!r}. {suggest(against, names)}")
    thinned = {
        a: slice(None, None, surface.sizes[a] // _MOST_POINTS + 1) if a in varying else 0
        for a in axes
    }
    part = surface[[name, error]].isel(thinned).compute().sortby(varying)
    if against is not None or len(varying) == 2:
        part = part.sel({leading: [names[0] if against is None else against]})
    shown = label(part[leading].values[0]) if part.sizes[leading] == 1 else "each"
    pair = f"{label(surface['model'].values[0])} against {shown}"
    title = {
        "log_bf": f"log Bayes factor, {pair}",
        "log_bf_mean": f"mean log Bayes factor, {pair}",
        "log_z": f"log Z of {shown}",
        "probability": f"posterior probability of {shown}",
    }[name]
    title = fill(title, 54)
    ax = axes_for(ax)
    values, margins = part[name], part[error] * (1.0 if averaged else 1.96)
    by_size = sorted(varying, key=part.sizes.__getitem__)
    if len(varying) == 2 and part.sizes[by_size[0]] > _FEW:
        _heat_map(ax, values[0], title)
        places = [[end.at[str(axis)] for axis in varying] for end in ends]
    else:
        if len(varying) == 2:
            values, margins = (array[0].transpose(*by_size) for array in (values, margins))
        _curves(ax, values, margins)
        ax.set_ylabel(title, parse_math=False)
        if name.startswith("log_bf"):
            _mark_levels(ax)
        places = [[end.at[str(by_size[-1])], end.factor.log] for end in ends]
    for (x, y), marker in zip(places, "v^", strict=False):
        ax.plot(x, y, marker, color="black", markeredgecolor="white", markersize=10, clip_on=False)
    notes = [f"{label(key)} = {at.item():g}" for key, at in part.coords.items() if at.ndim == 0]
    notes += [surface.attrs["training"]] if "training" in surface.attrs else []
    notes += ["band: one sd over the splits"] * (averaged and bool(ax.lines))
    notes += ["blank cells are unreliable"] * bool(part[name].isnull().any())
    ax.set_title(fill(", ".join(notes), 60), parse_math=False, fontsize="medium")
    return ax
