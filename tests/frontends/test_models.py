"""What NumPyro models can contain, each against a closed form or a quadrature."""

import itertools

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from helpers import assert_right, coin
from numpyro import plate, sample
from numpyro.contrib.control_flow import scan
from scipy import integrate, special, stats

import bayesodds as bo

Y = np.array([0.3, -1.2, 2.1, 0.8, 1.5, 0.1])


def normal_log_z(y, covariance):
    return stats.multivariate_normal.logpdf(y, np.zeros(len(y)), covariance + np.eye(len(y)))


def log_integral(density, low, high):
    return np.log(integrate.quad(density, low, high, epsabs=0, epsrel=1e-11, limit=200)[0])


def test_simplex_with_mass_at_its_edges():
    def model(y):
        sample("y", dist.Categorical(sample("p", dist.Dirichlet(jnp.full(4, 0.05)))), obs=y)

    result = bo.evidence(model, {"y": [0, 0, 0, 1, 1, 3]})
    truth = np.log(special.poch(0.05, [3, 2, 0, 1]).prod() / special.poch(0.2, 6))
    assert_right(result, truth)
    np.testing.assert_allclose(result.draws["p"].sum(-1), 1)


def test_covariance():
    def model(y):
        precision = sample("precision", dist.Wishart(4.0, jnp.eye(2)))
        sample("y", dist.MultivariateNormal(jnp.zeros(2), precision_matrix=precision), obs=y)

    y = Y.reshape(3, 2)
    truth = special.multigammaln(3.5, 2) - special.multigammaln(2, 2) - 3 * np.log(np.pi)
    assert_right(
        bo.evidence(model, {"y": y}), truth - 3.5 * np.linalg.slogdet(np.eye(2) + y.T @ y)[1]
    )


def test_dependent_supports_and_correlations_have_unit_mass():
    def model():
        sample("b", dist.Uniform(sample("a", dist.Uniform(0, 100)), 100))
        sample("factor", dist.LKJCholesky(3, 1.5))

    result = bo.evidence(model)
    assert_right(result, 0.0)
    assert (result.draws["b"] > result.draws["a"]).all()
    assert result.draws["b"].mean() == pytest.approx(75, abs=2)


def test_data_that_bound_a_parameter():
    def model(y):
        sample("y", dist.Uniform(0, sample("top", dist.Pareto(1.0, 2.0))), obs=y)

    result = bo.evidence(model, {"y": [3.0, 7.0, 5.0]})
    assert_right(result, np.log(2 / 5 / 7**5))
    assert result.draws["top"].min() >= 7
    assert not bo.evidence(
        model, {"y": [3.0, 7.0, 5.0]}, method="prior", target_se=1e-5, on_failure="flag"
    ).reliable


@pytest.mark.quick
def test_scan_with_a_latent_scale():
    def model(y):
        scale = sample("scale", dist.HalfNormal(1.0))

        def step(level, value):
            level = sample("level", dist.Normal(level, scale))
            sample("y", dist.Normal(level, 1.0), obs=value)
            return level, None

        scan(step, 0.0, y)

    walk = np.minimum.outer(np.arange(1, 7), np.arange(1, 7))
    truth = log_integral(
        lambda s: stats.halfnorm.pdf(s) * np.exp(normal_log_z(Y, s**2 * walk)), 0, 12
    )
    assert_right(bo.evidence(model, {"y": Y}), truth)


def test_a_mask_hides_missing_data():
    def model(y, seen):
        mu = sample("mu", dist.Normal(0, 1))
        with plate("rows", len(y)), numpyro.handlers.mask(mask=seen):
            sample("y", dist.Normal(mu, 1), obs=y)

    seen = np.arange(6) != 2
    assert_right(
        bo.evidence(model, {"y": np.where(seen, Y, np.nan), "seen": seen}),
        normal_log_z(Y[seen], np.ones((5, 5))),
    )


def test_obs_mask_imputes_without_changing_the_evidence():
    def model(y, seen):
        mu = sample("mu", dist.Normal(0, 1))
        with plate("rows", len(y)):
            sample("y", dist.Normal(mu, 1), obs=y, obs_mask=seen)

    seen = np.arange(6) != 2
    assert_right(bo.evidence(model, {"y": Y, "seen": seen}), normal_log_z(Y[seen], np.ones((5, 5))))


def test_factor_likelihood_and_a_prior_without_a_sampler():
    class Bell(dist.Distribution):
        support = dist.constraints.real

        def log_prob(self, value):
            return dist.Normal(0, 1).log_prob(value)

    def model(y):
        numpyro.factor("likelihood", dist.Normal(sample("mu", Bell()), 1).log_prob(y).sum())

    assert_right(bo.evidence(model, {"y": Y}), normal_log_z(Y, np.ones((6, 6))))
    with pytest.raises(bo.NotApplicableError, match="sampled"):
        bo.evidence(model, {"y": Y}, method="prior")


@pytest.mark.quick
def test_discrete_latents_are_summed_out(compiled):
    def model(y):
        share = sample("share", dist.Uniform(0, 1))
        with plate("rows", len(y)):
            sample("y", dist.Normal(2.0 * sample("kind", dist.Bernoulli(share)), 1), obs=y)

    def truth(y):
        return log_integral(
            lambda p: np.prod(p * stats.norm.pdf(y, 2) + (1 - p) * stats.norm.pdf(y)), 0, 1
        )

    assert_right(bo.evidence(model, {"y": Y}), truth(Y))
    compiled.clear()
    for shift in range(1, 6):
        assert_right(bo.evidence(model, {"y": Y + shift / 4}), truth(Y + shift / 4))
    assert compiled == []


@pytest.mark.parametrize("method", ["auto", "prior"])
def test_a_prior_that_depends_on_a_discrete_latent(method):
    def model(y):
        wide = sample("wide", dist.Bernoulli(0.3))
        mu = sample("mu", dist.Normal(0, 1 + 2 * wide))
        with plate("rows", len(y)):
            sample("y", dist.Normal(mu, 1), obs=y)

    parts = [normal_log_z(Y, np.full((6, 6), variance)) for variance in (1, 9)]
    assert_right(
        bo.evidence(model, {"y": Y}, method=method), special.logsumexp(parts, b=[0.7, 0.3])
    )


def test_a_padded_hidden_markov_chain_is_exact():
    moves = np.array([[0.8, 0.2], [0.3, 0.7]])

    def model(y, seen):
        def step(state, inputs):
            with numpyro.handlers.mask(mask=inputs[1]):
                state = sample("state", dist.Categorical(jnp.asarray(moves)[state]))
                sample("y", dist.Normal(2.0 * state, 1), obs=inputs[0])
            return state, None

        scan(step, 0, (y, seen))

    paths = np.array(list(itertools.product((0, 1), repeat=4)))
    chances = moves[np.column_stack([np.zeros(16, int), paths[:, :-1]]), paths]
    truth = np.log((chances * stats.norm.pdf(Y[:4], 2 * paths)).prod(axis=1).sum())
    result = bo.evidence(model, {"y": Y, "seen": np.arange(6) < 4})
    assert (result.method, result.se) == ("exact", 0)
    assert result.log_z == pytest.approx(truth, abs=1e-10)


@pytest.mark.parametrize(
    ("rate", "expected"), [(0.5, 3 * np.log(0.5)), (0.0, -np.inf), (1.0, -np.inf)]
)
def test_no_latents(rate, expected):
    def model(y):
        sample("y", dist.Bernoulli(rate), obs=y)

    assert bo.evidence(model, {"y": [1, 0, 1]}, method="bridge").log_z == pytest.approx(expected)


@pytest.mark.parametrize("outcome", [0, 1])
def test_mass_at_a_bound_of_a_beta(outcome):
    result = bo.evidence(coin, {"y": np.full(10, outcome), "a": 0.01, "b": 0.01})
    assert_right(result, special.betaln(10.01, 0.01) - special.betaln(0.01, 0.01))


def test_mass_at_the_bound_of_a_gamma():
    def model(y):
        sample("y", dist.Poisson(sample("rate", dist.Gamma(0.001, 0.001))), obs=y)

    assert_right(bo.evidence(model, {"y": 0}), 0.001 * np.log(0.001 / 1.001))


def test_mass_that_float64_cannot_reach_is_refused():
    def model(y):
        parts = dist.Beta(1.0, jnp.array([0.02, 2.0]))
        prior = dist.MixtureSameFamily(dist.Categorical(jnp.full(2, 0.5)), parts)
        sample("y", dist.Bernoulli(sample("theta", prior)), obs=y)

    with pytest.raises(bo.UnreliableError, match="'theta' lies closer to a bound"):
        bo.evidence(model, {"y": np.ones(10)}, method="grid")


@pytest.mark.quick
def test_negative_binomial_rows_add_no_error():
    def model(y):
        sample("y", dist.NegativeBinomial2(9.0, 8.0), obs=y)

    y = np.arange(20_000) % 25
    assert bo.evidence(model, {"y": y}).log_z == pytest.approx(
        stats.nbinom.logpmf(y, 8, 8 / 17).sum(), abs=1e-7
    )


def test_float32_inputs_are_widened():
    prior = dist.Beta(jnp.float32(5e5), jnp.float32(5e5))

    def model(y):
        sample("y", dist.Binomial(2e7, sample("theta", prior)), obs=y)

    truth = stats.betabinom.logpmf(1e7, 2e7, 5e5, 5e5)
    assert_right(bo.evidence(model, {"y": jnp.array([1e7], jnp.float32)}), truth, truth_error=1e-6)


def test_a_changed_closure_is_seen_and_compiles_nothing(compiled):
    held = {"y": Y}

    def model():
        sample("y", dist.Normal(sample("mu", dist.Normal(0, 1)), 1), obs=held["y"])

    assert_right(bo.evidence(model), normal_log_z(Y, np.ones((6, 6))))
    compiled.clear()
    held["y"] = Y + 3
    assert_right(bo.evidence(model), normal_log_z(Y + 3, np.ones((6, 6))))
    assert compiled == []


def test_arguments_that_must_stay_concrete(compiled):
    def model(y, group, repeats, scale=1.0, name="y"):
        with plate("groups", len(np.unique(group))):
            mu = sample("mu", dist.Normal(0, scale))
        for repeat in range(repeats):
            sample(f"{name}{repeat}", dist.Normal(mu[group], 1), obs=y)

    group = np.arange(6) % 2
    data, same = {"y": Y, "group": group, "repeats": 1}, 1.0 * np.equal.outer(group, group)
    assert_right(bo.evidence(model, data), normal_log_z(Y, same))
    compiled.clear()
    assert_right(bo.evidence(model, data | {"scale": 2.0}), normal_log_z(Y, 4 * same))
    assert compiled == []


@pytest.mark.quick
def test_arrays_shared_with_the_users_own_32_bit_code():
    y, index = 1e7 + Y, np.zeros(6, int)

    def model():
        mu = sample("mu", dist.Normal(jnp.full(1, 1e7), 1))
        sample("y", dist.Normal(mu[index], 1), obs=y)

    before = jax.jit(lambda mu: mu[index] - y)
    before(jnp.zeros(1))
    assert_right(bo.evidence(model), normal_log_z(Y, np.ones((6, 6))))
    assert jax.jit(lambda mu: mu[index] + y)(jnp.zeros(1)).dtype == np.float32


@pytest.mark.quick
def test_a_discrete_uniform_that_does_not_start_at_zero():
    def model(y, first):
        change = sample("change", dist.DiscreteUniform(first, 5))
        with plate("rows", len(y)):
            sample("y", dist.Normal(1.0 * (jnp.arange(6) >= change), 1), obs=y)

    terms = [stats.norm.logpdf(Y, np.arange(6) >= change).sum() for change in range(2, 6)]
    assert_right(bo.evidence(model, {"y": Y, "first": 2}), special.logsumexp(terms, b=0.25))


def test_a_support_that_depends_on_a_discrete_latent():
    def model(y):
        top = 1.0 + 4 * sample("wide", dist.Bernoulli(0.5))
        sample("y", dist.Normal(sample("mu", dist.Uniform(0, top)), 1), obs=y)

    parts = [(stats.norm.cdf(top - 2) - stats.norm.cdf(-2)) / top for top in (1, 5)]
    assert_right(bo.evidence(model, {"y": 2.0}), np.log(np.mean(parts)))


def test_a_missing_binary_predictor():
    def model(x, seen, y):
        with plate("rows", 2):
            x = sample("x", dist.Bernoulli(0.3), obs=x, obs_mask=seen)
            sample("y", dist.Normal(2.0 * x, 1), obs=y)

    first, second = 0.3 * stats.norm.pdf(0.3, 2), stats.norm.pdf(1.2, [0, 2]) @ [0.7, 0.3]
    assert_right(
        bo.evidence(model, {"x": [1, 0], "seen": [True, False], "y": [0.3, 1.2]}),
        np.log(first * second),
    )


def test_a_branch_on_an_arguments_type():
    def model(y, sigma=1.0):
        scale = sigma if isinstance(sigma, float) else sample("scale", dist.HalfNormal(5.0))
        sample("y", dist.Normal(0, scale), obs=y)

    assert_right(bo.evidence(model, {"y": Y}), stats.norm.logpdf(Y).sum())


@pytest.mark.parametrize(
    ("scale_of", "values"),
    [
        (lambda s: s if isinstance(s, float) else 1.0, [3.0, 0.5]),
        (lambda s: 3.0 if isinstance(s, int) else s, [2.0, 2]),
        (lambda k: 2**-k, [0, 1]),
        (lambda n: n**4 / 1e20, [10, 10**5]),
        (lambda n: n * n * n / 1e21, [10**7]),
    ],
)
def test_a_scalar_means_what_it_does_in_python(scale_of, values):
    def model(y, s):
        sample("y", dist.Normal(0, scale_of(s)), obs=y)

    for s in values:
        found = bo.evidence(model, {"y": Y, "s": s}).log_z
        assert found == pytest.approx(stats.norm.logpdf(Y, 0, scale_of(s)).sum(), rel=1e-12)
