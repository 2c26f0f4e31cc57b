"""The Flavors, and to which of them a node belongs."""

from collections.abc import Iterable, Mapping

from msgspec import Struct

from muster.api import crds
from muster.engine.model.locality import UNFLAVORED, Flavor


class Flavors(Struct):
    by_name: dict[str, Flavor] = {}  # the oldest first
    names: tuple[str, ...] = ()  # sorted
    _created: dict[str, str] = {}

    def __bool__(self) -> bool:
        return bool(self.by_name)

    def observe(self, name: str, view: crds.Flavor | None) -> bool:
        """Return whether that is a change."""
        before, flavors = list(self.by_name.values()), dict(self.by_name)
        if view is None:
            flavors.pop(name, None)
            self._created.pop(name, None)
        else:
            selector = tuple(sorted(view.spec.node_selector.items()))
            flavors[name] = Flavor(name, selector, view.spec.tolerations)
            self._created[name] = view.metadata.creation_timestamp or ""
        self.by_name = {n: flavors[n] for n in sorted(flavors, key=lambda n: (self._created[n], n))}
        self.names = tuple(sorted(flavors))
        return before != list(self.by_name.values())

    def named(self, name: str) -> Flavor | None:
        return self.by_name.get(name) if name else UNFLAVORED

    def warning(self, names: Iterable[str]) -> str:
        """Of those that do not exist; empty if all do."""
        unknown = ", ".join(name for name in names if name and name not in self.by_name)
        known = f"there are {', '.join(self.names)}" if self.names else "there are none"
        return unknown and f"no Flavor is named {unknown}; {known}"

    def selecting(self, labels: Mapping[str, str]) -> list[Flavor]:
        return [
            flavor
            for flavor in self.by_name.values()
            if all(labels.get(key) == value for key, value in flavor.selector)
        ]

    def of(self, labels: Mapping[str, str]) -> Flavor | None:
        """The oldest keeps a node that several select, so a new mistake moves no work."""
        return next(iter(self.selecting(labels)), UNFLAVORED) if self.by_name else None
