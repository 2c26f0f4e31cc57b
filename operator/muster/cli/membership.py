"""A pod's queue, application and state, read from its marks as the operator reads them."""

from collections.abc import Iterator
from typing import Literal

from muster.api import names, objects
from muster.api.yunikorn import read_namespace_queue
from muster.cli.snapshot import Snapshot
from muster.engine.model.namespaces import Namespace, read_namespace
from muster.engine.model.queues import QueueMarks, QueueTree

State = Literal["Waiting", "Admitted", "Running", "Succeeded", "Failed"]


def is_gated(pod: objects.Pod) -> bool:
    """Whether it waits for admission. A gated placeholder only waits for a pod to stop."""
    gates = pod.spec.scheduling_gates
    return any(gate.name == names.GATE for gate in gates) and not is_placeholder(pod)


def is_placeholder(pod: objects.Pod) -> bool:
    metadata = pod.metadata
    return (
        names.PLACEHOLDER_LABEL in metadata.labels
        and names.HOLDER_ANNOTATION in metadata.annotations
    )


def is_fence(pod: objects.Pod) -> bool:
    """Muster's own pod, which guards a node's devices and is nobody's work."""
    return names.FENCE_LABEL in pod.metadata.labels and is_placeholder(pod)


def gang_key(pod: objects.Pod) -> str:
    """The key of the PodGroup that it belongs to or holds room for, if any."""
    metadata = pod.metadata
    name = metadata.labels.get(names.POD_GROUP_LABEL, "")
    if is_placeholder(pod):
        kind, _, rest = metadata.annotations[names.HOLDER_ANNOTATION].partition("/")
        name = rest.partition("/")[0] if kind == "PodGroup" else ""
    return name and f"{metadata.namespace}/{name}"


def state_of(pod: objects.Pod) -> State:
    """Admitted is lifted and not yet bound."""
    if pod.status.phase in ("Succeeded", "Failed"):
        return "Succeeded" if pod.status.phase == "Succeeded" else "Failed"
    if pod.spec.scheduling_gates:
        return "Waiting"
    return "Running" if pod.spec.node_name else "Admitted"


def refusal_in(conditions: tuple[objects.Condition, ...], kind: str) -> objects.Condition | None:
    """The condition of that type, if it is False."""
    return next((c for c in conditions if c.type == kind and c.status == "False"), None)


def own_mark(metadata: objects.Metadata, key: str) -> str | None:
    """A hold or priority that a pod has inherited does not count: its controller's is read live."""
    text = metadata.annotations.get(key)
    return None if text is None or inherits(metadata, key, text) else text


def inherits(metadata: objects.Metadata, key: str, text: str) -> bool:
    return f'"{key}":"{text}"' in metadata.annotations.get(names.INHERITED_ANNOTATION, "")


def application_of(pod: objects.Pod) -> str:
    """Its id, within the namespace."""
    return names.application_in(pod.metadata.labels) or f"pod/{pod.metadata.name}"


class Membership:
    """Make a new one after a Queue or a namespace has changed."""

    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot = snapshot
        installation = snapshot.installation
        self.namespaces = {
            name: read_namespace(view.metadata, installation.settings)
            for name, view in snapshot.namespaces.items()
        }
        tree = self.tree = QueueTree(installation.settings)
        tree.specs = {name: view.spec for name, view in snapshot.queues.items()}
        for name, view in snapshot.namespaces.items():
            translated = self.namespaces[name].managed and "yunikorn" in installation.dialects
            if translated and (spec := read_namespace_queue(view.metadata.annotations)):
                tree.namespace_specs[name] = spec
        for name in (*tree.specs, *tree.namespace_specs):
            tree.reread(tree.named(name))

    def namespace(self, name: str) -> Namespace:
        return self.namespaces.get(name) or Namespace(name, {}, False, name)

    def is_managed(self, pod: objects.Pod) -> bool:
        namespace = pod.metadata.namespace
        if self.namespace(namespace).managed:
            return True
        if self._snapshot.installation.known and namespace in self.namespaces:
            return False
        # manageAllNamespaces may be on, which only the pod's marks can show this caller.
        return is_gated(pod) or names.ADMITTED_QUEUE_ANNOTATION in pod.metadata.annotations

    def managed_pods(self) -> Iterator[objects.Pod]:
        return filter(self.is_managed, self._snapshot.pods.values())

    def queue_of(self, pod: objects.Pod) -> str:
        """The queue that is charged for it, or in which it waits."""
        metadata, snapshot = pod.metadata, self._snapshot
        if admitted := metadata.annotations.get(names.ADMITTED_QUEUE_ANNOTATION):
            return admitted
        labels, namespace = metadata.labels, self.namespace(metadata.namespace)
        group = snapshot.reservations.get(
            f"{namespace.name}/{labels.get(names.RESERVATION_LABEL, '')}"
        ) or snapshot.pod_groups.get(f"{namespace.name}/{labels.get(names.POD_GROUP_LABEL, '')}")
        marks = QueueMarks(
            (group.status.queue or group.spec.queue) if group else "",
            self._moved_to(metadata) or labels.get(names.QUEUE_LABEL, ""),
            metadata.annotations.get(names.PREFERRED_QUEUE_ANNOTATION, ""),
        )
        name = self.tree.choose(marks, namespace)
        waits = pod.spec.scheduling_gates or "queues" in snapshot.denied
        return name if waits else self.tree.payer(name, namespace)

    def _moved_to(self, pod: objects.Metadata) -> str:
        owner = pod.controller
        job = self._snapshot.jobs.get(f"{pod.namespace}/{owner.name}") if owner else None
        if job and owner and job.metadata.uid == owner.uid:
            return job.metadata.annotations.get(names.MOVED_TO_ANNOTATION, "")
        return ""
