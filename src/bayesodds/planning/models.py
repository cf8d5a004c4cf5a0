"""The design of a study of any NumPyro models, whose evidences come from `evidences`."""

from collections.abc import Callable, Hashable, Mapping
from functools import cache
from typing import Any

import numpy as np

from bayesodds.comparison.by_name import bind_all, blaming, check_keys
from bayesodds.comparison.result import Comparison
from bayesodds.comparison.same_data import check_same_data
from bayesodds.comparison.shared_improper import check_shared_improper
from bayesodds.errors import BayesOddsError, InputError
from bayesodds.estimators.api import Request
from bayesodds.estimators.many import evidences
from bayesodds.frontends.binding import Model, check_mapping, data_taken
from bayesodds.frontends.numpyro.build import build_target
from bayesodds.numerics.batches import rows_of
from bayesodds.numerics.weights import Floats
from bayesodds.planning.generator import Generator
from bayesodds.planning.simulators import called, data_sets, is_function, is_simulator, name_of
from bayesodds.planning.study import Paths, Study

_MOST_NUMBERS = 2**28  # of simulated outcomes in one block
_PATIENCE = 16  # data sets, of which all must fail before the model itself is blamed


def _stacked(each: list[dict[str, Any]]) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    """Return the values that all data sets have in common, and stacks of the others."""
    shared, stacks = {}, {}
    for name, first in each[0].items():
        values: list[Any] = [one.get(name) for one in each]
        if any(np.shape(value) != np.shape(first) for value in values):
            raise InputError(f"The simulated data sets differ in the shape of {name!r}.")
        if all(np.array_equal(value, first) for value in values):
            shared[name] = first
        else:
            stacks[name] = np.stack(values)
    return shared, stacks


class ModelStudy(Study):
    """The data of some runs are their number, what they share, and stacks of the rest."""

    title, unit = "Comparison of models", ""
    runs, block = 1000, 500

    def __init__(
        self,
        models: Mapping[Hashable, Model],
        truth: Any,
        report: Callable[[str], None],
        *,
        data: Any = None,
        target_se: float = 0.03,
        check_data: bool = True,
    ) -> None:
        Request("auto", 0, target_se, "flag")
        truth = dict.fromkeys(models, truth) if isinstance(truth, Comparison) else truth
        check_keys("truth", truth, models)
        self._data = cache(lambda n: called(data, n) if callable(data) else check_mapping(data))
        self._models, self._report = models, report
        self._target_se, self._check_data = target_se, check_data
        self._sources, self._checked = dict[Hashable, Any](), set[int]()
        self.names, self.truths, self._others = tuple(models), {}, list[Model]()
        for name, model in models.items():
            given: Any = truth.get(name)
            with blaming(name):
                if is_simulator(given):
                    self._sources[name] = given
                elif is_function(given):
                    self._sources[name] = Generator(name, truth[name], {}, self._data)
                    self._others.append(truth[name])
                else:
                    own = {} if given is None else given
                    self._sources[name] = Generator(name, model, own, self._data)
            self.truths[name] = (
                f"the data come from {name_of(given)}, apart from the model that is fitted"
                if is_function(given)
                else self._sources[name].words
            )
        self.analysis = f"The models are {' and '.join(map(str, models))}, with their own priors."

    def paths(self, truth: Hashable, looks: np.ndarray, count: int, rng: Any) -> Paths:
        source = self._sources[truth]
        with blaming(truth):
            if not isinstance(source, Generator):
                shared, each = _stacked(data_sets(source, looks, count, rng))
                return lambda _, runs: (len(runs), self._data(int(looks[0])) | shared, each)
            size = sum(np.prod(shape) for shape in source.shapes(int(looks[-1])).values())
            if size * count > _MOST_NUMBERS:
                raise InputError(
                    f"One data set has {size:,} outcomes; the limit is {_MOST_NUMBERS // count:,}."
                )
            at_look = source.draw(looks, count, rng)
        return lambda k, runs: (len(runs), self._data(int(looks[k])), rows_of(at_look(k), runs))

    def _one(self, data: Any, run: int) -> dict[str, Any]:
        return data[1] | rows_of(data[2], run)

    def _check(self, data: dict[str, Any]) -> Any:
        """Make the checks of `compare` that concern the models together. Return their targets."""
        taken = {key for model in self._models.values() for key in data_taken(model, data)}
        for_truths = {key for model in self._others for key in data_taken(model, data)} - taken
        bound = bind_all(self._models, {k: v for k, v in data.items() if k not in for_truths})
        check_same_data(bound, self._check_data)
        targets = {}
        for name, model in bound.items():
            with blaming(name):
                targets[name] = model, None if model.family else build_target(model)
        check_shared_improper(targets)
        return [repr(model.family) if model.family else t for model, t in targets.values()]

    def _estimate(self, name: Hashable, data: Any, rng: Any) -> Floats:
        """Return log Z and its error. If the call fails, halve it to find the data at fault."""
        model, count = self._models[name], data[0]
        each = data_taken(model, data[2])
        shared = {k: v for k, v in data_taken(model, data[1]).items() if k not in each}
        found, errors = np.full((2, count), np.nan), list[BayesOddsError]()
        if not each:  # the data sets are all alike
            first = max(shared, key=lambda key: np.size(shared[key]))
            each = {first: np.stack([shared.pop(first)] * count)}

        def attempt(runs: np.ndarray) -> None:
            try:
                result = evidences(
                    model,
                    shared,
                    each=rows_of(each, runs),
                    seed=int(rng.integers(2**32)),
                    target_se=self._target_se,
                    on_failure="flag",
                    progress=lambda text: self._report(f"{name}: {text}"),
                )
            except BayesOddsError as error:
                if len(runs) > 1:
                    for half in np.array_split(runs, 2):
                        attempt(half)
                    return
                self._report(f"{name}: a data set was refused. {error}")
                errors.append(error)
                if len(errors) == _PATIENCE == runs[0] + 1:
                    raise errors[0] from None
            else:
                found[:, runs] = np.where(result.reliable, [result.log_z, result.se], np.nan)

        with blaming(name):
            attempt(np.arange(count))
        return found

    def evidences(self, data: Any, n: int, rng: Any) -> tuple[Floats, Any]:
        if n not in self._checked:
            self._check(self._one(data, 0))
            self._checked.add(n)
        log_z, se = np.stack([self._estimate(name, data, rng) for name in self.names], axis=2)
        return log_z, se

    def fingerprint(self, sizes: np.ndarray) -> Any:
        found: list[Any] = [self._target_se]
        for n in sizes.tolist():
            for truth, source in self._sources.items():
                data = self.paths(truth, np.array([n]), 8, np.random.default_rng(0))(
                    0, np.arange(8)
                )
                found += [data[2], source.fingerprint(n) if isinstance(source, Generator) else None]
            found.append(self._check(self._one(data, 0)))
        return found
