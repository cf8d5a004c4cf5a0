"""A comparison with all that was asked of it."""

from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from bayesodds.comparison.factor import BayesFactor
from bayesodds.comparison.predictive_density import PredictiveDensity
from bayesodds.comparison.result import Comparison
from bayesodds.comparison.summary import Averaged
from bayesodds.io.runs.surface_summary import sentences
from bayesodds.sensitivity.robustness import Bounds

if TYPE_CHECKING:
    from xarray import Dataset


@dataclass(eq=False, repr=False)
class Run:
    """What `load_run` returns. It prints as the command did.

    `errors` says why an answer is missing, and `record` is result.json. `summaries` sums up each
    surface. `definitions` describes the models that have no function of their own.
    """

    comparison: Comparison
    inclusion: dict[str, BayesFactor] = field(default_factory=dict)
    averages: dict[str, Averaged] = field(default_factory=dict)
    predictions: dict[str, Averaged] = field(default_factory=dict)
    predictive_densities: dict[str, PredictiveDensity] = field(default_factory=dict)
    surfaces: dict[str, "Dataset"] = field(default_factory=dict)
    summaries: dict[str, dict[str, Any]] = field(default_factory=dict)
    bounds: Bounds | None = None
    errors: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    definitions: dict[Hashable, dict[str, Any]] = field(default_factory=dict)
    record: dict[str, Any] = field(default_factory=dict)

    def __repr__(self) -> str:
        predicted = [*self.predictions.items(), *self.predictive_densities.items()]
        blocks = [
            self.comparison,
            "\n".join(f"Inclusion {factor}" for factor in self.inclusion.values()),
            *self.averages.values(),
            *(f"Prediction {name}:\n{found}" for name, found in predicted),
            *self.notes,
            *(sentences(name, summary) for name, summary in self.summaries.items()),
            self.bounds,
        ]
        return "\n\n".join(str(block) for block in blocks if block)
