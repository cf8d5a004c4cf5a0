"""Model-averaged predictive draws and densities for new data."""

from collections.abc import Collection, Hashable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array
from scipy.special import logsumexp

from bayesodds.comparison.averaging import average_draws, effective_draws, flat_draws
from bayesodds.comparison.by_name import blaming, check_keys, share_out
from bayesodds.comparison.odds import Odds
from bayesodds.comparison.summary import Averaged, plain
from bayesodds.errors import InputError, ModelError, NotApplicableError, suggest
from bayesodds.estimators.problem import DRAWS
from bayesodds.model.binding import BoundModel, bind, check_mapping, unbind
from bayesodds.model.build import build_target
from bayesodds.model.checks import Findings, check_site, inspect_site, raise_findings
from bayesodds.model.routine import Routine
from bayesodds.model.simulation import Row, Trace, discrete_draws, is_factor, simulator
from bayesodds.numerics.printing import with_error
from bayesodds.numerics.weights import Floats

MAX_PREDICTED = 200_000_000  # numbers, over all models
_LEAST_EFFECTIVE = 50
_CHUNK_SIZE = 2**22


class NewData(NamedTuple):
    """The arguments of `Comparison.predict`."""

    data: Mapping[str, Any] | None
    site: str | Mapping[Any, str] | None
    fresh: Collection[str]
    by_model: Mapping[Any, Mapping[str, Any]] | None
    seed: int


@dataclass(frozen=True, eq=False, repr=False)
class PredictiveDensity:
    """Log predictive densities: `log` of each new outcome, and `joint` of all together.

    One that rests on too few posterior draws is NaN, and false in `reliable`.
    """

    log: Any
    se: Any
    reliable: Any
    joint: float
    joint_se: float
    by_model: dict[Hashable, Any]
    best_model: Hashable

    @property
    def best(self) -> Any:
        """`log` under the most probable model alone."""
        return self.by_model[self.best_model]

    def __repr__(self) -> str:
        doubtful = np.size(self.reliable) - np.count_nonzero(self.reliable)
        return (
            f"PredictiveDensity({np.size(self.log):,} outcomes, {doubtful:,} unreliable, "
            f"sum of logs {np.sum(self.log):.3f}, "
            f"joint log {with_error(self.joint, self.joint_se)})"
        )


def _rebind(bound: BoundModel, new: dict[str, Any], outcomes_needed: bool) -> BoundModel:
    """Bind new data. Old data never stand in for them: what is left out is None."""
    blanks = dict.fromkeys(bound.data)
    if bound.family is not None:
        blanks = {} if outcomes_needed else {bound.family.outcome_name: 0}
    rebound = bind(unbind(bound, new), blanks | new)
    return rebound if bound.family else rebound.edited(**bound.edits._asdict())


@contextmanager
def _explaining_blanks(bound: BoundModel) -> Iterator[None]:
    try:
        yield
    except ModelError as error:
        if blanks := [name for name, value in bound.data.items() if value is None]:
            error.args = (
                f"{error}\nThe new data leave out {', '.join(map(repr, blanks))}. Pass all that "
                "the model reads; for an outcome, any values of the right length will do.",
            )
        raise


def _outcome(trace: Trace, observed: list[str], site: str | None, density: bool) -> str:
    """Return the site to predict: the one named, or else the only one that was observed."""
    present = [name for name in observed if name in trace]
    drawable = [name for name in present if not is_factor(trace[name])]
    if site is not None:
        others = [n for n, s in trace.items() if s["type"] in ("sample", "deterministic")]
        allowed = present if density else [n for n in others if n in drawable or n not in present]
        if site not in allowed:
            raise InputError(f"It has no site {site!r} to predict. {suggest(site, allowed)}")
        return site
    choices = drawable or (present if density else [])
    if not choices:
        raise NotApplicableError("It observes nothing that can be drawn: a factor has no draws.")
    if len(choices) > 1:
        raise InputError(f"It observes several sites. Name one as site: {', '.join(choices)}.")
    return choices[0]


def _read(
    observed: list[str], site: str | None, density: bool, trace: Trace
) -> tuple[dict[str, Array], Findings]:
    name, findings = _outcome(trace, observed, site, density), Findings()
    for other in trace.values():
        if other["type"] == "sample":
            findings |= inspect_site(other)
    chosen = trace[name]
    if not density:
        return {name: jnp.asarray(chosen["value"])}, findings
    if not chosen["is_observed"]:
        raise InputError(f"A density needs the outcomes at site {name!r}. Add them to the data.")
    check_site(chosen)
    return {name: chosen["fn"].log_prob(chosen["value"])}, findings


def _prepare(
    odds: Odds, models: Mapping[Hashable, BoundModel], new: NewData, density: bool
) -> dict[Hashable, tuple[Routine, Row, str, tuple[int, ...]]]:
    """Return each model's routine, its posterior draws, and the outcome's name and shape."""
    own, sites = new.by_model or {}, new.site if isinstance(new.site, Mapping) else {}
    check_keys("by_model", own, models)
    check_keys("site", sites, models)
    shares = share_out({n: unbind(m) for n, m in models.items()}, check_mapping(new.data))
    layouts = {name: build_target(models[name]).layout for name in odds.possible}
    fresh = [new.fresh] if isinstance(new.fresh, str) else list(new.fresh)
    latents = {n: [*(s.name for s in lay.latents), *lay.discrete] for n, lay in layouts.items()}
    known = dict.fromkeys(site for names in latents.values() for site in names)
    for site in set(fresh) - set(known):
        raise InputError(f"fresh names no latent site {site!r}. {suggest(site, known)}")

    rng, prepared = np.random.default_rng(new.seed), {}
    for name, layout in layouts.items():
        with blaming(name):
            bound, draws = models[name], flat_draws(odds.evidence[name])
            given = {site: draws[site] for site in latents[name] if site in draws}
            rows = Row.many(len(next(iter(given.values()), range(DRAWS))), given, rng)
            given |= discrete_draws(bound, layout, rows, [*fresh, *given])
            rows = Row.many(len(rows.seed), {s: v for s, v in given.items() if s not in fresh}, rng)
            if new.data is not None or name in own:
                bound = _rebind(bound, shares[name] | check_mapping(own.get(name)), density)
            observed = [site for site, _ in layout.observed if site not in bound.edits.pinned]
            wanted = sites.get(name) if isinstance(new.site, Mapping) else new.site
            with _explaining_blanks(bound):
                read = partial(_read, observed, wanted, density)
                routine = simulator(bound, read, rows, redraw_data=not density)
            routine.check_indices(rows.at(0))
            first, findings = routine.rows(rows.at(slice(64)))
            raise_findings(findings, layout.sites, possible=True)
            ((site, values),) = first.items()
            prepared[name] = routine, rows, site, values.shape[1:]
    return prepared


def predict(odds: Odds, models: Mapping[Hashable, BoundModel], new: NewData) -> Averaged:
    """See `Comparison.predict`."""
    prepared = _prepare(odds, models, new, density=False)
    size = sum(len(rows.seed) * int(np.prod(shape)) for _, rows, _, shape in prepared.values())
    if size > MAX_PREDICTED:
        raise InputError(
            f"The predictive draws would hold {size:,} numbers; the limit is {MAX_PREDICTED:,}. "
            "Predict fewer rows at a time."
        )
    draws = {n: routine.rows(rows)[0][site] for n, (routine, rows, site, _) in prepared.items()}
    return average_draws(odds, prepared[odds.best][2], draws)


def _log_moments(routine: Routine, rows: Row, site: str, size: int) -> Floats:
    """Return the log means of each density and of its square. The last column is the joint one."""
    count, chunk = len(rows.seed), max(_CHUNK_SIZE // max(size, 1), routine.batch)
    sums = np.full((2, size + 1), -np.inf)
    for start in range(0, count, chunk):
        logs = routine.rows(rows.at(slice(start, start + chunk)))[0][site]
        logs = logs.reshape(len(logs), size)
        logs = np.column_stack([logs, logs.sum(axis=1)])
        sums = np.logaddexp(sums, [logsumexp(logs, axis=0), logsumexp(2 * logs, axis=0)])
    return sums - np.log(count)


def _blank_if_thin(log: Floats, variance: Any, exact: bool) -> Floats:
    return log if exact else np.where(variance <= 1 / _LEAST_EFFECTIVE, log, np.nan)


@np.errstate(invalid="ignore", over="ignore")
def predictive_density(
    odds: Odds, models: Mapping[Hashable, BoundModel], new: NewData
) -> PredictiveDensity:
    """See `Comparison.predictive_density`."""
    prepared = _prepare(odds, models, new, density=True)
    shapes = {name: shape for name, (*_, shape) in prepared.items()}
    sizes = {int(np.prod(shape)) for shape in shapes.values()}
    if len(sizes) > 1:
        raise InputError(f"The models split the new outcomes into different shapes: {shapes}.")
    (size,) = sizes
    logs, variances, exact = {}, {}, {}
    for name, (routine, rows, site, _) in prepared.items():
        logs[name], squares = _log_moments(routine, rows, site, size)
        spread = np.maximum(np.expm1(squares - 2 * logs[name]), 0.0)
        variances[name] = spread / effective_draws(odds.evidence[name], len(rows.seed))
        exact[name] = not rows.given and not new.fresh

    terms = {name: odds.log_probability[name] + log for name, log in logs.items()}
    total = logsumexp(list(terms.values()), axis=0)
    shares = {name: np.exp(term - total) for name, term in terms.items()}
    variance = sum(np.where(s == 0, 0.0, s**2 * variances[name]) for name, s in shares.items())
    total = _blank_if_thin(total, variance, all(exact.values()))
    from_odds = odds.error_of({name: s - odds.probability[name] for name, s in shares.items()})
    errors = np.where(total == -np.inf, 0.0, np.hypot(np.sqrt(variance), from_odds))
    errors[np.isnan(total)] = np.nan

    def each(values: Any) -> Any:
        return plain(values[:-1].reshape(shapes[odds.best]))

    return PredictiveDensity(
        each(total),
        each(errors),
        each(~np.isnan(total) & odds.reliable),
        float(total[-1]),
        float(errors[-1]),
        {
            name: each(_blank_if_thin(log, variances[name], exact[name]))
            for name, log in logs.items()
        },
        odds.best,
    )
