"""Split a model that has its own index site into one model for each of the site's values."""

from contextlib import suppress
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpyro import handlers
from numpyro.primitives import Messenger

from bayesodds.errors import InputError, ModelError, UnreliableError, suggest
from bayesodds.frontends.binding import BoundModel
from bayesodds.frontends.numpyro.arguments import Call
from bayesodds.frontends.numpyro.checks import Site, check_site, inspect_site
from bayesodds.frontends.numpyro.distributions import unwrap, widen
from bayesodds.frontends.numpyro.traced_function import TracedFunction
from bayesodds.inference.thresholds import MOST_ERROR
from bayesodds.numerics.weights import Floats
from bayesodds.targets.findings import raise_findings

MAX_VALUES = 1_024
_BLOCK, _MOST_DRAWS = 2**16, 2**25


class Split(NamedTuple):
    """`prior_errors` is as in `Odds`, if the index's prior had to be averaged."""

    models: dict[int, BoundModel]
    prior: dict[int, float]
    prior_errors: Floats | None


class _ReachedError(Exception):
    """Ends a run at the index, so that the rest of the model may branch on it in Python."""


class _StopAt(Messenger):
    def __init__(self, name: str) -> None:
        self.name, self.passed = name, list[str]()
        super().__init__()

    def process_message(self, msg: Site) -> None:
        if msg["type"] == "sample" and msg["name"] == self.name:
            raise _ReachedError(msg)
        check_site(msg)
        self.passed += [msg["name"]] * (msg["type"] == "sample")


def _find(call: Call, arguments: list[Any], name: str, seed: Array) -> Site:
    stop = _StopAt(name)
    try:
        with stop:
            handlers.seed(call.run, jax.random.key(seed))(arguments)
    except _ReachedError as reached:
        (site,) = reached.args
    else:
        raise InputError(f"The model has no sample site {name!r}. {suggest(name, stop.passed)}")
    if site["is_observed"] or not site["fn"].has_enumerate_support:
        raise InputError(f"The index {name!r} must be a discrete latent, such as a Categorical.")
    if site["fn"].shape() != ():
        raise InputError(
            f"The index {name!r} must be one number, but it has shape {site['fn'].shape()}. "
            "Number the combinations with one Categorical, or pass a dict of models."
        )
    if any(mask is not True for mask in unwrap(site["fn"])[1]):
        raise ModelError(f"The index {name!r} is masked, so it has no prior.")
    check_site(site)
    return site


def _average(
    traced_function: TracedFunction, most_error: float, rng: np.random.Generator
) -> tuple[Floats, Floats]:
    """Return the mean probabilities over the sites above the index, and their logs' errors."""
    sums, products, count = np.zeros(()), np.zeros(()), 0
    while count < _MOST_DRAWS:
        chances = traced_function.rows(rng.integers(2**63, size=_BLOCK))[1]
        sums = sums + chances.sum(axis=0)
        products = products + chances.T @ chances
        count = count + _BLOCK
        if not sums.all():
            continue
        # The probabilities sum to 1, so their errors are far from independent.
        variances, directions = np.linalg.eigh(products / np.outer(sums, sums) - 1 / count)
        errors = directions * np.sqrt(np.maximum(variances, 0))
        if np.hypot.reduce(errors, axis=1).max() <= most_error:
            return sums / sums.sum(), errors
    raise UnreliableError(
        "The index's prior depends on other parameters, and could not be averaged accurately "
        "enough. Give the index fixed probabilities, or use a larger target_se."
    )


def split(bound: BoundModel, name: Any, target_se: float, rng: np.random.Generator) -> Split:
    """Read the prior over the site `name`, and pin the site at each of its values."""
    if not isinstance(name, str):
        raise InputError(f"index must be the name of a site, not {name!r}.")

    def read(call: Call, arguments: list[Any], seed: Array) -> tuple[Array, Array, Any]:
        site = _find(call, arguments, name, seed)
        fn = widen(site["fn"])
        values = fn.enumerate_support(expand=False)
        if len(values) > MAX_VALUES:
            raise InputError(f"The index has {len(values):,} values; the limit is {MAX_VALUES:,}.")
        chances = jnp.broadcast_to(jnp.exp(fn.log_prob(values)), values.shape)
        return values, chances, inspect_site(site | {"value": None})

    traced_function = TracedFunction.trace(bound, read, np.int64(0))
    values, chances, findings = traced_function.rows(
        rng.integers(2**63, size=traced_function.batch)
    )
    raise_findings(findings, (name,), possible=True)
    fixed = False
    with suppress(ValueError):  # raised if the probabilities vary with the seed
        jax.eval_shape(jax.vmap(lambda seed: traced_function(seed)[1], out_axes=None), np.arange(2))
        fixed = True
    if fixed:
        # NumPyro clamps a probability of 0 to the smallest float.
        chances = np.where(chances[0] > 1e-300, chances[0], 0.0)
        prior, errors = chances / chances.sum(), None
    else:
        prior, errors = _average(traced_function, min(target_se, MOST_ERROR) / 4, rng)
    names = [int(value) for value in values[0]]
    return Split(
        {value: bound.edited(pinned={name: value}, weighed=not fixed) for value in names},
        dict(zip(names, map(float, prior), strict=True)),
        errors,
    )
