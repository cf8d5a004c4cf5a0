"""PyMC models give the known log Z, or are refused."""

import math
import pickle
from functools import partial

import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from numpyro.infer.util import log_density
from scipy import integrate, optimize, special, stats

import bayesodds as bo
from bayesodds.numerics.scope import computing

pm = pytest.importorskip("pymc")
transforms = pm.distributions.transforms

Y = np.random.default_rng(0).normal(0.5, 1, 12)


def normal_mean(y=Y, scale=1.0):
    """Return log Z for a normal mean with a Normal(0, scale) prior."""
    return stats.multivariate_normal(cov=np.eye(len(y)) + scale**2).logpdf(y)


def by_quadrature(density, low=-10, high=10):
    return math.log(integrate.quad(density, low, high, epsabs=0, points=[0.5])[0])


def assert_right(found, truth):
    assert abs(found.log_z - truth) < 4 * found.se + 1e-6


def with_mean(mean):
    with pm.Model() as model:
        pm.Normal("y", mean(), 1, observed=Y)
    return model


@pytest.fixture
def shifted():
    with pm.Model(coords={"row": range(len(Y))}) as model:
        mu = pm.Normal("mu", 0, pm.Data("scale", 1))
        pm.Deterministic("twice", 2 * mu)
        pm.Normal("outcome", mu, 1, observed=pm.Data("y", Y, dims="row"), dims="row")
    return model


def test_data_can_be_changed_without_compiling(shifted, compiled):
    found = bo.evidence(shifted)
    assert_right(found, normal_mean())
    np.testing.assert_allclose(found.draws["twice"], 2 * found.draws["mu"])
    compiled.clear()
    assert_right(bo.evidence(shifted, {"y": Y + 1}), normal_mean(Y + 1))
    function = bo.from_pymc(shifted)
    # The model holds an integer, to which PyMC would round.
    assert_right(bo.evidence(partial(function, scale=2.5)), normal_mean(scale=2.5))
    pm.set_data({"y": Y - 1, "scale": 3}, shifted)
    assert_right(bo.evidence(function), normal_mean(Y - 1, 3))
    assert not compiled
    assert_right(bo.evidence(shifted, {"y": Y[:5]}), normal_mean(Y[:5], 3))
    with shifted:
        pm.Normal("more", 0, 1, observed=0.3)
    assert_right(bo.evidence(function), normal_mean(Y - 1, 3) + stats.norm.logpdf(0.3))


def null(y):
    numpyro.sample("y", dist.Normal(0, 1), obs=y)


def test_beside_a_numpyro_model(shifted, tmp_path):
    models = {"shifted": shifted, "null": null}
    result = bo.compare(models, {"y": Y})
    assert_right(result.evidence["shifted"], normal_mean())
    assert pickle.loads(pickle.dumps(result)).best == result.best
    scales = np.array([0.25, 0.5, 1.5])
    surface = bo.sweep(models, {"y": Y}, over={"scale": scales})
    truth = [normal_mean(scale=scale) for scale in scales]
    np.testing.assert_allclose(surface["log_z"].sel(model="shifted"), truth, atol=0.02)
    trained = bo.compare(models, {"y": Y}, training=range(4))
    assert_right(trained.evidence["shifted"], normal_mean() - normal_mean(Y[:4]))
    bo.save_run(tmp_path / "run", result, figures=False)
    assert "mu ~ Normal" in (tmp_path / "run/report.html").read_text(encoding="utf-8")


def test_prediction(shifted):
    found = bo.compare({"shifted": shifted}).predictive_density({"y": np.array([0.2])})
    assert abs(found.log - normal_mean(np.append(Y, 0.2)) + normal_mean()) < 4 * found.se + 1e-6


@pytest.mark.filterwarnings("ignore")
def test_a_fit_by_pymc(shifted):
    fit = pm.sample(tune=200, chains=2, cores=1, progressbar=False, random_seed=0, model=shifted)
    assert_right(bo.evidence(shifted, posterior=fit, method="gelfand-dey"), normal_mean())


def test_a_function_that_builds_a_model():
    def build(y, scale=1.0):
        with pm.Model() as model:
            pm.Normal("y", pm.Normal("mu", 0, scale), 1, observed=y)
        return model

    surface = bo.sweep({"built": build, "null": null}, {"y": Y}, over={"scale": [0.5, 2.5]})
    truth = [normal_mean(scale=scale) for scale in (0.5, 2.5)]
    np.testing.assert_allclose(surface["log_z"].sel(model="built"), truth, atol=0.02)


def test_models_must_observe_the_same_data():
    plain = with_mean(lambda: 0)
    with pytest.raises(bo.ModelError, match="same data"):
        bo.compare({"a": plain, "b": null}, {"y": Y[1:]})
    with pm.Model() as censored:
        pm.Censored("y", pm.Normal.dist(), upper=Y.max(), observed=Y)
    with pytest.raises(bo.ModelError, match="censored row"):
        bo.compare({"a": plain, "b": censored})


def penalised(penalty):
    mu = pm.Normal("mu")
    pm.Potential("penalty", penalty(mu))
    return mu


def ordered():
    return pm.Normal("mu", shape=2, transform=transforms.ordered, initval=[0, 1]).sum()


@pytest.mark.parametrize(
    ("mean", "message"),
    [
        (lambda: pm.Flat("mu"), "improper"),
        (lambda: pm.HalfFlat("mu"), "improper"),
        (lambda: pm.Flat("mu", transform=transforms.log, initval=1), "improper"),
        (lambda: pm.Normal("mu", transform=transforms.log), "not 1 but 0.5,"),
        (lambda: pm.Uniform("mu", 0, 4, default_transform=transforms.Interval(0, 1)), "but 0.25,"),
        (ordered, "not 1 but 0.(5|49)"),
        (lambda: penalised(lambda mu: -(mu**2) / 2), "not 1 but 0.7"),
        (lambda: penalised(lambda mu: pm.math.switch(mu > 0, 0, -np.inf)), "not 1 but 0.(5|49)"),
        (lambda: pm.Poisson("k", 2), "cannot be summed out"),
        (lambda: pm.Normal("mu", pm.Bernoulli("k", 0.5)), "cannot be summed out"),
        (lambda: pm.Censored("mu", pm.Normal.dist(), lower=0), "single values"),
        (lambda: pm.Normal.dist(), "random numbers"),
        (lambda: pm.Normal("x", observed=Y, total_size=100), "total_size"),
        (lambda: pm.Poisson("x", 2, observed=pm.Data("n", [1, 2.5]), shape=2).sum(), "support"),
    ],
)
def test_refusals(mean, message):
    with pytest.raises(bo.ModelError, match=message):
        bo.evidence(with_mean(mean))


def test_a_potential_can_normalise_an_ordered_prior():
    def mean():
        pm.Potential("orderings", pm.math.log(2.0))
        return ordered()

    assert_right(bo.evidence(with_mean(mean)), normal_mean(scale=2**0.5))


def test_a_potential_can_be_the_likelihood():
    with pm.Model() as model:
        pm.Potential("rows", pm.logp(pm.Normal.dist(pm.Normal("mu")), Y))
    assert_right(bo.evidence(model), normal_mean())


def test_a_shared_flat_prior():
    model = bo.from_pymc(with_mean(lambda: pm.Flat("mu")), shared_improper=["mu"])
    assert_right(bo.evidence(model), by_quadrature(lambda mu: stats.norm.pdf(Y, mu).prod()))


def test_a_prior_without_a_twin():
    model = with_mean(lambda: pm.Triangular("mu", lower=-1, c=0.5, upper=2))
    prior = stats.triang(0.5, -1, 3)
    truth = by_quadrature(lambda mu: prior.pdf(mu) * stats.norm.pdf(Y, mu).prod(), -1, 2)
    assert_right(bo.evidence(model), truth)


def test_imputed_values_leave_the_evidence_of_the_rest():
    with pm.Model() as model, pytest.warns(pm.exceptions.ImputationWarning):
        pm.Normal("y", pm.Normal("mu") + np.zeros(14), 1, observed=np.append(Y, [np.nan] * 2))
    assert_right(bo.evidence(model), normal_mean())


def test_a_change_point_is_summed_out():
    def mean():
        after = np.arange(len(Y)) >= pm.DiscreteUniform("start", 2, 6)
        return pm.Normal("mu") * after

    each = [stats.norm.logpdf(Y[:k]).sum() + normal_mean(Y[k:]) for k in range(2, 7)]
    assert_right(bo.evidence(with_mean(mean)), special.logsumexp(each) - math.log(5))


def test_indicators_are_summed_out_only_if_each_has_its_own_row():
    def mean(order):
        z = pm.Bernoulli("z", 0.3, shape=len(Y))
        return pm.Normal("mu") * order(z)

    def joint(mu):
        return stats.norm.pdf(mu) * (0.3 * stats.norm.pdf(Y, mu) + 0.7 * stats.norm.pdf(Y)).prod()

    assert_right(bo.evidence(with_mean(partial(mean, lambda z: z))), by_quadrature(joint))
    for order in (pm.math.cumsum, lambda z: z[np.arange(len(Y)) // 2], pm.math.sum):
        with pytest.raises(bo.ModelError):
            bo.evidence(with_mean(partial(mean, order)))


def test_a_covariance_prior_is_pymcs():
    with pm.Model() as model:
        packed = pm.LKJCholeskyCov(
            "cov", n=3, eta=2.5, sd_dist=pm.Exponential.dist(2.0), compute_corr=False
        )
    function = bo.from_pymc(model)
    point = np.array([0.7, 0.3, 1.1, -0.4, 0.2, 0.9])

    def free(point):
        """The three scales, and the entries below the diagonal of the correlations' factor."""
        _, scales, factor = function.read_fit({"cov": point}).values()
        return np.append(scales, factor[np.tril_indices(3, -1)])

    sites = {k: v for k, v in function.read_fit({"cov": point}).items() if k != "cov"}
    with computing():
        found, trace = log_density(function, (), {}, sites)
    np.testing.assert_allclose(trace["cov"]["value"], point)
    jacobian = np.linalg.slogdet(optimize.approx_fprime(point, free))[1]
    expected = pm.logp(packed, point).eval(mode="FAST_COMPILE")
    assert float(found) + jacobian == pytest.approx(expected, abs=1e-5)
