"""Checks the engine's side of Muster's promises against a recount from scratch."""

import math
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from muster.engine.asks import LAST, Ask, Rank, Span, respected_rank
from muster.engine.engine import Engine
from muster.engine.feasibility import exceeds_quota
from muster.engine.pod import Placeholder, Pod, Stage
from muster.engine.prospects import Prospects
from muster.engine.queues import Queue
from muster.engine.recount import recount


class AuditError(AssertionError):
    """The engine has broken a promise, or its accounts do not add up."""


class Snapshot(NamedTuple):
    charged: set[Pod]
    used: dict[Queue, Counter[str]]


def audit(engine: Engine, before: Snapshot | None = None) -> Snapshot:
    """Call after a step, with what the last call returned."""
    world = engine.world
    problems = [
        *recount(world),
        *_admitted_past_max(engine, before),
        *_wrongly_charged(engine),
        *_pressing_without_room(engine),
        *_held_in_part(engine),
        *_waiting_in_vain(engine),
        *_not_backfilled(engine),
    ]
    if problems:
        raise AuditError("; ".join(problems))
    return Snapshot(
        {pod for pod in world.pods.values() if pod.charge},
        {queue: Counter(queue.used) for queue in world.queues.by_name.values()},
    )


def _admitted_past_max(engine: Engine, before: Snapshot | None) -> Iterator[str]:
    """Usage may be above a max that was lowered, but no admission may add to that."""
    if before is None:
        return
    for pod in engine.world.pods.values():
        charge = pod.charge
        if not (charge and charge.queue and pod.admitted_queue) or pod in before.charged:
            continue
        for level in charge.queue.path:
            for name in level.policy.max.keys() & charge.requests.keys():
                earlier = before.used.get(level, Counter())[name]
                if level.used.get(name, 0) > max(level.policy.max[name], earlier):
                    yield f"admitting {pod.key} took queue {level.name} past its max of {name}"


def _wrongly_charged(engine: Engine) -> Iterator[str]:
    for pod in engine.world.pods.values():
        queue = pod.charge.queue if pod.charge else None
        if isinstance(pod, Placeholder) or not engine.world.namespaces[pod.namespace].managed:
            continue
        if (queue is not None) != (pod.stage in (Stage.GRANTED, Stage.LIFTED)):
            yield f"{pod!r} is charged to {queue}"
        if pod.stage is Stage.WAITING and pod.gated and engine.explain(pod) is None:
            yield f"{pod.key} waits without a reason"


def _pressing_without_room(engine: Engine) -> Iterator[str]:
    """While any pod is pressing, every lone pod costs a nomination."""
    for pod in engine.launcher.pressing:
        if pod.charge is None and not (isinstance(pod, Placeholder) and pod.uid):
            yield f"other pods are steered around {pod.key}, which holds no room"


def _held_in_part(engine: Engine) -> Iterator[str]:
    gatherings = engine.waitlist.gatherings
    for gathering in gatherings.by_ask.values():
        ask, rank = gathering.ask, gathering.rank
        for level, names in gathering.quota.items():
            rivalled = any(gatherings.quota_holder(level, name, rank) for name in names)
            if rivalled and not gathering.victims:
                yield f"two asks gather the same quota in queue {level.name}"
        if exceeds_quota(ask.demand, ask.queue, ask.noun):
            yield f"room gathers for a {ask.noun} that can never fit"
    for gang in engine.holders.gangs.values():
        held = gang.places or any(pod.stage is Stage.GRANTED for pod in gang.members)
        if held and gang.admitted_at is None and not gang.one_by_one:
            yield f"gang {gang.key} holds room without being admitted"
        waiting_to_open = gang.admitted_at is not None and not (gang.opened or gang.one_by_one)
        if waiting_to_open and not gang.reservation and not gang.roster().covered:
            yield f"gang {gang.key} holds only a part of what it needs"
    for reservation in engine.holders.reservations.values():
        whole = reservation.spec.mode == "AllOrNothing" and reservation.available_at is None
        held_places = len(reservation.places) + len(reservation.claimants)
        if whole and reservation.places and held_places < reservation.spec.replicas:
            yield f"Reservation {reservation.key} holds only a part of what it needs"


def _waiting_in_vain(engine: Engine) -> Iterator[str]:
    gatherings, backlog = engine.waitlist.gatherings, engine.waitlist.backlog
    heads: list[Ask] = [line.head()[1] for q in list(backlog.levels) for line in backlog.lines(q)]
    for ask in (*heads, *gatherings.by_ask):
        gathering = gatherings.by_ask.get(ask)
        rank = respected_rank(ask.kind, gathering.rank if gathering else LAST)
        if _fits(engine, ask, rank, ask.kind.span):
            yield f"a {ask.noun} in queue {ask.queue.name} waits although it fits"


def _not_backfilled(engine: Engine) -> Iterator[str]:
    backlog, now = engine.waitlist.backlog, engine.world.clock.now
    for line in [line for queue in list(backlog.levels) for line in backlog.lines(queue)]:
        ask = min(line, key=lambda ask: ask.duration)
        span = ask.kind.span._replace(end=now + ask.duration)
        if ask.duration < math.inf and _fits(engine, ask, LAST, span):
            yield f"a {ask.noun} in queue {ask.queue.name} waits although it would end in time"


def _fits(engine: Engine, ask: Ask, rank: Rank, span: Span) -> bool:
    gatherings = engine.waitlist.gatherings
    prospects = Prospects(engine.world, gatherings)
    return not (
        any(prospects.closed(ask.kind, level, ask) for level in ask.queue.path)
        or gatherings.lacking_quota(ask.queue, ask.demand.total, rank, span)
        or not engine.granter.plan(ask.seats, ask.demand, rank, span)[0]
    )
