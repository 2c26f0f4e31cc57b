"""The operator's Prometheus metrics."""

import math
import time
from collections.abc import Iterator, Mapping

from prometheus_client import Counter, Gauge, Histogram
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from muster.api.resource_names import by_flavor, stated
from muster.controller.reports import Reports
from muster.engine.engine import Engine
from muster.kube.client import Client
from muster.kube.writes import WriteQueue

_WAITS = (0.1, 1, 5, 15, 60, 300, 900, 3600, 4 * 3600, 24 * 3600)
_LAGS = (0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 15, 60)

LEADER = Gauge("muster_leader", "1 while this replica holds the Lease and admits")
WAIT = Histogram("muster_pod_wait_seconds", "From a pod's creation to its lift", buckets=_WAITS)
LIFT_LAG = Histogram("muster_lift_lag_seconds", "From the decision to the lift", buckets=_LAGS)
EVICTIONS = Counter("muster_evictions", "Pods evicted", ["queue", "reason"])
DRIFT = Counter("muster_recount_drift", "Differences that a recount found and repaired", ["kind"])
RECOUNTS = Counter("muster_recounts", "Recounts completed")


class WriteCollector(Collector):
    def __init__(self, client: Client, writes: WriteQueue) -> None:
        self._client = client
        self._writes = writes

    def collect(self) -> Iterator[Metric]:
        sent = CounterMetricFamily(
            "muster_api_writes", "Writes answered", labels=["method", "code"]
        )
        for (method, code), count in self._client.writes.items():
            sent.add_metric([method, str(code)], count)
        queued = GaugeMetricFamily(
            "muster_queued_writes", "Writes not yet done", labels=["urgency"]
        )
        for urgency, count in self._writes.counts.items():
            queued.add_metric([urgency.name.lower()], count)
        yield from (sent, queued)


class UsageCollector(Collector):
    """The counters move when usage is stored, and when a charge comes or goes."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine

    def collect(self) -> Iterator[Metric]:
        used, lost = (
            CounterMetricFamily(
                f"muster_{name}_resource_seconds", text, labels=["queue", "flavor", "resource"]
            )
            for name, text in (
                ("usage", "Charged, without descendants, in cores, bytes or units times seconds"),
                ("preempted", "Of that, what pods had used when they were preempted"),
            )
        )
        for labels, sums in self._engine.usage.totals.items():
            _add(used, list(labels), sums.used)
            _add(lost, list(labels), sums.preempted)
        spent = GaugeMetricFamily(
            "muster_queue_budget_spent_ratio", "In this period", labels=["queue", "resource"]
        )
        for name in list(self._engine.queues.by_name):
            for resource, part in self._engine.queries.spent(name).items():
                spent.add_metric([name, resource], part)
        yield from (used, lost, spent)


class QueueCollector(Collector):
    """Reads the ledger when scraped, so that deleted queues leave no series behind."""

    def __init__(self, engine: Engine, reports: Reports) -> None:
        self._engine = engine
        self._reports = reports

    def collect(self) -> Iterator[GaugeMetricFamily]:
        used, guaranteed, limit = (
            GaugeMetricFamily(
                f"muster_queue_{name}",
                f"{text}, in cores, bytes or units",
                labels=["queue", "resource"],
            )
            for name, text in (
                ("used", "Charged, with descendants"),
                ("guaranteed", "The guarantee"),
                ("max", "The max"),
            )
        )
        waiting = GaugeMetricFamily(
            "muster_waiting_pods", "Gated pods, without descendants", labels=["queue", "reason"]
        )
        owed, deadline = (
            GaugeMetricFamily(f"muster_queue_{name}_seconds", text, labels=["queue"])
            for name, text in (
                ("guaranteed_wait", "The age of the oldest work that waits within a guarantee"),
                ("preemption_deadline", "Where one is set"),
            )
        )
        in_flavor = [
            GaugeMetricFamily(
                family.name.replace("queue", "queue_flavor"),
                f"As {family.name}, in one flavor",
                labels=["queue", "flavor", "resource"],
            )
            for family in (used, guaranteed, limit)
        ]
        census, now = self._reports.census, time.time()
        for queue in self._engine.queues.by_name.values():
            policy = queue.policy
            usage = dict.fromkeys(policy.max | policy.guaranteed, 0) | queue.used
            for family, flavored, amounts in zip(
                (used, guaranteed, limit),
                in_flavor,
                (usage, policy.guaranteed, policy.max),
                strict=True,
            ):
                _add(family, [queue.name], stated(amounts))
                for flavor, part in by_flavor(amounts).items():
                    _add(flavored, [queue.name, flavor], part)
            if census and queue.has_guarantee:
                owed.add_metric([queue.name], max(now - census.owed_since.get(queue, now), 0))
            if queue.deadline < math.inf:
                deadline.add_metric([queue.name], queue.deadline)
            for reason, count in census.own_waiting.get(queue, {}).items() if census else ():
                waiting.add_metric([queue.name, reason], count)
        capacity = GaugeMetricFamily(
            "muster_flavor_capacity", "Of a flavor's nodes", labels=["flavor", "resource"]
        )
        offered = {name: n for name, n in self._engine.queries.capacity.items() if n}
        for flavor, part in by_flavor(offered).items():
            _add(capacity, [flavor], part)
        yield from (used, guaranteed, limit, *in_flavor, capacity, waiting, owed, deadline)


def _add(
    family: GaugeMetricFamily | CounterMetricFamily, labels: list[str], amounts: Mapping[str, float]
) -> None:
    for name, amount in amounts.items():
        family.add_metric([*labels, name], amount / 1000 if name == "cpu" else amount)
