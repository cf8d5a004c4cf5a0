"""`bayesodds design` and `calibration`, configs that plan, and their run folders."""

import json
import shlex
from pathlib import Path

import numpyro.distributions as dist
import pytest
import xarray
from typer.testing import CliRunner

import bayesodds as bo
from bayesodds.cli.app import app

pytestmark = pytest.mark.usefixtures("in_an_empty_folder")


def command(line, code=0):
    ran = CliRunner().invoke(app, shlex.split(line), catch_exceptions=False)
    assert ran.exit_code == code, ran.stderr
    return ran.stderr if code else ran.stdout


@pytest.mark.parametrize(
    ("line", "call"),
    [
        ("ttest --effect 0.5 --n 100 --bound 6", lambda: {"effect": 0.5, "n": 100, "bound": 6}),
        ("ttest --effect 0 --n 100", lambda: {"effect": 0, "n": 100}),
        (
            "ttest --effect 0.3 --effect-sd 0.1 --n 40 --paired --df inf --null-bound 3",
            lambda: (
                {"effect": dist.Normal(0.3, 0.1), "n": 40, "paired": True}
                | {"prior": dist.Normal(0, 0.5**0.5), "bound": {"alternative": 10, "null": 3}}
            ),
        ),
        (
            "ttest --pilot 2 --pilot-n 10,12 --n 60",
            lambda: {"effect": bo.ttest(t=2, n=(10, 12)), "n": 60},
        ),
        (
            "anova --groups 3 --scale 1 --effect 0.3 --n 10:25 --step 10",
            lambda: (
                {"groups": 3, "fixed_scale": 1, "effect": 0.3}
                | {"n": [10, 20, 25], "sequential": True}
            ),
        ),
    ],
)
def test_the_options_reach_the_call(line, call):
    found, plan = json.loads(command(f"design {line} --json")), bo.design(line.split()[0], **call())
    expected = plan["chance"][0, :2].squeeze().values
    assert [found["p_alternative"], found["p_null"]] == pytest.approx(expected, abs=1e-6)
    assert found.get("mean_n") == (plan["mean_n"][0] if ":" in line else None)


def test_a_config_is_stored_with_its_report():
    Path("plan.toml").write_text(
        """
        [models."<b>free"]
        family = "BetaBernoulli"
        [models.null]
        family = "PointBernoulli"
        [design]
        effect = 0.7
        n = "10:40"
        null_bound = 3
        [calibration]
        n = 20
        runs = 200
        """
    )
    printed = command("run plan.toml --out plan")
    plan = xarray.load_dataset("plan/design.nc")
    models = {"<b>free": bo.families.BetaBernoulli(), "null": bo.families.PointBernoulli()}
    bound = {"<b>free": 10, "null": 3}
    assert plan.equals(bo.design(models, range(10, 41), effect=0.7, bound=bound, sequential=True))
    assert plan.summary in printed
    assert plan.summary in command("show plan")
    assert "(design and calibration)" in command("list .")
    page = Path("plan/report.html").read_text(encoding="utf-8")
    assert page.count("<img") == 2
    assert "Calibration passed" in page
    assert "<b>" not in page
    with pytest.raises(bo.InputError, match="holds a plan"):
        bo.load_run("plan")
    assert "holds an earlier run" in command("design ttest --n 9 --out plan", 1)
    bo.save_plan("plan", plan, figures=False, overwrite=True)
    assert {p.name for p in Path("plan").iterdir()} == {"design.nc", "report.html", "result.json"}


def test_a_list_in_a_config_reaches_a_plain_function_as_an_array():
    Path("m.py").write_text(
        "import numpy as np, bayesodds as bo\n"
        "flat = bo.from_likelihood(lambda y, w: 0.0, {})\n"
        "tilted = bo.from_likelihood(lambda y, w: np.max(2 * w), {})\n"
        "simulate = lambda n, rng: {'y': np.zeros(n)}\n"
    )
    Path("plan.toml").write_text(
        """
        data.w = [1, 2]
        models.tilted.function = "m.py:tilted"
        models.flat.function = "m.py:flat"
        [design]
        n = 3
        runs = 20
        truth = { tilted = "m.py:simulate", flat = "m.py:simulate" }
        """
    )
    command("run plan.toml --out plan --no-figures")
    # The Bayes factor is e^4, past the bound of 10. A list would repeat itself, and give e^2.
    assert (xarray.load_dataset("plan/design.nc")["chance"][:, 0] == 1).all()


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("design ttest --n 200:20", "the smaller"),
        ("design ttest --n 20:2000000000", "larger step"),
        ("design ttest --n ten", "whole number"),
        ("design ttest --n 20 --step 5", "need a range"),
        ("design ttest --n 20 --pilot 2 --pilot-n 10", "N1,N2"),
        ("design correlation --n 20 --scale 1", "no option 'scale'"),
        ("calibration ttest", "n must be"),
    ],
)
def test_bad_options_are_named(line, message):
    assert message in command(line, 1)
