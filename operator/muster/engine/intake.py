"""Brings the ledger and the backlog in line with what is known of one pod."""

from functools import partial

from muster.api import names
from muster.api.names import Reason
from muster.engine.asks import Demand
from muster.engine.decisions import Lift, Release
from muster.engine.holder import Parts
from muster.engine.holders import Holders
from muster.engine.nodes import Node
from muster.engine.pod import Placeholder, Pod, Stage, Why
from muster.engine.queues import Queue

# The webhook can learn of a namespace's new label before our own watch does.
_NAMESPACE_LAG = 2.0


class Intake:
    def __init__(self, parts: Parts, holders: Holders) -> None:
        self._world, self._waitlist, self._launcher, self._granter, _ = parts
        self._holders = holders
        self._unmanaged_since: dict[Pod, float] = {}
        self._unplanned: list[Pod] = []
        self._put_off: dict[Pod, None] = {}

    def file_lone_pods(self) -> None:
        """What becomes of the others can depend on pods that have not been told yet."""
        world = self._world
        stale, world.stale_pods = world.stale_pods, {}
        for pod in stale:
            waits = pod.gated and world.namespaces[pod.namespace].managed
            if waits and not (pod.group or pod.reservation or world.settings.observe):
                world.guarded(partial(self._sync, pod), pod)
            else:
                self._put_off[pod] = None

    def run(self) -> None:
        world = self._world
        if self._put_off:
            world.stale_pods, self._put_off = self._put_off | world.stale_pods, {}
        while world.stale_pods:
            stale, world.stale_pods = world.stale_pods, {}
            for pod in stale:
                world.guarded(partial(self._sync, pod), pod)
        while self._unplanned:
            self._guess_node(self._unplanned.pop())

    def _sync(self, pod: Pod) -> None:
        if pod.stage is Stage.ENDED:
            return
        managed = self._world.namespaces[pod.namespace].managed
        if pod.stage is Stage.GRANTED and not (managed and self._grant_stands(pod)):
            self._launcher.revoke(pod)
        if pod.finished:
            self._end(pod)
        elif isinstance(pod, Placeholder):
            self._sync_placeholder(pod)
        elif not managed:
            self._sync_unmanaged(pod)
        elif pod.stage is Stage.GRANTED:
            self._holders.touch_for(pod)
        elif pod.stage is Stage.WAITING and pod.gated and self._world.settings.observe:
            self._let_through(pod)
            self._sync_running(pod)
        elif pod.stage is Stage.WAITING and (pod.gated or pod.other_gates):
            self._sync_waiting(pod)
        else:
            self._sync_running(pod)

    def _grant_stands(self, pod: Pod) -> bool:
        charged = pod.charge.requests if pod.charge else {}
        resized = any(amount > charged.get(name, 0) for name, amount in pod.requests.items())
        return pod.gated and not (pod.finished or pod.leaving or resized)

    def _stop_waiting(self, pod: Pod) -> None:
        self._waitlist.withdraw_alone(pod)
        self._world.volumes.forget(pod)
        pod.why = None

    def _end(self, pod: Pod) -> None:
        world = self._world
        self._stop_waiting(pod)
        self._holders.leave(pod)
        self._launcher.settled(pod)
        self._unmanaged_since.pop(pod, None)
        world.ledger.release(pod)
        world.depend(pod, None)
        world.choosers.pop(pod, None)
        world.clock.cancel(pod)
        if isinstance(pod, Placeholder) and not pod.gone and not pod.released:
            pod.released = True
            world.decisions.append(Release(pod))  # its kubelet refused or evicted it
        pod.stage = Stage.ENDED
        if pod.gone and world.pods.get(pod.key) is pod:
            del world.pods[pod.key]

    def _sync_placeholder(self, place: Placeholder) -> None:
        world = self._world
        managed = world.namespaces[place.namespace].managed
        # No webhook vouches for the marks of a pod in an unmanaged namespace.
        if managed or self._holders.find(place.holder):
            self._holders.join(place)
        if place.node_name or place.unschedulable:
            self._launcher.settled(place)
        if not place.spent:
            queue = world.queues.named(place.admitted_queue or place.namespace) if managed else None
            world.ledger.charge(place, queue, self._node(place.node_name or place.pinned_to))

    def _sync_unmanaged(self, pod: Pod) -> None:
        world = self._world
        self._stop_waiting(pod)
        self._holders.leave(pod)
        self._launcher.settled(pod)
        world.depend(pod, None)
        world.clock.cancel(pod)
        if pod.gated and pod.stage is Stage.WAITING:
            due = self._unmanaged_since.setdefault(pod, world.clock.now) + _NAMESPACE_LAG
            if due > world.clock.now:
                world.clock.alarm(pod, due, world.touch)
                return
            self._let_through(pod)
        if node := self._node(pod.node_name or pod.nominated):
            world.ledger.charge(pod, None, node)
        else:
            world.ledger.release(pod)

    def _let_through(self, pod: Pod) -> None:
        self._launcher.steer(pod, "")
        pod.stage = Stage.LIFTED
        self._world.decisions.append(Lift(pod, "", ""))

    def _sync_waiting(self, pod: Pod) -> None:
        world = self._world
        self._unmanaged_since.pop(pod, None)
        pod.why = None
        if pod.nominated and not pod.ask:
            self._launcher.unsteer_later((pod,))
        if pod.leaving:
            pod.why = Why(Reason.WAITING_FOR_TURN, "this pod is being deleted")
        elif pod.other_gates:
            gates = ", ".join(pod.other_gates)
            pod.why = Why(Reason.OTHER_GATES, f"other scheduling gates must go first: {gates}")
        elif pod.claims:
            pod.why = world.volumes.resolve(pod)
        if self._holders.join(pod):
            if pod.why or (pod.ask and pod.shape not in pod.ask.demand.shapes):
                self._waitlist.withdraw_alone(pod)
            return
        queue = self._named_queue(pod)
        world.depend(pod, queue)
        pod.why = world.queues.refusal(queue, world.namespaces[pod.namespace]) or pod.why
        if pod.why:
            self._waitlist.withdraw_alone(pod)
        else:
            self._waitlist.submit_alone(pod, queue)

    def _sync_running(self, pod: Pod) -> None:
        world = self._world
        fresh = pod.stage is Stage.WAITING or not (pod.charge and pod.charge.queue)
        pod.stage = Stage.LIFTED
        self._stop_waiting(pod)
        self._holders.join(pod)
        if pod.node_name or pod.unschedulable:
            self._launcher.settled(pod)
        if pod.node_name:
            pod.stranded = False
            world.clock.cancel(pod)
            node = self._node(pod.node_name)
        elif fresh:
            node = self._node(pod.nominated or pod.only_node)
            self._launcher.expect_binding(pod)
            if node is None:
                self._unplanned.append(pod)
        else:
            node = pod.charge.node if pod.charge else None
        world.ledger.charge(pod, self._charged_queue(pod), node)

    def _guess_node(self, pod: Pod) -> None:
        """A pod that is lifted and unbound is about to take room somewhere."""
        if pod.charge and pod.charge.node is None:
            plan, _ = self._granter.plan([pod], Demand.of([pod]), None)
            if plan:
                self._world.ledger.charge(pod, pod.charge.queue, self._world.nodes.slots[plan[0]])

    def _named_queue(self, pod: Pod) -> Queue:
        default = self._world.namespaces[pod.namespace].queue
        name = pod.labels.get(names.QUEUE_LABEL) or self._world.preferred(
            pod, pod, pod.preferred_queue
        )
        return self._world.queues.named(name or default)

    def _charged_queue(self, pod: Pod) -> Queue:
        """The queue that admitted it. One that was never gated pays where it would have waited."""
        world = self._world
        if pod.admitted_queue:
            world.depend(pod, None)
            return world.queues.named(pod.admitted_queue)
        namespace = world.namespaces[pod.namespace]
        holder = self._holders.reservation_of(pod) or self._holders.gang_of(pod)
        queue = self._named_queue(pod)
        if holder and holder.spec.queue:
            queue = world.queues.named(holder.spec.queue)
        world.depend(pod, queue)
        if world.queues.refusal(queue, namespace):
            return world.queues.named(namespace.queue)
        return queue

    def _node(self, name: str) -> Node | None:
        return self._world.nodes.named(name) if name else None
