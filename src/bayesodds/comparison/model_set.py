"""The three ways to run a comparison: model by model, in the product space, or on the prior."""

import math
import time
from collections.abc import Callable, Hashable, Mapping
from copy import copy
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np

from bayesodds.comparison.by_name import blaming, check_keys
from bayesodds.comparison.product_space import estimate as product_space
from bayesodds.comparison.product_space.index_chain import IndexChain
from bayesodds.comparison.product_space.pseudo_priors import pseudo_prior_for
from bayesodds.comparison.result import Comparison
from bayesodds.comparison.resuming import resumed
from bayesodds.comparison.shared_improper import check_shared_improper
from bayesodds.errors import BayesOddsError, InputError, UnreliableError
from bayesodds.estimators.api import Request, estimate, insist
from bayesodds.estimators.fit import without_fit
from bayesodds.estimators.hints import Hints
from bayesodds.estimators.problem import Problem
from bayesodds.estimators.result import DRAWS, PRIOR_ONLY, Evidence
from bayesodds.frontends.binding import BoundModel
from bayesodds.frontends.numpyro.simulation import prior_draws
from bayesodds.numerics.progress import prefixing
from bayesodds.options import INDEX_METHOD_NAMES


@dataclass(frozen=True)
class ModelSet:
    """Bound models with their prior probabilities, and what is asked of them."""

    models: dict[Hashable, BoundModel]
    prior: dict[Hashable, float]
    fits: Mapping[Any, Any]
    request: Request
    report: Callable[[str], None]
    hints: Mapping[Hashable, Hints] = field(default_factory=dict)
    store: Path | None = None
    finished: Mapping[Hashable, Evidence] = field(default_factory=dict)  # in place of models

    @cached_property
    def _problems(self) -> dict[Hashable, Problem]:
        problems = {}
        for stream, name in enumerate(self.prior):
            if name not in self.finished:
                given = self.models[name], self.fits.get(name), prefixing(self.report, name)
                with blaming(name):
                    hints = self.hints.get(name, Hints())
                    problems[name] = self.request.problem(*given, stream, hints)
        return problems

    def check_shared_improper(self) -> None:
        check_shared_improper({name: (p.model, p.traced) for name, p in self._problems.items()})

    def _each(self, function: Callable[[Hashable, Problem], Any]) -> dict[Hashable, Any]:
        results = {}
        for name, problem in self._problems.items():
            with blaming(name):
                results[name] = function(name, problem)
        return results

    def _comparison(self, evidence: dict[Hashable, Evidence], **others: Any) -> Comparison:
        evidence = {name: without_fit(found) for name, found in evidence.items()}
        models = {name: p.model for name, p in self._problems.items() if not self.finished}
        return Comparison(evidence, self.prior, models=models, **others)

    def _log_weight(self, name: Hashable, found: Evidence) -> float:
        """Return the log of Z times the prior probability, if the estimate can be trusted."""
        chance = self.prior[name]
        return found.log_z + math.log(chance) if found.reliable and chance else -math.inf

    def one_by_one(self, sparing: bool = False) -> Comparison:
        """With `sparing`, a model that is far behind a finished one is not polished."""

        def work(name: Hashable) -> float:
            target = self._problems[name].traced
            return 0.0 if target is None else target.cost * target.dim

        evidence = dict(self.finished)
        best = max([-math.inf, *(self._log_weight(n, found) for n, found in evidence.items())])
        try:
            # The quick ones come first, so that the slow ones know what they have to beat.
            for name in sorted(self._problems, key=work):
                problem = copy(self._problems[name])  # its working memory goes when it is done
                if sparing and self.prior[name]:
                    problem.to_beat = best - math.log(self.prior[name])
                with blaming(name):
                    run = partial(estimate, problem, self.request)
                    evidence[name] = resumed(self.store, problem, self.request, run)
                best = max(best, self._log_weight(name, evidence[name]))
        except (BayesOddsError, KeyboardInterrupt) as error:
            vars(error)["finished"] = evidence if sparing else {}
            raise
        return self._comparison({name: evidence[name] for name in self.prior})

    def on_the_prior(self) -> Comparison:
        """Leave the data out: every Z is 1, and all draws are independent."""

        def draw(_: Hashable, problem: Problem) -> Evidence:
            draws = prior_draws(problem.model, DRAWS, problem.rng)
            return Evidence(0.0, 0.0, PRIOR_ONLY, draws={k: v[None] for k, v in draws.items()})

        index = None
        if self.request.method in INDEX_METHOD_NAMES:
            names = tuple(name for name, chance in self.prior.items() if chance)
            rng = self.request.rng(len(self.models))
            chances = [self.prior[name] for name in names]
            index = IndexChain(names, rng.choice(len(names), (4, DRAWS), p=chances))
        return self._comparison(self._each(draw), index=index)

    def in_product_space(self, pseudo_prior: Any) -> Comparison:
        started, request = time.perf_counter(), self.request
        product_space.check_count(request.method, len(self.models))
        choices = pseudo_prior
        if isinstance(pseudo_prior, str):
            choices = dict.fromkeys(self.models, pseudo_prior)
        try:
            check_keys("pseudo_prior", choices, self.models)
        except InputError as error:
            raise InputError(f"{error} Its form is {{model: {{site: distribution}}}}.") from None
        pseudo_priors = self._each(lambda name, p: pseudo_prior_for(p, choices.get(name, "auto")))
        product_space.check_size(list(self._problems.values()))

        pilots = self._each(lambda _, p: insist(product_space.pilot(p), p, request))
        # A model that the data rule out can never be visited.
        possible = {name: found for name, found in pilots.items() if math.isfinite(found.log_z)}
        if len(possible) < 2:
            return self._comparison(pilots)
        rng = request.rng(len(self.models))
        joint = product_space.run(
            request.method, self._problems, pseudo_priors, possible, rng, self.report
        )
        failures = dict.fromkeys(f for found in joint.evidence.values() for f in found.failures)
        if failures and request.on_failure == "raise":
            automatic = all(choice == "auto" for choice in choices.values())
            advice = "method 'auto' or a larger target_se" if automatic else "pseudo_prior 'auto'"
            raise UnreliableError(
                f"The model probabilities could not be estimated reliably: {'; '.join(failures)}.\n"
                f"Try {advice}. To see the attempt anyway, set on_failure to 'flag'."
            )
        seconds = (time.perf_counter() - started) / len(pilots)
        evidence = {
            name: replace(joint.evidence.get(name, found), seconds=seconds)
            for name, found in pilots.items()
        }
        nothing = np.zeros_like(next(iter(joint.errors.values())))
        errors = np.stack([joint.errors.get(name, nothing) for name in evidence])
        return self._comparison(evidence, errors=errors, index=joint.chain)
