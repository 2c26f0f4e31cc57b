"""Holding, reordering and moving work that waits; draining and pausing; time limits."""

import json

import pytest

from model.machinery import START
from muster.api.duration import format_time
from muster.engine.model import decisions as d
from support.manifests import job, lasting, pod_group, reservation

HOLD, PRIORITY = "muster.dev/hold", "muster.dev/priority"


def annotate(model, kind, name, key, value):
    marks = model.get(name, kind)["metadata"].setdefault("annotations", {})
    marks.pop(key, None)
    marks.update({key: value} if value else {})
    model.edit(kind, name)


def job_pods(model, name, count, prefix=None, **template):
    if f"team/{name}" not in model.objects["Job"]:
        model.add(job(name, count))
    owner = {
        "kind": "Job",
        "name": name,
        "uid": model.get(name, "Job")["metadata"]["uid"],
        "controller": True,
    }
    pods = [model.gated_pod(f"{prefix or name}{number}", **template) for number in range(count)]
    for pod in pods:
        pod["metadata"]["ownerReferences"] = [owner]
    model.add(*pods)


@pytest.fixture
def full(model):
    model.nodes(cpu=2)
    model.queue("team", overtakeFor="0s")
    model.pods("busy", 2, cpu=1)
    return model


def submit(model, kind):
    """Work of 2 CPUs that is named x, and a way to set its hold or its priority."""
    if kind == "PodGroup":
        model.gang("x", 2, {"timeout": "1m", "onTimeout": "Fail"}, cpu=1)
        return lambda key, value: model.edit(kind, "x", **{key.split("/")[1]: json.loads(value)})
    if kind == "Job":
        job_pods(model, "x", 1, cpu=2)
    else:
        model.pod("x0", cpu=2)
    return lambda key, value: annotate(model, kind, "x0" if kind == "Pod" else "x", key, value)


@pytest.mark.parametrize("kind", ["Pod", "Job", "PodGroup"])
def test_held_work_gathers_nothing_and_keeps_its_age(full, kind):
    mark = submit(full, kind)
    full.wait(1)
    mark(HOLD, "true")
    full.pods("later", 2, cpu=1)
    full.finish("busy0")
    full.wait(3600)
    full.restart()
    assert full.running() == ["busy1", "later0"] and full.describe("x0")[0] == "Held"
    mark(HOLD, "false")
    full.finish("busy1")
    full.finish("later0")
    assert "x0" in full.running()


@pytest.mark.parametrize("kind", ["Pod", "Job", "PodGroup"])
def test_priority_puts_work_first_even_before_one_that_gathers_but_after_pod_priority(full, kind):
    full.pod("older", cpu=2)
    submit(full, kind)(PRIORITY, "5")
    assert full.standing("older").position == 2
    full.pod("urgent", cpu=2, priority=1)
    full.finish("busy0", "busy1")
    full.finish("urgent")
    assert full.gated() == ["older"]


@pytest.mark.parametrize("state", ["running", "released"])
def test_a_pod_groups_hold_covers_members_that_ask_alone(full, state):
    if state == "running":
        full.add(pod_group("x", 1))
        full.pod("first", group="x")
        full.pods("x", 2, group="x", cpu=1)
    else:
        full.gang("x", 2, {"timeout": "10s", "onTimeout": "Release"}, cpu=1)
    full.wait(60)
    full.edit("PodGroup", "x", hold=True)
    full.finish("busy0", "busy1")
    full.restart()
    assert [full.describe(name)[0] for name in full.gated()] == ["Held", "Held"]
    full.edit("PodGroup", "x", hold=False)
    assert not full.gated()


def test_a_hold_that_a_pod_has_inherited_ends_with_its_jobs(full):
    marks = {
        HOLD: "true",
        "muster.dev/inherited": json.dumps({"annotations": {HOLD: "true"}}, separators=(",", ":")),
    }
    made = job("x")
    made["metadata"]["annotations"] = {HOLD: "true"}
    full.add(made)
    job_pods(full, "x", 1, annotations=marks)
    assert full.describe("x0")[0] == "Held"
    annotate(full, "Job", "x", HOLD, None)
    assert "x0" in full.running()


def test_a_moved_job_waits_in_its_new_queue_if_its_namespace_may_use_that(model):
    model.nodes()
    model.queue("team", max={"cpu": 0})
    model.queue("closed", namespaceSelector={"matchLabels": {"a": "b"}})
    model.queue("open")
    job_pods(model, "x", 2, cpu=1)
    annotate(model, "Job", "x", "muster.dev/moved-to", "closed")
    assert model.describe("x0")[0] == "QueueNotAllowed"
    annotate(model, "Job", "x", "muster.dev/moved-to", "open")
    assert model.used("open") == 2


@pytest.mark.parametrize("restart", [False, True])
def test_a_draining_queue_finishes_what_exists_and_starts_nothing_newer(full, restart):
    def drained():
        return next(
            c.status for c in full.status("team", "Queue").conditions if c.type == "Drained"
        )

    job_pods(full, "old", 1, cpu=1)
    full.pod("driver", app="spark")
    full.wait(5)
    full.queue("team", draining=True)
    full.queue("child", parent="team")
    full.pod("new", queue="child")
    full.gang("gang", 1, {"timeout": "10s", "onTimeout": "Release"})
    full.add(reservation("room", cpu=1))
    full.wait(60)
    if restart:
        full.get("team", "Queue")["status"] = {
            "drainingSince": full.status("team", "Queue").draining_since
        }
        full.restart()
    job_pods(full, "old", 1, prefix="retry")
    full.pod("executor", app="spark")
    full.finish("busy0", "busy1")
    assert full.running() == ["driver", "executor", "old0", "retry0"] and drained() == "False"
    assert {full.describe(name)[0] for name in ("new", "gang0")} == {"QueueDraining"}
    full.finish(*full.running())
    assert drained() == "True"
    full.queue("team", draining=False)
    assert full.running() == ["gang0", "new"] and len(full.placeholders()) == 1


def test_one_switch_pauses_every_queue(model):
    model.nodes()
    model.queue("own", paused=False)
    model.namespace("muster-system", managed=False, annotations={"muster.dev/paused": "true"})
    model.namespace("new")
    pods = [model.pod("a", queue="own"), model.pod("b"), f"new/{model.pod('c', namespace='new')}"]
    assert {model.why(name) for name in pods} == {("QueuePaused", "every queue is paused")}
    model.namespace("muster-system", managed=False)
    assert not model.gated()


def test_max_duration_warns_then_evicts_and_gives_every_start_an_estimate(model):
    model.nodes(cpu=1)
    model.queue("top", maxDuration="1h")
    model.queue("team", parent="top")
    model.pod("endless", cpu=1, **lasting(10**6))
    model.pods("next", 2, cpu=1)
    starts = [model.standing(name).estimated_start for name in ("next0", "next1")]
    assert starts == [format_time(START + 3600), format_time(START + 7200)]
    model.wait(3300)
    assert format_time(START + 3600) in model.notices("TimeLimitNear")[0]
    model.restart()
    model.wait(299)
    assert not model.evicted()
    model.wait(1)
    (evict,) = (decision for decision in model.log if isinstance(decision, d.Evict))
    assert evict.grace and model.running() == ["next0"]


def test_a_limit_that_is_set_under_running_work_still_gives_notice(model):
    model.nodes()
    model.pod("p")
    model.wait(7200)
    model.queue("team", maxDuration="1h")
    model.wait(59)
    assert model.notices("TimeLimitNear") and not model.evicted()
    model.wait(1)
    assert model.evicted() == ["p"]


@pytest.mark.parametrize("declares", [True, False])
def test_short_jobs_go_first_until_they_have_used_up_the_delay(model, declares):
    model.nodes(cpu=2)
    model.queue("team", overtakeFor="0s", shortJobs={"upTo": "5m", "mayDelay": "5m"})
    model.pod("first", cpu=1, **(lasting(10) if declares else {}))
    model.pod("large", cpu=2)
    model.pod("long", cpu=1, **lasting(301))
    model.pod("quick", cpu=1, **lasting(200))
    assert model.running() == ["first", "quick"]
    model.wait(10)
    model.finish("first")
    model.pod("too-late", cpu=1, **lasting(300 + 1))
    model.pod("beside", cpu=1, **lasting(280))
    model.wait(190)
    model.finish("quick")
    model.pod("one-more", cpu=1, **lasting(200))
    assert model.running() == ["beside"]
    model.wait(90)
    model.finish("beside")
    assert model.running() == ["large"]
