"""Factors that are diagonal but for a few directions, and the fits that use them."""

import sys

import numpy as np
import numpyro.distributions as dist
import pytest
import structured
from helpers import assert_right
from hypothesis import given
from hypothesis import strategies as st
from numpyro import sample

import bayesodds as bo
from bayesodds.inference.proposals.fit_locals import whiten
from bayesodds.numerics import low_rank
from bayesodds.numerics.low_rank import LowRank, krylov_projection, log_determinant, row_norms


def factor_and_matrix(rng, dim, lengths):
    axes, scales = np.linalg.qr(rng.normal(size=(dim, len(lengths))))[0], rng.lognormal(size=dim)
    matrix = scales[:, None] * (np.eye(dim) + (axes * (lengths - 1)) @ axes.T)
    return LowRank(scales, axes, lengths), matrix


@given(st.integers(0, 2**32), st.integers(0, 5))
def test_a_factor_acts_as_its_matrix(seed, rank):
    rng = np.random.default_rng(seed)
    factor, matrix = factor_and_matrix(rng, 9, rng.lognormal(size=rank))
    rows, kept = rng.normal(size=(4, 9)), np.array([0, 2, 3, 4, 7, 8])
    part = np.eye(6) @ factor.given_the_others(kept)
    for ours, expected in [
        (rows @ factor, rows @ matrix),
        (rows @ factor.T, rows @ matrix.T),
        (factor @ rows[0], matrix @ rows[0]),
        (rows @ (factor.inverse / 3).T, rows @ np.linalg.inv(3 * matrix).T),
        (rows @ (factor / factor.scales[:, None]), rows @ (matrix / factor.scales[:, None])),
        (factor[kept], matrix[kept]),
        (row_norms(factor), row_norms(matrix)),
        (row_norms(factor.inverse.T), row_norms(np.linalg.inv(matrix).T)),
        (log_determinant(factor), log_determinant(matrix)),
        (np.linalg.inv(part @ part.T), np.linalg.inv(matrix @ matrix.T)[np.ix_(kept, kept)]),
    ]:
        np.testing.assert_allclose(ours, expected, rtol=1e-7, atol=1e-8)


def test_the_projection_finds_both_ends_of_the_spectrum():
    values = np.r_[1e-4, np.linspace(0.9, 1.1, 497), 30, 900]
    basis, small = krylov_projection(lambda rows: rows * values, 500)
    np.testing.assert_allclose(basis.T @ basis, np.eye(len(small)), atol=1e-12)
    np.testing.assert_allclose(np.linalg.eigvalsh(small)[[0, -2, -1]], [1e-4, 30, 900], rtol=1e-3)


def test_fewer_draws_than_coordinates_find_the_long_and_the_short_directions():
    rng = np.random.default_rng(0)
    truth, matrix = factor_and_matrix(rng, 1200, np.array([8.0, 0.2]))
    normals = rng.normal(size=(1000, 1200))
    moves, scores = normals @ truth.T, -normals @ truth.inverse
    _, unfactor = whiten(moves, scores, np.full(1000, 1e-3), dense=False)
    lengths = np.linalg.svd(unfactor @ matrix, compute_uv=False)
    assert 0.7 < lengths.min() < lengths.max() < 1.4


@pytest.fixture
def small_limit(monkeypatch):
    usual = low_rank.MOST_DENSE
    bo.evidence  # noqa: B018, as the engine loads on first use
    for name, module in [*sys.modules.items()]:
        if name.startswith("bayesodds.") and vars(module).get("MOST_DENSE") == usual:
            monkeypatch.setattr(module, "MOST_DENSE", 100)


@pytest.mark.usefixtures("small_limit")
def test_a_model_past_the_limit_of_dense_matrices_is_right():
    y = structured.simulated_words(150)
    result = bo.evidence(structured.word_counts, {"y": y})
    assert_right(result, structured.word_counts_log_z(y))
    assert result.method == "importance"
    assert not result.integrated


@pytest.mark.parametrize(("method", "count"), [("auto", 10_001), ("smc", 3_001), ("bridge", 3_001)])
def test_too_many_parameters_are_refused(method, count):
    def model(y):
        x = sample("x", dist.Normal().expand([count]))
        sample("y", dist.Normal((x**2).mean()), obs=y)

    with pytest.raises(bo.InputError, match=f"{count:,} continuous parameters"):
        bo.evidence(model, {"y": np.ones(2)}, method=method)
