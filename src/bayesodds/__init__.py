"""Marginal likelihoods and Bayes factors for NumPyro models, with error bars that hold."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from bayesodds.errors import (
    BayesOddsError,
    InputError,
    ModelError,
    NotApplicableError,
    UnreliableError,
)

if TYPE_CHECKING:
    from bayesodds import families
    from bayesodds.comparison.api import compare
    from bayesodds.comparison.result import BayesFactor, Comparison
    from bayesodds.estimators.api import evidence
    from bayesodds.estimators.result import Evidence

__version__ = "0.1.0"
__all__ = [
    "BayesFactor",
    "BayesOddsError",
    "Comparison",
    "Evidence",
    "InputError",
    "ModelError",
    "NotApplicableError",
    "UnreliableError",
    "compare",
    "evidence",
    "families",
]

# Loaded on first use, so that the command line can answer --help without importing JAX.
_HOMES = {
    "BayesFactor": "comparison.result",
    "Comparison": "comparison.result",
    "Evidence": "estimators.result",
    "compare": "comparison.api",
    "evidence": "estimators.api",
}


def __getattr__(name: str) -> Any:
    if name == "families":
        return import_module("bayesodds.families")
    if name in _HOMES:
        return getattr(import_module(f"bayesodds.{_HOMES[name]}"), name)
    raise AttributeError(f"module 'bayesodds' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
