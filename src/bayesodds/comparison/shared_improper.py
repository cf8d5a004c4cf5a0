"""An improper prior's arbitrary constant cancels only if every model has the very same one."""

from collections.abc import Hashable, Mapping

import numpy as np

from bayesodds.comparison.by_name import blaming
from bayesodds.comparison.same_data import are_one_family
from bayesodds.errors import ModelError
from bayesodds.frontends.binding import BoundModel
from bayesodds.frontends.numpyro.build import build_target
from bayesodds.frontends.numpyro.prior_terms import improper_profile
from bayesodds.numerics.weights import Floats
from bayesodds.targets.target import Target


def check_shared_improper(models: Mapping[Hashable, tuple[BoundModel, Target | None]]) -> None:
    """A family has no target. It gets one if it has an improper prior, and is among others."""
    if are_one_family(bound for bound, _ in models.values()):
        return
    profiles = {}
    for name, (bound, target) in models.items():
        with blaming(name):
            if target is None and bound.family is not None and bound.family.has_improper_prior:
                target = build_target(bound)
            profiles[name] = {} if target is None else improper_profile(bound, target)
    check_profiles(profiles)


def check_profiles(profiles: Mapping[Hashable, Mapping[str, Floats]]) -> None:
    """Each is a model's `improper_profile`."""
    first, mine = max(profiles.items(), key=lambda pair: len(pair[1]))
    for second, theirs in profiles.items():
        for site, values in mine.items():
            other = theirs.get(site)
            if other is None:
                fault = f"{second!r} does not declare {site!r}"
            elif other.shape != values.shape or not np.allclose(other, values, 1e-9, 1e-9):
                fault = f"{site!r} has another shape or support in {second!r}"
                fault = fault if site else f"{second!r} gives it another density"
            else:
                continue
            raise ModelError(
                f"Model {first!r} shares the improper prior of "
                f"{', '.join(repr(site) for site in mine if site)}, but {fault}. "
                "Their Bayes factor would be arbitrary. "
                "Write that prior alike in every model, or make it proper."
            )
