"""Refuse to compare models that do not observe the same data."""

from collections.abc import Hashable, Iterable, Mapping

import numpy as np

from bayesodds.errors import InputError, ModelError
from bayesodds.frontends.binding import BoundModel
from bayesodds.frontends.numpyro.observations import Observations, observations


def _remedy(first: Observations, second: Observations) -> str:
    sizes = [(found.masses.total, found.densities.total) for found in (first, second)]
    if first.censored.total != second.censored.total:
        return "Censor the same rows in both."
    if sizes[0] != sizes[1] and sum(sizes[0]) == sum(sizes[1]):
        return (
            "A probability cannot be set against a density, and a censored row or one at a hurdle "
            "has a probability. Give each row the same kind in both."
        )
    binary = [set(found.masses.values) <= {0, 1} for found in (first, second)]
    if sizes[0][0] != sizes[1][0] and any(binary) and not all(binary):
        return (
            "A Binomial count is not the sequence behind it. Use Bernoulli in both or Binomial in "
            "both; the families count as Bernoulli."
        )
    if sizes[0] != sizes[1]:
        return "Give every model the same rows."
    return (
        "In place of a transformed outcome such as log y, use a distribution for y, as LogNormal."
    )


def are_one_family(models: Iterable[BoundModel]) -> bool:
    """Whether all are of one family, with the same data. Then nothing need be traced."""
    first, *others = models
    return first.family is not None and all(
        other.family is not None
        and (
            isinstance(other.family, type(first.family))
            or isinstance(first.family, type(other.family))
        )
        and other.data.keys() == first.data.keys()
        and all(np.array_equal(value, other.data[name]) for name, value in first.data.items())
        for other in others
    )


def check_alike(observed: Iterable[tuple[Hashable, Observations | None]]) -> None:
    """Compare every model whose observations can be seen with the first such."""
    first: tuple[Hashable, Observations] | None = None
    for name, found in observed:
        # NaN has a clearer refusal of its own.
        if found is None or any(not np.isfinite(tally.values).all() for tally in found):
            continue
        first = first or (name, found)
        if not all(mine.matches(theirs) for mine, theirs in zip(first[1], found, strict=True)):
            raise ModelError(
                f"The models do not observe the same data, so their Bayes factor means nothing. "
                f"{first[0]!r} observes {first[1]}; {name!r} observes {found}.\n"
                f"{_remedy(first[1], found)} If the difference is only a shift or a relabelling, "
                "set check_data to false."
            )


def check_same_data(models: Mapping[Hashable, BoundModel], asked: bool) -> None:
    if not isinstance(asked, bool):
        raise InputError(f"check_data must be True or False, not {asked!r}.")
    if asked and len(models) > 1 and not are_one_family(models.values()):
        check_alike((name, observations(bound)) for name, bound in models.items())
