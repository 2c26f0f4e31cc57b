"""What has come free since admission last looked. The owner of each fact reports here."""

from msgspec import Struct
from msgspec.structs import replace

from muster.engine.model.queues import Queue


class Freed(Struct):
    levels: set[Queue] = set()  # quota, or anything else that a queue limits
    nodes: set[int] = set()
    users: set[str] = set()  # whose own limits may now let more through
    pods_moved: bool = False  # which matters only to inter-pod terms
    contest_ended: bool = False  # an ask no longer competes for nodes

    def take(self) -> "Freed":
        taken = replace(self)
        self.levels, self.nodes, self.pods_moved, self.contest_ended = set(), set(), False, False
        self.users = set()
        return taken
