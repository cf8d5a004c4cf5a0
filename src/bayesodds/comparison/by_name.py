"""Check and share out the arguments that come as dicts keyed by model name."""

import math
from collections.abc import Hashable, Mapping
from contextlib import AbstractContextManager
from numbers import Real
from typing import Any

from bayesodds.errors import InputError, prefixed, suggest
from bayesodds.frontends.binding import BoundModel, Model, bind, data_names, data_taken


def check_keys(argument: str, given: Any, models: Mapping[Any, Any]) -> None:
    if not isinstance(given, Mapping):
        raise InputError(
            f"{argument} must be a dict keyed by model name, not {type(given).__name__}."
        )
    for name in (name for name in given if name not in models):
        raise InputError(f"{argument} names no model {name!r}. {suggest(name, models)}")


def prior_probabilities(
    prior: Mapping[Any, float] | None, models: Mapping[Any, Any]
) -> dict[Hashable, float]:
    prior = dict.fromkeys(models, 1.0) if prior is None else prior
    check_keys("prior", prior, models)
    for name in models:
        if name not in prior:
            raise InputError(f"Model {name!r} has no prior probability. Give all or none.")
        if not isinstance(prior[name], Real) or not 0 <= prior[name] < math.inf:
            raise InputError(
                f"The prior probability of {name!r} must be a number from 0 up, "
                f"not {prior[name]!r}."
            )
    total = sum(prior.values())
    if total == 0:
        raise InputError("The prior model probabilities are all 0.")
    return {name: float(prior[name] / total) for name in models}


def blaming(name: Hashable) -> AbstractContextManager[None]:
    """Put the model's name in front of any refusal."""
    return prefixed(f"Model {name!r}: ")


def share_out(
    models: Mapping[Any, Model], data: dict[str, Any], all_taken: bool = True
) -> dict[Hashable, dict[str, Any]]:
    """Give each model the data it takes. Data that no model takes are a mistake."""
    shares, known = {}, dict[str, None]()
    for name, model in models.items():
        with blaming(name):
            shares[name] = data_taken(model, data)
            known |= dict.fromkeys(data_names(model) or shares[name])
    for key in data.keys() - known.keys() if all_taken else ():
        raise InputError(f"No model takes data named {key!r}. {suggest(key, known)}")
    return shares


def bind_all(
    models: Mapping[Any, Model], data: dict[str, Any], all_taken: bool = True
) -> dict[Hashable, BoundModel]:
    bound = {}
    for name, share in share_out(models, data, all_taken).items():
        with blaming(name):
            bound[name] = bind(models[name], share)
    return bound
