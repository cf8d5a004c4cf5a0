"""The engine assumes nothing of a family's kind of data. This one has waiting times."""

from dataclasses import dataclass

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from helpers import assert_right
from jax.scipy.special import gammaln
from scipy import stats

import bayesodds as bo
from bayesodds.frontends.family import AdditiveFamily, ClosedForm

TIMES = np.array([0.4, 2.0, 0.7, 1.3])
DATA = {"total": TIMES, "count": np.ones(4)}


def log_z(values):
    a, n = values["shape"], values["count"]
    return gammaln(a + n) - gammaln(a) - (a + n) * jnp.log1p(values["total"])


@dataclass(frozen=True)
class GammaExponential(AdditiveFamily):
    shape: float = 1.0
    data_names, hyperparameter_names, outcome_name = ("total", "count"), ("shape",), "total"

    @staticmethod
    def program(total, count, shape):
        rate = numpyro.sample("rate", dist.Gamma(shape, 1.0))
        numpyro.factor("times", count * jnp.log(rate) - rate * total)

    def check_data(self, data):
        return {name: float(np.sum(data[name])) for name in self.data_names}

    def check_part(self, part, whole):
        if part["count"] > whole["count"]:
            raise bo.InputError("The training data are not a part of the data.")

    def by_row(self, data, any_order):
        return {name: np.asarray(data[name], float) for name in self.data_names}

    def closed_form(self, values):
        return ClosedForm(log_z)

    def posterior_draws(self, data, count, rng):
        return {"rate": rng.gamma(self.shape + data["count"], 1 / (1 + data["total"]), count)}


def truth(shape, rows=4):
    """Each time's predictive density, given those before it, is a Lomax."""
    before = np.cumsum(TIMES) - TIMES
    return stats.lomax.logpdf(TIMES, shape + np.arange(4), scale=1 + before)[:rows].sum()


MODELS = {"slow": GammaExponential(1.0), "fast": GammaExponential(5.0)}


def test_its_closed_form_and_its_program_agree():
    assert bo.evidence(MODELS["fast"], DATA).log_z == pytest.approx(truth(5))
    assert_right(bo.evidence(MODELS["fast"], DATA, method="grid"), truth(5))


def test_training_sweeps_and_sequences():
    trained = bo.compare(MODELS, DATA, training=[0, 1]).bayes_factor("slow", "fast").log
    assert trained == pytest.approx(truth(1) - truth(1, 2) - truth(5) + truth(5, 2))
    swept = bo.sweep(MODELS, DATA, {"fast.shape": [2.0, 3.0]})["log_bf"].values.ravel()
    np.testing.assert_allclose(swept, [truth(1) - truth(2), truth(1) - truth(3)])
    in_turn = bo.sequential(MODELS, DATA)["log_bf"].values.ravel()
    np.testing.assert_allclose(in_turn, [truth(1, n) - truth(5, n) for n in range(1, 5)])
