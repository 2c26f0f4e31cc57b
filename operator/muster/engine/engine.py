"""The engine's one entrance: tell it facts, step it with the time, and carry out its decisions."""

from typing import TypeVar

from muster.api import crds, objects
from muster.api.names import Reason
from muster.engine.admission import Admission
from muster.engine.asks import Ask
from muster.engine.decisions import (
    Decision,
    DeclareGroup,
    Evict,
    Fail,
    Hold,
    Lift,
    MarkRunning,
    Nominate,
    Notice,
    Record,
    Release,
)
from muster.engine.estimates import Estimate
from muster.engine.explain import Explainer
from muster.engine.gang import Gang
from muster.engine.granter import Granter
from muster.engine.holder import Holder, Parts
from muster.engine.holders import Holders
from muster.engine.intake import Intake
from muster.engine.launch import Launcher
from muster.engine.namespaces import read_namespace
from muster.engine.nodes import Node
from muster.engine.pod import Placeholder, Pod, Stage, Why, new_record
from muster.engine.preemption import Preemptor
from muster.engine.settings import Settings
from muster.engine.waitlist import Waitlist
from muster.engine.world import World

T = TypeVar("T")

# How long the watch may take to show a placeholder that we created and deleted again.
_WATCH_LAG = 30.0


class Engine:
    """Each `set_*` takes an object's key and its view, or None if it is gone, in any order."""

    def __init__(self, settings: Settings) -> None:
        world = self.world = World(settings)
        self.launcher = Launcher(world)
        self.waitlist = Waitlist(world, self.launcher)
        self.granter = Granter(world, self.waitlist, self.launcher)
        self._admission = Admission(world, self.waitlist, self.launcher, self.granter)
        self._explainer = Explainer(world, self.granter, self.waitlist)
        self._estimates = self._explainer.estimates
        parts = Parts(world, self.waitlist, self.launcher, self.granter, self._explainer)
        self.holders = Holders(parts)
        self._intake = Intake(parts, self.holders)
        self._preemptor = Preemptor(parts, self.holders)
        self._restarted = True
        self._nodes_version = -1
        self._queues_changed = False
        self._changed_namespaces: set[str] = set()

    def set_pod(self, key: str, view: objects.Pod | None) -> None:
        world = self.world
        pod = world.pods.get(key)
        if pod and (view is None or pod.uid not in ("", view.metadata.uid)):
            pod.gone = True
            world.touch(world.pods.pop(key))
            pod = None
        if view is not None:
            pod = pod or new_record(view.metadata)
            world.ledger.pods_moved |= pod.node_name != view.spec.node_name
            pod.observe(view)
            world.pods[key] = pod
            world.touch(pod)

    def set_node(self, name: str, view: objects.Node | None) -> None:
        node = self.world.nodes.update(view) if view else self.world.nodes.remove(name)
        if node:
            self._node_changed(node)

    def set_namespace(self, name: str, view: objects.Object | None) -> None:
        world = self.world
        old = world.namespaces.pop(name, None)
        if view:
            world.namespaces[name] = read_namespace(view.metadata, world.settings)
        if world.namespaces.get(name) != old:
            self._changed_namespaces.add(name)

    def set_queue(self, name: str, view: crds.Queue | None) -> None:
        specs = self.world.queues.specs
        if specs.get(name) == (view.spec if view else None):
            return
        _store(specs, name, view.spec if view else None)
        self._reread_queue(name)
        for namespace in self.world.queues.namespace_children(name):
            self._reread_queue(namespace)
        self._queues_changed = True

    def set_namespace_queue(self, namespace: str, spec: crds.QueueSpec | str | None) -> None:
        """Give a namespace's implicit queue a spec, or say why none could be read for it."""
        specs = self.world.queues.namespace_specs
        if specs.get(namespace) != spec:
            _store(specs, namespace, spec)
            self._reread_queue(namespace)

    def _reread_queue(self, name: str) -> None:
        tree = self.world.queues
        queue, facts = tree.named(name), tree.read(name)
        if facts == (queue.policy, queue.defined, queue.invalid):
            return
        affected = tree.affected_by(queue)
        for subject in [subject for below in affected for subject in below.dependents]:
            self._ask_again(subject)
        for below in affected:
            self.waitlist.backlog.forget(below)
        self.world.ledger.freed_queues.update(queue.path)
        queue.policy, queue.defined, queue.invalid = facts
        tree.relink(queue)

    def set_pod_group(self, key: str, view: crds.PodGroup | None) -> None:
        deleted = view is None or view.metadata.deletion_timestamp
        self.holders.set_group(key, None if deleted else view)

    def set_reservation(self, key: str, view: crds.Reservation | None) -> None:
        deleted = view is None or view.metadata.deletion_timestamp
        self.holders.set_reservation(key, None if deleted else view)

    def set_volume_claim(self, key: str, view: objects.VolumeClaim | None) -> None:
        self._touch_all(self.world.volumes.set_claim(key, view))

    def set_volume(self, name: str, view: objects.PersistentVolume | None) -> None:
        _store(self.world.volumes.volumes, name, view)
        self._touch_all(self.world.volumes.users_of_volume(name))

    def set_storage_class(self, name: str, view: objects.StorageClass | None) -> None:
        _store(self.world.volumes.classes, name, view)
        self._touch_all(self.world.volumes.users_of_volume(""))

    def set_priority_class(self, name: str, view: objects.PriorityClass | None) -> None:
        _store(self.world.priority_classes, name, view)
        for reservation in self.holders.reservations.values():
            reservation.touch()

    def set_runtime_class(self, name: str, view: objects.RuntimeClass | None) -> None:
        _store(self.world.runtime_classes, name, view)
        for reservation in self.holders.reservations.values():
            reservation.touch()

    def set_resource_quota(self, key: str, view: objects.ResourceQuota | None) -> None:
        self.world.native_quotas.set(key, view)
        self._touch_waiting_holders(key.split("/")[0])

    def set_limit_range(self, key: str, view: objects.LimitRange | None) -> None:
        _store(self.world.limit_ranges, key, view)
        self._touch_waiting_holders(key.split("/")[0])

    def _touch_waiting_holders(self, namespace: str) -> None:
        for holder in self.holders:
            if holder.ref.namespace == namespace and (holder.why or holder.ask):
                holder.touch()

    def set_disruption_budget(self, key: str, view: objects.DisruptionBudget | None) -> None:
        self.world.budgets.set(key, view)

    def confirm(self, decision: Decision) -> None:
        """The API server has taken this write, or its object is gone."""
        match decision:
            case Lift():
                pass  # it has counted since it was decided
            case Nominate(pod):
                self.launcher.nomination_written(pod)
            case Record(ref):
                if holder := self.holders.find(ref):
                    holder.unrecorded = max(holder.unrecorded - 1, 0)
                    holder.touch()
            case Evict(pod):
                self._preemptor.evicted(pod)
            case Release(place) if not place.uid:
                place.spent = place.deleted = True
                self.world.ledger.release(place)
                self.launcher.settled(place)
                due = self.world.clock.now + _WATCH_LAG
                self.world.clock.alarm(place, due, self._forget)

    def refuse(self, decision: Decision, message: str) -> None:
        """The API server has refused this write, and would refuse it again."""
        match decision:
            case Hold(place):
                released, place.released = place.released, True
                self._forget(place)
                if not released and (holder := self.holders.find(place.holder)):
                    reason = (
                        Reason.WAITING_FOR_QUOTA if "quota" in message else Reason.WAITING_FOR_NODES
                    )
                    holder.placeholder_failed(Why(reason, f"a placeholder was refused: {message}"))
            case Evict(pod) | Fail(pod):
                pod.evicted = False
                notice = Notice(pod, "EvictionRefused", message, warning=True)
                self.world.decisions.append(notice)
                self._preemptor.refused(pod, message)
                if gang := self.holders.gang_of(pod):
                    gang.patience.eviction_refused()
                    gang.notice("EvictionRefused", f"pod {pod.name}: {message}", warning=True)
                self.world.touch(pod)
            case DeclareGroup(ref):
                if isinstance(declared := self.holders.find(ref), Gang):
                    declared.declaration.error = message
                    declared.touch()
            case _:  # a nomination is a hint, and a status can be written later
                self.confirm(decision)

    def file_early(self, now: float) -> None:
        """Before the first step: put the lone pods told so far in line, and decide nothing."""
        self.world.clock.advance(now)
        self._touch_what_changed()
        self._intake.file_lone_pods()

    def step(self, now: float) -> list[Decision]:
        """Act on everything told so far."""
        world = self.world
        self._explainer.forget()
        world.clock.advance(now)
        self._touch_what_changed()
        for _ in world.rounds("a step"):
            if self._is_at_rest():
                break
        unmarked = world.ledger.applications.unmarked
        world.decisions += map(MarkRunning, unmarked)
        unmarked.clear()
        decisions, world.decisions = world.decisions, []
        return decisions

    def _is_at_rest(self) -> bool:
        """Take the next thing that is due, in the order in which each depends on the last."""
        world = self.world
        self._intake.run()
        self._touch_what_changed()
        if world.stale_pods:
            return False
        if world.stale_holders:
            self.holders.step()
            return False
        if self._restarted:  # room that victims have left belongs to their preemptor
            self._restarted = False
            self._preemptor.run(restarted=True)
        self._admission.run()
        if world.stale_holders or self._preemptor.run():
            return False
        if self.waitlist.untried or world.ledger.freed_queues:
            return False
        self.launcher.unsteer()
        self.launcher.advance()
        self._preemptor.start_evictions()
        return not world.stale_pods and not world.stale_holders

    def prune(self) -> None:
        """Forget the queues of namespaces and names that are no longer in use."""
        for queue in self.world.queues.prune():
            self.waitlist.backlog.forget(queue)
            self._estimates.forget(queue)

    @property
    def next_alarm(self) -> float:
        """When to step again if no fact arrives."""
        return self.world.clock.next_alarm

    def explain(self, pod: Pod) -> Why | None:
        """Say why a pod is still gated; None if it is not."""
        if pod.stage not in (Stage.WAITING, Stage.GRANTED) or not pod.gated:
            return None
        if pod.why:
            return pod.why
        if pod.ask:
            return self._explainer.explain(pod.ask)
        gang = self.holders.gang_of(pod)
        if gang and gang.patience.failed:
            return gang.patience.why_failing()
        holder = gang or self.holders.reservation_of(pod)
        if holder and pod.stage is Stage.WAITING:
            return holder.why_waiting(pod)
        return Why(Reason.WAITING_FOR_NODES, "admitted; its room on the nodes is being secured")

    def estimate(self, ask: Ask | None) -> Estimate | None:
        """Its position and start, if it is near the front of its queue or is a whole group's."""
        return self._estimates.of(ask) if ask else None

    def describe(self, pod: Pod) -> Why | None:
        """The reason, with the position and estimated start of one of its queue's first pods."""
        why = self.explain(pod)
        if why and pod.ask and (estimate := self.estimate(pod.ask)):
            return Why(why.reason, f"{why.message}. {estimate.describe(pod.ask.queue)}")
        return why

    def _ask_again(self, subject: Pod | Holder) -> None:
        if isinstance(subject, Pod):
            self.waitlist.withdraw_alone(subject)
            self.world.touch(subject)
            return
        subject.withdraw()
        subject.touch()
        for pod in subject.members:
            self.waitlist.withdraw_alone(pod)

    def _node_changed(self, node: Node) -> None:
        self.world.ledger.freed_nodes.add(node.index)
        self.world.ledger.pods_moved = True
        for pod in node.pods:
            if isinstance(pod, Placeholder):
                self.world.touch(pod)
            self.holders.touch_for(pod)

    def _touch_what_changed(self) -> None:
        if changed := self._changed_namespaces:
            self._touch_all([pod for pod in self.world.pods.values() if pod.namespace in changed])
        if self._queues_changed:
            self._queues_changed = False
            for subject in self.world.choosers:
                if isinstance(subject, Pod):
                    self.world.touch(subject)
                else:
                    subject.touch()
        nodes_changed = self._nodes_version != self.world.nodes.version
        if nodes_changed or changed:
            for holder in self.holders:
                waits = nodes_changed and (holder.ask or holder.why)
                if waits or holder.ref.namespace in changed:
                    holder.touch()
        self._nodes_version, self._changed_namespaces = self.world.nodes.version, set()

    def _touch_all(self, pods: list[Pod]) -> None:
        for pod in pods:
            self.world.touch(pod)

    def _forget(self, place: Placeholder) -> None:
        if not place.uid:
            place.gone = True
            self.world.touch(place)


def _store(table: dict[str, T], name: str, view: T | None) -> None:
    if view is None:
        table.pop(name, None)
    else:
        table[name] = view
