"""A surface in a few numbers, and those in words."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from bayesodds.comparison.factor import BayesFactor
from bayesodds.comparison.summary import plain
from bayesodds.io.runs.surface_files import pieces
from bayesodds.numerics.printing import with_error

if TYPE_CHECKING:
    from xarray import Dataset

_PER_RIVAL = ("first_above", "first_below", "log_bf_mean", "log_bf_sd", "log_bf_mean_se")


def summarise(surface: Dataset) -> dict[str, Any]:
    """Return the size, the number of unreliable cells, and the range of each Bayes factor."""
    axes = {str(axis): surface.sizes[axis] for axis in surface["log_z"].dims[1:]}
    rivals = list(map(str, surface["against"].values)) if "log_bf" in surface else []
    unreliable, error, (least, greatest) = 0, 0.0, np.full((2, len(rivals)), np.nan)
    for _, piece in pieces(surface):
        unreliable += int((~piece["reliable"].values).any(axis=0).sum())
        if rivals:
            error = np.fmax.reduce(piece["log_bf_se"].values.ravel(), initial=error)
            values = piece["log_bf"].values.reshape(len(rivals), -1)
            least = np.fmin(least, np.fmin.reduce(values, axis=1))
            greatest = np.fmax(greatest, np.fmax.reduce(values, axis=1))
    against = {
        rival: {"least": float(least[k]), "greatest": float(greatest[k])}
        | {key: plain(surface[key].values[k]) for key in _PER_RIVAL if key in surface}
        for k, rival in enumerate(rivals)
    }
    first = str(surface["model"].values[0])
    return {
        "axes": axes,
        "unreliable": unreliable,
        "largest_se": float(error),
        "first": first,
        "against": against,
        **surface.attrs,
    }


def _span(values: Any, form: str) -> str:
    return " to ".join(dict.fromkeys(format(pick(values), form) for pick in (np.min, np.max)))


def _about(found: dict[str, Any], threshold: float) -> Iterator[str]:
    for key, level in (("first_above", "exceeds {:g}"), ("first_below", "falls below 1/{:g}")):
        rows = np.ravel(found.get(key, np.inf))
        if (passed := np.isfinite(rows)).any():
            where = "" if passed.all() else f", in {passed.sum():,} of {len(rows):,} cases"
            yield f"It first {level.format(threshold)} at N = {_span(rows[passed], '.0f')}{where}."
    if "log_bf_mean" in found:
        mean, error = found["log_bf_mean"], found["log_bf_mean_se"]
        text = _span(mean, ".2f") if np.ndim(mean) else with_error(mean, error)
        yield f"Its log has mean {text} and spread {_span(found['log_bf_sd'], '.2g')}."


def ranges(summary: dict[str, Any]) -> list[str]:
    """Say for each rival how far the Bayes factor moves."""
    error, lines = summary["largest_se"], []
    for rival, found in summary["against"].items():
        factors = (BayesFactor("", "", found[end], 0, True) for end in ("least", "greatest"))
        ends = (factor.as_text(3 if error > 1e-4 else 4) for factor in factors)
        within = f", with standard errors of up to {error:.1%}" * (error > 5e-4)
        line = f"BF({summary['first']} : {rival}) runs from {' to '.join(ends)}{within}."
        lines.append(" ".join([line, *_about(found, summary.get("threshold", 0))]))
    return lines


def sentences(name: str, summary: dict[str, Any]) -> str:
    size = " x ".join(f"{axis} ({length:,})" for axis, length in summary["axes"].items())
    size += f", {summary['training']}" if "training" in summary else ""
    failed = f"{summary['unreliable']:,} cells are UNRELIABLE, and left blank"
    heading = f"{name}: {size}; {failed if summary['unreliable'] else 'every cell is reliable'}."
    return "\n  ".join([heading, *ranges(summary)])
