"""Keeps the gangs under each native ResourceQuota in line, and says which writes that takes.

A gang that must wait stands aside: its PodGroup is marked, so that the webhook refuses its new
pods, and its gated pods are deleted. Its Job, ReplicaSet or StatefulSet keeps its spec.
"""

import math
from collections.abc import Iterator, Mapping, Sequence

from msgspec import Struct
from msgspec.structs import replace

from muster.api.aside import Aside, Creator
from muster.engine.groups.quota_needs import Needs, QuotaNeeds
from muster.engine.groups.quota_turns import Bid, Ruling, Turn, take_turns
from muster.engine.groups.quota_words import full_in_words, quota_in_words
from muster.engine.model.decisions import Ref
from muster.engine.model.group import Gang, State
from muster.engine.model.namespaces import Namespaces
from muster.engine.model.pod import Pod
from muster.engine.model.settings import Settings
from muster.engine.state.agenda import Agenda
from muster.engine.state.groups import Groups
from muster.engine.state.native_quota import Key, Limit, NativeQuotas, QuotaWait
from muster.engine.state.owners import Owners
from muster.engine.state.pods import Pods

# A gang that has had room for this long, and has gained no pod, lacks something else.
PATIENCE = 15.0
_WAKE_EVERY = 2.0


class NoteAside(Struct, frozen=True):
    """Put the note on the PodGroup, or take it off."""

    group: Ref
    aside: Aside | None


class Withdraw(Struct, frozen=True):
    """Delete a gated pod, in a way that its Job does not count as a failure."""

    group: Ref
    pod: Ref


class Wake(Struct, frozen=True):
    """Have a controller try again now."""

    group: Ref
    creator: Creator


Move = NoteAside | Withdraw | Wake


class _Memory(Struct):
    """What is kept from one review to the next. A restart needs only the PodGroup's note."""

    whole: Aside | None = None
    aside: bool = False
    outranked: bool = False  # at the last review
    pods: int = 0
    room_since: float = math.inf
    idle: bool = False
    refused_at: float = -math.inf  # when its controllers could last not create a pod
    woken_at: float = -math.inf


class QuotaLine(Struct):
    settings: Settings
    agenda: Agenda
    namespaces: Namespaces
    pods: Pods
    groups: Groups
    owners: Owners
    quotas: NativeQuotas
    needs: QuotaNeeds
    _memory: dict[Ref, _Memory] = {}
    _restarted: bool = True

    def review(self, now: float, marked: Mapping[str, Aside]) -> list[Move]:
        """Call after a step, about twice a second, with the notes that are stored, by key."""
        gangs = [g for g in self.groups.gangs.values() if self._concerns(g, marked)]
        self._memory = {g.ref: self._memory.get(g.ref) or self._meet(g, now, marked) for g in gangs}
        self._restarted = False
        bidders: dict[str, dict[Gang, Needs]] = {}
        for gang in gangs:
            memory = self._memory[gang.ref]
            if needs := self._needs_of(gang, memory):
                bidders.setdefault(gang.ref.namespace, {})[gang] = needs
            else:
                self._memory[gang.ref] = _Memory(
                    memory.whole, refused_at=memory.refused_at, woken_at=memory.woken_at
                )
        before, self.quotas.waits = self.quotas.waits, {}
        services = self._services(bidders)
        for namespace, bidding in bidders.items():
            self._rule(bidding, self.quotas.limits(namespace, services[namespace]), now, before)
        for gang in gangs:
            if not gang.members and gang.state is State.WAITING:
                self._note_full_quota(gang)
        for ref in before.keys() | self.quotas.waits.keys():
            if before.get(ref) != self.quotas.waits.get(ref) and (group := self.groups.find(ref)):
                self.agenda.touch(group)
        return [move for gang in gangs for move in self._moves(gang, now, marked)]

    @property
    def has_news(self) -> bool:
        """Whether a review has left work for the next step."""
        return bool(self.agenda)

    def is_wanted(self, move: Move) -> bool:
        """Whether a write that has waited for its turn should still be sent."""
        aside = move.group in self._memory and self._memory[move.group].aside
        if isinstance(move, Withdraw):
            pod = self.pods.find(move.pod)
            return aside and pod is not None and pod.gated and not pod.charge
        return aside == (isinstance(move, NoteAside) and move.aside is not None)

    def _concerns(self, gang: Gang, marked: Mapping[str, Aside]) -> bool:
        limited = self.quotas.cover(gang.ref.namespace)
        return bool(gang.ref.uid) and (limited or gang.ref.key in marked or self._recalls(gang))

    def _recalls(self, gang: Gang) -> bool:
        """Its controllers may need waking even though the quota is gone."""
        return gang.ref in self._memory and not gang.members

    def _meet(self, gang: Gang, now: float, marked: Mapping[str, Aside]) -> _Memory:
        aside = marked.get(gang.ref.key)
        refused_at = now if self._restarted else -math.inf
        return _Memory(aside, aside is not None, refused_at=refused_at)

    def _needs_of(self, gang: Gang, memory: _Memory) -> Needs | None:
        managed = self.namespaces[gang.ref.namespace].managed and not self.settings.observe
        if not managed or gang.failed or gang.released or gang.invalid:
            return None
        live = _live(gang)
        if memory.whole and (memory.aside or not live):
            return self.needs.recall(gang, live, memory.whole)
        complete = not gang.spec.roles and len(live) >= gang.minimum.total()
        needs = None if complete and not gang.infeasible else self.needs.measure(gang, live)
        if needs and not (needs.missing or gang.infeasible):
            needs = None
        memory.whole = needs.whole if needs else None
        return needs

    def _services(self, bidders: Mapping[str, object]) -> dict[str, list[Pod]]:
        found: dict[str, list[Pod]] = {namespace: [] for namespace in bidders}
        for pod in self.pods.by_key.values() if found else ():
            if pod.service and pod.namespace in found and pod.node_name and not pod.leaving:
                found[pod.namespace].append(pod)
        return found

    def _rule(
        self,
        bidding: Mapping[Gang, Needs],
        limits: Mapping[Key, Limit],
        now: float,
        before: Mapping[Ref, QuotaWait],
    ) -> None:
        bids = {gang: self._bid(gang, needs, before) for gang, needs in bidding.items()}
        rulings = take_turns(limits, bids.values())
        for gang, bid in bids.items():
            needs, ruling, memory = bidding[gang], rulings[bid.name], self._memory[gang.ref]
            room = ruling.turn is Turn.GO or self._has_room_for_one(gang, needs, limits)
            _remember(memory, needs, ruling, room, len(_live(gang)), now)
            if (key := ruling.key) and (memory.aside or not room) and not needs.running:
                too_large = ruling.turn is Turn.TOO_LARGE
                memory.whole = replace(needs.whole, quota=key.quota, too_large=too_large)
                why = quota_in_words(ruling, bid, key, limits[key], memory.aside)
                self.quotas.waits[gang.ref] = QuotaWait(why, memory.aside, needs.movable)

    def _note_full_quota(self, gang: Gang) -> None:
        """Of a gang that has never had a pod, nothing is known but what may be refusing them."""
        if gang.ref not in self.quotas.waits and (key := self.quotas.full(gang.ref.namespace)):
            self.quotas.waits[gang.ref] = QuotaWait(full_in_words(key), False, False)

    def _bid(self, gang: Gang, needs: Needs, before: Mapping[Ref, QuotaWait]) -> Bid:
        namespace, whole, memory = gang.ref.namespace, needs.whole, self._memory[gang.ref]
        # One that no queue or node could ever take would hold the quota in vain.
        memory.idle |= gang.infeasible and gang.ref not in before
        return Bid(
            gang.ref.name,
            needs=self.quotas.charge(namespace, whole.pods),
            holds=self.quotas.charge(namespace, needs.present),
            certain=self.quotas.charge(namespace, [b for b in whole.pods if not b.guessed]),
            since=whole.since,
            priority=whole.priority,
            movable=needs.movable,
            running=needs.running,
            idle=memory.idle,
        )

    def _has_room_for_one(self, gang: Gang, needs: Needs, limits: Mapping[Key, Limit]) -> bool:
        namespace = gang.ref.namespace
        charges = (self.quotas.charge(namespace, [replace(b, count=1)]) for b in needs.missing)
        return any(all(one[key] <= limits[key].free for key in one) for one in charges)

    def _moves(self, gang: Gang, now: float, marked: Mapping[str, Aside]) -> Iterator[Move]:
        memory, stored = self._memory[gang.ref], marked.get(gang.ref.key)
        if memory.aside:
            if stored != memory.whole:
                yield NoteAside(gang.ref, memory.whole)
            else:  # any sooner, and they would be replaced
                yield from (Withdraw(gang.ref, pod.ref) for pod in _live(gang))
        elif stored is not None:
            memory.refused_at = now
            yield NoteAside(gang.ref, None)
        # More than once, since the webhook may learn of the change later than the controller.
        elif 0 < now - memory.refused_at < PATIENCE and now >= memory.woken_at + _WAKE_EVERY:
            for creator in memory.whole.creators if memory.whole else ():
                owner = self.owners.by_uid.get(creator.uid)
                if owner and owner.size and not owner.suspended:
                    memory.woken_at = now
                    yield Wake(gang.ref, creator)


def _remember(
    memory: _Memory, needs: Needs, ruling: Ruling, room: bool, pods: int, now: float
) -> None:
    if pods > memory.pods:
        memory.room_since, memory.idle = math.inf, False
    # A quota's status and its pods come by different watches, so one look can mislead.
    outranked = not ruling.may_hold and (memory.outranked or memory.aside)
    memory.aside = needs.movable and (outranked or not (pods or room))
    memory.outranked, memory.pods = not ruling.may_hold, pods
    if memory.aside or not room:
        memory.room_since, memory.refused_at = math.inf, now
    else:
        memory.room_since = min(memory.room_since, now)
        memory.idle |= now - memory.room_since >= PATIENCE


def _live(gang: Gang) -> Sequence[Pod]:
    return [pod for pod in gang.members if not pod.leaving]
