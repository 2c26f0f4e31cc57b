"""The figures of a finished simulation. Their names are those of the JSON output."""

from collections import defaultdict
from collections.abc import Sequence
from statistics import fmean

import msgspec

from muster.api.duration import format_time
from muster.api.quantity import Resources
from muster.api.resource_names import by_flavor, stated
from muster.api.usage import one_hour
from muster.cli.simulate.cluster import Cluster
from muster.cli.simulate.usage import Usage
from muster.cli.simulate.work import Outcome, Work

_SHORTEST_RUN = 10.0  # or a moment's wait would count as a great slowdown of a tiny job


class JobResult(msgspec.Struct):
    name: str
    queue: str
    state: str
    submit_seconds: float
    start_seconds: float | None  # None if it never started, or was running from the first
    end_seconds: float | None
    evictions: int
    reason: str
    message: str
    flavors: list[str]
    user: str


class Figures(msgspec.Struct):
    jobs: int
    started: int
    waiting: int
    mean_wait_seconds: float
    max_wait_seconds: float
    mean_bounded_slowdown: float
    utilization: float
    evictions: int


class UserFigures(Figures):
    hours: dict[str, float]  # of cores, bytes or units


class FlavorFigures(msgspec.Struct):
    jobs: int  # that had a pod there
    utilization_by_resource: dict[str, float]  # of the flavor's own nodes


class FlavorReport(FlavorFigures):
    queues: dict[str, FlavorFigures]


class Report(Figures):
    start: str
    simulated_seconds: float
    utilization_by_resource: dict[str, float]
    queues: dict[str, Figures]
    users: dict[str, UserFigures]  # of the work that has one
    flavors: dict[str, FlavorReport]
    job_results: list[JobResult]  # in the order in which they started


def report_on(cluster: Cluster, works: Sequence[Work]) -> Report:
    submitted = (work.outcome for work in works if work.outcome)
    outcomes = list(dict.fromkeys([*cluster.started, *submitted]))
    by_queue: dict[str, list[Outcome]] = defaultdict(list)
    by_user: dict[str, list[Outcome]] = defaultdict(list)
    for outcome in outcomes:
        by_queue[outcome.queue].append(outcome)
        by_user[outcome.user].append(outcome)
    capacity, end = cluster.engine.queries.capacity, cluster.last_change
    span = end - min((outcome.submit for outcome in outcomes), default=0)

    def part(usage: Usage, total: Resources, queues: Sequence[str], resource: str) -> float:
        if span:
            used = sum(usage.busy(queue, resource, end) for queue in queues) / span
        else:  # all happened in one instant
            used = sum(usage.samples[queue][-1].used.get(resource, 0) for queue in queues)
        return used / total[resource] if total.get(resource) else 0.0

    def utilization(queues: Sequence[str], resource: str = "cpu") -> float:
        return part(cluster.usage, capacity, queues, resource)

    def in_flavor(flavor: str, queues: Sequence[str]) -> FlavorFigures:
        usage, total = cluster.flavor_usage.of[flavor], by_flavor(capacity).get(flavor, {})
        jobs = sum(flavor in outcome.flavors for queue in queues for outcome in by_queue[queue])
        return FlavorFigures(jobs, {n: part(usage, total, queues, n) for n in sorted(total)})

    def of_user(user: str) -> UserFigures:
        usage = cluster.user_usage
        figures = _figures(by_user[user], part(usage, capacity, [user], "cpu"))
        hours = {
            name: usage.busy(user, name, end) / one_hour(name)
            for name in sorted(usage.samples[user][-1].used)
        }
        return UserFigures(**msgspec.structs.asdict(figures), hours=hours)

    queues, flavors = sorted(by_queue), {}
    for flavor, usage in cluster.flavor_usage.of.items():
        users = sorted(usage.samples)
        whole, each = in_flavor(flavor, users), {name: in_flavor(flavor, [name]) for name in users}
        flavors[flavor] = FlavorReport(whole.jobs, whole.utilization_by_resource, each)
    return Report(
        **msgspec.structs.asdict(_figures(outcomes, utilization(queues))),
        start=format_time(cluster.start),
        simulated_seconds=end,
        utilization_by_resource={
            name: utilization(queues, name) for name in sorted(stated(capacity))
        },
        queues={name: _figures(by_queue[name], utilization([name])) for name in queues},
        users={name: of_user(name) for name in sorted(by_user) if name},
        flavors=flavors,
        job_results=list(map(_result, outcomes)),
    )


def _figures(outcomes: Sequence[Outcome], utilization: float) -> Figures:
    new = [outcome for outcome in outcomes if not outcome.already_running]
    waits = [outcome.start - outcome.submit for outcome in new if outcome.start is not None]
    slowdowns = [
        max(1.0, (outcome.end - outcome.submit) / max(outcome.runtime, _SHORTEST_RUN))
        for outcome in new
        if outcome.end is not None and _state(outcome) == "Finished"
    ]
    return Figures(
        jobs=len(outcomes),
        started=len(waits),
        waiting=sum(outcome.waiting > 0 for outcome in outcomes),
        mean_wait_seconds=fmean(waits or [0]),
        max_wait_seconds=max(waits, default=0.0),
        mean_bounded_slowdown=fmean(slowdowns or [1]),
        utilization=utilization,
        evictions=sum(outcome.evictions for outcome in outcomes),
    )


def _state(outcome: Outcome) -> str:
    if outcome.waiting:
        return "Waiting"
    if outcome.running:
        return "Running"
    if outcome.failed:
        return "Evicted" if outcome.evictions else "Failed"
    return "Finished"


def _result(outcome: Outcome) -> JobResult:
    return JobResult(
        name=outcome.name,
        queue=outcome.queue,
        state=_state(outcome),
        submit_seconds=outcome.submit,
        start_seconds=None if outcome.already_running else outcome.start,
        end_seconds=None if outcome.waiting or outcome.running else outcome.end,
        evictions=outcome.evictions,
        reason=str(outcome.reason),
        message=outcome.message,
        flavors=list(outcome.flavors),
        user=outcome.user,
    )
