"""Users' limits, stored usage, budgets, draining and time limits, on the real control plane."""

import msgspec

from muster.api import usage
from support.accounts import grant
from support.cluster import OPERATOR, SYSTEM_NAMESPACE, condition
from support.manifests import GPU, job, pod, queue, reservation
from support.metrics import scrape, values


def tenant(cluster, name):
    account = {"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": name}}
    cluster.create(account)
    grant(cluster, name, "edit", cluster.namespace)
    return cluster.as_user(f"system:serviceaccount:{cluster.namespace}:{name}")


def stored_hours(cluster, name):
    records = cluster.list("ConfigMap", SYSTEM_NAMESPACE, labels=usage.SELECTOR)
    days = [usage.decode(msgspec.convert(record, usage.Record)) for record in records]
    rows = [row for day in days for row in day.rows if row.queue == name]
    return sum(row.hours[GPU] for row in rows), max((day.until for day in days), default=0)


def test_a_user_at_a_limit_waits_across_a_restart_and_holds_up_nobody(cluster):
    cluster.add_nodes(cpu=8)
    cluster.create(queue("lab", perUser={"max": {"cpu": 2}}, overtakeFor="0s"))
    cluster.wait_observed("lab")
    ann, bob = tenant(cluster, "ann"), tenant(cluster, "bob")
    cluster.eventually(lambda: ann.create(reservation("room", 1, cpu=1, queue="lab")))
    cluster.wait_status("Reservation", "room", phase="Available")
    ann.create(job("train", 2, cpu=1, queue="lab"))
    cluster.wait_pods("train", 2)
    cluster.settle()
    (waiting,) = cluster.gated()
    cluster.restart_operator(kill=True)
    cluster.eventually(lambda: bob.create(pod("other", cpu=2, queue="lab")))
    cluster.wait_running("other")
    cluster.wait_reason(waiting, "WaitingForQuota", saying=":ann has 0 of 2 cpu free")
    cluster.delete("Reservation", "room")
    cluster.wait_running(waiting)


def test_hours_and_a_spent_budget_outlive_a_killed_operator_and_count_once(cluster):
    cluster.add_nodes(gpu=3601)
    name = cluster.namespace
    # 3,600 devices use an hour in each second.
    cluster.create(queue(name, budget={"period": "Month", "hours": {GPU: 3}}))
    cluster.wait_observed(name)
    cluster.start("p", gpu=3600)
    assert "renews at" in cluster.wait_event("Queue", name, "BudgetSpent")["message"]
    assert values(scrape(cluster, OPERATOR), "muster_queue_budget_spent_ratio", queue=name)[0] >= 1
    before, until = cluster.eventually(
        lambda: (found := stored_hours(cluster, name))[0] and found, 60
    )
    assert values(scrape(cluster, OPERATOR), "muster_usage_resource_seconds_total", queue=name)

    cluster.restart_operator(kill=True)
    cluster.create(pod("late", gpu=1))
    cluster.wait_reason("late", "BudgetSpent")
    after, later = cluster.eventually(
        lambda: (found := stored_hours(cluster, name))[1] > until and found, 60
    )
    assert abs((after - before) - (later - until)) < 0.01
    assert cluster.phase("p") == "Running"


def test_a_queue_drains_and_can_be_waited_for(cluster):
    cluster.add_nodes(cpu=1)
    cluster.create(queue("lab"))
    cluster.start("running", cpu=1, queue="lab")
    cluster.create(pod("older", cpu=1, queue="lab"))
    cluster.wait_reason("older", "WaitingForNodes")
    cluster.patch("Queue", "lab", {"spec": {"draining": True}})
    cluster.wait_observed("lab")
    cluster.create(pod("newer", queue="lab"))
    cluster.wait_reason("newer", "QueueDraining")
    cluster.restart_operator(kill=True)
    cluster.finish("running")
    cluster.wait_running("older")
    assert condition(cluster.get("Queue", "lab"), "Drained")["status"] == "False"
    cluster.finish("older")
    cluster.kubectl("wait", "--for=condition=Drained", "queues.muster.dev/lab", "--timeout=30s")
    assert cluster.gated() == {"newer"}


def test_a_pod_is_warned_and_then_ended_at_its_queues_max_duration(cluster):
    cluster.add_nodes()
    cluster.create(queue("brief", maxDuration="4s"))
    cluster.wait_observed("brief")
    cluster.start("endless", queue="brief")
    cluster.wait_gone("Pod", "endless")

    def told():
        events = cluster.list("Event", fields="involvedObject.name=endless")
        return {"TimeLimitNear", "TimeLimitReached"} <= {event["reason"] for event in events}

    assert cluster.eventually(told)
