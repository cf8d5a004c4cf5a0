"""What a ready-made test says of itself, for the printed result and the report."""

from dataclasses import asdict, dataclass, field
from typing import Any, Self

from bayesodds.comparison.table import Table


@dataclass(frozen=True)
class About:
    """`effects` names the sites that a results section gives, and `axis` the prior's scale.

    `notes` tell what was made of the data, such as how many rows were dropped.
    """

    title: str
    prior: str
    descriptives: Table
    effects: dict[str, str] = field(default_factory=dict)  # in words, by site
    axis: str | None = None
    notes: tuple[str, ...] = ()
    follow_ups: dict[str, Table] = field(default_factory=dict)  # by heading

    def record(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_record(cls, record: dict[str, Any]) -> Self:
        def table(stored: dict[str, Any]) -> Table:
            return Table(tuple(stored["header"]), [*map(tuple, stored["rows"])], stored["notes"])

        kept = record["effects"], record["axis"], tuple(record["notes"])
        more = {heading: table(stored) for heading, stored in record["follow_ups"].items()}
        return cls(record["title"], record["prior"], table(record["descriptives"]), *kept, more)
