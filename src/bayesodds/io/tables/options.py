"""How a data file is to be read. Each field is an option of the commands and a key of configs."""

import re
import shlex
from dataclasses import dataclass
from typing import Annotated

from typer import Option

Key = str | int  # a column's name, or its position from 1
_LINES = r"(\d+(-\d+)?(, ?|$))+"
_FORMS = {
    "delimiter": (r"[^\w\r\n\"']|tab", "one character, or tab"),
    "quote": ("[\"']?", "a quotation mark, or empty"),
    "decimal": ("[.,]", "a point or a comma"),
    "header": (r"\d+", "a line's number, or 0"),
    "skip": (_LINES, "lines, as in 2,5-9"),
    "keep": (f"{_LINES}|all", "lines, as in 2,5-9, or all"),
    "labels": ("exact|loose", "exact or loose"),
}


def as_key(given: str) -> Key:
    """Digits are a position up to 99. A larger number is a name, such as a year."""
    return int(given) if given.isdecimal() and 1 <= int(given) <= 99 else given


def spans(lines: str | None) -> list[range]:
    ends = re.findall(r"(\d+)-?(\d*)", "0-9999999999" if lines == "all" else lines or "")
    return [range(int(first), int(last or first) + 1) for first, last in ends]


@dataclass(kw_only=True)
class Reading:
    """Messages name an option as `skip 4`, which `spell` puts in the words of the interface."""

    sheet: Annotated[str | None, Option(help="Which sheet, if several are filled.")] = None
    encoding: Annotated[str | None, Option(help="If not UTF-8, UTF-16 or Windows-1252.")] = None
    delimiter: Annotated[str | None, Option(help="The character between fields, or tab.")] = None
    quote: Annotated[str | None, Option(help="The mark round a field, or '' for none.")] = None
    decimal: Annotated[str | None, Option(help="The decimal mark: . or ,")] = None
    header: Annotated[int | None, Option(help="The line of the names, or 0 for none.")] = None
    skip: Annotated[str | None, Option(help="Lines to leave out, as in 2,5-9.")] = None
    keep: Annotated[str | None, Option(help="Lines that are data, however they look.")] = None
    missing: Annotated[
        list[str] | None, Option(help="A marker of missing values. '' turns off NA etc.")
    ] = None
    counts: Annotated[str | None, Option(help="The column of row counts, or 0 for none.")] = None
    labels: Annotated[str | None, Option(help="Whether case matters: exact or loose.")] = None

    def spell(self, name: str, value: str | None) -> str:
        return f"--{name}" + ("" if value is None else f" {shlex.quote(value)}")

    def faults(self) -> list[str]:
        return [
            f"{self.spell(name, None)} must be {words}, not {value!r}."
            for name, (form, words) in _FORMS.items()
            if (value := getattr(self, name)) is not None and not re.fullmatch(form, str(value))
        ]
