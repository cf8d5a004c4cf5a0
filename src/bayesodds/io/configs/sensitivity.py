"""Run the surfaces and bounds that a config describes."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from bayesodds.comparison.by_name import bind_all
from bayesodds.comparison.result import Comparison
from bayesodds.errors import UnreliableError, prefixed
from bayesodds.frontends.binding import Model, data_taken
from bayesodds.io.configs.schema import Config, Range
from bayesodds.io.runs.surface_summary import summarise
from bayesodds.numerics.scope import computing
from bayesodds.sensitivity.api import random_splits, sequential, sweep
from bayesodds.sensitivity.bounds import bounds
from bayesodds.sensitivity.curve import main_pair
from bayesodds.sensitivity.model_surfaces import Splits
from bayesodds.sensitivity.study import Study

Models = Mapping[str, Model] | Comparison
_MOST_VARIED = 32  # of a test's models. Past that, only the most probable and the null
_CALLS: dict[str, Callable[..., Any]] = {
    "sweep": sweep,
    "sequential": sequential,
    "random_splits": random_splits,
    "bounds": bounds,
}


def _values(given: Any) -> Any:
    if not isinstance(given, Range):
        return given
    if given.log:
        return np.geomspace(given.low, given.high, given.count)
    values = np.linspace(given.low, given.high, given.count)
    return values if (values % 1).any() else values.astype(int)


def _arguments(config: Config, name: str, models: Models, data: Any) -> dict[str, Any]:
    """Return the arguments of the call that the table `name` stands for."""
    entry = getattr(config, name)
    arguments = dict(entry) | config.model_dump(
        include={"seed", "target_se", "device", "check_data"}
    )
    if name in ("sweep", "bounds"):
        arguments["training"] = config.training_part
    if name == "bounds":
        if isinstance(models, Comparison):
            models = models.only(*entry.models) if entry.models else main_pair(models)
        else:
            models = {key: models[key] for key in entry.models or models}
            data = {k: v for model in models.values() for k, v in data_taken(model, data).items()}
        arguments["on_failure"] = config.on_failure
    else:
        if isinstance(models, Comparison) and len(models.evidence) > _MOST_VARIED:
            models = main_pair(models)
        arguments["over"] = {axis: _values(given) for axis, given in entry.over.items()}
    return arguments | {"models": models, "data": data}


def run_sensitivity(
    config: Config,
    models: Models,
    data: dict[str, Any] | None,
    prior: dict[str, float] | None,
    store: Path,
    progress: Callable[[str], None],
) -> dict[str, Any]:
    """Return the fields of a `Run` that they fill.

    Every table is checked first, so that a fault in the last does not wait for the first's work.
    """
    asked = {
        name: _arguments(config, name, models, data) for name in _CALLS if getattr(config, name)
    }
    with computing(config.device):
        for name, given in asked.items():
            training = Splits(given["size"], 2, 0) if "size" in given else given.get("training")
            with prefixed(f"{name}: "):
                Study(given["models"], given["data"], check_data=config.check_data).check(
                    given.get("over", given.get("within")), training, name == "sequential"
                )
        with prefixed("The main comparison needs a value even for what an axis varies. "):
            if not isinstance(models, Comparison):
                bind_all(models, data or {})
    surfaces, extremes, errors = {}, None, []
    for name, given in asked.items():
        try:
            with prefixed(f"{name}: "):
                if name == "bounds":
                    extremes = bounds(progress=progress, **given)
                else:
                    surfaces[name] = _CALLS[name](
                        prior=prior, store=store, progress=progress, **given
                    )
        except UnreliableError as error:
            errors.append(str(error))
    summaries = {name: summarise(surface) for name, surface in surfaces.items()}
    return {"surfaces": surfaces, "summaries": summaries, "bounds": extremes, "errors": errors}
