"""The quantiles that reports print are SciPy's."""

import numpy as np
import pytest
from scipy import stats

from bayesodds.numerics.quantiles import STANDARD, Common


@pytest.mark.parametrize("name", STANDARD)
def test_each_distribution(name):
    arguments = (*(1.7, 0.6)[: getattr(stats, name).numargs], 0.3, 2.0)
    ours, theirs = Common(name, arguments), getattr(stats, name)(*arguments)
    values, levels = [-np.inf, -3, 0.3, 0.5, 2, 9, np.inf], np.array([1e-6, 0.025, 0.5, 0.975])
    np.testing.assert_allclose([*map(ours.cdf, values)], theirs.cdf(values), rtol=1e-12)
    np.testing.assert_allclose(ours.ppf(levels), theirs.ppf(levels), rtol=1e-9)
