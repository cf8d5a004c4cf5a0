"""The model index, averages and predictions from a config."""

import json
import math
from pathlib import Path

import numpy as np
import pytest
import xarray as xr
from helpers import CONFIGS, run, stored
from matplotlib.figure import Figure
from scipy import stats

import bayesodds as bo

pytestmark = pytest.mark.usefixtures("in_an_empty_folder")
PSEUDO_PRIORS = (CONFIGS / "pseudo_priors.toml").read_text()
FACTORIES = (CONFIGS / "two_factories.toml").read_text()
MODELS = """
import numpyro, numpyro.distributions as dist

def slope(x, y):
    m = numpyro.sample("m", dist.Bernoulli(0.25))
    numpyro.deterministic("slope", 2.0 * m)
    with numpyro.plate("rows", len(y)):
        numpyro.sample("y", dist.Normal(2.0 * m * x), obs=y)

def doubled(draws):
    return 2 * draws["slope"]
"""
OWN_INDEX = """
index = "m"
[data_file]
path = "old.csv"
columns = { x = "dose", y = "response" }
standardise = ["x"]
[models.joint]
function = "m.py:slope"
[inclusion]
dose = [1]
[average.twice]
function = "m.py:doubled"
[predict.draws]
path = "new.csv"
unknown = ["y"]
[predict.density]
data = { x = [40], y = [3.0] }
density = true
"""


def test_a_run_in_the_product_space():
    text = PSEUDO_PRIORS.replace('"gibbs"', '"enumerate"').replace("tails", '"$t^{a/ils$"')
    beta = 'distribution = "Beta", concentration1 = 34.6, concentration0 = 15.4'
    text = text.replace(
        "hyperparameters = { mode = 0.7, concentration = 50 }", f"sites.theta = {{ {beta} }}"
    )
    ran = run(text, "--out", "out")
    assert ran.exit_code == 0, ran.stderr
    assert "switches" in ran.stdout
    result = stored("out")
    heads, theta = result["models"]["heads"], result["averages"]["theta"]
    assert abs(heads["probability"] - (1 - 0.0810376)) <= 4 * heads["probability_se"]
    mean = 0.0810376 * 19.8 / 50 + (1 - 0.0810376) * 34.2 / 50
    assert abs(theta["mean"] - mean) <= 4 * theta["mean_se"]
    predicted = result["predictions"]["next_ten"]
    assert abs(predicted["mean"] - 10 * mean) <= 4 * predicted["mean_se"]
    assert np.shape(result["index"]["transitions"]) == (2, 2)
    with xr.open_datatree(Path("out", result["index"]["draws"])) as tree:
        assert tree["sampler"]["model_index"].size == result["index"]["size"]
    with xr.open_datatree(Path("out", heads["draws"])) as tree:
        assert float(tree["pseudo_prior"]["theta"].mean()) == pytest.approx(34.6 / 50, abs=0.006)
    assert {"index.png", "parameters.png", "pseudo_priors.png"} <= set(result["files"])
    written = {p.relative_to("out").as_posix() for p in Path("out").rglob("*") if p.is_file()}
    assert written == {"result.json", *result["files"]}

    loaded = bo.load_run("out")
    assert str(loaded) in ran.stdout
    assert loaded.comparison.probability_se["heads"] == heads["probability_se"]
    added = ("log_z_errors", "prior_errors")  # within format 1
    Path("out/result.json").write_text(json.dumps({k: result[k] for k in result.keys() - added}))
    factor = bo.load_run("out").comparison.bayes_factor("heads", "$t^{a/ils$")
    assert factor.se == pytest.approx(result["bayes_factors"][0]["se"])


def test_new_data_are_standardised_like_the_old():
    Path("m.py").write_text(MODELS)
    Path("old.csv").write_text("dose,response\n10,-1.1\n20,0.3\n30,1.2\n")
    Path("new.csv").write_text("dose\n40\n50\n")
    ran = run(OWN_INDEX, "--out", "out")
    assert ran.exit_code == 0, ran.stderr
    result, y = stored("out"), np.array([-1.1, 0.3, 1.2])
    log_factor = (stats.norm.logpdf(y, [-2, 0, 2]) - stats.norm.logpdf(y)).sum()
    chance = 1 / (1 + 3 * math.exp(-log_factor))
    assert result["best"] in result["models"]
    assert result["inclusion"]["dose"]["log"] == pytest.approx(log_factor)
    assert result["averages"]["twice"]["mean"] == pytest.approx(4 * chance)
    assert result["predictions"]["draws"]["mean"] == pytest.approx(
        [4 * chance, 6 * chance], abs=0.06
    )
    density = chance * stats.norm.pdf(3, 4) + (1 - chance) * stats.norm.pdf(3)
    assert result["predictive_densities"]["density"]["log"] == pytest.approx([math.log(density)])
    loaded = bo.load_run("out")
    assert str(loaded) in ran.stdout
    assert loaded.comparison.probability[1] == pytest.approx(chance)
    Path("new.csv").write_text("dose\n40\nNA\n")
    assert "line 3 has a missing value" in run(OWN_INDEX).stderr


def test_a_faulty_question_does_not_cost_the_run():
    ran = run(FACTORIES + "[average.thta]\n[average.theta]\n", "--out", "out")
    assert ran.exit_code == 1
    assert "average.thta: Model 'tails': There are no draws of 'thta'" in ran.stderr
    assert list(stored("out")["averages"]) == ["theta"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('pseudo_prior = "prior"\n' + FACTORIES, "needs method = 'enumerate' or 'gibbs'"),
        ('index = "m"\n' + FACTORIES, "only the one model"),
        (FACTORIES + '[inclusion]\ng = ["tail"]', "inclusion.g: unknown model 'tail'"),
        (FACTORIES + '[predict.p]\npath = "new.csv"', "a [data_file] like it"),
        (
            PSEUDO_PRIORS.replace("prior.heads]\nhyperp", "prior.heads]\nhyp"),
            "prior.heads: unknown",
        ),
    ],
)
def test_faulty_configs(text, message):
    ran = run(text)
    assert ran.exit_code == 1
    assert message in ran.stderr
    assert len(ran.stderr.splitlines()) == 1


def test_plots_draw_the_densities_on_the_given_axes():
    models = {"free": bo.families.BetaBernoulli(), "fair": bo.families.PointBernoulli()}
    result = bo.compare(models, {"successes": 6, "trials": 9})
    ax = Figure().subplots()
    assert bo.plots.averaged(result.average("theta"), ax) is ax
    grid, heights = ax.lines[0].get_data()
    truth = result.probability["free"] * stats.beta.pdf(grid, 7, 4)
    np.testing.assert_allclose(heights, truth, atol=0.08)
    assert "mass 0.62 at 0.5" in [text.get_text() for text in ax.get_legend().get_texts()]
    with pytest.raises(bo.NotApplicableError, match="sample an index"):
        bo.plots.index_trace(result)
