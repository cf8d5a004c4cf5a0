"""What a family is: a NumPyro model that also knows its closed form."""

from abc import ABC, abstractmethod
from typing import Any, Self

import numpy as np

from bayesodds.numerics.weights import Floats


class Family(ABC):
    """A NumPyro model, `program` at `hyperparameters`, with a closed-form evidence."""

    data_names: tuple[str, ...]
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

    @abstractmethod
    def replace(self, **hyperparameters: Any) -> Self:
        """Return the member with these hyperparameters changed, after validating them."""

    @abstractmethod
    def check_data(self, data: dict[str, Any]) -> dict[str, Any]:
        """Return the data as `program` takes them, or raise an InputError."""

    @abstractmethod
    def log_evidence(self, data: dict[str, Any]) -> float:
        """Return the log marginal likelihood of checked data."""

    @abstractmethod
    def posterior_draws(
        self, data: dict[str, Any], count: int, rng: np.random.Generator
    ) -> dict[str, Floats]:
        """Return independent posterior draws by site name."""
