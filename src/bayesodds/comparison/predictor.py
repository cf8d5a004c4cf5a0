"""Run one fitted model on new data."""

from collections.abc import Callable, Collection, Hashable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, partial, reduce
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from bayesodds.comparison.summary import draw_count, flat_draws
from bayesodds.errors import BayesOddsError, InputError, ModelError, NotApplicableError, suggest
from bayesodds.estimators.result import Evidence
from bayesodds.frontends.binding import BoundModel, bind, unbind
from bayesodds.frontends.numpyro.build import as_fitted
from bayesodds.frontends.numpyro.checks import Site, check_site, inspect_site, is_factor
from bayesodds.frontends.numpyro.distributions import unwrap
from bayesodds.frontends.numpyro.simulation import Row, Trace, discrete_draws, simulator
from bayesodds.frontends.numpyro.traced_function import TracedFunction
from bayesodds.targets.findings import Findings, raise_findings
from bayesodds.targets.layout import Layout

_PROBES = 64


def _present(name: str, trace: Trace) -> Site:
    if name not in trace:
        raise InputError(f"With the new data it has no site {name!r}.")
    return trace[name]


def value_of(name: str, trace: Trace) -> Array:
    return jnp.asarray(_present(name, trace)["value"])


def density_of(name: str, trace: Trace) -> Array:
    site = _present(name, trace)
    if not site["is_observed"]:
        raise InputError(f"A density needs the outcomes at site {name!r}. Add them to the data.")
    check_site(site)
    return site["fn"].log_prob(site["value"])


def _survey(observed: list[str], trace: Trace) -> tuple[dict[str, Array], list[Any], Findings]:
    """Return which entries of each observed site count, which sites are factors, and any faults."""
    findings, kept = Findings(), {}
    for name, site in trace.items():
        if site["type"] == "sample":
            findings |= inspect_site(site)
        if name in observed:
            kept[name] = reduce(jnp.logical_and, unwrap(site["fn"])[1], jnp.asarray(True))
    return kept, [{name: None} for name in kept if is_factor(trace[name])], findings


def _altered(values: np.ndarray) -> np.ndarray:
    """Return other values of the same type in every place."""
    if values.dtype.kind == "f":
        return 2 * np.abs(np.nan_to_num(values)) + np.arange(1, values.size + 1).reshape(
            values.shape
        )
    return np.logical_not(values).astype(values.dtype)


def _other_last_rows(values: np.ndarray) -> list[np.ndarray]:
    """Return one above all the rest, one below, and the least, which is valid where that is not."""
    if values.dtype.kind == "b":
        return [~values[-1:]]
    least, most = (f(np.nan_to_num(values), axis=0, keepdims=True) for f in (np.min, np.max))
    return [2 * np.abs(most) + 1 if values.dtype.kind == "f" else most + 1, least - 1, least]


def _differ(before: np.ndarray, after: np.ndarray) -> np.ndarray:
    """Return which entries differ in any run. Readings of unlike shapes cannot be compared."""
    if before.shape != after.shape:
        return np.zeros(before.shape[1:], bool)
    return ~np.isclose(before, after, rtol=1e-9, atol=0, equal_nan=True).all(axis=0)


@dataclass
class Predictor:
    """A model with its posterior draws. `fresh` latents come from their priors instead."""

    fitted: BoundModel
    evidence: Evidence
    stream: tuple[int, ...]
    fresh: Collection[str] = ()

    @cached_property
    def layout(self) -> Layout:
        return as_fitted(self.fitted).layout

    @property
    def latents(self) -> list[str]:
        return [*(latent.name for latent in self.layout.latents), *self.layout.discrete]

    @property
    def observed(self) -> list[str]:
        return [site for site, _ in self.layout.observed if site not in self.fitted.edits.pinned]

    @property
    def unobserved(self) -> list[str]:
        return [*self.latents, *(site for site, _ in self.layout.deterministic)]

    @cached_property
    def rows(self) -> Row:
        draws, rng = flat_draws(self.evidence), np.random.default_rng(self.stream)
        given = {site: draws[site] for site in self.latents if site in draws}
        count = draw_count(draws)
        known = [*self.fresh, *given]
        given |= discrete_draws(self.fitted, self.layout, Row.many(count, given, rng), known)
        return Row.many(count, {s: v for s, v in given.items() if s not in self.fresh}, rng)

    def on(self, new: Mapping[str, Any], outcomes_needed: bool) -> BoundModel:
        """Bind new data. Old data never stand in for them: what is left out is None."""
        old, blanks = self.fitted, dict.fromkeys(self.fitted.data)
        if old.family is not None:
            blanks = {} if outcomes_needed else {str(old.family.outcome_name): 0}
        bound = bind(unbind(old, new), blanks | dict(new))
        return bound if bound.family else bound.edited(**old.edits._asdict())

    def traced_function(
        self, bound: BoundModel, read: Callable[[Trace], Any], redraw: bool
    ) -> TracedFunction:
        try:
            return simulator(bound, read, self.rows, redraw_data=redraw)
        except ModelError as error:
            if blanks := [name for name, value in bound.data.items() if value is None]:
                error.args = (
                    f"{error}\nThe new data leave out {', '.join(map(repr, blanks))}. "
                    "Pass all that the model reads; for an outcome, any values of the right "
                    "length will do.",
                )
            raise

    def probe(self, bound: BoundModel, read: Callable[[Trace], Any], redraw: bool) -> Any:
        """Return what a few runs read."""
        return self.traced_function(bound, read, redraw).rows(self.rows.at(slice(_PROBES)))

    def choose(self, bound: BoundModel, site: str | None, density: bool) -> tuple[str, np.ndarray]:
        """Check the data, and return the site to predict with its mask. By default it is the
        only observed one."""
        kept, marked, findings = self.probe(bound, partial(_survey, self.observed), not density)
        raise_findings(findings, self.layout.sites, possible=True)
        factors = {name for mark in marked for name in mark}
        counted = [name for name in self.observed if name in kept and kept[name].any()]
        drawable = [name for name in counted if name not in factors]
        if site is None:
            choices = drawable or (counted if density else [])
            if not choices:
                raise NotApplicableError("It observes nothing that can be drawn, or only a factor.")
            if len(choices) > 1:
                raise InputError(
                    f"It observes several sites. Name one as site: {', '.join(choices)}."
                )
            site = choices[0]
        allowed = counted if density else [*drawable, *self.unobserved]
        if site not in allowed:
            reason = "is masked or a factor" if site in kept else "is not there"
            raise InputError(f"The site {site!r} {reason}. {suggest(site, allowed)}")
        return site, kept[site][0] if site in kept else np.array(True)

    def _moves(self, bound: BoundModel, values: Any, read: Any, redraw: bool = False) -> Any:
        """Return where the reading changes when some arguments take other values."""
        before = self.probe(bound, read, redraw)
        with suppress(BayesOddsError):
            return _differ(before, self.probe(bound.setting(values), read, redraw))
        return np.zeros(before.shape[1:], bool)

    def _pools(self, site: str, columns: dict[str, np.ndarray]) -> Iterator[str]:
        """Yield each column whose last row changes the density of the others.

        It is the last, so that lags and running sums pass.
        """
        read, length = partial(density_of, site), len(next(iter(columns.values())))
        for name, values in columns.items():
            for last in _other_last_rows(np.asarray(values)):
                moved = self._moves(self.fitted, {name: np.concatenate([values[:-1], last])}, read)
                if moved.shape[:1] == (length,) and moved[:-1].any():
                    yield name
        # The number of rows is a statistic too.
        every = self.fitted.hyperparameters | self.fitted.data
        fewer = {n: v[:-1] for n, v in every.items() if getattr(v, "shape", ())[:1] == (length,)}
        with suppress(BayesOddsError):
            before, after = (
                self.probe(b, read, False) for b in (self.fitted, self.fitted.setting(fewer))
            )
            if before.shape[1:2] == (length,) and _differ(before[:, :-1], after).any():
                yield next(iter(columns))

    def check_rows_stand_alone(self, bound: BoundModel) -> None:
        """Refuse a model that uses a statistic of all its rows, which new rows would change."""
        old, new = (b.hyperparameters | b.data for b in (self.fitted, bound))
        for site, shape in self.layout.observed if bound.family is None else ():
            columns = {
                name: values
                for name, values in old.items()
                if getattr(values, "shape", ())[:1] == shape[:1] > (1,)
                and values.dtype.kind in "biuf"
                and not np.array_equal(values, new[name])
            }
            for name in self._pools(site, columns) if columns else ():
                raise InputError(
                    f"It works something out from all the rows of {name!r}, such as their mean or "
                    "number, which would differ for the new ones. Do that outside the model, or "
                    "set as_written if it is meant."
                )

    def check_outcomes_unused(self, bound: BoundModel, site: str) -> None:
        """Refuse a model whose draws would depend on the values that stand in for its outcomes."""
        if bound.family is not None:
            return

        def outcomes(trace: Trace) -> Array:
            sites = [trace[name] for name in self.observed if name in trace]
            values = [jnp.ravel(site["value"]) for site in sites if site["is_observed"]]
            return jnp.concatenate([jnp.zeros(0), *values])

        for name, values in bound.data.items():
            if not getattr(values, "shape", ()) or values.dtype.kind not in "biuf":
                continue
            moves = partial(self._moves, bound, {name: _altered(np.asarray(values))})
            if moves(outcomes, False).any() and moves(partial(value_of, site), True).any():
                raise InputError(
                    f"Its predictions depend on the values given for the outcome {name!r}, as with "
                    "lags. To condition on those values, set as_written. To forecast, write the "
                    "recursion with scan."
                )

    def draw_site(self, site: str) -> np.ndarray | None:
        """Return posterior draws of a site that the estimate did not keep, if there is one."""
        if self.fitted.family is not None or site not in self.unobserved:
            return None
        return self.traced_function(self.fitted, partial(value_of, site), False).rows(self.rows)


def predictors(
    models: Mapping[Hashable, BoundModel],
    evidence: Mapping[Hashable, Evidence],
    seed: int,
    fresh: Collection[str] = (),
) -> dict[Hashable, Predictor]:
    return {
        name: Predictor(bound, evidence[name], (seed, number), fresh)
        for number, (name, bound) in enumerate(models.items())
    }
