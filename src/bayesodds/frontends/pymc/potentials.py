"""Tell which of a PyMC model's potentials belong to its prior, whose mass must then be 1."""

from collections.abc import Collection
from typing import Any

import numpy as np
from pytensor.compile import SharedVariable
from pytensor.graph.basic import Variable
from pytensor.graph.traversal import ancestors
from pytensor.tensor import TensorConstant, TensorVariable


def _reads_data(reads: Collection[Variable], model: Any) -> bool:
    arrays = [one for one in reads if isinstance(one, SharedVariable)]
    return any(one in model.observed_RVs for one in reads) or any(
        isinstance(one, TensorVariable) and one.ndim for one in arrays
    )


def _reads_an_array(reads: Collection[Variable]) -> bool:
    return any(isinstance(one, TensorConstant) and np.size(one.data) > 1 for one in reads)


def prior_potentials(model: Any) -> list[str]:
    """Return the potentials that read no data, if something else is the likelihood.

    A plain array may be data, or the weights of a penalty. It is taken for data only if the model
    shows no others, as a likelihood that is taken for prior is merely refused.
    """
    reads = {p.name: set(ancestors([p], blockers=model.basic_RVs)) for p in model.potentials}
    likelihood = [name for name in reads if _reads_data(reads[name], model)]
    if not likelihood and not model.observed_RVs:
        likelihood = [name for name in reads if _reads_an_array(reads[name])]
        if not likelihood:
            return []
    return [name for name in reads if name not in likelihood]
