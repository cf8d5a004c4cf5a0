"""Find the table in a file: its delimiter, its header, and the rows of the wanted columns."""

from collections import Counter
from dataclasses import dataclass
from itertools import islice

from bayesodds.edges.tables.files import Line, Sheet, Text
from bayesodds.edges.tables.meaning import Column, is_missing, is_number, is_stray_among
from bayesodds.edges.tables.totals import Totals
from bayesodds.errors import InputError, suggest

Key = str | int  # a column's name, or its position from 1
_MOST_TITLE_LINES = 100


@dataclass(frozen=True)
class Table:
    """`columns` hold the rows that have a value in each. `incomplete` lists the other lines."""

    columns: dict[Key, Column]
    incomplete: list[int]
    first_line: int
    hidden: int

    @property
    def remark(self) -> str:
        return f" {self.hidden:,} of the rows that count are hidden in the sheet." * bool(
            self.hidden
        )

    @property
    def rows(self) -> int:
        return len(next(iter(self.columns.values())).cells) + len(self.incomplete)


def _tidy(name: str) -> str:
    return " ".join(name.split())


def _header(cells: list[str], wanted: list[str]) -> list[str]:
    """Return the names, spelt as they are wanted where only their case differs."""
    names = [_tidy(cell) for cell in cells]
    spellings = {name.casefold(): name for name in wanted if name not in names}
    return [name if name in wanted else spellings.get(name.casefold(), name) for name in names]


def _heads(source: Text | Sheet) -> dict[str, list[Line]]:
    """Return the first lines under each delimiter."""
    return {
        delimiter: list(islice(source.lines(delimiter, strict=False), 2 * _MOST_TITLE_LINES))
        for delimiter in source.delimiters
    }


def _find_header(source: Text | Sheet, wanted: list[str]) -> tuple[str, Line]:
    """Return the delimiter and line at which the wanted names stand, so nothing is guessed."""
    readings = [
        (_header(cells, wanted), delimiter, number)
        for delimiter, lines in _heads(source).items()
        for number, cells in lines
        if number <= _MOST_TITLE_LINES
    ]
    cells, delimiter, number = max(
        readings,
        key=lambda r: (len({*wanted} & {*r[0]}), sum(map(bool, r[0])), -r[2]),
        default=([], "", 0),
    )
    for name in wanted:
        if name not in cells:
            raise InputError(
                f"there is no column {name!r}. {suggest(name, filter(None, cells))} "
                "Without a header, give its position from 1."
                + (" Separate fields by commas, semicolons or tabs." if len(cells) == 1 else "")
            )
        if cells.count(name) > 1:
            raise InputError(f"line {number} has two columns named {name!r}.")
    # A lone column has no delimiter, and its commas are decimal marks.
    return (delimiter if len(cells) > 1 or not delimiter else ";"), (number, cells)


def _usual_width(lines: list[Line]) -> int:
    return Counter(len(cells) for _, cells in lines[::-1]).most_common(1)[0][0]


def _find_body(source: Text | Sheet, positions: list[int]) -> tuple[str, list[Line]]:
    """Return the delimiter and the first lines of data, for a table whose names are not known."""
    heads = _heads(source)
    if not any(heads.values()):
        raise InputError("it has no rows.")
    # Where another delimiter parts the lines too, the commas are decimal marks.
    delimiter = max(heads, key=lambda d: (_usual_width(heads[d] or [(0, [])]) > 1, d != ","))
    lines = heads[delimiter]
    width = _usual_width(lines)
    if max(positions) > width:
        raise InputError(f"there is no column {max(positions)}, as its rows have {width}.")
    if delimiter == "," and positions == [1]:
        number, cells = lines[0]
        if all(len(cells) <= 2 and all(map(str.isdecimal, cells[1:])) for _, cells in lines) and (
            len(cells) == 1 or cells[0].lstrip("+-").isdecimal()
        ):
            raise InputError(
                f"from line {number} on, a comma could part two columns or be a decimal mark. "
                "Add a header, and name the column."
            )

    def is_heading(at: int) -> bool:
        cells, below = lines[at][1], [c for _, c in lines[at + 1 :] if len(c) >= width]
        if not any(cells[p - 1 : p] not in ([], [""]) for p in positions) or len(cells) < width:
            return not any(map(is_number, cells))
        if width > 1 and at and len(before := lines[at - 1][1]) >= width and all(before[:width]):
            return False  # that was the header, so a faulty cell here is refused and not skipped
        return not any(map(is_number, cells)) and any(
            is_stray_among(cells[p - 1], [c[p - 1] for c in below]) for p in positions
        )

    first = next((at for at in range(len(lines)) if not is_heading(at)), len(lines) - 1)
    return delimiter, lines[first:]


def only_column(source: Text | Sheet) -> int:
    """Return the position of the one column that is filled."""
    lines = max(_heads(source).values(), key=lambda found: _usual_width(found or [(0, [])]))
    filled = {p for _, cells in lines[len(lines) // 2 :] for p, c in enumerate(cells, 1) if c}
    if len(filled) > 1:
        first = max((cells for _, cells in lines), key=lambda cells: sum(map(bool, cells)))
        raise InputError(f"choose a column, by name or position: {', '.join(first)}.")
    return min(filled, default=1)


def read_table(source: Text | Sheet, keys: list[Key]) -> Table:
    if names := [_tidy(key) for key in keys if isinstance(key, str)]:
        delimiter, (skipped, header) = _find_header(source, names)
        least = max(place for place, name in enumerate(header, 1) if name)
    else:
        delimiter, lines = _find_body(source, [int(key) for key in keys])
        skipped, least = lines[0][0] - 1, _usual_width(lines)
        header = [""] * least
    places = [header.index(_tidy(key)) if isinstance(key, str) else key - 1 for key in keys]
    if max(places) >= len(header):
        raise InputError(f"there is no column {max(places) + 1}, as its rows have {len(header)}.")
    complete, incomplete, totals = list[Line](), [], Totals()
    for number, cells in source.lines(delimiter, skipped):
        if len(cells) < max(least, max(places) + 1) or any(cells[len(header) :]):
            unnamed = len(cells) == len(header) + 1 and not complete
            raise InputError(
                f"line {number} has {len(cells)} fields, but the table has {len(header)}."
                + " If the first is a row name from R, write with row.names = FALSE." * unnamed
            )
        if source.shared and any((number, place) in source.shared for place in places):
            raise InputError(
                f"line {number} shares a merged number with the line above, which could count "
                "once or for each. Unmerge the cells, and fill them in."
            )
        picked = [cells[place] for place in places]
        if any(map(is_missing, picked)):
            incomplete.append(number)
        else:
            totals.see(number, cells)
            complete.append((number, picked))
    if not complete:
        raise InputError("no row has a value in every named column.")
    numbers = [number for number, _ in complete]
    columns = {
        key: Column(key, numbers, [cells[k] for _, cells in complete], delimiter)
        for k, key in enumerate(keys)
    }
    totals.refuse([column.cells for column in columns.values()])
    hidden = len(source.hidden.intersection(numbers))
    return Table(columns, incomplete, min(numbers[:1] + incomplete[:1]), hidden)
