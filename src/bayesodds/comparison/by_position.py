"""Hold what is known of each model in arrays, so that there can be a million models."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from typing import Any, Protocol

from bayesodds.estimators.result import Evidence
from bayesodds.numerics.weights import Floats

_MOST_IN_A_DICT = 1024


class Names(Protocol):
    """The models' names, in order."""

    def __len__(self) -> int: ...

    def __getitem__(self, position: int) -> Hashable: ...

    def position(self, name: Any) -> int:
        """Raise a KeyError if there is no such model."""


class Listed:
    """Implements `Names`."""

    def __init__(self, names: Iterable[Hashable]) -> None:
        self._names = list(names)
        self._positions = {name: position for position, name in enumerate(self._names)}

    def __len__(self) -> int:
        return len(self._names)

    def __getitem__(self, position: int) -> Hashable:
        return self._names[position]

    def position(self, name: Any) -> int:
        return self._positions[name]


class ByPosition[Value](Mapping[Hashable, Value]):
    """A mapping by model name, whose values are made from the model's position when read."""

    def __init__(self, names: Names, make: Callable[[int], Value]) -> None:
        self.names, self._make = names, make

    def __getitem__(self, name: Hashable) -> Value:
        return self._make(self.names.position(name))

    def __iter__(self) -> Iterator[Hashable]:
        return (self.names[position] for position in range(len(self)))

    def __len__(self) -> int:
        return len(self.names)

    def __repr__(self) -> str:
        return f"<a mapping of {len(self):,} models by name>"


class Numbers(ByPosition[float]):
    def __init__(self, names: Names, array: Floats) -> None:
        self.names, self.array = names, array

    def _make(self, position: int) -> float:
        return float(self.array[position])


def by_name(names: Names, array: Floats) -> Mapping[Hashable, float]:
    numbers = Numbers(names, array)
    return (
        numbers if len(names) > _MOST_IN_A_DICT else dict(zip(numbers, array.tolist(), strict=True))
    )


class EvidenceTable(ByPosition[Evidence]):
    """Reliable results as columns. `draws` gives those of the model at a position."""

    def __init__(
        self, names: Names, log_z: Floats, se: Floats, method: str, draws: Callable[[int], Any]
    ) -> None:
        self.names, self.log_z, self.se, self.method = names, log_z, se, method
        self._draws, self.made = draws, dict[int, Evidence]()

    def _make(self, position: int) -> Evidence:
        if position not in self.made:
            log_z, se = float(self.log_z[position]), float(self.se[position])
            self.made[position] = Evidence(log_z, se, self.method, draws=self._draws(position))
        return self.made[position]
