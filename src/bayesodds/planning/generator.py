"""Simulate data sets from a NumPyro model, some of whose parameters may be given."""

from collections.abc import Callable, Hashable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist

from bayesodds.comparison.result import Comparison
from bayesodds.errors import BayesOddsError, InputError, ModelError, NotApplicableError, suggest
from bayesodds.estimators.result import Evidence
from bayesodds.frontends.binding import BoundModel, Model, bind, data_taken, required_names
from bayesodds.frontends.numpyro.checks import is_factor
from bayesodds.frontends.numpyro.densities.atoms import CENSORED
from bayesodds.frontends.numpyro.distributions import unwrap
from bayesodds.frontends.numpyro.simulation import Row, Trace, simulator
from bayesodds.frontends.numpyro.traced_function import TracedFunction
from bayesodds.numerics.weights import Floats
from bayesodds.planning.effects import FROM_PILOT, distribution_in_words, draws_of, pilot_draws
from bayesodds.standard.samples import as_numbers

_PROBES = 4
_OWN_FUNCTION = "As its truth, give a function of n and rng that returns one data set."


def _leading(values: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Return the first entries along each of the last axes."""
    key: Any = ..., *map(slice, shape)
    return values[key]


def _same(first: Any, second: Any) -> bool:
    return np.shape(first) == np.shape(second) and np.allclose(
        first, second, rtol=1e-9, atol=0, equal_nan=True
    )


def _in_words(truth: Any) -> str:
    if isinstance(truth, dist.Distribution):
        return f"drawn from {distribution_in_words(truth)}"
    return np.array2string(truth, 1000, threshold=8, formatter={"all": "{:g}".format})


def _values(trace: Trace) -> dict[str, dict[str, Any]]:
    """Return each site's value, by its kind. A factor's is its log density."""
    found: dict[str, dict[str, Any]] = {"latent": {}, "observed": {}, "factor": {}}
    for name, site in ((name, s) for name, s in trace.items() if s["type"] == "sample"):
        if is_factor(site):
            found["factor"][name] = site["fn"].log_prob(site["value"])
            continue
        if site["scale"] is not None or isinstance(unwrap(site["fn"])[0], CENSORED):
            raise NotApplicableError(
                f"Site {name!r} is weighted or censored, so it cannot be simulated. {_OWN_FUNCTION}"
            )
        found["observed" if site["is_observed"] else "latent"][name] = jnp.asarray(site["value"])
    return found


def _densities(trace: Trace) -> dict[str, Any]:
    sites = ((name, s) for name, s in trace.items() if s["type"] == "sample" and s["is_observed"])
    return {name: s["fn"].log_prob(s["value"]) for name, s in sites if not is_factor(s)}


@dataclass
class _AtSize:
    """The model with the predictors of one size. An outcome that they leave out is 0."""

    bound: BoundModel
    blanks: tuple[str, ...]
    rows: Row = field(default_factory=lambda: Row.many(_PROBES, {}, np.random.default_rng(0)))

    def _read(self, bound: BoundModel, redraw: bool) -> dict[str, dict[str, np.ndarray]]:
        try:
            traced = simulator(bound, _values, self.rows, loosely=True, redraw_data=redraw)
        except ModelError as error:
            hint = f"\nThe data leave out {', '.join(map(repr, self.blanks))}. Give each predictor,"
            hint += " and for an outcome whose length is read, any values of that length."
            error.args = (f"{error}{hint * bool(self.blanks)}",)
            raise
        return traced.rows(self.rows)

    @cached_property
    def _as_given(self) -> dict[str, dict[str, np.ndarray]]:
        return self._read(self.bound, False)

    @property
    def shapes(self) -> dict[str, tuple[int, ...]]:
        return {site: values.shape[1:] for site, values in self._as_given["latent"].items()}

    def dtype(self, site: str) -> Any:
        return self._as_given["latent"][site].dtype

    @cached_property
    def example(self) -> dict[str, Any]:
        """Some outcomes, from parameters that need not be the true ones."""
        return self.data_set(self._read(self.bound, True), 0)

    @cached_property
    def outcomes(self) -> dict[str, str]:
        """The argument that each observed site has as its value, and which moves it."""
        found, data = {}, self.bound.data
        for site, seen in self._as_given["observed"].items():
            for name in (k for k, v in data.items() if np.asarray(v).dtype.kind in "biuf"):
                if not _same(seen[0], data[name]):
                    continue
                other = (np.asarray(data[name]) == 0).astype(np.asarray(data[name]).dtype)
                moved = self._read(self.bound.setting({name: other}), False)["observed"][site]
                if _same(moved[0], other):
                    found[site] = name
            if site not in found or [*found.values()].count(found[site]) > 1:
                raise NotApplicableError(
                    f"Site {site!r} does not observe one whole argument of the model, so what it "
                    f"draws cannot be handed back as data. {_OWN_FUNCTION}"
                )
        for name in (name for name in self.blanks if name not in found.values()):
            raise InputError(f"The model needs {name!r}, which is not in the data.")
        if not found:
            raise NotApplicableError(
                "It observes nothing that can be drawn. Give the outcome's numpyro.sample an obs= "
                f"argument, and put any values of the right shape in the data. {_OWN_FUNCTION}"
            )
        return found

    def traced(self, rows: Row, bound: BoundModel | None = None) -> TracedFunction:
        try:
            return simulator(bound or self.bound, _values, rows, redraw_data=True)
        except NotApplicableError as error:
            error.args = (f"{error} If its prior is improper, give its value in truth.",)
            raise

    def data_set(self, drawn: Mapping[str, Any], run: int | slice) -> dict[str, Any]:
        return {name: drawn["observed"][site][run] for site, name in self.outcomes.items()}

    def check(self, rows: Row) -> None:
        """Refuse a model whose draws would not follow the density that it is scored by."""
        drawn = (traced := self.traced(rows)).rows(rows)
        again = traced.rows(rows._replace(seed=rows.seed + 1))
        for name in (n for n, log in drawn["factor"].items() if not _same(log, again["factor"][n])):
            raise NotApplicableError(
                f"The factor {name!r} reweights parameters that are drawn, and a simulation cannot "
                "follow that. Give their values in truth."
            )
        filled = self.bound.setting(self.data_set(drawn, 0))
        again = self.traced(rows, filled).rows(rows)
        for kind, site in ((kind, site) for kind, sites in drawn.items() for site in sites):
            if not _same(drawn[kind][site], again[kind][site]):
                raise NotApplicableError(
                    f"Site {site!r} depends on the values of the outcome, as with lags or a prior "
                    f"that is scaled by the data, so it cannot be simulated. {_OWN_FUNCTION}"
                )


class Generator:
    """One truth. `truth` is a pilot fit, or values and distributions by site."""

    def __init__(
        self, name: Hashable, model: Model, truth: Any, data: Callable[[int], dict[str, Any]]
    ) -> None:
        self._model, self._data, self._sizes = model, data, dict[int, _AtSize]()
        self._pilot, self._given = dict[str, Floats](), dict[str, Any]()
        self._checked = set[tuple[int, ...]]()
        rest = "drawn from their priors"
        if isinstance(truth, Comparison | Evidence):
            self._pilot, rest = pilot_draws(truth, name), f"{FROM_PILOT}, with new units"
        elif isinstance(truth, Mapping):
            self._given = {
                site: v if isinstance(v, dist.Distribution) else as_numbers(f"The true {site}", v)
                for site, v in truth.items()
            }
        else:
            raise InputError(
                "Its truth must be a dict of values or distributions by site, a model, a pilot "
                f"fit, or a function of n and rng, not {type(truth).__name__}."
            )
        said = [f"{site} is {_in_words(value)}" for site, value in self._given.items()]
        self.words = ", ".join(
            [*said, f"{'and any other' if said else 'the'} parameters are {rest}"]
        )

    def _at(self, n: int) -> _AtSize:
        if n not in self._sizes:
            data = data_taken(self._model, self._data(n))
            blanks = [name for name in required_names(self._model) if data.get(name) is None]
            blanks += [name for name, value in data.items() if value is None and name not in blanks]

            def with_blanks(*names: str) -> _AtSize:
                return _AtSize(bind(self._model, data | dict.fromkeys(names, np.zeros(()))), names)

            found = with_blanks(*blanks)
            # An argument that defaults to None is an outcome if a site observes it when given.
            for name in [k for k, value in found.bound.hyperparameters.items() if value is None]:
                with suppress(BayesOddsError):
                    more = with_blanks(*found.blanks, name)
                    found = more if name in more.outcomes.values() else found
            self._sizes[n] = found
        return self._sizes[n]

    def _from_pilot(self, n: int, count: int, rng: Any) -> dict[str, Floats]:
        """A site that grows with the study belongs to its units, which are new."""
        shapes, larger, found = self._at(n).shapes, self._at(2 * n).shapes, {}
        chosen = rng.integers(len(next(iter(self._pilot.values()))), size=count)
        for site in (site for site, shape in shapes.items() if larger.get(site) == shape):
            if site not in self._pilot:
                raise InputError(f"The pilot study has no draws of {site!r}.")
            if self._pilot[site].shape[1:] == shapes[site]:
                found[site] = self._pilot[site][chosen]
        return found

    def _rows(self, n: int, count: int, rng: Any) -> Row:
        shapes, given = self._at(n).shapes, self._from_pilot(n, count, rng) if self._pilot else {}
        for site, value in self._given.items():
            if site not in shapes:
                raise InputError(f"truth names no latent site {site!r}. {suggest(site, shapes)}")
            shape = shapes[site]
            drawn = isinstance(value, dist.Distribution)
            own = value.shape() if drawn else value.shape
            if own != shape[len(shape) - len(own) :]:
                raise InputError(f"Site {site!r} has shape {shape}, but its truth has {own}.")
            if drawn:
                value = draws_of(value, (count, *shape[: len(shape) - len(own)]), rng)
            elif np.isnan(value).any():
                raise InputError(f"The true {site} is missing.")
            given[site] = np.broadcast_to(value, (count, *shape)).astype(self._at(n).dtype(site))
            if np.any(given[site] != value):
                raise InputError(f"Site {site!r} is discrete, so its truth must be whole numbers.")
        return Row.many(count, given, rng)

    def _check_looks(self, looks: list[int], rows: Row) -> None:
        """Given the latents, the first rows must have the densities that a smaller study has."""
        last = self._at(looks[-1])
        drawn = last.traced(rows).rows(rows)

        def densities(n: int) -> dict[str, Floats]:
            at, shapes = self._at(n), self.shapes(n)
            own = {name: _leading(v, shapes[name]) for name, v in last.data_set(drawn, 0).items()}
            known = {s: _leading(drawn["latent"][s], shape) for s, shape in at.shapes.items()}
            given = Row(rows.seed, known).at(slice(1))
            return simulator(at.bound.setting(own), _densities, given).rows(given)

        whole = densities(looks[-1])
        for n in looks[:-1]:
            parts = densities(n).items()
            if not all(_same(part, _leading(whole[site], part.shape)) for site, part in parts):
                raise InputError(
                    f"The data of size {n:,} are not the first rows of those of size {looks[-1]:,}."
                    " In a sequential design, a larger study must only add rows at the end, each "
                    "with a density of its own."
                )

    def shapes(self, n: int) -> dict[str, tuple[int, ...]]:
        """Return the shape of each outcome."""
        return {name: np.shape(value) for name, value in self._at(n).example.items()}

    def check(self, looks: np.ndarray) -> None:
        if (sizes := tuple(looks.tolist())) not in self._checked:
            rows = self._rows(sizes[-1], _PROBES, np.random.default_rng(0))
            self._at(sizes[-1]).check(rows)
            if len(sizes) > 1:
                self._check_looks([*sizes], rows)
            self._checked.add(sizes)

    def draw(self, looks: np.ndarray, count: int, rng: Any) -> Callable[[int], dict[str, Floats]]:
        """Return the outcomes at each look, with one row a run."""
        self.check(looks)
        at, rows = self._at(int(looks[-1])), self._rows(int(looks[-1]), count, rng)
        drawn = at.data_set(at.traced(rows).rows(rows), slice(None))

        def at_look(look: int) -> dict[str, Floats]:
            shapes = self.shapes(int(looks[look]))
            return {name: _leading(values, shapes[name]) for name, values in drawn.items()}

        return at_look

    def fingerprint(self, n: int) -> Any:
        rows = self._rows(n, _PROBES, np.random.default_rng(0))
        return self._at(n).traced(rows), rows.given, self._pilot
