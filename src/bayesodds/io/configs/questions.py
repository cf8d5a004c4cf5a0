"""What a config asks of a finished comparison: inclusion factors, averages and predictions."""

from collections.abc import Callable, Hashable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from bayesodds.errors import BayesOddsError, InputError
from bayesodds.io.configs.models import Workshop
from bayesodds.io.configs.schema import Config, PredictEntry
from bayesodds.io.runs.run import Run
from bayesodds.io.tables.arguments import Loaded, load_new_table


def model_name(config: Config, text: Any) -> Hashable:
    """TOML keys are text, but an index names its models by number."""
    numbered = config.index is not None and str(text).removeprefix("-").isdecimal()
    return int(text) if numbered else text


def _by_model(config: Config, given: Any) -> Any:
    if not isinstance(given, Mapping):
        return given
    return {model_name(config, name): value for name, value in given.items()}


def _new_data(
    config: Config, entry: PredictEntry, folder: Path, loaded: Loaded | None
) -> dict[str, Any] | None:
    data, scalings = dict(entry.data), loaded.scalings if loaded else {}
    if entry.path is not None and config.data_file is not None and loaded is not None:
        data |= load_new_table(folder, config.data_file, loaded, entry)
    for name in data.keys() & scalings.keys() - {*entry.unknown}:
        try:
            data[name] = scalings[name].apply(np.asarray(data[name], float))
        except ValueError as error:
            raise InputError(f"The new {name!r} is not shaped like the fitted one.") from error
    return data or None


class Questions:
    """Reads its files on construction, so that a missing one is refused before the work."""

    def __init__(
        self, config: Config, folder: Path, workshop: Workshop, loaded: Loaded | None
    ) -> None:
        self._config, self._scalings = config, loaded.scalings if loaded else {}
        self._quantities = {
            name: workshop.function(entry.function)
            if entry.function
            else _by_model(config, entry.site or name)
            for name, entry in config.average.items()
        }
        self._data = {
            name: _new_data(config, entry, folder, loaded) for name, entry in config.predict.items()
        }

    def answer(self, run: Run) -> None:
        """Add the answers to the run. A question that fails does not cost the comparison."""
        config, comparison = self._config, run.comparison

        def ask(table: str, name: str, found: dict[str, Any], question: Callable[[], Any]) -> None:
            try:
                found[name] = question()
            except BayesOddsError as error:
                run.errors.append(f"{table}.{name}: {error}")

        for name, group in config.inclusion.items():
            members = [model_name(config, member) for member in group]
            ask("inclusion", name, run.inclusion, partial(comparison.inclusion, members, name))
        for name, quantity in self._quantities.items():
            absent = config.average[name].absent
            average = partial(comparison.average, quantity, absent=absent, name=name)
            ask("average", name, run.averages, average)
        for name, entry in config.predict.items():
            method = comparison.predictive_density if entry.density else comparison.predict
            site, data = _by_model(config, entry.site), self._data[name]
            question = partial(
                method,
                data,
                site=site,
                seed=config.seed,
                **entry.model_dump(include={"fresh", "as_written"}),
            )
            ask(
                "predict",
                name,
                run.predictive_densities if entry.density else run.predictions,
                question,
            )
        if self._scalings and config.predict:
            run.notes.append(
                "Predictions are on the models' own scale. There, these arguments are in "
                "standard deviations from their means:\n"
                + "\n".join(
                    f"  {name}: mean {np.round(s.centre, 4)}, sd {np.round(s.spread, 4)}"
                    for name, s in self._scalings.items()
                )
            )
