"""What a ready-made test is asked, from a file or from numbers.

Each class's fields are both the options of a command and the keys of a config's [test] table.
Importing this is free of JAX.
"""

from bayesodds.io.standard.counts import ABTest, Contingency, Multinomial
from bayesodds.io.standard.linear import Anova, Regression
from bayesodds.io.standard.measures import Correlation, MetaAnalysis, Ranks, TTest
from bayesodds.io.standard.request import Request

REQUESTS: dict[str, type[Request]] = {
    "ttest": TTest,
    "ranks": Ranks,
    "correlation": Correlation,
    "regression": Regression,
    "anova": Anova,
    "contingency": Contingency,
    "multinomial": Multinomial,
    "ab-test": ABTest,
    "meta-analysis": MetaAnalysis,
}
