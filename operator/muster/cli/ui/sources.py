"""All that the page is made from."""

from dataclasses import dataclass, field, replace
from typing import Any, Self

from muster.api import kinds, usage
from muster.cli.snapshot import Snapshot


@dataclass
class Sources:
    snapshot: Snapshot = field(default_factory=Snapshot)
    # As for a replay. None if any of it is hidden from the caller.
    surroundings: dict[kinds.Kind, dict[str, Any]] | None = None
    days: list[usage.Day] | None = None  # None if the caller may not read the records
    damaged: list[str] = field(default_factory=list)  # records

    def copy(self) -> Self:
        """The watches go on changing the tables while a thread reads these."""
        tables = {k: v.copy() for k, v in vars(self.snapshot).items() if isinstance(v, dict)}
        snapshot = replace(self.snapshot, **tables)  # type: ignore[arg-type]
        snapshot.past = self.days or []
        around = self.surroundings and {k: dict(table) for k, table in self.surroundings.items()}
        return replace(self, snapshot=snapshot, surroundings=around)
