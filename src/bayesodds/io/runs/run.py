"""A comparison with all that was asked of it."""

from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from bayesodds.comparison.factor import BayesFactor
from bayesodds.comparison.predictive_density import PredictiveDensity
from bayesodds.comparison.result import Comparison
from bayesodds.comparison.summary import Averaged
from bayesodds.errors import BayesOddsError
from bayesodds.io.runs.surface_summary import sentences, summarise
from bayesodds.sensitivity.curve import robustness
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
    surfaces: dict[str, Dataset] = field(default_factory=dict)
    summaries: dict[str, dict[str, Any]] = field(default_factory=dict)
    bounds: Bounds | None = None
    errors: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    definitions: dict[Hashable, dict[str, Any]] = field(default_factory=dict)
    record: dict[str, Any] = field(default_factory=dict)

    def add_surface(self, name: str, surface: Dataset) -> None:
        self.surfaces[name], self.summaries[name] = surface, summarise(surface)

    def add_robustness(self) -> None:
        """Give a ready-made test its curve over the prior's scale, unless it has a sweep."""
        about = self.comparison.about
        if about and about.axis and self.comparison.models and "sweep" not in self.surfaces:
            try:
                self.add_surface("sweep", robustness(self.comparison))
            except BayesOddsError as error:  # it must not cost the rest
                self.notes.append(f"The robustness curve could not be made: {error}")

    def __repr__(self) -> str:
        predicted = [*self.predictions.items(), *self.predictive_densities.items()]
        about = self.comparison.about
        blocks = [
            about and f"{about.title}\n\n{about.descriptives.text()}",
            self.comparison,
            about and self.comparison.effects(),
            *(f"{k}\n\n{v.text()}" for k, v in (about.follow_ups.items() if about else ())),
            "\n".join(f"Inclusion {factor}" for factor in self.inclusion.values()),
            *self.averages.values(),
            *(f"Prediction {name}:\n{found}" for name, found in predicted),
            *self.notes,
            *(sentences(name, summary) for name, summary in self.summaries.items()),
            self.bounds,
        ]
        return "\n\n".join(str(block) for block in blocks if block)
