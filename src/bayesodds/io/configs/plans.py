"""Run a config's [design] and [calibration]."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from bayesodds.comparison.api import compare
from bayesodds.errors import InputError, prefixed
from bayesodds.io.configs.inputs import digests, load_data
from bayesodds.io.configs.models import Workshop, distribution_of
from bayesodds.io.configs.schema import Config, PlanEntry
from bayesodds.numerics.scope import computing

if TYPE_CHECKING:
    from xarray import Dataset

_ENGINE = {"target_se", "check_data"}


def _truth(given: str | dict[str, Any], workshop: Workshop) -> Any:
    if isinstance(given, str):
        return workshop.function(given)
    return {
        site: distribution_of(f"The truth of {site!r}", v) if isinstance(v, dict) else v
        for site, v in given.items()
    }


def _of_models(
    config: Config, entry: PlanEntry, models: dict[str, Any], data: Any, workshop: Workshop
) -> dict[str, Any]:
    """Return the arguments that say how the data arise."""
    found = config.model_dump(include=_ENGINE & config.model_fields_set)
    if entry.truth == "pilot":
        if not data:
            raise InputError("truth = 'pilot' needs the pilot's [data] or [data_file].")
        found["truth"] = compare(models, data, seed=config.seed, **found)
    elif isinstance(entry.truth, dict) and entry.truth:
        found["truth"] = {name: _truth(given, workshop) for name, given in entry.truth.items()}
    if entry.data is not None:
        if data and entry.truth != "pilot":
            raise InputError("With a function as data, [data] can only serve as truth = 'pilot'.")
        found["data"] = workshop.function(entry.data)
    elif data and entry.truth != "pilot":
        found["data"] = data
    return found


def run_plans(
    config: Config,
    folder: Path,
    store: Path,
    progress: Callable[[str], None],
    tell: Callable[[str], None],
) -> tuple[dict[str, Dataset], dict[str, Any]]:
    """Return the results by name, and what to record of the run. See `run_experiment`."""
    data, workshop, plans = load_data(config, folder, tell)[0], Workshop(folder), {}
    prior = config.model_priors
    for name, entry in config.plans.items():
        # Model files load inside the scope, so that their constants are float64 too.
        with computing(config.device), prefixed(f"{name}: "):
            models = {key: workshop.model(model) for key, model in config.models.items()}
            given = _of_models(config, entry, models, data, workshop) if models else {}
            given |= {"model_prior": prior} if prior and name == "calibration" else {}
            given |= config.model_dump(include={"seed", "device"})
            plans[name] = entry.request.answer(
                entry.test or models, store=store, progress=progress, **given
            )
    inputs = digests(folder, [*workshop.files, config.data_file.path if config.data_file else None])
    return plans, {"inputs": inputs, "config": config.model_dump()}
