"""Tests of independence in a table of counts (Gunel and Dickey, 1974), in closed form."""

import math
from dataclasses import dataclass, replace
from typing import Any

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from jax.scipy.special import gammaln
from scipy import special

from bayesodds.comparison.about import About
from bayesodds.comparison.result import Comparison
from bayesodds.comparison.table import Table
from bayesodds.errors import InputError, suggest
from bayesodds.frontends.family import Family
from bayesodds.numerics.adaptive import ROUNDING, Integral
from bayesodds.numerics.beta_order import MAX_ORDERED_SHAPES, draw_above, log_chance_above
from bayesodds.numerics.counts import log_dirichlet_multinomial, log_hypergeometric, log_multiset
from bayesodds.numerics.inputs import one_number
from bayesodds.numerics.printing import UNSEEN
from bayesodds.numerics.weights import Floats
from bayesodds.standard.effect import ALTERNATIVE, NULL, SIDES, compared
from bayesodds.standard.samples import as_counts

PLANS = {
    "rows": "the row totals were fixed",
    "columns": "the column totals were fixed",
    "joint": "only the grand total was fixed",
    "poisson": "no total was fixed",
    "both": "both margins were fixed",
}
_MOST_TABLES = 10_000_000  # with the same margins, which are summed over
_MOST_DRAWN, _MOST_SHOWN = 2500, 40


def _same_margins(table: Any, firsts: Any) -> Any:
    """Return the 2 x 2 tables with these margins and first cells, as rows of four."""
    return table.ravel() + (firsts - table[0, 0])[:, None] * np.array([1, -1, -1, 1])


def _count_tables(table: Floats) -> int:
    return int(min(table.sum(axis=0).min(), table.sum(axis=1).min())) + 1


def _summaries(chances: Floats) -> dict[str, Floats]:
    """Return measures of association from draws of the cells' probabilities."""
    expected = chances.sum(axis=2, keepdims=True) * chances.sum(axis=1, keepdims=True)
    squares = ((chances - expected) ** 2 / expected).sum(axis=(1, 2))
    found = {"cramers_v": np.sqrt(squares / (min(chances.shape[1:]) - 1))}
    if chances.shape[1:] == (2, 2):
        found["log_odds_ratio"] = np.log(chances).reshape(-1, 4) @ [1, -1, -1, 1]
    return found


@dataclass(frozen=True)
class Contingency(Family):
    """Counts with Dirichlet priors. `side` is the sign of the log odds ratio, or 0 for either."""

    data_names = row_names = ("table",)
    hyperparameter_names = ("concentration",)
    shape: tuple[int, int]
    sampling: str = "rows"
    associated: bool = True
    side: int = 0
    concentration: float = 1.0
    tables: int = 0  # with sampling 'both', how many have the data's margins

    def __post_init__(self) -> None:
        if self.sampling not in PLANS:
            raise InputError(f"Unknown sampling {self.sampling!r}. {suggest(self.sampling, PLANS)}")
        value = one_number("concentration", self.concentration, 1, 1e8)
        object.__setattr__(self, "concentration", value)

    def _margin_shapes(self, a: Any, shape: tuple[int, ...]) -> tuple[Any, Any]:
        """Return the null's concentrations for the rows and for the columns."""
        return shape[1] * (a - 1) + 1, shape[0] * (a - 1) + 1

    def _total_shape(self, a: Any) -> Any:
        rows, columns = self.shape
        return rows * columns * a - (0 if self.associated else (rows - 1) * (columns - 1))

    def program(self, table: Any, concentration: Any) -> None:
        a, total, table = concentration, table.sum(), table.sum(axis=0)
        if self.sampling == "both":
            firsts = table[0, 0] - table.diagonal().min() + jnp.arange(self.tables)
            tables = _same_margins(table, firsts)
            logits = (self.associated * gammaln(tables + a) - gammaln(tables + 1)).sum(axis=1)
            place = table.diagonal().min().astype(int)
            numpyro.sample("table", dist.Categorical(logits=logits), obs=place)
            return
        table = table.T if self.sampling == "columns" else table
        by_row = self.sampling in ("rows", "columns")
        shapes = self._margin_shapes(a, table.shape)
        if self.associated:
            ones = jnp.ones(table.shape if by_row else table.size)
            chances = numpyro.sample("chances", dist.Dirichlet(a * ones)).reshape(table.shape)
        else:
            chances = numpyro.sample(
                "columns", dist.Dirichlet(shapes[1] * jnp.ones(table.shape[1]))
            )
            if not by_row:
                rows = numpyro.sample("rows", dist.Dirichlet(shapes[0] * jnp.ones(len(table))))
                chances = jnp.outer(rows, chances)
        if self.side:
            sign = self.side * (chances[0, 0] * chances[1, 1] - chances[0, 1] * chances[1, 0])
            numpyro.factor("side", jnp.where(sign > 0, math.log(2), -jnp.inf))
        if by_row:
            numpyro.sample("table", dist.Multinomial(table.sum(axis=1), chances), obs=table)
        elif self.sampling == "joint":
            numpyro.sample("table", dist.Multinomial(total, chances.ravel()), obs=table.ravel())
        else:
            rate = numpyro.sample("rate", dist.Gamma(self._total_shape(a), table.size * a / total))
            numpyro.sample("table", dist.Poisson(rate * chances), obs=table)

    def check_data(self, data: dict[str, Any]) -> dict[str, Any]:
        batches = np.array(as_counts("The table", data.get("table")), ndmin=3)
        table = batches.sum(axis=0)
        if table.shape != self.shape or not table.any():
            raise InputError(f"The table must have the shape {self.shape}, and some counts.")
        if self.shape != (2, 2) and (self.side or self.sampling == "both"):
            raise InputError("A one-sided test, and sampling 'both', take only a 2 x 2 table.")
        if self.side and self.sampling == "both":
            raise InputError("With both margins fixed there is no odds ratio to take a side on.")
        if self.side and table.sum(axis=1).max() + 2 * self.concentration > MAX_ORDERED_SHAPES:
            raise InputError(
                f"A one-sided test takes up to {MAX_ORDERED_SHAPES:,.0f} counts a row."
            )
        if self.sampling == "both" and self.tables != _count_tables(table):
            raise InputError("The table does not have the margins that the model holds fixed.")
        return {"table": batches}

    def _given_margins(self, table: Floats) -> float:
        count = self.tables
        if self.concentration == 1:
            return -math.log(count)
        if count > _MOST_TABLES:
            raise InputError(
                f"With both margins fixed and a concentration above 1, the smallest margin may "
                f"be up to {_MOST_TABLES:,}."
            )
        firsts = table[0, 0] - min(table.diagonal()) + np.arange(count)
        logs = [
            special.logsumexp(log_multiset(_same_margins(table, part), self.concentration).sum(1))
            for part in np.array_split(firsts, int(count) // 2**16 + 1)
        ]
        return float(log_multiset(table, self.concentration).sum() - special.logsumexp(logs))

    def integral(self, data: dict[str, Any]) -> Integral:
        a, error = self.concentration, 0.0
        log_z: Any
        whole = data["table"].sum(axis=0)
        table = whole.T if self.sampling == "columns" else whole
        by_row, total = self.sampling in ("rows", "columns"), table.sum()
        if not self.associated:
            shapes, log_z = self._margin_shapes(a, table.shape), log_hypergeometric(table)
            for axis in () if self.sampling == "both" else (0,) if by_row else (0, 1):
                log_z += log_dirichlet_multinomial(table.sum(axis=axis), shapes[1 - axis])
        elif self.sampling == "both":
            log_z = self._given_margins(table)
        else:
            log_z = log_dirichlet_multinomial(table if by_row else table.ravel(), a).sum()
        if self.sampling == "poisson":
            shape, rate = self._total_shape(a), table.size * a / total
            log_z += log_multiset(total, shape) - shape * math.log1p(1 / rate)
            log_z -= total * math.log1p(rate)
        if self.side:
            log_z += math.log(2) + log_chance_above(*(whole + a)[:: self.side])
            error = 1e-8 + 1e-14 * total
        # What is left of the factorials after the algebra is of this size.
        error += ROUNDING * (abs(log_z) + 30 * table.size * (a + math.sqrt(total)))
        return Integral(float(log_z), error if error >= UNSEEN or self.side else 0.0)

    def _draws(self, table: Floats, count: int, rng: np.random.Generator) -> dict[str, Floats]:
        if not self.associated or self.sampling == "both" or table.size > _MOST_DRAWN:
            return {}
        shapes = table + self.concentration
        if self.side:
            above, below = shapes[:: self.side]
            first = np.stack(draw_above(above, below, count, rng)[:: self.side], axis=1)
            within = special.expit(first[..., None] * [1, -1])
            chances = within * rng.dirichlet(shapes.sum(axis=1), count)[..., None]
        else:
            chances = rng.dirichlet(shapes.ravel(), count).reshape(count, *table.shape)
        if (axis := {"rows": 2, "columns": 1}.get(self.sampling)) is None:
            return _summaries(chances) | {"chances": chances}
        within, totals = chances / chances.sum(axis, keepdims=True), shapes.sum(axis - 1)
        found = _summaries(within * np.expand_dims(totals / totals.sum(), axis - 1))
        if table.shape == (2, 2):
            found["difference"] = within[:, 0, 0] - within[:, axis - 1, 2 - axis]
        return found | {"chances": within}

    def prior_draws(self, count: int, rng: np.random.Generator) -> dict[str, Floats]:
        return self._draws(np.zeros(self.shape), count, rng)

    def posterior_draws(
        self, data: dict[str, Any], count: int, rng: np.random.Generator
    ) -> dict[str, Floats]:
        return self._draws(data["table"].sum(axis=0), count, rng)


def _shown(table: Floats, rows: list[str], columns: list[str]) -> Table:
    most = slice(_MOST_SHOWN)
    pairs = zip(rows[most], table[most, most], strict=True)
    cells = [(name, *(f"{count:,.0f}" for count in row)) for name, row in pairs]
    notes = [f"The first {_MOST_SHOWN} rows and columns."] * (max(table.shape) > _MOST_SHOWN)
    return Table(("counts", *columns[most]), cells, notes)


def contingency(
    table: Any, sampling: str = "rows", concentration: float = 1.0, alternative: str = "two-sided"
) -> Comparison:
    """Test whether the rows and columns of a table of counts are associated.

    Args:
        table: Counts, as nested lists, an array, or a data frame such as `pandas.crosstab` gives.
            For `sequential`, a list of tables, with one for each batch of cases.
        sampling: What the design fixed: "rows", "columns", "both", only the total ("joint"), or
            nothing ("poisson").
        concentration: That of each cell in the Dirichlet prior, from 1 up.
        alternative: For 2 x 2, "greater" or "less" says how the odds ratio compares with 1.
            "greater" is that the first column is likelier in the first row than in the second.

    Examples:
        >>> import bayesodds as bo
        >>> bo.contingency([[50, 48], [21, 41]]).bayes_factor("alternative", "null")
        BF(alternative : null) = 1.886, log 0.634227: anecdotal evidence for alternative
    """
    batches = as_counts("The table", table)
    counts = batches.sum(axis=0) if batches.ndim == 3 else batches
    if counts.ndim != 2 or min(counts.shape) < 2:
        raise InputError(f"The table needs 2 or more rows and columns, not shape {counts.shape}.")
    if alternative not in SIDES:
        raise InputError(f"Unknown alternative {alternative!r}. {suggest(alternative, SIDES)}")
    rows, columns = (
        [f"{w} {k + 1}" for k in range(n)]
        for w, n in zip(("row", "column"), counts.shape, strict=True)
    )
    if hasattr(table, "columns"):
        rows, columns = [*map(str, table.index)], [*map(str, table.columns)]
    if min(counts.shape) > 2 and all(
        np.array_equal(t[-1], t[:-1].sum(0)) for t in (counts, counts.T)
    ):
        raise InputError("The table's last row and column are its totals. Leave them out.")
    side = {"greater": 1, "less": -1}.get(alternative, 0)
    model = Contingency(
        (len(rows), len(columns)), sampling, True, side, concentration, _count_tables(counts)
    )
    effects = {"cramers_v": "Cramér's V"}
    if counts.shape == (2, 2):
        one, (first, second) = (rows[0], columns) if sampling == "columns" else (columns[0], rows)
        effects = {
            "log_odds_ratio": f"the log odds ratio of {one}, in {first} to {second}",
            "difference": f"the rate of {one} in {first}, minus that in {second}",
        }
    sided = f", and the alternative has an odds ratio {alternative} than 1" * bool(side)
    prior = f"The prior is Gunel and Dickey's with concentration {model.concentration:g}, where "
    prior += f"{PLANS[sampling]}{sided}. The null is independence."
    about = About(
        "Contingency table", prior, _shown(counts, rows, columns), effects, "concentration"
    )
    null = replace(model, associated=False, side=0)
    return compared({ALTERNATIVE: model, NULL: null}, {"table": batches}, about)
