"""The facts and accounts that every part of the engine shares."""

import logging
import math
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

from muster.api.objects import LimitRange, PriorityClass, RuntimeClass
from muster.engine.budgets import Budgets
from muster.engine.clock import Clock, wake
from muster.engine.decisions import Decision, Notice
from muster.engine.ledger import Ledger
from muster.engine.namespaces import Namespaces
from muster.engine.native_quota import NativeQuotas
from muster.engine.pod import HolderRef, Pod
from muster.engine.queues import Queue, QueueTree
from muster.engine.settings import Settings
from muster.engine.volumes import Volumes

if TYPE_CHECKING:
    from muster.engine.holder import Holder

_MOST_ROUNDS = 20_000
_LONGEST_NOTICE = 600


class World:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.clock = Clock()
        self.namespaces = Namespaces()
        self.queues = QueueTree(settings.queue_defaults)
        self.ledger = Ledger(self.namespaces, self.clock)
        self.nodes = self.ledger.nodes
        self.volumes = Volumes()
        self.budgets = Budgets()
        self.native_quotas = NativeQuotas()
        self.priority_classes: dict[str, PriorityClass] = {}
        self.runtime_classes: dict[str, RuntimeClass] = {}
        self.limit_ranges: dict[str, LimitRange] = {}
        self.pods: dict[str, Pod] = {}
        # Those whose queue may change whenever any Queue does.
        self.choosers: dict[Pod | Holder, None] = {}
        self.decisions: list[Decision] = []
        # What to look at again in the next step. Dicts keep the order.
        self.stale_pods: dict[Pod, None] = {}
        self.stale_holders: dict[Holder, None] = {}

    def touch(self, pod: Pod) -> None:
        self.stale_pods[pod] = None

    def notice_for(self, pod: Pod) -> float:
        """How long evicting the pod for a booking would take; for ever if it may not be."""
        guarded = self.budgets.selecting(pod) or not pod.preemptible or pod.shape.traits.quota_only
        return math.inf if guarded or pod.notice > _LONGEST_NOTICE else pod.notice

    def preferred(self, subject: "Pod | Holder", about: Pod | HolderRef, names: str) -> str:
        """The first of these queues that its namespace can use; empty if there is none."""
        if not names:
            return ""
        namespace = self.namespaces[about.namespace]
        known = subject in self.choosers
        self.choosers[subject] = None
        for name in names.split(","):
            queue = self.queues.by_name.get(name.strip())
            if queue and not self.queues.refusal(queue, namespace):
                return queue.name
        if not known:
            message = (
                f"no Queue that it may use is named {names}, so queue {namespace.queue} is used"
            )
            self.decisions.append(Notice(about, "QueueFallback", message))
        return ""

    def rounds(self, of: str) -> Iterator[int]:
        """Bounds a loop that should end by itself, so that a fault cannot hang the operator."""
        yield from range(_MOST_ROUNDS)
        if not self.settings.isolate_faults:
            raise RuntimeError(f"{of} does not come to rest")
        logging.getLogger(__name__).error("%s does not come to rest; going on shortly", of)
        self.clock.alarm(self, self.clock.now + 1, wake)

    def guarded(self, action: Callable[[], object], subject: Pod | HolderRef) -> bool:
        """Run what concerns one object, so that a fault in it does not stop the rest."""
        try:
            action()
        except Exception as error:
            if not self.settings.isolate_faults:
                raise
            logging.getLogger(__name__).exception("cannot handle %s", subject)
            self.decisions.append(Notice(subject, "InternalError", repr(error), warning=True))
            return False
        return True

    def depend(self, subject: "Pod | Holder", queue: Queue | None) -> None:
        """Have the subject looked at again whenever this queue is edited."""
        if subject.named_queue is not queue:
            if subject.named_queue is not None:
                del subject.named_queue.dependents[subject]
            if queue is not None:
                queue.dependents[subject] = None
            subject.named_queue = queue
