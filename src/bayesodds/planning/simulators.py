"""Truths that users write themselves, as functions that return one data set."""

import inspect
from collections.abc import Callable
from typing import Any

import numpy as np
from numpyro.distributions import Distribution

from bayesodds.errors import BayesOddsError, InputError, NotApplicableError
from bayesodds.frontends.binding import check_mapping


def called(function: Callable[..., Any], *arguments: Any, **keywords: Any) -> dict[str, Any]:
    """Return the data that a user's function makes for the size in the first argument."""
    try:
        return check_mapping(function(*arguments, **keywords))
    except BayesOddsError:
        raise
    except Exception as error:  # the user's code may raise anything
        raise InputError(
            f"{name_of(function)} failed at n = {arguments[0]:,}. {type(error).__name__}: {error}"
        ) from error


def name_of(function: Any) -> str:
    name = getattr(getattr(function, "func", function), "__name__", "<lambda>")
    return "a function" if name == "<lambda>" else name


def is_function(truth: Any) -> bool:
    """NumPyro's distributions can be called too."""
    return callable(truth) and not isinstance(truth, Distribution)


def is_simulator(truth: Any) -> bool:
    return is_function(truth) and "rng" in inspect.signature(truth).parameters


def data_sets(simulate: Any, looks: np.ndarray, count: int, rng: Any) -> list[dict[str, Any]]:
    if len(looks) > 1:
        raise NotApplicableError(
            "A function of n and rng makes a new data set for each size, so it cannot be the truth "
            "of a sequential design. Give fixed sizes, or write the truth as a NumPyro model."
        )
    return [called(simulate, int(looks[0]), rng=rng) for _ in range(count)]
