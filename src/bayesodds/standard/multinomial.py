"""The multinomial test: counts against given proportions, and an order of their rates."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from scipy import special

from bayesodds.comparison.about import About
from bayesodds.comparison.result import Comparison
from bayesodds.comparison.table import Table
from bayesodds.errors import InputError
from bayesodds.frontends.family import Family
from bayesodds.numerics.adaptive import ROUNDING, Integral
from bayesodds.numerics.counts import log_dirichlet_multinomial, log_multinomial
from bayesodds.numerics.gamma_order import draw_rising, log_chance_rising
from bayesodds.numerics.inputs import one_number
from bayesodds.numerics.printing import UNSEEN
from bayesodds.numerics.weights import Floats
from bayesodds.standard.effect import ALTERNATIVE, NULL, compared
from bayesodds.standard.frames import level_name
from bayesodds.standard.orders import ORDER, UNRESTRICTED, positions, read_order
from bayesodds.standard.samples import as_counts, as_sample

_MOST_SHOWN, _MOST_DRAWN = 60, 2500


@dataclass(frozen=True)
class Multinomial(Family):
    """The proportions are `fixed`, or else Dirichlet, with those at `order` rising."""

    data_names = row_names = ("counts",)
    size: int
    fixed: tuple[float, ...] = ()
    order: tuple[int, ...] = ()
    concentration: float = 1.0

    def __post_init__(self) -> None:
        value = one_number("concentration", self.concentration, 0.01 if self.order else 1e-8, 1e8)
        object.__setattr__(self, "concentration", value)

    @property
    def hyperparameter_names(self) -> tuple[str, ...]:  # type: ignore[override]
        return () if self.fixed else ("concentration",)

    def program(self, counts: Any, concentration: Any = None) -> None:
        if self.fixed:
            p = numpyro.deterministic("p", jnp.array(self.fixed))
        else:
            p = numpyro.sample("p", dist.Dirichlet(concentration * jnp.ones(self.size)))
        if self.order:
            holds = jnp.all(jnp.diff(p[np.array(self.order)]) > 0)
            numpyro.factor("order", jnp.where(holds, math.lgamma(len(self.order) + 1), -jnp.inf))
        numpyro.sample("counts", dist.Multinomial(counts.sum(), p), obs=counts.sum(axis=0))

    def check_data(self, data: dict[str, Any]) -> dict[str, Any]:
        counts = np.atleast_2d(as_counts("counts", data.get("counts")))
        if counts.shape[1:] != (self.size,) or not counts.any():
            raise InputError(f"counts must be a list of {self.size}, not all of them 0.")
        return {"counts": counts}

    def integral(self, data: dict[str, Any]) -> Integral:
        counts, error = data["counts"].sum(axis=0), 0.0
        if self.fixed:
            log_z = log_multinomial(counts, np.log(self.fixed))
        else:
            log_z = log_dirichlet_multinomial(counts, self.concentration)
        if self.order:
            log, error = log_chance_rising(counts[[*self.order]] + self.concentration)
            log_z += log + math.lgamma(len(self.order) + 1)
        error += ROUNDING * (
            abs(log_z) + 30 * self.size * (self.concentration + counts.sum() ** 0.5)
        )
        return Integral(float(log_z), error if error >= UNSEEN or self.order else 0.0)

    def _draws(self, counts: Floats, count: int, rng: np.random.Generator) -> dict[str, Floats]:
        if self.fixed or self.size > _MOST_DRAWN:
            return {}
        p, order = rng.dirichlet(counts + self.concentration, count), [*self.order]
        if order:
            logs = draw_rising(counts[order] + self.concentration, count, rng)
            p[:, order] = p[:, order].sum(axis=1, keepdims=True) * special.softmax(logs, axis=1)
        return {"p": p}

    def prior_draws(self, count: int, rng: np.random.Generator) -> dict[str, Floats]:
        return self._draws(np.zeros(self.size), count, rng)

    def posterior_draws(
        self, data: dict[str, Any], count: int, rng: np.random.Generator
    ) -> dict[str, Floats]:
        return self._draws(data["counts"].sum(axis=0), count, rng)


def _expected(given: Any, names: list[str]) -> Floats:
    if hasattr(given, "keys"):
        given = {level_name(name): given[name] for name in given.keys()}  # noqa: SIM118
        if {*given} != {*names}:
            raise InputError(f"expected must name the categories {', '.join(names)}.")
        given = [given[name] for name in names]
    shares = np.ones(len(names)) if given is None else as_sample("expected", given)
    if len(shares) != len(names) or not (shares > 0).all():
        raise InputError(f"expected must be {len(names)} proportions or counts, all above 0.")
    return shares / shares.sum()


def multinomial(
    counts: Any, expected: Any = None, concentration: float = 1.0, *, order: Any = None
) -> Comparison:
    """Test counts against the `expected` proportions, which are equal by default.

    Args:
        counts: A list, whose categories are named p1, p2 and so on, or a dict or Series by name.
            For `sequential`, a list of lists, with one for each batch of cases.
        concentration: That of each category in the alternative's Dirichlet prior.
        order: As in "p1 > p2 > p3". The models are then "order", "unrestricted" and "null".

    Examples:
        >>> import bayesodds as bo
        >>> bo.multinomial([18, 7, 5]).bayes_factor("alternative", "null").verdict
        'substantial evidence for alternative'
    """
    by_name = isinstance(counts, Mapping) or hasattr(counts, "value_counts")
    batches = as_counts("counts", [count for _, count in counts.items()] if by_name else counts)
    values = batches.sum(axis=0) if batches.ndim == 2 and not hasattr(counts, "items") else batches
    if values.ndim != 1 or len(values) < 2:
        raise InputError("counts must be a list of 2 or more.")
    names = [f"p{k + 1}" for k in range(len(values))]
    names = [level_name(name) for name, _ in counts.items()] if by_name else names
    free, shares = Multinomial(len(names), concentration=concentration), _expected(expected, names)
    data, models = free.check_data({"counts": batches}), {ALTERNATIVE: free}
    prior = (
        f"The proportions have a Dirichlet prior with concentration {free.concentration:g}, and "
    )
    prior += f"under the null they are {'equal' if expected is None else 'the expected ones'}."
    if order is not None:
        rising = read_order(order)
        models = {ORDER: replace(free, order=positions(rising, names)), UNRESTRICTED: free}
        prior += f" The order is {' < '.join(rising)}."
    rows: list[tuple[str, ...]] = [
        (name, f"{count:,.0f}", f"{count / values.sum():.4g}", f"{share:.4g}")
        for name, count, share in [*zip(names, values, shares, strict=True)][:_MOST_SHOWN]
    ]
    notes = [f"The first {_MOST_SHOWN} of {len(names):,}."] * (len(names) > _MOST_SHOWN)
    effects = {f"p[{k}]": f"the proportion of {row[0]}" for k, row in enumerate(rows)}
    table = Table(("category", "count", "proportion", "expected"), rows, notes)
    models[NULL] = replace(free, fixed=tuple(shares.tolist()))
    return compared(models, data, About("Multinomial test", prior, table, effects, "concentration"))
