"""Average the posterior of a quantity over models."""

from collections.abc import Hashable, Mapping
from numbers import Real
from typing import Any

import numpy as np

from bayesodds.comparison.by_name import blaming, check_keys
from bayesodds.comparison.odds import Odds
from bayesodds.comparison.summary import Averaged, Summary, plain
from bayesodds.errors import InputError, suggest
from bayesodds.estimators.problem import DRAWS
from bayesodds.estimators.result import Evidence
from bayesodds.inference.diagnostics import chain_size


def flat_draws(evidence: Evidence) -> dict[str, np.ndarray]:
    """Return the draws with chains laid end to end."""
    return {
        name: values.reshape(values.shape[0] * values.shape[1], *values.shape[2:])
        for name, values in evidence.draws.items()
    }


def effective_draws(evidence: Evidence, count: int) -> float:
    """Return how many independent draws `count` runs from the model's posterior are worth."""
    columns = [v.reshape(*v.shape[:2], -1) for v in evidence.draws.values() if v.size][:16]
    sizes = [chain_size(v[..., i] * 1.0) for v in columns for i in {0, v.shape[2] - 1}]
    # Resampled draws also carry the error of the weighted ones behind them.
    return 1 / (1 / min([count, *sizes]) + 1 / max(evidence.diagnostics.get("ess", np.inf), 1.0))


def average_draws(odds: Odds, name: str, draws: Mapping[Hashable, np.ndarray]) -> Averaged:
    """Mix each model's draws of one quantity by the posterior probabilities."""
    shapes = {model: values.shape[1:] for model, values in draws.items()}
    if len(set(shapes.values())) > 1:
        raise InputError(
            f"{name!r} has different shapes in the models: {shapes}. Give a function of the draws "
            "that picks out the part they share."
        )
    by_model = {}
    for model, values in draws.items():
        if not np.isfinite(values).all():
            raise InputError(f"Model {model!r} gives values of {name!r} that are NaN or infinite.")
        moves = values * 1.0 - values[0]  # so that a constant has no rounding error
        error = moves.std(axis=0) / np.sqrt(effective_draws(odds.evidence[model], len(values)))
        mean = values[0] + moves.mean(axis=0)
        by_model[model] = Summary(((1.0, values),), plain(mean), plain(error))
    weights = {model: odds.probability[model] for model in draws}
    mean = sum(weights[model] * summary.mean for model, summary in by_model.items())
    slopes = {model: weights[model] * (summary.mean - mean) for model, summary in by_model.items()}
    errors = [weights[model] * summary.mean_se for model, summary in by_model.items()]
    error = np.hypot.reduce([odds.error_of(slopes), *errors])
    parts = tuple((weights[model], values) for model, values in draws.items())
    return Averaged(parts, plain(mean), plain(error), name, by_model, odds.best, odds.reliable)


def _same_for_fewer(function: Any, draws: dict[str, np.ndarray], value: np.ndarray) -> bool:
    """Tell a constant from a summary such as a mean, which would lose the posterior's spread."""
    return value.dtype.kind in "biuf" and bool(
        function({k: v[:1] for k, v in draws.items()}) == value
    )


def _evaluate(quantity: Any, evidence: Evidence, absent: Any) -> np.ndarray | float:
    draws = flat_draws(evidence)
    if isinstance(quantity, Real):
        return float(quantity)
    if isinstance(quantity, str):
        if quantity in draws:
            return draws[quantity]
        if absent is not None:
            return float(absent)
        raise InputError(
            f"There are no draws of {quantity!r}. {suggest(quantity, draws)} If the model holds "
            "it fixed, give that value as absent."
        )
    if not callable(quantity):
        raise InputError(f"A quantity is a site name, a function or a number, not {quantity!r}.")
    try:
        values = np.asarray(quantity(draws))
    except KeyError as error:
        # Not `absent`: exp(slope), say, is not 0 where the slope is.
        raise InputError(
            f"The function needs {error}, of which there are no draws. Give this model's own "
            "quantity in a dict by model name, or use draws.get(name, value)."
        ) from error
    except Exception as error:  # the user's code may raise anything
        raise InputError(f"The function failed. {type(error).__name__}: {error}") from error
    count = len(next(iter(draws.values()), ()))
    if values.dtype.kind not in "biuf" or values.shape[:1] != (count,):
        if values.ndim == 0 and _same_for_fewer(quantity, draws, values):
            return float(values)
        raise InputError(
            f"The function must return numbers with one row for each of the {count:,} draws, "
            f"not shape {values.shape}."
        )
    return values


def average(odds: Odds, quantity: Any, absent: float | None, name: str | None) -> Averaged:
    """See `Comparison.average`."""
    if absent is not None and not isinstance(absent, Real):
        raise InputError(f"absent must be a number, not {absent!r}.")
    chosen = quantity if isinstance(quantity, Mapping) else dict.fromkeys(odds.evidence, quantity)
    check_keys("quantity", chosen, odds.evidence)
    found = {}
    for model in odds.possible:
        with blaming(model):
            if model not in chosen and absent is None:
                raise InputError("No quantity is given for it. Add one, or give absent.")
            found[model] = _evaluate(chosen.get(model, absent), odds.evidence[model], absent)
    name = name or next((q for q in chosen.values() if isinstance(q, str)), "quantity")
    shapes = [np.shape(values) for values in found.values() if np.ndim(values)]
    if not shapes and not all(isinstance(q, Real) for q in chosen.values()):
        sites = dict.fromkeys(site for e in odds.evidence.values() for site in e.draws)
        if any(odds.evidence[model].draws for model in found):
            raise InputError(f"No model has draws of {name!r}. {suggest(name, sites)}")
    shape = shapes[0] if shapes else (DRAWS,)
    draws = {m: np.broadcast_to(v, np.shape(v) or shape) for m, v in found.items()}
    return average_draws(odds, name, draws)
