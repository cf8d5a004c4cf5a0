"""ANOVA, ANCOVA and mixed designs (Rouder and others, 2012; van den Bergh and others, 2023)."""

import math
from collections.abc import Mapping
from dataclasses import replace
from itertools import combinations
from typing import Any

import numpy as np

from bayesodds.comparison.about import About
from bayesodds.comparison.result import Comparison
from bayesodds.comparison.table import Table
from bayesodds.comparison.terms import NULL, Term
from bayesodds.errors import InputError, suggest
from bayesodds.numerics.weights import Floats
from bayesodds.standard import subsets
from bayesodds.standard.design import Design
from bayesodds.standard.effect import compared
from bayesodds.standard.formula import as_names, read_formula, set_apart
from bayesodds.standard.frames import Columns, as_frame, label_notes, read_columns
from bayesodds.standard.linear import SCALES, Linear
from bayesodds.standard.ordered_means import OrderedMeans
from bayesodds.standard.orders import ORDER, UNRESTRICTED, positions, read_order
from bayesodds.standard.samples import described

MAX_MODELS = 10_000
_MOST_CELLS, _MOST_EFFECTS, _MOST_WITHIN = 64, 60, 5


def _combined(read: Columns, factors: list[str]) -> np.ndarray:
    """Number each row's combination of these factors' levels, in their order."""
    codes = np.zeros(len(next(iter(read.values.values()))), int)
    for name in factors:
        codes = np.unique(codes * len(read.levels[name]) + read.values[name], return_inverse=True)[
            1
        ]
    return codes


def is_within(read: Columns, factor: str, subject: str) -> bool:
    """Whether the factor varies within subjects. Refuse one that does so in only a few."""
    first = np.unique(_combined(read, [subject, factor]), return_index=True)[1]
    varies = np.bincount(read.values[subject][first]) > 1
    if 0 < varies.sum() < (np.bincount(read.values[subject]) > 1).sum() / 2:
        raise InputError(
            f"{factor} is constant within most subjects, but not in {subject} = "
            f"{read.levels[subject][varies.argmax()]}. Mend it, or write the random terms."
        )
    return bool(varies.any())


def _subject_terms(read: Columns, factors: list[str], subject: str, slopes: Any) -> list[Term]:
    """Return the subject's intercept and slopes, and add a note of them."""
    if slopes not in (True, False, "all"):
        raise InputError(f"slopes must be True, False or 'all', not {slopes!r}.")
    if len(read.levels[subject]) == len(read.values[subject]):
        raise InputError(
            f"Each {subject} has only one row, so no measure is repeated. Omit subject."
        )
    within = [name for name in factors if is_within(read, name, subject)]
    if slopes and len(within) > _MOST_WITHIN:
        raise InputError(f"Slopes are made for up to {_MOST_WITHIN} factors. Write out the terms.")
    cells = _combined(read, [subject, *within])
    repeats = cells.max() + 1 < len(cells)
    if slopes == "all" and not repeats:
        raise InputError("With one row a cell, the highest slope is the residual. Omit slopes.")
    # With one row a cell the highest slope is the residual. With one factor it is the only slope.
    highest = slopes == "all" or (repeats and len(within) == 1)
    orders = range(1, len(within) + highest) if slopes else ()
    between = [name for name in factors if name not in within]
    read.notes.append(
        f"{len(read.levels[subject]):,} subjects. Within them: {', '.join(within) or 'no factor'}."
        + f" Between them: {', '.join(between)}." * bool(between)
    )
    if slopes and within and repeats and not highest:
        read.notes.append(
            f"Cells have several rows, so slopes 'all' can add a slope of {':'.join(within)}."
        )
    return [(subject,), *((subject, *some) for k in orders for some in combinations(within, k))]


def _check_numeric_factors(read: Columns, fixed: list[str], rows: int) -> None:
    for name in (name for name in read.numeric if name in fixed):
        if (count := len(read.levels[name])) > max(rows / 2, 2):
            raise InputError(
                f"The column {name!r} has {count:,} different numbers in {rows:,} rows, so it is "
                "no factor. Name it in covariates, or as the subject."
            )
        if count > 2:
            read.notes.append(
                f"{name} holds numbers, which count as {count:,} unordered levels. For a slope, "
                "name it in covariates."
            )


def _cells(read: Columns, factors: list[str], y: Floats, covariates: list[str]) -> Table:
    cells, groups = _combined(read, factors), {}
    for cell in range(min(cells.max() + 1, _MOST_CELLS)):
        row = np.argmax(cells == cell)
        name = ", ".join(read.levels[f][read.values[f][row]] for f in factors) or "all rows"
        groups[f"{name} ({cell + 1})" if name in groups else name] = y[cells == cell]
    groups |= {f"covariate {name}": read.values[name] for name in covariates}
    table = described(groups, ", ".join(factors) or "sample")
    table.notes.extend([f"The first {_MOST_CELLS} cells."] * bool(cells.max() >= _MOST_CELLS))
    return table


def _effects(design: Design) -> dict[str, str]:
    words = {"fixed": "departure from the lower terms", "covariate": "slope"}
    found = {
        name: "departure from the grand mean" if len(t) == 1 and kind == "fixed" else words[kind]
        for t in design.terms
        if (kind := design.kind(t)) != "random"
        for name in design.effects(t)[0]
    }
    return dict([*found.items()][:_MOST_EFFECTS])


def _ordered(full: Linear, order: Any, data: dict[str, Any], about: About) -> Comparison:
    design = full.design
    choices = [term[0] for term in design.tested if len(term) == 1 and design.kind(term) == "fixed"]
    if isinstance(order, Mapping) and len(order) == 1:
        ((factor, order),) = order.items()
        if factor not in choices:
            raise InputError(
                f"The order names no tested factor {factor!r}. {suggest(factor, choices)}"
            )
        choices = [factor]
    names = read_order(order)
    fitting = [name for name in choices if {*names} <= {*design.levels[name]}] or choices
    if len(fitting) != 1:
        raise InputError('Say whose levels the order has, as in order={"dose": "1 < 2 < 3"}.')
    factor, places = fitting[0], positions(names, design.levels[fitting[0]])
    without = sum(1 << bit for bit, term in enumerate(design.tested) if factor not in term)
    restricted = OrderedMeans(**vars(full), factor=factor, order=places)
    models = {ORDER: restricted, UNRESTRICTED: full, NULL: full.subset(without)}
    said = f" The order is {' < '.join(names)}, and the null has no term of {factor}."
    return compared(models, data, replace(about, prior=about.prior + said))


def anova(
    formula: str,
    frame: Any,
    *,
    subject: str | None = None,
    random: Any = (),
    covariates: Any = (),
    nuisance: Any = (),
    slopes: bool | str = True,
    order: Any = None,
    models: str = "hierarchical",
    model_prior: Any = "uniform",
    fixed_scale: float = 0.5,
    random_scale: float = 1.0,
    covariate_scale: float = math.sqrt(0.125),
    target_se: float = 0.001,
) -> Comparison:
    """Compare the sets of a formula's fixed terms, balanced or not.

    A model is named by its fixed terms, as in "A + B + A:B", and "null" has none.

    Args:
        frame: A data frame or a dict of columns, with one row an observation.
        subject: The column of subjects, for repeated measures. Every model gets their intercepts
            and slopes.
        random: Random factors. A term with one is in every model.
        covariates: The predictors that are numbers. All others are factors.
        slopes: With `subject`, True gives a slope for each within-subject term but the highest
            interaction, "all" for that too, and False for none.
        order: A factor's levels as in "a < b < c", or {factor: that}. The models are then "order",
            "unrestricted" (the full one) and "null" (without that factor).
        fixed_scale: The prior's scale for fixed terms. Likewise the other two.
        target_se: The error of each log Z that has more than three g's. With fewer it is nil.

    The other arguments are those of `regression`.

    Examples:
        >>> import bayesodds as bo
        >>> frame = {"y": [1, 2, 3, 4, 6, 7, 8, 9], "A": [*"aaaabbbb"], "B": [*"uvuvuvuv"]}
        >>> bo.anova("y ~ A * B", frame).best
        'A'
    """
    frame = as_frame(frame)
    outcome, listed = read_formula(formula, [*frame.columns])
    tested, always = set_apart(listed, nuisance)
    numbers, subjects = as_names("covariates", covariates), as_names("subject", subject)
    randoms = frozenset([*as_names("random", random), *subjects])
    names = [*dict.fromkeys(name for term in (*tested, *always) for name in term)]
    for name in sorted({*numbers, *randoms} - {*names, *subjects}):
        raise InputError(f"{name!r} is not in the formula. {suggest(name, names)}")
    for term in (t for t in (*tested, *always, subjects) if randoms & {*t} and {*numbers} & {*t}):
        raise InputError(f"The term {':'.join(term)} is random, so it cannot have a covariate.")
    if len(subjects) > 1 or outcome in (*subjects, *names):
        raise InputError("subject must be one column, and the outcome can have no other role.")
    always += [term for term in tested if randoms & {*term}]
    tested = [term for term in tested if term not in always]
    terms = subsets.choose_subsets(tested, "full" if order is not None else models, MAX_MODELS)
    prior, prior_text = subsets.model_prior(terms, model_prior)
    fixed = [name for name in names if name not in {*numbers, *randoms}]
    read = read_columns(frame, [outcome, *numbers], [*fixed, *sorted(randoms)])
    y = read.values.pop(outcome)
    _check_numeric_factors(read, fixed, len(y))
    for term in _subject_terms(read, fixed, subjects[0], slopes) if subjects else ():
        always += [term] * all({*term} != {*other} for other in always)
    design = Design(outcome, read.values, read.levels, tuple(tested), tuple(always), randoms)
    full = Linear(
        design, 2 ** len(tested) - 1, fixed_scale, random_scale, covariate_scale, target_se
    )
    data = full.check_data({"y": y})
    scales = (
        f"{v:.4g} for {name.removesuffix('_scale')} terms"
        for name, v in full.hyperparameters.items()
    )
    about = About(
        "Repeated-measures ANOVA" if subjects else "ANCOVA" if numbers else "ANOVA",
        f"The priors are Rouder's defaults, with scale {' and '.join(scales)}."
        + f" {prior_text}" * (order is None)
        + subsets.in_every_model(always),
        _cells(read, fixed, y, numbers),
        _effects(design),
        SCALES["fixed" if any(design.kind(term) == "fixed" for term in tested) else "covariate"],
        (*read.notes, *label_notes({name: read.values[name] for name in numbers})),
    )
    if order is not None:
        return _ordered(full, order, data, about)
    return subsets.over_subsets(terms, full.subset, data, about, prior)
