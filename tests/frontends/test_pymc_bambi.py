"""Bambi's models, the fits of both libraries, and configs that name their models."""

import json

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy import special, stats
from typer.testing import CliRunner

import bayesodds as bo
from bayesodds.cli.app import app
from bayesodds.frontends.binding import bind

pm = pytest.importorskip("pymc")
bmb = pytest.importorskip("bambi")

RNG = np.random.default_rng(0)
SUBJECT, X = np.repeat(np.arange(8), 5), RNG.normal(3, 1, 40)
FRAME = pd.DataFrame(
    {"x": X, "subject": SUBJECT, "y": 0.5 * X + RNG.normal(size=8)[SUBJECT] + RNG.normal(size=40)}
)
SAME = SUBJECT[:, None] == SUBJECT


def normal(sigma):
    return bmb.Prior("Normal", mu=0, sigma=sigma)


@pytest.fixture(scope="module")
def mixed():
    effect = normal(bmb.Prior("HalfNormal", sigma=1))
    priors = {"Intercept": normal(3), "x": normal(1), "sigma": 1.0}
    return bmb.Model(
        "y ~ x + (x|subject)", FRAME, priors=priors | {"1|subject": effect, "x|subject": effect}
    )


@pytest.fixture(scope="module")
def truth():
    """The effects in closed form, and their two scales by Gauss-Legendre."""
    nodes, weights = special.roots_legendre(40)
    scales = 3 * ((nodes + 1) / 2) ** 2
    masses = 3 * weights * (nodes + 1) / 2 * stats.halfnorm.pdf(scales)
    fixed = np.eye(40) + 9 + np.outer(X - X.mean(), X - X.mean())
    logs = [
        stats.multivariate_normal.logpdf(FRAME.y, cov=fixed + SAME * (a**2 + b**2 * np.outer(X, X)))
        for a in scales
        for b in scales
    ]
    return special.logsumexp(logs, b=np.outer(masses, masses).ravel())


def test_effects_are_integrated_out(mixed, truth):
    found = bo.evidence(mixed)
    assert abs(found.log_z - truth) < 4 * found.se + 1e-4
    assert {"1|subject_offset", "x|subject_offset"} <= found.integrated.keys()
    assert "x|subject" in found.draws
    assert "mu" not in found.draws


@pytest.mark.filterwarnings("ignore")
def test_a_fit_by_bambi(mixed, truth):
    options = {"chains": 2, "cores": 1, "progressbar": False, "random_seed": 0}
    fit = mixed.fit(tune=500, inference_method="pymc", **options)
    found = bo.evidence(mixed, posterior=fit, method="bridge", target_se=0.05)
    assert abs(found.log_z - truth) < 4 * found.se + 1e-4
    draws = bind(mixed, {}).translation.read_fit(fit)
    given = fit.posterior
    xr.testing.assert_allclose(draws["Intercept"], given["Intercept"] + X.mean() * given["x"])
    xr.testing.assert_allclose(
        draws["x|subject_offset"] * draws["x|subject_sigma"], given["x|subject"]
    )
    with pytest.raises(bo.InputError, match="shifts the intercept"):
        bo.evidence(mixed.backend.model, posterior=fit, method="bridge")


def test_priors_scaled_from_the_data_are_pointed_out(tmp_path):
    model = bmb.Model("y ~ x + (1|subject)", FRAME)
    with pytest.warns(UserWarning, match=r"'x', 'Intercept', '1\|subject', 'sigma' took"):
        bind(model, {})
    # This clears Bambi's own record of which priors it scaled.
    model.set_priors({"Intercept": normal(3)})
    with pytest.warns(UserWarning, match=r"', 'x', '1\|subject', 'sigma' took"):
        bind(model, {})
    simple = bmb.Model("y ~ 1", FRAME, priors={"sigma": 1.0})
    with pytest.warns(UserWarning, match="'Intercept' took"):
        result = bo.compare({"simple": simple})
    bo.save_run(tmp_path / "run", result, figures=False)
    report = (tmp_path / "run/report.html").read_text(encoding="utf-8")
    for text in (repr(result), report, repr(bo.load_run(tmp_path / "run"))):
        assert "scales from the data" in text


def test_flat_priors_are_refused():
    with pytest.raises(bo.ModelError, match="improper"):
        bo.evidence(bmb.Model("y ~ x", FRAME, auto_scale=False))


def test_a_logistic_regression_keeps_its_logits():
    frame = pd.DataFrame({"x": [50.0, -1.0], "y": [0, 1]})
    model = bmb.Model("y ~ 0 + x", frame, family="bernoulli", priors={"x": normal(0.001)})
    model.set_priors({"x": bmb.Prior("Normal", mu=1, sigma=1e-6)})
    assert bo.evidence(model).log_z == pytest.approx(-50 + special.log_expit(-1), abs=1e-4)


MODELS = """
import bambi as bmb
import numpy as np
import pandas as pd
import pymc as pm

with pm.Model() as held:
    mu = pm.Normal("mu", 0, pm.Data("scale", 1.0))
    pm.Normal("outcome", mu, 1, observed=pm.Data("y", np.zeros(3)))

def built(y, scale=1.0):
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("mu", 0, scale), 1, observed=y)
    return model

def formula(y):
    priors = {"Intercept": bmb.Prior("Normal", mu=0, sigma=4), "sigma": 1.0}
    return bmb.Model("y ~ 1", pd.DataFrame({"y": y}), priors=priors)
"""
CONFIG = """
[data]
y = [0.3, 1.2, -0.4, 2.0]
[models.held]
function = "models.py:held"
hyperparameters = { scale = 2.0 }
[models.built]
function = "models.py:built"
hyperparameters = { scale = 3.0 }
[models.formula]
function = "models.py:formula"
"""


def test_a_config_names_models_and_functions_that_build_them(tmp_path):
    (tmp_path / "models.py").write_text(MODELS)
    (tmp_path / "config.toml").write_text(CONFIG)
    arguments = ["run", str(tmp_path / "config.toml"), "--out", str(tmp_path / "run")]
    ran = CliRunner().invoke(app, arguments, catch_exceptions=False)
    assert ran.exit_code == 0, ran.stderr
    models = json.loads((tmp_path / "run/result.json").read_text())["models"]
    for name, scale in {"held": 2, "built": 3, "formula": 4}.items():
        truth = stats.multivariate_normal.logpdf([0.3, 1.2, -0.4, 2.0], cov=np.eye(4) + scale**2)
        assert models[name]["log_z"] == pytest.approx(truth, abs=1e-4)


def test_bambi_is_not_rebuilt_for_part_of_the_data():
    namespace = {}
    exec(MODELS, namespace)
    model = bo.from_pymc(namespace["formula"])
    with pytest.raises(bo.ModelError, match="anew for other data"):
        bo.compare({"formula": model}, {"y": X}, training={"y": X[:5]})
