"""Requests for regression and ANOVA."""

import math
import re
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from bayesodds.errors import InputError
from bayesodds.io.standard.request import Request, Source, listed, numbers_in

if TYPE_CHECKING:
    from bayesodds.comparison.result import Comparison

_ROW = "(row)"  # the subject in a wide file that names none


@dataclass(kw_only=True)
class _Formula(Request):
    arguments = ("formula",)
    formula: Annotated[str, Argument(help='As in "y ~ a * b".')]
    nuisance: Annotated[list[str] | None, Option(help="A term that every model has.")] = None
    models: Annotated[
        str, Option(help="Which sets of terms: hierarchical, all, top, bottom or full.")
    ] = "hierarchical"
    model_prior: Annotated[str, Option(help="uniform, beta-binomial, or its A,B.")] = "uniform"
    covariate_scale: Annotated[
        float | None, Option(help="The prior's scale for slopes. [default: 0.3536]")
    ] = None

    def variables(self, source: Source) -> tuple[str, list[str], str]:
        """Return the outcome, the predictors, and the formula with any dot written out."""
        from bayesodds.io.tables.frames import column_names
        from bayesodds.standard.formula import read_formula, set_apart

        (outcome, terms), formula = read_formula(self.formula), self.formula
        if source.path is not None and terms != read_formula(formula, ["\0"])[1]:
            terms = read_formula(formula, column_names(source.path, source.reading, outcome))[1]
            formula = f"`{outcome}` ~ " + " + ".join(":".join(f"`{n}`" for n in t) for t in terms)
        tested, always = set_apart(terms, listed(self.nuisance))
        return outcome, [*dict.fromkeys(name for t in (*tested, *always) for name in t)], formula

    def options(self) -> dict[str, Any]:
        prior = (
            numbers_in("model_prior", self.model_prior)
            if "," in self.model_prior
            else self.model_prior
        )
        scale = math.sqrt(0.125) if self.covariate_scale is None else self.covariate_scale
        given = {"nuisance": listed(self.nuisance), "models": self.models}
        return given | {"model_prior": prior, "covariate_scale": scale}


@dataclass(kw_only=True)
class Regression(_Formula):
    """Compare all subsets of a linear regression's predictors."""

    def compare(self, source: Source) -> Comparison:
        outcome, predictors, formula = self.variables(source)
        frame = source.columns([outcome], [], either=predictors)
        from bayesodds.standard.regression import regression

        return regression(formula, frame, **self.options())


@dataclass(kw_only=True)
class Anova(_Formula):
    """ANOVA, ANCOVA, repeated measures and mixed designs."""

    subject: Annotated[str | None, Option(help="The column of subjects, if measures repeat.")] = (
        None
    )
    random: Annotated[list[str] | None, Option(help="A random factor.")] = None
    covariates: Annotated[list[str] | None, Option(help="Predictors that are numbers.")] = None
    slopes: Annotated[str, Option(help="The subjects' slopes: default, all or none.")] = "default"
    wide: Annotated[
        list[str] | None,
        Option(help="In a wide file, the repeated columns, named by their levels: a1_b1,a1_b2,..."),
    ] = None
    within: Annotated[
        list[str] | None, Option(help="The factors whose levels end those names, in order: a,b.")
    ] = None
    order: Annotated[str | None, Option(help="An order of levels to test: 'a < b < c'.")] = None
    pairwise: Annotated[
        list[str] | None, Option(help="A factor whose levels to test in pairs.")
    ] = None
    fixed_scale: Annotated[float, Option(help="The prior's scale for fixed terms.")] = 0.5
    random_scale: Annotated[float, Option(help="The same for random terms.")] = 1.0
    target_se: Annotated[float, Option(help="The error of each log Z to reach.")] = 0.001

    def _levels(self, column: str) -> list[str]:
        within = listed(self.within)
        parts = [column] if len(within) == 1 else re.split(r"[_\s]+|\.(?!\d)", column)
        if len(parts) < len(within):
            raise InputError(
                f"The name {column!r} must end in a level of each of {', '.join(within)}, with _ "
                "between them."
            )
        return parts[-len(within) :]

    def _stacked(self, source: Source, outcome: str, numbers: list[str], labels: list[str]) -> Any:
        """Read a wide file as one row for each subject and repeated column."""
        import pandas as pd

        columns, within = listed(self.wide), listed(self.within)
        if not columns or not within:
            raise InputError("A wide file needs both wide, its columns, and within, their factors.")
        cells = [tuple(self._levels(column)) for column in columns]
        if len({*cells}) < len(cells):
            raise InputError(
                "Two of the wide columns have the same levels. Is a factor not in within?"
            )
        frame = source.columns([*columns, *numbers], [n for n in labels if n not in within])
        if self.subject is None:
            frame[_ROW] = range(1, len(frame) + 1)
        parts = [
            frame.drop(columns=columns).assign(
                **{outcome: frame[column]}, **dict(zip(within, cell, strict=True))
            )
            for column, cell in zip(columns, cells, strict=True)
        ]
        return pd.concat(parts).sort_index(kind="stable")

    def frame(self, source: Source) -> tuple[str, Any, str | None]:
        """Return the formula, the long data and their column of subjects."""
        (outcome, predictors, formula), numbers = self.variables(source), listed(self.covariates)
        named = [*predictors, *filter(None, [self.subject])]
        labels = [name for name in dict.fromkeys(named) if name not in numbers]
        if self.wide or self.within:
            return formula, self._stacked(source, outcome, numbers, labels), self.subject or _ROW
        frame = source.columns([outcome, *numbers], labels)
        return formula, frame, self.subject

    def compare(self, source: Source) -> Comparison:
        slopes = {"default": True, "all": "all", "none": False}
        if self.slopes not in slopes:
            raise InputError(f"slopes must be default, all or none, not {self.slopes!r}.")
        formula, frame, subject = self.frame(source)
        from bayesodds.standard.anova import anova
        from bayesodds.standard.pairwise import pairwise

        given = {
            name: getattr(self, name)
            for name in ("order", "fixed_scale", "random_scale", "target_se")
        }
        given |= {name: listed(getattr(self, name)) for name in ("random", "covariates")}
        given |= {"subject": subject, "slopes": slopes[self.slopes]}
        found = anova(formula, frame, **given, **self.options())
        assert found.about is not None
        for factor in listed(self.pairwise):
            pairs = pairwise(f"`{self.variables(source)[0]}` ~ `{factor}`", frame, subject=subject)
            found.about.follow_ups[f"Pairs of levels of {factor}"] = pairs.table()
        return found
