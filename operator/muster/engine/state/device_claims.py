"""Adds to each pod what its ResourceClaims take. A shared one is paid once in each queue."""

from collections import Counter
from collections.abc import Iterable, Sequence

from msgspec import Struct, field

from muster.api import dra
from muster.api.names import Reason, Why
from muster.api.objects import NodeSelector, PodSpec
from muster.api.resource_names import DeviceSet, class_resource
from muster.api.selectors import only_node
from muster.engine.model.pod import DeviceClaim, Placeholder, Pod, Seat
from muster.engine.model.queues import Queue
from muster.engine.model.shape import NO_CLAIMS, Claimed, Shape, capped
from muster.engine.state.agenda import Agenda
from muster.engine.state.claim_sizes import Size, sets_in, size_of_allocation, size_of_spec
from muster.engine.state.claim_users import ClaimUsers, account_for, has_room, holds, names_a_claim
from muster.engine.state.inventory import Inventory
from muster.engine.state.loose_claims import LooseClaims
from muster.engine.state.outbox import Outbox

UNSIZED = "DevicesNotSized"


class _Reading(Struct):
    amounts: Counter[str]
    borne: Counter[str] = field(default_factory=Counter)
    nodes: list[NodeSelector] = []
    doubts: list[str] = []
    tie: str = ""


class DeviceClaims(Struct):
    agenda: Agenda
    outbox: Outbox
    inventory: Inventory
    loose: LooseClaims
    users: ClaimUsers
    claims: dict[str, dra.ResourceClaim] = {}
    templates: dict[str, dra.ClaimSpec] = {}
    misjudged: set[Pod] = set()  # sized by a claim that has since been deleted or replaced
    swapped: set[Pod] = set()  # likewise, but lifted by then
    _left_to_others: dict[Pod, set[str]] = {}  # the claims that each was shaped not to pay for
    _warned: set[Pod] = set()

    def observe(self, key: str, claim: dra.ResourceClaim | None) -> None:
        old, users = self.claims.pop(key, None), self.users.of(key)
        if claim:
            self.claims[key] = claim
        if old and not (claim and claim.metadata.uid == old.metadata.uid):
            self.misjudged.update(users)
            self.swapped.update(pod for pod in users if pod.admitted_queue and holds(pod))
        self.agenda.touch_all(users)
        self.note_holding(key)

    def concern(self, pod: Pod) -> bool:
        extended, implicit = self.inventory.extended, self.inventory.implicit
        asks = bool(implicit) and any(
            name in extended or name in implicit for name, _ in pod.shape.traits.requests
        )
        return asks or bool(pod.device_claims) or pod in self.users.keys

    def resolve(self, pod: Pod, managed: bool = True) -> Why | None:
        """Reshape the pod, or say why it cannot ask yet."""
        keys = {f"{pod.namespace}/{claim.name}" for claim in pod.device_claims if claim.name}
        former = self.users.keys.get(pod, set())
        self.users.join(pod, keys)
        for key in former | keys:
            self.note_holding(key)
        self.misjudged.discard(pod)
        self._left_to_others.pop(pod, None)
        reading, why = _Reading(self._as_extended(pod.shape, pod)), None
        if not self.inventory.classes:
            reading.doubts += ["Muster sees no DeviceClass, so it counts none"] * bool(
                pod.device_claims
            )
        for claim in pod.device_claims if self.inventory.classes else ():
            try:
                self._read(pod, claim, managed, reading)
            except ValueError as error:
                why = why or Why(Reason.WAITING_FOR_NODES, str(error))
        if why and holds(pod):  # the watch of claims lags, so what was known stands
            reading.amounts |= dict(pod.shape.traits.claimed.amounts)
            reading.borne |= dict(pod.shape.traits.claimed.borne)
        own = [claim for claim in pod.device_claims if not claim.implied]
        templates = tuple(claim.template for claim in own if claim.template)
        shared = tuple(claim.name for claim in own if not claim.template)
        amounts, borne = capped(reading.amounts), capped(reading.borne)
        claimed = Claimed(amounts, templates, shared, (), tuple(reading.nodes), borne)
        shape = pod.shape.claiming(claimed if self.inventory.classes else NO_CLAIMS)
        pod.reshape(shape.wishing(shape.traits.wish._replace(shared_claim=reading.tie)))
        if reading.doubts and managed and not holds(pod) and pod not in self._warned:
            self._warned.add(pod)
            self.outbox.warn(pod, UNSIZED, doubts_in_words(reading.doubts))
        return why

    def has_inherited(self, pod: Pod) -> bool:
        """Whether it has become a payer since it was shaped."""
        keys = self._left_to_others.get(pod, ())
        return any(self.users.leaders(key, pod)[1] is pod for key in keys)

    def pass_on(self, place: Placeholder, taker: Pod) -> list[Pod]:
        """Reshape those who bear or pay what a spent place did, and return them to be charged."""
        sharer = [taker] if names_a_claim(taker) else []
        if taker.queue:  # if it has just come, it was shaped as if it paid alone
            self.users.charge_to(sharer, taker.queue, taker.payer or "")
        concerned = dict.fromkeys([*sharer, *self.users.step_down(place, taker)])
        successors = [pod for pod in concerned if pod.charge]
        for pod in successors:
            self.resolve(pod)
        return successors

    def forget(self, pod: Pod) -> None:
        self._left_to_others.pop(pod, None)
        for pods in (self._warned, self.misjudged, self.swapped):
            pods.discard(pod)
        keys = self.users.keys.get(pod, ())
        self.users.forget(pod)
        for key in keys:
            self.note_holding(key)

    def of_template(
        self, shape: Shape, spec: PodSpec, namespace: str, counts: dict[str, int]
    ) -> tuple[Shape, list[str]]:
        """For a pod that does not exist yet, without its shared claims. May raise ValueError."""
        if not (self.inventory.classes or counts):
            return shape, []
        templates = tuple(
            filter(None, (c.resource_claim_template_name for c in spec.resource_claims))
        )
        shared = tuple(filter(None, (claim.resource_claim_name for claim in spec.resource_claims)))
        specs = [claim_for(name, count) for name, count in counts.items()]
        for name in templates:
            if (found := self.templates.get(f"{namespace}/{name}")) is None:
                raise ValueError(f"ResourceClaimTemplate {name} does not exist")
            specs.append(found)
        amounts, doubts = self._as_extended(shape, None), list[str]()
        for size in (size_of_spec(self.inventory, one, namespace) for one in specs):
            amounts, doubts = amounts + size.quota + size.room, doubts + size.doubts
        for name in shared:
            doubts += self._size(f"{namespace}/{name}").doubts
        return shape.claiming(
            Claimed(capped(amounts), templates, shared, tuple(counts.items()))
        ), doubts

    def sharing(self, seats: list[Seat], queue: Queue, user: str) -> list[Seat]:
        """Like seats from `of_template`, of which the first bears what nobody bears yet."""
        claimed, tie = seats[0].shape.traits.claimed, ""
        borne, nodes = Counter[str](), list[NodeSelector]()
        for key in (f"{seats[0].namespace}/{name}" for name in claimed.shared):
            size, bearer = self._size(key), self.users.first(key)
            nodes += self._nodes_of(key, bearer) if size.room else ()
            payer = self.users.first(key, account_for(queue, user))
            if not (payer and payer.charge):
                borne += size.quota
            if not ((bearer and bearer.charge) or self.claims[key].status.allocation):
                borne += size.room
                tie = tie or (key if size.room else "")
        rest = claimed._replace(nodes=tuple(nodes))

        def shaped(seat: Seat, claimed: Claimed) -> Seat:
            wish = seat.shape.traits.wish._replace(shared_claim=tie)
            return seat.shaped(seat.shape.claiming(claimed).wishing(wish))

        return [
            shaped(seats[0], rest.bearing(borne)),
            *(shaped(s, rest) for s in seats[1:]),
        ]

    def let_bear(self, pods: Sequence[Pod]) -> None:
        """These ask together, so one of them must bear each claim that they share."""
        together = set(pods)
        for pod in pods:
            if self.users.put_first(pod, together):
                self.resolve(pod)

    def prune(self) -> None:
        if any(name.selectors for name in self.inventory.supplies):
            specs = (*(claim.spec for claim in self.claims.values()), *self.templates.values())
            self.inventory.keep_only({name for spec in specs for name in sets_in(spec)})

    def note_holding(self, key: str) -> None:
        bearer = self.users.first(key)
        self.loose.note(key, None if bearer and has_room(bearer) else self.claims.get(key))

    def _read(self, pod: Pod, claim: DeviceClaim, managed: bool, reading: _Reading) -> None:
        if not claim.name:
            raise ValueError(f"its ResourceClaim is yet to be made from template {claim.template}")
        key = f"{pod.namespace}/{claim.name}"
        allocated = key in self.claims and self.claims[key].status.allocation
        if not allocated and (claim.implied or not managed):
            return
        size, (bearer, payer) = self._size(key), self.users.leaders(key, pod)
        reading.doubts += size.doubts
        if claim.implied:  # its requests have the rest
            reading.amounts += {n: a for n, a in size.room.items() if isinstance(n, DeviceSet)}
        else:
            for one in (bearer, payer):
                if not (one is pod or one.charge or (pod.gang and pod.gang == one.gang)):
                    raise ValueError(
                        f"pod {one.name} shares its ResourceClaim {claim.name}, and goes first"
                    )
            taken = Counter[str]()
            if payer is pod:
                taken += size.quota
            else:
                self._left_to_others.setdefault(pod, set()).add(key)
            # Until it holds an allocated claim, `LooseClaims` counts the room.
            if bearer is pod and (has_room(pod) or not allocated):
                taken += size.room
            reading.amounts += taken
            if not claim.template:
                reading.borne += taken
        if size.room and not holds(pod):
            reading.nodes += self._nodes_of(key, bearer)
            if not (allocated or bearer.charge) and pod.gang and len(self.users.of(key)) > 1:
                reading.tie = reading.tie or key

    def _size(self, key: str) -> Size:
        namespace, name = key.split("/")
        if (claim := self.claims.get(key)) is None:
            raise ValueError(f"ResourceClaim {name} does not exist")
        if claim.status.allocation:
            return size_of_allocation(self.inventory, claim)
        return size_of_spec(self.inventory, claim.spec, namespace)

    def _nodes_of(self, key: str, bearer: Pod | None) -> list[NodeSelector]:
        if allocation := self.claims[key].status.allocation:
            return [allocation.node_selector] if allocation.node_selector else []
        return [only_node(bearer.node.name)] if bearer and bearer.node else []

    def _as_extended(self, shape: Shape, pod: Pod | None) -> Counter[str]:
        """They count for their class too, unless a device plugin has supplied them."""
        node = self.inventory.nodes.by_name.get(pod.node_name) if pod else None
        amounts = Counter[str]()
        for name, amount in shape.traits.requests:
            if served := self.inventory.implicit.get(name):
                size = size_of_spec(self.inventory, claim_for(served, amount), "")
                # Once kube-scheduler's claim is allocated, that says which sets it takes from.
                known = pod is not None and self._has_implied_devices(pod)
                room = {
                    n: a for n, a in size.room.items() if not (known and isinstance(n, DeviceSet))
                }
                amounts += size.quota + Counter(room)
            elif name in self.inventory.extended and not (node and name in node.allocatable):
                amounts[class_resource(self.inventory.extended[name])] += amount
        return amounts

    def _has_implied_devices(self, pod: Pod) -> bool:
        keys = (f"{pod.namespace}/{claim.name}" for claim in pod.device_claims if claim.implied)
        return any(key in self.claims and self.claims[key].status.allocation for key in keys)


def doubts_in_words(doubts: Iterable[str]) -> str:
    return f"its devices cannot be sized exactly: {'; '.join(dict.fromkeys(doubts))}"


def claim_for(device_class: str, count: int) -> dra.ClaimSpec:
    """For a role that states only how many devices of a class its pods take."""
    exact = dra.ExactRequest(device_class_name=device_class, count=count)
    return dra.ClaimSpec(dra.DeviceClaim((dra.DeviceRequest("devices", exact),)))
