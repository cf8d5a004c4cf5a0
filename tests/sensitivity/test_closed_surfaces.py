"""Surfaces, training, sequences and bounds of the families."""

import math
import pickle

import mpmath
import numpy as np
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize, stats
from scipy.special import betaln

import bayesodds as bo
from bayesodds.families import BetaBernoulli, PointBernoulli
from bayesodds.sensitivity import closed_form, dataset, store
from bayesodds.sensitivity.tiles import tiles_of

NEARLY_FAIR = {"fair": BetaBernoulli(500, 500), "free": BetaBernoulli()}
POINT = {"fair": PointBernoulli(), "free": BetaBernoulli()}
SIXTY_FIVE = {"successes": 65, "trials": 100}
TO_HALDANE = {"free.a=free.b": [1, 0.01]}


def factors(surface):
    return np.exp(surface["log_bf"].values[0])


def log_z(a, b, heads=65, tails=35):
    return betaln(a + heads, b + tails) - betaln(a, b)


@pytest.mark.quick
def test_the_chapters_factors():
    by_data = bo.sweep(NEARLY_FAIR, {"trials": 20}, {"successes": [15, 11]})
    np.testing.assert_allclose(factors(by_data), [0.3229022705, 3.337147683], rtol=1e-9)
    by_prior = bo.sweep(NEARLY_FAIR, SIXTY_FIVE, TO_HALDANE)
    np.testing.assert_allclose(factors(by_prior), [0.1252869899, 5.72806594], rtol=1e-9)
    training = {"successes": 6, "trials": 10}
    informed = bo.sweep(NEARLY_FAIR, SIXTY_FIVE, TO_HALDANE, training=training)
    np.testing.assert_allclose(factors(informed), [0.05570508895, 0.0574812334], rtol=1e-9)
    alone = bo.compare(NEARLY_FAIR, SIXTY_FIVE, training=training).bayes_factor("fair", "free")
    assert alone.value == pytest.approx(0.05570508895, rel=1e-9)


def test_tied_names_stay_with_their_model():
    models = {"fair": BetaBernoulli(500, 500), "p!=0.5": BetaBernoulli()}
    surface = bo.sweep(models, SIXTY_FIVE, {"p!=0.5.a = b": [1, 0.01]})
    np.testing.assert_allclose(factors(surface), [0.1252869899, 5.72806594], rtol=1e-9)
    assert surface["p!=0.5.a=b"].attrs["meaning"] == "p!=0.5.a, p!=0.5.b"


def test_concentration_and_prior_probability():
    models = {"tails": BetaBernoulli.from_mode(0.25, 6), "heads": BetaBernoulli.from_mode(0.75, 6)}
    over = {"concentration": [6, 202], "heads.prior_probability": [0.5, 0.25, 1]}
    surface = bo.sweep(models, {"successes": 7, "trials": 10}, over)
    assert surface["log_z"].dims == ("model", *over)
    tails = surface["probability"].sel(model="tails").values
    np.testing.assert_allclose(tails[:, 0], [0.25, 0.0159572], atol=1e-7)
    np.testing.assert_allclose(tails[0, 1:], [0.5, 0], atol=1e-12)


@given(st.floats(-10, 14), st.floats(-10, 14), st.floats(0, 9), st.floats(0, 1))
def test_cells_match_mpmath(log_a, log_b, log_trials, share):
    a, b, trials = min(10**log_a, 1e14), min(10**log_b, 1e14), int(10**log_trials)
    heads = int(share * trials)
    data = {"successes": heads, "trials": trials}
    found = bo.sweep({"m": BetaBernoulli()}, data, {"a": [a], "b": [b]})["log_z"].item()
    with mpmath.workdps(60):
        a, b = mpmath.mpf(a), mpmath.mpf(b)
        truth = float(mpmath.log(mpmath.beta(a + heads, b + trials - heads) / mpmath.beta(a, b)))
    assert found == pytest.approx(truth, abs=1e-9, rel=1e-9)


def test_cut_priors_point_values_and_fractions():
    over = {"low": [0.0, 0.6], "theta": [0.0, 0.5], "training_fraction": [0, 0.2]}
    surface = bo.sweep(POINT, SIXTY_FIVE, over)
    whole, part = (
        log_z(1, 1, 65 * f, 35 * f) + stats.beta.logsf(0.6, 1 + 65 * f, 1 + 35 * f) - math.log(0.4)
        for f in (1, 0.2)
    )
    free = surface["log_z"].sel(model="free", low=0.6, theta=0.5)
    np.testing.assert_allclose(free, [whole, whole - part], atol=1e-9)
    fair = surface["log_z"].sel(model="fair", low=0.0)
    np.testing.assert_allclose(fair[1], np.log(0.5) * np.array([100, 80]))
    assert fair[0, 0] == -math.inf
    assert not surface["reliable"].sel(model="fair", theta=0.0, training_fraction=0.2).any()


def test_the_first_row_past_a_threshold():
    models = {"free": BetaBernoulli(), "fair": PointBernoulli()}
    surface = bo.sequential(models, {"successes": 12, "trials": 12})
    rows = np.arange(1, 13)
    np.testing.assert_allclose(factors(surface), 2.0**rows / (rows + 1))
    assert (surface["first_above"].item(), surface["first_below"].item()) == (7, math.inf)
    swapped = bo.sequential(POINT, {"successes": [1] * 12}, threshold=2)
    assert swapped["first_below"].item() == 4  # at 3 it is exactly 1/2
    with pytest.raises(bo.InputError, match="do not tell the order"):
        bo.sequential(POINT, SIXTY_FIVE)


def test_random_splits_follow_the_hypergeometric():
    surface = bo.random_splits(POINT, SIXTY_FIVE, 10, splits=2000)
    heads = np.arange(11)
    each = 90 * math.log(0.5) - log_z(1, 1) + log_z(1, 1, heads, 10 - heads)
    chances = stats.hypergeom.pmf(heads, 100, 65, 10)
    assert (
        abs(surface["log_bf_mean"].item() - chances @ each) < 4 * surface["log_bf_mean_se"].item()
    )
    spread = np.cov(each, aweights=chances, ddof=0) ** 0.5
    assert surface["log_bf_sd"].item() == pytest.approx(spread, rel=0.1)


def test_bounds_and_their_mirror_image():
    def log_bf(shape):
        return 100 * math.log(0.5) - log_z(shape, shape)

    found = bo.bounds(POINT, SIXTY_FIVE, {"a=b": (0.01, 100)})
    best = optimize.minimize_scalar(log_bf, bounds=(1, 100), options={"xatol": 1e-9})
    assert found.least.factor.log == pytest.approx(best.fun, abs=1e-10)
    assert found.least.at["a=b"] == pytest.approx(best.x, rel=1e-4)
    assert (found.greatest.at, found.survives) == ({"a=b": 0.01}, False)
    assert found.crossings["level"].values == pytest.approx([1 / 3, 1, 3])
    np.testing.assert_allclose(np.exp(log_bf(found.crossings["a=b"])), [1 / 3, 1, 3], rtol=1e-5)

    mirror = bo.bounds(dict(reversed(POINT.items())), SIXTY_FIVE, {"a=b": (0.01, 100)})
    for mine, theirs in ((mirror.least, found.greatest), (mirror.greatest, found.least)):
        assert (mine.at, mine.factor.log) == (theirs.at, -theirs.factor.log)
        assert mine.factor.verdict == theirs.factor.verdict
    np.testing.assert_allclose(mirror.crossings["a=b"][::-1], found.crossings["a=b"])
    assert mirror.summary == found.summary
    narrow = bo.bounds(POINT, SIXTY_FIVE, {"a=b": (0.5, 20)})
    assert (narrow.survives, narrow.favoured) == (True, "free")


def test_the_climb_finds_an_optimum_between_grid_points():
    found = bo.bounds(POINT, SIXTY_FIVE, {"mode": (0.1, 0.9), "concentration": (3, 1e4)})
    best = optimize.minimize_scalar(
        lambda w: -log_z(w * 9998 + 1, (1 - w) * 9998 + 1), bounds=(0.5, 0.8)
    )
    assert found.least.factor.log == pytest.approx(100 * math.log(0.5) + best.fun, abs=1e-7)
    assert found.least.factor.log < found.surface["log_bf"].min() - 1e-6


@given(st.lists(st.integers(1, 7), max_size=4), st.integers(1, 60))
def test_tiles_cover_the_cells_in_order(shape, most):
    numbers, seen = np.arange(math.prod(shape)).reshape(shape), []
    for tile in tiles_of(tuple(shape), most):
        assert (tile.start, tile.size <= most) == (len(seen), True)
        seen += list(np.ravel(numbers[np.ix_(*tile.box)]))
    assert seen == list(numbers.ravel())


OVER = {"free.a": np.geomspace(0.1, 10, 13), "free.b": np.geomspace(0.1, 10, 7)}


def test_a_large_surface_reads_like_a_small_one(monkeypatch):
    small = bo.sweep(POINT, SIXTY_FIVE, OVER)
    monkeypatch.setattr(dataset, "_MOST_LOADED", 0)
    xr.testing.assert_identical(
        pickle.loads(pickle.dumps(bo.sweep(POINT, SIXTY_FIVE, OVER))), small
    )
    monkeypatch.setattr(closed_form, "_MOST_NUMBERS", 21)
    monkeypatch.setattr(store, "_MOST_IN_MEMORY", 0)
    for key in ({"free.a": -1}, {"free.a": [5, 2], "model": 1}, {"free.b": slice(None, None, -3)}):
        xr.testing.assert_allclose(bo.sweep(POINT, SIXTY_FIVE, OVER).isel(key), small.isel(key))


def test_a_stopped_sweep_carries_on(tmp_path, monkeypatch):
    monkeypatch.setattr(closed_form, "_MOST_NUMBERS", 21)
    whole, told = bo.sweep(POINT, SIXTY_FIVE, OVER, store=tmp_path), []
    sheet = max(tmp_path.iterdir(), key=lambda path: path.stat().st_size)
    sheet.write_bytes(sheet.read_bytes()[: 8 * 50 + 3])  # as a full disk leaves it
    again = bo.sweep(POINT, SIXTY_FIVE, OVER, store=tmp_path, progress=told.append)
    xr.testing.assert_identical(again, whole)
    assert [text.split()[1] for text in told if text.startswith("free")] == ["50", "63", "84", "91"]
    other = bo.sweep(POINT, {"successes": 64, "trials": 100}, OVER, store=tmp_path)
    assert other["log_z"][1, 6, 3] == pytest.approx(log_z(1, 1, 64, 36))


@pytest.mark.parametrize(
    ("over", "options", "message"),
    [
        ({"a": [1, -1]}, {}, "At a = -1: The shape a"),
        ({"a": [1, np.nan]}, {}, "must be finite"),
        ({"a": [1, 1]}, {}, "more than once"),
        ({"a": []}, {}, "one or more numbers"),
        ({"a": [[1, 2]]}, {}, "one or more numbers"),
        ({"mode": [0.5], "concentration": [1, 3]}, {}, "concentration must be"),
        ({"mode": [0.5], "a": [1]}, {}, "not both"),
        ({"low": [0.1, 0.8], "high": [0.7, 0.9]}, {}, "must be below high"),
        ({"successes": [1, 101]}, {}, "exceed trials"),
        ({"successes": [1, 1.5, 2]}, {}, "whole number"),
        ({"free.successes": [1, 2]}, {}, "different data"),
        ({"concentraton": [3]}, {}, "Did you mean 'concentration'"),
        ({"fre.a": [3]}, {}, "Did you mean 'free'"),
        ({"a": [1], "a=b": [2]}, {}, "Two axes set 'a'"),
        ({"prior_probability": [1.5]}, {}, "from 0 to 1"),
        ({"a": range(1, 50_001), "b": range(1, 50_001)}, {}, "the limit is"),
        ({"a": [1]}, {"training": {"successes": 0, "trials": 40}}, "not a part of the data"),
        ({"a": [1]}, {"training": 10}, "give a range"),
        ({"a": [1]}, {"training": range(5)}, "do not tell the order"),
        ({"a": [1]}, {"device": "tpu"}, "Unknown device"),
    ],
)
def test_refusals_come_before_any_work(over, options, message):
    told = []
    with pytest.raises(bo.InputError, match=message):
        bo.sweep(POINT, SIXTY_FIVE, over, progress=told.append, **options)
    assert not told
