"""Requests for the tests of counts."""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from bayesodds.errors import InputError
from bayesodds.io.standard.request import (
    Alternative,
    Interval,
    Request,
    Source,
    WithPrior,
    numbers_in,
)

if TYPE_CHECKING:
    from bayesodds.comparison.result import Comparison

Concentration = Annotated[float, Option(help="That of each cell, in the Dirichlet prior.")]


def _tally(source: Source, names: list[str]) -> Any:
    from bayesodds.io.tables.frames import read_tally

    assert source.path is not None
    counts, notes = read_tally(source.path, source.reading, names)
    source.notes += notes
    return counts


@dataclass(kw_only=True)
class Contingency(Request):
    """Test whether the rows and columns of a table of counts are associated."""

    has_rows = False
    group: Annotated[str | None, Option(help="The column whose labels are the table's rows.")] = (
        None
    )
    column: Annotated[
        list[str] | None,
        Option(help="The column of outcomes. Or repeat it, for each column of counts."),
    ] = None
    table: Annotated[str | None, Option(help="Counts in place of a file: 50,48/21,41.")] = None
    sampling: Annotated[
        str, Option(help="What was fixed: rows, columns, both, joint (the total) or poisson.")
    ] = "rows"
    concentration: Concentration = 1.0
    alternative: Alternative = "two-sided"

    def _counts(self, source: Source) -> Any:
        if not source.is_file(table=self.table):
            return [numbers_in("Each row of table", row) for row in str(self.table).split("/")]
        if self.group is None or not self.column:
            raise InputError("Give the group, and a column of outcomes or several of counts.")
        if len(self.column) == 1:
            return _tally(source, [self.group, *self.column]).unstack(fill_value=0)
        frame = source.columns(self.column, [self.group])
        return frame.groupby(self.group, observed=True).sum()

    def compare(self, source: Source) -> Comparison:
        counts = self._counts(source)
        from bayesodds.standard.contingency import contingency

        return contingency(counts, self.sampling, self.concentration, self.alternative)


@dataclass(kw_only=True)
class Multinomial(Request):
    """Test counts against equal or given proportions."""

    has_rows = False
    column: Annotated[str | None, Option(help="The column of categories.")] = None
    observed: Annotated[str | None, Option(help="Counts in place of a file: 18,7,5.")] = None
    expected: Annotated[
        str | None, Option(help="The null's proportions, in order or as a=1,b=3.")
    ] = None
    concentration: Concentration = 1.0
    order: Annotated[str | None, Option(help="An order to test, as in 'a > b > c'.")] = None

    def compare(self, source: Source) -> Comparison:
        if not source.is_file(observed=self.observed):
            counts: Any = numbers_in("observed", str(self.observed))
        elif self.column is None:
            raise InputError("Give the column of categories.")
        else:
            counts = dict(_tally(source, [self.column]).items())
        expected: Any = self.expected
        if expected and "=" in expected:
            pairs = (part.rpartition("=") for part in expected.split(","))
            expected = {name.strip(): numbers_in("expected", share)[0] for name, _, share in pairs}
            if isinstance(counts, dict):  # a category that no row has still counts
                counts |= {name: 0 for name in expected if name not in counts}
        elif expected:
            expected = numbers_in("expected", expected)
        from bayesodds.standard.multinomial import multinomial

        return multinomial(counts, expected, self.concentration, order=self.order)


@dataclass(kw_only=True)
class ABTest(WithPrior):
    """Test the log odds ratio of a second group to a first. Its prior is Normal(0, 1)."""

    column: Annotated[str | None, Option(help="The outcomes, or the hits of each row.")] = None
    group: Annotated[str | None, Option(help="The column of the two groups.")] = None
    success: Annotated[str | None, Option(help="The label that counts as a success.")] = None
    trials: Annotated[
        str | None, Option(help="The column of trials. Without a file, their numbers: 71,89.")
    ] = None
    successes: Annotated[str | None, Option(help="In place of a file, as in 50,48.")] = None
    interval: Interval = None

    def _counts(self, source: Source) -> dict[str, Any]:
        if not source.is_file(successes=self.successes):
            return {
                name: numbers_in(name, getattr(self, name) or "")
                for name in ("successes", "trials")
            }
        from bayesodds.io.tables.trials import TrialsFile

        if source.path is None or self.group is None:
            raise InputError("Give the column of outcomes, and the group.")
        given = self.column, self.trials, self.group, self.success
        read = TrialsFile(source.path, *given, source.reading).read()
        if len(read.groups) != 2:
            raise InputError(f"The test takes 2 groups, not {len(read.groups):,}. Use proportion.")
        source.notes.append(read.summary)
        member = read.group[:, None] == [0, 1]
        counts = {name: member * getattr(read, name)[:, None] for name in ("successes", "trials")}
        return counts | {"names": tuple(read.groups)}

    def compare(self, source: Source) -> Comparison:
        counts = self._counts(source)
        from bayesodds.standard.ab_test import ab_test

        return ab_test(**counts, **self.prior(scale=1.0, df=math.inf), interval=self.interval)
