"""Average the posterior of a quantity over models."""

import re
from collections.abc import Hashable, Mapping
from numbers import Real
from typing import Any

import numpy as np

from bayesodds.comparison.by_name import blaming, check_keys
from bayesodds.comparison.odds import Odds
from bayesodds.comparison.predictor import Predictor
from bayesodds.comparison.summary import Averaged, Summary, draw_count, flat_draws, plain
from bayesodds.errors import BayesOddsError, InputError, NotApplicableError, suggest
from bayesodds.estimators.result import DRAWS, Evidence, LazyDraws
from bayesodds.inference.diagnostics import chain_size


def effective_draws(evidence: Evidence, count: int) -> float:
    """Return how many independent draws `count` runs from the model's posterior are worth."""
    if isinstance(evidence.draws, LazyDraws):  # a family's are independent
        return count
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
            "or a name such as 'slopes[0]' that picks out one entry."
        )
    by_model = {}
    for model, values in draws.items():
        if not np.isfinite(values).all():
            raise InputError(f"Model {model!r} gives values of {name!r} that are NaN or infinite.")
        moves = values * 1.0 - values[0]  # so that a constant has no rounding error
        error = moves.std(axis=0) / np.sqrt(effective_draws(odds.evidence[model], len(values)))
        mean = values[0] + moves.mean(axis=0)
        by_model[model] = Summary(((1.0, values),), plain(mean), plain(error))
    mixture, lot = odds.mixture
    weights = {model: mixture.get(model, odds.probability[model]) for model in draws}
    mean = sum(weights[model] * summary.mean for model, summary in by_model.items())
    slopes = {model: weights[model] * (summary.mean - mean) for model, summary in by_model.items()}
    errors = [weights[model] * summary.mean_se for model, summary in by_model.items()]
    errors += [slopes[model] for model in draws if lot and weights[model] == lot]
    error = np.hypot.reduce([odds.error_of(slopes), *errors])
    parts = tuple((weights[model], values) for model, values in draws.items())
    return Averaged(
        parts, plain(mean), plain(error), name, by_model, odds.best, odds.reliable, odds.stage
    )


class _AbsentError(KeyError):
    """The model has no such site or entry."""


class _Draws(dict[str, np.ndarray]):
    """A model's draws. Sites that it has, but of which none were kept, are drawn when asked for."""

    def __init__(self, evidence: Evidence, predictor: Predictor | None) -> None:
        super().__init__(flat_draws(evidence))
        self._predictor, self.count = predictor, draw_count(self)
        for site, value in predictor.fitted.edits.pinned.items() if predictor else ():
            self[site] = np.full(self.count, value)

    def __missing__(self, name: str) -> np.ndarray:
        if entry := re.fullmatch(r"(.+)\[(\d+(?:, *\d+)*)\]", str(name)):
            values, place = self[entry[1]], tuple(map(int, entry[2].split(",")))
            if len(place) < values.ndim and np.less(place, values.shape[1 : len(place) + 1]).all():
                return np.moveaxis(values, 0, len(place))[place]
        elif self._predictor is None:
            raise NotApplicableError(
                f"There are no draws of {name!r}, and the model that could tell why was not "
                "stored. Give the quantity in a dict by model name, for the models that have it."
            )
        elif (drawn := self._predictor.draw_site(name)) is not None:
            return drawn
        raise _AbsentError(name)

    def get(self, name: str, default: Any = None) -> Any:
        try:
            return self[name]
        except _AbsentError:
            return default


def kept_draws(evidence: Evidence, name: str) -> np.ndarray | None:
    """Return the flat draws of a site or of an entry of one, if the result has them."""
    try:
        return _Draws(evidence, None).get(name)
    except NotApplicableError:
        return None


def _apply(function: Any, draws: _Draws) -> np.ndarray:
    try:
        values = np.asarray(function(draws))
        # A lone number may be a constant. A summary such as a mean would lose the spread.
        constant = values.ndim == 0 and function({k: v[:1] for k, v in draws.items()}) == values
    except _AbsentError, BayesOddsError:
        raise
    except Exception as error:  # the user's code may raise anything
        raise InputError(f"The function failed. {type(error).__name__}: {error}") from error
    if values.dtype.kind not in "biuf" or not (constant or values.shape[:1] == (draws.count,)):
        raise InputError(
            f"The function must return numbers with one row for each of the {draws.count:,} "
            f"draws, not shape {values.shape}."
        )
    return values


def _evaluate(quantity: Any, draws: _Draws, may_lack: bool) -> np.ndarray | None:
    """Return the quantity at each draw, as one number if it is fixed, or None if it is absent."""
    if isinstance(quantity, Real):
        return np.array(float(quantity))
    if not isinstance(quantity, str) and not callable(quantity):
        raise InputError(f"A quantity is a site name, a function or a number, not {quantity!r}.")
    try:
        return draws[quantity] if isinstance(quantity, str) else _apply(quantity, draws)
    except _AbsentError as error:
        if may_lack:
            return None
        raise InputError(
            f"There are no draws of {error}. {suggest(error.args[0], draws)} If the model holds "
            "the quantity fixed, give that value: as absent, or as its entry in a dict."
        ) from None


def average(
    odds: Odds,
    predictors: Mapping[Hashable, Predictor],
    quantity: Any,
    absent: float | None,
    name: str | None,
) -> Averaged:
    """See `Comparison.average`."""
    if absent is not None and not isinstance(absent, Real):
        raise InputError(f"absent must be a number, not {absent!r}.")
    by_model = isinstance(quantity, Mapping)
    chosen = quantity if by_model else dict.fromkeys(odds.mixture[0], quantity)
    check_keys("quantity", chosen, odds.evidence)
    chosen = {odds.names[odds.names.position(model)]: one for model, one in chosen.items()}
    found = {}
    for model in odds.mixture[0]:
        with blaming(model):
            if model not in chosen and absent is None:
                raise InputError("No quantity is given for it. Add one, or give absent.")
            draws = _Draws(odds.evidence[model], predictors.get(model))
            # What is named for one model must be there.
            found[model] = _evaluate(
                chosen.get(model, absent), draws, absent is not None and not by_model
            )
    name = name or next((q for q in chosen.values() if isinstance(q, str)), "quantity")
    if all(values is None for values in found.values()):
        sites = dict.fromkeys(site for m in found for site in odds.evidence[m].draws)
        raise InputError(f"No model has draws of {name!r}. {suggest(name, sites)}")
    filled: dict[Hashable, Any] = {m: absent if v is None else v for m, v in found.items()}
    shape = next((np.shape(values) for values in filled.values() if np.ndim(values)), (DRAWS,))
    return average_draws(
        odds, name, {m: np.broadcast_to(v, np.shape(v) or shape) for m, v in filled.items()}
    )
