"""`exact`: a family's closed form, or the likelihood of a model with nothing to integrate."""

from functools import partial

import numpy as np

from bayesodds.errors import NotApplicableError
from bayesodds.estimators.problem import Problem
from bayesodds.estimators.result import DRAWS, Evidence, LazyDraws

QUADRATURE = "quadrature"  # the method of a family that does a short integral


def applies(problem: Problem) -> bool:
    return problem.model.family is not None or problem.layout.dim == 0


def estimate(problem: Problem) -> Evidence:
    family, data = problem.model.family, problem.model.data
    if family is not None:
        log_z, se = map(float, family.integral(data))
        lazy = LazyDraws(partial(family.posterior_draws, data, DRAWS, problem.rng))
        failures = [f"its standard error is {se:.2g}, over the target"] * (se > problem.target_se)
        method = QUADRATURE if se else "exact"
        return Evidence(log_z, se, method, failures=tuple(failures), draws=lazy)
    if not applies(problem):
        raise NotApplicableError(
            "Method 'exact' needs a model from bayesodds.families, or one with no continuous "
            "parameters. Use method 'auto'."
        )
    nowhere = np.zeros((1, 0))
    constants = problem.target.constrain(nowhere) if problem.target.layout.deterministic else {}
    draws = {name: np.broadcast_to(v, (1, DRAWS, *v.shape[1:])) for name, v in constants.items()}
    return Evidence(float(problem.target.log_joints(nowhere)[0]), 0.0, "exact", draws=draws)
