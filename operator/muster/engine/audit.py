"""Checks the engine's side of Muster's promises against a recount from scratch."""

import math
from collections.abc import Iterator
from typing import NamedTuple

from msgspec.structs import replace

from muster.engine.admission.judge import Judge
from muster.engine.engine import Engine
from muster.engine.groups.roster import Roster
from muster.engine.launch.launcher import Launcher
from muster.engine.model.ask import BY_PRIORITY, LAST, Access, Ask
from muster.engine.model.clock import Clock
from muster.engine.model.pod import Placeholder, Pod, Stage
from muster.engine.model.queues import Queue
from muster.engine.waiting.available import Available
from muster.engine.waiting.backlog import Backlog
from muster.engine.waiting.gatherings import Gatherings
from muster.engine.waiting.variants import Variants


class AuditError(AssertionError):
    """The engine has broken a promise, or its accounts do not add up."""


class Snapshot(NamedTuple):
    charged: set[Pod]
    used: dict[Queue, dict[str, int]]


def audit(engine: Engine, before: Snapshot | None = None) -> Snapshot:
    """Call after a step, with what the last call returned."""
    checks = (_wrongly_charged, _held_in_part, _waiting_in_vain)
    problems = [*engine.recount(), *(problem for check in checks for problem in check(engine))]
    if problems := [*problems, *(_admitted_past_max(engine, before) if before else ())]:
        raise AuditError("; ".join(problems))
    # An admitted pod is without a charge while it is unbound and its namespace is not managed.
    charged = {p for p in engine.pods.values() if p.charge or (p.admitted_queue and not p.gated)}
    return Snapshot(charged, {queue: dict(queue.used) for queue in engine.queues.by_name.values()})


def _admitted_past_max(engine: Engine, before: Snapshot) -> Iterator[str]:
    """Usage may be above a max that was lowered, but no admission may add to that."""
    for pod in engine.pods.values():
        if pod.charge and pod.queue and pod.admitted_queue and pod not in before.charged:
            for key in pod.queue.quotas_of(pod.charge.requests):
                earlier = before.used.get(key.scope, {}).get(key.resource, 0)
                if key.limit - key.free > max(key.limit, earlier):
                    yield f"admitting {pod.key} took {key.scope} past its max of {key.resource}"


def _wrongly_charged(engine: Engine) -> Iterator[str]:
    for pod in engine.pods.values():
        if isinstance(pod, Placeholder) or not engine.namespaces[pod.namespace].managed:
            continue
        if (pod.queue is not None) != (pod.stage in (Stage.GRANTED, Stage.LIFTED)):
            yield f"{pod!r} is charged to {pod.queue}"
        if pod.stage is Stage.WAITING and pod.gated and engine.queries.why(pod.key) is None:
            yield f"{pod.key} waits without a reason"
    for pod in engine.parts[
        Launcher
    ].need_their_node:  # while there are any, lone pods cost a nomination
        if pod.charge is None and not (isinstance(pod, Placeholder) and pod.uid):
            yield f"other pods are steered around {pod.key}, which holds no room"


def _held_in_part(engine: Engine) -> Iterator[str]:
    gatherings = engine.parts[Gatherings]
    for ask, gathering in gatherings.by_ask.items():
        for key in gathering.quota:
            if gatherings.quota_rival(key, gathering.rank) and not gathering.victims:
                yield f"two asks gather the same quota in {key.scope}"
        if any(cause.reason.is_final for cause in engine.parts[Judge].refusals(ask)):
            yield f"room gathers for a {ask.noun} that can never fit"
    for gang in (gang for gang in engine.groups.gangs.values() if not gang.one_by_one):
        if gang.admitted_at is None:
            if gang.places or any(pod.stage is Stage.GRANTED for pod in gang.members):
                yield f"{gang} holds room without being admitted"
        elif not (gang.opened or gang.reservation or Roster(gang).covered):
            yield f"{gang} holds only a part of what it needs"
    for held in engine.groups.reservations.values():
        whole = held.spec.mode == "AllOrNothing" and held.available_at is None
        if whole and held.places and len(held.places) + len(held.claimants) < held.spec.replicas:
            yield f"{held} holds only a part of what it needs"


def _waiting_in_vain(engine: Engine) -> Iterator[str]:
    def fits(ask: Ask, access: Access) -> bool:
        variants = engine.parts[Variants].of(ask)
        return any(fits_as_it_is(one, replace(access, work=one.profile)) for one in variants)

    def fits_as_it_is(ask: Ask, access: Access) -> bool:
        return not (
            any(engine.parts[Judge].refusals(ask))
            or engine.parts[Available].lacking(ask.queue, ask.demand.total, access)
            or not engine.parts[Available].place(ask.seats, ask.demand, access).plan
        )

    lines = set(engine.parts[Backlog].line_of.values())
    # One that evicts by priority waits for its victims while it is another queue's turn.
    gatherings = engine.parts[Gatherings].by_ask.values()
    ranks = {g.ask: g.rank for g in gatherings if not (g.victims and g.rank[:2] == BY_PRIORITY)}
    for ask, rank in (ranks | {line.head(): LAST for line in lines}).items():
        if fits(ask, ask.profile.access(rank)):
            yield f"a {ask.noun} in queue {ask.queue.name} waits although it fits"
    for ask in (min(line.asks, key=lambda ask: ask.duration) for line in lines):
        end = engine.parts[Clock].now + ask.duration
        if end < math.inf and not ask.profile.resists and fits(ask, Access(LAST, ask.profile, end)):
            yield f"a {ask.noun} in queue {ask.queue.name} waits although it would end in time"
