"""A file of any format as rows of text, which hold only their filled cells."""

import csv
import io
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import islice
from typing import Any, NamedTuple

from bayesodds.errors import InputError

Cells = dict[int, str]  # by place, from 0
LONE = "\x1f"  # the delimiter of a file with one column


class Row(NamedTuple):
    line: int
    cells: Cells
    width: int


@dataclass
class Source:
    """Either `text`, as UTF-8, or a `grid` of values by line and place.

    A grid's line 0 holds names that the format itself gives. `faults` says, by line and place,
    why a cell cannot be trusted. `value_labels` names the codes of a place.
    """

    text: bytes = b""
    grid: Callable[[], Iterable[tuple[int, Iterable[tuple[int, Any]]]]] | None = None
    hidden: set[int] = field(default_factory=set)
    faults: dict[tuple[int, int], str] = field(default_factory=dict)
    value_labels: dict[int, dict[Any, str]] = field(default_factory=dict)
    quote: str = '"'
    decimal: str = "."

    def shown(self, value: Any) -> str:
        if isinstance(value, float):
            return (
                "" if value != value else str(value).removesuffix(".0").replace(".", self.decimal)
            )
        return "" if value is None else str(value).strip()

    def quotes(self, cell: str) -> bool:
        return f'"{cell}"'.encode() in self.text

    def rows(self, delimiter: str, start: int = 0, strict: bool = True) -> Iterator[Row]:
        """Yield the rows that are not blank, from the line `start` on."""
        for line, values in self.grid() if self.grid else ():
            if line >= start and (cells := {p: t for p, v in values if (t := self.shown(v))}):
                yield Row(line, cells, max(cells) + 1)
        line = start = max(start, 1)
        lines = islice(io.TextIOWrapper(io.BytesIO(self.text), "utf-8"), start - 1, None)
        if delimiter == " ":  # R writes a quote within a field as \"
            lines = (text.strip().replace('\\"', "'") + "\n" for text in lines)  # type: ignore[assignment]
        form: dict[str, Any] = {"quotechar": self.quote or None, "strict": strict}
        reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, **form)
        try:
            for texts in reader:
                if cells := {p: t for p, text in enumerate(texts) if (t := text.strip())}:
                    yield Row(line, cells, len(texts))
                line = start + reader.line_num
        except csv.Error as error:
            if strict:
                raise InputError(
                    f"line {line} has a stray quote ({error}). If quotes are text, give `quote `."
                ) from error
