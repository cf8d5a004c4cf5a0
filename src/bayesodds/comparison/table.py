"""A small table, as plain text for a terminal and as HTML for a notebook."""

from dataclasses import dataclass
from html import escape

from rich.cells import cell_len

from bayesodds.numerics.printing import printable


@dataclass(frozen=True)
class Table:
    header: tuple[str, ...]
    rows: list[tuple[str, ...]]
    notes: list[str]

    def text(self) -> str:
        # Not rich's table, which would cut digits off to fit a narrow terminal.
        cells = [[printable(cell) for cell in row] for row in (self.header, *self.rows)]
        widths = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]
        cells.insert(1, ["-" * width for width in widths])
        lines = [
            "  ".join(
                c + " " * (w - cell_len(c)) for c, w in zip(row, widths, strict=True)
            ).rstrip()
            for row in cells
        ]
        return "\n".join([*lines, "", *map(printable, self.notes)]).rstrip()

    def html(self) -> str:
        def line(tag: str, row: tuple[str, ...]) -> str:
            cells = (f"<{tag}>{escape(printable(cell))}</{tag}>" for cell in row)
            return f"<tr>{''.join(cells)}</tr>"

        body = "".join(line("td", row) for row in self.rows)
        notes = "".join(f"<p>{escape(printable(note))}</p>" for note in self.notes)
        # The classes stop notebooks from typesetting dollar signs in names.
        return (
            f'<div class="tex2jax_ignore mathjax_ignore"><table><thead>{line("th", self.header)}'
            f"</thead><tbody>{body}</tbody></table>{notes}</div>"
        )


class Tabulated:
    """Prints as its table."""

    def table(self) -> Table:
        raise NotImplementedError

    def __repr__(self) -> str:
        return self.table().text()

    def _repr_html_(self) -> str:
        return self.table().html()
