"""A PyMC model's graph, as a sequence of NumPyro statements."""

from collections.abc import Collection
from functools import cached_property, partial
from typing import Any

import jax.numpy as jnp
import numpyro
from pymc.distributions.distribution import PartialObservedRV
from pymc.logprob import conditional_logp
from pymc.variational.minibatch_rv import MinibatchRandomVariable
from pytensor.graph.basic import Variable
from pytensor.graph.traversal import ancestors, toposort
from pytensor.tensor import TensorType

from bayesodds.errors import ModelError
from bayesodds.frontends.numpyro.improper import DECLARATION
from bayesodds.frontends.pymc import private
from bayesodds.frontends.pymc.covariance import Covariance, is_separable
from bayesodds.frontends.pymc.enumeration import Enumeration, Evaluated
from bayesodds.frontends.pymc.formula import Formula, Values
from bayesodds.frontends.pymc.native import FLAT, twin_of
from bayesodds.frontends.pymc.potentials import prior_potentials
from bayesodds.frontends.pymc.sites import RandomSite, generic_law, native_law
from bayesodds.frontends.pymc.supports import (
    covers_the_support,
    has_probability,
    is_discrete,
    is_elementwise,
)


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
    if not observed and has_probability(variable, variable) is not None:
        raise ModelError(
            f"The prior of {name!r} gives single values a probability, which cannot be integrated "
            "in a PyMC model. Use pm.Truncated, or compare one model for each case."
        )


def _event_axes(variable: Variable) -> int:
    return getattr(variable.owner.op, "ndim_supp", None) or 0


def _total(formula: Formula, values: Values) -> Any:
    return jnp.sum(jnp.asarray(formula(values)[0], float))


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
        self._reads = {one.name: self._parents(one) for one in model.named_vars.values()}
        self._discrete = [one for one in model.free_RVs if is_discrete(one)]
        random = [one for one in self._sites.values() if isinstance(one, RandomSite)]
        self._depth = max((one.batch_axes for one in random), default=0)
        self._check_discrete(model)
        self.prior_potentials = prior_potentials(model)
        self.covariances = [one for one in self._sites.values() if isinstance(one, Covariance)]

    def _parents(self, variable: Variable) -> set[Variable]:
        """Return the random variables that this one reads directly, and their stand-ins."""
        inputs = variable.owner.inputs if variable.owner else []
        found = {*ancestors(inputs, blockers=self._known)} & self._known
        return found | {self._stand_ins[one] for one in found}

    def _check_discrete(self, model: Any) -> None:
        for one in self._discrete:
            plain = twin_of(one) is not None and not _event_axes(one)
            dependents = [v.name for v in model.free_RVs if one in self._reads[v.name]]
            dependents += [c.name for c in self._sites.values() if isinstance(c, Covariance)]
            if not plain or dependents:
                cause = f" beside the prior of {dependents[0]!r}" if plain else ""
                raise ModelError(
                    f"The discrete latent {one.name!r} cannot be summed out{cause}. Write it as a "
                    "pm.Mixture, or compare one model for each of its values. If it stands for "
                    "missing data, drop those rows for every model."
                )

    def _formulas(self, variables: list[Variable]) -> dict[str, Formula]:
        return {one.name: Formula(one.name, [one], self._known) for one in variables}

    @cached_property
    def _log_densities(self) -> dict[Variable, Variable]:
        try:
            return conditional_logp(self._stand_ins)
        except (NotImplementedError, RuntimeError) as error:
            raise ModelError(f"PyMC cannot derive the model's density: {error}") from error

    def _site(self, variable: Variable, transform: Any, observed: Variable | None) -> Any:
        transform = (transform or private.default_transform(variable)) if observed is None else None
        whole, value = covers_the_support(transform, variable), self._stand_ins[variable]
        if not whole and isinstance(variable.owner.op, FLAT):
            raise ModelError(f"{variable.name!r} has an improper prior. Give it a proper one.")
        if whole and observed is None and is_separable(variable):
            return Covariance(variable, self._known)
        if whole and (twin := twin_of(variable)):
            law, event_axes = native_law(variable.name, twin, self._known), _event_axes(variable)
        else:
            density = self._log_densities[value]
            law = generic_law(variable, transform, value, density, self._known)
            event_axes = variable.ndim - (density.ndim if is_elementwise(transform) else 0)
        return RandomSite(variable, law, event_axes, observed, self._known)

    def _sample(
        self, variable: Variable, values: Values, infer: dict[str, bool], cases: Enumeration
    ) -> Any:
        site, reads = self._sites[variable], self._reads[variable.name]
        if isinstance(site, Covariance):
            return site(values)
        shape, data = site.shape_and_data(values)
        fn = site.law(values, shape)
        if not self._discrete:
            return numpyro.sample(site.name, fn, obs=data, infer=infer)
        if cases.reaches(reads):
            found = cases.over_cases(lambda at: site.law(at, shape).log_prob(data), values, reads)
            fn = Evaluated(found, fn.support, fn.event_shape)
        with cases.plates(shape[: len(shape) - fn.event_dim]):
            value = numpyro.sample(site.name, fn, obs=data, infer=infer)
        if variable in self._discrete:
            return cases.note([variable, self._stand_ins[variable]], value, shape)
        return value

    def run(self, shared: Values, shared_improper: Collection[str]) -> None:
        """`shared` has the values of any shared variables that are not to be read as they stand."""
        values, cases = dict(shared), Enumeration(self._depth)
        for variable in self._sites:
            infer = {DECLARATION: True} if variable.name in shared_improper else {}
            value = self._sample(variable, dict(values), infer, cases)
            values[variable] = values[self._stand_ins[variable]] = value
        for name, formula in self._deterministics.items():
            if not cases.reaches(self._reads[name]):
                numpyro.deterministic(name, formula(values)[0])
        for name, formula in self._potentials.items():
            total, reads = partial(_total, formula), self._reads[name]
            reached = cases.reaches(reads)
            numpyro.factor(
                name, cases.over_cases(total, values, reads) if reached else total(values)
            )
