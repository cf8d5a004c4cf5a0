"""The result that every method returns."""

import re
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from bayesodds.errors import NotApplicableError
from bayesodds.estimators import glossary
from bayesodds.numerics.printing import with_error
from bayesodds.numerics.weights import Floats

if TYPE_CHECKING:
    from xarray import DataTree

    from bayesodds.estimators.subject import Subject


PRIOR_ONLY = "prior only"
DRAWS = 4000  # returned by the methods that run no chains


def node_names(names: Iterable[Hashable]) -> list[str]:
    """Return distinct names that a DataTree can hold: there a slash or lone dots mean a path."""
    nodes: dict[str, None] = {}
    for name in names:
        node = str(name).replace("/", ".")
        while node in nodes or not node.strip("."):
            node += "_"
        nodes[node] = None
    return list(nodes)


def variable_names(sites: Iterable[str]) -> list[str]:
    """Like `node_names`. A variable that had a dimension's name would be taken for its labels."""
    return node_names(re.sub(r"^(chain|draw|.*_dim_\d+)$", r"\1_", site) for site in sites)


def tree_of(groups: Mapping[str, Mapping[str, np.ndarray]]) -> DataTree:
    """Return groups of draws shaped (chain, draw, ...) as an ArviZ DataTree."""
    from arviz_base import from_dict

    named = {
        group: dict(zip(variable_names(draws), map(np.asarray, draws.values()), strict=True))
        for group, draws in groups.items()
        if draws
    }
    return from_dict(named, check_conventions=False)


class LazyDraws(Mapping[str, Floats]):
    """One chain of independent draws, made when first read. Most models' never are."""

    def __init__(self, draw: Callable[[], dict[str, Floats]]) -> None:
        self._draw = draw

    @cached_property
    def _made(self) -> dict[str, Floats]:
        return {site: values[None] for site, values in self._draw().items()}

    def __getitem__(self, site: str) -> Floats:
        return self._made[site]

    def __iter__(self) -> Iterator[str]:
        return iter(self._made)

    def __len__(self) -> int:
        return len(self._made)

    def __repr__(self) -> str:
        return repr(self._made)


@dataclass(frozen=True, eq=False)
class Grid:
    """The `grid` method's nodes. Every array has one leading axis a free parameter.

    The densities are of the model's own parameters. `mass` is each node's posterior probability.
    """

    values: dict[str, Floats]
    log_prior: Floats
    log_likelihood: Floats
    log_posterior: Floats
    mass: Floats


@dataclass(frozen=True, eq=False)
class PosteriorMode:
    """A separate peak: the `share` of the draws that are nearest to it, and its centre by site."""

    share: float
    place: dict[str, Any]

    def __repr__(self) -> str:
        with np.printoptions(precision=4, threshold=8, linewidth=10**6):
            texts = (f"{v:.6g}" if np.ndim(v) == 0 else str(v) for v in self.place.values())
            place = ", ".join(map("{} = {}".format, self.place, texts, strict=True))
        return f"{self.share:.1%} of the mass" + f" at {place}" * bool(place)


@dataclass(frozen=True, eq=False)
class Evidence:
    """A log marginal likelihood with its standard error.

    `draws` maps site names to posterior draws shaped (chain, draw, ...). `failures` holds the
    reasons not to trust the estimate, and `attempts` those of methods that `auto` tried first.
    `checks` names the checks that it passed. `integrated` says, by site, how each local parameter
    was integrated out, so that `method` worked on the others alone.
    In a product space, `inactive_draws` are those made while another model was active.
    `modes` lists the posterior's separate peaks, the heaviest first. `subject` lets `compare` check
    that results which were made apart are about the same data.
    """

    log_z: float
    se: float
    method: str
    diagnostics: dict[str, float] = field(default_factory=dict)
    failures: tuple[str, ...] = ()
    attempts: tuple[str, ...] = ()
    seconds: float = 0.0
    draws: Mapping[str, Floats] = field(default_factory=dict)
    grid: Grid | None = None
    inactive_draws: dict[str, Floats] = field(default_factory=dict)
    checks: tuple[str, ...] = ()
    integrated: dict[str, str] = field(default_factory=dict)
    modes: tuple[PosteriorMode, ...] = ()
    subject: Subject | None = None

    def checked(self, name: str, failures: Iterable[str]) -> Evidence:
        """Return the result with one more check, which passed unless it gives failures."""
        others = tuple(check for check in self.checks if check != name)
        if found := tuple(failures):
            return replace(
                self, failures=tuple(dict.fromkeys(self.failures + found)), checks=others
            )
        return replace(self, checks=(*others, name))

    @property
    def reliable(self) -> bool:
        """Whether every diagnostic passed and `target_se` was met."""
        return not self.failures

    def summary(self) -> str:
        """Return the estimate with its diagnostics and checks, each explained, for a supplement."""
        state = "reliable" if self.reliable else "NOT reliable"
        lines = [f"log Z = {with_error(self.log_z, self.se)}, by {self.method}: {state}"]
        for key, value in self.diagnostics.items():
            said = f" ({text})" if (text := glossary.meaning(key)) else ""
            lines.append(f"  {glossary.label(key)}: {glossary.figure(key, value)}{said}")
        return "\n".join(lines + [f"{note[0].upper()}{note[1:]}." for note in self.notes()])

    def notes(self) -> list[str]:
        """Return what was integrated out, the modes, and the checks and methods tried."""
        notes = []
        for how in dict.fromkeys(self.integrated.values()):
            sites = ", ".join(site for site, own in self.integrated.items() if own == how)
            notes.append(f"integrated out {how}: {sites}")
        if len(self.modes) > 1:
            notes += [f"mode {k}: {mode}" for k, mode in enumerate(self.modes, start=1)]
        notes += [f"passed: {'; '.join(self.checks)}"] * bool(self.checks)
        notes += [f"failed: {failure}" for failure in self.failures]
        return notes + [f"set aside: {attempt}" for attempt in self.attempts]

    def to_datatree(self) -> DataTree:
        """Return the draws as an ArviZ DataTree, with the estimate in its attributes."""
        if not self.draws:
            raise NotApplicableError("This result has no posterior draws.")
        return self.as_tree()

    def as_tree(self, prior: Mapping[str, Floats] = {}) -> DataTree:
        """Like `to_datatree`, with any `prior` draws. Without draws it has only the attributes."""
        groups: dict[str, Any] = {"prior": {site: draws[None] for site, draws in prior.items()}}
        groups["prior" if self.method == PRIOR_ONLY else "posterior"] = self.draws
        tree = tree_of(groups | {"pseudo_prior": self.inactive_draws})
        tree.attrs.update(
            log_z=self.log_z, se=self.se, method=self.method, reliable=int(self.reliable)
        )
        return tree

    def __repr__(self) -> str:
        warning = "" if self.reliable else f", UNRELIABLE: {'; '.join(self.failures)}"
        return f"Evidence(log Z = {with_error(self.log_z, self.se)}, method {self.method}{warning})"
