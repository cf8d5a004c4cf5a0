"""What `compare` returns."""

import pickle
from collections.abc import Collection, Hashable, Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from bayesodds.comparison import averaging, prediction, tree
from bayesodds.comparison.about import About
from bayesodds.comparison.by_name import prior_probabilities
from bayesodds.comparison.effects import Effects, effects_of
from bayesodds.comparison.odds import Odds
from bayesodds.comparison.prediction import NewData
from bayesodds.comparison.predictive_density import PredictiveDensity, predictive_density
from bayesodds.comparison.predictor import predictors
from bayesodds.comparison.product_space.index_chain import IndexChain
from bayesodds.comparison.summary import Averaged
from bayesodds.comparison.table import Table, Tabulated
from bayesodds.comparison.verdict import verdict
from bayesodds.errors import InputError, NotApplicableError
from bayesodds.estimators.result import DRAWS
from bayesodds.frontends.binding import BoundModel
from bayesodds.frontends.numpyro.simulation import prior_draws
from bayesodds.numerics.printing import UNSEEN, from_log, log_with_error
from bayesodds.numerics.scope import computing
from bayesodds.numerics.weights import Floats

if TYPE_CHECKING:
    from xarray import DataTree

_MOST_PRINTED = 20  # of the models of a formula


@dataclass(frozen=True, eq=False, repr=False)
class Comparison(Tabulated, Odds):
    """Evidence, probabilities and averages. `index` is set by `enumerate` and `gibbs`.

    A stored run has no `models`, and keeps draws from some models' `priors` in their place.
    Its `origin` has the stored `record` and `config`, so that saving it again loses neither.
    """

    index: IndexChain | None = None
    trained: bool = False
    models: Mapping[Hashable, BoundModel] = field(default_factory=dict)
    device: str = "auto"
    priors: dict[Hashable, dict[str, Floats]] = field(default_factory=dict)
    origin: dict[str, Any] = field(default_factory=dict)
    about: About | None = None

    @property
    def verdict(self) -> str:
        """The result in a sentence that can be quoted, with its error."""
        prior = [self.about.prior] if self.about else []
        return " ".join([verdict(self, self.trained), *prior])

    @property
    def notes(self) -> list[str]:
        """What a reader should know about the models, such as priors scaled from the data."""
        if self.about is not None:
            return []
        stored = self.origin.get("record", {}).get("model_notes", [])
        return stored or [f"{n}: {note}" for n, one in self.models.items() for note in one.notes]

    def effects(self) -> Effects:
        """Return a ready-made test's effects, each with its median and 95% interval."""
        if self.about is None:
            raise NotApplicableError("Only a ready-made test names its effects. Use average.")
        if stored := self.origin.get("record", {}).get("effects"):
            return Effects(meanings=self.about.effects, **stored)
        return effects_of(self, self.about.effects)

    def only(self, *names: Hashable) -> Comparison:
        """Return the comparison of just these models, in this order."""
        self.check_names(names)
        rows = [self.names.position(name) for name in names]
        if self.prior_errors is not None or not 0 < len(set(rows)) == len(rows):
            raise InputError("Name some models once each, whose prior probabilities were given.")
        chosen = {name: self.evidence[name] for name in names}
        return replace(
            self,
            evidence=chosen,
            prior=prior_probabilities(dict(zip(names, self.columns[2][rows], strict=True)), chosen),
            errors=None if self.errors is None else self.errors[rows],
            index=None,
            models={name: self.models[name] for name in names if self.models},
            origin={},
        )

    def average(
        self, quantity: Any, *, absent: float | None = None, name: str | None = None
    ) -> Averaged:
        """Return the model-averaged posterior of a quantity.

        Args:
            quantity: A site name, an entry such as "slopes[2]", or a function of a dict of draws
                with one row a draw. Or a dict by model name of such, or of numbers.
            absent: The quantity's value in models that lack it, such as 0 for a slope.
            name: A label for it.
        """
        with computing(self.device):
            models = (
                {name: self.models[name] for name in self.mixture[0] if self.models}
                if self.terms
                else self.models
            )
            fitted = predictors(models, self.evidence, seed=0)
            return averaging.average(self, fitted, quantity, absent, name)

    def runnable(self) -> Mapping[Hashable, BoundModel]:
        if not self.models:
            raise NotApplicableError(
                "This comparison no longer has its models, as it was loaded from a run or they "
                "could not be pickled. Ask before storing it."
            )
        return self.models

    def _predicting(self) -> Mapping[Hashable, BoundModel]:
        for bound in self.runnable().values():
            bound.require_a_prior()
            if bound.family is not None and bound.family.outcome_name is None:
                raise NotApplicableError(
                    f"{type(bound.family).__name__} makes no predictions. Average its effects."
                )
        return self.models

    def predict(
        self,
        data: Mapping[str, Any] | None = None,
        *,
        site: str | Mapping[Any, str] | None = None,
        fresh: Collection[str] = (),
        by_model: Mapping[Any, Mapping[str, Any]] | None = None,
        as_written: bool = False,
        seed: int = 0,
    ) -> Averaged:
        """Return model-averaged predictive draws, with their summary.

        Args:
            data: New data, in full. Outcomes in it only set the shape, and what is left out is
                None. By default the fitted data are replicated.
            site: The site to predict, or one for each model by name. By default the observed one.
            fresh: Latent sites that belong to new units, and so are drawn anew from their priors.
            by_model: Further new data for single models, such as predictors set by `partial`.
            as_written: Allow a model that reads its outcomes, or statistics of all its rows.
        """
        with computing(self.device):
            new = NewData(data, site, fresh, by_model, as_written, seed)
            return prediction.predict(self, self._predicting(), new)

    def predictive_density(
        self,
        data: Mapping[str, Any] | None = None,
        *,
        site: str | Mapping[Any, str] | None = None,
        fresh: Collection[str] = (),
        by_model: Mapping[Any, Mapping[str, Any]] | None = None,
        as_written: bool = False,
        seed: int = 0,
    ) -> PredictiveDensity:
        """Return the model-averaged log density of the outcomes in `data`. See `predict`."""
        with computing(self.device):
            new = NewData(data, site, fresh, by_model, as_written, seed)
            return predictive_density(self, self._predicting(), new)

    def prior_draws(self, name: Hashable, seed: int = 0) -> dict[str, Floats]:
        """Return independent draws from one model's prior, by site name."""
        self.check_names([name])
        if name in self.priors and seed == 0:
            return self.priors[name]
        with computing(self.device):
            return prior_draws(self.runnable()[name], DRAWS, np.random.default_rng(seed))

    def to_datatree(self) -> DataTree:
        """Return the averaged draws, the sampler's index and each model's own draws."""
        return tree.whole_tree(self, self.index)

    def table(self) -> Table:
        """Return the printed form: one row a model, then the best model against each other."""
        found = self._of_terms() if self.terms is not None else self._of_models()
        said = [self.about.prior, *self.about.notes] if self.about else []
        return replace(found, notes=found.notes + said + self.notes)

    def _posterior(self, name: Hashable) -> str:
        error = self.probability_se[name]
        seen = not error <= UNSEEN * self.probability[name]
        return from_log(self.log_probability[name]) + f" ± {error:.1e}" * seen

    def _of_terms(self) -> Table:
        """Each of the most probable models against the null, and then each term."""
        assert self.terms is not None
        names, base = self.leading(_MOST_PRINTED), self.names[len(self.names) - 1]
        rows: list[tuple[str, ...]] = []
        for name in dict.fromkeys([*names, base]):
            factor, prior = self.bayes_factor(name, base), f"{self.prior[name]:.4g}"
            shown = factor.as_text(), log_with_error(factor.log, factor.se)
            rows.append((str(name), *shown, prior, self._posterior(name)))
        notes = [f"The {len(names)} most probable of {len(self.names):,} models, and {base}."]
        notes *= len(rows) < len(self.names)
        notes += [f"Inclusion {factor}" for factor in self.inclusions().values()]
        if any(len(term) > 1 for term in self.terms.terms):
            notes += [f"Over matched models, {factor}" for factor in self.inclusions(True).values()]
        return Table(("model", f"BF against {base}", "log", "prior", "posterior"), rows, notes)

    def _of_models(self) -> Table:
        rows: list[tuple[str, ...]] = []
        visits = {} if self.index is None else self.index.visits
        for name, result in self.evidence.items():
            method = result.method if result.reliable else f"{result.method} (UNRELIABLE)"
            log_z, prior = log_with_error(result.log_z, result.se), f"{self.prior[name]:.4g}"
            visited = [f"{visits.get(name, 0):.3f}"] * bool(visits)
            rows.append((str(name), log_z, method, prior, self._posterior(name), *visited))
        if self.prior_only:
            notes = ["Prior only: the likelihood was left out."]
        else:
            notes = [repr(self.bayes_factor(self.best, n)) for n in self.evidence if n != self.best]
            if self.index is not None:
                notes.append(f"{self.index}. Visits are rebalanced, and are not probabilities.")
        notes += ["Each log Z is of the rest of the data, given the training part."] * self.trained
        failed: dict[str, list[str]] = {}
        for name, result in self.evidence.items():
            failed.setdefault("; ".join(result.failures), []).append(str(name))
        notes += [f"UNRELIABLE, {', '.join(names)}: {why}" for why, names in failed.items() if why]
        if not self.reliable:
            notes.append("Every posterior probability depends on an unreliable estimate.")
        header = ("model", "log Z", "method", "prior", "posterior", *["visits"] * bool(visits))
        return Table(header, rows, notes)

    def __getstate__(self) -> dict[str, Any]:
        """A result must reach another process even if a model is a lambda."""
        try:
            pickle.dumps(self.models)
        except pickle.PicklingError, AttributeError, TypeError:
            return vars(self) | {"models": {}}
        return vars(self)
