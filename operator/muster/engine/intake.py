"""Brings the ledger and the asks in line with what is known of each pod."""

from msgspec import Struct

from muster.api.names import UNKNOWN_FLAVOR, Reason, Why
from muster.engine.admission.bearers import Bearers
from muster.engine.admission.succession import Succession
from muster.engine.groups.losses import Losses
from muster.engine.groups.progress import Progress
from muster.engine.launch.launcher import Launcher
from muster.engine.model.ask import Demand
from muster.engine.model.clock import Clock
from muster.engine.model.decisions import Evict, Lift, Ref, Release
from muster.engine.model.locality import ANYWHERE, UNFLAVORED, Flavor
from muster.engine.model.node import Node
from muster.engine.model.pod import Placeholder, Pod, Stage
from muster.engine.model.queues import Queue
from muster.engine.model.settings import Settings
from muster.engine.preemption.time_limits import TimeLimits
from muster.engine.state.agenda import Agenda
from muster.engine.state.controls import Controls, held, held_gang
from muster.engine.state.device_claims import DeviceClaims
from muster.engine.state.faults import Faults
from muster.engine.state.flavors import Flavors
from muster.engine.state.groups import Groups
from muster.engine.state.ledger import Ledger
from muster.engine.state.outbox import Outbox
from muster.engine.state.pods import Pods
from muster.engine.state.queue_choices import QueueChoices
from muster.engine.state.volumes import Volumes
from muster.engine.state.workloads import Workloads, is_daemon
from muster.engine.waiting.asks import Asks
from muster.engine.waiting.available import Available

# The webhook can learn of a namespace's new label before our own watch does.
_NAMESPACE_LAG = 2.0


class Intake(Struct):
    settings: Settings
    clock: Clock
    agenda: Agenda
    outbox: Outbox
    faults: Faults
    pods: Pods
    groups: Groups
    choices: QueueChoices
    volumes: Volumes
    ledger: Ledger
    launcher: Launcher
    losses: Losses
    progress: Progress
    asks: Asks
    available: Available
    workloads: Workloads
    succession: Succession
    flavors: Flavors
    claims: DeviceClaims
    bearers: Bearers
    controls: Controls
    time_limits: TimeLimits
    _unmanaged_since: dict[Pod, float] = {}
    _unplanned: list[Pod] = []
    _put_off: dict[Pod, None] = {}

    def file_lone_pods(self) -> None:
        """What becomes of the others can depend on pods that have not been told yet."""
        stale, self.agenda.pods = self.agenda.pods, {}
        for pod in stale:
            waits = pod.gated and self.choices.namespaces[pod.namespace].managed
            alone = not (pod.gang or pod.reservation or pod.device_claims or pod.user_from)
            if waits and alone and not self.settings.observe:
                self.faults.guard(self._sync, pod)
            else:
                self._put_off[pod] = None

    def run(self) -> None:
        agenda = self.agenda
        if self._put_off:
            agenda.pods, self._put_off = self._put_off | agenda.pods, {}
        self.bearers.review()
        while agenda.pods:
            stale, agenda.pods = agenda.pods, {}
            for pod in stale:
                self.faults.guard(self._sync, pod)
        while self._unplanned:  # lifted and unbound, and so about to take room somewhere
            pod = self._unplanned.pop()
            if pod.charge and pod.node is None:
                found = self.available.place([pod], Demand.of([pod]))
                for index in found.plan:
                    self.ledger.charge(pod, pod.queue, self.ledger.nodes.slots[index])
                    if pod.admitted_queue and not pod.unschedulable:  # just before a restart
                        self.launcher.let_roam(pod, found.options)
        self.progress.take_news()

    def _sync(self, pod: Pod) -> None:
        if pod.stage is Stage.ENDED:
            return
        managed = self.choices.namespaces[pod.namespace].managed
        if pod.stage is Stage.GRANTED and (
            pod in self.claims.misjudged or not (managed and _grant_stands(pod))
        ):
            self.launcher.revoke(pod)
        if self.flavors.by_name and self.groups.gangs and managed and not pod.gang:
            self.groups.recall_own_gang(pod)
        if pod.service:  # as every replica is
            self.workloads.file(pod, managed)
        if pod.finished:
            self._end(pod)
        elif isinstance(pod, Placeholder):
            self._sync_placeholder(pod, managed)
        elif not managed:
            self._sync_unmanaged(pod)
        elif pod.stage is Stage.GRANTED:
            if self.claims.has_inherited(pod):  # or the quota would be free until its lift
                self.claims.resolve(pod)
                self.ledger.charge(pod, pod.queue, pod.node)
            self.agenda.report(pod, self.groups.of(pod))
        elif pod.stage is Stage.WAITING and pod.gated and self.settings.observe:
            self._let_through(pod)
            self._sync_running(pod)
        elif pod.stage is Stage.WAITING and (pod.gated or pod.other_gates):
            self._sync_waiting(pod)
        else:
            self._sync_running(pod)

    def _stop_waiting(self, pod: Pod) -> None:
        self.asks.withdraw(pod)
        self.volumes.forget(pod)
        self.bearers.forget(pod)
        pod.why = None

    def _drop_out(self, pod: Pod) -> None:
        self._stop_waiting(pod)
        self.groups.leave(pod)
        self.launcher.settled(pod)
        self.choices.forget(pod)
        self.clock.cancel(pod)

    def _end(self, pod: Pod) -> None:
        self.losses.note_end(pod)
        self.claims.forget(pod)
        self._drop_out(pod)
        self._unmanaged_since.pop(pod, None)
        if pod.service:
            self.succession.ended(pod)
        if pod.victim:
            self.ledger.meter.count_loss(pod)
        self.ledger.release(pod)
        self.time_limits.watch(pod)
        if isinstance(pod, Placeholder) and not pod.gone and not pod.released:
            pod.released = True
            self.outbox.append(Release(pod.ref))  # its kubelet refused or evicted it
        pod.stage = Stage.ENDED
        if pod.gone and self.pods.by_key.get(pod.key) is pod:
            del self.pods.by_key[pod.key]

    def _sync_placeholder(self, place: Placeholder, managed: bool) -> None:
        # No webhook vouches for the marks of a pod in an unmanaged namespace.
        if managed or self.groups.find(place.group):
            self.groups.join(place)
        if place.node_name or place.unschedulable:
            self.launcher.settled(place)
        if managed and place.deadline is not None and not (place.hurried or place.released):
            place.hurried = True  # a tenant can give it a long grace, and an image that uses it
            self.outbox.append(Release(place.ref))
        name = place.admitted_queue or place.namespace
        if place.uid and self.claims.concern(place):
            if managed:
                self.claims.users.charge_to([place], self.choices.tree.named(name), place.user)
            self.claims.resolve(place, managed)
        if not (place.spent or place.heir):
            queue = self.choices.tree.named(name) if managed else None
            node = self._node(place.node_name or place.pinned_to)
            # A place whose node leaves its flavor is lost, so that the others' stays theirs.
            self._follow_flavor(place, None if self._flavor_given(place) else node)
            self.ledger.charge(place, queue, node)

    def _sync_unmanaged(self, pod: Pod) -> None:
        self._drop_out(pod)
        if not pod.shape.is_as_stated:
            pod.reshape(pod.shape.at(ANYWHERE))
        if self.claims.concern(pod):
            self.claims.resolve(pod, managed=False)
        if pod.gated and pod.stage is Stage.WAITING:
            due = self._unmanaged_since.setdefault(pod, self.clock.now) + _NAMESPACE_LAG
            if due > self.clock.now:
                self.clock.alarm(pod, due, self.agenda.touch)
                return
            self._let_through(pod)
        if node := self._node(pod.node_name or pod.nominated) or self._awaited_on(pod):
            self.ledger.charge(pod, None, node)
        else:
            self.ledger.release(pod)

    def _awaited_on(self, pod: Pod) -> Node | None:
        """A DaemonSet's new pod can go nowhere else, so it has its room before it is bound."""
        nodes, due = self.ledger.nodes, pod.created + self.settings.replacement_timeout
        if due <= self.clock.now or pod.leaving or not is_daemon(pod, managed=False):
            return None
        if (node := nodes.by_name.get(pod.only_node)) is None:
            return None
        fits = all(nodes.free[name][node.index] >= n for name, n in pod.requests.items())
        if not (fits or pod.node is node):
            return None
        self.clock.alarm(pod, due, self.agenda.touch)
        return node

    def _let_through(self, pod: Pod) -> None:
        self.launcher.nominations.set(pod, "")
        pod.stage = Stage.LIFTED
        self.outbox.append(Lift(pod.ref))

    def _sync_waiting(self, pod: Pod) -> None:
        self._unmanaged_since.pop(pod, None)
        ask, pod.why = self.asks.of.get(pod), None
        if pod.nominated and not ask and not self._gathers_with_gang(pod):
            self.launcher.nominations.clear_later((pod,))
        if pod.shape.rules.avoided:  # it may have left the gang that did
            gang = self.groups.gang_of(pod)
            pod.reshape(pod.shape.avoiding(gang.avoided if gang else ()))
        self.controls.apply(pod)
        if pod.user_from:
            self._inherit_user(pod)
        if pod.leaving:
            pod.why = Why(Reason.WAITING_FOR_TURN, "this pod is being deleted")
        elif pod.on_hold:
            pod.why = held("pod", pod)
        elif pod.other_gates:
            gates = ", ".join(pod.other_gates)
            pod.why = Why(Reason.OTHER_GATES, f"other scheduling gates must go first: {gates}")
        elif pod.claims:
            pod.why = self.volumes.resolve(pod)
        if self.claims.concern(pod):
            if pod.why:  # it must not be the bearer that others wait for
                self.claims.forget(pod)
            pod.why = pod.why or self.claims.resolve(pod)
        if self.groups.join(pod):
            # Once a gang has started, its members ask alone.
            if not pod.why and (gang := self.groups.gang_of(pod)) and gang.spec.hold:
                pod.why, pod.was_held = held_gang(gang), True
            if pod.why or (ask and pod.shape not in ask.stated.shapes):
                self.asks.withdraw(pod)
            return
        if pod.flavors and not pod.named_queue and (warning := self.flavors.warning(pod.flavors)):
            self.outbox.warn(pod, UNKNOWN_FLAVOR, warning)
        queue, refusal = self.choices.choose(pod, pod.queue_marks)
        pod.why = refusal or pod.why or self.controls.of_pod(pod, queue)
        if pod.device_claims:
            self.bearers.weigh(pod, queue)
        if pod.why:
            self.asks.withdraw(pod)
        else:
            self.asks.submit_alone(pod, queue)

    def _inherit_user(self, pod: Pod) -> None:
        name, _, uid = pod.user_from.partition("/")
        if creator := self.pods.find(Ref("Pod", pod.namespace, name, uid or "unknown")):
            pod.user, pod.user_from, pod.inherited_user = creator.user, "", True

    def _gathers_with_gang(self, pod: Pod) -> bool:
        ask = self.asks.of.get(gang) if (gang := self.groups.gang_of(pod)) else None
        return ask in self.asks.gatherings.by_ask

    def _sync_running(self, pod: Pod) -> None:
        fresh, node = pod.stage is Stage.WAITING or not pod.queue, pod.node
        pod.stage = Stage.LIFTED
        self._stop_waiting(pod)
        self.groups.join(pod)
        if pod.node_name:
            self.launcher.bound(pod)
            pod.stranded, node = False, self._node(pod.node_name)
            self.clock.cancel(pod)
        elif fresh:
            node = self._node(pod.nominated or pod.only_node)
            self.launcher.expect_binding(pod)
            if node is None:
                self._unplanned.append(pod)
        queue, pod.payer = self._charged_queue(pod), self.groups.user_of(pod)
        if self.claims.concern(pod):
            self.claims.users.charge_to([pod], queue, pod.payer)
            self._resize_devices(pod)
        self._follow_flavor(pod, node if pod.node_name else None)
        self.ledger.charge(pod, queue, node)
        self.time_limits.watch(pod)
        if pod.node_name:
            self._unplanned += self.launcher.make_way(pod)
        elif pod.unschedulable:
            self.launcher.not_bound(pod)
        elif pod.steered_to:  # a failed binding clears it too, with the reason SchedulerError
            self.launcher.unbound.nominate_again(pod)

    def _resize_devices(self, pod: Pod) -> None:
        granted = dict(pod.shape.traits.claimed.amounts)
        self.claims.resolve(pod)
        grown = any(n > granted.get(name, 0) for name, n in pod.shape.traits.claimed.amounts)
        if grown and pod in self.claims.swapped and not (pod.leaving or self.settings.observe):
            pod.evicted = pod.hurried = True
            rule = "its ResourceClaim was replaced by a larger one after it was admitted"
            self.outbox.append(Evict(pod.ref, pod.admitted_queue, rule, "ClaimReplaced", 1))

    def _follow_flavor(self, pod: Pod, node: Node | None) -> None:
        """It counts in the flavor of its node, and without one in that which it was given."""
        own = pod.shape.rules.site.flavor
        if node and node.present:
            flavor = node.flavor
        else:
            flavor = self._flavor_given(pod) or (UNFLAVORED if own and self.flavors else None)
        if flavor != own:
            pod.reshape(pod.shape.in_flavor(flavor))

    def _flavor_given(self, pod: Pod) -> Flavor | None:
        own = pod.shape.rules.site.flavor
        return self.flavors.by_name.get(own.name if own else pod.admitted_flavor)

    def _charged_queue(self, pod: Pod) -> Queue:
        """The queue that admitted it. One that was never gated pays where it would have waited."""
        tree = self.choices.tree
        if pod.admitted_queue:
            self.choices.set(pod, None)
            tree.recall(pod.admitted_queue, pod.admitted_under)
            return tree.named(pod.admitted_queue)
        named = next((group.spec.queue for group in reversed(self.groups.of(pod))), "")
        queue, _ = self.choices.choose(pod, pod.queue_marks._replace(of_group=named))
        return tree.named(tree.payer(queue.name, self.choices.namespace_of(pod)))

    def _node(self, name: str) -> Node | None:
        return self.ledger.nodes.named(name) if name else None


def _grant_stands(pod: Pod) -> bool:
    charged = pod.charge.requests if pod.charge else {}
    resized = any(amount > charged.get(name, 0) for name, amount in pod.requests.items())
    return pod.gated and not (pod.finished or pod.leaving or resized)
