"""Follow-up t tests of each pair of a factor's levels."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import combinations
from typing import Any

import numpy as np

from bayesodds.comparison.result import Comparison
from bayesodds.comparison.table import Table, Tabulated
from bayesodds.errors import InputError, prefixed
from bayesodds.numerics.printing import from_log, log_with_error
from bayesodds.numerics.weights import Floats
from bayesodds.standard.anova import is_within
from bayesodds.standard.effect import ALTERNATIVE, NULL, Prior, read_prior
from bayesodds.standard.formula import read_formula
from bayesodds.standard.frames import as_frame, level_name, read_columns
from bayesodds.standard.ttest import ttest

MAX_LEVELS = 100
Pair = tuple[str, str]


class Pairwise(Tabulated, Mapping[Pair, Comparison]):
    """A t test for each pair of levels, of the first minus the second."""

    def __init__(self, tests: dict[Pair, Comparison], notes: list[str]) -> None:
        self._tests, self._notes = tests, notes

    def __getitem__(self, pair: Any) -> Comparison:
        return self._tests[level_name(pair[0]), level_name(pair[1])]

    def __iter__(self) -> Iterator[Pair]:
        return iter(self._tests)

    def __len__(self) -> int:
        return len(self._tests)

    def table(self) -> Table:
        rows: list[tuple[str, ...]] = []
        for pair, test in self.items():
            factor = test.bayes_factor(ALTERNATIVE, NULL)
            before = math.log(test.prior[ALTERNATIVE] / test.prior[NULL])
            texts = factor.as_text(), log_with_error(factor.log, factor.se)
            rows.append((*pair, *texts, from_log(before), from_log(before + factor.log)))
        header = "first", "second", "BF for a difference", "log", "prior odds", "posterior odds"
        return Table(header, rows, self._notes)


def _subject_means(y: Floats, subjects: np.ndarray, rows: np.ndarray) -> Floats:
    sums, counts = (np.bincount(subjects[rows], w, subjects.max() + 1) for w in (y[rows], None))
    return np.where(counts > 0, sums / np.maximum(counts, 1), np.nan)


def pairwise(
    formula: str, frame: Any, *, subject: str | None = None, prior: Any = None
) -> Pairwise:
    """Test each pair of levels of the one factor in a formula such as "y ~ dose".

    With `subject`, each subject's rows at a level are averaged, and the tests are paired if the
    factor varies within subjects. Each null has the prior probability 0.5^(2 / levels), which
    leaves 1/2 for all being true (Westfall, Johnson and Utts, 1997). That changes the posterior
    odds, and not the Bayes factors. `prior` is that of `ttest`.
    """
    frame = as_frame(frame)
    outcome, terms = read_formula(formula, [*frame.columns])
    if len(terms) != 1 or len(terms[0]) != 1 or subject in (outcome, *terms[0]):
        raise InputError('Give one factor, as in "y ~ dose".')
    factor = terms[0][0]
    read = read_columns(frame, [outcome], [factor, *filter(None, [subject])])
    y, levels = read.values[outcome], read.levels[factor]
    if len(levels) > MAX_LEVELS:
        raise InputError(f"{factor} has {len(levels):,} levels; the limit is {MAX_LEVELS}.")
    paired, samples = subject is not None and is_within(read, factor, subject), {}
    for code, level in enumerate(levels):
        rows = read.values[factor] == code
        sample = y[rows] if subject is None else _subject_means(y, read.values[subject], rows)
        samples[level] = sample if paired else sample[~np.isnan(sample)]
    equal, tests = 0.5 ** (2 / len(levels)), {}
    for first, second in combinations(levels, 2):
        with prefixed(f"{first} against {second}: "):
            found = ttest(samples[first], samples[second], paired, prior=prior)
        tests[first, second] = replace(found, prior={ALTERNATIVE: 1 - equal, NULL: equal})
    kind = "Paired" if paired else "Two-sample"
    said = f"{kind} t tests of {outcome} by {factor}, with delta ~ {read_prior(prior, Prior())}."
    return Pairwise(tests, [said, *read.notes])
