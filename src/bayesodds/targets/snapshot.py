"""The model as it was fitted. A global that its function reads may have changed since."""

from functools import cached_property
from typing import Any

import numpy as np

from bayesodds.errors import NotApplicableError
from bayesodds.numerics.scope import computing
from bayesodds.numerics.weights import Floats
from bayesodds.targets.target import Target

_PROBES = 8


def _readings(target: Target) -> dict[str, Floats]:
    """Return the density and the sites' values at some fixed points."""
    rng = np.random.default_rng(0)
    drawn = target.prior_draws(_PROBES, rng)
    points = np.concatenate([drawn, rng.normal(size=drawn.shape)])
    return target.constrain(points) | {"": target.log_joints(points)}


class Snapshot:
    """`target` is traced code, which no global can change. It does not survive pickling.

    `prior_factors` names the observed sites that belong to the prior.
    """

    def __init__(self, target: Target, prior_factors: list[str]) -> None:
        self.target: Target | None = target
        self.prior_factors = prior_factors

    @cached_property
    def _expected(self) -> dict[str, Floats]:
        assert self.target is not None
        return _readings(self.target)

    def check(self, now: Target) -> None:
        """Refuse a later trace of the model, unless it computes the same."""
        found, expected = _readings(now), self._expected
        if found.keys() != expected.keys() or not all(
            found[name].shape == values.shape
            and np.allclose(found[name], values, rtol=1e-9, atol=0, equal_nan=True)
            for name, values in expected.items()
        ):
            raise NotApplicableError(
                "The model has changed since it was fitted: a global or an outer variable that it "
                "reads has another value. Restore that value, or compare again."
            )

    def __getstate__(self) -> dict[str, Any]:
        with computing():
            return vars(self) | {"_expected": self._expected, "target": None}
