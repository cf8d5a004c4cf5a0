"""Fill the page. It needs no other file, runs no script, and keeps users' names as text."""

from base64 import b64encode
from collections.abc import Hashable, Mapping
from typing import Any, NamedTuple

from jinja2 import Environment, PackageLoader, StrictUndefined

from bayesodds.comparison.result import Comparison
from bayesodds.io.runs.run import Run
from bayesodds.io.runs.surface_summary import ranges, sentences
from bayesodds.numerics.printing import printable
from bayesodds.report import tables

MOST_DETAILED = 8  # models whose parameters are shown
_MOST_CONFIG_CHARACTERS = 10_000


class Picture(NamedTuple):
    svg: bytes
    stem: str

    @property
    def address(self) -> str:
        return f"data:image/svg+xml;base64,{b64encode(self.svg).decode()}"


def detailed(comparison: Comparison) -> list[Hashable]:
    """Return the models whose parameters are shown. Of a formula's, the best and the fullest."""
    if comparison.terms is not None:
        return [*dict.fromkeys([comparison.best, comparison.names[0]])]
    return comparison.leading(MOST_DETAILED)


def _as_text(value: Any) -> Any:
    return value if hasattr(value, "__html__") else printable(str(value).expandtabs(4))


def filled(template: str, **values: Any) -> str:
    environment = Environment(
        loader=PackageLoader(__package__, ""),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=_as_text,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    return environment.get_template(template).render(tables=tables, **values)


def shown_config(config: bytes | None) -> str | None:
    text = (config or b"").decode("utf-8-sig")
    return "\n".join(text.splitlines()) if 0 < len(text) <= _MOST_CONFIG_CHARACTERS else None


def render(run: Run, pictures: Mapping[tuple[str, Any], Picture], config: bytes | None) -> str:
    return filled(
        "page.html",
        run=run,
        record=run.record,
        comparison=run.comparison,
        about=run.comparison.about,
        detailed=detailed(run.comparison),
        pictures=pictures,
        ranges=ranges,
        sentences=sentences,
        config=shown_config(config),
    )
