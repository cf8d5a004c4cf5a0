"""Compared models must observe the same data."""

import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpyro import handlers, sample

import bayesodds as bo
from bayesodds.families import PointBernoulli
from bayesodds.frontends.numpyro.observations import Tally

Y = np.array([1.1, 2.3, 3.0, 2.3])
FLIPS = np.array([0, 0, 1, 0, 0, 0, 1, 0, 0, 0])
COUNTS = {"successes": 2, "trials": 10}


def normal():
    sample("y", dist.Normal(), obs=Y)


def sequence():
    sample("flips", dist.Bernoulli(0.3), obs=FLIPS)


def count():
    sample("heads", dist.Binomial(10, 0.3), obs=2)


@pytest.mark.quick
@pytest.mark.parametrize(
    ("first", "second", "message"),
    [
        (normal, lambda: sample("y", dist.Normal(), obs=Y[1:]), "same rows"),
        (normal, lambda: sample("y", dist.Normal().mask(Y > 2), obs=Y), "same rows"),
        (normal, handlers.scale(normal, 2.0), "same rows"),
        (normal, lambda: sample("y", dist.Normal(), obs=np.log(Y)), "LogNormal"),
        (sequence, count, "not the sequence"),
        (sequence, lambda: sample("y", dist.Normal(), obs=FLIPS), "against a density"),
    ],
)
def test_different_data_are_refused(first, second, message):
    with pytest.raises(bo.ModelError, match=message):
        bo.compare({"a": first, "b": second})


def test_a_family_is_a_sequence():
    with pytest.raises(bo.ModelError, match="not the sequence"):
        bo.sweep({"a": PointBernoulli(), "b": count}, COUNTS, {"theta": [0.3]})
    result = bo.compare({"a": PointBernoulli(0.3), "b": sequence}, COUNTS)
    assert result.bayes_factor("a", "b").value == pytest.approx(1)
    declared = bo.compare({"a": PointBernoulli(0.3), "b": count}, COUNTS, check_data=False)
    assert declared.bayes_factor("b", "a").value == pytest.approx(45)


def in_two_sites():
    sample("later", dist.MultivariateNormal(np.zeros(2), np.eye(2)), obs=Y[2:])
    sample("earlier", dist.Normal().expand([2, 1]).to_event(), obs=Y[1::-1, None])


def padded():
    sample("y", dist.Normal().mask(np.arange(5) < 4), obs=np.append(Y, np.nan))


def by_frequency():
    with handlers.scale(scale=np.array([1.0, 2.0, 1.0])):
        sample("y", dist.Normal(), obs=Y[:3])


@pytest.mark.parametrize(
    "other",
    [
        in_two_sites,
        padded,
        by_frequency,
        lambda: sample("y", dist.Normal(), obs=Y.astype(np.float32)),
        lambda: numpyro.factor("y", dist.Normal().log_prob(Y).sum()),
    ],
)
def test_the_same_data_in_another_form_pass(other):
    assert bo.compare({"a": normal, "b": other}).bayes_factor("a", "b").log == pytest.approx(
        0, abs=1e-6
    )


@given(st.lists(st.integers(-5, 5), min_size=1, max_size=20), st.randoms())
def test_tallies_ignore_order_but_not_a_changed_value(values, random):
    def tally(numbers):
        return Tally.of([(np.array(numbers, float), np.ones(len(numbers)))])

    shuffled = random.sample(values, len(values))
    assert tally(values).matches(tally(shuffled))
    assert not tally(values).matches(tally([shuffled[0] + 1, *shuffled[1:]]))
