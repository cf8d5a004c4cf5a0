"""Turn a config into models and data, and compare them."""

import hashlib
import runpy
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from bayesodds import families
from bayesodds.comparison.api import compare
from bayesodds.comparison.result import Comparison
from bayesodds.edges.config import Config, ModelEntry
from bayesodds.edges.tables import load_table
from bayesodds.errors import InputError, suggest
from bayesodds.model.binding import Model
from bayesodds.numerics.scope import computing, find_device


@dataclass(frozen=True)
class Outcome:
    """A finished experiment. `inputs` has the SHA-256 of each file that the config names."""

    config: Config
    comparison: Comparison
    device: str
    inputs: dict[str, str]
    data_summary: str | None
    seconds: dict[str, float]


def _run_file(path: Path) -> dict[str, Any]:
    if not path.is_file():
        raise InputError(f"There is no model file {path}.")
    sys.path.append(str(path.parent))  # for the file's own neighbours
    try:
        return runpy.run_path(str(path), run_name="bayesodds_model")
    except Exception as error:  # the user's code may raise anything
        raise InputError(f"{path} failed to load. {type(error).__name__}: {error}") from error


def _build_model(entry: ModelEntry, folder: Path, files: dict[str, dict[str, Any]]) -> Model:
    if entry.family is not None:
        return partial(getattr(families, entry.family)(), **entry.hyperparameters)
    file, _, name = str(entry.function).rpartition(":")
    if file not in files:
        files[file] = _run_file(folder / file)
    functions = {key: value for key, value in files[file].items() if callable(value)}
    if name not in functions:
        raise InputError(f"{folder / file} has no function {name!r}. {suggest(name, functions)}")
    return partial(functions[name], **entry.hyperparameters)


def run_experiment(
    config: Config, folder: Path, progress: Callable[[str], None], tell: Callable[[str], None]
) -> Outcome:
    """Run a config whose paths are relative to `folder`. `tell` gets what the user must see."""
    started = time.perf_counter()
    data, summary = dict(config.data), None
    if config.data_file is not None:
        loaded = load_table(folder, config.data_file)
        data, summary = data | loaded.arrays, loaded.summary
        tell(summary)
    files: dict[str, dict[str, Any]] = {}
    # Model files load inside the scope, so that their constants are float64 too.
    with computing(config.device):
        device = find_device(config.device)
        models = {name: _build_model(entry, folder, files) for name, entry in config.models.items()}
    paths = [*files, *([config.data_file.path] if config.data_file else [])]
    inputs = {path: hashlib.sha256((folder / path).read_bytes()).hexdigest() for path in paths}
    prior = {name: entry.prior for name, entry in config.models.items() if entry.prior is not None}

    loaded_at = time.perf_counter()
    options = config.model_dump(include={"method", "seed", "target_se", "on_failure", "device"})
    comparison = compare(models, data, prior=prior or None, progress=progress, **options)
    seconds = {"load": loaded_at - started, "compare": time.perf_counter() - loaded_at}
    return Outcome(
        config, comparison, f"{device.platform} ({device.device_kind})", inputs, summary, seconds
    )
