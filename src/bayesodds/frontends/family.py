"""What a family is: a NumPyro model that also knows a closed form or a short integral."""

import dataclasses
from abc import ABC, abstractmethod
from bisect import bisect_left
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple, Self

import jax
import numpy as np

from bayesodds.errors import InputError, NotApplicableError, UnreliableError, suggest
from bayesodds.numerics.adaptive import Integral
from bayesodds.numerics.batches import batch_size, in_batches
from bayesodds.numerics.compiling import compiled
from bayesodds.numerics.scope import computing
from bayesodds.numerics.weights import Floats


class ClosedForm(NamedTuple):
    """`function` maps data and hyperparameters, by name, to log Z. It can be traced."""

    function: Callable[[Mapping[str, Any]], Any]
    row_size: int = 1  # of the largest array that one evaluation makes


@compiled("quick", static_argnums=0)
def _each(function: Any, rows: dict[str, Any]) -> Any:
    return jax.vmap(function)(rows)


@compiled("least", static_argnums=0)
def evaluate_once(function: Any, values: dict[str, Any]) -> Any:
    return function(values)


class Family(ABC):
    """A NumPyro model, `program` at `hyperparameters`, that works out its own evidence.

    Its data may be of any kind. `compare`, `sweep`, `sequential` and `bounds` need only this.
    """

    data_names: tuple[str, ...]
    hyperparameter_names: tuple[str, ...]
    row_names: tuple[str, ...] = ()  # the data that have one entry for each row
    outcome_name: str | None = None  # the data that can be predicted, for which 0 is valid
    has_improper_prior = False

    def __call__(self, *args: Any, **kwargs: Any) -> None:
        """Run `program` as this member of the family."""
        data = dict(zip(self.data_names, args, strict=False))
        data |= {name: kwargs.pop(name) for name in self.data_names if name in kwargs}
        self.program(**data, **self.replace(**kwargs).hyperparameters)

    @abstractmethod
    def program(self, *args: Any, **kwargs: Any) -> None:
        """The NumPyro function. It takes the data and the hyperparameters by keyword."""

    @property
    def hyperparameters(self) -> dict[str, Any]:
        """The keyword arguments that make `program` this member of the family."""
        return {name: getattr(self, name) for name in self.hyperparameter_names}

    def opened(self, names: Collection[str]) -> dict[str, Any]:
        """Return the hyperparameters in the form in which `names` can vary on their own."""
        return self.hyperparameters

    def check_names(self, given: Mapping[str, Any]) -> None:
        known = self.hyperparameter_names
        for name in given.keys() - known:
            raise InputError(
                f"{type(self).__name__} has no hyperparameter {name!r}. {suggest(name, known)}"
            )

    def replace(self, **hyperparameters: Any) -> Self:
        """Return the member with these hyperparameters changed, which a dataclass validates."""
        self.check_names(hyperparameters)
        return dataclasses.replace(self, **hyperparameters) if hyperparameters else self  # type: ignore[type-var]

    @abstractmethod
    def check_data(self, data: dict[str, Any]) -> dict[str, Any]:
        """Return the data as `program` takes them, or raise an InputError."""

    def tally(self, data: dict[str, Any]) -> tuple[Any, Any] | None:
        """Return the discrete outcomes that checked data stand for and their counts, if known."""
        return None

    @abstractmethod
    def integral(self, data: dict[str, Any]) -> Integral:
        """Return log Z of checked data. Its error is 0 for a closed form."""

    def integrals(self, cells: Sequence[tuple[Self, dict[str, Any]]]) -> Integral:
        """Return arrays for many members, each with its data. One that fails is NaN."""
        found = np.full((len(cells), 2), np.nan)
        for row, (member, data) in zip(found, cells, strict=True):
            with suppress(UnreliableError):
                row[:] = member.integral(data)
        return Integral(*found.T)

    def head(self, data: dict[str, Any], rows: int) -> dict[str, Any]:
        """Return the first rows of checked data."""
        return data | {name: data[name][:rows] for name in self.row_names}

    def row_counts(self, data: dict[str, Any], least: int = 1) -> range:
        """Return the numbers of first rows on which the model has an evidence."""
        if not self.row_names:
            raise InputError("Totals and statistics have no rows to take in turn.")

        def is_enough(rows: int) -> bool:
            try:
                self.check_data(self.head(data, rows))
            except InputError:
                return False
            return True

        count = len(data[self.row_names[0]])
        every = range(min(least, count), count + 1)
        return every[bisect_left(every, True, key=is_enough) :]

    @abstractmethod
    def prior_draws(self, count: int, rng: np.random.Generator) -> dict[str, Floats]:
        """Return draws by site name, of the sites whose priors are proper."""

    @abstractmethod
    def posterior_draws(
        self, data: dict[str, Any], count: int, rng: np.random.Generator
    ) -> dict[str, Floats]:
        """Return posterior draws by site name, in random order."""


class AdditiveFamily(Family):
    """A family whose data are statistics that add up over rows, and whose closed form JAX traces.

    That gives it surfaces of a billion cells, gradients, training data and `evidences`.
    """

    @abstractmethod
    def check_part(self, part: dict[str, Any], whole: dict[str, Any]) -> None:
        """Raise an InputError unless the checked data `part` could be a part of `whole`."""

    @abstractmethod
    def by_row(self, data: dict[str, Any], any_order: bool) -> dict[str, Floats]:
        """Return data that add up over rows. With `any_order`, totals will do as the data."""

    @abstractmethod
    def closed_form(self, values: Mapping[str, Any]) -> ClosedForm:
        """Return a form that is accurate for these data and hyperparameters, or arrays of them."""

    def integral(self, data: dict[str, Any]) -> Integral:
        return Integral(float(self.log_evidences(data)))

    def log_evidences(self, arrays: Mapping[str, Any]) -> Floats:
        """Return log Z for arrays of valid data, and of any hyperparameters, that broadcast."""
        values = self.hyperparameters | dict(arrays)
        form, columns = self.closed_form(values), np.broadcast_arrays(*values.values())
        rows = {name: c.astype(float).ravel() for name, c in zip(values, columns, strict=True)}
        with computing():
            found = in_batches(partial(_each, form.function), rows, batch_size(form.row_size))
        return found.reshape(columns[0].shape)

    def prior_draws(self, count: int, rng: np.random.Generator) -> dict[str, Floats]:
        return self.posterior_draws(dict.fromkeys(self.data_names, 0.0), count, rng)


def trainable(family: Family) -> AdditiveFamily:
    """Refuse the others, as a g-prior or a sampling plan would change with the rows."""
    if not isinstance(family, AdditiveFamily):
        raise NotApplicableError(
            f"{type(family).__name__} takes no training data. Vary its prior with sweep or bounds."
        )
    return family
