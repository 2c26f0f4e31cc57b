"""Carries out the engine's decisions at once, as a cluster without delays would."""

import heapq
import itertools
import math
from collections import defaultdict
from collections.abc import Hashable, Iterable
from typing import NamedTuple

from msgspec.structs import replace

from muster.api import crds, kinds, names, objects
from muster.api.duration import format_time, parse_duration
from muster.api.quantity import format_resources
from muster.cli.simulate.flavor_usage import FlavorUsage
from muster.cli.simulate.manifests import STOP_AFTER_ANNOTATION
from muster.cli.simulate.usage import Usage
from muster.cli.simulate.work import Outcome, Work
from muster.engine.engine import Engine
from muster.engine.model import decisions
from muster.engine.model.decisions import Ref

_RUNNING = objects.PodStatus("Running")
_TIME_LIMIT = "TimeLimitReached"


class Member(NamedTuple):
    view: objects.Pod
    work: Work | None  # None for a placeholder that the engine has asked for
    runtime: float


class Cluster:
    def __init__(self, engine: Engine, start: float, flavors: Iterable[str] = ()) -> None:
        self.engine = engine
        self.start = start
        self.time = 0.0  # since the start
        self.last_change = 0.0
        self.last_progress = 0.0  # an eviction and a restart are a change, but no progress
        self.slowest_stop = 0.0
        self.pods: dict[str, Member] = {}
        self.usage = Usage()
        self.user_usage = Usage()
        self.flavor_usage = FlavorUsage(engine, flavors)
        self.started: list[Outcome] = []
        self.warnings: dict[str, None] = {}
        self._numbers = itertools.count(1)
        self._end_times: list[float] = []
        self._ending: dict[float, list[str]] = {}
        self._stopping: dict[str, float] = {}  # evicted pods, and when each will have gone
        self._unbound: dict[Hashable, dict[str, None]] = {}
        self._unsorted: list[str] = []  # lifted without a planned node
        self._room_changed = False
        self._changes: dict[Work, list[int]] = defaultdict(lambda: [0, 0])  # running, waiting
        self._overran: dict[Work, float | None] = {}  # and the grace that its pods get
        self._new: dict[Outcome, objects.Metadata] = {}

    @property
    def next_end(self) -> float:
        return self._end_times[0] if self._end_times else math.inf

    def submit(self, work: Work) -> None:
        self.last_progress = self.time
        if work.group:
            self._add_group(work.group)
        for view, left in work.existing:
            self._create(view, work, left)
        self._top_up(work)

    def end_what_is_due(self) -> None:
        while self.next_end <= self.time:
            due: dict[Work, list[str]] = defaultdict(list)
            for key in dict.fromkeys(self._ending.pop(heapq.heappop(self._end_times))):
                if self._stopping.get(key, math.inf) <= self.time:
                    self._lose(key)
                elif (member := self.pods.get(key)) and member.work:
                    due[member.work].append(key)
            for work, keys in due.items():
                self.last_progress = self.time
                work.remaining -= len(keys)
                if work.group and work.remaining <= 0:
                    self.engine.tell(kinds.POD_GROUP, work.group.metadata.key, None)
                for key in keys:
                    self._remove(key, "" if work.group and work.remaining <= 0 else "Succeeded")
                self._top_up(work)

    def settle(self) -> None:
        engine = self.engine
        while (made := engine.step(self.start + self.time)) or self._bind_one_unplanned():
            self._find_queues()
            self.flavor_usage.learn_flavors()
            for decision in made:
                engine.confirm(decision)
                self._carry_out(decision)
            self._end_overrun_work()
        self._find_queues()
        self.flavor_usage.learn_flavors()
        self.flavor_usage.record(self.time)
        for work, (running, waiting) in self._changes.items():
            if work.outcome:
                self.usage.change(work.outcome.queue, self.time, work.requests, running, waiting)
                if running and (user := work.outcome.user):
                    self.user_usage.change(user, self.time, work.requests, running, 0)
                self.last_change = self.time
        self._changes.clear()

    def _carry_out(self, decision: decisions.Decision) -> None:
        match decision:
            case decisions.Lift(pod, _, node) if pod.key in self.pods:
                if node:
                    self._bind(pod.key, node)
                else:
                    self._lift_only(pod.key)
            case decisions.Hold() if self.engine.is_wanted(decision):
                self._create(self._placeholder(decision), None, math.inf)
            case decisions.Release(place) if place.key in self.pods:
                self._remove(place.key)
            case decisions.Evict(pod, _, message, reason, grace) if pod.key in self.pods:
                if reason == _TIME_LIMIT and (work := self.pods[pod.key].work):
                    self._give_up(work)
                    self._overran[work], self.last_progress = grace, self.time
                    if work.outcome:
                        work.outcome.reason, work.outcome.message = reason, message
                self._evict(pod.key, grace)
            case decisions.Fail(pod) if pod.key in self.pods:
                self._give_up(self._remove(pod.key, "Failed"))
            case decisions.DeclareGroup(ref, spec, owner):
                metadata = objects.Metadata(
                    ref.name,
                    namespace=ref.namespace,
                    uid=f"declared-{next(self._numbers)}",
                    labels={names.DECLARED_LABEL: "true"},
                    owner_references=(owner,) if owner else (),
                )
                self._add_group(crds.PodGroup(metadata, spec))
            case decisions.RetireGroup(ref):
                self.engine.tell(kinds.POD_GROUP, ref.key, None)
            case decisions.Notice(Ref("Reservation") as ref, reason, message, True):
                self.warnings[f"Reservation {ref.namespace}/{ref.name}: {reason}: {message}"] = None

    def _end_overrun_work(self) -> None:
        """Starting it again would only reach the limit again."""
        for work, grace in self._overran.items():
            pods = self.pods.items() if work.live else ()
            for key in [k for k, one in pods if one.work is work and k not in self._stopping]:
                self._evict(key, grace)
            if work.group:
                self.engine.tell(kinds.POD_GROUP, work.group.metadata.key, None)
        self._overran.clear()

    def _add_group(self, group: crds.PodGroup) -> None:
        metadata = replace(group.metadata, creation_timestamp=self._timestamp())
        self.engine.tell(kinds.POD_GROUP, metadata.key, replace(group, metadata=metadata))

    def _top_up(self, work: Work) -> None:
        missing = min(work.parallelism, work.remaining) - work.live
        if missing > 0:
            template = replace(work.metadata, creation_timestamp=self._timestamp())
            for _ in range(missing):
                # No name that Kubernetes accepts has a #.
                name = f"{template.name}#{next(self._numbers)}"
                view = objects.Pod(replace(template, name=name, uid=name), work.spec)
                self._create(view, work, work.runtime)

    def _create(self, view: objects.Pod, work: Work | None, runtime: float) -> None:
        key = view.metadata.key
        self.pods[key] = Member(view, work, runtime)
        self.engine.tell(kinds.POD, key, view)
        if work:
            work.live += 1
            self._count(work, 0, 1)
            if (outcome := work.outcome) and not outcome.queue:
                self._new[outcome] = view.metadata
            if view.spec.node_name:
                if outcome:
                    outcome.already_running = True
                self._run(key, work, runtime)
        if not view.spec.node_name and not view.spec.scheduling_gates:
            self._unsorted.append(key)

    def _bind(self, key: str, node: str) -> None:
        view, work, runtime = self.pods[key]
        spec = replace(view.spec, node_name=node, scheduling_gates=())
        view = objects.Pod(view.metadata, spec, _RUNNING)
        self.pods[key] = Member(view, work, runtime)
        self.engine.tell(kinds.POD, key, view)
        if work:
            self._run(key, work, runtime)

    def _run(self, key: str, work: Work, runtime: float) -> None:
        self._count(work, 1, -1)
        self.flavor_usage.count(work, key, self.pods[key].view.spec.node_name, 1)
        if (outcome := work.outcome) and outcome.start is None:
            outcome.start = self.last_progress = self.time
            self.started.append(outcome)
        self._look_at(key, self.time + runtime)

    def _look_at(self, key: str, end: float) -> None:
        if end < math.inf:
            if end not in self._ending:
                self._ending[end] = []
                heapq.heappush(self._end_times, end)
            self._ending[end].append(key)

    def _remove(self, key: str, phase: str = "") -> Work | None:
        view, work, _ = self.pods.pop(key)
        self._stopping.pop(key, None)
        if phase:
            self.engine.tell(kinds.POD, key, replace(view, status=objects.PodStatus(phase)))
        self.engine.tell(kinds.POD, key, None)
        self._room_changed = True
        if work:
            work.live -= 1
            self._count(work, *((-1, 0) if view.spec.node_name else (0, -1)))
            self.flavor_usage.count(work, key, view.spec.node_name, -1)
            if work.outcome:
                work.outcome.end = self.time
        return work

    def _evict(self, key: str, shortened: float | None) -> None:
        """It takes its time to stop, unless its grace period is over first."""
        view = (member := self.pods[key]).view
        grace = view.spec.termination_grace_period_seconds if shortened is None else shortened
        takes = min(
            parse_duration(view.metadata.annotations.get(STOP_AFTER_ANNOTATION, "0")), grace
        )
        if not (takes and view.spec.node_name):
            self._lose(key)
            return
        self.slowest_stop = max(self.slowest_stop, takes)
        self._stopping[key] = min(self._stopping.get(key, math.inf), self.time + takes)
        self._look_at(key, self._stopping[key])
        deadline = format_time(self.start + self.time + grace)
        view = replace(view, metadata=replace(view.metadata, deletion_timestamp=deadline))
        self.pods[key] = member._replace(view=view)
        self.engine.tell(kinds.POD, key, view)

    def _lose(self, key: str) -> None:
        if work := self._remove(key):
            if work.outcome:
                work.outcome.evictions += 1
            if work.metadata.controller:
                self._top_up(work)
            else:
                self._give_up(work)

    def _give_up(self, work: Work | None) -> None:
        if work:
            work.remaining = 0
            if work.outcome:
                work.outcome.failed = True

    def _count(self, work: Work, running: int, waiting: int) -> None:
        change = self._changes[work]
        change[0] += running
        change[1] += waiting
        if outcome := work.outcome:
            outcome.running += running
            outcome.waiting += waiting

    def _find_queues(self) -> None:
        """The rules that choose a queue are the engine's, so it is asked."""
        for outcome, metadata in self._new.items():
            outcome.queue = self.engine.queries.queue_of(metadata)
        self._new.clear()

    def _lift_only(self, key: str) -> None:
        member = self.pods[key]
        view = replace(member.view, spec=replace(member.view.spec, scheduling_gates=()))
        self.pods[key] = member._replace(view=view)
        self.engine.tell(kinds.POD, key, view)
        self._unsorted.append(key)

    def _bind_one_unplanned(self) -> bool:
        """Stand in for kube-scheduler. One at a time, since each takes room from the next.

        The engine's record of a pod keeps its pin, so `node_for` stays in its flavor and domain.
        """
        queries = self.engine.queries
        for key in filter(self.pods.__contains__, self._unsorted):
            self._unbound.setdefault(queries.likeness(key), {})[key] = None
            self._room_changed = True
        self._unsorted.clear()
        for shape, keys in list(self._unbound.items()) if self._room_changed else ():
            while keys and next(iter(keys)) not in self.pods:
                del keys[next(iter(keys))]
            if not keys:
                del self._unbound[shape]
            elif node := queries.node_for(key := next(iter(keys))):
                del keys[key]
                self._bind(key, node)
                return True
        self._room_changed = False
        return False

    def _placeholder(self, place: decisions.Hold) -> objects.Pod:
        """The engine already has its record, and needs only to see that it exists."""
        metadata = objects.Metadata(
            place.pod.name,
            namespace=place.pod.namespace,
            uid=f"place-{next(self._numbers)}",
            creation_timestamp=self._timestamp(),
            annotations={names.USER_ANNOTATION: place.user} if place.user else {},
        )
        requests = format_resources(dict(place.shape.traits.requests))
        amounts = objects.ResourceRequirements(dict(requests))
        containers = (objects.Container(resources=amounts),)
        spec = objects.PodSpec(containers, node_name=place.node, termination_grace_period_seconds=0)
        return objects.Pod(metadata, spec)

    def _timestamp(self) -> str:
        return format_time(self.start + self.time)
