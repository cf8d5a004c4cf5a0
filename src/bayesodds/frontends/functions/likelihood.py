"""A likelihood function with priors, as a NumPyro model."""

import inspect
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from numbers import Integral, Real
from typing import Any, NamedTuple
from uuid import uuid4

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from jax import Array
from numpyro.distributions.transforms import biject_to

from bayesodds.errors import InputError, ModelError, suggest
from bayesodds.frontends.functions.as_given import AsGiven, is_plain, unwrapped
from bayesodds.frontends.functions.callback import Callback, call_back
from bayesodds.frontends.functions.rows import RULED_OUT, Rows
from bayesodds.frontends.keywords import keywords_in
from bayesodds.frontends.numpyro.checks import HIDES_DATA
from bayesodds.frontends.numpyro.distributions import is_real
from bayesodds.numerics import interruptions, splitmix
from bayesodds.numerics.compiling import Compiled
from bayesodds.numerics.scope import computing
from bayesodds.targets.program import describe_value

Priors = Mapping[str, dist.Distribution]
SITE = "log likelihood"  # no keyword argument can have this name
MAX_DIFFERENCED = 500  # parameters of a function that JAX cannot trace
_PRIOR_DRAWS, _PROBES = 64, 4
_PLAUSIBLE = 3.0  # interquartile ranges from the prior's median, in every free coordinate
_STEP = 1e-7  # of an interquartile range


def keywords_of(function: Callable[..., Any]) -> tuple[dict[str, inspect.Parameter], bool]:
    if not callable(function):
        raise InputError(f"A function is needed, not {function!r}.")
    return keywords_in(inspect.signature(function))


def _with_arrays(prior: dist.Distribution) -> dist.Distribution:
    """NumPyro takes a list of numbers as a bound, and fails on it later."""

    def is_numbers(part: Any) -> bool:
        return type(part) is list and all(isinstance(item, Real | list) for item in part)

    return jax.tree.map(
        lambda p: np.array(p, float) if is_numbers(p) else p, prior, is_leaf=is_numbers
    )


def _checked(priors: Any) -> Priors:
    if not isinstance(priors, Mapping):
        raise InputError('priors must be a dict by parameter, as in {"a": dist.Normal(0, 1)}.')
    for name, prior in priors.items():
        if not isinstance(prior, dist.Distribution):
            raise InputError(
                f"The prior of {name!r} must be one of numpyro.distributions, "
                f"not {type(prior).__name__}."
            )
        if isinstance(prior, dist.Delta):
            raise InputError(f"To fix {name!r}, leave it out of priors and pass it as data.")
        if prior.support.is_discrete:
            raise InputError(f"The prior of {name!r} is discrete. Sum it out in the function.")
    return {name: _with_arrays(one).to_event(len(one.batch_shape)) for name, one in priors.items()}


def _flat(parts: Any) -> Array:
    return jnp.concatenate([jnp.ravel(part) for part in parts])


def _free(priors: Priors, values: Mapping[str, Any]) -> Array:
    return _flat(biject_to(prior.support).inv(values[name]) for name, prior in priors.items())


def _as_rows(values: Mapping[str, np.ndarray]) -> np.ndarray:
    """Return the values as `Rows` takes them, all marked as plausible."""
    rows = np.hstack([part.reshape(len(part), -1) for part in values.values()])
    return np.pad(rows, ((0, 0), (0, 1)), constant_values=1.0)


class _Scales(NamedTuple):
    """The prior's medians and interquartile ranges in the free coordinates, and the steps."""

    centre: np.ndarray
    spread: np.ndarray
    steps: np.ndarray


@dataclass(frozen=True, eq=False)
class Likelihood:
    """A NumPyro function. `ready` tries the user's function on real data, and so finds its kind."""

    function: Callable[..., Any]
    priors: Priors | Callable[..., Priors]
    vectorised: bool = False
    processes: int = 1
    scales: _Scales | None = field(default=None, repr=False)
    is_jax: bool = False
    token: str = field(default="", repr=False)  # it stands for the function in compiled code

    advice = "Have it return -inf where the likelihood is zero."
    has_prior = True

    def __post_init__(self) -> None:
        if not isinstance(self.processes, Integral) or self.processes < 1:
            raise InputError(f"processes must be a whole number from 1 up, not {self.processes!r}.")
        named, takes_any = keywords_of(self.function)
        for name in () if takes_any else self._priors({}).keys() - named.keys():
            raise InputError(
                f"The function takes no parameter {name!r}. {suggest(name, named)} It gets each "
                "parameter by keyword; one vector needs one prior, as dist.Normal().expand([3])."
            )

    @property
    def _hyperparameters(self) -> dict[str, inspect.Parameter]:
        return keywords_of(self.priors)[0] if callable(self.priors) else {}

    def _priors(self, given: Mapping[str, Any]) -> Priors:
        if not callable(self.priors):
            return _checked(self.priors)
        for name in (n for n, p in self._hyperparameters.items() if p.default is p.empty):
            raise InputError(f"Give the priors' hyperparameter {name!r} a default value.")
        return _checked(
            self.priors(**{n: unwrapped(given[n]) for n in self._hyperparameters if n in given})
        )

    @property
    def __signature__(self) -> inspect.Signature:
        (named, takes_any), priors = keywords_of(self.function), self._priors({})
        named = {
            name: p for name, p in (named | self._hyperparameters).items() if name not in priors
        }
        others = [inspect.Parameter("other_data", inspect.Parameter.VAR_KEYWORD)] * takes_any
        return inspect.Signature([p.replace(kind=p.KEYWORD_ONLY) for p in named.values()] + others)

    def _takes(self, name: str) -> bool:
        named, takes_any = keywords_of(self.function)
        return name in named or (takes_any and name not in self._hyperparameters)

    def shielded(self, given: Mapping[str, Any]) -> dict[str, Any]:
        """Return arguments that will reach the function as the user gave them."""
        return {
            n: AsGiven(v) if self._takes(n) and not is_plain(v) else v for n, v in given.items()
        }

    def _data(self, given: Mapping[str, Any]) -> dict[str, Any]:
        return {name: unwrapped(value) for name, value in given.items() if self._takes(name)}

    def _rows(self, priors: Priors, given: Mapping[str, Any]) -> Rows:
        # This fails on a tracer, and the model is then traced again with the plain value.
        data = {
            name: np.asarray(value) if isinstance(value, jax.Array) else value
            for name, value in self._data(given).items()
        }
        shapes = {name: prior.shape() for name, prior in priors.items()}
        return Rows(self.function, shapes, data, self.vectorised and bool(shapes), self.advice)

    def insist_at(self, values: Mapping[str, np.ndarray], given: Mapping[str, Any]) -> None:
        """Refuse a function that fails at any of these rows of values."""
        priors = self._priors(given)
        self._rows(priors, given)(_as_rows({name: values[name] for name in priors}))

    def _traced(self, values: Mapping[str, Any], given: Mapping[str, Any]) -> Array:
        values = {name: v[None] if self.vectorised else v for name, v in values.items()}
        value = jnp.reshape(self.function(**values, **self._data(given)), ())
        return jnp.where(value <= RULED_OUT, -jnp.inf, value)

    def _probe(self, priors: Priors) -> tuple[_Scales, dict[str, np.ndarray]]:
        """Return the prior's scales, and its plausible draws, the most central first."""

        def draw(seed: Array) -> tuple[Array, dict[str, Array]]:
            streams = jax.random.split(splitmix.key(seed), len(priors))
            keys = zip(priors.items(), streams, strict=True)
            values = {name: prior.sample(own) for (name, prior), own in keys}
            return _free(priors, values), values

        try:
            sampler = Compiled("least", jax.vmap(draw))
            free, values = jax.device_get(sampler(np.arange(_PRIOR_DRAWS)))
        except NotImplementedError:
            raise InputError("Each prior must be proper, and able to give draws.") from None
        free = np.nan_to_num(free, posinf=1e100, neginf=-1e100)
        low, centre, high = np.quantile(free, [0.25, 0.5, 0.75], axis=0)
        sizes = [math.prod(biject_to(p.support).inverse_shape(p.shape())) for p in priors.values()]
        real = np.repeat([is_real(prior.support) for prior in priors.values()], sizes)
        # A vague prior on a log scale spans values that no function is written for.
        spread = np.where(real, high - low, np.minimum(high - low, 5.0))
        centre = np.where(real, centre, centre.clip(-20, 20))
        scales = _Scales(centre, spread, _STEP * np.where(real, spread, np.minimum(spread, 1)))
        remoteness = np.abs((free - centre) / spread).max(axis=1)
        central = np.argsort(remoteness)[: max((remoteness < _PLAUSIBLE).sum(), _PROBES)]
        return scales, {name: values[name][central] for name in priors}

    def ready(self, given: Mapping[str, Any]) -> Likelihood:
        if not (priors := self._priors(given)):
            return self
        with computing():
            (scales, draws), function = self._probe(priors), self._rows(priors, given)
            rows = _as_rows(draws)
            first = function(rows, interruptions.check)
            again = function(rows[:_PROBES][::-1], interruptions.check)[::-1]
            if not np.allclose(first[:_PROBES], again, rtol=1e-9, atol=1e-9):
                raise ModelError(
                    "The function gives other results when called again with the same values. "
                    "It must not be random, and each row's result must depend on that row alone."
                )
            # A NumPy function is never traced: it might catch the errors that tracing raises.
            is_jax = isinstance(function.raw(rows if self.vectorised else rows[0]), jax.Array)
            try:
                trace = jax.vmap(lambda values: self._traced(values, given))
                is_jax = is_jax and np.allclose(jax.jit(trace)(draws), first, 1e-7, 1e-7)
            except Exception:  # it has some JAX in it, but not only that
                is_jax = False
        if not is_jax and len(scales.centre) > MAX_DIFFERENCED:
            raise InputError(
                f"The function has {len(scales.centre):,} parameters. Without JAX's gradients the "
                f"limit is {MAX_DIFFERENCED}. Write it with jax.numpy."
            )
        return replace(self, scales=scales, is_jax=bool(is_jax), token=uuid4().hex)

    def _called_back(self, priors: Priors, values: dict[str, Any], given: Any) -> Array:
        assert self.scales is not None
        (centre, spread, least), free = self.scales, _free(priors, values)
        plausible = (jnp.abs(free - centre) < _PLAUSIBLE * spread).all()
        maps = [(biject_to(prior.support), prior.shape()) for prior in priors.values()]
        shapes = [bijector.inverse_shape(shape) for bijector, shape in maps]

        def to_row(free: Array) -> Array:
            parts = jnp.split(free, np.cumsum([*map(math.prod, shapes)])[:-1])
            each = zip(maps, parts, shapes, strict=True)
            return _flat([*(f(part.reshape(shape)) for (f, _), part, shape in each), plausible])

        data = {name: value for name, value in given.items() if self._takes(name)}
        identity = "|".join([self.token, *describe_value([*data.items()])])
        callback = Callback(self._rows(priors, given), self.processes, identity)
        steps = jnp.maximum(least, 1e-13 * jnp.abs(free))
        return call_back(callback, _flat([*values.values(), plausible]), free, to_row, steps)

    def log_factor(self, priors: Priors, values: dict[str, Any], given: Any) -> Array:
        if not priors:
            with jax.ensure_compile_time_eval():
                return jnp.asarray(self._rows(priors, given)(np.ones((1, 1)))[0])
        if self.is_jax:
            return self._traced(values, given)
        return self._called_back(priors, values, given)

    def __call__(self, **given: Any) -> None:
        priors = self._priors(given)
        if priors and self.scales is None:  # NumPyro itself is running the model
            with jax.ensure_compile_time_eval():
                ready = self.ready(given)
            return ready(**given)
        values = {name: numpyro.sample(name, prior) for name, prior in priors.items()}
        unit = dist.Unit(self.log_factor(priors, values, given))
        numpyro.sample(SITE, unit, obs=unit.sample(None), infer={HIDES_DATA: True})
        return None


def from_likelihood(
    log_likelihood: Callable[..., Any],
    priors: Priors | Callable[..., Priors],
    *,
    vectorised: bool = False,
    processes: int = 1,
) -> Likelihood:
    """Make a model from a log likelihood and priors. It goes wherever a NumPyro function does.

    Args:
        log_likelihood: Takes the parameters, and any data, by keyword, and returns one number with
            all its constants. It may be JAX, or NumPy with no gradient. Minus infinity, or -1e100
            and below, means that the values are impossible.
        priors: NumPyro distributions by parameter. Or a function that returns them, whose
            arguments have defaults and are the model's hyperparameters. A null model may have none.
        vectorised: The function takes many values at once, along a first axis of each parameter.
        processes: How many processes share the calls of a slow NumPy function.
    """
    return Likelihood(log_likelihood, priors, vectorised, processes)
