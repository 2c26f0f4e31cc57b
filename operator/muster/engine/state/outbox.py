"""The decisions of the step that is under way."""

from muster.engine.model.decisions import Decision, Notice, Record
from muster.engine.model.group import Group, Subject


class Outbox(list[Decision]):
    def notice(self, subject: Subject, reason: str, message: str) -> None:
        self.append(Notice(subject.ref, reason, message))

    def warn(self, subject: Subject, reason: str, message: str) -> None:
        self.append(Notice(subject.ref, reason, message, warning=True))

    def warn_once(self, group: Group, reason: str, message: str) -> None:
        if message and group.ref.uid and message not in group.warned:
            group.warned.add(message)
            self.warn(group, reason, message)

    def place_lost(self, group: Group, node: str, cause: str) -> None:
        self.warn(group, "PlaceLost", f"lost a place on node {node}: {cause}")

    def record(self, group: Group) -> None:
        group.unrecorded += 1
        self.append(Record(group.ref))
