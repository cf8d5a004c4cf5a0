"""The ready-made tests from files and configs, and their reports."""

import json
import shlex
from pathlib import Path

import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd
import pytest
from dense_linear import crossed
from helpers import log_bf, run, stored
from matplotlib.figure import Figure
from typer.testing import CliRunner

import bayesodds as bo
from bayesodds.cli.app import app
from bayesodds.report import tables

pytestmark = pytest.mark.usefixtures("in_an_empty_folder")
LONG = crossed(0, id=8, A=2, B=2).round(3).replace({"A": {0: "lo", 1: "hi"}, "B": {0: "u", 1: "v"}})
LONG["won"] = np.where(LONG["y"] > LONG["y"].median(), "yes", "no")
HALF = LONG[LONG["B"] == "u"]
HI, LO = (HALF["y"][HALF["A"] == level].to_numpy() for level in ("hi", "lo"))
TABLE = pd.crosstab(LONG["A"], LONG["won"])


@pytest.fixture(autouse=True)
def files(in_an_empty_folder):
    LONG.to_csv("long.csv", index=False, sep=";", decimal=",")
    HALF.sample(frac=1, random_state=0).to_excel("half.xlsx", index=False)
    wide = LONG.pivot(index="id", columns=["A", "B"], values="y")
    wide.set_axis([f"rt_{a}_{b}" for a, b in wide.columns], axis=1).to_csv("wide.csv")
    pd.DataFrame({"a": pd.Series(HI), "b": pd.Series(LO[:5])}).to_csv("short.csv", index=False)
    TABLE.to_csv("table.csv")
    TABLE.stack().rename("n").to_csv("tally.csv")


def command(text):
    return CliRunner().invoke(app, shlex.split(text), catch_exceptions=False)


def answer(text):
    ran = command(f"{text} --json")
    assert ran.exit_code == 0, ran.stderr
    return json.loads(ran.stdout)


@pytest.mark.parametrize(
    ("text", "call"),
    [
        (
            "ttest --t 2.1 --n 40,55 --interval -0.1 0.1",
            lambda: bo.ttest(t=2.1, n=(40, 55), interval=(-0.1, 0.1)),
        ),
        (
            "ttest half.xlsx --column y --group A --alternative less",
            lambda: bo.ttest(HI, LO, alternative="less"),
        ),
        (
            "ttest half.xlsx --column y --group A --level lo --level hi --subject id"
            " --location 0.3 --df inf",
            lambda: bo.ttest(LO, HI, True, prior=dist.Normal(0.3, 0.5**0.5)),
        ),
        (
            "ttest wide.csv --column rt_hi_u --column rt_lo_u --paired",
            lambda: bo.ttest(HI, LO, True),
        ),
        ("ttest short.csv --column a --column b --scale 1", lambda: bo.ttest(HI, LO[:5], prior=1)),
        ("ranks short.csv --column a --column b", lambda: bo.rank_sum(HI, LO[:5])),
        ("ranks short.csv --column a --mu 0.5", lambda: bo.signed_rank(HI, mu=0.5)),
        (
            "correlation long.csv --column x --column y --kappa 0.5",
            lambda: bo.correlation(LONG["x"], LONG["y"], 0.5),
        ),
        ("correlation --r 0.4 --n 50", lambda: bo.correlation(r=0.4, n=50)),
        ("regression long.csv 'y ~ x + A'", lambda: bo.regression("y ~ x + A", LONG)),
        (
            "regression wide.csv 'rt_hi_u ~ . - id' --model-prior 1,2",
            lambda: bo.regression("rt_hi_u ~ . - id", pd.read_csv("wide.csv")),
        ),
        (
            "anova long.csv 'y ~ A + x' --covariates x",
            lambda: bo.anova("y ~ A + x", LONG, covariates="x"),
        ),
        (
            "anova wide.csv 'rt ~ A' --wide rt_hi_u,rt_hi_v,rt_lo_u,rt_lo_v --within A,B"
            " --slopes none",
            lambda: bo.anova("y ~ A + id", LONG, random="id"),
        ),
        ("contingency long.csv --group A --column won", lambda: bo.contingency(TABLE)),
        ("contingency tally.csv --group A --column won --counts n", lambda: bo.contingency(TABLE)),
        ("contingency table.csv --group A --column no --column yes", lambda: bo.contingency(TABLE)),
        (
            "contingency --table 5,1/2,7 --sampling both",
            lambda: bo.contingency([[5, 1], [2, 7]], "both"),
        ),
        (
            "multinomial long.csv --column A --expected lo=1,hi=2,mid=1",
            lambda: bo.multinomial([16, 16, 0], [1, 2, 1]),
        ),
        (
            "ab-test long.csv --column won --group A --alternative less",
            lambda: bo.ab_test(TABLE["yes"], [16, 16], "less"),
        ),
    ],
)
def test_a_command_gives_what_its_call_gives(text, call):
    found = answer(text)
    assert found["log_bf"] == pytest.approx(log_bf(call(), found["alternative"]), abs=1e-7)


def test_a_report_reads_as_a_results_section():
    Path("d.csv").write_text("effect,<b>se\n0.3,0.1\n0.5,0.2\nNA,0.1\n0.4,0.15\n")
    found = answer("meta-analysis d.csv --effect effect --error '<b>se' --sequential --out out")
    page, loaded = Path("out/report.html").read_text(encoding="utf-8"), bo.load_run("out")
    for words in (
        "Descriptives",
        "effect ~ Cauchy(0, 0.7071)",
        "dropped 1 of",
        "95% interval",
        "Robustness",
    ):
        assert words in page
    assert "<b>" not in page
    assert "the prior used" in Path("out/sweep.svg").read_text(encoding="utf-8")
    curve = loaded.surfaces["sweep"]["log_bf"]
    assert curve.sel(scale=0.5**0.5).item() == pytest.approx(found["log_bf"])
    assert loaded.surfaces["sequential"]["log_bf"].values[0, -1] == pytest.approx(found["log_bf"])
    assert loaded.comparison.inclusion("effect").log == found["inclusion"]["effect"]["log_bf"]
    assert loaded.comparison.effects()["tau"]._asdict() == found["effects"]["tau"]
    again = loaded.record["command"].removeprefix("bayesodds ").replace("--sequential", "")
    assert answer(again) == found


def test_a_run_keeps_more_models_than_it_lists():
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(30, 10)), columns=[*"yabcdefghi"])
    found = bo.regression("y ~ .", frame.eval("y = y + 3 * a"), model_prior="beta-binomial")
    bo.save_run("out", found, figures=False)
    loaded, worst = bo.load_run("out").comparison, found.ranked[-2]
    assert (stored("out")["format_version"], len(loaded.evidence)) == (2, 512)
    assert worst not in stored("out")["models"]
    assert loaded.probability[worst] == found.probability[worst]
    assert str(loaded) == str(found)
    bo.save_run("again", loaded, figures=False)
    assert bo.load_run("again").comparison.effects().averaged == found.effects().averaged


@pytest.mark.quick
def test_a_config():
    text = '[test]\nname = "anova"\npath = "long.csv"\nformula = "y ~ A + B"\nnuisance = "B"\n'
    text += 'pairwise = "A"\n'
    text += "[sweep.over]\nfixed_scale = [0.5, 2]\n[bounds.within]\nfixed_scale = [1, 2]\n"
    ran = run(text, "--out", "out", "--no-figures")
    assert ran.exit_code == 0, ran.stderr
    truths = [
        log_bf(bo.anova("y ~ A + B", LONG, nuisance="B", fixed_scale=r), "A") for r in (0.5, 2)
    ]
    loaded = bo.load_run("out")
    np.testing.assert_allclose(loaded.surfaces["sweep"]["log_bf"].values[0], truths)
    assert loaded.bounds.least.factor.log == pytest.approx(truths[1])
    pairs = loaded.comparison.about.follow_ups["Pairs of levels of A"]
    assert pairs.rows == bo.pairwise("y ~ A", LONG).table().rows
    ran = run('[test]\nname = "contingency"\ntable = [[5, 1], [2, 7]]', "--no-figures")
    assert str(bo.contingency([[5, 1], [2, 7]])) in ran.stdout


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('[test]\nname = "anova"\nformla = "y ~ A"', "Did you mean 'formula'"),
        ('[test]\nname = "anova"', "formula: Field required"),
        ('[test]\nname = "t-test"', "Did you mean 'ttest'"),
        ('training = 0.1\n[test]\nname = "ttest"', "training does not apply"),
        ("seed = 1", "give either models"),
    ],
)
def test_a_faulty_config(text, message):
    assert message in run(text).stderr


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("ttest long.csv --column y --group id", "Choose two levels of id"),
        ("ttest long.csv --column y --group A --subject id", "id = 0 has several rows at A = lo"),
        ("ttest long.csv --column A", "line 2, column 'A': 'lo' is not a number"),
        ("ttest long.csv --t 2 --n 9", "either a file, or t and n"),
        ("ttest --t 2 --n 9 --column y", "no file to read column from"),
        ("anova long.csv 'y ~ A + x'", "Name it in covariates"),
        (
            "anova wide.csv 'rt ~ A' --wide rt_hi_u,rt_lo_v,rt_lo_u --within Z,Y,X,A",
            "must end in a level",
        ),
        ("contingency tally.csv --group A --column won", "--counts n"),
        ("multinomial tally.csv --column won", "--counts n"),
    ],
)
def test_doubt_is_refused(text, message):
    ran = command(text)
    assert ran.exit_code == 1
    assert message in ran.stderr


def test_exact_priors_are_shown_exactly():
    def model():
        mu = numpyro.sample("mu", dist.Normal(0, 10))
        numpyro.sample("flat", dist.Uniform(2, 4))
        numpyro.sample("child", dist.Normal(mu, 1e-3))

    found = bo.compare({"m": model}, prior_only=True)
    rows = {row[0]: row[1:] for row in tables.parameters(found, "m").rows}
    assert (rows["mu"], rows["flat"]) == (("0", "-20 to 20"), ("3.00", "2.05 to 3.95"))
    assert float(rows["child"][1].split(" to ")[1]) == pytest.approx(19.6, abs=2)
    ax = bo.plots.prior_and_posterior(found, "m", "flat", Figure().add_subplot())
    np.testing.assert_allclose(ax.lines[-1].get_ydata(), 0.5)


def test_the_main_figure_shows_the_verdicts_factor():
    found = bo.ttest(t=3.5, n=30)
    texts = [text.get_text() for text in bo.plots.factors(found, Figure().add_subplot()).texts]
    assert texts[1].removeprefix("BF ") in found.verdict
