"""The refusals, and the wording they share."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from difflib import get_close_matches
from types import MappingProxyType
from typing import Any


class BayesOddsError(Exception):
    """Base of every refusal. From `compare`, `finished` has the results so far, by model."""

    finished: Mapping[Any, Any] = MappingProxyType({})


class InputError(BayesOddsError, ValueError):
    """An argument, config or data file is invalid."""


class ModelError(BayesOddsError, ValueError):
    """The model cannot run on these data, or has no marginal likelihood."""


class NotApplicableError(BayesOddsError):
    """The method cannot be used on this model."""


class UnreliableError(BayesOddsError):
    """An estimate was made, but its diagnostics failed."""


@contextmanager
def prefixed(text: str) -> Iterator[None]:
    """Put the text in front of any refusal, to say where it arose."""
    try:
        yield
    except BayesOddsError as error:
        error.args = (f"{text}{error}",)
        raise


def suggest(word: object, choices: Iterable[object]) -> str:
    """Return a sentence that names the nearest choice, or else all of them."""
    names = {str(choice): choice for choice in choices}
    nearest = get_close_matches(str(word), names, n=1, cutoff=0.5)
    if nearest:
        return f"Did you mean {names[nearest[0]]!r}?"
    return f"The choices are: {', '.join(names) or 'none'}."
