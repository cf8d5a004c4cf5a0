"""A PyMC model's graph, as a sequence of NumPyro statements."""

from collections.abc import Collection
from functools import cached_property
from typing import Any

import jax.numpy as jnp
import numpyro
from pymc.distributions.distribution import PartialObservedRV
from pymc.logprob import conditional_logp
from pymc.variational.minibatch_rv import MinibatchRandomVariable
from pytensor.graph.basic import Variable
from pytensor.graph.traversal import toposort
from pytensor.tensor import TensorType

from bayesodds.errors import ModelError
from bayesodds.frontends.pymc.covariance import Covariance, is_separable
from bayesodds.frontends.pymc.formula import Formula, Values
from bayesodds.frontends.pymc.native import twin_of
from bayesodds.frontends.pymc.potentials import prior_potentials
from bayesodds.frontends.pymc.sites import RandomSite, generic_law, native_law
from bayesodds.frontends.pymc.supports import covers_the_support, has_probability, is_discrete


def _check(variable: Variable, observed: bool) -> None:
    name, op = variable.name, variable.owner.op
    if not isinstance(variable.type, TensorType):
        raise ModelError(f"{name!r} is from pymc.dims, which cannot be read. Use pm.Normal etc.")
    if variable.dtype in ("float16", "float32"):
        raise ModelError(f"{name!r} is in {variable.dtype}. Build the model with floatX float64.")
    if isinstance(op, MinibatchRandomVariable):
        raise ModelError(f"{name!r} has a total_size. Evidence needs all the data, each row once.")
    if isinstance(op, PartialObservedRV):
        raise ModelError(
            f"The missing values of {name!r} cannot be imputed apart from the others. "
            "Drop those rows for every model."
        )
    if observed:
        return
    if is_discrete(variable):
        raise ModelError(
            f"{name!r} is a discrete latent, which is not summed out of a PyMC model. Write it as "
            "a pm.Mixture, compare one model for each of its values, or use NumPyro. If it "
            "stands for missing data, drop those rows for every model."
        )
    if has_probability(variable, variable) is not None:
        raise ModelError(
            f"The prior of {name!r} gives single values a probability, which cannot be integrated "
            "in a PyMC model. Use pm.Truncated, or compare one model for each case."
        )


class Program:
    """It holds the graph but not the model, so that a cache of programs lets models go."""

    def __init__(self, model: Any, hidden: Collection[str]) -> None:
        observed = {one: model.rvs_to_values[one] for one in model.observed_RVs}
        for variable in model.basic_RVs:
            _check(variable, variable in observed)
        # PyMC's densities are written in these stand-ins, and its parameters in the variables.
        self._stand_ins = {one: one.type(name=one.name) for one in model.basic_RVs}
        self._known = {*self._stand_ins, *self._stand_ins.values()}
        outputs = (one for node in toposort(model.basic_RVs) for one in node.outputs)
        self._sites = {
            one: self._site(one, model.rvs_to_transforms.get(one), observed.get(one))
            for one in outputs
            if one in self._stand_ins
        }
        self._potentials = self._formulas(model.potentials)
        self._deterministics = self._formulas(
            [one for one in model.deterministics if one.name not in hidden]
        )
        self.prior_potentials = prior_potentials(model)
        self.covariances = [one for one in self._sites.values() if isinstance(one, Covariance)]

    def _formulas(self, variables: list[Variable]) -> dict[str, Formula]:
        return {one.name: Formula(one.name, [one], self._known) for one in variables}

    @cached_property
    def _log_densities(self) -> dict[Variable, Variable]:
        try:
            return conditional_logp(self._stand_ins)
        except (NotImplementedError, RuntimeError) as error:
            raise ModelError(f"PyMC cannot derive the model's density: {error}") from error

    def _site(self, variable: Variable, transform: Any, observed: Variable | None) -> Any:
        transform = transform if observed is None else None
        whole, value = covers_the_support(transform, variable), self._stand_ins[variable]
        if whole and observed is None and is_separable(variable):
            return Covariance(variable, self._known)
        if whole and (twin := twin_of(variable)):
            law = native_law(variable.name, twin, self._known)
        else:
            law = generic_law(variable, transform, value, self._log_densities[value], self._known)
        return RandomSite(variable, law, observed, self._known)

    def run(self, shared: Values, shared_improper: Collection[str]) -> None:
        """`shared` has the values of any shared variables that are not to be read as they stand."""
        values = dict(shared)
        for variable, site in self._sites.items():
            declared = {"shared_improper": True} if site.name in shared_improper else {}
            values[variable] = values[self._stand_ins[variable]] = site(dict(values), **declared)
        for name, formula in self._deterministics.items():
            numpyro.deterministic(name, formula(values)[0])
        for name, formula in self._potentials.items():
            numpyro.factor(name, jnp.asarray(formula(values)[0], float))
