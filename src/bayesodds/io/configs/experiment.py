"""Turn a config into models and data, and compare them."""

import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from bayesodds.comparison.api import compare
from bayesodds.io.configs.inputs import digests, load_data
from bayesodds.io.configs.models import Workshop
from bayesodds.io.configs.questions import Questions, model_name
from bayesodds.io.configs.schema import Config
from bayesodds.io.runs.run import Run
from bayesodds.numerics.scope import computing, find_device

_OPTIONS = {
    "method",
    "index",
    "prior_only",
    "check_data",
    "seed",
    "target_se",
    "on_failure",
    "device",
}


def _model_arguments(config: Config, workshop: Workshop) -> dict[str, Any]:
    """Return the arguments of `compare` that say what the models are."""
    models = {name: workshop.model(entry) for name, entry in config.models.items()}
    prior = config.model_priors
    first = next(iter(models))
    pseudo_prior: Any = config.pseudo_prior
    if not isinstance(pseudo_prior, str):
        pseudo_prior = {
            model_name(config, name): entry
            if isinstance(entry, str)
            else workshop.pseudo_prior(entry, config.models[first if config.index else name])
            for name, entry in pseudo_prior.items()
        }
    chosen = models if config.index is None else models[first]
    return {"models": chosen, "prior": prior or None, "pseudo_prior": pseudo_prior}


def _hints(config: Config) -> dict[str, Any]:
    entries = config.models.items()
    return {
        "starts": {name: entry.starts for name, entry in entries if entry.starts},
        "periodic": {name: entry.periodic for name, entry in entries if entry.periodic},
    }


def _run_test(config: Config, folder: Path, store: Path, progress: Callable[[str], None]) -> Run:
    from bayesodds.io.configs.sensitivity import run_sensitivity

    assert config.test is not None
    started, path, workshop = time.perf_counter(), config.test.path, Workshop(folder)
    questions = Questions(config, folder, workshop, None)
    comparison = config.test.request.answer(None if path is None else folder / path, config.test)
    run = Run(comparison, **run_sensitivity(config, comparison, None, None, store, progress))
    run.add_robustness()
    questions.answer(run)
    run.record = {
        "timings": {"compare": time.perf_counter() - started},
        "inputs": digests(folder, [*workshop.files, path]),
        "config": config.model_dump(),
    }
    return run


def run_experiment(
    config: Config,
    folder: Path,
    store: Path,
    progress: Callable[[str], None],
    tell: Callable[[str], None],
) -> Run:
    """Run a config whose paths are relative to `folder`.

    Surfaces and finished models are kept in `store`. `tell` gets what the user must see.
    """
    if config.test is not None:
        return _run_test(config, folder, store, progress)
    started = time.perf_counter()
    data, loaded = load_data(config, folder, tell)
    workshop = Workshop(folder)
    # Model files load inside the scope, so that their constants are float64 too.
    with computing(config.device):
        device = find_device(config.device)
        arguments = _model_arguments(config, workshop) | config.model_dump(include=_OPTIONS)
        questions = Questions(config, folder, workshop, loaded)
    tables = [source.path for source in (config.data_file, *config.predict.values()) if source]
    inputs = digests(folder, [*workshop.files, *tables])

    loaded_at = time.perf_counter()
    varied = {}
    if config.varies:  # first, as this refuses a faulty axis before any work
        from bayesodds.io.configs.sensitivity import run_sensitivity

        varied = run_sensitivity(
            config, arguments["models"], data, arguments["prior"], store, progress
        )
    arguments |= _hints(config) | {"time_limit": config.time_limit, "store": store}
    comparison = compare(data=data, training=config.training_part, progress=progress, **arguments)
    questions.answer(run := Run(comparison, **varied))
    scalings = loaded.scalings if loaded else {}
    run.record = {
        "seed": config.seed,
        "device": f"{device.platform} ({device.device_kind})",
        "timings": {"load": loaded_at - started, "compare": time.perf_counter() - loaded_at},
        "data": loaded.summary if loaded else None,
        "standardised": {name: vars(scaling) for name, scaling in scalings.items()},
        "inputs": inputs,
        "config": config.model_dump(),
    }
    return run
