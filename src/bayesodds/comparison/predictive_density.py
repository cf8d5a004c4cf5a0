"""Model-averaged predictive densities of new outcomes."""

import math
from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from typing import Any

import jax.numpy as jnp
import numpy as np
from scipy.special import logsumexp

from bayesodds.comparison.averaging import effective_draws
from bayesodds.comparison.odds import Odds
from bayesodds.comparison.prediction import NewData, Prepared, prepare
from bayesodds.comparison.predictor import density_of
from bayesodds.comparison.summary import MOST_PRINTED, plain
from bayesodds.comparison.table import Table, Tabulated
from bayesodds.errors import BayesOddsError
from bayesodds.frontends.binding import BoundModel
from bayesodds.frontends.numpyro.checks import is_factor
from bayesodds.numerics.printing import with_error
from bayesodds.numerics.weights import Floats

_LEAST_EFFECTIVE = 50
_CHUNK_SIZE = 2**22
_NEGLIGIBLE = 0.02  # of the average, for the most that a poorly known model could add


@dataclass(frozen=True, eq=False, repr=False)
class PredictiveDensity(Tabulated):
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

    def table(self) -> Table:
        columns = [np.ravel(part)[:MOST_PRINTED] for part in (self.log, self.se, self.best)]
        rows: list[tuple[str, ...]] = [
            (str(number), with_error(log, error), f"{best:.3f}")
            for number, (log, error, best) in enumerate(zip(*columns, strict=True))
        ]
        notes = []
        if (count := np.size(self.log)) > 1:
            notes.append(
                f"Over all {count:,} outcomes, the logs add up to {np.sum(self.log):.3f}. "
                f"The joint log density is {with_error(self.joint, self.joint_se)}."
            )
        if np.isnan([self.joint, np.sum(self.log)]).any():
            notes.append("A density is nan where too few posterior draws come near the outcomes.")
        elif not np.all(self.reliable):
            notes.append("UNRELIABLE: it rests on an unreliable estimate.")
        return Table(("outcome", "averaged log density", f"{self.best_model} alone"), rows, notes)


def _with_joint(logs: Floats) -> Floats:
    logs = logs.reshape(len(logs), -1)
    return np.column_stack([logs, logs.sum(axis=1)])


def _log_moments(part: Prepared) -> Floats:
    """Return the log means of each density and of its square. The last column is the joint one."""
    rows, size = part.predictor.rows, math.prod(part.shape)
    count, chunk = len(rows.seed), max(_CHUNK_SIZE // max(size, 1), part.traced_function.batch)
    sums = np.full((2, size + 1), -np.inf)
    for start in range(0, count, chunk):
        logs = _with_joint(part.traced_function.rows(rows.at(slice(start, start + chunk))))
        sums = np.logaddexp(sums, [logsumexp(logs, axis=0), logsumexp(2 * logs, axis=0)])
    return sums - np.log(count)


def _log_ceiling(part: Prepared) -> Any:
    """Return about the highest density that the model can give, judged by its own draws."""

    def read(trace: Any) -> Any:
        site, logs = trace[part.site], density_of(part.site, trace)
        if is_factor(site) or site["fn"].support.is_discrete:
            return jnp.full_like(logs, np.inf if is_factor(site) else 0.0)
        return logs + math.prod(site["fn"].event_shape) / 2  # a typical draw lies below the peak

    try:
        logs = part.predictor.probe(part.bound, read, redraw=True)
    except BayesOddsError:
        return np.inf
    return _with_joint(logs.max(axis=0, keepdims=True))[0]


@np.errstate(invalid="ignore", over="ignore")
def predictive_density(
    odds: Odds, models: Mapping[Hashable, BoundModel], new: NewData
) -> PredictiveDensity:
    """See `Comparison.predictive_density`."""
    prepared = prepare(odds, models, new, density=True)
    logs, variances, unknown = {}, {}, np.array(-np.inf)
    for name, part in prepared.items():
        (log, squares), rows = _log_moments(part), part.predictor.rows
        size = effective_draws(odds.evidence[name], len(rows.seed))
        exact = not part.predictor.latents
        variance = (
            np.zeros_like(log) if exact else np.maximum(np.expm1(squares - 2 * log), 0) / size
        )
        thin = ~(variance <= 1 / _LEAST_EFFECTIVE)
        logs[name], variances[name] = np.where(thin, np.nan, log), np.where(thin, 0.0, variance)
        if thin.any():
            # Such an estimate may be far too low. Parameters that no draw came near have about
            # 3 / size of the posterior at most, and cannot do better than the ceiling.
            most = np.logaddexp(log, _log_ceiling(part) + np.log(3 / size))
            unknown = np.logaddexp(
                unknown, np.where(thin, odds.log_probability[name] + most, -np.inf)
            )

    terms = {
        n: odds.log_probability[n] + np.where(np.isnan(v), -np.inf, v) for n, v in logs.items()
    }
    total = logsumexp(list(terms.values()), axis=0)
    shares = {name: np.exp(term - total) for name, term in terms.items()}
    doubt = np.where(unknown == -np.inf, 0.0, np.exp(unknown - total))
    variance = doubt**2 + sum(share**2 * variances[name] for name, share in shares.items())
    from_odds = odds.error_of({name: s - odds.probability[name] for name, s in shares.items()})
    errors = np.where(total == -np.inf, 0.0, np.hypot(np.sqrt(variance), from_odds))
    total, errors = (np.where(doubt <= _NEGLIGIBLE, part, np.nan) for part in (total, errors))

    def each(values: Any) -> Any:
        return plain(values[:-1].reshape(prepared[odds.best].shape))

    return PredictiveDensity(
        each(total),
        each(errors),
        each(~np.isnan(total) & odds.reliable),
        float(total[-1]),
        float(errors[-1]),
        {name: each(log) for name, log in logs.items()},
        odds.best,
    )
