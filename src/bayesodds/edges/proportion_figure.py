"""The robustness and sequential plots of a test of proportions."""

import math

from matplotlib.figure import Figure

from bayesodds.edges.proportion import Proportion
from bayesodds.edges.style import COLOURS, GREY


def draw_proportion(test: Proportion) -> Figure:
    """A single row has no sequence, and gets only the first panel."""
    ordered, prior, factor = len(test.data.trials) > 1, test.prior, test.factor
    figure = Figure(figsize=(5.5 + 4.5 * ordered, 4), layout="constrained")
    panels = figure.subplots(1, 1 + ordered, squeeze=False)[0]
    panels[0].semilogx(*test.robustness(), color=COLOURS[0])
    panels[0].plot(prior.a + prior.b, factor.log, "o", color=COLOURS[1], label="the prior used")
    panels[0].set(xlabel="concentration a + b of the prior, at the same mean", title="Robustness")
    if ordered:
        panels[1].plot(*test.sequence(), color=COLOURS[0])
        panels[1].set(xlabel="trials so far, in the file's order", title="Sequence")
    for ax in panels:
        ax.axhspan(-math.log(3), math.log(3), color=GREY, alpha=0.3, lw=0, label="BF from 1/3 to 3")
        ax.set_ylabel(f"log BF({factor.first} : {factor.second})")
    figure.legend(
        *panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=2, frameon=False
    )
    return figure
