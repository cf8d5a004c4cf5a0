"""What a run records of its inputs. A report gets shared, so data appear only as summaries."""

import hashlib
import inspect
import platform
from collections.abc import Hashable
from contextlib import suppress
from datetime import UTC, datetime
from importlib.metadata import version
from itertools import islice
from numbers import Real
from pathlib import Path
from textwrap import dedent
from typing import Any

import jax
import numpy as np
from numpyro.distributions import Distribution

from bayesodds import __version__
from bayesodds.comparison.result import Comparison
from bayesodds.frontends.binding import BoundModel

_PACKAGES = (
    "jax",
    "jaxlib",
    "numpyro",
    "optax",
    "blackjax",
    "arviz-base",
    "arviz-stats",
    "numpy",
    "scipy",
)
_ORIGIN = "title command seed device versions data arguments standardised inputs config proportion"
_MOST_LISTED = 12  # values of a hyperparameter
_MOST_CHARACTERS = 200


def digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _summed_up(values: np.ndarray) -> str:
    size = f"{' x '.join(f'{length:,}' for length in values.shape)} values"
    finite = values[np.isfinite(values)] * 1.0
    if not finite.size:
        return size
    odd = f"; {values.size - finite.size:,} are not finite" * (finite.size < values.size)
    # Rounded to the range, so that a centred column has mean 0.
    unit = np.abs(finite).max() or 1.0
    mean = round((finite / unit).mean(), 12) * unit
    return f"{size} from {finite.min():.4g} to {finite.max():.4g}, mean {mean:z.4g}{odd}"


def _in_words(value: Any, most_listed: int = 1) -> str:
    """Describe an argument. An object's own text may hold paths or rows, so it gets its name."""
    if value is None or isinstance(value, str | bool):
        return repr(value)[:_MOST_CHARACTERS]
    if isinstance(value, Real):
        return f"{float(value):.12g}"
    if isinstance(value, np.ndarray | jax.Array) and getattr(value.dtype, "kind", "?") in "biuf":
        values = np.asarray(value)
        return str(values.tolist()) if values.size <= most_listed else _summed_up(values)
    if isinstance(value, tuple | list) and len(value) <= most_listed:
        return f"({', '.join(_in_words(item, most_listed) for item in value)})"
    if isinstance(value, Distribution):
        given = {name: vars(value)[name] for name in value.arg_constraints if name in vars(value)}
        words = (f"{name}={_in_words(item, most_listed)}" for name, item in given.items())
        return f"{type(value).__name__}({', '.join(words) or '...'})"
    return getattr(value, "__name__", None) or f"a {type(value).__name__}"


def definition(model: BoundModel) -> dict[str, Any]:
    """Return the model's source, where Python can find it, and what it was called with."""
    source = None if model.family is None else type(model.family).__name__
    if translation := model.translation:
        source = translation.source()
    with suppress(OSError, TypeError, SyntaxError):
        source = source or dedent(inspect.getsource(model.function)).rstrip()
    positional = {f"argument {k}": value for k, value in enumerate(model.positional, start=1)}
    given = positional | model.hyperparameters | dict(model.edits.pinned)
    return {
        "source": source,
        "hyperparameters": {name: _in_words(v, _MOST_LISTED) for name, v in given.items()},
    }


def made_with() -> dict[str, Any]:
    return {
        "created": datetime.now(UTC).isoformat(timespec="seconds"),
        "versions": {"bayesodds": __version__, "python": platform.python_version()}
        | {package: version(package) for package in _PACKAGES},
    }


def provenance(comparison: Comparison) -> dict[str, Any]:
    # The models of a formula have the same data, and may be millions.
    models = islice(comparison.models.values(), None if comparison.terms is None else 1)
    data = {name: v for model in models for name, v in model.data.items()}
    return made_with() | {"arguments": {name: _in_words(value) for name, value in data.items()}}


def inherited(loaded: Comparison) -> tuple[dict[str, Any], dict[Hashable, dict[str, Any]]]:
    """Return what its stored run says of its inputs, and of each model."""

    def part(entry: dict[str, Any], keys: str) -> dict[str, Any]:
        return {key: entry[key] for key in keys.split() if key in entry}

    record = loaded.origin["record"]
    names = loaded.evidence if loaded.terms is None else record["models"]
    models = {n: part(record["models"][str(n)], "source hyperparameters") for n in names}
    return part(record, _ORIGIN), models
