"""Linear regression over all subsets of the predictors (Rouder and Morey, 2012)."""

import math
from typing import Any

import numpy as np

from bayesodds.comparison.about import About
from bayesodds.comparison.result import Comparison
from bayesodds.comparison.terms import Terms, term_name
from bayesodds.errors import InputError
from bayesodds.numerics.adaptive import ROUNDING, Integral
from bayesodds.numerics.weights import Floats
from bayesodds.standard import subsets
from bayesodds.standard.design import Design
from bayesodds.standard.formula import read_formula, set_apart
from bayesodds.standard.frames import as_frame, label_notes, read_columns
from bayesodds.standard.linear import Linear
from bayesodds.standard.reduction import reduced
from bayesodds.standard.samples import described, log_z_of_a_mean, triangular_root
from bayesodds.standard.zellner_siow import zellner_siow

MAX_MODELS = 2**22


def _unexplained(root: Floats, masks: np.ndarray) -> Floats:
    """Return each subset's residual sum of squares, from the triangular root of [X y].

    The first column of X is the highest bit. Subsets that agree on the columns so far share one
    root of the rest: taking a column in drops its row, and leaving it out is a QR factorisation.
    """
    roots, parent = root[None], np.zeros(len(masks), int)
    for bit in reversed(range(len(root) - 1)):
        fresh = np.diff(masks >> bit, prepend=-1) != 0
        old, taken = parent[fresh], (masks[fresh] >> bit & 1) == 1
        smaller = roots[old, 1:, 1:]
        smaller[~taken] = triangular_root(roots[old[~taken], :, 1:])
        roots, parent = smaller, np.cumsum(fresh) - 1
    return roots[:, 0, 0] ** 2


def _every_subset(model: Linear, y: Floats, terms: Terms) -> Integral:
    """Return what `Linear.integral` would for each subset. Only R^2 and the size matter."""
    design, data = model.design, reduced(model.design, y)
    places = [data.places[term][0] for term in (*design.always, *design.tested[::-1])]
    kept = len(design.always)
    root = triangular_root(data.whole[:, [*places, -1]])[kept:, kept:]
    left, sizes = _unexplained(root, terms.masks), np.bitwise_count(terms.masks) + float(kept)
    odds, spread = np.maximum(1 / left - 1, 0), len(y) * model.covariate_scale**2
    (log, error), base = zellner_siow(odds, len(y) - 1, sizes, spread), log_z_of_a_mean(y)
    error = error + ROUNDING * (abs(base) + len(y) / np.sqrt(left))
    return Integral(base + log * (sizes > 0), error * (sizes > 0))


def _is_text(column: Any) -> bool:
    return str(column.dtype) == "category" or any(isinstance(v, str) for v in column.dropna()[:99])


def regression(
    formula: str,
    frame: Any,
    *,
    nuisance: Any = (),
    model_prior: Any = "uniform",
    covariate_scale: float = math.sqrt(0.125),
    models: str = "hierarchical",
) -> Comparison:
    """Compare every subset of a formula's terms, under the Zellner-Siow prior.

    A model is named by its terms, as in "a + c", and "null" has none.

    Args:
        frame: A data frame, or a dict of columns. A predictor holds numbers, or two labels.
        nuisance: Terms that every model has, the null too.
        model_prior: "uniform", "beta-binomial", or the latter's (a, b).
        covariate_scale: The scale r of the Cauchy prior on the standardised coefficients.
        models: "hierarchical" (an interaction brings its lower terms), "all", "top" (the full
            model less each term), "bottom" (each term alone) or "full".

    Examples:
        >>> import bayesodds as bo
        >>> frame = {"y": [1, 3, 4, 8, 9, 13], "a": [1, 2, 3, 4, 5, 6], "b": [4, 1, 5, 2, 6, 3]}
        >>> bo.regression("y ~ a + b", frame).inclusion("a").verdict
        'very strong evidence for a'
    """
    frame = as_frame(frame)
    outcome, listed = read_formula(formula, [*frame.columns])
    tested, always = set_apart(listed, nuisance)
    terms = subsets.choose_subsets(tested, models, MAX_MODELS)
    prior, prior_text = subsets.model_prior(terms, model_prior)
    names = [*dict.fromkeys(name for term in (*tested, *always) for name in term)]
    single = frame.loc[:, ~frame.columns.duplicated()]
    labelled = [name for name in names if name in single and _is_text(single[name])]
    read = read_columns(frame, [outcome, *(n for n in names if n not in labelled)], labelled)
    for name, levels in read.levels.items():
        if len(levels) > 2:
            raise InputError(
                f"The column {name!r} holds {len(levels):,} labels, such as {levels[-1]!r}. If "
                "they are numbers, convert it. If not, use anova, with the others as covariates."
            )
        read.notes.append(f"{name} is 0 for {levels[0]} and 1 for {levels[1]}.")
    values = {name: read.values[name] * 1.0 for name in names}
    design, y = Design(outcome, values, {}, tuple(tested), tuple(always)), read.values[outcome]
    full = Linear(design, int(terms.masks[0]), covariate_scale=covariate_scale)
    data = full.check_data({"y": y})
    about = About(
        "Linear regression",
        f"The coefficients have the Zellner-Siow prior with scale {full.covariate_scale:.4g}. "
        f"{prior_text}{subsets.in_every_model(always)}",
        described({outcome: y} | values, "variable"),
        {term_name(term): f"the slope of {outcome} on {term_name(term)}" for term in design.terms},
        "covariate_scale",
        (*read.notes, *label_notes(values)),
    )
    known = _every_subset(full, y, terms)
    return subsets.over_subsets(terms, full.subset, data, about, prior, known)
