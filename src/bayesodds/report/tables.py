"""The tables and texts that only the report has."""

import re
from collections.abc import Hashable, Mapping
from itertools import islice
from typing import Any

import numpy as np

from bayesodds.comparison.result import Comparison
from bayesodds.comparison.summary import are_quantiles, entries, flat_draws
from bayesodds.comparison.table import Table
from bayesodds.estimators import glossary
from bayesodds.numerics.printing import decimals_for
from bayesodds.report.exact_priors import Marginal, exact_prior

_MOST_ROWS, _MOST_MODELS = 40, 8
_FOLDERS = re.compile(r"""(^|["'])(?:~?/|\\\\|[A-Za-z]:[\\/])[^"'\n]*[\\/]""")


def without_folders(text: str) -> str:
    """Cut each absolute path, quoted or alone, to its last part. A report gets shared."""
    return _FOLDERS.sub(r"\1.../", text)


def rounded(values: Any) -> Any:
    return np.round(values, 4).tolist()


def pairs(first: str, second: str, values: Mapping[str, Any]) -> Table:
    return Table((first, second), [(k, without_folders(str(v))) for k, v in values.items()], [])


def digests(inputs: Mapping[str, str]) -> Table:
    return Table(("file", "SHA-256"), [(without_folders(k), v) for k, v in inputs.items()], [])


def _cells(draws: np.ndarray | None, exact: Marginal | None = None) -> list[str]:
    """Return the median and the interval. A vague prior may have no mean."""
    if draws is None or np.isnan(draws).any():
        return ["", ""]
    method: Any = "hazen" if are_quantiles(draws) else "nearest"
    levels = [0.025, 0.5, 0.975]
    ends = exact.quantiles(levels) if exact else np.quantile(draws * 1.0, levels, method=method)
    low, middle, high = ends.tolist()
    if draws.min() == draws.max():
        return [f"{middle:g}", "fixed"]
    decimals = decimals_for(high - low) * (draws.dtype.kind == "f")
    form = f"z.{decimals}f" if decimals < 9 and high - low < 1e6 else "z.3g"
    # Draws of a vague prior are clipped not far past this.
    texts = [
        "over 1e100" if value > 1e100 else format(value, form) for value in (middle, low, high)
    ]
    return [texts[0], " to ".join(texts[1:])]


def parameters(comparison: Comparison, model: Hashable) -> Table:
    found = comparison.evidence[model]
    stages = {"prior": comparison.priors.get(model, {}), comparison.stage: flat_draws(found)}
    rows = list[tuple[str, ...]]()
    # An array that never varies is a function of the data alone, and would give their rows away.
    shown = {site: v for site, v in found.draws.items() if v.ndim == 2 or (v != v[:1, :1]).any()}
    for site, entry in islice(entries(shown), _MOST_ROWS):
        cells = [site + str(list(entry)) * bool(entry)]
        for stage, draws in stages.items():
            is_prior = stage == "prior" and site in draws
            exact = exact_prior(comparison, model, draws, site, entry) if is_prior else None
            cells += _cells(
                np.moveaxis(draws[site], 0, -1)[entry] if site in draws else None, exact
            )
        rows.append(tuple(cells))
    count = sum(draws[0, 0].size for draws in shown.values())
    notes = [f"The first {len(rows)} of {count:,} values."] * (count > len(rows))
    notes += ["Its prior cannot be drawn from."] * (bool(rows) and not stages["prior"])
    header = (f"{stage} {what}" for stage in stages for what in ("median", "95%"))
    return Table(("parameter", *header), rows, notes)


def diagnostics(comparison: Comparison) -> Table:
    rows, notes, meanings = list[tuple[str, ...]](), [], dict[str, str]()
    for name in (
        comparison.evidence if comparison.terms is None else comparison.leading(_MOST_MODELS)
    ):
        found = comparison.evidence[name]
        figures = "; ".join(
            f"{glossary.label(key)} {glossary.figure(key, value)}"
            for key, value in found.diagnostics.items()
        )
        state = "passed" if found.reliable else "FAILED"
        figures = figures or (f"error {found.se:.2g}" if found.se else "nothing was estimated")
        rows.append((str(name), found.method, state, figures))
        notes += [f"{name}, {note}." for note in found.notes()]
        meanings |= {glossary.label(key): glossary.meaning(key) for key in found.diagnostics}
    if explained := [f"{label} ({meaning})" for label, meaning in meanings.items() if meaning]:
        notes.append(f"The figures: {', '.join(explained)}.")
    return Table(("model", "method", "checks", "figures"), rows, notes)
