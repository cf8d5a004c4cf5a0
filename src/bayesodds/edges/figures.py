"""The figures of a run folder."""

import math
from collections.abc import Callable, Iterator
from functools import partial
from itertools import islice, zip_longest
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from bayesodds.comparison.result import Comparison
from bayesodds.comparison.summary import Averaged
from bayesodds.edges import plots
from bayesodds.edges.style import COLOURS, GREY, label
from bayesodds.numerics.printing import from_log
from bayesodds.sensitivity.robustness import Bounds

_MOST_PANELS, _COLUMNS = 12, 3
_MOST_MODELS = 40


def draw_comparison(comparison: Comparison) -> Figure:
    """Draw model probabilities beside log Bayes factors, with 95% error bars."""
    names = comparison.ranked[:_MOST_MODELS]
    rows = np.arange(len(names))
    figure = Figure(figsize=(9, 1.9 + 0.5 * len(names)), layout="constrained")
    left, right = figure.subplots(1, 2, sharey=True)

    left.barh(
        rows - 0.2, [comparison.prior[name] for name in names], 0.36, color=GREY, label="prior"
    )
    errors = np.nan_to_num([1.96 * comparison.probability_se[name] for name in names], posinf=0)
    left.barh(
        rows + 0.2,
        [comparison.probability[name] for name in names],
        0.36,
        xerr=errors,
        color=COLOURS[0],
        label="posterior",
    )
    left.set(xlim=(0, 1), xlabel="model probability", ylim=(len(names) - 0.4, -0.6))
    left.set_yticks(rows, [label(name) for name in names], parse_math=False)

    for row, name in enumerate(names):
        factor = comparison.bayes_factor(name, comparison.best)
        shown = factor.log if math.isfinite(factor.log) else 0.0
        if math.isfinite(factor.log) and math.isfinite(factor.se):
            right.errorbar(shown, row, xerr=1.96 * factor.se, fmt="o", color=COLOURS[0])
        right.annotate(
            f"BF {from_log(factor.log)}",
            (shown, row),
            (0, 7),
            textcoords="offset points",
            ha="center",
        )
    right.axvspan(
        -math.log(3), math.log(3), color=GREY, alpha=0.3, linewidth=0, label="BF from 1/3 to 3"
    )
    right.margins(x=0.18)
    right.set_xlabel("log Bayes factor against the best")
    figure.legend(
        loc="outside upper center",
        ncols=3,
        frameon=False,
        title="PRIOR ONLY: the likelihood was left out"
        if comparison.prior_only
        else None
        if comparison.reliable
        else "UNRELIABLE",
    )
    return figure


def _panels(draws: list[Callable[..., Any]], wide: bool = False) -> Figure:
    """Lay out one panel for each function of `ax`."""
    shown = draws[:_MOST_PANELS]
    columns = min(len(shown), _COLUMNS)
    rows = math.ceil(len(shown) / columns)
    scale = 1.4 if wide else 1.0
    figure = Figure(
        figsize=(1 + 4.2 * scale * columns, 0.3 + 3.1 * scale * rows), layout="constrained"
    )
    for number, draw in enumerate(shown, start=1):
        draw(ax=figure.add_subplot(rows, columns, number))
    if shown != draws:
        figure.suptitle(f"The first {len(shown)} only")
    return figure


def _entries(draws: dict[str, np.ndarray]) -> Iterator[tuple[str, tuple[int, ...]]]:
    """Yield a site and an entry for each of the first few numbers, small sites first."""
    for site in sorted(draws, key=lambda site: draws[site][0, 0].size):
        for entry in islice(np.ndindex(draws[site].shape[2:]), _MOST_PANELS + 1):
            yield site, entry


def draw_samples(comparison: Comparison) -> Iterator[tuple[str, Figure]]:
    """Yield the figures of the index, the parameters and their pseudo-priors, with file stems."""
    results = {name: comparison.evidence[name] for name in comparison.ranked}
    sizes = {site: v[0, 0].size for result in results.values() for site, v in result.draws.items()}
    every = dict.fromkeys(pair for result in results.values() for pair in _entries(result.draws))
    sites = sorted(every, key=lambda pair: sizes[pair[0]])
    by_model = [
        [
            partial(plots.pseudo_prior, comparison, name, site, entry=entry)
            for site, entry in _entries(r.inactive_draws)
        ]
        for name, r in results.items()
    ]
    index = (plots.index_trace, plots.index_autocorrelation) if comparison.index else ()
    figures: dict[str, list[Callable[..., Any]]] = {
        "index": [partial(plot, comparison) for plot in index],
        "parameters": [partial(plots.by_model, comparison, s, entry=entry) for s, entry in sites],
        "pseudo_priors": [draw for turn in zip_longest(*by_model) for draw in turn if draw],
    }
    for stem, draws in figures.items():
        if draws:
            yield stem, _panels(draws)


def draw_averaged(quantity: Averaged) -> Figure:
    entries = islice(np.ndindex(np.shape(quantity.mean)), _MOST_PANELS + 1)
    return _panels([partial(plots.averaged, quantity, entry=e) for e in entries])


def draw_surface(surface: Any) -> Figure:
    """Draw a panel for each rival. Axes past the first two are held at their middle values."""
    name = next(key for key in ("log_bf_mean", "log_bf", "log_z") if key in surface)
    name = "log_bf" if surface[name].ndim == 1 else name
    leading, *axes = surface[name].dims
    varying = [axis for axis in axes if surface.sizes[axis] > 1] or axes
    part = surface.isel({axis: surface.sizes[axis] // 2 for axis in varying[2:]})
    if len(varying) == 1:
        return _panels([partial(plots.surface, part)], wide=True)
    rivals = part[leading].values[: _MOST_PANELS + 1]
    return _panels([partial(plots.surface, part, against=rival) for rival in rivals], wide=True)


def draw_bounds(bounds: Bounds) -> Figure:
    if len(bounds.least.at) > 2:
        return draw_surface(bounds.surface)
    return _panels([partial(plots.surface, bounds)], wide=True)
