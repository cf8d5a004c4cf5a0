"""`LKJCholeskyCov`, as the two independent sites that it is made of."""

from collections.abc import Collection, Mapping
from typing import Any

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from pymc.logprob.transforms import LogTransform
from pytensor.graph.basic import Variable

from bayesodds.frontends.pymc import private
from bayesodds.frontends.pymc.formula import Formula, Values
from bayesodds.frontends.pymc.native import twin_of


def is_separable(variable: Variable) -> bool:
    """Whether this is an `LKJCholeskyCov` whose scales have a twin, with no mass below zero."""
    if type(variable.owner.op) is not private.LKJCholeskyCovRV or variable.ndim != 1:
        return False
    scales = variable.owner.inputs[-1]
    positive = isinstance(private.default_transform(scales), LogTransform)
    return positive and twin_of(scales) is not None


class Covariance:
    """Its value is the Cholesky factor's lower triangle, row by row."""

    def __init__(self, variable: Variable, known: Collection[Variable]) -> None:
        _, size, concentration, scales = variable.owner.inputs
        twin = twin_of(scales)
        assert twin is not None
        self.name, self._make = variable.name, twin.make
        self._sites = f"{self.name}_scales", f"{self.name}_corr_cholesky"
        self._parameters = Formula(self.name, [size, concentration, *twin.parameters], known)

    def __call__(self, values: Values) -> Any:
        size, concentration, *others = self._parameters(values)
        scales = numpyro.sample(self._sites[0], self._make(*others).expand((int(size),)))
        correlation = dist.LKJCholesky(int(size), jnp.asarray(concentration, float))
        factor = scales[:, None] * numpyro.sample(self._sites[1], correlation)
        return numpyro.deterministic(self.name, factor[np.tril_indices(int(size))])

    def split(self, draws: Mapping[str, Any]) -> dict[str, Any]:
        """Return draws of the two sites, from those of PyMC's variable."""
        if self.name not in draws:
            return {}
        packed = np.asarray(draws[self.name])
        size = int(np.sqrt(2 * packed.shape[-1]))
        factor = np.zeros((*packed.shape[:-1], size, size))
        factor[..., *np.tril_indices(size)] = packed
        scales = np.linalg.norm(factor, axis=-1)
        return dict(zip(self._sites, (scales, factor / scales[..., None]), strict=True))
