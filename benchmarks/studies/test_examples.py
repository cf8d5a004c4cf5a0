"""The worked examples print what the manual shows, and quadrature agrees with them."""

import re
from pathlib import Path

import numpy as np
import pytest
from scipy import special, stats
from structured import integrate

PAGE = (Path(__file__).parents[2] / "docs/examples.md").read_text(encoding="utf-8")
EXAMPLES = {
    title: (code, shown)
    for title, code, shown in re.findall(
        r"^## (.*?)\n.*?```python\n(.*?)```\s*```text\n(.*?)```", PAGE, re.S | re.M
    )
}
normal = stats.norm.logpdf


def half_normal(log_value, scale):
    return stats.halfnorm.logpdf(np.exp(log_value), 0, scale) + log_value


def mixed_model(names):
    signs = 2 * names["data"]["correct"].reshape(120, 10, 1) - 1
    cued = names["cued"].reshape(120, 10, 1)
    nodes, weights = np.polynomial.hermite_e.hermegauss(40)

    def density(intercept, log_sd, effect=0.0):
        logits = intercept + np.exp(log_sd) * nodes + effect * cued
        by_node = special.log_expit(signs * logits).sum(axis=1)
        likelihood = special.logsumexp(by_node, axis=1, b=weights / weights.sum()).sum()
        return likelihood + normal(intercept, 0, 1.5) + half_normal(log_sd, 1)

    return {
        "cue_matters": integrate(
            lambda *x: density(*x) + normal(x[2], 0, 0.5), 0.5, -0.3, 0.3, nodes=15
        ),
        "no_effect": integrate(density, 0.5, -0.3),
    }


def state_space_model(names):
    def density(log_noise, step=0.0):
        mean, variance, noise, total = 0.0, 4.0, np.exp(2 * log_noise), normal(log_noise, 0, 0.5)
        for value in names["y"]:  # the Kalman filter
            variance += step**2
            spread, surprise = variance + noise, value - mean
            total -= (np.log(2 * np.pi * spread) + surprise**2 / spread) / 2
            mean, variance = mean + variance / spread * surprise, variance * noise / spread
        return total

    return {
        "drifting": integrate(lambda a, b: density(a, np.exp(b)) + half_normal(b, 0.2), 0.1, -2),
        "constant": integrate(density, 0.1),
    }


def mixture(names):
    counts, values = np.bincount(names["visits"]), np.arange(11)

    def poisson(log_rate):
        return stats.poisson.logpmf(values, np.exp(log_rate))

    def ordered(low, log_gap, logit):
        high, shares = low + np.exp(log_gap), special.log_expit([logit, -logit])
        likelihood = counts @ np.logaddexp(shares[0] + poisson(low), shares[1] + poisson(high))
        return likelihood + normal([low, high], 1).sum() + log_gap + np.log(6) + 2 * shares.sum()

    return {
        "two_kinds": np.log(2) + integrate(ordered, 0.3, 0.2, 0.3),
        "one_kind": integrate(lambda x: counts @ poisson(x) + normal(x, 1), 1),
    }


def ode(names):
    """Both equations have a closed form, so this checks the example's solver too."""
    logs, hours = np.log(names["level"]), np.arange(1, 11)

    def density(path, log_sd):
        return (normal(logs, path, np.exp(log_sd)) - logs).sum() + normal(log_sd, -2, 0.5)

    def first_order(log_rate, log_sd):
        return density(np.log(10) - np.exp(log_rate) * hours, log_sd) + normal(log_rate, -1.5)

    def saturating(log_ratio, log_k, log_sd):
        k, log_v = np.exp(log_k), log_k + log_ratio
        shrunk = special.wrightomega(np.log(10 / k) + (10 - np.exp(log_v) * hours) / k)
        return density(np.log(k * shrunk), log_sd) + normal(log_v, 0.5) + normal(log_k, 1.5)

    return {
        "saturating": integrate(saturating, -1, 1.6, -2.5, nodes=35),
        "first_order": integrate(first_order, -1.6, -2),
    }


TRUTHS = {
    "A mixed model": mixed_model,
    "A state-space model": state_space_model,
    "A mixture": mixture,
    "An ODE": ode,
}


def estimates(text):
    rows = re.findall(r"^(\w+) +(-[\d.]+) ± ([\d.]+)", text, re.M)
    return {name: (float(log_z), float(se)) for name, log_z, se in rows}


def conclusions(text):
    """The words and the numbers from the favoured model on."""
    rest = text[text.index("evidence for") :]
    return re.findall(r"[a-z_]+", rest), [float(x) for x in re.findall(r"\d+\.?\d*", rest)]


@pytest.mark.parametrize("title", EXAMPLES)
def test_worked_example(title, capsys):
    (code, shown), names = EXAMPLES[title], {}
    exec(code, names)
    printed, truths = capsys.readouterr().out, TRUTHS[title](names)
    words, numbers = conclusions(shown)
    assert conclusions(printed) == (words, pytest.approx(numbers, abs=0.11))
    for text in (printed, shown):
        assert estimates(text).keys() == truths.keys()
        for name, (log_z, se) in estimates(text).items():
            assert abs(log_z - truths[name]) < 4 * se + 1e-3, name
