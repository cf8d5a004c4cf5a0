"""A standard test of one effect, whose truths are design priors of that effect."""

from collections.abc import Hashable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from bayesodds.comparison.by_name import check_keys
from bayesodds.comparison.result import Comparison
from bayesodds.planning.effects import COUNT, FROM_PRIOR, Effects, read_effects
from bayesodds.planning.study import Study
from bayesodds.standard.effect import ALTERNATIVE, NULL, OneEffect, prior_sentence
from bayesodds.standard.sites import Region


class EffectStudy[Model: OneEffect](Study):
    """A true effect of None is one from the model's own prior."""

    names = ALTERNATIVE, NULL
    limits = -1e6, 1e6  # of a true effect

    def __init__(self, model: Model, null: Region, meaning: str, truth: Any) -> None:
        self.models = model, replace(model, region=null)
        self.analysis = prior_sentence(model, null, meaning)
        if isinstance(truth, Comparison):
            truth = {ALTERNATIVE: truth, NULL: truth if null else None}
        check_keys("truth", truth, dict.fromkeys(self.names))
        self.effects = self._effects(truth)
        self.truths = {name: f"{model.site} is {e.words}" for name, e in self.effects.items()}

    def _effects(self, truth: Mapping[Any, Any]) -> dict[Hashable, Effects]:
        found: dict[Hashable, Effects] = {}
        for name, model in zip(self.names, self.models, strict=True):
            if truth.get(name) is not None:
                found[name] = read_effects(truth[name], name, model.site, self.limits)
            elif model.region:
                quantiles = model.prior_draws(COUNT, np.random.default_rng(0))[model.site]
                found[name] = Effects.of_quantiles(quantiles.clip(*self.limits), FROM_PRIOR)
            else:
                found[name] = Effects(np.zeros(1), "0")
        low, high = found[ALTERNATIVE].values[[0, -1]]
        # With such an effect it is the null that is true, so evidence for it does not mislead.
        within = any(a <= low and high <= b for a, b in self.models[1].region or [(0, 0)])
        return {NULL: found[ALTERNATIVE]} if within and truth.get(NULL) is None else found

    def fingerprint(self, sizes: np.ndarray) -> Any:
        return repr(self.models), self.title, [e.values for e in self.effects.values()]
