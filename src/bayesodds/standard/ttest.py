"""t tests (Rouder and others, 2009), with informed priors (Gronau, Ly and Wagenmakers, 2020)."""

import math
from abc import abstractmethod
from dataclasses import dataclass, replace
from typing import Any

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from scipy import special

from bayesodds.comparison.factor import BayesFactors
from bayesodds.comparison.result import Comparison
from bayesodds.errors import InputError
from bayesodds.numerics.adaptive import Integral
from bayesodds.numerics.weights import Floats
from bayesodds.standard import noncentral, sites
from bayesodds.standard.effect import (
    ALTERNATIVE,
    NULL,
    SIDES,
    Likelihood,
    Prior,
    Region,
    StudentEffect,
    against_null,
    read_prior,
    regions,
)
from bayesodds.standard.samples import (
    as_counts,
    as_numbers,
    check_varies,
    length,
    log_z_of_a_mean,
    log_z_of_noise,
    statistics,
)
from bayesodds.standard.two_samples import checked_rows, groups_of, read_samples
from bayesodds.standard.welch import Welch
from bayesodds.standard.zellner_siow import zellner_siow

_MOST_T = 1e15
# Within these, SciPy's Student distribution function neither underflows nor loses digits.
_MOST_SIDED_T, _MOST_SIDED_DF = 25.0, 1e6


def checked_statistics(data: dict[str, Any], names: tuple[str, ...]) -> dict[str, Floats]:
    """Return t, n and any n2 as arrays that broadcast."""
    for name in (name for name in names if data.get(name) is None):
        raise InputError(f"A test from t statistics needs {name!r} too.")
    found = {"t": as_numbers("t", data["t"])} | {n: as_counts(n, data[n], 1) for n in names[1:]}
    try:
        np.broadcast(*found.values())
    except ValueError:
        raise InputError(
            "Give one n for all t, or one for each. For two samples give a tuple, n=(n1, n2)."
        ) from None
    for odd in found["t"][~(np.abs(found["t"]) <= _MOST_T)]:
        raise InputError(f"t must be a number of size up to {_MOST_T:g}, not {odd:g}.")
    if np.any(sizes_of(found)[0] < 1):
        raise InputError("A t test needs n of 2 or more, or 3 in two samples together.")
    return found


def sizes_of(data: dict[str, Any]) -> tuple[Any, Any]:
    """Return the degrees of freedom and the effective size."""
    n, n2 = data["n"], data.get("n2")
    return (n - 1, n) if n2 is None else (n + n2 - 2, n * n2 / (n + n2))


def sizes_by_name(n: Any, t: Any) -> dict[str, Any]:
    """A tuple is of two samples. So is any pair beside a single t."""
    pair = isinstance(n, tuple) or (np.ndim(t) == 0 and np.shape(n) == (2,))
    if pair and len(n) != 2:
        raise InputError("As a tuple, n is (n1, n2). For one n to each t, give a list.")
    return dict(zip(("n", "n2"), n, strict=True)) if pair else {"n": n}


def observe_t(t: Any, df: Any, shift: Any) -> None:
    """A t statistic is normal, given the ratio of the sample variance to the true one."""
    spread = numpyro.sample("variance_ratio", dist.Gamma(df / 2, df / 2)) ** -0.5
    numpyro.sample("t", dist.Normal(shift * spread, spread), obs=t)


def _likelihood(t: float, df: float, size: float, log_z: float) -> Likelihood:
    return Likelihood(
        log_z,
        lambda delta: noncentral.log_density_ratio(t, df, delta * math.sqrt(size)),
        [noncentral.landmark(t, df, size)],
    )


@dataclass(frozen=True)
class _FromT(StudentEffect):
    samples: int = 1

    @abstractmethod
    def statistic(self, data: dict[str, Any]) -> tuple[float, float, float, float]:
        """Return t, its degrees of freedom, the effective size and the null's log Z."""

    def likelihood(self, data: dict[str, Any]) -> Likelihood:
        return _likelihood(*self.statistic(data))

    def log_factors(self, t: Any, df: Any, size: Any) -> Integral:
        """Return the log factors against an effect of 0. A centred Cauchy has a quicker form."""
        shape = np.broadcast(t, df, size).shape
        t, df, size = (np.broadcast_to(v, shape).ravel() for v in (t, df, size))
        found, quick = np.zeros((2, len(t))), np.zeros(len(t), bool)
        side = {SIDES["greater"]: 1, SIDES["less"]: -1, SIDES["two-sided"]: 0}.get(self.region)
        if side is not None and (self.location, self.df) == (0, 1):
            quick = ((np.abs(t) <= _MOST_SIDED_T) & (df <= _MOST_SIDED_DF)) | (side == 0)
            x, nu = t[quick], df[quick]

            def log_side(k: Floats, rows: np.ndarray) -> Floats:
                ratio = k * (nu[rows] + 1) / (nu[rows] * (1 + k) + x[rows] ** 2)
                return np.log(2 * special.stdtr(nu[rows] + 1, side * x[rows] * np.sqrt(ratio)))

            spread = size[quick] * self.scale**2
            found[:, quick] = zellner_siow(
                x * x / nu, nu + 1, 1, spread, log_side if side else None
            )
        for k in np.flatnonzero(~quick) if self.region else ():
            found[:, k] = super().log_factor(_likelihood(t[k], df[k], size[k], 0.0), {})
        return Integral(*found.reshape(2, *shape))

    def log_factor(self, likelihood: Likelihood, data: dict[str, Any]) -> Integral:
        return self.log_factors(*self.statistic(data)[:3])


@dataclass(frozen=True)
class TTest(_FromT):
    """y ~ N(sigma delta, sigma). With two samples, their means are mu +- sigma delta / 2."""

    has_improper_prior = True

    @property
    def data_names(self) -> tuple[str, ...]:  # type: ignore[override]
        return ("y", "first")[: self.samples]

    row_names = data_names

    def program(self, y: Any, first: Any = None, **prior: Any) -> None:
        sigma, delta = sites.jeffreys("sigma"), self.sample_effect(**prior)
        mean = sigma * delta if first is None else sites.flat("mu") + sigma * delta * (first - 0.5)
        numpyro.sample("y", dist.Normal(mean, sigma), obs=y)

    def check_data(self, data: dict[str, Any]) -> dict[str, Any]:
        rows = checked_rows(data, self.data_names)
        if len(rows["y"]) <= self.samples:
            raise InputError(f"This t test needs {self.samples + 1} or more values.")
        name = "Each sample" if self.samples == 2 else "The sample, or the pairs' difference,"
        check_varies(name, rows["y"], np.concatenate([g - g.mean() for g in groups_of(rows)]))
        return rows

    def statistic(self, data: dict[str, Any]) -> tuple[float, float, float, float]:
        y = data["y"]
        if self.samples == 1:
            groups, gap, log_z = [y], y.mean(), log_z_of_noise(len(y), length(y))
        else:
            groups = groups_of(data | {"y": y - y.mean()})
            gap, log_z = groups[0].mean() - groups[1].mean(), log_z_of_a_mean(y)
        df, size = sizes_of(dict(zip(("n", "n2"), map(len, groups), strict=False)))
        spread = length(np.concatenate([group - group.mean() for group in groups]))
        return gap / spread * math.sqrt(df * size), df, size, log_z


@dataclass(frozen=True)
class TStatistic(_FromT):
    """t has the noncentral t distribution that the effect delta gives it."""

    @property
    def data_names(self) -> tuple[str, ...]:  # type: ignore[override]
        return ("t", "n", "n2")[: self.samples + 1]

    def program(self, t: Any, n: Any, n2: Any = None, **prior: Any) -> None:
        df, size = sizes_of({"n": n, "n2": n2})
        observe_t(t, df, self.sample_effect(**prior) * jnp.sqrt(size))

    def check_data(self, data: dict[str, Any]) -> dict[str, Any]:
        found = checked_statistics(data, self.data_names)
        if any(value.ndim for value in found.values()):
            raise InputError("This model takes one t statistic.")
        return {name: float(value) for name, value in found.items()}

    def statistic(self, data: dict[str, Any]) -> tuple[float, float, float, float]:
        df, size = sizes_of(data)
        return data["t"], df, size, float(noncentral.log_student(data["t"], df))


def _many(model: TStatistic, null: Region, data: dict[str, Floats]) -> BayesFactors:
    both = (model, replace(model, region=null))
    top, bottom = (one.log_factors(data["t"], *sizes_of(data)) for one in both)
    return BayesFactors(ALTERNATIVE, NULL, top.log - bottom.log, top.se + bottom.se)


def ttest(
    x: Any = None,
    y: Any = None,
    paired: bool = False,
    alternative: str | tuple[float, float] = "two-sided",
    prior: Any = None,
    *,
    t: Any = None,
    n: Any = None,
    interval: tuple[float, float] | None = None,
    mu: float = 0.0,
    equal_var: bool = True,
) -> Any:
    """Test the standardised effect delta of x, or of x minus y. Return a `Comparison`.

    Args:
        alternative: "two-sided", "greater" or "less", or the (low, high) of delta.
        prior: NumPyro's Cauchy, StudentT or Normal, or a Cauchy's scale. Cauchy(0, 0.7071) if none.
        t: A t statistic in place of the data. For an array, the result is `BayesFactors`.
        n: Its sample size, or a tuple of two.
        interval: The null is that delta lies in it, and the alternative that it lies outside.
        mu: The mean, or the difference of the means, under the null.
        equal_var: If false, each of two samples has its own variance.

    Examples:
        >>> import bayesodds as bo
        >>> bo.ttest(t=3.1, n=30).bayes_factor("alternative", "null")
        BF(alternative : null) = 9.307, log 2.230761: substantial evidence for alternative
    """
    where, null = regions(alternative, interval)
    shape = read_prior(prior, Prior())
    if (x is None) == (t is None) or (n is None) != (t is None):
        raise InputError("Give either the data x and perhaps y, or both t and n.")
    if not equal_var and (y is None or paired):
        raise InputError("Unequal variances need the data of two independent samples.")
    if t is None:
        read = read_samples(x, y, paired, mu)
        model = TTest(where, *shape, len(read.data)) if equal_var else Welch(where, *shape)
        title = f"{read.kind} t test" + ", with unequal variances" * (not equal_var)
        spread = "standard deviations" if equal_var else "units of the root of the mean variance"
        about = {"title": title, "descriptives": read.descriptives, "notes": read.notes}
        return against_null(
            model, null, read.data, f"the mean of {read.contrast} in {spread}", **about
        )
    sizes = sizes_by_name(n, t)
    if y is not None or mu != 0 or (paired and len(sizes) == 2):
        raise InputError("With t, give no y or mu. A paired test has one n, the number of pairs.")
    summary = TStatistic(where, *shape, len(sizes))
    data = checked_statistics({"t": t} | sizes, summary.data_names)
    if any(value.ndim for value in data.values()):
        return _many(summary, null, data)
    title = f"{'Two-sample' if len(sizes) == 2 else 'Paired' if paired else 'One-sample'} t test"
    found: Comparison = against_null(
        summary, null, data, "the standardised effect", title=title, descriptives=statistics(**data)
    )
    return found
