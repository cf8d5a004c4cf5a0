"""An outside suite of models with known evidence, if BAYESODDS_REFERENCE names its folder."""

import os
import runpy
from pathlib import Path

import jax
import pytest
from helpers import assert_right

import bayesodds as bo


def load_cases():
    if "BAYESODDS_REFERENCE" not in os.environ:
        return {}
    cases = runpy.run_path(str(Path(os.environ["BAYESODDS_REFERENCE"], "cases.py")))["CASES"]
    jax.config.update("jax_enable_x64", False)  # the file turns it on, and users may not
    return cases


CASES = load_cases()


@pytest.mark.parametrize("name", list(CASES))
def test_defaults_find_the_truth(name):
    case = CASES[name]
    assert_right(bo.evidence(case.model, case.data), case.log_z, truth_error=case.truth_se + 1e-8)
