"""The verdict on an ask. Judging changes nothing."""

from collections.abc import Iterator, Sequence
from itertools import takewhile

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from muster.engine.admission.limits import LIMITS, Entrant, first_refusal
from muster.engine.model.ask import REPAIR, Ask, Demand, Profile, Rank
from muster.engine.model.causes import Cause, ExceedsCluster, ShortOfNodes, ShortOfQuota
from muster.engine.model.group import Group
from muster.engine.model.node import Node
from muster.engine.model.pod import Pod, Seat
from muster.engine.model.queues import Queue
from muster.engine.placement.feasibility import EmptyCluster
from muster.engine.placement.flavoring import Flavoring
from muster.engine.placement.ranked_nodes import RankedNodes
from muster.engine.placement.request import Placement
from muster.engine.state.nodes import Nodes
from muster.engine.waiting.available import Available
from muster.engine.waiting.gatherings import Gatherings
from muster.engine.waiting.user_turns import UserTurns
from muster.engine.waiting.variants import Variants


class Fits(Struct, frozen=True):
    nodes: Sequence[Node | None]  # for each seat; None leaves it to the autoscaler
    options: int = 0  # for one seat: how many nodes would do
    variant: Ask | None = None  # if it had a choice of flavors
    may_scale: int = 0  # in how many variants it could be left to the autoscaler


class Blocked(Struct, frozen=True):
    """It lacks quota or room, which can gather for it."""

    cause: ShortOfQuota | ShortOfNodes


class Refused(Struct, frozen=True):
    """A limit stands in its way, and gathering would not help."""

    cause: Cause


class InNoFlavor(Struct, frozen=True):
    """It has a choice of flavors, and can start in none of them."""

    tries: Sequence[tuple[Ask, Blocked | Refused]]


Verdict = Fits | Blocked | Refused | InNoFlavor


class Judge(Struct):
    nodes: Nodes
    empty_cluster: EmptyCluster
    gatherings: Gatherings
    available: Available
    flavoring: Flavoring
    variants: Variants
    user_turns: UserTurns
    _ranked: dict[Demand, RankedNodes | None] = {}

    def verdict(self, ask: Ask, rank: Rank, granted: int) -> Verdict:
        """`granted` counts all seats granted so far."""
        if not ask.has_choice:
            verdict = self._as_things_are(ask, rank, granted)
            scales = ask.profile.scale_up and self._may_scale_up(ask, verdict, rank)
            return Fits([None] * len(ask.seats)) if scales else verdict
        if cause := first_refusal(ask.queue.path, self._entrant(ask.profile, ask)):
            return Refused(cause)
        tries: list[tuple[Ask, Blocked | Refused]] = []
        found: dict[int, Fits] = {}
        for variant in self.variants.of(ask):
            if not isinstance(verdict := self._as_things_are(variant, rank, granted), Fits):
                tries.append((variant, verdict))
                continue
            fits, node = Fits(verdict.nodes, verdict.options, variant), verdict.nodes[0]
            if not (node and node.flavor and node.flavor.name and _is_indifferent(ask)):
                return fits
            found[node.index] = fits
        if found:
            shape, indexes = ask.members[0].shape, np.array(list(found))
            return found[
                self.available.placer.best(shape, indexes, self.nodes.room(shape.requests))
            ]
        if scalable := [one for one, verdict in tries if self._may_scale_up(one, verdict, rank)]:
            # Each attempt that no node came for moves it on to the next.
            attempts = ask.subject.attempts if isinstance(ask.subject, Group) else 0
            return Fits(
                [None] * len(ask.seats), 0, scalable[attempts % len(scalable)], len(scalable)
            )
        return InNoFlavor(tries)

    def _may_scale_up(self, ask: Ask, verdict: Verdict, rank: Rank) -> bool:
        lacks_nodes = isinstance(verdict, Blocked) and isinstance(verdict.cause, ShortOfNodes)
        return (
            lacks_nodes
            and ask.profile.scale_up
            and not (ask.owner and self.gatherings.node_rival(ask.profile, rank, ask.subject))
        )

    def _as_things_are(self, ask: Ask, rank: Rank, granted: int) -> Fits | Blocked | Refused:
        profile, demand, access = ask.profile, ask.demand, ask.access(rank)
        if cause := first_refusal(ask.queue.path, self._entrant(profile, ask)):
            return Refused(cause)
        if lacking := self.available.lacking(ask.queue, demand.total, access):
            return Blocked(ShortOfQuota(lacking[0].scope, lacking, demand.total))
        if demand.quota_only:
            return Fits([self.nodes.by_name.get(ask.pods[0].only_node)])
        found = self._best_ranked(ask, granted) or self.available.place(ask.seats, demand, access)
        if found.plan:
            return Fits([self.nodes.slots[index] for index in found.plan], found.options)
        return Blocked(ShortOfNodes(None))

    def refusal_at(self, level: Queue, profile: Profile) -> Cause | None:
        return first_refusal((level,), self._entrant(profile, None))

    def refusals(self, ask: Ask) -> Iterator[Cause]:
        """By every limit on its path."""
        return all_refusals(ask.queue, self._entrant(ask.profile, ask))

    def refuses_successor(self, ask: Ask, leaving: Pod | None) -> bool:
        """A replica has its forerunner's part of their user's limit, whoever's turn it is."""
        entrant = self._entrant(ask.profile, ask)
        if ask.queue.limits_users:
            charge = leaving.charge if leaving else None
            left = charge.requests if charge and charge.user == ask.user else {}
            needs = {name: n - left.get(name, 0) for name, n in entrant.needs.items()}
            entrant = replace(entrant, needs=needs, own_ahead=self._ahead_for_user(ask, True))
        return any(all_refusals(ask.queue, entrant))

    def could_start(self, variant: Ask) -> bool:
        """On the nodes that there are, were others to make room."""
        return not any(self.refusals(variant)) and self.empty_cluster.fits(
            variant.seats, variant.demand
        )

    def impossibility(
        self, seats: Sequence[Seat], queue: Queue, user: str, unknown: Sequence[Seat] = ()
    ) -> Cause | None:
        """Why they could not start if nothing else ran. The `unknown` count only for limits."""
        first = None
        for way in self.flavoring.ways(seats, queue):
            if (cause := self._impossibility(*way, queue, user, unknown)) is None:
                return None
            first = first or cause
        return first or self.flavoring.lack_of_flavor(Demand.of(seats), queue)

    def _impossibility(
        self,
        seats: Sequence[Seat],
        demand: Demand,
        queue: Queue,
        user: str,
        unknown: Sequence[Seat],
    ) -> Cause | None:
        entrant = Entrant((Demand.of([*seats, *unknown]) if unknown else demand).total, user=user)
        if cause := next((c for c in all_refusals(queue, entrant) if c.reason.is_final), None):
            return cause
        if not seats or queue.policy.scale_up or self.empty_cluster.fits(seats, demand):
            return None
        return ExceedsCluster(None, self.empty_cluster.misfit(seats, demand), demand.flavors)

    def forget_rankings(self) -> None:
        """Call whenever room may have come free."""
        self._ranked.clear()

    def _entrant(self, profile: Profile, ask: Ask | None) -> Entrant:
        ahead: Sequence[Ask] = ()
        if profile.new_application and (preemptors := self.gatherings.preemptors):
            itself, asks = ask and ask.subject, (gathering.ask for gathering in preemptors)
            ahead = list(takewhile(lambda other: other.subject is not itself, asks))
        if ask is None:
            return Entrant(
                profile.demand.total, profile.new_application, ahead, continues=profile.passes
            )
        repairs = ask.rank is not None and ask.rank[0] == REPAIR and not ask.booking
        continues = profile.passes or repairs
        own = self._ahead_for_user(ask, continues) if ask.queue.limits_users else ()
        return Entrant(
            profile.demand.total, profile.new_application, ahead, ask.user, own, continues
        )

    def _ahead_for_user(self, ask: Ask, continues: bool) -> list[Ask]:
        """Those that victims are leaving for, and those whose turn it is."""
        preemptors = (g.ask for g in self.gatherings.preemptors if g.ask.user == ask.user)
        own = list(takewhile(lambda other: other.subject is not ask.subject, preemptors))
        # Whoever has the turn may need the places that a group holds until it is whole.
        holds = isinstance(ask.subject, Group) and ask.subject.placeholders
        for turn in () if continues or holds else self.user_turns.ahead_of(ask):
            if turn not in own:
                own.append(turn)
        return own

    def _best_ranked(self, ask: Ask, granted: int) -> Placement | None:
        demand, placer = ask.demand, self.available.placer
        if ask.owner or ask.profile.inter_pod or demand.topological or self.available.keeps_nodes:
            return None
        if demand not in self._ranked:
            self._ranked[demand] = None  # ranking pays only from the second pod of a shape
            return None
        ranked = self._ranked[demand] or RankedNodes(placer, ask.seats[0].shape, granted)
        self._ranked[demand], found = ranked, ranked.best(granted)
        return None if placer.neighbours.repelling(ask.seats[0]) else found


def _is_indifferent(ask: Ask) -> bool:
    """For one pod with devices, if nobody has put its flavors in order, the tightest is best."""
    shape = ask.members[0].shape
    ordered = ask.queue.flavors is not None or shape.traits.wish.flavors
    return len(ask.members) == 1 and shape.wants_devices and not ordered


def all_refusals(queue: Queue, entrant: Entrant) -> Iterator[Cause]:
    return filter(None, (limit(level, entrant) for limit in LIMITS for level in queue.path))
