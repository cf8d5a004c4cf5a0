"""The two-sample t test with unequal variances.

Given the share of the variance that the first sample has, it is a weighted t test. So the
likelihood of the effect is one more short integral.
"""

import math
from dataclasses import dataclass
from typing import Any

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from scipy import special

from bayesodds.errors import InputError
from bayesodds.numerics.adaptive import between
from bayesodds.numerics.weights import Floats
from bayesodds.standard import noncentral, sites
from bayesodds.standard.effect import Likelihood, StudentEffect
from bayesodds.standard.samples import check_varies, length, log_z_of_noise
from bayesodds.standard.two_samples import checked_rows, groups_of


@dataclass(frozen=True)
class Welch(StudentEffect):
    """The variances are 2 sigma^2 times a uniform share and its rest. The rest is as in `TTest`."""

    data_names = row_names = ("y", "first")
    has_improper_prior = True

    def program(self, y: Any, first: Any, **prior: Any) -> None:
        sigma, delta = sites.jeffreys("sigma"), self.sample_effect(**prior)
        share = numpyro.sample("variance_share", dist.Uniform(0, 1))
        mean = sites.flat("mu") + sigma * delta * (first - 0.5)
        spread = sigma * jnp.sqrt(2 * jnp.where(first == 1, share, 1 - share))
        numpyro.sample("y", dist.Normal(mean, spread), obs=y)

    def check_data(self, data: dict[str, Any]) -> dict[str, Any]:
        rows = checked_rows(data, self.data_names)
        for name, group in zip(("first", "second"), groups_of(rows), strict=True):
            if len(group) < 2:
                raise InputError("With unequal variances, each sample needs 2 or more values.")
            check_varies(f"The {name} sample", group, group - group.mean())
        return rows

    def likelihood(self, data: dict[str, Any]) -> Likelihood:
        unit = length(centred := data["y"] - data["y"].mean())
        groups = groups_of(data | {"y": centred / unit})
        (n1, n2), gap = map(len, groups), groups[0].mean() - groups[1].mean()
        ss1, ss2 = (length(group - group.mean()) ** 2 for group in groups)
        df = n1 + n2 - 2

        def log_joint(logit: Floats, delta: Floats) -> Floats:
            v1, v2 = 2 * special.expit(logit), 2 * special.expit(-logit)
            size, within = 1 / (v1 / n1 + v2 / n2), ss1 / v1 + ss2 / v2
            logs = (2 - n1) * np.log(v1) + (2 - n2) * np.log(v2) - np.log(n1 / v1 + n2 / v2)
            logs -= (df + 1) * np.log(within + gap**2 * size)
            t = gap * np.sqrt(size * df / within)
            return logs / 2 + noncentral.log_density_ratio(t, df, delta * np.sqrt(size))

        # The gap may be laid to the spread of either sample, or of neither: a peak for each.
        firsts, seconds = (ss1 / n1, ss1 / n1 + gap**2), (ss2 / n2, ss2 / n2 + gap**2)
        peaks = np.log([firsts[0] / seconds[1], firsts[0] / seconds[0], firsts[1] / seconds[0]])
        breaks = np.array([peaks[0] - 40, peaks[0] - 3, *peaks, peaks[2] + 3, peaks[2] + 40])

        def log_z_at(delta: Floats) -> Floats:
            each = np.ravel(delta)
            found = between(lambda x, k: log_joint(x, each[k]), np.tile(breaks, (len(each), 1)))
            return found.log.reshape(np.shape(delta))

        at_zero = float(log_z_at(np.zeros(())))
        v1, v2 = ss1 / (n1 - 1), ss2 / (n2 - 1)
        size = (v1 + v2) / 2 / (v1 / n1 + v2 / n2)
        mark = noncentral.landmark(gap / math.sqrt(v1 / n1 + v2 / n2), min(n1, n2) - 1, size)
        log_z = log_z_of_noise(df + 1, unit) + at_zero - math.log(4)
        return Likelihood(log_z, lambda delta: log_z_at(delta) - at_zero, [mark], 2e-9)
