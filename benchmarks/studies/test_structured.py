"""Mixed models and time series in many styles, through every call, and their hard cases."""

from functools import partial

import jax.numpy as jnp
import many
import numpy as np
import numpyro.distributions as dist
import pytest
import structured
from helpers import CONFIGS, assert_right, stored
from numpyro import factor, sample
from numpyro.distributions.transforms import AffineTransform
from scipy import special, stats
from test_reweighted_surfaces import assert_covers
from typer.testing import CliRunner

import bayesodds as bo
from bayesodds.cli.app import app
from bayesodds.estimators import importance
from bayesodds.estimators.api import Request
from bayesodds.estimators.marginalised import marginal_problems
from bayesodds.frontends.binding import bind
from bayesodds.numerics.scope import computing


@pytest.mark.parametrize("name", structured.PROBLEMS)
def test_each_style(name):
    problem = (make := structured.PROBLEMS[name])()
    result = bo.evidence(problem.model, problem.data)
    assert_right(result, problem.log_z, truth_error=1e-3 if name == "item_responses" else 1e-5)
    assert result.integrated
    assert all(
        how.startswith("exactly") == (make in structured.EXACT)
        for how in result.integrated.values()
    )


def means(y, mean_sd=1.0, scale=1.0):
    u = sample(
        "u",
        dist.Normal(
            sample("mean", dist.Normal(0, mean_sd)), sample("sd", dist.HalfNormal(scale))
        ).expand([len(y)]),
    )
    sample("y", dist.Normal(u, 1), obs=y)


def means_log_z(y, mean_sd=1.0, scale=1.0, log_prior=None):
    log_sd, n = np.linspace(-60, 4, 12_801), len(y)
    noise = 1 + np.exp(2 * log_sd)
    spread = -(n - 1) / 2 * np.log(2 * np.pi * noise) - n * y.var() / noise / 2 - np.log(n) / 2
    centre = stats.norm.logpdf(y.mean(), 0, np.sqrt(mean_sd**2 + noise / n))
    prior = (
        log_prior(log_sd) if log_prior else stats.halfnorm.logpdf(np.exp(log_sd), 0, scale) + log_sd
    )
    return special.logsumexp(spread + centre + prior) + np.log(0.005)


Y = np.random.default_rng(0).normal(0.2, 1.3, 40)


def test_a_surface_over_an_integrated_prior_and_a_global_one():
    scales = np.geomspace(0.1, 5, 6)
    over = {"mean_sd": scales, "scale": scales}
    truth = [[means_log_z(Y, m, s) for s in scales] for m in scales]
    # The cells of one surface share their anchors' errors, so coverage takes several surfaces.
    surfaces = (bo.sweep({"m": means}, {"y": Y}, over, seed=seed) for seed in range(8))
    assert np.mean([assert_covers(surface, truth) for surface in surfaces]) > 0.8


def test_training_sequences_bounds_and_predictions():
    models, data = {"wide": means, "narrow": partial(means, mean_sd=0.1)}, {"y": Y}
    trained = bo.compare(models, data, training=range(10)).evidence["wide"]
    assert_right(trained, means_log_z(Y) - means_log_z(Y[:10]), truth_error=1e-5)
    steps = bo.sequential(models, data, looks=8).sel(model="wide")
    truths = [means_log_z(Y[:rows]) for rows in steps["observations"].values]
    assert (np.abs(steps["log_z"] - truths) < 4 * steps["se"] + 1e-5).all()
    pair = {"free": means, "fixed": lambda y: means(y, 0.1)}
    least = bo.bounds(pair, data, {"mean_sd": (0.5, 5)}).least
    assert (
        abs(least.factor.log - means_log_z(Y, 5) + means_log_z(Y, 0.1)) < 4 * least.factor.se + 1e-5
    )
    result = bo.compare({"wide": means, "same": means}, data)
    expected = result.evidence["wide"].draws["u"].mean(axis=(0, 1))
    np.testing.assert_allclose(result.predict().mean, expected, atol=0.12)


def test_given_draws_come_back_and_others_are_refused():
    draws = bo.evidence(means, {"y": Y}).draws
    result = bo.evidence(means, {"y": Y}, posterior=draws, target_se=0.03)
    assert_right(result, means_log_z(Y), 0.03)
    assert result.integrated
    np.testing.assert_allclose(result.draws["u"], draws["u"])
    with pytest.raises(bo.UnreliableError):
        bo.evidence(means, {"y": 3 * Y}, posterior=draws)


def test_many_data_sets_past_the_general_limit():
    ys = np.random.default_rng(1).normal(0.2, 1.3, (3, 4000))
    found = bo.evidences(means, each={"y": ys})
    assert (np.abs(found.log_z - [*map(means_log_z, ys)]) < 4 * found.se + 1e-4).all()


def test_linear_mixed_models_are_stacked():
    study = many.slopes_study(100, 40)
    found = study.together(target_se=0.05)
    scores = (found.log_z - [*map(study.truth, study.ys)]) / found.se
    assert np.mean(found.method == "stacked") > 0.85
    assert np.mean(np.abs(scores) < 1.96) >= 0.9
    assert np.abs(scores).max() < 4


def test_data_sets_with_other_groups_are_not_given_the_pilots_structure():
    def model(y, group):
        u = sample("u", dist.Normal(0, structured.scale("sd")).expand([30]))
        sample("y", dist.Normal(u[group], structured.scale("sigma")), obs=y)

    rng = np.random.default_rng(0)
    groups = np.tile(np.arange(90) % 30, (12, 1))
    groups[5] = rng.permutation(groups[5])
    ys = rng.normal(np.take_along_axis(rng.normal(0, 0.6, (12, 30)), groups, axis=1), 0.4)
    found = bo.evidences(model, each={"y": ys, "group": groups})
    assert found.method[5] != "stacked"
    assert "stacked" in found.method
    for k in (5, int(np.argmax(found.method == "stacked"))):
        same = structured.same(groups[k])
        truth = structured.gaussian(ys[k], lambda a, b, same=same: a**2 * same + b**2 * np.eye(90))
        assert abs(found.log_z[k] - truth) < 4 * found.se[k] + 1e-5


def test_a_stored_run_says_what_was_integrated_out(tmp_path):
    result = bo.compare({"wide": means, "narrow": partial(means, mean_sd=0.1)}, {"y": Y})
    bo.save_run(tmp_path / "run", result)
    assert (
        bo.load_run(tmp_path / "run").comparison.evidence["wide"].integrated
        == result.evidence["wide"].integrated
    )
    assert "integrated out exactly" in (tmp_path / "run/report.html").read_text(encoding="utf-8")


def test_mass_at_scales_where_the_integral_loses_its_digits_is_not_dropped():
    def model(y):
        u = sample(
            "u",
            dist.Normal(sample("mean", dist.Normal()), sample("sd", dist.LogNormal(-12, 8))).expand(
                [len(y)]
            ),
        )
        sample("y", dist.Normal(u, 1), obs=y)

    result = bo.evidence(model, {"y": Y / 1.5})
    assert_right(result, means_log_z(Y / 1.5, log_prior=stats.norm(-12, 8).logpdf))
    assert "lost its digits" in result.attempts[0]


def test_groups_with_a_far_second_mode_are_not_halved():
    def model(y):
        u = sample("u", dist.Normal(0.1, 3).expand([len(y)]))
        sample("y", dist.Normal(u**2, 0.02), obs=y)

    with computing():
        problem = Request("auto", 0, 0.01, "flag").problem(
            bind(model, {"y": np.full(100, 9.0)}), None, print
        )
        result = next(marginal_problems(problem)).solve(importance.estimate)
    assert not result.reliable
    assert "could not be integrated out" in result.failures[0]


def test_groups_whose_start_the_data_rule_out_lose_no_mass():
    def model(y):
        start = structured.effects(len(y), 0.5, centred=False)
        sample(
            "y",
            dist.TransformedDistribution(
                dist.LogNormal(0, 0.5),
                AffineTransform(start[:, None], 1, dist.constraints.positive),
            ),
            obs=y,
        )

    rng = np.random.default_rng(0)
    y = rng.normal(0, 0.5, (100, 1)) + rng.lognormal(0, 0.5, (100, 4))
    truth = structured.grouped(y, lambda y, u: stats.lognorm.logpdf(y - u, 0.5), 0.5)
    with computing():
        problem = Request("auto", 0, 0.01, "flag").problem(bind(model, {"y": y}), None, print)
        result = next(marginal_problems(problem)).solve(importance.estimate)
    assert not result.reliable or abs(result.log_z - truth) < 4 * result.se


def test_an_improper_posterior_is_refused_at_any_size():
    def model(y):
        sd = sample(
            "sd",
            dist.ImproperUniform(dist.constraints.positive, (), ()),
            infer={"shared_improper": True},
        )
        factor("jeffreys", -jnp.log(sd))
        sample("y", dist.Normal(sample("u", dist.Normal(0, sd).expand([len(y)])), 1), obs=y)

    with pytest.raises(bo.ModelError, match="improper too"):
        bo.evidence(model, {"y": np.random.default_rng(0).normal(0, 1.2, 4000)})


def test_the_shipped_crossed_model(tmp_path):
    ran = CliRunner().invoke(
        app, ["run", str(CONFIGS / "schools.toml"), "--out", str(tmp_path / "run")]
    )
    assert ran.exit_code == 0, ran.output
    found = stored(tmp_path / "run")["models"]["no_difference"]
    table = np.genfromtxt(CONFIGS / "data/schools.csv", delimiter=",", names=True)
    hot = [table[name][:, None] == np.unique(table[name]) for name in ("primary", "secondary")]
    x, y = np.column_stack([np.ones(len(table)), table["verbal"], *hot]), table["attain"] - 5.5
    gram, cross = x.T @ x, x.T @ y

    def log_density(*logs):
        first, second, sigma = np.exp(logs)
        sd = np.repeat([2, 0.2, first, second], [1, 1, 148, 19]) / sigma
        matrix = np.eye(169) + gram * np.outer(sd, sd)
        fit = (y @ y - sd * cross @ np.linalg.solve(matrix, sd * cross)) / sigma**2
        volume = np.linalg.slogdet(matrix)[1] + len(y) * np.log(2 * np.pi * sigma**2)
        return (
            stats.halfnorm.logpdf(np.exp(logs), 0, [1, 1, 3]).sum() + sum(logs) - (fit + volume) / 2
        )

    truth = structured.integrate(log_density, -0.6, -2.0, 0.7, nodes=15)
    assert abs(found["log_z"] - truth) < 4 * found["se"] + 1e-3
