"""The public plots. Each takes matplotlib axes, or makes them, and returns them."""

import math
from collections.abc import Hashable
from contextlib import suppress
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from bayesodds.comparison.product_space.index_chain import IndexChain
from bayesodds.comparison.result import Comparison
from bayesodds.comparison.summary import Averaged, Summary, flat_draws, mixed_density
from bayesodds.errors import InputError, NotApplicableError, suggest
from bayesodds.inference.diagnostics import array_statistics
from bayesodds.report.exact_priors import exact_prior
from bayesodds.report.plan_plots import design, reliability
from bayesodds.report.style import (
    COLOURS,
    GREY,
    axes_for,
    entry_label,
    label,
    legend,
    mark_if_unreliable,
    styles_for,
)
from bayesodds.report.surface_plot import surface

__all__ = [
    "averaged",
    "by_model",
    "design",
    "factors",
    "index_autocorrelation",
    "index_trace",
    "prior_and_posterior",
    "probabilities",
    "pseudo_prior",
    "reliability",
    "surface",
]

MOST_MODELS, MOST_SUBSETS = 40, 10
_MOST_CURVES = 6
_TRACE_LENGTH = 300
_HUGE = 1e100
_LEAST_MASS = 1e-3
Entry = int | tuple[int, ...]


def _place(entry: Entry) -> tuple[int, ...]:
    return tuple(map(int, np.ravel(entry)))


def _is_count(parts: list[tuple[float, np.ndarray]]) -> bool:
    return all(draws.dtype.kind in "biu" for _, draws in parts)


def _column(draws: np.ndarray, site: str, entry: tuple[int, ...]) -> np.ndarray:
    shape = draws.shape[1:]
    if len(entry) != len(shape) or any(not 0 <= i < n for i, n in zip(entry, shape, strict=True)):
        raise InputError(f"{site!r} has shape {shape}, so entry cannot be {entry}.")
    return np.moveaxis(draws, 0, -1)[entry]


def _curve(ax: Axes, parts: list[tuple[float, np.ndarray]], **style: Any) -> Line2D:
    """Draw a density, the masses of whole numbers, or a point mass as an upright line."""
    if _is_count(parts):
        style.update(marker="o", linestyle="none")
        ax.locator_params(axis="x", integer=True)
        values, places = np.unique(np.concatenate([d * 1 for _, d in parts]), return_inverse=True)
        weights = np.concatenate([np.full(len(d), w / len(d)) for w, d in parts])
        return ax.plot(values, np.bincount(places, weights), **style)[0]
    if (curve := mixed_density([(w, draws * 1.0) for w, draws in parts])) is None:
        return ax.axvline(float(np.median(max(parts, key=lambda part: part[0])[1])), **style)
    return ax.plot(*curve, **style)[0]


def _finish(ax: Axes, site: str, entry: tuple[int, ...], stage: str, reliable: bool) -> Axes:
    height = f"{stage} {'probability' if ax.lines[0].get_marker() == 'o' else 'density'}".strip()
    ax.set_xlabel(entry_label(site, entry), parse_math=False)
    ax.set(ylabel=height, ylim=(0, 1.25 * ax.get_ylim()[1]))  # room for the legend
    return mark_if_unreliable(ax, reliable)


def _model_rows(comparison: Comparison, ax: Axes) -> list[Hashable]:
    names = comparison.leading(MOST_MODELS if comparison.terms is None else MOST_SUBSETS)
    ax.set_yticks(range(len(names)), [label(name) for name in names], parse_math=False)
    ax.set_ylim(len(names) - 0.4, -0.6)
    mark_if_unreliable(ax, comparison.reliable)
    return names


def probabilities(comparison: Comparison, ax: Axes | None = None) -> Axes:
    """Plot the prior and posterior model probabilities, with 95% error bars."""
    names = _model_rows(comparison, ax := axes_for(ax))
    rows = np.arange(len(names))
    ax.barh(rows - 0.2, [comparison.prior[name] for name in names], 0.36, color=GREY, label="prior")
    errors = np.nan_to_num([1.96 * comparison.probability_se[name] for name in names], posinf=0)
    shares = [comparison.probability[name] for name in names]
    ax.barh(rows + 0.2, shares, 0.36, xerr=errors, color=COLOURS[0], label="posterior")
    ax.set(xlim=(0, 1), xlabel="model probability")
    return _legend_above(ax)


def factors(comparison: Comparison, ax: Axes | None = None) -> Axes:
    """Plot the log Bayes factor of the most probable model against each, with 95% error bars."""
    for row, name in enumerate(_model_rows(comparison, ax := axes_for(ax))):
        factor = comparison.bayes_factor(comparison.best, name)
        text = "the best" if name == comparison.best else f"BF {factor.as_text()}"
        if not math.isfinite(factor.log):
            ax.text(0.02, row, text, transform=ax.get_yaxis_transform(), va="center")
            continue
        if math.isfinite(factor.se):
            ax.errorbar(factor.log, row, xerr=1.96 * factor.se, fmt="o", color=COLOURS[0])
        ax.annotate(text, (factor.log, row), (0, 7), textcoords="offset points", ha="center")
    ax.axvspan(-math.log(3), math.log(3), color=GREY, alpha=0.3, lw=0, label="BF from 1/3 to 3")
    ax.margins(x=0.25)
    ax.set_xlabel("log Bayes factor of the best against each")
    return _legend_above(ax)


def _legend_above(ax: Axes) -> Axes:
    ax.legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=2, frameon=False, borderaxespad=0)
    return ax


def _index(comparison: Comparison) -> IndexChain:
    if comparison.index is None:
        raise NotApplicableError("Only the methods 'enumerate' and 'gibbs' sample an index.")
    return comparison.index


def index_trace(comparison: Comparison, ax: Axes | None = None) -> Axes:
    """Plot the start of the index's first chain."""
    index, ax = _index(comparison), axes_for(ax)
    ax.plot(index.draws[0, :_TRACE_LENGTH], drawstyle="steps-mid", color=COLOURS[0], linewidth=0.8)
    ticks = range(0, len(index.names), len(index.names) // 12 + 1)
    ax.set_yticks(ticks, [label(index.names[tick]) for tick in ticks], parse_math=False)
    ax.set(
        xlabel="iteration of the first chain", ylabel="model", ylim=(-0.3, len(index.names) - 0.7)
    )
    return ax


def index_autocorrelation(comparison: Comparison, ax: Axes | None = None) -> Axes:
    """Plot the autocorrelation of being in a model, at its largest over the models."""
    index, ax = _index(comparison), axes_for(ax)
    lags = int(np.clip(3 * index.draws.size / max(index.ess, 1), 20, index.draws.shape[1] // 2))
    with np.errstate(invalid="ignore"):
        by_chain = [
            array_statistics().autocorr((index.draws[:32] == model) * 1.0)[:, :lags]
            for model in range(len(index.names))
        ]
    # A chain that never moved is perfectly correlated.
    worst = np.nan_to_num(by_chain, nan=1.0).mean(axis=1).max(axis=0)
    ax.locator_params(axis="x", integer=True)
    ax.bar(range(lags), worst, 0.8, color=COLOURS[0])
    ax.set(xlabel="lag", ylabel="autocorrelation of the index", ylim=(-0.1, 1.05))
    ax.set_title(f"ESS {index.ess:,.0f} of {index.draws.size:,} draws", fontsize="medium")
    return ax


def by_model(comparison: Comparison, site: str, ax: Axes | None = None, entry: Entry = ()) -> Axes:
    """Plot a site under each of the most probable models that have it. `entry` indexes arrays."""
    entry = _place(entry)
    draws = {name: flat_draws(comparison.evidence[name]) for name in comparison.ranked}
    having = [name for name in draws if site in draws[name]]
    if not having:
        sites = dict.fromkeys(site for found in draws.values() for site in found)
        raise InputError(f"No model has draws of {site!r}. {suggest(site, sites)}")
    shapes = {name: draws[name][site].shape[1:] for name in having}
    fitting = [n for n, s in shapes.items() if len(s) == len(entry) and np.less(entry, s).all()]
    names = (fitting or having)[:_MOST_CURVES]
    ax = axes_for(ax)
    styles = styles_for(comparison.evidence)
    lines = [_curve(ax, [(1.0, _column(draws[n][site], site, entry))], **styles[n]) for n in names]
    legend(ax, lines, (f"{label(n)} ({comparison.probability[n]:.2g})" for n in names))
    return _finish(ax, site, entry, comparison.stage, comparison.reliable)


def averaged(quantity: Summary, ax: Axes | None = None, entry: Entry = ()) -> Axes:
    """Plot an averaged quantity and its 95% HDI, beside the best model alone."""
    if not isinstance(quantity, Summary):
        raise InputError(f"Plot the result of average or predict, not a {type(quantity).__name__}.")
    name, entry = getattr(quantity, "name", "quantity"), _place(entry)
    parts = [(weight, _column(draws, name, entry)) for weight, draws in quantity.parts]
    ax = axes_for(ax)
    lines = [
        _curve(ax, parts, color="black", linewidth=2),
        ax.plot(
            quantity.hdi_at(entry), [0, 0], color=COLOURS[1], linewidth=6, solid_capstyle="butt"
        )[0],
    ]
    labels = ["one model", "its 95% HDI"]
    if isinstance(quantity, Averaged) and not len(quantity.best.draws):  # they were not stored
        labels[0] = "averaged"
    elif isinstance(quantity, Averaged):
        best = [(1.0, _column(quantity.best.draws, name, entry))]
        lines.append(_curve(ax, best, color=COLOURS[0], linestyle="--", fillstyle="none"))
        labels = ["averaged", "its 95% HDI", f"{label(quantity.best_model)} alone"]
    masses = dict[float, float]()
    for weight, draws in parts:
        if weight > _LEAST_MASS and not np.ptp(draws * 1.0):
            masses[float(draws[0])] = masses.get(float(draws[0]), 0.0) + weight
    for value in sorted(masses, key=masses.__getitem__, reverse=True)[:_MOST_CURVES]:
        lines.append(
            ax.axvline(value, 0, 0.75 * masses[value], color="black", linewidth=5, alpha=0.4)
        )
        labels.append(f"mass {masses[value]:.2g} at {value:.3g}")
    legend(ax, lines, labels)
    stage = "prior" if getattr(quantity, "stage", "") == "prior" else ""
    return _finish(ax, name, entry, stage, getattr(quantity, "reliable", True))


def _beside_the_prior(
    comparison: Comparison, model: Hashable, site: str, ax: Axes | None, entry: Entry, pseudo: bool
) -> Axes:
    comparison.check_names([model])
    result, entry = comparison.evidence[model], _place(entry)
    if pseudo and not result.inactive_draws:
        raise NotApplicableError(f"Model {model!r} has no draws from a pseudo-prior.")
    stages = {comparison.stage: result.draws} | (
        {"pseudo-prior": result.inactive_draws} if pseudo else {}
    )
    for draws in stages.values():
        if site not in draws:
            raise InputError(f"There are no draws of {site!r}. {suggest(site, draws)}")
    ax, styles = axes_for(ax), styles_for(stages)
    lines = {
        stage: _curve(ax, [(1.0, _column(np.concatenate(d[site]), site, entry))], **styles[stage])
        for stage, d in stages.items()
    }
    with suppress(NotApplicableError):  # a prior that is improper, or was not stored
        if site in (prior := comparison.prior_draws(model)):
            (low, high), top = ax.get_xlim(), ax.get_ylim()[1]
            column = _column(prior[site], site, entry)
            if column.dtype.kind == "f":  # those of a vague prior overflow
                column = np.nan_to_num(column, nan=_HUGE).clip(-_HUGE, _HUGE)
            style: dict[str, Any] = {"color": "grey", "linestyle": "--", "fillstyle": "none"}
            if exact := exact_prior(comparison, model, prior, site, entry):
                line = ax.plot(*exact.curve(2 * low - high, 2 * high - low), **style)[0]
            else:
                line = _curve(ax, [(1.0, column)], **style)
            lines["true prior" if pseudo else "prior"] = line
            # A vague prior would squeeze the posterior into a line.
            widest = ax.get_xlim()
            ax.set_xlim(max(widest[0], 2 * low - high), min(widest[1], 2 * high - low))
            ax.set_ylim(top=min(ax.get_ylim()[1], 5 * top))  # nor may a spike flatten it
    legend(ax, list(lines.values()), lines)
    return _finish(ax, site, entry, "", comparison.reliable)


def prior_and_posterior(
    comparison: Comparison, model: Hashable, site: str, ax: Axes | None = None, entry: Entry = ()
) -> Axes:
    """Plot a parameter's prior and posterior under one model."""
    return _beside_the_prior(comparison, model, site, ax, entry, pseudo=False)


def pseudo_prior(
    comparison: Comparison, model: Hashable, site: str, ax: Axes | None = None, entry: Entry = ()
) -> Axes:
    """Plot a parameter's true prior, its pseudo-prior and its posterior."""
    ax = _beside_the_prior(comparison, model, site, ax, entry, pseudo=True)
    ax.set_title(label(model), parse_math=False, fontsize="medium")
    return ax
