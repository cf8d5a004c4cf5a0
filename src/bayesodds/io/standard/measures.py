"""Requests for the tests of one or two measured variables."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from bayesodds.errors import InputError, suggest
from bayesodds.io.standard.request import (
    Alternative,
    Interval,
    Request,
    Source,
    WithPrior,
    listed,
    numbers_in,
)

if TYPE_CHECKING:
    from bayesodds.comparison.result import Comparison


@dataclass(kw_only=True)
class _Location(WithPrior):
    column: Annotated[
        list[str] | None, Option(help="The outcome. Give two for a wide file: first minus second.")
    ] = None
    group: Annotated[str | None, Option(help="In a long file, the column of the two groups.")] = (
        None
    )
    level: Annotated[
        list[str] | None, Option(help="Give two, to choose the groups and their order.")
    ] = None
    paired: Annotated[bool, Option("--paired", help="The two columns are paired by row.")] = False
    subject: Annotated[str | None, Option(help="In a long file, the column that pairs rows.")] = (
        None
    )
    mu: Annotated[float, Option(help="The mean or difference under the null.")] = 0.0
    interval: Interval = None

    def _long(self, source: Source, outcome: str, group: str) -> list[Any]:
        frame = source.columns([outcome], [group, *filter(None, [self.subject])])
        present = [*frame[group].cat.categories]
        levels = self.level or present
        for level in (level for level in levels if level not in present):
            raise InputError(f"{group} has no level {level!r}. {suggest(level, present)}")
        if len({*levels}) != 2 or len(levels) != 2:
            raise InputError(
                f"Choose two levels of {group}, with level: {', '.join(present[:20])}."
            )
        frame = frame[frame[group].isin(levels)]
        if self.subject is None:
            return [frame[outcome][frame[group] == level].rename(level) for level in levels]
        for _, row in frame[frame.duplicated([self.subject, group])][:1].iterrows():
            raise InputError(
                f"{self.subject} = {row[self.subject]} has several rows at {group} = {row[group]}. "
                "Average them, or use anova with subject."
            )
        wide = frame.pivot(index=self.subject, columns=group, values=outcome)
        return [wide[level].reindex(frame[self.subject].unique()) for level in levels]

    def samples(self, source: Source) -> dict[str, Any]:
        columns = self.column or []
        if not 1 <= len(columns) <= 2 - bool(self.group) or (
            (self.subject or self.level) and not self.group
        ):
            raise InputError("Give one column, two, or one with a group and perhaps a subject.")
        if self.paired and len(columns) == 1 and self.subject is None:
            raise InputError("A paired test takes two columns, or a group and a subject.")
        if self.group is not None:
            found = self._long(source, columns[0], self.group)
        elif self.paired:
            found = [column for _, column in source.columns(columns, []).items()]
        else:  # one may be longer than the other
            found = [source.columns([name], []).iloc[:, 0] for name in columns]
        paired = self.paired or self.subject is not None
        options = {"paired": paired, "mu": self.mu, "interval": self.interval}
        return dict(zip("xy", found, strict=False)) | options | self.prior()


@dataclass(kw_only=True)
class TTest(_Location):
    """Test a mean, or the difference of two. The prior is Cauchy(0, 0.7071)."""

    welch: Annotated[bool, Option("--welch", help="Let the two variances differ.")] = False
    t: Annotated[float | None, Option(help="A t statistic, in place of a file.")] = None
    n: Annotated[str | None, Option(help="Its sample size, or two as in 40,55.")] = None

    def compare(self, source: Source) -> Comparison:
        if source.is_file(t=self.t, n=self.n):
            given = self.samples(source)
        else:
            sizes = numbers_in("n", str(self.n))
            given = {"t": self.t, "n": sizes[0] if len(sizes) == 1 else tuple(sizes), "mu": self.mu}
            given |= {"paired": self.paired, "interval": self.interval} | self.prior()
        from bayesodds.standard.ttest import ttest

        return ttest(**given, equal_var=not self.welch)


@dataclass(kw_only=True)
class Ranks(_Location):
    """The rank-sum test of two samples, or the signed-rank test of one or of pairs."""

    def compare(self, source: Source) -> Comparison:
        given = self.samples(source)
        from bayesodds.standard.ranks import rank_sum, signed_rank

        return (signed_rank if given.pop("paired") or "y" not in given else rank_sum)(**given)


@dataclass(kw_only=True)
class Correlation(Request):
    """Test a Pearson correlation."""

    column: Annotated[list[str] | None, Option(help="Give it twice, for the two variables.")] = None
    r: Annotated[float | None, Option(help="A correlation, in place of a file.")] = None
    n: Annotated[int | None, Option(help="Its number of pairs.")] = None
    kappa: Annotated[float, Option(help="The prior's width. 1 is uniform.")] = 1.0
    alternative: Alternative = "two-sided"

    def compare(self, source: Source) -> Comparison:
        x = y = None
        if source.is_file(r=self.r, n=self.n):
            names = self.column if len(self.column or ()) == 2 else listed(self.column)
            if names is None or len(names) != 2:
                raise InputError("Give column twice, for the two variables.")
            x, y = (column for _, column in source.columns(names, []).items())
        from bayesodds.standard.correlation import correlation

        return correlation(x, y, self.kappa, self.alternative, r=self.r, n=self.n)


@dataclass(kw_only=True)
class MetaAnalysis(WithPrior):
    """Test for an effect and for heterogeneity among studies. The prior is Cauchy(0, 0.7071)."""

    effect: Annotated[str, Option(help="The column of each study's estimate.")]
    error: Annotated[str, Option(help="The column of its standard error.")]
    heterogeneity: Annotated[
        tuple[float, float], Option(metavar="SHAPE SCALE", help="The inverse gamma prior of tau.")
    ] = (1.0, 0.15)

    def compare(self, source: Source) -> Comparison:
        effects, errors = source.columns([self.effect, self.error], []).to_numpy().T
        from bayesodds.standard.meta_analysis import meta_analysis

        return meta_analysis(effects, errors, **self.prior(), heterogeneity=self.heterogeneity)
