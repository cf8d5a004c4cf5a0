"""`compare`: the evidence of several models on the same data."""

import math
from collections.abc import Callable, Hashable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from numbers import Real
from typing import Any

from bayesodds.comparison.result import Comparison
from bayesodds.errors import BayesOddsError, InputError, ModelError, suggest
from bayesodds.estimators.api import Request, estimate
from bayesodds.model.binding import BoundModel, Model, bind, check_mapping, data_names
from bayesodds.numerics.scope import computing


def _check_keys(argument: str, given: Any, models: Mapping[Any, Model]) -> None:
    if not isinstance(given, Mapping):
        raise InputError(
            f"{argument} must be a dict keyed by model name, not {type(given).__name__}."
        )
    for name in given.keys() - models.keys():
        raise InputError(f"{argument} names no model {name!r}. {suggest(name, map(str, models))}")


def _prior_probabilities(
    prior: Mapping[Any, float] | None, models: Mapping[Any, Model]
) -> dict[Hashable, float]:
    prior = dict.fromkeys(models, 1.0) if prior is None else prior
    _check_keys("prior", prior, models)
    for name in models:
        if name not in prior:
            raise InputError(f"Model {name!r} has no prior probability. Give all or none.")
        if not isinstance(prior[name], Real) or not 0 <= prior[name] < math.inf:
            raise InputError(
                f"The prior probability of {name!r} must be a number from 0 up, "
                f"not {prior[name]!r}."
            )
    total = sum(prior.values())
    if total == 0:
        raise InputError("The prior model probabilities are all 0.")
    return {name: float(prior[name] / total) for name in models}


@contextmanager
def _blaming(name: Hashable) -> Iterator[None]:
    try:
        yield
    except BayesOddsError as error:
        error.args = (f"Model {name!r}: {error}",)
        raise


def _bind_all(models: Mapping[Any, Model], data: dict[str, Any]) -> dict[Hashable, BoundModel]:
    """Give each model the data it takes. Data that no model takes are a mistake."""
    taken = {}
    for name, model in models.items():
        with _blaming(name):
            names = data_names(model)
        taken[name] = tuple(data) if names is None else names
    known = dict.fromkeys(key for names in taken.values() for key in names)
    for key in data.keys() - known.keys():
        raise InputError(f"No model takes data named {key!r}. {suggest(key, known)}")
    bound = {}
    for name, model in models.items():
        with _blaming(name):
            bound[name] = bind(model, {key: data[key] for key in taken[name] if key in data})
    return bound


def compare(
    models: Mapping[Any, Model],
    data: Mapping[str, Any] | None = None,
    *,
    prior: Mapping[Any, float] | None = None,
    method: str = "auto",
    seed: int = 0,
    target_se: float = 0.01,
    posterior: Mapping[Any, Any] | None = None,
    on_failure: str = "raise",
    device: str = "auto",
    progress: Callable[[str], None] | None = None,
) -> Comparison:
    """Compare models that observe the same data.

    Args:
        models: NumPyro functions or families, by name.
        data: Keyword arguments. Each model gets those that it takes.
        prior: Prior model probabilities or odds, by name. They are equal by default.
        posterior: Existing fits, by name, for any of the models.

    The other arguments are those of `evidence`, and apply to each model.

    Example:
        >>> import bayesodds as bo
        >>> factory = bo.families.BetaBernoulli.from_mode
        >>> models = {"tails": factory(0.25, 12), "heads": factory(0.75, 12)}
        >>> bo.compare(models, {"successes": 6, "trials": 9}).bayes_factor("tails", "heads")
        BF(tails : heads) = 0.2135, log -1.543994: substantial evidence for heads
    """
    request = Request(method, seed, target_se, on_failure)
    if not isinstance(models, Mapping) or not models:
        raise InputError('models must be a dict of models by name, as in {"null": m0, "full": m1}.')
    probabilities = _prior_probabilities(prior, models)
    fits = {} if posterior is None else posterior
    _check_keys("posterior", fits, models)

    def report(name: Hashable, text: str) -> None:
        if progress is not None:
            progress(f"{name}: {text}")

    results = {}
    with computing(device):
        for stream, (name, model) in enumerate(_bind_all(models, check_mapping(data)).items()):
            with _blaming(name):
                results[name] = estimate(
                    model, request, fits.get(name), partial(report, name), stream
                )
    if all(
        result.log_z == -math.inf or not probabilities[name] for name, result in results.items()
    ):
        raise ModelError(
            "The data are impossible under every model that has any prior probability."
        )
    return Comparison(results, probabilities)
