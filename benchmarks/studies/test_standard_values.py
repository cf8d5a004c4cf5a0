"""The ready-made tests against true values from elsewhere, if BAYESODDS_STANDARD names a folder.

It holds `values.json`, with log Bayes factors and their errors, and the data that those are of.
"""

import json
import os
from pathlib import Path

import numpyro.distributions as dist
import pandas as pd
import pytest

import bayesodds as bo

FOLDER = Path(os.environ.get("BAYESODDS_STANDARD", "absent"))
VALUES = FOLDER / "values.json"
CASES = json.loads(VALUES.read_text(encoding="utf-8"))["cases"] if VALUES.is_file() else []
PLANS = {"cols": "columns", "hypergeometric": "both"}


def factor(result):
    return result.bayes_factor("alternative", "null")


def two_groups(case, frame):
    outcome, group = case["formula"].split(" ~ ")
    return [frame[outcome][frame[group] == g] for g in case["options"]["difference"].split(" - ")]


def t_test(case, frame, key):
    options, given = case["options"], case.get("statistics")
    prior = dist.StudentT(options.get("df", 1), options.get("location", 0), options["scale"])
    if given:
        data = {"t": given["t"], "n": given.get("n") or (given["n1"], given["n2"])}
    elif case["kind"] == "t paired":
        data = {"x": frame["drug2"], "y": frame["drug1"], "paired": True}
    else:
        data = dict(zip("xy", two_groups(case, frame), strict=True))
    if "interval" not in options:
        call = bo.meta_ttest if case["kind"] == "meta t" else bo.ttest
        return factor(call(**data, prior=prior, alternative=key))
    outside = factor(bo.ttest(**data, prior=prior, interval=options["interval"]))
    inside = factor(bo.ttest(**data, prior=prior, alternative=options["interval"]))
    both = bo.BayesFactor("", "", outside.log + inside.log, outside.se + inside.se, True)
    return {"outside vs inside": outside, "inside vs point": inside, "outside vs point": both}[key]


def two_hypotheses(case, frame, key):
    kind, options, given = case["kind"], case["options"], case.get("statistics")
    if kind.startswith("t ") or kind == "meta t":
        return t_test(case, frame, key)
    if kind == "correlation":
        data = given or {"x": frame["rating"], "y": frame["learning"]}
        return factor(bo.correlation(**data, **options, alternative=key))
    if kind == "contingency":
        return factor(bo.contingency(given["table"], PLANS.get(key, key), **options))
    if kind == "rank sum":
        return factor(bo.rank_sum(*two_groups(case, frame), alternative=key))
    if kind == "logistic A/B":
        counts = [(given[f"{letter}1"], given[f"{letter}2"]) for letter in "yn"]
        return factor(bo.ab_test(*counts, alternative=key))
    if kind == "meta averaged":
        found = bo.meta_analysis(given["y"], given["se"], prior=dist.Cauchy(0, 0.707))
        return {
            "effect, averaged": found.inclusion("effect"),
            "heterogeneity, averaged": found.inclusion("heterogeneity"),
            "effect, fixed": found.bayes_factor("effect", "null"),
            "effect, random": found.bayes_factor("effect + heterogeneity", "heterogeneity"),
        }[key]
    if kind == "order":
        found = bo.anova(case["formula"], frame, order=options["order"])
    else:
        found = bo.multinomial(given["counts"], **options)
    return found.bayes_factor(*key.replace("equal", "null").split(" vs "))


def assert_true(found, truth, error, exact):
    assert found.se <= 0.002
    assert abs(found.log - truth) <= 4 * (found.se + error), (found, truth)
    assert not exact or abs(found.log - truth) <= 1e-6, (found, truth)


@pytest.mark.parametrize("case", CASES, ids=[case["name"] for case in CASES])
def test_a_true_value(case):
    frame = pd.read_csv(FOLDER / case["data"]) if "data" in case else None
    if case["kind"] not in ("regression", "anova"):
        for key, truth in case["log_bf"].items():
            assert_true(two_hypotheses(case, frame, key), *truth, exact=True)
        return
    options = case["options"]
    for prior, truths in case["log_inclusion"].items():
        if case["kind"] == "regression":
            found = bo.regression(case["formula"], frame, model_prior=prior)
        else:
            roles = {"random": options["random"], "covariates": options["continuous"]}
            found = bo.anova(case["formula"], frame, **roles)
        worst = max(error for _, error in case["log_bf"].values())
        for name, (truth, error) in case["log_bf"].items():
            assert_true(found.bayes_factor(name, "null"), truth, error, exact=error < 1e-6)
        for term, truth in truths.items():
            inclusion = found.inclusion(term, matched=prior == "matched")
            assert_true(inclusion, truth, worst, exact=worst < 1e-6)
