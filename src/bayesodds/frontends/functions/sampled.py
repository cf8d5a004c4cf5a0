"""Draws from any sampler with their log density, as a model that carries its own posterior.

The integral of f is that of g x (f / g) for any density g. So a wide g round the draws stands in
for the prior, and every method and check applies as it is.
"""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from numbers import Integral
from typing import Any

import numpy as np
import numpyro.distributions as dist
from jax import Array
from numpyro.distributions import constraints
from numpyro.distributions.transforms import biject_to

from bayesodds.errors import InputError, suggest
from bayesodds.frontends.functions.likelihood import Likelihood, Priors, keywords_of
from bayesodds.numerics.scope import computing
from bayesodds.numerics.weights import Floats

_WIDER = 2.0  # than the draws, so that a search sees modes beside them
_ENTRY = re.compile(r"(.+?)(?:\[([\d, ]+)\]|((?:\.\d+)+)\.?)")  # as b[1,2], b.1.2 or R's b.1.
_CHAIN_COLUMNS = ("chain", ".chain", "chain__")


@dataclass(frozen=True, eq=False)
class Sampled(Likelihood):
    """Its function is the whole log density, and its `priors` only stand in."""

    draws: dict[str, Floats] = field(default_factory=dict, repr=False)

    advice = "Give the bounds of any parameter that has them."
    has_prior = False

    def log_factor(self, priors: Priors, values: dict[str, Any], given: Any) -> Array:
        stand_in = sum(prior.log_prob(values[name]) for name, prior in priors.items())
        return super().log_factor(priors, values, given) - stand_in


def _gathered(table: Any) -> dict[str, Any]:
    """Return a data frame's columns, with those of a vector or matrix as one array."""
    entries = dict[str, dict[tuple[int, ...], Any]]()
    for column in table.columns:
        match = _ENTRY.fullmatch(str(column))
        place = tuple(map(int, re.findall(r"\d+", match[2] or match[3]))) if match else ()
        entries.setdefault(match[1] if match else str(column), {})[place] = table[column]
    found = {}
    for name, parts in entries.items():
        shape = [len({*axis}) for axis in zip(*parts, strict=False)]
        if len(parts) == np.prod(shape):  # a triangle is left out, and so refused if it is needed
            found[name] = np.stack([parts[at] for at in sorted(parts)], 1).reshape(-1, *shape)
    return found


def _by_chain(draws: Any, chains: int | None, wanted: Callable[[str], bool]) -> dict[str, Floats]:
    draws = getattr(draws, "posterior", draws)
    if {"chain", "draw"} <= set(getattr(draws, "dims", ())):
        arrays = {str(name): v.transpose("chain", "draw", ...) for name, v in draws.items()}
        return {name: np.asarray(v, float) for name, v in arrays.items() if wanted(name)}
    if hasattr(draws, "columns"):
        for column in [c for c in draws.columns if str(c).lower() in _CHAIN_COLUMNS][:1]:
            if (lengths := draws[column].value_counts()).nunique() > 1:
                raise InputError("The chains in draws have different lengths.")
            draws, chains = draws.sort_values(column, kind="stable"), len(lengths)
            draws = draws.drop(columns=column)
        draws = _gathered(draws)
    if not isinstance(draws, Mapping):
        raise InputError(
            "draws must be a dict of arrays, a data frame or an ArviZ DataTree, "
            f"not {type(draws).__name__}."
        )
    found = {name: np.atleast_1d(np.asarray(v, float)) for name, v in draws.items() if wanted(name)}
    chains = 1 if chains is None else chains
    for name, values in found.items():
        if len(values) < 100 or not isinstance(chains, Integral) or len(values) % max(chains, 1):
            raise InputError(
                f"The draws of {name!r} have shape {values.shape}. They need one row a draw, with "
                f"{chains} chains of equal length one after another, and 200 rows or more."
            )
    return {name: v.reshape(max(chains, 1), -1, *v.shape[1:]) for name, v in found.items()}


def _support(name: str, bounds: Any) -> Any:
    if isinstance(bounds, constraints.Constraint):
        return bounds
    if not isinstance(bounds, tuple | list) or len(bounds) != 2:
        raise InputError(f"The bounds of {name!r} must be (low, high), with None for no bound.")
    low, high = (None if end is None or np.isinf(end).all() else np.asarray(end) for end in bounds)
    if high is None:
        return constraints.real if low is None else constraints.greater_than(1.0 * low)
    return constraints.less_than(1.0 * high) if low is None else constraints.interval(low, high)


def _stand_in(name: str, draws: Floats, support: Any) -> dist.Distribution:
    bijector = biject_to(support)
    if not np.all(support(rows := np.concatenate(draws))) or not np.isfinite(rows).all():
        raise InputError(f"Some draws of {name!r} are missing, or lie outside its bounds.")
    free = np.asarray(bijector.inv(rows))
    ends = [getattr(support, side, np.nan) for side in ("lower_bound", "upper_bound")]
    if any((rows == end).any() for end in ends):
        raise InputError(
            f"Some draws of {name!r} lie on a bound, as if they were rounded. Save more digits."
        )
    low, centre, high = np.quantile(np.nan_to_num(free), [0.16, 0.5, 0.84], axis=0)
    if not (high > low).all() or (rows == rows.round()).all():
        raise InputError(
            f"The draws of {name!r} are fixed or discrete. Leave what is fixed out of the draws, "
            "and sum a discrete parameter out of the density."
        )
    wide = dist.Logistic(centre, _WIDER * (high - low) / 2).to_event(centre.ndim)
    return wide if support is constraints.real else dist.TransformedDistribution(wide, bijector)


def from_draws(
    draws: Any,
    log_density: Callable[..., Any],
    bounds: Mapping[str, Any] | None = None,
    *,
    chains: int | None = None,
    vectorised: bool = False,
    processes: int = 1,
) -> Sampled:
    """Make a model from the draws of any sampler, such as Stan or JAGS, and their log density.

    Args:
        draws: An ArviZ DataTree, a data frame with columns such as `b[1]` or `b.1`, or a dict of
            arrays with one row a draw. The parameters are those that `log_density` takes.
        log_density: The log likelihood plus the log prior, with all their constants and no
            Jacobian. It takes the parameters, and any data, by keyword, as in `from_likelihood`.
        bounds: `(low, high)` by parameter, with None for no bound, or a NumPyro constraint.
        chains: How many chains the rows hold, one after another, unless `draws` says so itself.
        vectorised: As in `from_likelihood`.
        processes: As in `from_likelihood`.
    """
    named, takes_any = keywords_of(log_density)
    found = _by_chain(draws, chains, lambda n: n in named or (takes_any and not n.endswith("__")))
    if not found:
        raise InputError(
            f"draws has none of the function's parameters, which are: {', '.join(named)}."
        )
    bounds = {} if bounds is None else bounds
    for name in bounds.keys() - found.keys():
        raise InputError(f"bounds names no parameter {name!r}. {suggest(name, found)}")
    for name, values in found.items():  # a file keeps too few digits for them to sum to 1
        if bounds.get(name) is constraints.simplex and np.allclose(values.sum(-1), 1, 0, 1e-3):
            found[name] = values / values.sum(axis=-1, keepdims=True)
    with computing():
        priors = {
            name: _stand_in(name, values, _support(name, bounds.get(name, (None, None))))
            for name, values in found.items()
        }
    return Sampled(log_density, priors, vectorised, processes, draws=found)
