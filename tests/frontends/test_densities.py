"""Every NumPyro distribution against mpmath, as far out as vague priors and wide proposals go."""

from itertools import product

import jax
import jax.numpy as jnp
import mpmath as mp
import numpy as np
import numpyro.distributions as dist
import pytest
from mpmath import loggamma as lg
from numpyro.distributions import transforms
from scipy import integrate, stats

from bayesodds.frontends.numpyro import distributions
from bayesodds.frontends.numpyro.densities.repairs import tracing
from bayesodds.frontends.numpyro.densities.tail_masses import log_between, log_tail
from bayesodds.numerics.scope import computing

log, pi = mp.log, mp.pi
SHAPES = [1e-250, 1e-18, 1e-3, 0.7, 8.0, 1e4, 1e9, 1e18, 1e75, 1e250]
SOME = [1e-30, 0.02, 3.0, 1e7, 1e30]
SCALES = [1e-100, 0.3, 1e100]
PLACES = [-1e100, -1e17, -900.0, -45.0, 0.3, 45.0, 900.0, 1e17, 1e100]
RATES = [1e-300, 1e-18, 0.3, 1 - 1e-15]
COUNTS, REALS, POSITIVES = [0, 1, 7, 2500], [-30.0, 0.4, 1e5], [1e-9, 1.0, 40.0]
UNITS = [1e-12, 0.25, 1 - 1e-9]
HOPELESS = -600  # below this, a density may round to zero


@pytest.fixture(autouse=True)
def _as_a_model_runs():
    with computing(), tracing(), mp.workdps(60):
        yield


def evaluated(function, rows):
    call = jax.jit(jax.vmap(function), compiler_options={"xla_backend_optimization_level": 0})
    return np.asarray(call(*map(np.array, zip(*rows, strict=True))))


def assert_matches(function, truth, *axes, tolerance=1e-7):
    rows, wrong = list(product(*axes)), []
    for row, found in zip(rows, evaluated(function, rows), strict=True):
        digits = 30 + 2 * int(max(abs(np.log10(abs(value) or 1)) for value in row))
        with mp.workdps(digits):
            right = float(max(truth(*map(mp.mpf, row)), -1e300))
        if not (max(found, right) < HOPELESS and not np.isnan(found)) and not (
            abs(found - right) <= tolerance * max(1, abs(right) / 100)
        ):
            wrong.append((row, float(found), right))
    assert not wrong, f"{len(wrong)} of {len(rows)}: {wrong[:6]}"


def lb(a, b):
    return lg(a) + lg(b) - lg(a + b)


def choose(n, k):
    return lg(n + 1) - lg(k + 1) - lg(n - k + 1)


def log_expit(x):
    return -mp.log1p(mp.exp(-x)) if x > 0 else x - mp.log1p(mp.exp(x))


def normal(x, loc=0, scale=1):
    return -(((x - loc) / scale) ** 2) / 2 - log(scale * mp.sqrt(2 * pi))


def gamma(a, rate, x):
    return a * log(rate) + (a - 1) * log(x) - rate * x - lg(a)


def beta(a, b, x):
    return (a - 1) * log(x) + (b - 1) * mp.log1p(-x) - lb(a, b)


def student(df, squares, dim=1):
    constant = lg((df + dim) / 2) - lg(df / 2) - dim * log(df * pi) / 2
    return constant - (df + dim) / 2 * mp.log1p(squares / df)


def poisson(rate, y):
    return y * log(rate) - rate - lg(y + 1)


def negative_binomial(mean, r, y):
    return lg(r + y) - lg(r) - lg(y + 1) - r * mp.log1p(mean / r) - y * mp.log1p(r / mean)


def inflated(logit, counted, y):
    rest = log_expit(-logit) + counted(y)
    return rest if y else log(mp.exp(log_expit(logit)) + mp.exp(rest))


def hurdle(logit, counted, y):
    return log_expit(-logit) + counted(y) - log(-mp.expm1(counted(0))) if y else log_expit(logit)


def asymmetric_laplace(scale, k, x):
    return -abs(x) / (scale * k if x < 0 else scale / k) - log(scale * (k + 1 / k))


def ordered(eta, y):
    if y == 1:
        return log(mp.sinh(1.5)) - log(2 * mp.cosh((eta + 1) / 2) * mp.cosh((eta - 2) / 2))
    return log_expit(eta - 2) if y else log_expit(-1 - eta)


def bivariate(a, b, c, x=0.4, y=-1.1):
    """The normal whose covariance is [[a, b], [b, c]]."""
    return normal(x, 0, mp.sqrt(a)) + normal(y, b * x / a, mp.sqrt(c - b * b / a))


def wishart(df, scale, inverse=False):
    """At [[2, 0.5], [0.5, 1]], with a multiple of the identity as the scale matrix."""
    constant = df * log(2) + log(pi) / 2 + lg(df / 2) + lg((df - 1) / 2)
    if inverse:
        return df * log(scale) - (df + 3) / 2 * log(1.75) - scale * 3 / 1.75 / 2 - constant
    return (df - 3) / 2 * log(1.75) - 3 / scale / 2 - df * log(scale) - constant


def lkj(eta, r):
    return beta(eta, eta, (1 + r) / 2) - log(2)


MATRIX, POINT = np.array([[2.0, 0.5], [0.5, 1.0]]), np.array([0.4, -1.1])
ROOT, HALVES = np.linalg.cholesky(MATRIX), np.array([0.25, 0.75])
ROOT_JACOBIAN = float(np.log(4 * ROOT[0, 0] ** 2 * ROOT[1, 1]))
PATH = np.array([[0.0, 1.0], [1.0, 0.0]])


def of(make, value=None):
    """Return the log density as a function of the parameters and, if none is given, the value."""
    if value is None:
        return lambda *given: make(*given[:-1]).log_prob(given[-1])
    return lambda *given: make(*given).log_prob(jnp.asarray(value))


def pair(first, second):
    return jnp.stack([first * 1.0, second * 1.0])


# By the classes that each covers: NumPyro's density, the true one, and the values of each argument.
DENSITIES = {
    "AsymmetricLaplace": (
        of(lambda s, k: dist.AsymmetricLaplace(0.0, s, k)),
        asymmetric_laplace,
        *(SCALES, SOME, REALS),
    ),
    "AsymmetricLaplaceQuantile": (
        of(lambda s, q: dist.AsymmetricLaplaceQuantile(0.0, s, q)),
        lambda s, q, x: log(q * (1 - q) / s) - x * (q - (x < 0)) / s,
        *(SCALES, [1e-12, 0.25, 0.9999], REALS),
    ),
    "BernoulliLogits": (
        of(dist.BernoulliLogits),
        lambda t, y: log_expit(t if y else -t),
        *(PLACES, [0, 1]),
    ),
    "BernoulliProbs": (
        of(dist.BernoulliProbs),
        lambda p, y: log(p if y else 1 - p),
        *([*RATES, 0.0, 1.0], [0, 1]),
    ),
    "Beta": (of(dist.Beta), beta, SHAPES, SHAPES[:6], UNITS),
    "BetaProportion": (
        of(lambda k: dist.BetaProportion(0.25, k)),
        lambda k, x: beta(k / 4, 3 * k / 4, x),
        *(SHAPES, UNITS),
    ),
    "BetaBinomial": (
        of(lambda a, b: dist.BetaBinomial(a, b, 2500)),
        lambda a, b, y: choose(2500, y) + lb(a + y, b + 2500 - y) - lb(a, b),
        *(SHAPES, SHAPES, COUNTS),
    ),
    "BetaNegativeBinomial": (
        of(dist.BetaNegativeBinomial),
        lambda a, b, n, y: lg(n + y) - lg(n) - lg(y + 1) + lb(a + y, b + n) - lb(a, b),
        *(SOME, SOME, [1e-30, 0.5, 1e5], COUNTS),
    ),
    "BinomialLogits": (
        of(lambda t: dist.BinomialLogits(t, 2500)),
        lambda t, y: choose(2500, y) + y * log_expit(t) + (2500 - y) * log_expit(-t),
        *(PLACES, COUNTS),
    ),
    "BinomialProbs": (
        of(lambda p: dist.BinomialProbs(p, 7)),
        lambda p, y: choose(7, y) + log(p**y * (1 - p) ** (7 - y)),
        *([*RATES, 0.0, 1.0], COUNTS[:3]),
    ),
    "CAR": (
        of(lambda r, t: dist.CAR(0.0, r, t, PATH), POINT),
        lambda r, t: bivariate(*(v / t / (1 - r * r) for v in (1, r, 1))),
        *([-0.99, 1e-9, 1 - 1e-7], SCALES),
    ),
    "CategoricalLogits": (
        of(lambda t: dist.CategoricalLogits(pair(0.0, t))),
        lambda t, y: log_expit(t if y else -t),
        *(PLACES, [0, 1]),
    ),
    "CategoricalProbs": (of(lambda p: dist.CategoricalProbs(pair(p, 1 - p)), 0), log, RATES),
    "Cauchy HalfCauchy": (
        lambda s, x: dist.Cauchy(0, s).log_prob(x) + dist.HalfCauchy(s).log_prob(x),
        lambda s, x: 2 * (student(1, (x / s) ** 2) - log(s)) + log(2),
        *(SCALES, POSITIVES),
    ),
    "Chi2": (of(dist.Chi2), lambda k, x: gamma(k / 2, 0.5, x), SHAPES, POSITIVES),
    "CirculantNormal": (
        of(lambda s, r: dist.CirculantNormal(np.zeros(2), s * pair(1.0, r)), POINT),
        lambda s, r: bivariate(s, s * r, s),
        *(SCALES, [-0.9, 1e-9, 0.999]),
    ),
    "Dagum": (
        of(dist.Dagum),
        lambda p, a, b, x: (
            log(a * p / x) + p * log_expit(a * log(x / b)) + log_expit(-a * log(x / b))
        ),
        *(SOME, [0.01, 2.0, 50.0], [1e-15, 0.3, 1e15], POSITIVES),
    ),
    "Delta Unit": (
        lambda t: dist.Delta(t).log_prob(t) + dist.Unit(t).log_prob(np.zeros(0)),
        lambda t: t,
        PLACES,
    ),
    "Dirichlet": (
        of(lambda k: dist.Dirichlet(k * HALVES), HALVES),
        lambda k: beta(k / 4, 3 * k / 4, 0.25),
        SHAPES,
    ),
    "DirichletMultinomial": (
        lambda a, b, y: dist.DirichletMultinomial(pair(a, b), 2500).log_prob(
            jnp.stack([y, 2500 - y])
        ),
        lambda a, b, y: choose(2500, y) + lb(a + y, b + 2500 - y) - lb(a, b),
        *(SHAPES, SOME, COUNTS),
    ),
    "DiscreteUniform": (
        of(lambda n: dist.DiscreteUniform(1, n), 1),
        lambda n: -log(n),
        [1, 10**15],
    ),
    "EulerMaruyama": (
        of(
            lambda s: dist.EulerMaruyama(np.arange(2.0), lambda x, _: (-x / 2, s), dist.Normal()),
            POINT,
        ),
        lambda s: normal(0.4) + normal(-1.1, 0.2, s),
        SCALES,
    ),
    "Exponential": (of(dist.Exponential), lambda r, x: gamma(1, r, x), SHAPES, POSITIVES),
    "FoldedDistribution": (
        of(lambda m: dist.FoldedDistribution(dist.Normal(m, 2.0))),
        lambda m, x: log(mp.exp(normal(x, m, 2)) + mp.exp(normal(-x, m, 2))),
        *(PLACES, POSITIVES),
    ),
    "Gamma": (
        of(lambda a, mean: dist.Gamma(a, a / mean)),
        lambda a, mean, x: gamma(a, a / mean, x),
        *(SHAPES, [2.0**-100, 1.0, 2.0**100], POSITIVES),
    ),
    "GammaPoisson": (
        of(dist.GammaPoisson),
        lambda r, rate, y: negative_binomial(r / rate, r, y),
        *(SHAPES, SHAPES, COUNTS),
    ),
    "GaussianCopula GaussianCopulaBeta": (
        of(
            lambda r: dist.GaussianCopula(dist.Normal(), jnp.stack([pair(1, r), pair(r, 1)])), POINT
        ),
        lambda r: bivariate(1, r, 1),
        [-0.999, 1e-9, 0.9],
    ),
    "GaussianRandomWalk": (
        of(lambda s: dist.GaussianRandomWalk(s, 2), POINT),
        lambda s: bivariate(s * s, s * s, 2 * s * s),
        SCALES,
    ),
    "GaussianStateSpace": (
        of(lambda s: dist.GaussianStateSpace(2, np.eye(1) / 2, s * np.eye(1)), POINT[:, None]),
        lambda s: bivariate(s, s / 2, 1.25 * s),
        SCALES,
    ),
    "GeometricLogits": (
        of(dist.GeometricLogits),
        lambda t, y: log_expit(t) + y * log_expit(-t),
        *(PLACES, COUNTS),
    ),
    "GeometricProbs": (of(dist.GeometricProbs), lambda p, y: log(p * (1 - p) ** y), RATES, COUNTS),
    "Gompertz": (
        of(dist.Gompertz),
        lambda c, r, x: log(c * r) + r * x - c * mp.expm1(r * x),
        *(SOME, SOME[:3], POSITIVES),
    ),
    "Gumbel": (
        of(lambda m: dist.Gumbel(m, 2.0)),
        lambda m, x: (m - x) / 2 - mp.exp(min((m - x) / 2, 900)) - log(2),
        *(PLACES, REALS),
    ),
    "HurdleGamma": (
        of(lambda g, a: dist.HurdleGamma(g, a, a)),
        lambda g, a, x: log(1 - g) + gamma(a, a, x) if x else log(g),
        *(RATES, SHAPES, [0.0, *POSITIVES]),
    ),
    "HurdleLogNormal": (
        of(lambda g, s: dist.HurdleLogNormal(g, 0.0, s)),
        lambda g, s, x: log(1 - g) + normal(log(x), 0, s) - log(x) if x else log(g),
        *(RATES, SCALES, [0.0, *POSITIVES]),
    ),
    "HurdleLogits HurdleProbs": (
        of(lambda t, m, r: dist.HurdleLogits(dist.NegativeBinomial2(m, r), t)),
        lambda t, m, r, y: hurdle(t, lambda y: negative_binomial(m, r, y), y),
        *(PLACES[1::3], SOME, SOME, COUNTS),
    ),
    "HurdlePoisson": (
        of(lambda rate: dist.HurdlePoisson(0.5, rate)),
        lambda rate, y: hurdle(0, lambda y: poisson(rate, y), y),
        *(SHAPES, COUNTS),
    ),
    "InverseGamma": (
        of(lambda a: dist.InverseGamma(a, a)),
        lambda a, x: gamma(a, a, 1 / x) - 2 * log(x),
        *(SHAPES, POSITIVES),
    ),
    "InverseWishart InverseWishartCholesky": (
        of(lambda df, s: dist.InverseWishart(df, s * np.eye(2)), MATRIX),
        lambda df, s: wishart(df, s, inverse=True),
        *([1.001, 5.0, 1e18], [1e-30, 1.0, 1e18]),
    ),
    "Kumaraswamy": (
        of(dist.Kumaraswamy),
        lambda a, b, x: log(a * b) + (a - 1) * log(x) + (b - 1) * mp.log1p(-(x**a)),
        *(SOME[:4], SOME, UNITS),
    ),
    "Laplace": (
        of(dist.Laplace),
        lambda m, s, x: asymmetric_laplace(s, 1, x - m),
        PLACES,
        SCALES,
        REALS,
    ),
    "Levy": (
        of(lambda s: dist.Levy(0.0, s)),
        lambda s, x: gamma(0.5, s / 2, 1 / x) - 2 * log(x),
        *(SCALES, POSITIVES),
    ),
    "LKJ LKJCholesky": (
        lambda eta, r: dist.LKJ(2, eta).log_prob(jnp.stack([pair(1, r), pair(r, 1)])),
        lkj,
        *(SHAPES[:8], [1e-9, 0.6, -0.9999]),
    ),
    "Logistic": (
        of(dist.Logistic),
        lambda m, s, x: log_expit((x - m) / s) + log_expit((m - x) / s) - log(s),
        *(PLACES, SCALES, REALS),
    ),
    "LogNormal": (
        of(dist.LogNormal),
        lambda m, s, x: normal(log(x), m, s) - log(x),
        *(PLACES, SCALES, POSITIVES),
    ),
    "LogUniform": (
        of(lambda h: dist.LogUniform(1e-20, h), 0.01),
        lambda h: -log(0.01 * log(h * 1e20)),
        SOME[1:],
    ),
    "LowerTruncatedPowerLaw": (
        of(lambda a: dist.LowerTruncatedPowerLaw(-1 - a, 0.5)),
        lambda a, x: log(2 * a) - (1 + a) * log(2 * x),
        *([2.0**-30, 0.5, 1e9], POSITIVES[1:]),
    ),
    "DoublyTruncatedPowerLaw": (
        of(lambda a: dist.DoublyTruncatedPowerLaw(a - 1, 0.5, 40.0)),
        lambda a, x: (a - 1) * log(x) - log((40**a - mp.mpf(0.5) ** a) / a if a else log(80)),
        *([-1e6, -2.0, 0.0, 2.0**-40, 3.0, 1e3], [0.5, 1.0, 40.0]),
    ),
    "LowRankMultivariateNormal": (
        of(
            lambda w, d: dist.LowRankMultivariateNormal(
                np.zeros(2), w * np.ones((2, 1)), pair(d, 1)
            ),
            POINT,
        ),
        lambda w, d: bivariate(w * w + d, w * w, w * w + 1),
        *([1e-9, 1.0, 1e9], [1e-18, 0.3, 1e18]),
    ),
    "MatrixNormal": (
        of(lambda s: dist.MatrixNormal(np.zeros((2, 1)), ROOT, s * np.eye(1)), POINT[:, None]),
        lambda s: bivariate(2 * s * s, s * s / 2, s * s),
        SCALES,
    ),
    "MixtureGeneral MixtureSameFamily": (
        of(
            lambda t, k: dist.MixtureGeneral(
                dist.Categorical(logits=pair(t, 0.0)),
                [dist.Delta(0.0), dist.StudentT(k)],
                support=dist.constraints.real,
            )
        ),
        lambda t, k, x: log_expit(-t) + student(k, x * x) if x else log_expit(t),
        *(PLACES[3:6], SHAPES, [0.0, *REALS]),
    ),
    "MultinomialLogits": (
        lambda t, y: dist.MultinomialLogits(pair(t, 0.0), 7).log_prob(jnp.stack([y, 7 - y])),
        lambda t, y: choose(7, y) + y * log_expit(t) + (7 - y) * log_expit(-t),
        *(PLACES, COUNTS[:3]),
    ),
    "MultinomialProbs": (
        of(lambda p: dist.MultinomialProbs(pair(p, 1 - p), 7), np.array([2, 5])),
        lambda p: choose(7, 2) + log(p**2 * (1 - p) ** 5),
        RATES,
    ),
    "MultivariateNormal": (
        of(lambda s: dist.MultivariateNormal(np.zeros(2), s * MATRIX), POINT),
        lambda s: bivariate(2 * s, s / 2, s),
        SCALES,
    ),
    "MultivariateStudentT": (
        of(lambda df: dist.MultivariateStudentT(df, np.zeros(2), ROOT), POINT),
        lambda df: student(df, POINT @ np.linalg.solve(MATRIX, POINT), 2) - log(1.75) / 2,
        SHAPES,
    ),
    "NegativeBinomial2": (of(dist.NegativeBinomial2), negative_binomial, SOME, SHAPES, COUNTS),
    "NegativeBinomialLogits": (
        of(dist.NegativeBinomialLogits),
        lambda r, t, y: negative_binomial(r * mp.exp(t), r, y),
        *(SHAPES, [-570.0, -41.0, 0.3, 41.0, 570.0], COUNTS),
    ),
    "NegativeBinomialProbs": (
        of(dist.NegativeBinomialProbs),
        lambda r, p, y: negative_binomial(r * p / (1 - p), r, y),
        *(SHAPES, RATES, COUNTS),
    ),
    "Normal HalfNormal": (
        lambda m, s, x: dist.Normal(m, s).log_prob(x) + dist.HalfNormal(s).log_prob(x),
        lambda m, s, x: normal(x, m, s) + normal(x, 0, s) + log(2),
        *(PLACES, SCALES, POSITIVES),
    ),
    "OrderedLogistic": (
        of(lambda eta: dist.OrderedLogistic(eta, np.array([-1.0, 2.0]))),
        ordered,
        *(PLACES, [0, 1, 2]),
    ),
    "Pareto": (
        of(lambda a: dist.Pareto(0.5, a)),
        lambda a, x: log(2 * a) - (1 + a) * log(2 * x),
        *(SHAPES, POSITIVES[1:]),
    ),
    "Poisson": (of(dist.Poisson), poisson, SHAPES, COUNTS),
    "ProjectedNormal": (
        of(lambda t: dist.ProjectedNormal(pair(t, 0.0)), np.array([1.0, 0.0])),
        lambda t: normal(0) + log(t * mp.ncdf(t) + mp.npdf(t)),
        [-30.0, -7.0, 0.3, 45.0, 1e6],
    ),
    "RelaxedBernoulliLogits": (
        of(dist.RelaxedBernoulliLogits),
        lambda k, t, x: (
            sum(log_expit(side * (k * log(x / (1 - x)) - t)) for side in (-1, 1))
            + log(k / x / (1 - x))
        ),
        *(SOME, PLACES, UNITS),
    ),
    "SoftLaplace": (
        of(dist.SoftLaplace),
        lambda m, s, x: -log(pi * s * mp.cosh(min(abs(x - m) / s, 2000))),
        *(PLACES, SCALES, REALS),
    ),
    "StudentT": (
        of(lambda df, s: dist.StudentT(df, 0.0, s)),
        lambda df, s, x: student(df, (x / s) ** 2) - log(s),
        *(SHAPES, [1e-20, 0.3, 1e100], REALS),
    ),
    "Uniform": (of(lambda w: dist.Uniform(-w, w), 0.0), lambda w: -log(2 * w), SHAPES),
    "VonMises": (
        of(lambda k: dist.VonMises(0.0, k)),
        lambda k, x: k * mp.cos(x) - log(2 * pi * mp.besseli(0, k)),
        *(SHAPES[:8], [1e-9, 0.4, -3.0]),
    ),
    "Weibull": (
        of(dist.Weibull),
        lambda s, k, x: log(k / x) + k * log(x / s) - (x / s) ** k,
        *(SCALES, SOME[:4], POSITIVES),
    ),
    "Wishart WishartCholesky": (
        of(lambda df, s: dist.WishartCholesky(df, s * np.eye(2)), ROOT),
        lambda df, s: wishart(df, s) + ROOT_JACOBIAN,
        *([1.001, 5.0, 1e18], [1e-18, 1.0, 1e30]),
    ),
    "ZeroInflatedLogits": (
        of(lambda t, m, r: dist.ZeroInflatedNegativeBinomial2(m, r, gate_logits=t)),
        lambda t, m, r, y: inflated(t, lambda y: negative_binomial(m, r, y), y),
        *(PLACES[1::2], SOME, SOME, COUNTS),
    ),
    "ZeroInflatedPoisson ZeroInflatedProbs": (
        of(dist.ZeroInflatedPoisson),
        lambda g, rate, y: inflated(log(g / (1 - g)), lambda y: poisson(rate, y), y),
        *(RATES, SOME, COUNTS),
    ),
    "ZeroSumNormal": (
        of(lambda s: dist.ZeroSumNormal(s, (2,)), np.array([1.0, -1.0])),
        lambda s: normal(mp.sqrt(2), 0, s),
        SCALES,
    ),
}


@pytest.mark.parametrize("name", DENSITIES)
def test_a_density_keeps_its_digits(name):
    assert_matches(*DENSITIES[name])


def test_larger_correlation_and_wishart_factors_keep_numpyros_density():
    made = [dist.LKJCholesky(4, 2.5), dist.WishartCholesky(6.5, np.eye(4) + 0.3)]
    made.append(dist.InverseWishartCholesky(6.5, np.eye(4) + 0.3))
    value = np.linalg.cholesky(np.corrcoef(np.random.default_rng(0).normal(size=(4, 9))))
    matrix, logs = value @ value.T, np.log(np.diag(value))
    jacobian = 4 * np.log(2) + logs @ np.arange(4, 0, -1)
    # Lewandowski et al. (2009), equation 16.
    steps = np.arange(3, 0, -1)
    shapes = 2.5 + (steps - 1) / 2
    constant = sum(
        k * float((2 * s - 1) * log(2) + lb(s, s)) for k, s in zip(steps, shapes, strict=True)
    )
    truths = [
        3 * logs.sum() + logs[1:] @ (steps - 1) - constant,
        stats.wishart.logpdf(matrix, 6.5, np.eye(4) + 0.3) + jacobian,
        stats.invwishart.logpdf(matrix, 6.5, np.eye(4) + 0.3) + jacobian,
    ]
    found = jax.jit(lambda: [fn.log_prob(value) for fn in made])()
    np.testing.assert_allclose(found, truths, atol=1e-10)


def log_ncdf(z):
    return log(mp.ncdf(z)) if z > -1e5 else normal(z) - log(-z) - 1 / z**2


def gamma_tails(a, x):
    if a > 1e5:  # Wilson and Hilferty's, whose error falls as 1 / a
        z = (mp.cbrt(x / a) - 1 + 1 / (9 * a)) * 3 * mp.sqrt(a)
        return log_ncdf(z), log_ncdf(-z)
    return tuple(log(mp.gammainc(a, *ends, regularized=True)) for ends in ((0, x), (x, mp.inf)))


def beta_tails(a, b, x):
    ends = (a, b, 0, x), (b, a, 0, 1 - x)
    return tuple(log(mp.betainc(*one, regularized=True)) for one in ends)


def student_tails(df, z):
    if df > 1e15:
        return log_ncdf(z), log_ncdf(-z)
    outer = mp.betainc(df / 2, 0.5, 0, df / (df + z * z), regularized=True) / 2
    return (log(outer), mp.log1p(-outer))[:: 1 if z < 0 else -1]


def from_upper(log_upper):
    return log(-mp.expm1(log_upper)), log_upper


def symmetric(log_cdf):
    return lambda z: (log_cdf(z), log_cdf(-z))


def counted_tails(log_pmf, y):
    below = mp.fsum(mp.exp(log_pmf(k)) for k in range(int(y) + 1))
    above = 1 - below if below < 0.999 else mp.fsum(mp.exp(log_pmf(y + k)) for k in range(1, 200))
    return log(below), log(above)


FAR = [-1e9, -500.0, -30.0, -9.0, -0.2, 1e-7, 3.0, 30.0, 500.0, 1e9]
SPANS = [1e-40, 1e-9, 0.05, 1.0, 3.0, 40.0, 550.0, 1e9]
# The distribution and its true lower and upper log tails, and the values of each argument.
TAILS = {
    "Normal": (dist.Normal, symmetric(log_ncdf), FAR),
    "Cauchy": (dist.Cauchy, lambda z: student_tails(1, z), [*FAR, 1e100]),
    "Logistic": (dist.Logistic, symmetric(log_expit), FAR),
    "Laplace": (
        dist.Laplace,
        symmetric(lambda z: z - log(2) if z < 0 else mp.log1p(-mp.exp(-z) / 2)),
        FAR,
    ),
    "SoftLaplace": (
        lambda: dist.SoftLaplace(0.0, 1.0),
        symmetric(lambda z: log(2 / pi * mp.atan(mp.exp(z)))),
        FAR,
    ),
    "StudentT": (dist.StudentT, student_tails, [1e-18, 0.01, 0.7, 4.0, 300.0, 1e18], FAR[1:-1]),
    "AsymmetricLaplace": (
        lambda: dist.AsymmetricLaplace(0.0, 1.0, 2.0),
        lambda z: from_upper(-log(5) - 2 * z) if z > 0 else from_upper(log(0.8) + z / 2)[::-1],
        FAR,
    ),
    "Gumbel": (dist.Gumbel, lambda z: from_upper(-mp.exp(-z))[::-1], FAR[1:-1]),
    "Exponential": (dist.Exponential, lambda x: from_upper(-x), SPANS),
    "Weibull": (lambda k: dist.Weibull(1.0, k), lambda k, x: from_upper(-(x**k)), SOME[:3], SPANS),
    "Gompertz": (dist.Gompertz, lambda c, x: from_upper(-c * mp.expm1(x)), SOME, SPANS[:-1]),
    "Dagum": (
        lambda p: dist.Dagum(p, 2.0, 1.0),
        lambda p, x: from_upper(-p * mp.log1p(x**-2))[::-1],
        *(SOME, SPANS[1:]),
    ),
    "HalfNormal": (dist.HalfNormal, lambda x: gamma_tails(0.5, x * x / 2), SPANS),
    "HalfCauchy": (
        dist.HalfCauchy,
        lambda x: [log(2 / pi * mp.atan(v)) for v in (x, 1 / x)],
        SPANS,
    ),
    "Levy": (lambda: dist.Levy(0.0, 1.0), lambda x: gamma_tails(0.5, 0.5 / x)[::-1], SPANS[1:]),
    "LogNormal": (dist.LogNormal, lambda x: symmetric(log_ncdf)(log(x)), SPANS),
    "Pareto": (
        lambda a: dist.Pareto(1e-10, a),
        lambda a, x: from_upper(a * log(1e-10 / x)),
        SOME,
        SPANS[1:],
    ),
    "Gamma": (dist.Gamma, gamma_tails, [1e-30, 1e-3, 0.3, 1.0, 7.0, 500.0], SPANS),
    "Gamma, huge": (
        lambda a: dist.Gamma(a, a),
        lambda a, x: gamma_tails(a, a * x),
        *([2.0**60], [1 - 2.0**-27, 1.0, 1 + 2.0**-30, 1.5]),
    ),
    "InverseGamma": (
        dist.InverseGamma,
        lambda a, x: gamma_tails(a, 1 / x)[::-1],
        SOME[:3],
        SPANS[1:],
    ),
    "Beta": (dist.Beta, beta_tails, *[[1e-20, 0.02, 1.0, 60.0]] * 2, UNITS),
    "Poisson": (
        dist.Poisson,
        lambda rate, y: gamma_tails(y + 1, rate)[::-1],
        *(SPANS, [0, 7, 500]),
    ),
    "NegativeBinomial2": (
        dist.NegativeBinomial2,
        lambda m, r, y: counted_tails(lambda k: negative_binomial(m, r, k), y),
        *([1e-3, 0.5, 300.0], [0.3, 1e18], [0, 7]),
    ),
}


@pytest.mark.parametrize("name", TAILS)
@pytest.mark.parametrize("upper", [False, True])
def test_censored_rows_have_the_probability_of_their_tail(name, upper):
    make, truth, *axes = TAILS[name]
    kind = dist.RightCensoredDistribution if upper else dist.LeftCensoredDistribution
    assert_matches(
        of(lambda *given: kind(make(*given), True)), lambda *row: truth(*row)[upper], *axes
    )


def test_a_tail_has_a_gradient_in_its_shape():
    def tails(k):
        made = dist.Gamma(k), dist.StudentT(k), dist.NegativeBinomial2(3.0, k)
        return jnp.stack([log_tail(fn, 2.0, upper=True) for fn in made])

    def truths(k):
        counted = counted_tails(lambda y: negative_binomial(3, k, y), 2)
        return gamma_tails(k, 2)[1], student_tails(k, 2)[1], counted[1]

    slopes = [float(mp.diff(lambda k, i=i: truths(k)[i], 0.75, h=1e-9)) for i in range(3)]
    np.testing.assert_allclose(jax.jit(jax.jacrev(tails))(0.75), slopes, atol=1e-6)


def log_mass(name, low, high, *given):
    """Return log P(low < X <= high), from the smaller tail."""
    (below, from_low), (to_high, above) = (TAILS[name][1](*given, end) for end in (low, high))
    whole, part = (from_low, above) if from_low < to_high else (to_high, below)
    return whole + log(-mp.expm1(part - whole))


BASES = {
    "Normal": (dist.Normal, normal),
    "Cauchy": (dist.Cauchy, lambda z: student(1, z * z)),
    "Laplace": (dist.Laplace, lambda z: -abs(z) - log(2)),
    "Logistic": (dist.Logistic, lambda z: log_expit(z) + log_expit(-z)),
}


@pytest.mark.parametrize("name", BASES)
@pytest.mark.parametrize(("low", "high"), [(0.0, 5.0), (0.0, None), (None, 5.0)])
def test_a_truncated_density_holds_far_from_its_bounds(name, low, high):
    make, log_pdf = BASES[name]

    def truth(loc, scale, x):
        ends = [(end - loc) / scale for end in (low, high) if end is not None]
        whole = log_mass(name, *ends) if len(ends) > 1 else TAILS[name][1](*ends)[high is None]
        return log_pdf((x - loc) / scale) - log(scale) - whole

    assert_matches(
        of(lambda loc, scale: dist.TruncatedDistribution(make(loc, scale), low, high)),
        truth,
        *([-1e20, -1e6, -50.0, -9.0, 2.0, 60.0, 1e20], [0.5, 1e3, 1e10, 1e30], [0.01, 4.9]),
        tolerance=1e-6,
    )


def test_truncated_gammas_and_students():
    assert_matches(
        of(lambda a, rate: dist.TruncatedGamma(a, rate, low=1.0, high=3.0), 1.001),
        lambda a, rate: gamma(a, rate, mp.mpf(1.001)) - log_mass("Gamma", rate, 3 * rate, a),
        *([1e-30, 0.02, 3.0, 500.0], [1e-30, 0.3, 900.0]),
        tolerance=1e-6,
    )
    assert_matches(
        of(lambda df, loc: dist.TruncatedDistribution(dist.StudentT(df, loc), low=0.0), 0.01),
        lambda df, loc: student(df, (0.01 - loc) ** 2) - student_tails(df, -loc)[1],
        *([0.01, 3.0, 1e18], [-500.0, -9.0, 2.0]),
    )


def test_interval_censoring():
    def censored(loc, kind):
        fn = dist.IntervalCensoredDistribution(dist.Normal(loc), kind % 2 == 1, kind // 2 == 1)
        return fn.log_prob(np.array([1e5, 1e5 + 0.5]))

    def truth(loc, kind):
        low, high = 1e5 - loc, 1e5 + 0.5 - loc
        inside = log_mass("Normal", low, high)
        return [inside, log_ncdf(high), log_ncdf(-low), log(-mp.expm1(inside))][int(kind)]

    assert_matches(censored, truth, 1e5 + np.array([-30, -9, 0.25, 30]), range(4))
    counts = jax.jit(lambda: log_between(dist.Poisson(2.0), 60, 61))()
    assert counts == pytest.approx(float(poisson(2, 61)), abs=1e-7)


@pytest.mark.parametrize(
    ("make", "truth"),
    [
        (
            lambda: dist.TruncatedNormal(1.35, 0.05, high=-1.0),
            stats.truncnorm(-np.inf, -47, 1.35, 0.05),
        ),
        (lambda: dist.TruncatedNormal(-50.0, low=0.0), stats.truncnorm(50, np.inf, -50)),
        (lambda: dist.TruncatedNormal(0.0, 1e20, low=1.0, high=3.0), stats.uniform(1, 2)),
        (lambda: dist.TruncatedNormal(0.5, low=0.0, high=2.0), stats.truncnorm(-0.5, 1.5, 0.5)),
        (lambda: dist.TruncatedGamma(3.0, 1e-9, high=1.0), stats.beta(3, 1)),
        (lambda: dist.TruncatedDistribution(dist.StudentT(1.0), low=0.0), stats.halfcauchy()),
    ],
)
def test_truncated_draws_follow_their_density(make, truth):
    draws = jax.jit(lambda key: make().sample(key, (1000,)))(jax.random.key(0))
    assert stats.kstest(draws, truth.cdf).pvalue > 0.001


def test_every_distribution_is_tested_or_has_its_mass_measured():
    tested = {name for names in DENSITIES for name in names.split()}
    wrappers = {"Distribution", "ExpandedDistribution", "Independent", "MaskedDistribution"}
    untested = {
        name
        for name in dist.__all__
        if isinstance(getattr(dist, name), type)
        and name not in {*tested, *wrappers, *distributions._UNSOUND, "TransformedDistribution"}
        and not name.endswith(("TruncatedDistribution", "TruncatedGamma", "CensoredDistribution"))
    }
    assert not untested


def test_a_low_precision_normaliser_is_not_vouched_for():
    fn = dist.TruncatedPolyaGamma()
    mass = integrate.quad(jax.jit(lambda x: jnp.exp(fn.log_prob(x))), 1e-3, 2.5)[0]
    assert abs(mass - 1) > 1e-6
    assert not distributions.is_known_to_be_normalised(fn)


LOWER = np.array([[1.5, 0, 0], [0.3, 0.7, 0], [-1.0, 0.2, 2.0]])
MAPS = {
    "Affine": transforms.AffineTransform(1.0, -2.5),
    "Exp": transforms.ExpTransform(),
    "Power": transforms.PowerTransform(-1.5),
    "Sigmoid": transforms.SigmoidTransform(),
    "Softplus": transforms.SoftplusTransform(),
    "Identity": transforms.IdentityTransform(),
    "Ordered": transforms.OrderedTransform(),
    "Permute": transforms.PermuteTransform(np.array([2, 0, 1])),
    "LowerCholeskyAffine": transforms.LowerCholeskyAffine(np.ones(3), LOWER),
    "StickBreaking": transforms.StickBreakingTransform(),
    "LowerCholesky": transforms.LowerCholeskyTransform(),
    "SoftplusLowerCholesky": transforms.SoftplusLowerCholeskyTransform(),
    "ScaledUnitLowerCholesky": transforms.ScaledUnitLowerCholeskyTransform(),
    "CorrCholesky": transforms.CorrCholeskyTransform(),
    "Reshape": transforms.ReshapeTransform((3, 1), (3,)),
    "Haar": transforms.HaarTransform(),
    "DiscreteCosine": transforms.DiscreteCosineTransform(),
    "SimplexToOrdered": transforms.ComposeTransform(
        [transforms.StickBreakingTransform(), transforms.SimplexToOrderedTransform(3.0)]
    ),
}


@pytest.mark.parametrize("name", MAPS)
def test_a_transforms_jacobian_is_that_of_its_map(name):
    def free_entries(x):
        y = MAPS[name](x)
        if "Cholesky" in name and "Affine" not in name:
            return y[np.tril_indices(len(y), -name.startswith("Corr"))]
        return y.ravel()[:3]

    @jax.jit
    def both(x):
        stated = MAPS[name].log_abs_det_jacobian(x, MAPS[name](x))
        return jnp.sum(stated), jnp.linalg.slogdet(jax.jacfwd(free_entries)(x))[1]

    stated, true = both(np.array([0.3, 1.1, 0.6]))
    assert float(stated) == pytest.approx(float(true), abs=1e-10)
