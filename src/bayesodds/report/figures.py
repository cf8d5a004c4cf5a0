"""The figures of a run folder."""

import io
import math
import warnings
from collections.abc import Callable, Hashable, Iterable, Mapping
from functools import partial
from itertools import islice, zip_longest
from typing import Any

import matplotlib
import numpy as np
from matplotlib.figure import Figure

from bayesodds.comparison.result import Comparison
from bayesodds.comparison.summary import Averaged, entries
from bayesodds.report import plots
from bayesodds.sensitivity.robustness import Bounds

_MOST_PANELS = 12
_WIDE = (6.0, 4.4)  # inches
Panel = Callable[..., Any]


def images(figure: Figure, formats: Iterable[str]) -> dict[str, bytes]:
    """Return the figure as files. An SVG keeps its text as text, in any script."""
    drawn = {}
    with matplotlib.rc_context({"svg.fonttype": "none"}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        for suffix in formats:
            figure.savefig(stream := io.BytesIO(), format=suffix, dpi=150)
            figure.set_layout_engine(None)  # it is laid out now
            drawn[suffix] = stream.getvalue()
    return drawn


def panels(draws: Iterable[Panel], size: tuple[float, float] = (4.0, 3.0)) -> Figure:
    """Lay out one panel of this size for each function of `ax`."""
    every = list(islice(draws, _MOST_PANELS + 1))
    shown = every[:_MOST_PANELS]
    rows = math.ceil(len(shown) / (12.5 // size[0]))
    columns = math.ceil(len(shown) / rows)
    figure = Figure(figsize=(0.5 + size[0] * columns, 0.2 + size[1] * rows), layout="constrained")
    for number, draw in enumerate(shown, start=1):
        draw(ax=figure.add_subplot(rows, columns, number))
    if shown != every:
        figure.suptitle(f"The first {len(shown)} only")
    return figure


def draw_comparison(comparison: Comparison) -> Figure:
    most = plots.MOST_MODELS if comparison.terms is None else plots.MOST_SUBSETS
    height = 1.6 + 0.5 * min(len(comparison.evidence), most)
    both = (partial(plot, comparison) for plot in (plots.probabilities, plots.factors))
    figure = panels(both, (4.5, height))
    figure.axes[1].tick_params(labelleft=False)
    if comparison.prior_only:
        figure.suptitle("PRIOR ONLY: the likelihood was left out")
    return figure


def _first_entries(draws: Mapping[str, np.ndarray]) -> list[tuple[str, tuple[int, ...]]]:
    return list(islice(entries(draws), _MOST_PANELS + 1))


def draw_model(comparison: Comparison, model: Hashable) -> Figure | None:
    varying = {
        site: draws
        for site, draws in comparison.evidence[model].draws.items()
        if (draws != draws[:1, :1]).any() and np.isfinite(draws).all()
    }
    if comparison.prior_only or not (shown := _first_entries(varying)):
        return None
    plot = partial(plots.prior_and_posterior, comparison, model)
    size = (2.9, 2.1) if len(shown) > 2 else (4.0, 2.8)
    figure = panels((partial(plot, site, entry=entry) for site, entry in shown), size)
    for ax in figure.axes:
        ax.locator_params(axis="x", nbins=4)
        if ax.get_ylabel() == "density":  # its scale says nothing, and ticks are slow to draw
            ax.set_yticks([])
    for ax in figure.axes[1:]:
        ax.get_legend().remove()  # type: ignore[union-attr]
    return figure


def draw_index(comparison: Comparison) -> Figure | None:
    both = (partial(plot, comparison) for plot in (plots.index_trace, plots.index_autocorrelation))
    return panels(both) if comparison.index else None


def draw_parameters(comparison: Comparison) -> Figure | None:
    every = [comparison.evidence[name].draws for name in comparison.ranked]
    sizes = {site: v[0, 0].size for draws in every for site, v in draws.items()}
    pairs = dict.fromkeys(pair for draws in every for pair in _first_entries(draws))
    shown = sorted(pairs, key=lambda pair: sizes[pair[0]])
    draws = (partial(plots.by_model, comparison, site, entry=entry) for site, entry in shown)
    return panels(draws) if shown else None


def draw_pseudo_priors(comparison: Comparison) -> Figure | None:
    by_model = [
        [
            partial(plots.pseudo_prior, comparison, name, site, entry=entry)
            for site, entry in _first_entries(comparison.evidence[name].inactive_draws)
        ]
        for name in comparison.ranked
    ]
    draws = [draw for turn in zip_longest(*by_model) for draw in turn if draw]
    return panels(draws) if draws else None


def draw_averaged(quantity: Averaged) -> Figure:
    places = np.ndindex(np.shape(quantity.mean))
    size = (4.0, 3.0) if np.size(quantity.mean) > 1 else (5.0, 3.2)
    return panels((partial(plots.averaged, quantity, entry=place) for place in places), size)


def draw_surface(surface: Any) -> Figure:
    """Draw a panel for each rival. Axes past the first two are held at their middle values."""
    name = next(key for key in ("log_bf_mean", "log_bf", "log_z") if key in surface)
    name = "log_bf" if surface[name].ndim == 1 else name
    leading, *axes = surface[name].dims
    varying = [axis for axis in axes if surface.sizes[axis] > 1] or axes
    part = surface.isel({axis: surface.sizes[axis] // 2 for axis in varying[2:]})
    if len(varying) == 1:
        return panels([partial(plots.surface, part)], _WIDE)
    rivals = part[leading].values[: _MOST_PANELS + 1]
    return panels([partial(plots.surface, part, against=rival) for rival in rivals], _WIDE)


def draw_bounds(bounds: Bounds) -> Figure:
    if len(bounds.least.at) > 2:
        return draw_surface(bounds.surface)
    return panels([partial(plots.surface, bounds)], _WIDE)


DRAW: dict[str, Callable[..., Figure | None]] = {
    "comparison": draw_comparison,
    "model": draw_model,
    "index": draw_index,
    "parameters": draw_parameters,
    "pseudo_priors": draw_pseudo_priors,
    "averages": draw_averaged,
    "predictions": draw_averaged,
    "surface": draw_surface,
    "bounds": draw_bounds,
}
