"""The design of any standard test, on data sets that users' functions simulate."""

from collections.abc import Callable, Hashable, Mapping
from typing import Any

import numpy as np

from bayesodds.comparison.by_name import check_keys
from bayesodds.comparison.result import Comparison
from bayesodds.errors import BayesOddsError, InputError
from bayesodds.numerics.weights import Floats
from bayesodds.planning.simulators import data_sets, is_simulator, name_of
from bayesodds.planning.study import Paths, Study

MAX_MODELS = 64
_PATIENCE = 50  # data sets, of which all must fail before the call itself is blamed


class AnyTest(Study):
    """`test(**data)` returns a `Comparison`. The data of some runs are a list of such `data`."""

    unit, runs, block = "", 1000, 250

    def __init__(
        self, test: Callable[..., Any], truth: Any, n: int, report: Callable[[str], None]
    ) -> None:
        if not (isinstance(truth, Mapping) and truth and all(map(is_simulator, truth.values()))):
            raise InputError(
                "This test needs truth: a dict, by model name, of functions of n and rng that "
                "return the test's arguments for one simulated data set."
            )
        self._test, self._simulators, self._report = test, truth, report
        example = self._example(next(iter(truth)), n)
        if not isinstance(example, Comparison) or not 2 <= len(example.evidence) <= MAX_MODELS:
            raise InputError(
                f"The test must return a Comparison of 2 to {MAX_MODELS} models. Its method only() "
                "picks some of many."
            )
        self.names = tuple(example.evidence)
        check_keys("truth", truth, dict.fromkeys(self.names))
        self.truths = {
            k: f"the data come from {name_of(truth[k])}" for k in self.names if k in truth
        }
        about = example.about
        self.title, self.analysis = (about.title, about.prior) if about else ("Comparison", "")

    def _example(self, truth: Hashable, n: int) -> Any:
        """Return the test of the first simulated data set that it does not refuse."""
        rng, errors = np.random.default_rng(0), list[BayesOddsError]()
        for _ in range(_PATIENCE):
            (data,) = data_sets(self._simulators[truth], np.array([n]), 1, rng)
            try:
                return self._test(**data)
            except BayesOddsError as error:
                errors.append(error)
            except TypeError as error:
                raise InputError(
                    f"The test does not take what {truth!r} simulates: {error}"
                ) from error
        raise errors[0]

    def paths(self, truth: Hashable, looks: np.ndarray, count: int, rng: Any) -> Paths:
        def simulated(_: int, runs: np.ndarray) -> Any:
            # One at a time, so that only one data set is in memory.
            return (data_sets(self._simulators[truth], looks, 1, rng)[0] for _ in runs)

        return simulated

    def _row(self, found: Comparison) -> list[tuple[float, float]]:
        found.check_names(self.names)
        each = (found.evidence[name] for name in self.names)
        return [(one.log_z, one.se) if one.reliable else (np.nan, np.nan) for one in each]

    def evidences(self, data: Any, n: int, rng: Any) -> tuple[Floats, Any]:
        rows = []
        for one in data:
            try:
                rows.append(self._row(self._test(**one)))
            except BayesOddsError as error:
                self._report(f"A data set was refused. {error}")
                rows.append([(np.nan, np.nan)] * len(self.names))
        log_z, se = np.transpose(rows, (2, 0, 1))
        return log_z, se

    def fingerprint(self, sizes: np.ndarray) -> Any:
        """The functions cannot be traced, so they count by what they give for a few data sets."""
        rng = np.random.default_rng(0)
        return [
            self.evidences(self.paths(truth, np.array([n]), 4, rng)(0, np.arange(4)), n, rng)
            for truth in self.truths
            for n in sizes.tolist()
        ]
