"""Take in a test's numbers, and describe them."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy import special

from bayesodds.comparison.table import Table
from bayesodds.errors import InputError
from bayesodds.numerics.weights import Floats

MAX_COUNT = 1e12
_LEAST_SPREAD = 1e-13  # of a sample, as a share of its largest value


def as_numbers(name: str, given: Any) -> Floats:
    """Return floats of any shape, with NaN for what is missing or masked."""
    if isinstance(given, np.ma.MaskedArray):
        given = np.where(np.ma.getmaskarray(given), np.nan, given.data.astype(object))
    try:
        values = np.asarray(given)
    except ValueError:
        raise InputError(f"{name} has rows of different lengths.") from None
    if values.dtype.kind not in "biuf":
        from numbers import Number

        import pandas as pd

        absent = pd.isna(values)
        for odd in np.ravel(values)[~np.ravel(absent)]:
            if not isinstance(odd, Number | np.bool_) or isinstance(odd, complex):
                raise InputError(f"{name} must hold numbers, but it has {str(odd)[:40]!r}.")
        values = np.where(absent, np.nan, values.astype(object))
    values = values.astype(float)
    if np.isinf(values).any():
        raise InputError(f"{name} has an infinite value.")
    return values


def as_sample(name: str, given: Any) -> Floats:
    values = as_numbers(name, given)
    if values.ndim != 1:
        raise InputError(f"{name} must be one list of numbers, not of shape {values.shape}.")
    return values


def as_counts(name: str, given: Any, least: float = 0) -> Floats:
    values = as_numbers(name, given)
    for odd in values[~((values >= least) & (values <= MAX_COUNT) & (values % 1 == 0))]:
        raise InputError(
            f"{name} must hold whole numbers from {least:g} to {MAX_COUNT:g}, but it has {odd:g}."
        )
    return values


def complete(columns: Mapping[str, Any]) -> tuple[list[Floats], list[str]]:
    """Return samples of one length without the rows in which any is missing, and a note of it."""
    samples = [as_sample(name, given) for name, given in columns.items()]
    if len({len(sample) for sample in samples}) > 1:
        lengths = " and ".join(f"{len(sample):,}" for sample in samples)
        raise InputError(f"{' and '.join(columns)} must be equally long, not {lengths}.")
    kept = ~np.isnan(np.array(samples)).any(axis=0)
    return [sample[kept] for sample in samples], dropped(kept, " and ".join(columns))


def dropped(kept: Any, source: str) -> list[str]:
    lost = len(kept) - int(kept.sum())
    return [f"Dropped {lost:,} of {len(kept):,} rows of {source} for missing values."] * bool(lost)


def difference(x: Floats, y: Any) -> Floats:
    """Subtract, and round off what is only float64's noise, so that equal differences tie."""
    largest = max(np.abs(x).max(initial=0), np.abs(y).max(initial=0))
    unit = 10.0 ** (math.ceil(math.log10(max(largest, 1e-280))) - 14)
    return np.round((x - y) / unit) * unit


def length(values: Floats) -> float:
    """Return the root of the sum of squares, whatever the units."""
    unit = np.abs(values).max(initial=0)
    return float(unit * np.linalg.norm(values / unit)) if unit else 0.0


def triangular_root(matrices: Floats) -> Floats:
    """Return R with R'R as the cross products of the columns."""
    root: Any = np.linalg.qr(matrices, mode="r")
    return root


def check_varies(name: str, values: Floats, deviations: Floats) -> None:
    if not np.abs(deviations).max(initial=0) > _LEAST_SPREAD * np.abs(values).max(initial=0):
        raise InputError(f"{name} is constant, so no effect can be set against its spread.")


def log_z_of_noise(df: float, size: float) -> float:
    """Return log Z of `df` values from N(0, sigma) whose `length` is `size`, under 1 / sigma."""
    return special.gammaln(df / 2) - math.log(2) - df * (math.log(size) + math.log(math.pi) / 2)


def log_z_of_a_mean(values: Floats) -> float:
    """Return log Z of a normal sample under a flat mean and the prior 1 / sigma."""
    count = len(values)
    return log_z_of_noise(count - 1, length(values - values.mean())) - math.log(count) / 2


def described(samples: Mapping[str, Floats], heading: str = "sample") -> Table:
    def row(name: str, values: Floats) -> tuple[str, ...]:
        count, mean = len(values), values.mean()
        sd = f"{length(values - mean) / math.sqrt(count - 1):.4g}" if count > 1 else ""
        # Enough digits to tell means apart, however far they lie from 0.
        digits = (
            4 + max(int(math.log10(abs(mean) / (float(sd or 0) or abs(mean)))), 0) if mean else 4
        )
        return name, f"{count:,}", f"{mean:z.{digits}g}", sd, f"{np.median(values):z.{digits}g}"

    return Table((heading, "n", "mean", "sd", "median"), [row(*p) for p in samples.items()], [])


def statistics(**values: Any) -> Table:
    return Table(tuple(values), [tuple(f"{value:.12g}" for value in values.values())], [])
