"""Keeps a group from making the same pods in the same places when they do not last there.

A node is avoided only by the group that met the rejection. That may be down to its pods' size, and
one tenant must not be able to close a node to the others.
"""

from msgspec import Struct

from muster.api.names import Reason, Why
from muster.engine.groups.holdings import FIRST_BACK_OFF, LONGEST_BACK_OFF, Holdings, pause_after
from muster.engine.model.clock import Clock
from muster.engine.model.group import Deletions, Gang, Group, Rejections
from muster.engine.model.pod import Placeholder, Pod, Stage
from muster.engine.state.agenda import Agenda
from muster.engine.state.outbox import Outbox

_DELETION_WINDOW = 60.0
_DELETIONS_FOR_EACH = 4


class Setbacks(Struct):
    clock: Clock
    agenda: Agenda
    outbox: Outbox
    holdings: Holdings

    def rejected(self, group: Group, pod: Pod) -> None:
        now, record = self.clock.now, group.rejections
        if record is None or now > record.until + LONGEST_BACK_OFF:
            record = group.rejections = Rejections()
        if now >= record.round_ends:
            record.rounds, record.round_ends = record.rounds + 1, now + FIRST_BACK_OFF
        is_place = isinstance(pod, Placeholder)
        what = "a placeholder" if is_place else f"pod {pod.name}"
        message = f"the kubelet of node {pod.node_name} rejected {what}: {pod.rejection}"
        if pod.node_name not in record.nodes:
            record.nodes = (*record.nodes, pod.node_name)
            self.outbox.warn(group, "RejectedByNode", f"{message}. Other nodes are tried next")
        if is_place:  # a member is replaced at its controller's pace
            # It may have been whole until the kubelet answered, which reset its attempts.
            group.attempts = max(group.attempts, record.rounds - 1)
            self.back_off(group, message)
        pause = pause_after(record.rounds - 1)
        record.until = max(now + pause, group.retry_at) + pause
        self.agenda.touch(group)

    def deleted(self, group: Group) -> None:
        """Replacing a placeholder at once is right now and then, but not for ever."""
        record = group.deletions
        if record is None or self.clock.now > record.until:
            record = group.deletions = Deletions(self.clock.now + _DELETION_WINDOW)
        record.count, record.among = record.count + 1, max(record.among, len(group.placeholders))
        if record.count > _DELETIONS_FOR_EACH * record.among:
            self.fail(group, "something keeps deleting its placeholders")

    def fail(self, group: Group, message: str) -> None:
        if group.retry_at <= self.clock.now:
            self.outbox.warn(group, "PlaceholderFailed", message)
        self.back_off(group, message)

    def back_off(self, group: Group, message: str) -> None:
        if group.retry_at <= self.clock.now:
            self.holdings.back_off(group, Why(Reason.WAITING_FOR_NODES, message))

    def review(self, group: Group) -> None:
        """Call as its step begins."""
        if (record := group.rejections) is None:
            return
        if self.agenda.is_due(group, record.until):
            record.nodes = ()
        for pod in group.members if isinstance(group, Gang) else ():
            if pod.stage is Stage.WAITING and pod.shape.rules.avoided != record.nodes:
                self.holdings.asks.withdraw(pod)
                pod.reshape(pod.shape.avoiding(record.nodes))
