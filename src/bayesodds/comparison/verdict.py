"""A comparison's result in words that a paper can quote."""

import math
from collections.abc import Hashable
from dataclasses import replace

from bayesodds.comparison.factor import BayesFactor
from bayesodds.comparison.odds import Odds
from bayesodds.comparison.terms import NULL
from bayesodds.numerics.printing import UNSEEN, log_with_error


def _with_its_error(log: float, error: float) -> str:
    words = "numerical standard error" if error >= UNSEEN else "right to these digits"
    return f"{log_with_error(log, error)}, {words if error else 'exact'}"


def _how_much_likelier(factor: BayesFactor, data: str) -> str:
    if factor.log == math.inf:
        return f"{data} are possible under {factor.first}, and impossible under {factor.second}."
    # The last digit is the first that the error reaches.
    mantissa = 10 ** (factor.log / math.log(10) % 1)
    digits = min(max(1 - math.floor(math.log10(mantissa * factor.se)), 2), 4) if factor.se else 4
    return (
        f"{data} are {factor.as_text(digits)} times as probable under {factor.first} as "
        f"under {factor.second} (log Bayes factor {_with_its_error(factor.log, factor.se)}): "
        f"{factor.verdict}."
    )


def _weighed(odds: Odds, one: Hashable, other: Hashable, data: str) -> str:
    # Prior probabilities may rank first a model that the data do not favour.
    first, second = sorted((one, other), key=lambda name: -odds.evidence[name].log_z)
    factor = replace(odds.bayes_factor(first, second), first=f'"{first}"', second=f'"{second}"')
    return _how_much_likelier(factor, data)


def verdict(odds: Odds, trained: bool) -> str:
    """Weigh the two most probable models against each other."""
    if odds.prior_only:
        return "There is no verdict: the likelihood was left out, so these are the priors alone."
    if not odds.reliable:
        failed = [str(name) for name, found in odds.evidence.items() if not found.reliable]
        return f"There is no verdict: the estimate for {', '.join(failed)} is UNRELIABLE."
    best, *others = odds.leading(3)
    data = "Given the training part, the other data" if trained else "The data"
    if not others:
        found = odds.evidence[best]
        estimate = _with_its_error(found.log_z, found.se)
        return f'Under "{best}", the log marginal likelihood is {estimate}.'
    sentence = _weighed(odds, best, others[0], data)
    if len(others) > 1:
        sentence += f" These are the two most probable of {len(odds.evidence):,} models."
    if odds.terms is not None and NULL in odds.evidence and NULL not in (best, others[0]):
        sentence += f" {_weighed(odds, best, NULL, data)}"
    return sentence
