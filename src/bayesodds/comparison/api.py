"""`compare`: the evidence of several models on the same data."""

import math
from collections.abc import Callable, Hashable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from bayesodds.comparison.by_name import bind_all, check_keys, prior_probabilities
from bayesodds.comparison.model_set import ModelSet
from bayesodds.comparison.own_index import split
from bayesodds.comparison.result import Comparison
from bayesodds.comparison.same_data import check_same_data
from bayesodds.comparison.training import trained
from bayesodds.errors import InputError, ModelError
from bayesodds.estimators.api import Request
from bayesodds.estimators.result import Evidence
from bayesodds.frontends.binding import BoundModel, Model, bind, check_mapping
from bayesodds.numerics.scope import computing
from bayesodds.numerics.weights import Floats
from bayesodds.options import INDEX_METHOD_NAMES, LEAST_TARGET_SE, METHOD_NAMES


def _divided(whole: Comparison, parts: list[Evidence]) -> dict[Hashable, Evidence]:
    """Divide each Z by another, which was estimated independently."""
    return {
        name: replace(
            found,
            log_z=found.log_z - part.log_z,
            se=math.hypot(found.se, part.se),
            failures=(*found.failures, *(f"on the training data, {f}" for f in part.failures)),
            seconds=found.seconds + part.seconds,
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


def compare(
    models: Mapping[Any, Model] | Model,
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
    progress: Callable[[str], None] | None = None,
) -> Comparison:
    """Compare models that observe the same data.

    Args:
        models: NumPyro functions or families, by name. With `index`, one function.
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

    The other arguments are those of `evidence`, and apply to each model.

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
    if not joint and pseudo_prior != "auto":
        raise InputError("Only the methods 'enumerate' and 'gibbs' use a pseudo_prior.")
    if not isinstance(prior_only, bool):
        raise InputError(f"prior_only must be True or False, not {prior_only!r}.")
    if prior_only and training is not None:
        raise InputError("Give prior_only or training, not both.")

    with computing(device):
        parts = None
        if isinstance(models, Mapping):
            chances = prior_probabilities(prior, models)
            bound = bind_all(models, check_mapping(data))
        else:
            parts = split(bind(models, data), index, target_se, request.rng(2**32))
            bound = dict[Hashable, BoundModel](parts.models.items())
            chances = prior_probabilities(parts.prior, bound)
        check_same_data(bound, check_data)
        fits = {} if posterior is None else posterior
        check_keys("posterior", fits, bound)
        model_set = ModelSet(bound, chances, fits, request, progress or (lambda _: None))
        if training is None:  # with it, each model's own arbitrary constant cancels
            model_set.check_shared_improper()
        run = (
            partial(ModelSet.in_product_space, pseudo_prior=pseudo_prior)
            if joint
            else ModelSet.one_by_one
        )
        if prior_only:
            result = model_set.on_the_prior()
        elif training is not None:
            part = trained(bound, check_mapping(data), training)
            # The two errors add up to the target.
            tighter = replace(request, target_se=max(target_se / math.sqrt(2), LEAST_TARGET_SE))
            # The training data need no index, and their posteriors are not those of the given fits.
            alone = replace(tighter, method="auto" if joint else method, seed=seed + 2**32)
            on_part = replace(model_set, models=part, fits={}, request=alone).one_by_one()
            result = _given_training(run(replace(model_set, request=tighter)), on_part)
        elif parts is not None and parts.prior_errors is not None:
            result = _given_index(run(model_set), parts.prior_errors)
        else:
            result = run(model_set)
    if all(found.log_z == -math.inf or not chances[n] for n, found in result.evidence.items()):
        raise ModelError(
            "The data are impossible under every model that has any prior probability."
        )
    return replace(result, device=device)
