"""Choose the kind of study from what was given."""

import inspect
from collections.abc import Callable, Hashable, Mapping
from functools import partial
from typing import Any

from bayesodds.errors import InputError, suggest
from bayesodds.families import BetaBernoulli, PointBernoulli
from bayesodds.frontends.binding import Model
from bayesodds.numerics.inputs import one_number
from bayesodds.planning.ab_test import ABStudy
from bayesodds.planning.any_test import AnyTest
from bayesodds.planning.bernoulli import BernoulliStudy, free_rates, is_rate
from bayesodds.planning.correlation import CorrelationStudy
from bayesodds.planning.linear import AnovaStudy, RegressionStudy
from bayesodds.planning.models import ModelStudy
from bayesodds.planning.rules import MAX_SIZE, UNDECIDED, read_sizes
from bayesodds.planning.simulators import is_function, is_simulator
from bayesodds.planning.study import Study
from bayesodds.planning.ttest import TTestStudy
from bayesodds.standard.effect import ALTERNATIVE, NULL, SIDES


def rate_models(
    *, null: float = 0.5, prior: Any = (1, 1), alternative: str = "two-sided"
) -> dict[Hashable, Model]:
    """Return the models of `bayesodds proportion`."""
    null = one_number("null", null, 0, 1)
    if not isinstance(alternative, str) or alternative not in SIDES:
        raise InputError(f"Unknown alternative {alternative!r}. {suggest(alternative, SIDES)}")
    if not isinstance(prior, tuple | list) or len(prior) != 2:
        raise InputError(f"prior must be the two shapes of a Beta distribution, not {prior!r}.")
    low, high = {"greater": (null, 1.0), "less": (0.0, null)}.get(alternative, (0.0, 1.0))
    free = BetaBernoulli(prior[0], prior[1], low, high)
    return {ALTERNATIVE: free, NULL: PointBernoulli(null)}


def _proportion(truth: Any, **options: Any) -> Study:
    return BernoulliStudy(_made(rate_models, options), truth)


TESTS: dict[str, Callable[..., Study]] = {
    "ttest": TTestStudy,
    "correlation": CorrelationStudy,
    "ab_test": ABStudy,
    "proportion": _proportion,
    "anova": AnovaStudy,
    "regression": RegressionStudy,
}


def _made[T](make: Callable[..., T], options: dict[str, Any]) -> T:
    every = inspect.signature(make).parameters.values()
    known = [one.name for one in every if one.kind == one.KEYWORD_ONLY]
    takes_any = any(one.kind == one.VAR_KEYWORD for one in every)
    for name in () if takes_any else sorted(options.keys() - known):
        raise InputError(f"This design has no option {name!r}. {suggest(name, known)}")
    return make(**options)


def _of_models(models: Any, truth: Any, n: Any, report: Any, options: dict[str, Any]) -> Study:
    names = [*map(str, models), *UNDECIDED]
    if len(models) < 2 or len({*names}) < len(names):
        raise InputError(
            "Give two or more models, whose names differ as text from each other and from "
            f"{' and '.join(map(repr, UNDECIDED))}."
        )
    given = truth.values() if isinstance(truth, Mapping) else ()
    if all(map(is_rate, models.values())) and all(is_rate(t) or not is_function(t) for t in given):
        return _made(partial(BernoulliStudy, models, truth), options)
    simulated = len(given) == len(models) and all(map(is_simulator, given))
    if n is not None and not simulated and not callable(options.get("data")):
        raise InputError(
            "With n, data must be a function of n that returns the models' arguments for a study "
            "of that size."
        )
    return _made(partial(ModelStudy, models, truth, report), options)


def study_of(
    models: Any, effect: Any, truth: Any, n: Any, report: Any, options: dict[str, Any]
) -> Study:
    if effect is not None and truth is not None:
        raise InputError("Give effect or truth, not both.")
    truth = {} if truth is None else truth
    simulated = isinstance(truth, Mapping) and any(map(is_simulator, truth.values()))
    if getattr(models, "__module__", "").startswith("bayesodds.standard") and not simulated:
        models = models.__name__ if getattr(models, "__name__", "") in TESTS else models
    if isinstance(models, str):
        if (name := models.replace("-", "_")) not in TESTS:
            raise InputError(
                f"There is no ready-made design for {models!r}. {suggest(name, TESTS)} For another "
                "test, pass its function, and simulate its data in truth."
            )
        if simulated:
            raise InputError("To simulate a test's data yourself, pass its function, as bo.ttest.")
        return _made(
            partial(TESTS[name], truth if effect is None else {ALTERNATIVE: effect}), options
        )
    if isinstance(models, Mapping):
        if effect is not None:
            free = free_rates(models) if all(map(is_rate, models.values())) else []
            if len(free) != 1:
                raise InputError(
                    "These models have no single effect. Give truth, a dict by model name, as in "
                    'truth={"full": {"slope": 0.3}}.'
                )
            truth = {free[0]: effect}
        return _of_models(models, truth, n, report, options)
    if not callable(models):
        raise InputError(
            "Give a dict of models by name, or a standard test by its name or its function, "
            f"not a {type(models).__name__}. A pilot study's result goes in truth."
        )
    if n is None:
        raise InputError("Give n, the sizes to try.")
    return AnyTest(partial(models, **options), truth, int(read_sizes(n, 1, MAX_SIZE)[-1]), report)
