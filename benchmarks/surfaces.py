"""50 x 50 surfaces beside their true values, and beside one `evidence` call a cell.

Usage: python run.py benchmarks/surfaces.py [STRIDE [CASE ...]]
The truth is worked out at every STRIDE-th value of each axis (default 7), and cached under runs/.
If BAYESODDS_REFERENCE names a suite of models with known evidence, its cases run too.
"""

import os
import runpy
import sys
import time
from collections.abc import Callable, Iterator
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import numpyro.distributions as dist
from jax import Array
from numpyro import sample
from problems import centred, eight_schools, hierarchy_log_z
from scipy import special, stats

import bayesodds as bo

SEEDS, TIMED_CELLS = 5, 12
Case = tuple[str, Callable[..., None], dict[str, Any], dict[str, Any], Callable[..., float]]
RANGES = {
    "schools_centred": {"mu_scale": (0.5, 50), "tau_scale": (0.5, 50)},
    "schools_noncentred": {"mu_scale": (0.5, 50), "tau_scale": (0.5, 50)},
    "groups_100": {"mu_scale": (0.2, 20), "tau_scale": (0.1, 10)},
    "beta_binomial": {"kappa_shape": (0.01, 1), "kappa_rate": (0.001, 0.1)},
    "counts_negbin": {"mean_scale": (0.1, 10), "size_rate": (0.01, 1)},
    "noise_normal": {"mu_scale": (1, 100), "sigma_scale": (1, 100)},
    "noise_student": {"mu_scale": (1, 100), "sigma_scale": (1, 100)},
    "discrete_latent": {"a": (0.2, 20), "b": (0.2, 20)},
}


def _regressions() -> Iterator[Case]:
    """200 rows of 50 predictors that correlate at 0.8. The noise is given, or has a prior."""
    rng = np.random.default_rng(0)
    x = 0.8**0.5 * rng.normal(size=(200, 1)) + 0.2**0.5 * rng.normal(size=(200, 50))
    y = x @ rng.normal(0, 0.3, 50) + rng.normal(size=200)
    (variances, axes), logs = np.linalg.eigh(x @ x.T), np.linspace(-3, 3, 601)

    def given(x: Array, y: Array, scale: float = 1.0, noise: Any = 1.0) -> None:
        sample("y", dist.Normal(x @ sample("b", dist.Normal(0, scale).expand([50])), noise), obs=y)

    def unknown(x: Array, y: Array, scale: float = 1.0, noise: float = 1.0) -> None:
        given(x, y, scale, sample("sigma", dist.HalfNormal(noise)))

    def given_log_z(scale: float, noise: Any) -> Any:
        spread = np.sqrt(scale**2 * variances.clip(0) + np.square(noise)[..., None])
        return stats.norm.logpdf(y @ axes, 0, spread).sum(axis=-1)

    def unknown_log_z(scale: float, noise: float) -> Any:
        priors = stats.halfnorm.logpdf(np.exp(logs), 0, noise) + logs
        return special.logsumexp(given_log_z(scale, np.exp(logs)) + priors) + np.log(0.01)

    ranges = {"scale": (0.1, 10), "noise": (0.3, 30)}
    yield "50 predictors, given noise", given, {"x": x, "y": y}, ranges, given_log_z
    yield "50 predictors, unknown noise", unknown, {"x": x, "y": y}, ranges, unknown_log_z


def cases() -> Iterator[Case]:
    schools = eight_schools(centred)
    ranges = {"mean_scale": (0.5, 50), "scale": (0.5, 50)}
    yield (
        "eight schools",
        schools.model,
        schools.data,
        ranges,
        partial(hierarchy_log_z, **schools.data),
    )
    yield from _regressions()
    if "BAYESODDS_REFERENCE" in os.environ:
        folder = Path(os.environ["BAYESODDS_REFERENCE"])
        suite = runpy.run_path(str(folder / "cases.py"))["CASES"]
        truth = runpy.run_path(str(folder / "truth.py"))["log_z"]
        for name, ranges in RANGES.items():
            yield name, suite[name].model, suite[name].data, ranges, partial(truth, name)


def true_surface(name: str, over: dict[str, Any], log_z: Callable[..., float], stride: int) -> Any:
    """A cell is NaN where the oracle doubts its own quadrature."""
    path = Path("runs", f"truth-{name}-{stride}.npy")
    if not path.exists():
        values = []
        for cell in product(*(axis[::stride] for axis in over.values())):
            try:
                values.append(log_z(**dict(zip(over, cell, strict=True))))
            except ArithmeticError:
                values.append(np.nan)
        path.parent.mkdir(exist_ok=True)
        np.save(path, np.reshape(values, [len(axis[::stride]) for axis in over.values()]))
    return np.load(path)


def timed(function: Callable[[], Any]) -> tuple[Any, float]:
    started = time.perf_counter()
    return function(), time.perf_counter() - started


def main(stride: int, chosen: list[str]) -> None:
    print("| case | certified | worst error | covered | first s | later s | `evidence` s | ratio |")
    print("|---" * 8 + "|")
    for name, model, data, ranges, log_z in cases():
        if chosen and name not in chosen:
            continue
        over = {axis: np.geomspace(*ends, 50) for axis, ends in ranges.items()}
        truth = true_surface(name, over, log_z, stride)
        surfaces, seconds = zip(
            *(timed(partial(bo.sweep, {name: model}, data, over, seed=s)) for s in range(SEEDS)),
            strict=True,
        )
        found, errors = (
            np.concatenate([s[key].values[:, ::stride, ::stride] for s in surfaces])
            for key in ("log_z", "se")
        )
        misses, errors = (part[:, np.isfinite(truth)] for part in (np.abs(found - truth), errors))
        rng = np.random.default_rng(0)
        cells = [{axis: rng.choice(v) for axis, v in over.items()} for _ in range(TIMED_CELLS)]
        each = np.median([timed(partial(bo.evidence, partial(model, **c), data))[1] for c in cells])
        later = np.median(seconds[1:])
        certified = np.mean([surface["reliable"].values for surface in surfaces])
        print(
            f"| {name} | {certified:.1%} | {misses.max():.4f} "
            f"| {(misses <= 1.96 * errors + 1e-5).mean():.1%} | {seconds[0]:.1f} | {later:.2f} "
            f"| {each:.3f} | {2500 * each / later:.0f} |",
            flush=True,
        )


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 7, sys.argv[2:])
