"""The result that every method returns."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np

from bayesodds.errors import NotApplicableError
from bayesodds.numerics.printing import with_error
from bayesodds.numerics.weights import Floats

if TYPE_CHECKING:
    from xarray import DataTree


@dataclass(frozen=True, eq=False)
class Grid:
    """The `grid` method's nodes. Every array has one leading axis a free parameter.

    The densities are of the model's own parameters. `mass` is each node's posterior probability.
    """

    values: dict[str, Floats]
    log_prior: Floats
    log_likelihood: Floats
    log_posterior: Floats
    mass: Floats


@dataclass(frozen=True, eq=False)
class Evidence:
    """A log marginal likelihood with its standard error.

    `draws` maps site names to posterior draws shaped (chain, draw, ...). `failures` holds the
    reasons not to trust the estimate, and `attempts` those of methods that `auto` tried first.
    """

    log_z: float
    se: float
    method: str
    diagnostics: dict[str, float] = field(default_factory=dict)
    failures: tuple[str, ...] = ()
    attempts: tuple[str, ...] = ()
    seconds: float = 0.0
    draws: dict[str, Floats] = field(default_factory=dict)
    grid: Grid | None = None

    @property
    def reliable(self) -> bool:
        """Whether every diagnostic passed and `target_se` was met."""
        return not self.failures

    def to_datatree(self) -> "DataTree":
        """Return the draws as an ArviZ DataTree, with the estimate in its attributes."""
        from arviz_base import from_dict

        if not self.draws:
            raise NotApplicableError("This result has no posterior draws.")
        tree = from_dict(
            {"posterior": {k: np.asarray(v) for k, v in self.draws.items()}},
            check_conventions=False,
        )
        tree.attrs.update(
            log_z=self.log_z, se=self.se, method=self.method, reliable=int(self.reliable)
        )
        return tree

    def __repr__(self) -> str:
        warning = "" if self.reliable else f", UNRELIABLE: {'; '.join(self.failures)}"
        return f"Evidence(log Z = {with_error(self.log_z, self.se)}, method {self.method}{warning})"
