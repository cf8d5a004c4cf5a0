"""Every use of a private name of PyMC or Bambi. The tests of the extra fail if one moves."""

import warnings
from typing import Any

from pymc.distributions.mixture import _HurdleRV
from pymc.distributions.multivariate import _LKJCholeskyCovRV
from pymc.distributions.transforms import _default_transform

HurdleRV, LKJCholeskyCovRV = _HurdleRV, _LKJCholeskyCovRV


def default_transform(variable: Any) -> Any:
    with warnings.catch_warnings(action="ignore"):  # PyMC has said it when the model was built
        return _default_transform(variable.owner.op, variable)


def as_sampled(bambi_model: Any, fit: Any) -> Any:
    """Undo what Bambi does to its draws: it shifts the intercept and drops the offsets."""
    return bambi_model._re_center_intercept(fit)
