"""What a family is: a NumPyro model that also knows its closed form."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping
from functools import partial
from typing import Any, NamedTuple, Self

import jax
import numpy as np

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
    """A NumPyro model, `program` at `hyperparameters`, with a closed-form evidence.

    Its data are sufficient statistics of any kind, each of which adds up over rows.
    """

    data_names: tuple[str, ...]
    hyperparameter_names: tuple[str, ...]
    outcome_name: str  # the one that is observed, for which 0 is always a valid value

    @abstractmethod
    def __call__(self, *args: Any, **kwargs: Any) -> None:
        """Run `program` as this member of the family."""

    @staticmethod
    @abstractmethod
    def program(*args: Any, **kwargs: Any) -> None:
        """The NumPyro function. It takes the data and the hyperparameters by keyword."""

    @property
    @abstractmethod
    def hyperparameters(self) -> dict[str, Any]:
        """The keyword arguments that make `program` this member of the family."""

    def opened(self, names: Collection[str]) -> dict[str, Any]:
        """Return the hyperparameters in the form in which `names` can vary on their own."""
        return self.hyperparameters

    @abstractmethod
    def replace(self, **hyperparameters: Any) -> Self:
        """Return the member with these hyperparameters changed, after validating them."""

    @abstractmethod
    def check_data(self, data: dict[str, Any]) -> dict[str, Any]:
        """Return the data as `program` takes them, or raise an InputError."""

    def tally(self, data: dict[str, Any]) -> tuple[Any, Any] | None:
        """Return the discrete outcomes that checked data stand for and their counts, if known."""
        return None

    @abstractmethod
    def check_part(self, part: dict[str, Any], whole: dict[str, Any]) -> None:
        """Raise an InputError unless the checked data `part` could be a part of `whole`."""

    @abstractmethod
    def by_row(self, data: dict[str, Any], any_order: bool) -> dict[str, Floats]:
        """Return data that add up over rows. With `any_order`, totals will do as the data."""

    @abstractmethod
    def closed_form(self, values: Mapping[str, Any]) -> ClosedForm:
        """Return a form that is accurate for these data and hyperparameters, or arrays of them."""

    @abstractmethod
    def log_evidence(self, data: dict[str, Any]) -> float:
        """Return the log marginal likelihood of checked data."""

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

    @abstractmethod
    def posterior_draws(
        self, data: dict[str, Any], count: int, rng: np.random.Generator
    ) -> dict[str, Floats]:
        """Return independent posterior draws by site name."""
