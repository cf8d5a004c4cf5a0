"""Comparisons of models that are subsets of some terms: which subsets, and their prior."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from scipy import special

from bayesodds.comparison.about import About
from bayesodds.comparison.by_name import blaming
from bayesodds.comparison.by_position import ByPosition, EvidenceTable, by_name
from bayesodds.comparison.result import Comparison
from bayesodds.comparison.terms import Term, Terms, contained, term_name
from bayesodds.errors import InputError, suggest
from bayesodds.estimators.exact import QUADRATURE
from bayesodds.estimators.result import DRAWS, LazyDraws
from bayesodds.frontends.binding import BoundModel
from bayesodds.frontends.family import Family
from bayesodds.numerics.adaptive import Integral
from bayesodds.numerics.inputs import one_number
from bayesodds.numerics.scope import computing
from bayesodds.numerics.weights import Floats, normalise

MODEL_SETS = ("hierarchical", "all", "top", "bottom", "full")
MAX_TERMS = 62


def choose_subsets(terms: Sequence[Term], which: str, most: int) -> Terms:
    """Return the sets to compare. A hierarchical one has each interaction's lower terms."""
    if which not in MODEL_SETS:
        raise InputError(f"Unknown models {which!r}. {suggest(which, MODEL_SETS)}")
    if not 0 < len(terms) <= MAX_TERMS:
        raise InputError(f"There must be 1 to {MAX_TERMS} terms to test, not {len(terms)}.")
    bits, full = 1 << np.arange(len(terms)), (1 << len(terms)) - 1
    listed: dict[str, Any] = {"top": [full, *(full ^ bits)], "bottom": bits, "full": [full]}
    if which in listed:
        return Terms(tuple(terms), np.unique([0, *listed[which]])[::-1])
    masks = np.zeros(1, np.int64)
    for bit in sorted(range(len(terms)), key=lambda bit: len(terms[bit])):
        lower = contained(terms, terms[bit]) if which == "hierarchical" else 0
        masks = np.concatenate([masks, masks[masks & lower == lower] | bits[bit]])
        if len(masks) > most:
            raise InputError(
                f"These {len(terms)} terms make over {most:,} models, which is the limit. Keep "
                "some in every model with nuisance, or set models to 'top' or 'bottom'."
            )
    return Terms(tuple(terms), np.sort(masks)[::-1])


def model_prior(terms: Terms, given: Any) -> tuple[Floats, str]:
    """Return the models' prior probabilities, and those in words."""
    if isinstance(given, str) and given == "uniform":
        return np.full(len(terms), 1 / len(terms)), "All models are equally probable a priori."
    shapes = (1, 1) if isinstance(given, str) and given == "beta-binomial" else given
    if np.shape(shapes) != (2,):
        raise InputError(
            f"model_prior must be 'uniform', 'beta-binomial' or that one's (a, b), not {given!r}."
        )
    a, b = (one_number("A shape of model_prior", shape, 1e-6, 1e6) for shape in shapes)
    sizes = np.bitwise_count(terms.masks).astype(int)
    chances = normalise(special.betaln(a + sizes, b + len(terms.terms) - sizes))
    return chances, f"The prior over the models is beta-binomial({a:g}, {b:g})."


def in_every_model(terms: Sequence[Term]) -> str:
    return f" Every model, the null too, has {' + '.join(map(term_name, terms))}." * bool(terms)


@dataclass(frozen=True)
class _Members:
    """Makes a model only when it is asked for."""

    masks: np.ndarray
    member: Callable[[int], Family]
    data: dict[str, Any]

    def bound(self, position: int) -> BoundModel:
        family = self.member(int(self.masks[position]))
        return BoundModel(family.program, (), self.data, family.hyperparameters, family)

    def _draw(self, position: int) -> dict[str, Floats]:
        mask = int(self.masks[position])
        return self.member(mask).posterior_draws(self.data, DRAWS, np.random.default_rng(mask))

    def draws(self, position: int) -> LazyDraws:
        return LazyDraws(partial(self._draw, position))


def over_subsets(
    terms: Terms,
    member: Callable[[int], Family],
    data: dict[str, Any],
    about: About,
    prior: Floats | None = None,
    known: Integral | None = None,
) -> Comparison:
    """Compare the family's `member` for each mask, unless their log Z are `known` already."""
    if known is None:
        found = []
        with computing():
            for position, mask in enumerate(terms.masks.tolist()):
                with blaming(terms[position]):
                    found.append(member(mask).integral(data))
        known = Integral(*np.array(found).T)
    members = _Members(terms.masks, member, data)
    return Comparison(
        EvidenceTable(terms, known.log, known.se, QUADRATURE, members.draws),
        by_name(terms, model_prior(terms, "uniform")[0] if prior is None else prior),
        models=ByPosition(terms, members.bound),
        about=about,
    )
