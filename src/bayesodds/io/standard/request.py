"""What the requests share."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, ClassVar

from typer import Option

from bayesodds.errors import InputError
from bayesodds.io.tables.options import Reading

if TYPE_CHECKING:
    from bayesodds.comparison.result import Comparison

_OF_A_FILE = ("column", "group", "subject", "level", "success")
Alternative = Annotated[str, Option(help="two-sided, greater or less.")]
Interval = Annotated[
    tuple[float, float] | None, Option(metavar="LOW HIGH", help="An interval as the null.")
]


@dataclass
class Source:
    """The file, if there is one. `notes` gathers what was made of it."""

    path: Path | None
    reading: Reading
    notes: list[str] = field(default_factory=list)

    def columns(self, numbers: list[str], labels: list[str], either: Any = ()) -> Any:
        from bayesodds.io.tables.frames import read_frame

        if self.path is None:
            raise InputError("Give the file to read.")
        frame, notes = read_frame(self.path, self.reading, numbers, labels, either)
        self.notes += notes
        return frame

    def is_file(self, **instead: Any) -> bool:
        """Whether the data come from the file, and not from these options."""
        given = [value is not None for value in instead.values()]
        if any(given) if self.path else not all(given):
            raise InputError(f"Give either a file, or {' and '.join(instead)}.")
        return self.path is not None


@dataclass(kw_only=True)
class Request:
    arguments: ClassVar[tuple[str, ...]] = ()  # the fields that a command takes by position
    has_rows: ClassVar[bool] = True  # whether the test gets the file's rows, and not their totals

    def compare(self, source: Source) -> Comparison:
        raise NotImplementedError

    def answer(self, path: Path | None, reading: Reading) -> Comparison:
        for name in (name for name in _OF_A_FILE if path is None and getattr(self, name, None)):
            raise InputError(f"There is no file to read {name} from. Give one, or omit {name}.")
        found = self.compare(source := Source(path, reading))
        assert found.about is not None
        notes = (*dict.fromkeys(source.notes), *found.about.notes)
        return replace(found, about=replace(found.about, notes=notes))


@dataclass(kw_only=True)
class WithPrior(Request):
    scale: Annotated[float | None, Option(help="The scale of the effect's prior.")] = None
    location: Annotated[float | None, Option(help="Its centre. [default: 0]")] = None
    df: Annotated[
        float | None, Option(help="Its degrees of freedom: 1 is Cauchy, and inf is normal.")
    ] = None
    alternative: Alternative = "two-sided"

    def prior(self, **default: float) -> dict[str, Any]:
        from bayesodds.standard.effect import Prior

        given = {name: getattr(self, name) for name in Prior._fields}
        prior = Prior(**default | {name: v for name, v in given.items() if v is not None})
        return {"prior": prior, "alternative": self.alternative}


def listed(given: list[str] | None) -> list[str]:
    """An option may be repeated, or list its names with commas."""
    return [name.strip() for names in given or () for name in names.split(",")]


def numbers_in(name: str, text: str) -> list[float]:
    try:
        return [float(part) for part in text.split(",")]
    except ValueError:
        raise InputError(f"{name} must be numbers with commas between, not {text!r}.") from None
