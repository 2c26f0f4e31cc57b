"""Hands each object to the owner of its facts, and marks what must be looked at again."""

from typing import Any, TypeVar

from msgspec import Struct

from muster.api import crds, kinds, objects
from muster.api.duration import read_time
from muster.api.names import FENCE_LABEL, PAUSED_ANNOTATION
from muster.engine.device_facts import DeviceFacts
from muster.engine.groups.reconciler import Reconciler
from muster.engine.launch.fences import Fences
from muster.engine.model.decisions import Ref
from muster.engine.model.group import Gang, Group
from muster.engine.model.namespaces import Namespaces, read_namespace
from muster.engine.model.pod import Placeholder
from muster.engine.model.queues import Queue, QueueTree
from muster.engine.model.settings import Settings
from muster.engine.state.agenda import Agenda
from muster.engine.state.controls import Controls
from muster.engine.state.disruption_budgets import DisruptionBudgets
from muster.engine.state.flavors import Flavors
from muster.engine.state.freed import Freed
from muster.engine.state.groups import Groups
from muster.engine.state.ledger import Ledger
from muster.engine.state.native_quota import NativeQuotas
from muster.engine.state.nodes import Nodes
from muster.engine.state.owners import Owners
from muster.engine.state.pods import Pods
from muster.engine.state.queue_choices import QueueChoices
from muster.engine.state.templates import Templates
from muster.engine.state.volumes import Volumes
from muster.engine.state.workloads import Workloads
from muster.engine.waiting.asks import Asks

T = TypeVar("T")


class Facts(Struct):
    settings: Settings
    agenda: Agenda
    freed: Freed
    pods: Pods
    groups: Groups
    owners: Owners
    workloads: Workloads
    choices: QueueChoices
    volumes: Volumes
    namespaces: Namespaces
    queues: QueueTree
    nodes: Nodes
    flavors: Flavors
    templates: Templates
    budgets: DisruptionBudgets
    native_quotas: NativeQuotas
    asks: Asks
    reconciler: Reconciler
    devices: DeviceFacts
    fences: Fences
    controls: Controls
    ledger: Ledger
    _nodes_seen: int = -1
    _queues_seen: int = 0
    _flavors_changed: bool = False
    _changed_namespaces: set[str] = set()

    def tell(self, kind: kinds.Kind, key: str, view: Any) -> None:
        match kind.name:
            case kinds.POD.name if (
                view
                and FENCE_LABEL in view.metadata.labels
                and view.metadata.namespace == self.settings.namespace
            ):
                self.fences.observe(view)
            case kinds.POD.name:
                self.pods.observe(key, view)
            case kinds.NODE.name:
                node = self.nodes.observe(key, view)
                for pod in self.nodes.pods_on(node.index) if node else ():
                    moved = node and pod.queue and pod.shape.rules.site.flavor != node.flavor
                    self.agenda.touch_all([pod] * bool(moved or isinstance(pod, Placeholder)))
                    self.agenda.touch_all(self.groups.of(pod))
            case kinds.NAMESPACE.name:
                namespace = view and read_namespace(view.metadata, self.settings)
                if _store(self.namespaces, key, namespace):
                    self._changed_namespaces.add(key)
                if key == self.settings.namespace:
                    marks = view.metadata.annotations if view else {}
                    self.queues.pause_all(
                        marks.get(PAUSED_ANNOTATION, "").strip().lower() == "true"
                    )
            case kinds.FLAVOR.name:
                self._flavors_changed |= self.flavors.observe(key, view)
            case kinds.QUEUE.name:
                queue = self.queues.named(key)
                if view and key not in self.queues.specs and view.status.draining_since:
                    self.controls.recalled[key] = read_time(view.status.draining_since, 0)
                if _store(self.queues.specs, key, view and view.spec):
                    self.queues.former_parents.pop(key, None)
                    if view is None and queue.used:
                        self.queues.recall(key, [level.name for level in queue.path[1:2]])
                    for name in (key, *self.queues.namespace_children(key)):
                        self._reread_queue(name)
            case kinds.POD_GROUP.name | kinds.RESERVATION.name:
                self.reconciler.observe(kind.name, key, view)
            case kinds.VOLUME_CLAIM.name:
                self.agenda.touch_all(self.volumes.set_claim(key, view))
            case kinds.VOLUME.name:
                _store(self.volumes.volumes, key, view)
                self.agenda.touch_all(self.volumes.users_of_volume(key))
            case kinds.STORAGE_CLASS.name:
                _store(self.volumes.classes, key, view)
                self.agenda.touch_all(self.volumes.users_of_volume(""))
            case kinds.PRIORITY_CLASS.name:
                _store(self.templates.priority_classes, key, view)
                self.agenda.review_all(self.groups.reservations.values())
            case kinds.RUNTIME_CLASS.name:
                _store(self.templates.runtime_classes, key, view)
                self.agenda.review_all(self.groups.reservations.values())
            case kinds.RESOURCE_QUOTA.name:
                self.native_quotas.observe(key, view)
                self._review_waiting_groups(key.split("/")[0])
            case kinds.LIMIT_RANGE.name:
                _store(self.templates.limit_ranges, key, view)
                self._review_waiting_groups(key.split("/")[0])
            case kinds.JOB.name | kinds.REPLICA_SET.name | kinds.STATEFUL_SET.name:
                self.owners.observe(kind.name, key, view)
                if kind.name != kinds.JOB.name:
                    self.workloads.observe(kind.name, key, view)
            case kinds.DISRUPTION_BUDGET.name:
                self.budgets.observe(key, view)
            case _:
                self.devices.tell(kind, key, view)

    def set_namespace_queue(self, namespace: str, spec: crds.QueueSpec | str | None) -> None:
        """Give a namespace's implicit queue a spec, or say why none could be read for it."""
        if _store(self.queues.namespace_specs, namespace, spec):
            self._reread_queue(namespace)

    def set_admitted(self, group: Ref, role: str, pod: objects.PodTemplate | None) -> None:
        """Say what admission would make of a pod that this group describes."""
        if pod:
            self.templates.admitted[group.kind, group.key, role] = pod
        else:
            self.templates.admitted.pop((group.kind, group.key, role), None)
        if found := self.groups.find(group):
            self.agenda.review(found)

    def spread_changes(self) -> None:
        """For the facts that concern many pods or groups: once for all that were told."""
        self.devices.spread_changes()
        if self._flavors_changed:
            self._flavors_changed = False
            self.nodes.derive_all()
            self._take_out_of_line(list(self.queues.by_name.values()))
            self.agenda.touch_all([*self.pods.by_key.values(), *self.groups])
        while self.queues.to_reread:
            self._reread_queue(self.queues.to_reread.pop())
        self.controls.date_drains()
        if controlled := self.owners.controlled:
            self.owners.controlled, pods = set(), self.pods.by_key.values()
            self.agenda.touch_all(pod for pod in pods if pod.gated and pod.owner_uid in controlled)
        changed, self._changed_namespaces = self._changed_namespaces, set()
        if changed:
            self.agenda.touch_all(p for p in self.pods.by_key.values() if p.namespace in changed)
        if self._queues_seen != self.queues.version:
            self.agenda.touch_all(self.choices.with_preferences)
        if resized := self.owners.changed:
            self.owners.changed = set()
            gangs = self.groups.gangs.values()
            self.agenda.touch_all(g for g in gangs if not resized.isdisjoint(g.controllers))
        nodes_changed = self._nodes_seen != self.nodes.version
        for group in self.groups if nodes_changed or changed else ():
            if group.ref.namespace in changed:
                self.agenda.touch(group)
            elif nodes_changed and self._waits(group):
                self.agenda.review(group)
        self._nodes_seen, self._queues_seen = self.nodes.version, self.queues.version

    def _reread_queue(self, name: str) -> None:
        queue = self.queues.named(name)
        if self.queues.read(name) == (queue.policy, queue.defined, queue.invalid):
            return
        self._take_out_of_line(self.queues.affected_by(queue))
        self.freed.levels.update(queue.path)
        self.freed.users.update(queue.users)  # it may take their use from under a limit
        limit = queue.max_duration
        self._take_out_of_line(self.queues.reread(queue))
        self.controls.follow(queue)
        if queue.max_duration != limit:
            self.agenda.touch_all(self.ledger.charged_below(queue))

    def _take_out_of_line(self, affected: list[Queue]) -> None:
        for subject in [subject for below in affected for subject in self.choices.naming(below)]:
            for asking in (subject, *(subject.members if isinstance(subject, Group) else ())):
                self.asks.withdraw(asking)
            self.agenda.touch(subject)
        for below in affected:
            self.asks.backlog.forget(below)

    def _waits(self, group: Group) -> bool:
        if group.why or group in self.asks.of:
            return True
        # A member that asks alone has its gang's home, which a relabelled node can move.
        return (
            isinstance(group, Gang)
            and group.is_local
            and bool(group.followers or any(pod in self.asks.of for pod in group.members))
        )

    def _review_waiting_groups(self, namespace: str) -> None:
        here = (group for group in self.groups if group.ref.namespace == namespace)
        self.agenda.review_all(group for group in here if self._waits(group))


def _store(table: dict[str, T], name: str, value: T | None) -> bool:
    """Return whether that is a change."""
    old = table.get(name)
    if value is None:
        table.pop(name, None)
    else:
        table[name] = value
    return value != old
