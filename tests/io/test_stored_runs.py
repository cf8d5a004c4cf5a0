"""Reports, and runs that are saved, loaded, listed and shown."""

import base64
import json
import math
import shutil
import zipfile
from html.parser import HTMLParser
from pathlib import Path
from xml.etree import ElementTree

import jax
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
import xarray as xr
from helpers import CONFIGS, COUNTS, FLIPS, HEADS, TAILS, coin, run, stored
from matplotlib.figure import Figure
from scipy import integrate, stats
from typer.testing import CliRunner

import bayesodds as bo
from bayesodds.cli.app import app
from bayesodds.families import BetaBernoulli, PointBernoulli
from bayesodds.report import figures

pytestmark = pytest.mark.usefixtures("in_an_empty_folder")
FACTORIES = (CONFIGS / "two_factories.toml").read_text()
MODELS = {"tails": BetaBernoulli(3.5, 8.5), "heads": BetaBernoulli(8.5, 3.5)}
ATTACK = "<script>alert(1)</script>$x^{$&\x1b"


def command(*words):
    return CliRunner().invoke(app, words, catch_exceptions=False)


class Page(HTMLParser):
    def __init__(self, folder):
        super().__init__()
        self.tags, self.addresses, self.text = set(), [], ""
        self.feed(Path(folder, "report.html").read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.addresses += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, text):
        self.text += text


@pytest.mark.quick
def test_the_starter_runs_and_reports():
    assert command("init", "mine").exit_code == 0
    ran = command("run", "mine/experiment.toml")
    assert ran.exit_code == 0, ran.stderr
    x, y = stats.zscore(np.loadtxt("mine/data.csv", delimiter=",", skiprows=1), ddof=1).T

    def z(slope_scale):
        shared = 1 + slope_scale**2 * np.outer(x, x)

        def density(noise):
            covariance = shared + noise**2 * np.eye(len(y))
            return stats.multivariate_normal.pdf(y, cov=covariance) * stats.halfnorm.pdf(noise)

        return integrate.quad(density, 0.1, 6, epsabs=0)[0]

    loaded = bo.load_run("runs/experiment")
    factor = loaded.comparison.bayes_factor("effect", "no_effect")
    assert abs(factor.log - math.log(z(0.5) / z(0))) < 4 * factor.se
    assert str(loaded) in ran.stdout
    assert loaded.comparison.evidence["no_effect"].grid.mass.sum() == pytest.approx(1)
    prior = loaded.comparison.prior_draws("effect")
    assert stats.kstest(prior["slope"], stats.norm(0, 0.5).cdf).pvalue > 0.001

    page = Page("runs/experiment")
    parts = ("Read 24 rows", "slope_scale = 0.5", "Pareto k", "bayesodds run experiment.toml")
    for part in (loaded.comparison.verdict, *parts, loaded.record["inputs"]["data.csv"]):
        assert part in page.text
    assert len(page.addresses) == 5  # the comparison, two models, the average and the sweep
    assert all(address.startswith("data:image/svg") for address in page.addresses)
    assert str(Path.cwd()) not in page.text

    Path("mine/models.py").write_text("mine")
    assert "exists" in command("init", "mine").stderr
    assert Path("mine/models.py").read_text() == "mine"


def test_names_stay_text_and_the_run_loads_whole():
    models = {ATTACK: BetaBernoulli(), 7: PointBernoulli(0.5), "inf": PointBernoulli(0.0)}
    result = bo.compare(models, COUNTS, prior={ATTACK: 1, 7: 2, "inf": 1})
    two = {"a/b": BetaBernoulli(), ATTACK: PointBernoulli()}
    surface = bo.sweep(two, COUNTS, {"a/b.a": [1, 2, 3]})
    average = result.average("theta", name=ATTACK)
    report = bo.save_run("out", result, surfaces={"../up": surface}, averages={ATTACK: average})
    assert report == Path("out/report.html")
    assert [path.name for path in Path().iterdir()] == ["out"]

    page = Page("out")
    assert "script" not in page.tags
    assert ATTACK.replace("\x1b", r"\x1b") in page.text
    figure = ElementTree.fromstring(base64.b64decode(page.addresses[0].partition(",")[2]))
    assert "<script>" in "".join(figure.itertext())
    assert not any("script" in element.tag for element in figure.iter())

    loaded = bo.load_run("out")
    assert loaded.comparison.probability == result.probability
    assert loaded.comparison.evidence["inf"].log_z == -math.inf
    assert str(loaded.averages[ATTACK]) == str(average)
    np.testing.assert_array_equal(loaded.averages[ATTACK].draws, average.draws)
    xr.testing.assert_equal(loaded.surfaces["../up"], surface)
    assert loaded.comparison.average("theta").mean == average.mean
    with pytest.raises(bo.NotApplicableError, match="loaded from a run"):
        loaded.comparison.predict()
    with pytest.raises(bo.InputError, match="earlier run"):
        bo.save_run("out", result)
    with pytest.raises(bo.InputError, match="this comparison's average"):
        bo.save_run("other", bo.compare(MODELS, COUNTS), averages={"theta": average})


def test_bounds_sequences_and_awkward_sites_load_whole():
    def awkward(y):
        theta = numpyro.sample("a/b", dist.Beta(2, 2))
        for power, name in enumerate(["a.b", "draw", "chain", "v_dim_0", "", "."], start=2):
            numpyro.deterministic(name, theta**power)
        numpyro.deterministic("v", theta * np.arange(3))
        numpyro.sample("y", dist.Bernoulli(theta), obs=y)

    result = bo.compare({"awkward": awkward, "coin": coin}, FLIPS)
    families = {1: BetaBernoulli(), 2: PointBernoulli()}
    bounds = bo.bounds(families, COUNTS, {"b": (0.5, 20), "a": (0.1, 10)})
    sequence = bo.sequential(families, {"successes": np.tile([1, 1, 1, 0], 10)})
    bo.save_run("out", result, surfaces={"sequential": sequence}, bounds=bounds, figures=False)

    loaded = bo.load_run("out")
    found, again = result.evidence["awkward"], loaded.comparison.evidence["awkward"]
    np.testing.assert_equal(again.draws, found.draws)
    np.testing.assert_equal(vars(again.grid), vars(found.grid))
    np.testing.assert_equal(loaded.comparison.prior_draws("awkward"), result.prior_draws("awkward"))
    assert again.diagnostics == found.diagnostics
    assert str(loaded.bounds) == str(bounds)
    xr.testing.assert_equal(loaded.bounds.crossings, bounds.crossings)
    xr.testing.assert_equal(loaded.bounds.surface, bounds.surface)
    xr.testing.assert_equal(loaded.surfaces["sequential"], sequence)
    assert f"exceeds 10 at N = {int(sequence['first_above'][0])}." in str(loaded)


def test_a_run_of_the_first_release_opens():
    zipfile.ZipFile(Path(__file__).parent / "data/format_1.zip").extractall()
    loaded, log_factor = bo.load_run("run"), math.log(840 / 512)
    assert loaded.comparison.bayes_factor("fair", "a/b").log == pytest.approx(log_factor)
    assert loaded.comparison.evidence["a/b"].draws["theta"].mean() == pytest.approx(
        7 / 11, abs=0.01
    )
    assert loaded.surfaces["sweep"]["log_bf"].sel({"a/b.a": 1}) == pytest.approx(log_factor)
    assert loaded.inclusion["free"].log == pytest.approx(-log_factor)
    assert loaded.averages["theta"].best.hdi == pytest.approx([0.5, 0.5])
    bo.plots.averaged(loaded.averages["theta"], Figure().subplots())
    shown = command("show", "run").stdout
    for part in ("fair alone", "-0.5940 ± 0.0015", "It crosses 3 at a/b.a=b = 0.3333"):
        assert part in shown


def test_list_show_and_damage():
    assert "no folder runs" in command("list").stderr
    ran = run(FACTORIES, "--no-figures")
    assert not list(Path().rglob("*.png"))
    assert "4.683 times as probable" in Page("runs/c").text
    assert ran.stdout.partition("Saved in")[0] in command("show", "c").stdout
    assert json.loads(command("show", "runs/c", "--json").stdout) == stored("runs/c")

    for name, text in (("cut", '{"format'), ("newer", '{"format_version": 99}')):
        shutil.copytree("runs/c", f"runs/{name}")
        Path(f"runs/{name}/result.json").write_text(text)
    listed = command("list").stdout
    for part in (f"{math.exp(HEADS - TAILS):.3f} against tails", "is damaged", "Upgrade it"):
        assert part in listed
    Path("runs/c/draws/1-tails.nc").write_text("spoilt")
    assert "is damaged" in command("show", "c").stderr
    Path("runs/c/draws/1-tails.nc").unlink()
    assert "has lost its file draws/1-tails.nc" in command("show", "c").stderr


@pytest.mark.parametrize(
    ("models", "options", "words"),
    [
        (MODELS, {}, '4.683 times as probable under "heads" as under "tails" (log Bayes factor'),
        (MODELS, {"prior": {"tails": 99, "heads": 1}}, 'evidence for "heads"'),
        (MODELS, {"prior_only": True}, "no verdict"),
        (MODELS, {"training": {"successes": 1, "trials": 2}}, "Given the training part"),
        ({"heads": MODELS["heads"]}, {}, f"likelihood is {HEADS:.6f}, exact"),
        ({"never": PointBernoulli(0), "free": BetaBernoulli()}, {}, 'impossible under "never"'),
    ],
)
def test_verdicts(models, options, words):
    result = bo.compare(models, COUNTS, **options)
    assert words in result.verdict
    bo.save_run("out", result, figures=False)
    assert bo.load_run("out").comparison.verdict == result.verdict


def test_an_unreliable_run_has_no_number_to_quote():
    options = {"method": "prior", "target_se": 1e-5, "on_failure": "flag"}
    result = bo.compare({"one": coin, "other": coin}, FLIPS, **options)
    bo.save_run("runs/doubtful", result, figures=False)
    assert result.verdict == "There is no verdict: the estimate for one, other is UNRELIABLE."
    assert "FAILED" in Page("runs/doubtful").text
    assert not bo.load_run("runs/doubtful").comparison.reliable
    assert "UNRELIABLE" in command("list").stdout


def test_a_report_survives_priors_that_overflow():
    def vague(y):
        precision = numpyro.sample("precision", dist.Gamma(0.001, 0.001))
        mean = numpyro.sample("a/mean", dist.Normal(0, 1000))
        numpyro.deterministic("sd", precision**-0.5)
        numpyro.deterministic("log", jax.numpy.log(mean))
        numpyro.deterministic("flags", jax.numpy.stack([mean > 10, mean > -1e9]))
        numpyro.deterministic("nothing", mean * np.zeros(0))
        numpyro.sample("y", dist.Normal(mean, precision**-0.5), obs=y)

    result = bo.compare({"vague": vague}, {"y": np.linspace(8, 12, 20)})
    bo.save_run("out", result)
    assert len(Page("out").addresses) == 2
    draws = bo.load_run("out").comparison.evidence["vague"].draws
    np.testing.assert_equal(draws, result.evidence["vague"].draws)


def test_a_figure_that_fails_does_not_cost_the_run(monkeypatch):
    monkeypatch.setitem(figures.DRAW, "model", lambda *_: 1 / 0)
    bo.save_run("out", bo.compare(MODELS, COUNTS))
    assert "The figure draws/1-tails could not be drawn" in Page("out").text
    assert bo.load_run("out").comparison.evidence["tails"].log_z == pytest.approx(TAILS)


def test_a_report_tells_no_folder_and_no_row_and_is_saved_again_whole():
    Path("t.csv").write_text("x,y\n1.5,1\n7.25,0\n3,1\n2,0\n")
    Path("m.py").write_text(
        "import numpyro as n, numpyro.distributions as d\n"
        "def m(x, y, scale=2.0):\n"
        "    logits = n.deterministic('copy', x) * n.sample('slope', d.Normal(0, scale))\n"
        "    n.sample('y', d.Bernoulli(logits=logits), obs=y)\n"
    )
    here = Path.cwd().as_posix()
    ran = run(
        f'[data_file]\npath = "{here}/t.csv"\ncolumns = {{x = "x", y = "y"}}\n'
        f'standardise = ["x"]\n[models.m]\nfunction = "{here}/m.py:m"',
        "--no-figures",
    )
    assert ran.exit_code == 0, ran.stderr
    text, before = Page("runs/c").text, stored("runs/c")
    assert ".../t.csv" in text
    assert Path.cwd().name not in text
    assert "copy[" not in text

    bo.save_run("runs/c", bo.load_run("runs/c").comparison, figures=False, overwrite=True)
    after = stored("runs/c")
    for key in ("models", "arguments", "inputs", "config", "standardised", "command", "files"):
        assert after[key] == before[key]
    assert Path("runs/c/config.toml").read_text() == Path("c.toml").read_text()
