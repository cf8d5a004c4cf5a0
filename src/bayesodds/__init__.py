"""Marginal likelihoods and Bayes factors for NumPyro models, with error bars that hold."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from bayesodds.errors import (
    BayesOddsError,
    InputError,
    ModelError,
    NotApplicableError,
    UnreliableError,
)
from bayesodds.numerics import turns as _turns  # noqa: F401  # it must hear of any later fork

if TYPE_CHECKING:
    from bayesodds import families
    from bayesodds.comparison.api import compare
    from bayesodds.comparison.factor import BayesFactor, BayesFactors
    from bayesodds.comparison.predictive_density import PredictiveDensity
    from bayesodds.comparison.product_space.index_chain import IndexChain
    from bayesodds.comparison.result import Comparison
    from bayesodds.comparison.summary import Averaged, Summary
    from bayesodds.estimators.api import evidence
    from bayesodds.estimators.many import Evidences, evidences
    from bayesodds.estimators.result import Evidence
    from bayesodds.estimators.saving import load_evidence, save_evidence
    from bayesodds.frontends.foreign import from_pymc
    from bayesodds.frontends.functions.likelihood import from_likelihood
    from bayesodds.frontends.functions.sampled import from_draws
    from bayesodds.io.runs.loading import load_run
    from bayesodds.io.runs.run import Run
    from bayesodds.planning.api import calibration, design
    from bayesodds.report import plots
    from bayesodds.report.plan_folder import save_plan
    from bayesodds.report.run_folder import save_run
    from bayesodds.sensitivity.api import random_splits, sequential, sweep
    from bayesodds.sensitivity.bounds import bounds
    from bayesodds.sensitivity.curve import robustness
    from bayesodds.sensitivity.robustness import Bounds
    from bayesodds.standard.ab_test import ab_test
    from bayesodds.standard.anova import anova
    from bayesodds.standard.contingency import contingency
    from bayesodds.standard.correlation import correlation
    from bayesodds.standard.meta_analysis import meta_analysis, meta_ttest
    from bayesodds.standard.multinomial import multinomial
    from bayesodds.standard.pairwise import pairwise
    from bayesodds.standard.ranks import rank_sum, signed_rank
    from bayesodds.standard.regression import regression
    from bayesodds.standard.ttest import ttest

__version__ = "0.2.0"
__all__ = [
    "Averaged",
    "BayesFactor",
    "BayesFactors",
    "BayesOddsError",
    "Bounds",
    "Comparison",
    "Evidence",
    "Evidences",
    "IndexChain",
    "InputError",
    "ModelError",
    "NotApplicableError",
    "PredictiveDensity",
    "Run",
    "Summary",
    "UnreliableError",
    "ab_test",
    "anova",
    "bounds",
    "calibration",
    "compare",
    "contingency",
    "correlation",
    "design",
    "evidence",
    "evidences",
    "families",
    "from_draws",
    "from_likelihood",
    "from_pymc",
    "load_evidence",
    "load_run",
    "meta_analysis",
    "meta_ttest",
    "multinomial",
    "pairwise",
    "plots",
    "random_splits",
    "rank_sum",
    "regression",
    "robustness",
    "save_evidence",
    "save_plan",
    "save_run",
    "sequential",
    "signed_rank",
    "sweep",
    "ttest",
]

# Loaded on first use, so that the command line can answer --help without importing JAX.
_HOMES = {
    "Averaged": "comparison.summary",
    "BayesFactor": "comparison.factor",
    "BayesFactors": "comparison.factor",
    "Bounds": "sensitivity.robustness",
    "Comparison": "comparison.result",
    "Evidence": "estimators.result",
    "Evidences": "estimators.many",
    "IndexChain": "comparison.product_space.index_chain",
    "PredictiveDensity": "comparison.predictive_density",
    "Run": "io.runs.run",
    "Summary": "comparison.summary",
    "bounds": "sensitivity.bounds",
    "calibration": "planning.api",
    "compare": "comparison.api",
    "design": "planning.api",
    "evidence": "estimators.api",
    "evidences": "estimators.many",
    "from_pymc": "frontends.foreign",
    "from_likelihood": "frontends.functions.likelihood",
    "from_draws": "frontends.functions.sampled",
    "save_evidence": "estimators.saving",
    "load_evidence": "estimators.saving",
    "load_run": "io.runs.loading",
    "random_splits": "sensitivity.api",
    "robustness": "sensitivity.curve",
    "save_plan": "report.plan_folder",
    "save_run": "report.run_folder",
    "sequential": "sensitivity.api",
    "sweep": "sensitivity.api",
    "ab_test": "standard.ab_test",
    "anova": "standard.anova",
    "contingency": "standard.contingency",
    "correlation": "standard.correlation",
    "meta_analysis": "standard.meta_analysis",
    "meta_ttest": "standard.meta_analysis",
    "multinomial": "standard.multinomial",
    "pairwise": "standard.pairwise",
    "rank_sum": "standard.ranks",
    "signed_rank": "standard.ranks",
    "regression": "standard.regression",
    "ttest": "standard.ttest",
}
_MODULES = {"families": "families", "plots": "report.plots"}


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return import_module(f"bayesodds.{_MODULES[name]}")
    if name in _HOMES:
        return getattr(import_module(f"bayesodds.{_HOMES[name]}"), name)
    raise AttributeError(f"module 'bayesodds' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
