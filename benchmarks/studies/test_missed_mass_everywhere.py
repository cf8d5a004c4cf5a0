"""Every way to ask for a log Z gives the right one on these posteriors, or flags its answer."""

from functools import partial
from itertools import product

import hard
import numpy as np
import pytest
from test_hard_posteriors import solved

import bayesodds as bo

NAMES = ["more predictors than rows, 9", "1,000 frequencies, 3"]


def assert_right_or_flagged(log_z, se, reliable, truth):
    wrong = np.abs(np.asarray(log_z) - truth) > 4 * np.asarray(se)
    assert not (wrong & np.asarray(reliable)).any(), (log_z, se, truth)


@pytest.mark.parametrize(
    ("name", "method"), [*product(NAMES, ["importance", "bridge"]), (NAMES[0], "smc")]
)
def test_named_methods(name, method):
    problem = hard.PROBLEMS[name]()
    found = bo.evidence(problem.model, problem.data, method=method, on_failure="flag")
    assert_right_or_flagged(found.log_z, found.se, found.reliable, problem.log_z)


@pytest.mark.parametrize("name", NAMES)
def test_the_product_space(name):
    problem = hard.PROBLEMS[name]()
    models = {"a": problem.model, "b": partial(problem.model)}
    found = bo.compare(models, problem.data, method="enumerate", on_failure="flag").evidence["a"]
    assert_right_or_flagged(found.log_z, found.se, found.reliable, problem.log_z)


@pytest.mark.parametrize("name", NAMES)
def test_many_data_sets(name):
    problem = hard.PROBLEMS[name]()
    data = dict(problem.data)
    signed = np.outer(np.resize([1, -1], 8), data.pop("y"))  # both priors are symmetric
    found = bo.evidences(problem.model, data, each={"y": signed})
    assert np.abs(found.log_z - problem.log_z).max() < 4.5 * found.se.max()


@pytest.mark.parametrize("name", NAMES)
def test_a_surface(name):
    problem = hard.PROBLEMS[name]()

    def shifted(shift=0.0, **data):
        problem.model(**data | {"y": data["y"] + shift})

    surface = bo.sweep({"m": shifted}, problem.data, {"shift": [-0.1, -0.05, 0.0, 0.05, 0.1]})
    cell = surface.sel(shift=0.0)
    assert cell["reliable"].all()
    assert_right_or_flagged(cell["log_z"], cell["se"], True, problem.log_z)


@pytest.mark.parametrize("name", ["more predictors than rows, 61", "Gamma-Poisson groups, 82"])
def test_larger_ones(name):
    solved(name)
