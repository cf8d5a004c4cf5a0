"""`compare`: the evidence of several models on the same data."""

import math
import time
from collections.abc import Callable, Collection, Hashable, Mapping
from dataclasses import replace
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from bayesodds.comparison.by_name import bind_all, check_keys, prior_probabilities
from bayesodds.comparison.finished import check_finished
from bayesodds.comparison.model_set import ModelSet
from bayesodds.comparison.own_index import split
from bayesodds.comparison.result import Comparison
from bayesodds.comparison.same_data import check_same_data
from bayesodds.comparison.training import trained
from bayesodds.errors import InputError, ModelError
from bayesodds.estimators.api import Request, out_of_time
from bayesodds.estimators.hints import Hints
from bayesodds.estimators.result import Evidence
from bayesodds.estimators.timing import unfinished
from bayesodds.frontends.binding import BoundModel, Model, bind, check_mapping
from bayesodds.numerics import interruptions
from bayesodds.numerics.progress import Progress, as_report, shows_progress
from bayesodds.numerics.scope import computing
from bayesodds.numerics.weights import Floats
from bayesodds.options import INDEX_METHOD_NAMES, LEAST_TARGET_SE, METHOD_NAMES

Run = Callable[[ModelSet], Comparison]


def _divided(whole: Comparison, parts: list[Evidence]) -> dict[Hashable, Evidence]:
    """Divide each Z by another, which was estimated independently."""
    return {
        name: replace(
            found,
            log_z=found.log_z - part.log_z,
            se=math.hypot(found.se, part.se),
            failures=(*found.failures, *(f"on the training data, {f}" for f in part.failures)),
            seconds=found.seconds + part.seconds,
            subject=None,
        )
        for (name, found), part in zip(whole.evidence.items(), parts, strict=True)
    }


def _given_training(whole: Comparison, part: Comparison) -> Comparison:
    """Turn estimates of p(data) into ones of p(the rest | training data)."""
    for name, found in part.evidence.items():
        if found.log_z == -math.inf:
            raise ModelError(
                f"Model {name!r} rules out the training data, so it cannot be trained."
            )
    errors = None if whole.errors is None else np.hstack([whole.errors, _independent(part)])
    evidence = _divided(whole, [*part.evidence.values()])
    return replace(whole, evidence=evidence, errors=errors, trained=True)


def _given_index(whole: Comparison, prior_errors: Floats) -> Comparison:
    """Turn estimates of p(data, index) into ones of p(data | index)."""
    pairs = zip(whole.prior.values(), map(np.hypot.reduce, prior_errors), strict=True)
    evidence = _divided(whole, [Evidence(math.log(chance), error, "") for chance, error in pairs])
    errors = _independent(whole) if whole.errors is None else whole.errors
    return replace(whole, evidence=evidence, errors=errors, prior_errors=prior_errors)


def _independent(comparison: Comparison) -> Floats:
    return np.diag([found.se for found in comparison.evidence.values()])


def _check_form(models: Any, index: Any, prior: Any, posterior: Any) -> None:
    if index is None:
        if not isinstance(models, Mapping) or not models:
            raise InputError(
                'models must be a dict of models by name, as in {"null": m0, "full": m1}, '
                'or one model with index="the name of its discrete site".'
            )
    elif isinstance(models, Mapping):
        raise InputError("With index, pass the one model that has that site, not a dict.")
    elif prior is not None:
        raise InputError(f"With index, the model itself sets the prior over {index!r}. Omit prior.")
    elif posterior is not None:
        raise InputError("With index, bayesodds fits the model for each value. Omit posterior.")


def _check_options(joint: bool, pseudo_prior: Any, prior_only: Any, training: Any) -> None:
    if not joint and pseudo_prior != "auto":
        raise InputError("Only the methods 'enumerate' and 'gibbs' use a pseudo_prior.")
    if not isinstance(prior_only, bool):
        raise InputError(f"prior_only must be True or False, not {prior_only!r}.")
    if prior_only and training is not None:
        raise InputError("Give prior_only or training, not both.")


def _bind_unfinished(models: Mapping[Any, Any], data: Any) -> dict[Hashable, BoundModel]:
    """Some of the data may have been for a finished model alone."""
    others = {name: model for name, model in models.items() if not isinstance(model, Evidence)}
    if not others:
        return {}
    return bind_all(others, check_mapping(data), all_taken=len(others) == len(models))


def _hints(models: Mapping[Any, Any], starts: Any, periodic: Any) -> dict[Hashable, Hints]:
    starts, periodic = ({} if given is None else given for given in (starts, periodic))
    check_keys("starts", starts, models)
    check_keys("periodic", periodic, models)
    return {name: Hints(starts.get(name), periodic.get(name, ())) for name in models}


def _trained(model_set: ModelSet, run: Run, data: Any, training: Any) -> Comparison:
    request, part = model_set.request, trained(model_set.models, check_mapping(data), training)
    # The two errors add up to the target.
    tighter = replace(request, target_se=max(request.target_se / math.sqrt(2), LEAST_TARGET_SE))
    # The training data need no index, and their posteriors are not those of the given fits.
    method = "auto" if request.method in INDEX_METHOD_NAMES else request.method
    alone = replace(tighter, method=method, seed=request.seed + 2**32)
    on_part = replace(model_set, models=part, fits={}, request=alone).one_by_one()
    return _given_training(run(replace(model_set, request=tighter)), on_part)


@shows_progress
def compare(
    models: Mapping[Any, Model | Evidence] | Model,
    data: Mapping[str, Any] | None = None,
    *,
    prior: Mapping[Any, float] | None = None,
    index: str | None = None,
    method: str = "auto",
    pseudo_prior: str | Mapping[Any, Any] = "auto",
    prior_only: bool = False,
    training: Any = None,
    check_data: bool = True,
    seed: int = 0,
    target_se: float = 0.01,
    posterior: Mapping[Any, Any] | None = None,
    on_failure: str = "raise",
    device: str = "auto",
    progress: Progress = None,
    time_limit: float | None = None,
    store: str | PathLike[str] | None = None,
    starts: Mapping[Any, Any] | None = None,
    periodic: Mapping[Any, Collection[str]] | None = None,
) -> Comparison:
    """Compare models that observe the same data.

    Args:
        models: Models by name, or for any of them a finished Evidence. With `index`, one function.
        data: Keyword arguments. Each model gets those that it takes.
        prior: Prior model probabilities or odds, by name. They are equal by default.
        index: The model's own discrete site, whose values name the components.
        method: A method of `evidence`, or one that treats the model index as a parameter:
            "enumerate" sums it out and "gibbs" samples it.
        pseudo_prior: For those two, "auto", "prior", or a dict by name. Its values may also be
            distributions by site name, or a model whose prior is to be used.
        prior_only: Leave the likelihood out, and draw from the prior.
        training: The part of the data that updates every prior first, so that the models are
            compared on the rest: a dict of data, row numbers, a mask, or a fraction.
        check_data: Refuse models that can be seen to observe different data.
        posterior: Existing fits, by name, for any of the models.
        time_limit: Seconds for the whole comparison.
        store: A folder that keeps each finished model, so that a stopped run can resume.
        starts: As in `evidence`, by name, for any of the models.
        periodic: Likewise.

    The other arguments are those of `evidence`, and apply to each model. A model that is more than
    50 nats behind a finished one is estimated only to a standard error of 0.5.

    Examples:
        >>> import bayesodds as bo
        >>> factory = bo.families.BetaBernoulli.from_mode
        >>> models = {"tails": factory(0.25, 12), "heads": factory(0.75, 12)}
        >>> bo.compare(models, {"successes": 6, "trials": 9}).bayes_factor("tails", "heads")
        BF(tails : heads) = 0.2135, log -1.543994: substantial evidence for heads
    """
    methods = METHOD_NAMES + INDEX_METHOD_NAMES
    request = Request(method, seed, target_se, on_failure, methods, needs_data=not prior_only)
    _check_form(models, index, prior, posterior)
    joint = method in INDEX_METHOD_NAMES
    _check_options(joint, pseudo_prior, prior_only, training)

    named = models if isinstance(models, Mapping) else {}
    finished = {name: m for name, m in named.items() if isinstance(m, Evidence)}
    plain = not (joint or prior_only or training is not None or index is not None)
    if finished and not plain:
        raise InputError("Training, prior_only and a product space need models, not their results.")
    run: Run = partial(ModelSet.one_by_one, sparing=plain)
    if joint:
        run = partial(ModelSet.in_product_space, pseudo_prior=pseudo_prior)

    started, chances = time.monotonic(), prior_probabilities(prior, named) if named else {}
    try:
        with computing(device), interruptions.limited(time_limit, started):
            if isinstance(models, Mapping):
                bound, prior_errors = _bind_unfinished(models, data), None
            else:
                parts = split(bind(models, data), index, target_se, request.rng(2**32))
                bound, prior_errors = dict(parts.models.items()), parts.prior_errors
                chances = prior_probabilities(parts.prior, bound)
            check_same_data(bound, check_data)
            check_keys("posterior", fits := {} if posterior is None else posterior, chances)
            folder = None if store is None else Path(store)
            hints = _hints(chances, starts, periodic)
            model_set = ModelSet(
                bound, chances, fits, request, as_report(progress), hints, folder, finished
            )
            if finished:
                check_finished(finished, bound, check_data, on_failure)
            elif training is None:  # with it, each model's own arbitrary constant cancels
                model_set.check_shared_improper()
            if prior_only:
                result = model_set.on_the_prior()
            elif training is not None:
                result = _trained(model_set, run, data, training)
            elif prior_errors is not None:
                result = _given_index(run(model_set), prior_errors)
            else:
                result = run(model_set)
    except interruptions.OutOfTime as reason:
        # Without the models' names there is nothing to flag.
        nothing = unfinished(str(reason))
        out_of_time(nothing, request if chances else replace(request, on_failure="raise"))
        result = Comparison({name: finished.get(name, nothing) for name in chances}, chances)
    if all(found.log_z == -math.inf or not chances[n] for n, found in result.evidence.items()):
        raise ModelError(
            "The data are impossible under every model that has any prior probability."
        )
    return replace(result, device=device)
