"""What the plots share: colours, labels and legends."""

from collections.abc import Hashable, Iterable
from itertools import cycle, product
from textwrap import fill
from typing import Any

from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from bayesodds.numerics.printing import printable

GREY = "#bbbbbb"
# Okabe and Ito's colours, which readers with any common colour blindness can tell apart.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9")


def label(name: Any) -> str:
    """Return a user's name for something as short plain text."""
    return fill(printable(str(name)), 28, max_lines=2)


def entry_label(site: str, entry: tuple[int, ...]) -> str:
    return label(site + (str(list(entry)) if entry else ""))


def axes_for(ax: Axes | None) -> Axes:
    if ax is not None:
        return ax
    from matplotlib import pyplot

    return pyplot.subplots(layout="constrained")[1]


def legend(ax: Axes, lines: list[Line2D], labels: Iterable[str]) -> None:
    # Left to choose "best" by default, Matplotlib warns whenever the choice takes over a second.
    box = ax.legend(lines, list(labels), loc="best", edgecolor="none", fontsize="small")
    for text in box.get_texts():
        text.set_parse_math(False)


def styles_for(names: Iterable[Hashable]) -> dict[Hashable, dict[str, Any]]:
    styles = cycle(product(("-", "--", ":"), COLOURS))
    return {n: {"linestyle": s, "color": c} for n, (s, c) in zip(names, styles, strict=False)}


def mark_if_unreliable(ax: Axes, reliable: bool) -> Axes:
    if not reliable:
        ax.set_title("UNRELIABLE", loc="left", color=COLOURS[1], fontsize="medium")
    return ax
