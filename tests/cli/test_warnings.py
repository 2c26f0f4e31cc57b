"""What is amiss shows in a Queue's status, `muster queues` and `muster doctor`."""

import msgspec
import pytest

from model.cluster import JOB, Model
from model.commands import page, plain, snapshot_of, why
from muster.api import names
from muster.cli.apps.summary import applications
from muster.cli.doctor import obstacles
from muster.cli.doctor.gangs import gangs_in_part
from muster.cli.queues import view
from muster.cli.usage import queue_usage
from support import manifests
from support.manifests import GPU


@pytest.fixture
def model():
    return Model()


def condition(model, queue, kind):
    return next((c for c in model.status(queue, "Queue").conditions if c.type == kind), None)


def test_a_pause_shows_on_every_queue_below_it(model):
    model.queue("lab", paused=True)
    model.queue("team", parent="lab")
    assert condition(model, "team", "Ready").reason == "Paused"
    assert model.status("team", "Queue").message.startswith("paused by queue lab")
    assert {row.state for row in queue_usage(snapshot_of(model))} == {"Paused"}
    model.queue("lab", paused=False)
    assert condition(model, "team", "Ready").reason == "Ready"


def test_a_limit_on_a_resource_that_no_node_has_is_reported_and_hides_no_gpus(model):
    model.nodes(gpu=8)
    model.queue("team", max={"nvidia.com/H100": 8})
    model.pod("p", gpu=2)
    warning = f"the max of queue team names nvidia.com/H100, which no node has (they have {GPU})"
    assert condition(model, "team", names.UNKNOWN_RESOURCE).message == warning
    model.get("team", "Queue")["status"] = msgspec.to_builtins(model.status("team", "Queue"))
    snapshot = snapshot_of(model)
    drawn = " ".join(plain(view.draw(queue_usage(snapshot), wide=False)).split())
    assert f"{GPU} - 2" in drawn
    assert warning in drawn
    assert obstacles.queues(snapshot).message == warning
    [row] = page(snapshot, model.now)["queues"]["rows"]
    assert (GPU in [meter["resource"] for meter in row["meters"]], row["problem"]) == (
        True,
        warning,
    )
    model.queue("team", max={GPU: 8})
    assert condition(model, "team", names.UNKNOWN_RESOURCE) is None


def test_a_slip_in_the_queue_defaults_is_reported_on_implicit_queues():
    snapshot = snapshot_of(Model({"max": {"gpu": "8"}}))
    snapshot.capacity = {"cpu": 8000, GPU: 8}
    assert f"names gpu, which no node has (they have {GPU})" in obstacles.queues(snapshot).message


@pytest.mark.parametrize(
    ("nodes", "spec", "warns"),
    [
        (0, {"max": {GPU: 8}}, False),
        (1, {"max": {"pods": 8, "cpu": 1}}, False),
        (1, {"guaranteed": {GPU: 8}}, True),
        (1, {"max": {GPU: 8}, "whenFull": "ScaleUp"}, False),
        (1, {"max": {"requests.cpu": 8}, "whenFull": "ScaleUp"}, True),
    ],
)
def test_nodes_that_are_yet_to_come_are_no_slip(model, nodes, spec, warns):
    model.nodes(nodes)
    model.queue("team", **spec)
    assert bool(condition(model, "team", names.UNKNOWN_RESOURCE)) == warns


def stand(model, name, *members, spec=None, **status):
    """Objects as any operator may have left them; the engine is not asked."""
    model.eager = False
    group = manifests.pod_group(name, **(spec or {"minMember": 4}))
    model.add(group | {"status": {"phase": "Running", **status}})
    for index, member in enumerate(members):
        state, _, role = member.partition(":")
        pod = model.gated_pod(f"{name}{index}", None, True, state == "gated", group=name, role=role)
        if state not in ("gated", "lifted"):
            pod["spec"]["nodeName"] = "n"
            pod["status"]["phase"] = {"done": "Succeeded", "failed": "Failed"}.get(state, "Running")
        if state == "old":
            pod["metadata"]["ownerReferences"] = [JOB | {"uid": "earlier"}]
            pod["status"]["phase"] = "Succeeded"
        model.add(pod)


def test_doctor_finds_two_gangs_that_stand_at_two_of_four(model):
    for name in "ab":
        stand(model, name, "runs", "runs", "gated", "gated")
    finding = gangs_in_part(snapshot_of(model), model.now)
    assert (finding.result, finding.message) == (
        "warning",
        "team/a runs 2 of 4, team/b runs 2 of 4",
    )


ROLES = {"roles": [{"name": "head", "minMember": 1}, {"name": "worker", "minMember": 1}]}


@pytest.mark.parametrize(
    ("members", "more", "age", "result"),
    [
        ("runs runs runs runs gated", {}, 0, "ok"),
        ("gated gated gated gated", {}, 0, "ok"),
        ("runs done done done", {}, 0, "ok"),
        ("runs runs", {"succeeded": 2}, 0, "ok"),
        ("runs runs", {"minMember": 2}, 0, "ok"),
        ("runs runs gated gated", {"released": True}, 0, "ok"),
        ("runs runs lifted lifted", {}, 0, "ok"),
        ("runs runs lifted lifted", {}, 600, "warning"),
        ("runs runs done failed", {"succeeded": 1}, 0, "warning"),
        ("runs runs old old", {}, 0, "warning"),
        ("runs runs", {"phase": "Finished"}, 0, "warning"),
        ("runs:head runs:worker", {"spec": ROLES}, 0, "ok"),
        ("runs:worker runs:worker", {"spec": ROLES}, 0, "warning"),
    ],
)
def test_doctor_tells_a_part_from_a_gang_that_starts_or_finishes(model, members, more, age, result):
    stand(model, "g", *members.split(), **more)
    assert gangs_in_part(snapshot_of(model), model.now + age).result == result


def test_doctor_accepts_a_driver_whose_workers_places_are_held(model):
    model.nodes()
    roles = [{"name": "head"}, {"name": "worker", "minMember": 3, "resources": {"cpu": "1"}}]
    model.add(manifests.pod_group("g", roles=roles))
    model.pod("head", group="g", role="head", cpu=1)
    model.wait(300)
    assert (model.running(), len(model.placeholders())) == (["head"], 3)
    assert gangs_in_part(snapshot_of(model), model.now).result == "ok"


def test_a_finished_gang_shows_the_queue_that_it_ran_in(model):
    model.nodes()
    model.queue("other")
    model.finish(*model.gang("g", 2, cpu=1, queue="other"))
    snapshot = snapshot_of(model)
    assert [one.queue for one in applications(snapshot, model.now)] == ["other"]
    assert why(model, "g", "PodGroup", replayed=False).queue == "other"
    assert why(model, "g0", replayed=False).queue == "other"
    snapshot.pods.clear()
    assert [row["queue"] for row in page(snapshot, model.now)["gangs"]["rows"]] == ["other"]


def test_doctor_names_an_alias_that_two_queues_have():
    model = Model()
    model.queue("b", aliases=[{"name": "main", "namespace": "team"}, {"name": "main"}])
    assert "no problem" in obstacles.queues(snapshot_of(model)).message
    model.queue("a", aliases=[{"name": "main", "namespace": "team"}] * 2)
    found = obstacles.queues(snapshot_of(model))
    assert found.message == "the alias main in namespace team leads to queue a, not to b"
