"""The design of a study of one rate. Every count is enumerated, so nothing is simulated."""

from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
import numpyro.distributions as dist
from scipy import special

from bayesodds.comparison.by_name import blaming, check_keys
from bayesodds.comparison.result import Comparison
from bayesodds.errors import InputError
from bayesodds.families import BetaBernoulli, PointBernoulli
from bayesodds.frontends.binding import Model, bind, family_of
from bayesodds.numerics.weights import Floats
from bayesodds.planning.effects import FROM_PILOT, FROM_PRIOR, Effects, read_effects
from bayesodds.planning.rules import INCONCLUSIVE, UNDECIDED, Rule
from bayesodds.planning.study import Exact, Paths, Study

type Rate = BetaBernoulli | PointBernoulli
MAX_TRIALS, MAX_SEQUENTIAL_TRIALS = 1_000_000, 100_000
_NO_TRIALS = {"successes": 0, "trials": 0}
_ERROR = 1e-8
_AT_ONCE = 256  # rates


def is_rate(model: Any) -> bool:
    return callable(model) and isinstance(family_of(model), BetaBernoulli | PointBernoulli)


def _family(model: Model) -> Any:
    return bind(model, _NO_TRIALS).family


def _in_words(rate: Rate) -> str:
    if isinstance(rate, PointBernoulli):
        return f"{rate.theta:g}"
    cut = f" cut to ({rate.low:g}, {rate.high:g})" * ((rate.low, rate.high) != (0, 1))
    return f"drawn from Beta({rate.a:g}, {rate.b:g}){cut}"


def _log_evidences(rate: Rate, successes: np.ndarray, n: int) -> Floats:
    """A cut prior takes a quadrature for each count, so use SciPy where that keeps its digits."""
    if isinstance(rate, PointBernoulli) or (rate.low, rate.high) == (0, 1):
        return rate.log_evidences({"successes": successes, "trials": n})
    a, b = rate.a + np.append(successes, 0), rate.b + np.append(n - successes, 0)
    below, above = (f(a, b, [[rate.low], [rate.high]]) for f in (special.betainc, special.betaincc))
    whole, part = np.where(below[1] < above[0], below[::-1], above)
    with np.errstate(divide="ignore", invalid="ignore"):
        masses = np.where(whole - part > 1e-3 * whole + 1e-250, np.log(whole - part), np.nan)
    found = _log_evidences(BetaBernoulli(rate.a, rate.b), successes, n) + masses[:-1] - masses[-1]
    if (lost := np.isnan(found)).any():
        found[lost] = rate.log_evidences({"successes": successes[lost], "trials": n})
    return found


def _read_truth(given: Any, name: Hashable) -> tuple[Rate | Effects, str]:
    """Keep a Beta distribution as a family, as its chances then have a closed form."""
    if isinstance(given, dist.Beta) and not given.shape():
        given = BetaBernoulli(float(given.concentration1), float(given.concentration0))
    if is_rate(given):
        return _family(given), _in_words(_family(given))
    fitted = given.models.get(name) if isinstance(given, Comparison) else None
    if fitted is not None and isinstance(prior := fitted.family, BetaBernoulli):
        hits, misses = prior.tally(fitted.data)[1]
        return prior.replace(a=prior.a + hits, b=prior.b + misses), FROM_PILOT
    effects = read_effects(given, name, "theta", (0, 1))
    return effects, effects.words


class BernoulliStudy(Study):
    """The data of a run are its successes."""

    title, unit, sizes = "Test of a rate", "trials", (1, MAX_TRIALS)

    def __init__(self, models: Mapping[Hashable, Model], truth: Any) -> None:
        if isinstance(truth, Comparison):
            truth = {name: truth for name in models if name in free_rates(models)}
        check_keys("truth", truth, models)
        self.names, self.truths = tuple(models), {}
        self._models, self._rates = list[Rate](), dict[Hashable, Rate | Effects]()
        for name, model in models.items():
            with blaming(name):
                self._models.append(own := _family(model))
                given = truth.get(name)
                self._rates[name], words = _read_truth(own if given is None else given, name)
            from_prior = given is None and isinstance(own, BetaBernoulli)
            self.truths[name] = f"the rate is {FROM_PRIOR if from_prior else words}"
        # A rate that is the very one of a point hypothesis makes that hypothesis the true one.
        points = [(m.theta, m.theta) for m in self._models if isinstance(m, PointBernoulli)]
        for name in free_rates(models):
            rate = self._rates[name]
            if isinstance(rate, Effects) and tuple(rate.values[[0, -1]]) in points:
                del self.truths[name]
        self.analysis = " ".join(
            f"In the model {name}, the rate is {_in_words(model)}."
            for name, model in zip(self.names, self._models, strict=True)
        )

    def fingerprint(self, sizes: np.ndarray) -> Any:
        return repr(self._models), [getattr(r, "values", repr(r)) for r in self._rates.values()]

    def evidences(self, data: Any, n: int, rng: Any = None) -> tuple[Floats, Any]:
        return np.column_stack([_log_evidences(model, data, n) for model in self._models]), 0.0

    def paths(self, truth: Hashable, looks: np.ndarray, count: int, rng: Any) -> Paths:
        rate, added = self._rates[truth], np.diff(looks, prepend=0)
        if isinstance(rate, Effects):
            rates = rng.choice(rate.values, count)
        else:
            rates = rate.prior_draws(count, rng)["theta"]
        successes = np.zeros(count)

        def counts(look: int, runs: np.ndarray) -> Floats:
            successes[runs] += rng.binomial(added[look], rates[runs])
            return successes[runs]

        return counts

    def _chances(self, truth: Hashable, successes: np.ndarray, n: int) -> Floats:
        """Return the probability of each of these counts, which rise."""
        rate, failures = self._rates[truth], n - successes
        found = np.zeros(len(successes))

        def log_orders(k: slice) -> Floats:
            return -np.log1p(n) - special.betaln(successes[k] + 1, failures[k] + 1)

        def near(low: float, high: float) -> slice:
            """By Hoeffding's inequality, the other counts have a chance of exp(-32) a side."""
            margin = 4 * np.sqrt(n)
            return slice(*np.searchsorted(successes, [n * low - margin, n * high + margin]))

        if not isinstance(rate, Effects):
            ends = (rate.low, rate.high) if isinstance(rate, BetaBernoulli) else [rate.theta] * 2
            if len(successes[k := near(*ends)]):
                found[k] = np.exp(log_orders(k) + _log_evidences(rate, successes[k], n))
            return found
        for start in range(0, len(rate.values), _AT_ONCE):
            some = rate.values[start : start + _AT_ONCE, None]
            k = near(*some[[0, -1], 0])
            logs = special.xlogy(successes[k], some) + special.xlog1py(failures[k], -some)
            found[k] += np.exp(log_orders(k) + logs).sum(axis=0)
        return found / len(rate.values)

    def _exact(self, truth: Hashable, chances: list[Floats], sawtooth: Any = 0.0) -> Exact:
        error = _ERROR + getattr(self._rates[truth], "error", 0.0)
        return Exact(np.transpose(chances).clip(0, 1), error, sawtooth)

    def _by_outcome(self, outcomes: np.ndarray, chances: Floats) -> Floats:
        kinds = len(self.names) + len(UNDECIDED)
        return np.bincount(outcomes % kinds, chances, kinds).astype(float)

    def fixed(self, truth: Hashable, rule: Rule) -> Exact:
        found, sawtooth = [], []
        for n in rule.looks.tolist():
            chances = self._chances(truth, np.arange(n + 1), n)
            # Counts of no weight are left out, which saves most of the work at a large n.
            counts = np.flatnonzero(chances > 1e-30)
            outcomes, chances = rule.decide(*self.evidences(counts, n))[0], chances[counts]
            found.append(self._by_outcome(outcomes, chances))
            sawtooth.append((chances[1:] + chances[:-1])[np.diff(outcomes) != 0].sum())
        return self._exact(truth, found, np.array(sawtooth))

    def sequential(self, truth: Hashable, rule: Rule) -> Exact:
        """All orders of the trials are equally likely given their count, whatever the rate.

        So it is enough to follow the share of those orders that have not yet stopped.
        """
        if rule.looks[-1] > MAX_SEQUENTIAL_TRIALS:
            raise InputError(
                f"A sequential design takes up to {MAX_SEQUENTIAL_TRIALS:,} trials, "
                f"not {rule.looks[-1]:,}."
            )
        n = int(rule.looks[0])
        counts, going, found = np.arange(n + 1), np.ones(n + 1), []
        for look in rule.looks.tolist():
            while n < look and len(counts):
                n += 1
                counts = np.append(counts, counts[-1] + 1)
                going = (np.append(going, 0) * (n - counts) + np.append(0, going) * counts) / n
            outcomes = rule.decide(*self.evidences(counts, n))[0] if len(counts) else counts
            ended = ((outcomes != INCONCLUSIVE) | (look == rule.looks[-1])) & (going > 0)
            chances = going[ended] * self._chances(truth, counts[ended], n)
            found.append(self._by_outcome(outcomes[ended], chances))
            going[ended] = 0
            live = np.flatnonzero(going)
            kept = slice(live[0], live[-1] + 1) if len(live) else slice(0)
            counts, going = counts[kept], going[kept]
        return self._exact(truth, found)


def free_rates(models: Mapping[Hashable, Model]) -> list[Hashable]:
    return [name for name, model in models.items() if isinstance(family_of(model), BetaBernoulli)]
