"""The quota and room that replicas have left, kept a short while for their replacements.

Nothing here is charged. A preemptor or a gang under repair may take a vacancy that is not firm.
"""

from collections.abc import Iterator

from msgspec import Struct, field

from muster.api.quantity import Resources
from muster.engine.model.ask import PASSING, REPLACEMENT, Access
from muster.engine.model.counts import add_counts
from muster.engine.model.node import Node
from muster.engine.model.queues import Queue, QuotaKey
from muster.engine.model.room import Room, Tally
from muster.engine.model.shape import Shape
from muster.engine.state.freed import Freed
from muster.engine.state.nodes import Nodes
from muster.engine.state.workloads import Lineage


class Vacancy(Struct, eq=False):
    lineage: Lineage
    shape: Shape  # of the pod that left it
    path: tuple[Queue, ...]  # empty if that was not managed
    node: Node | None
    firm: bool  # no other queue could have had that pod evicted


class Vacancies(Struct):
    nodes: Nodes
    freed: Freed
    version: int = 0
    by_lineage: dict[Lineage, dict[Vacancy, None]] = {}
    by_level: dict[Queue, Resources] = {}
    on_nodes: dict[int, int] = {}  # how many there are on each
    _firm_by_level: dict[Queue, Resources] = {}
    _room: Tally = field(default_factory=Tally)
    _firm_room: Tally = field(default_factory=Tally)
    _nodes_seen: int = -1

    def __iter__(self) -> Iterator[Vacancy]:
        return (vacancy for kept in self.by_lineage.values() for vacancy in kept)

    def quota(self, key: QuotaKey, access: Access) -> int:
        """What work with this access must leave alone."""
        kept = self.by_level if _respects_all(access) else self._firm_by_level
        return kept.get(key.scope, {}).get(key.resource, 0) if access.rank else 0

    def room(self, access: Access) -> Room:
        kept = self._room if _respects_all(access) else self._firm_room
        return (kept if access.rank else Tally()).grow(len(self.nodes.slots))

    def open(self, vacancy: Vacancy) -> None:
        self.by_lineage.setdefault(vacancy.lineage, {})[vacancy] = None
        self._count_quota(vacancy, 1)
        self._count_room(vacancy, 1)

    def close(self, vacancy: Vacancy) -> None:
        del self.by_lineage[vacancy.lineage][vacancy]
        if not self.by_lineage[vacancy.lineage]:
            del self.by_lineage[vacancy.lineage]
        self._count_quota(vacancy, -1)
        self._count_room(vacancy, -1)

    def drop_lost_nodes(self) -> None:
        """Another node may be given the index of one that has gone."""
        if self._nodes_seen == self.nodes.version:
            return
        self._nodes_seen = self.nodes.version
        for vacancy in self:
            if vacancy.node and not vacancy.node.present:
                self._count_room(vacancy, -1)
                vacancy.node = None

    def _count_quota(self, vacancy: Vacancy, sign: int) -> None:
        self.version += 1
        self.freed.levels.update(vacancy.path)
        for kept in (self.by_level, self._firm_by_level) if vacancy.firm else (self.by_level,):
            for level in vacancy.path:
                add_counts(kept.setdefault(level, {}), vacancy.shape.requests, sign)
                if not kept[level]:
                    del kept[level]

    def _count_room(self, vacancy: Vacancy, sign: int) -> None:
        if node := vacancy.node:
            for kept in (self._room, self._firm_room) if vacancy.firm else (self._room,):
                kept.grow(len(self.nodes.slots)).add(node.index, vacancy.shape.requests, sign)
            add_counts(self.on_nodes, {node.index: 1}, sign)
            self.freed.nodes.add(node.index)


def _respects_all(access: Access) -> bool:
    return access.rank is not None and (access.rank > REPLACEMENT or access.rank is PASSING)
