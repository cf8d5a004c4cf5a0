"""`robustness`: a ready-made test's Bayes factor as the scale of its prior changes."""

from contextlib import suppress
from typing import TYPE_CHECKING

import numpy as np

from bayesodds.comparison.result import Comparison
from bayesodds.errors import InputError
from bayesodds.sensitivity.api import sweep

if TYPE_CHECKING:
    from xarray import Dataset

_RATIOS = 2 ** (np.arange(-12, 10) / 3)
_MOST_SEARCHED = 64


def main_pair(comparison: Comparison) -> Comparison:
    """Return the most probable model that has the prior in question, against the last: the null."""
    if comparison.about is None or comparison.about.axis is None:
        raise InputError("Only a ready-made test names its prior's scale. For others, use sweep.")
    models, names = comparison.runnable(), comparison.names
    null, tried = names[len(names) - 1], [names[0]]
    if comparison.terms is not None:
        tried = [*comparison.leading(_MOST_SEARCHED), *tried]
    having = (n for n in tried if n != null and comparison.about.axis in models[n].hyperparameters)
    return comparison.only(next(having, names[0]), null)


def robustness(comparison: Comparison) -> Dataset:
    """Return the `sweep` of a ready-made test over 1/16 to 8 times its prior's scale.

    Of several models, it is of the most probable one against the null.
    """
    pair = main_pair(comparison)
    assert pair.about is not None
    axis, values = str(pair.about.axis), []
    having = next(model for model in pair.models.values() if axis in model.hyperparameters)
    assert having.family is not None
    for value in having.hyperparameters[axis] * _RATIOS:
        with suppress(InputError):  # outside what the prior allows
            having.family.replace(**{axis: value})
            values.append(value)
    return sweep(pair, over={axis: values})
