"""The figure of a comparison."""

import math
from textwrap import fill

import numpy as np
from matplotlib.figure import Figure

from bayesodds.comparison.result import Comparison
from bayesodds.comparison.table import printable
from bayesodds.numerics.printing import from_log

_GREY, _BLUE = "#bbbbbb", "#0072b2"
_MOST_MODELS = 40


def draw_comparison(comparison: Comparison) -> Figure:
    """Draw model probabilities beside log Bayes factors, with 95% error bars."""
    names = sorted(comparison.evidence, key=lambda name: -comparison.log_probability[name])[
        :_MOST_MODELS
    ]
    rows = np.arange(len(names))
    figure = Figure(figsize=(9, 1.9 + 0.5 * len(names)), layout="constrained")
    left, right = figure.subplots(1, 2, sharey=True)

    left.barh(
        rows - 0.2, [comparison.prior[name] for name in names], 0.36, color=_GREY, label="prior"
    )
    errors = np.nan_to_num([1.96 * comparison.probability_se[name] for name in names], posinf=0)
    left.barh(
        rows + 0.2,
        [comparison.probability[name] for name in names],
        0.36,
        xerr=errors,
        color=_BLUE,
        label="posterior",
    )
    left.set(xlim=(0, 1), xlabel="model probability", ylim=(len(names) - 0.4, -0.6))
    left.set_yticks(
        rows, [fill(printable(str(name)), 28, max_lines=2) for name in names], parse_math=False
    )

    for row, name in enumerate(names):
        factor = comparison.bayes_factor(name, comparison.best)
        shown = factor.log if math.isfinite(factor.log) else 0.0
        if math.isfinite(factor.log) and math.isfinite(factor.se):
            right.errorbar(shown, row, xerr=1.96 * factor.se, fmt="o", color=_BLUE)
        right.annotate(
            f"BF {from_log(factor.log)}",
            (shown, row),
            (0, 7),
            textcoords="offset points",
            ha="center",
        )
    right.axvspan(
        -math.log(3), math.log(3), color=_GREY, alpha=0.3, linewidth=0, label="BF from 1/3 to 3"
    )
    right.margins(x=0.18)
    right.set_xlabel("log Bayes factor against the most probable model")
    figure.legend(
        loc="outside upper center",
        ncols=3,
        frameon=False,
        title=None if comparison.reliable else "UNRELIABLE",
    )
    return figure
