"""What an estimate is about: enough to tell later whether it can be compared with another."""

from contextlib import suppress
from functools import cached_property
from typing import Any

import numpy as np

from bayesodds.errors import NotApplicableError
from bayesodds.frontends.binding import BoundModel
from bayesodds.frontends.numpyro.build import as_fitted
from bayesodds.frontends.numpyro.observations import Observations, Tally, observations
from bayesodds.frontends.numpyro.prior_terms import improper_profile
from bayesodds.numerics.scope import computing
from bayesodds.numerics.weights import Floats


class Subject:
    """Its `record` is worked out when first needed, as most results are never stored."""

    def __init__(self, model: BoundModel | None, record: dict[str, Any] | None = None) -> None:
        self._model = model
        if record is not None:
            self.record = record

    @cached_property
    def record(self) -> dict[str, Any]:
        """Plain numbers. It is empty if the model has changed since, as a global may have."""
        model = self._model
        assert model is not None
        with computing(), suppress(NotApplicableError):
            plain = model.family is not None and not model.family.has_improper_prior
            profile = {} if plain else improper_profile(model, as_fitted(model))
            found = observations(model)
            return {
                "observed": found and [np.array(tally.summary()).tolist() for tally in found],
                "improper": {site: values.tolist() for site, values in profile.items()},
            }
        return {}

    @property
    def observed(self) -> Observations | None:
        tallies = self.record.get("observed")
        return tallies and Observations(*(Tally(*np.array(tally)) for tally in tallies))

    @property
    def improper(self) -> dict[str, Floats]:
        return {site: np.array(values) for site, values in self.record.get("improper", {}).items()}

    def __getstate__(self) -> dict[str, Any]:
        return {"_model": None, "record": self.record}
