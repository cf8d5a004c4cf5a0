"""What a method learnt of the posterior, which it returns along with its estimate."""

from dataclasses import dataclass, fields
from typing import Any, NamedTuple

from bayesodds.estimators.result import Evidence
from bayesodds.inference.mcmc.chains import Chains
from bayesodds.inference.mcmc.hmc import FIRST_TUNING, Tuning
from bayesodds.inference.proposals.mixture import Mixture
from bayesodds.numerics.arrays import Points


class Fit(NamedTuple):
    """A proposal and posterior draws, in the coordinates of the problem's `landscape`."""

    proposal: Mixture
    points: Points
    chains: Chains | None = None

    @property
    def tuning(self) -> Tuning:
        return FIRST_TUNING if self.chains is None else self.chains.tuning


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class FittedEvidence(Evidence):
    fit: Fit


def _fields_of(result: Evidence) -> dict[str, Any]:
    return {field.name: getattr(result, field.name) for field in fields(Evidence)}


def with_fit(result: Evidence, fit: Fit) -> FittedEvidence:
    return FittedEvidence(**_fields_of(result), fit=fit)


def fit_of(result: Evidence) -> Fit | None:
    return result.fit if isinstance(result, FittedEvidence) else None


def without_fit(result: Evidence) -> Evidence:
    """Return what the user gets. A fit holds compiled code, and cannot be pickled."""
    return Evidence(**_fields_of(result))
