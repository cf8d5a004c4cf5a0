"""Find the sets of sites that can be integrated out, given the others."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array, vstack
from scipy.sparse.csgraph import connected_components

from bayesodds.targets.layout import Layout
from bayesodds.targets.structure.degree import degree
from bayesodds.targets.structure.dependence import Dependence, Sites, find_dependence
from bayesodds.targets.structure.probes import Prepared, prepare
from bayesodds.targets.structure.recurrences import InStates, in_states
from bayesodds.targets.structure.terms import terms_of
from bayesodds.targets.target import LEAST_LOCALS, Target

SMALL_GROUP = 8  # parameters
_LARGEST_GROUP = 256
_WIDEST_CHAIN = 12  # neighbours of a state


@dataclass(frozen=True)
class Structure:
    """A log density as a sum of `terms`. `site_of` numbers the site of each coordinate."""

    layout: Layout
    density: InStates
    terms: Prepared
    dependence: Dependence
    site_of: np.ndarray

    @classmethod
    def of(cls, target: Target) -> Structure:
        assert target.plain is not None
        sizes = [latent.size for latent in target.layout.latents]
        site_of = np.repeat(np.arange(len(sizes), dtype=np.int32), sizes)
        density = in_states(target.plain, target.arguments, site_of)
        terms, probes = prepare(terms_of, density, target.dim)
        dependence = find_dependence(terms.graph, probes, site_of)
        return cls(target.layout, density, terms, dependence, site_of)

    @cached_property
    def pattern(self) -> csr_array:
        """Which coordinates each term depends on."""
        return vstack(self.dependence.patterns, "csr")

    def coordinates_of(self, sites: Sites) -> np.ndarray:
        return np.isin(self.site_of, list(sites))

    def count(self, sites: Sites) -> int:
        return sum(self.layout.latents[site].size for site in sites)


class Locals(NamedTuple):
    """Those `sites` that are `shared` tie the groups together, as a crossed factor does."""

    sites: Sites
    gaussian: bool
    shared: Sites = Sites()


def _greedily(sites: list[int], fits: Callable[[Sites, Sites], bool], chosen: Sites) -> Sites:
    """Add each site in turn that `fits(chosen, more)`. Halving is quick for hundreds of scalars."""
    if not sites or fits(chosen, Sites(sites)):
        return chosen.union(sites)
    if len(sites) == 1:
        return chosen
    first, second = sites[: len(sites) // 2], sites[len(sites) // 2 :]
    return _greedily(second, fits, _greedily(first, fits, chosen))


def _is_gaussian(structure: Structure, chosen: Sites, more: Sites) -> bool:
    return degree(structure.terms.graph, structure.dependence, chosen | more) <= 2


def _is_thin(structure: Structure, chains: bool, chosen: Sites, more: Sites) -> bool:
    """Whether the sites fall into independent groups, or if allowed into `chains`."""
    coordinates = np.flatnonzero(structure.coordinates_of(chosen | more))
    pattern, site_of = structure.pattern[:, coordinates], structure.site_of[coordinates]
    if np.diff(pattern.indptr).max() > _WIDEST_CHAIN:
        return False
    graph = csr_array(pattern.T @ pattern)
    labels = connected_components(graph, directed=False)[1]
    # A stray parameter that only shares the globals with them is itself one of the globals.
    sizes = np.bincount(site_of)[site_of]
    if not np.isin(labels, labels[sizes >= min(sizes.max(), LEAST_LOCALS)]).all():
        return False
    largest = np.bincount(labels).max()
    if largest <= (min(_LARGEST_GROUP, len(labels) / 8) if chains else 0) or largest <= SMALL_GROUP:
        return True
    return chains and np.diff(graph.indptr).max() <= min(_WIDEST_CHAIN + 1, len(labels) / 2)


def _only_adds(structure: Structure, site: int, chosen: Sites) -> bool:
    """Whether a site meets the chosen ones by addition alone, as in a linear predictor."""
    reached, none = structure.dependence.sites, Sites()
    meetings = {
        node.name
        for node in structure.terms.graph.nodes
        if any(not chosen.isdisjoint(reached.get(array, none)) for array in node.inputs)
        and any(
            site in (sites := reached.get(array, none))
            and chosen.isdisjoint(sites)
            and len(sites) < len(structure.layout.latents)
            for array in node.inputs
        )
    }
    return bool(meetings) and meetings <= {"add", "sub", "concatenate"}


def _with_crossed_effects(structure: Structure, real: list[int], groups: Sites) -> Locals:
    """If a second factor's effects would remain, add them and the coefficients to the groups."""
    latents, chosen = structure.layout.latents, groups
    for site in real:  # the largest come first
        worthwhile = chosen != groups or latents[site].size > SMALL_GROUP
        if site not in groups and worthwhile and _only_adds(structure, site, chosen):
            chosen |= {site}
    return Locals(chosen, False, chosen - groups)


def find_locals(structure: Structure) -> list[Locals]:
    """Return the choices that are worth trying, those that leave the fewest parameters first."""
    latents, site_of = structure.layout.latents, structure.site_of
    uses = np.bincount(site_of[structure.pattern.indices], minlength=len(latents))
    # An improper prior may have no integral to take.
    sites = [k for k, one in enumerate(latents) if one.size and not (one.improper or one.flat)]
    sites.sort(key=lambda site: (-latents[site].size, uses[site]))
    real = [site for site in sites if not latents[site].constrained]
    sparse = [site for site in sites if site not in structure.dependence.dense]
    least = max(LEAST_LOCALS, len(site_of) / 4)
    found = [Locals(_greedily(real, partial(_is_gaussian, structure), Sites()), True)]
    if structure.count(found[0].sites) < structure.count(Sites(sites)) - SMALL_GROUP:
        for chains in (True, False):
            groups = _greedily(sparse, partial(_is_thin, structure, chains), Sites())
            if structure.count(groups) >= least:
                found += [_with_crossed_effects(structure, real, groups), Locals(groups, False)]
    exact = found[0].sites
    worthwhile = [
        one
        for one in dict.fromkeys(found)
        if structure.count(one.sites) >= least and (one.gaussian or not one.sites <= exact)
    ]
    # The exact integral is preferred, unless it leaves many more.
    return sorted(
        worthwhile, key=lambda one: -structure.count(one.sites) - SMALL_GROUP * one.gaussian
    )
