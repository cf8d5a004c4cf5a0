"""What Bambi adds to the PyMC model that it builds."""

from collections.abc import Iterator
from copy import copy, deepcopy
from typing import Any

import numpy as np
import xarray as xr

from bayesodds.errors import InputError, ModelError
from bayesodds.frontends.pymc import private


def built(model: Any) -> Any:
    """Return the PyMC model."""
    if not model.built:
        try:
            model.build()
        except Exception as error:  # priors and potentials are the user's code
            reason = f"{type(error).__name__}: {error}"
            raise ModelError(f"Bambi could not build the model. {reason}") from error
    return model.backend.model


def row_parameters(model: Any) -> list[str]:
    """Return the deterministics with one value a row, which Bambi too leaves out of its draws."""
    return [part.alias or name for name, part in model.conditional_parameters.items()]


def _same(first: Any, second: Any) -> bool:
    if not hasattr(first, "args") or not hasattr(second, "args"):
        return np.array_equal(first, second)
    alike = first.name == second.name and first.args.keys() == second.args.keys()
    return alike and all(_same(value, second.args[key]) for key, value in first.args.items())


def _is_as_scaled(term: Any, scale: Any) -> bool:
    """`set_priors` clears the flag of every prior, so the values are compared as well."""
    if term.prior.auto_scale:
        return True
    twin = copy(term)
    twin.prior = deepcopy(term.prior)
    scaled = twin.prior.args.get("sigma")
    scaled = scaled if hasattr(scaled, "args") else twin.prior
    scaled.args["sigma"] = np.nan  # it stays so if Bambi does not scale priors of this kind
    try:
        scale(twin)
    except AttributeError:  # an effect whose scale is a number
        return False
    return _same(term.prior, twin.prior)


def _scaled(model: Any) -> Iterator[str]:
    from bambi.priors import PriorScaler

    scaler, parent = PriorScaler(model), model.parameters[model.family.likelihood.parent]
    for terms, scale in (
        (parent.common_terms.values(), scaler.scale_common),
        (filter(None, [parent.intercept_term]), scaler.scale_intercept),
        (parent.group_specific_terms.values(), scaler.scale_group_specific),
    ):
        yield from (term.alias or term.name for term in terms if _is_as_scaled(term, scale))
    for name, part in model.marginal_parameters.items():
        scale = getattr(part.prior, "args", {}).get("sigma", np.nan)
        if name == "sigma" and np.array_equal(scale, scaler.response_std):
            yield part.alias or name


def notes(model: Any) -> list[str]:
    if not model.auto_scale or not (names := [*_scaled(model)]):
        return []
    return [
        f"In {model.formula.main!r}, {', '.join(map(repr, names))} took Bambi's automatic priors, "
        "which it scales from the data. A Bayes factor depends on their widths: set them with "
        "priors=."
    ]


def as_sampled(model: Any, draws: Any) -> dict[str, Any]:
    """Return the draws of one of Bambi's fits as those of its PyMC model."""
    dims = built(model).named_vars_to_dims
    dataset = draws.to_dataset() if isinstance(draws, xr.DataTree) else draws
    try:
        found = private.as_sampled(model, xr.DataTree.from_dict({"posterior": dataset}))
    except KeyError as error:
        raise InputError(f"posterior lacks draws. Is it a fit of this model? {error}") from error
    # Bambi moves the axis of the groups to the end.
    return {
        name: values.transpose("chain", "draw", *dims.get(name, ()), ..., missing_dims="ignore")
        for name, values in found["posterior"].data_vars.items()
    }
