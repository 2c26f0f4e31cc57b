"""Which queue each pod and group names, so that it is looked at again when that is edited."""

from collections.abc import Collection

from msgspec import Struct

from muster.api.names import Why
from muster.engine.model.group import Subject
from muster.engine.model.namespaces import Namespace, Namespaces
from muster.engine.model.pod import Pod
from muster.engine.model.queues import Queue, QueueMarks, QueueTree
from muster.engine.state.outbox import Outbox


class QueueChoices(Struct):
    tree: QueueTree
    namespaces: Namespaces
    outbox: Outbox
    with_preferences: dict[Subject, None] = {}  # their choice may change whenever any Queue does
    _naming: dict[Queue, dict[Subject, None]] = {}

    def naming(self, queue: Queue) -> Collection[Subject]:
        return self._naming.get(queue, ())

    def namespace_of(self, subject: Subject) -> Namespace:
        return self.namespaces[(subject if isinstance(subject, Pod) else subject.ref).namespace]

    def choose(self, subject: Subject, marks: QueueMarks) -> tuple[Queue, Why | None]:
        """Return its queue, and why it cannot use that."""
        namespace, names = self.namespace_of(subject), marks.preferred
        if names and not (marks.of_group or marks.label or subject in self.with_preferences):
            self.with_preferences[subject] = None
            if not self.tree.first_usable(names, namespace):
                message = f"no Queue that it may use is named {names}, so queue {namespace.queue}"
                self.outbox.notice(subject, "QueueFallback", f"{message} is used")
        queue = self.tree.named(self.tree.choose(marks, namespace))
        self.set(subject, queue)
        return queue, self.tree.refusal(queue, namespace)

    def set(self, subject: Subject, queue: Queue | None) -> None:
        if (old := subject.named_queue) is queue:
            return
        subject.named_queue = queue
        if old is not None:
            del self._naming[old][subject]
            if not self._naming[old]:
                del self._naming[old]
        if queue is not None:
            self._naming.setdefault(queue, {})[subject] = None

    def forget(self, subject: Subject) -> None:
        self.set(subject, None)
        self.with_preferences.pop(subject, None)
