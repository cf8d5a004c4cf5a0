"""How widely a search looks. That depends on what a model can do, and never on its size or speed.

Narrow and scattered modes come from mixtures, from periodic or stepwise functions, and from the
funnels of a hierarchy. A `regular` marginal target has none of those. It gets the same kinds of
start, and must reach its mode as often, but from fewer points.
"""

from typing import NamedTuple

from bayesodds.targets.target import Target


class Effort(NamedTuple):
    starts: int  # that are optimised in one round
    draws: int  # from the prior, among which those are chosen
    pool: int  # further draws, which are only evaluated
    tempered: int  # of the starts, the most under tempered priors
    scanned: int  # values of each coordinate


WIDE, REGULAR = Effort(32, 512, 4096, 32, 64), Effort(8, 64, 128, 2, 32)


def effort_for(target: Target) -> Effort:
    return REGULAR if target.regular else WIDE
