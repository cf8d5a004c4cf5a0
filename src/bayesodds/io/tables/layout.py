"""Find the table in a file: its delimiter, its header and its columns."""

import re
from itertools import islice
from statistics import mode
from typing import NamedTuple

from bayesodds.errors import InputError, suggest
from bayesodds.io.tables.cells import ERROR, MISSING, is_number, loosely, vocabularies
from bayesodds.io.tables.options import Key, Reading, spans
from bayesodds.io.tables.source import LONE, Cells, Row, Source

_HEAD = 200  # rows, from which the layout is judged
_GIVE_HEADER = "Give the header's line with `header LINE`, or `header 0` if there is none."
Heads = dict[str, list[Row]]  # by delimiter


class Layout(NamedTuple):
    """`start` is the header's line, or without `names` the first line of data."""

    delimiter: str
    start: int
    names: Cells
    width: int
    below: list[Row]


def folded(name: str) -> str:
    return " ".join(name.split()).casefold()


def _usual_width(rows: list[Row]) -> int:
    return mode([row.width for row in rows[::-1]] or [0])


def _under(source: Source, delimiter: str, header: Row, below: list[Row]) -> Layout:
    """Return the layout with this header. R's write.table gives its row names no name."""
    firsts = [row.cells.get(0, "") for row in below]
    shift = (
        not source.grid
        and {row.width for row in below} == {header.width + 1}
        and any(header.width in row.cells for row in below)
        and len({*firsts}) == len(firsts)
        and (source.quotes(firsts[0]) or (delimiter != "," and header.width > 1))
    )
    names = {place + shift: " ".join(name.split()) for place, name in header.cells.items()}
    width = header.width + shift
    # A lone column has no delimiter, and its commas are decimal marks.
    return Layout(delimiter if width > 1 else LONE, header.line, names, width, below)


def _by_name(source: Source, heads: Heads, wanted: set[str], line: int | None) -> Layout:
    """The header is the line that holds the names, and that the rows below it fit."""

    def merit(layout: Layout) -> tuple[int, ...]:
        found = len(wanted & {*map(folded, layout.names.values())})
        fits = bool(source.grid) or layout.width in (1, _usual_width(layout.below))
        unspaced = layout.delimiter != " " or not found or 0 not in layout.names
        # Spaces part fields only if nothing else does. The fullest line wins, and then the first.
        return found, fits, unspaced, found and len(layout.names), -layout.start, layout.width

    layouts = [
        _under(source, delimiter, row, rows[at + 1 :])
        for delimiter, rows in heads.items()
        for at, row in enumerate(rows[: _HEAD // 2])
        if line in (None, row.line)
    ]
    if not layouts:
        raise InputError(f"line {line} holds no names. {_GIVE_HEADER}")
    return max(layouts, key=merit)


def _is_name(cell: str, below: list[str]) -> bool | None:
    """Whether a cell names the column below it, or is a value. None if there is no telling."""
    labels = {loosely(other) for other in below if other.lower() not in MISSING}
    if ERROR.fullmatch(cell) or cell.lower() in MISSING or not labels:
        return None
    if 2 * sum(map(is_number, below)) > len(below):
        return False if is_number(cell) else any(map(str.isalpha, cell)) or None
    if loosely(cell) in labels or any(vocabularies({loosely(cell), label}) for label in labels):
        return False
    return bool(vocabularies(labels)) or 1 < len(labels) < len(below) or None


def _by_position(source: Source, delimiter: str, rows: list[Row]) -> Layout:
    """The header is the first line that is no title, if its cells read as names."""
    width, filled = _usual_width(rows), mode(len(row.cells) for row in rows[::-1])
    for at, row in enumerate(rows):
        below, texts = rows[at + 1 :], row.cells.values()
        columns = {p: [r.cells[p] for r in below if p in r.cells] for p in [*row.cells][:50]}
        votes = [_is_name(row.cells[p], column) for p, column in columns.items()]
        apart = bool(below) and (below[0].line > row.line + 1 or any(" " in t for t in texts))
        # Above one column, a title differs from a header only in that another name follows it.
        lone = apart and _is_name(min(below[0].cells.values()), min(columns.values())[1:])
        narrow = len(texts) < filled and (len(texts) == 1 or row.width < width - 1)
        if (narrow or (filled == 1 and lone)) and False not in votes:
            continue
        # One number on the line outweighs all names, and one familiar value outweighs two.
        against = len(votes) * any(map(is_number, texts)) + 2 * votes.count(False)
        layout = _under(source, delimiter, row, below)
        if layout.width > row.width or votes.count(True) > against:
            return layout
        if True in votes or ({*votes} == {None} and any(t[0].isalpha() for t in texts) and below):
            raise InputError(f"line {row.line} could be a name or a value. {_GIVE_HEADER}")
        break
    return Layout(delimiter, row.line, {}, width, rows[at:])


def find_layout(source: Source, keys: list[Key], reading: Reading) -> Layout:
    wanted, line = {folded(key) for key in keys if isinstance(key, str)}, reading.header
    last = max((key for key in keys if isinstance(key, int)), default=1)
    # Where another delimiter parts the lines too, the commas are decimal marks.
    usual = "\t;|," + " " * (bool(wanted) or last > 1)
    tried = (reading.delimiter or usual).replace("tab", "\t")
    skipped, heads = spans(reading.skip), Heads()
    for delimiter in LONE if source.grid else tried:
        every = source.rows(delimiter, line or 0, strict=False)
        heads[delimiter] = [
            *islice((r for r in every if all(r.line not in s for s in skipped)), _HEAD)
        ]
    delimiter = max(heads, key=lambda d: _usual_width(heads[d]) > 1)
    if not (rows := heads[delimiter]):
        raise InputError(f"it has no rows and no columns{f' from line {line} on' * bool(line)}.")
    if line or wanted or not rows[0].line:
        heads = heads if wanted else {delimiter: rows}
        return _by_name(source, heads, wanted, line if rows[0].line else 0)
    pairs = (re.fullmatch(r"[+-]?\d+(,\d+)?", ",".join(row.cells.values())) for row in rows)
    if tried == usual and delimiter == "," and last == 1 and all(pairs) and reading.decimal != ".":
        if not reading.decimal:
            raise InputError(
                f"from line {rows[0].line} on, a comma could part two columns or be a decimal "
                "mark. Give `decimal .` or `decimal ,` to say which."
            )
        delimiter, rows = "\t", heads["\t"]
    layout = Layout(delimiter, rows[0].line, {}, _usual_width(rows), rows)
    layout = layout if line == 0 else _by_position(source, delimiter, rows)
    # The rows of a sheet end where their cells do.
    return layout._replace(width=max(row.width for row in rows)) if source.grid else layout


def place_of(key: Key, layout: Layout) -> int:
    """A name may differ in case from the header's."""
    if isinstance(key, int):
        if key > layout.width:
            raise InputError(
                f"there is no column {key}, as its rows have {layout.width}. Check `delimiter`."
            )
        return key - 1
    places = [place for place, name in layout.names.items() if name == key]
    places = places or [p for p, name in layout.names.items() if folded(name) == folded(key)]
    if len(places) > 1:
        raise InputError(f"line {layout.start} has two columns named {key!r}. Give a position.")
    if not places:
        raise InputError(
            f"there is no column {key!r}. {suggest(key, layout.names.values())} Or give its "
            "position from 1, `header`, `delimiter` or `encoding`."
        )
    return places[0]
