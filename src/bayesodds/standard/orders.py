"""Read an order such as "a < b < c"."""

import re
from collections.abc import Sequence
from typing import Any

from bayesodds.errors import InputError, suggest
from bayesodds.standard.frames import level_name

ORDER, UNRESTRICTED = "order", "unrestricted"
MAX_ORDERED = 20


def read_order(given: Any) -> list[str]:
    """Return the names from the least up. They may also come as a list in that order."""
    if isinstance(given, str):
        if ("<" in given) == (">" in given):
            raise InputError(f'Write the order in one direction, as "a < b < c", not {given!r}.')
        given = [part.strip() for part in re.split("[<>]", given)][:: 1 if "<" in given else -1]
    names = [*map(level_name, given)] if isinstance(given, list | tuple) else []
    if not 2 <= len({*names}) == len(names) <= MAX_ORDERED:
        raise InputError(f"An order names 2 to {MAX_ORDERED} levels, once each.")
    return names


def positions(names: list[str], levels: Sequence[str]) -> tuple[int, ...]:
    for name in (name for name in names if name not in levels):
        raise InputError(f"The order has {name!r}, which is not a level. {suggest(name, levels)}")
    return tuple(map(levels.index, names))
