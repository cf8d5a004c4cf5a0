"""Checks on large or slow models, each of which takes a quarter of a minute or more."""

import gpu
import many
import numpy as np
import numpyro.distributions as dist
import pytest
import structured
from helpers import assert_right
from numpyro import sample
from problems import centred, eight_schools, hierarchy_log_z, noncentred, simulated_groups
from test_reweighted_surfaces import assert_covers

import bayesodds as bo
from bayesodds.estimators.marginalised import MarginalProblem


@pytest.mark.parametrize("method", ["auto", "bridge"])
def test_many_groups_that_hardly_differ(method, compiled):
    for seed in range(4):
        compiled.clear()
        problem = simulated_groups(centred, 100, 300, tau=0.1, seed=seed)
        assert_right(
            bo.evidence(problem.model, problem.data, method=method, seed=seed), problem.log_z
        )
    assert compiled == []


@pytest.mark.parametrize("strays", [2, 20])
def test_a_few_draws_at_which_the_integral_is_lost_count_as_an_error(strays, monkeypatch):
    def with_strays(problem, result, usual=MarginalProblem._points_of):
        points = usual(problem, result)
        points[0, 1 : 1 + strays] = -16  # the log of the groups' scale
        return points

    monkeypatch.setattr(MarginalProblem, "_points_of", with_strays)
    problem = simulated_groups(centred, 100, 300, tau=0.1)
    result = bo.evidence(problem.model, problem.data)
    assert_right(result, problem.log_z)
    assert bool(result.integrated) == (strays == 2)
    assert result.se >= 2 / 4000 or not result.integrated


def test_thousands_of_parameters_that_cannot_be_integrated_out():
    y = structured.simulated_words(3100)
    result = bo.evidence(structured.word_counts, {"y": y})
    assert_right(result, structured.word_counts_log_z(y))
    assert not result.integrated


def test_the_ridge_of_a_noncentred_model_with_much_data():
    problem = simulated_groups(noncentred, 20, 4000)
    result = bo.evidence(problem.model, problem.data)
    assert_right(result, problem.log_z)
    means = np.bincount(problem.data["group"], problem.data["y"]) / 200
    np.testing.assert_allclose(result.draws["theta"].mean(axis=(0, 1)), means, atol=0.04)


def test_the_gpu_command_on_the_cpu(capsys, monkeypatch):
    gpu.main(["--device", "cpu", "--shrink", "1e7", "--only", "surface|rows|sets"])
    assert len(capsys.readouterr().out.splitlines()) == 2 + 5

    def differs(device, seed):
        return np.array([0.0, 0.01 * seed]), np.array([1e-3, 1e-3])

    monkeypatch.setattr(gpu, "cases", lambda shrink: {"differs": differs})
    with pytest.raises(SystemExit, match="devices differ"):
        gpu.main(["--device", "cpu"])


def test_a_hierarchy_over_a_hundredfold_range(compiled):
    data, scales = eight_schools(centred).data, np.geomspace(0.5, 50, 9)
    truth = [[hierarchy_log_z(**data, mean_scale=m, scale=s) for s in scales] for m in scales]
    over, told = {"mean_scale": scales, "scale": scales}, []
    first = bo.sweep({"m": centred}, data, over, progress=told.append)
    assert not any("on its own" in text for text in told)
    compiled.clear()
    others = [bo.sweep({"m": centred}, data, over, seed=seed) for seed in range(4)]
    assert not compiled
    assert np.array_equal(others[0]["log_z"], first["log_z"])
    assert np.mean([assert_covers(surface, truth) for surface in others]) > 0.87


def test_a_hierarchy_with_strong_data_is_stacked():
    study = many.studies(20)["20 groups, 22"]
    found = study.together()
    assert np.mean(found.method == "stacked") > 0.6
    truths = [study.truth(y=y, **study.shared) for y in study.ys]
    assert (np.abs(found.log_z - truths) < 4 * found.se).all()


def test_cauchy_tails_have_unit_mass():
    def model():
        sample("x", dist.Cauchy(0, 1).expand([4]))

    for seed in range(8):
        assert_right(bo.evidence(model, seed=seed), 0.0)
