"""Check posterior model probabilities against the models that truly made the data.

If the model is drawn from its prior and the data from the model, then given the data the true
model is a draw from the posterior probabilities. So the test sets the true labels among labels
that are drawn from those probabilities (Bröcker and Smith, 2007). That holds too among the data
sets that were not refused, as a refusal depends on the data alone.
"""

from collections.abc import Hashable
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import special

from bayesodds.errors import InputError, UnreliableError
from bayesodds.numerics.weights import Floats
from bayesodds.planning.blocks import Job, Simulation
from bayesodds.planning.design import labelled, share_se
from bayesodds.planning.rules import UNDECIDED
from bayesodds.planning.study import Study

if TYPE_CHECKING:
    from xarray import Dataset

LEVEL = 0.001  # the chance that right models fail
LEAST_RUNS, MAX_RUNS = 50, 100_000
_RESAMPLES, _BINS = 9_999, 10
_AT_ONCE = 2**20  # labels


def _log_z(study: Study, truth: Hashable, n: int, count: int, rng: Any) -> Floats:
    data = study.paths(truth, np.array([n]), count, rng)(0, np.arange(count))
    return study.evidences(data, n, rng)[0]


def _p_value(log_chances: Floats, labels: np.ndarray, rng: np.random.Generator) -> float:
    """Use two statistics, and allow for that by doubling the smaller p value.

    The range of the cumulative errors (Kuiper's statistic) sees a bias anywhere on the curve. The
    log score sees the rare data set that is confidently wrong.
    """
    chances, rows = np.exp(log_chances), np.arange(len(labels))
    edges, orders = chances.cumsum(axis=1)[:, :-1], chances.argsort(axis=0, kind="stable")
    expected = special.xlogy(chances, chances).sum()

    def statistics(drawn: np.ndarray) -> Floats:
        # With two models, the errors of one mirror those of the other.
        ranges = [
            np.ptp(((drawn[:, order] == k) - chances[order, k]).cumsum(axis=1), axis=1)
            for k, order in enumerate(orders.T[: 1 if len(orders.T) == 2 else None])
        ]
        return np.stack(
            [np.max(ranges, axis=0), np.abs(log_chances[rows, drawn].sum(1) - expected)]
        )

    seen, as_large = statistics(labels[None]), np.ones(2)
    for start in range(0, _RESAMPLES, step := max(_AT_ONCE // chances.size, 1)):
        levels = rng.random((min(step, _RESAMPLES - start), len(labels), 1))
        as_large += (statistics((levels > edges).sum(axis=2)) >= seen - 1e-9).sum(axis=1)
    return min(2 * as_large.min() / (_RESAMPLES + 1), 1.0)


@np.errstate(invalid="ignore", divide="ignore")
def _reliability(chances: Floats, labels: np.ndarray) -> dict[str, Any]:
    """`frequency_se` is the spread about `predicted` that calibrated probabilities would show."""
    sums = np.zeros((4, chances.shape[1], _BINS))
    for k, own in enumerate(chances.T):
        bins = np.minimum(own * _BINS, _BINS - 1).astype(int)
        parts = None, own, labels == k, own * (1 - own)
        sums[:, k] = [np.bincount(bins, weights, _BINS) for weights in parts]
    count, predicted, hits, variance = sums
    found = {
        "count": count.astype(int),
        "predicted": predicted / count,
        "frequency": hits / count,
        "frequency_se": np.sqrt(variance) / count,
    }
    bins = (np.arange(_BINS) + 0.5) / _BINS
    return {name: (("model", "bin"), values) for name, values in found.items()} | {"bin": bins}


@np.errstate(invalid="ignore", divide="ignore")
def _recovery(log_z: Floats, labels: np.ndarray, refused: np.ndarray) -> dict[str, Any]:
    """Models that tie for the largest evidence share the data set."""
    best = (log_z >= log_z.max(axis=1, keepdims=True) - 1e-10) & ~refused[:, None]
    chosen = np.column_stack([best / best.sum(axis=1, keepdims=True).clip(1), refused])
    made = np.eye(log_z.shape[1])[labels]
    counts = made.sum(axis=0)
    shares = made.T @ chosen / counts[:, None]
    return {
        "recovery": (("truth", "chosen"), shares),
        "recovery_se": (("truth", "chosen"), share_se(shares, counts[:, None])),
        "simulated": ("truth", counts.astype(int)),
    }


def calibrate(study: Study, n: int, prior: Floats, runs: int, how: Simulation) -> Dataset:
    if len(study.truths) < len(study.names) or not prior.all():
        raise InputError(
            "Calibration draws data from every model, so each needs a prior probability above 0 "
            "and a truth of its own."
        )
    rng = np.random.default_rng(how.seed)
    # In random order, so that tied probabilities are not sorted by their labels.
    labels = rng.choice(len(prior), runs, p=prior)
    counts = np.bincount(labels, minlength=len(prior)).tolist()
    jobs = [
        Job(partial(_log_z, study, truth, n), count, (k, n))
        for k, (truth, count) in enumerate(zip(study.names, counts, strict=True))
    ]
    log_z = np.empty((runs, len(prior)))
    found = how.run(
        jobs, study.block, len(prior), lambda: ("calibration", study.fingerprint(np.array([n])))
    )
    log_z[labels.argsort(kind="stable")] = np.concatenate(found)
    refused = ~np.isfinite(log_z.max(axis=1))
    if runs - refused.sum() < LEAST_RUNS:
        raise UnreliableError(
            f"{refused.sum():,} of the {runs:,} data sets were refused, which leaves too few."
        )
    log_chances = np.full(log_z.shape, np.nan)
    log_chances[~refused] = special.log_softmax(log_z[~refused] + np.log(prior), axis=1)
    p_value = _p_value(log_chances[~refused], labels[~refused], rng)
    names = np.array([*map(str, study.names)])
    variables = {
        "passed": p_value > LEVEL,
        "p_value": p_value,
        "refused": refused.sum(),
        "prior": ("model", prior),
        "probability": (("run", "model"), np.exp(log_chances)),
        "true_model": ("run", names[labels]),
        "chosen": [*names.tolist(), UNDECIDED[-1]],
        **_reliability(np.exp(log_chances[~refused]), labels[~refused]),
        **_recovery(log_z, labels, refused),
    }
    return labelled(study, variables, kind="calibration", n=n, runs=runs, seed=how.seed)
