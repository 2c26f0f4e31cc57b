"""`muster queues`, `doctor`, `release` and the page, with flavors, DRA devices and fences."""

import asyncio
import json

import msgspec
import pytest

from model.commands import page, plain
from model.machinery import NAMESPACE
from muster.api import kinds, names
from muster.api.objects import Pod
from muster.api.resource_names import DeviceSet, class_resource, flavored
from muster.cli.apps.summary import applications
from muster.cli.doctor.flavors import flavors
from muster.cli.options import Format
from muster.cli.queues import view
from muster.cli.release import plan
from muster.cli.replay import read_surroundings
from muster.cli.snapshot import read_fleet
from muster.cli.usage import queue_usage
from muster.controller.placeholders import Pause, fence_manifest
from muster.engine.model.decisions import Fence, Ref
from muster.kube.client import ApiError
from support.manifests import GPU, MODEL, flavor, reservation

DEVICES = class_resource("gpu.example.com")


def rows_of(snapshot):
    return {row.name: row for row in queue_usage(snapshot)}


def ledger(model, queue):
    used = model.engine.queues.named(queue).used
    return {name: n for name, n in used.items() if n and not isinstance(name, DeviceSet)}


def fence(node):
    manifest = fence_manifest(Fence(Ref("Pod", "muster-system", "fence", ""), node), Pause("pause"))
    manifest["metadata"]["namespace"] = "muster-system"
    return manifest


@pytest.fixture
def busy(fleet):
    fleet.devices(fleet.racks["r3"][0], 4)
    fleet.pod("large", gpu=8, cpu=1, queue="gpus")
    fleet.add(reservation("room", 2, gpu=8, queue="gpus", flavors=["a100"]))
    fleet.pods("sharing", 2, cpu=1, queue="gpus", **fleet.claim("shared", 3))
    fleet.pod("own", cpu=1, **fleet.claim("single", 1))
    fleet.pod("ungated", gpu=1, gated=False, nodeName=fleet.racks["r1"][1])
    fleet.pod("waits", gpu=9, queue="gpus")
    return fleet


@pytest.mark.parametrize("relabelled", [False, True])
def test_usage_agrees_with_the_operators_ledger(busy, relabelled):
    if relabelled:
        node = busy.get(busy.node_of("large"), "Node")
        node["metadata"]["labels"][MODEL] = "a100"
        busy.edit("Node", node["metadata"]["name"])
    rows = rows_of(busy.snapshot())
    assert (rows["gpus"].used[DEVICES], rows[NAMESPACE].used[DEVICES]) == (3, 1)
    assert rows["lab"].used[flavored(GPU, "a100")] == 16 + 8 * relabelled
    for name in ("lab", "gpus", NAMESPACE):
        assert +rows[name].used == ledger(busy, name)
    for name in ("lab", "gpus"):
        reported = rows_of(busy.snapshot(fleet=False))[name]
        assert (reported.used, reported.borrowed) == (rows[name].used, rows[name].borrowed)


def test_a_class_with_an_extended_name_is_limited_and_counted_under_both(fleet):
    [node] = fleet.nodes()
    fleet.devices(node, 4, extendedResourceName="example.com/gpu")
    fleet.queue("both", guaranteed={"example.com/gpu": 2})
    fleet.pod("claims", queue="both", **fleet.claim("three", 3))
    row = rows_of(fleet.snapshot())["both"]
    assert (row.used[DEVICES], row.guaranteed[DEVICES], row.borrowed[DEVICES]) == (3, 2, 1)


def test_a_tenant_without_queues_or_nodes_gets_flavors_from_its_pods(busy, capsys):
    snapshot = busy.snapshot(fleet=False)
    snapshot.only_namespace, snapshot.denied = NAMESPACE, {"queues", "flavors"}
    snapshot.queues, snapshot.flavors = {}, {}
    used = rows_of(snapshot)["gpus"].used
    assert (used[flavored(GPU, "h100")], used[flavored(GPU, "a100")]) == (8, 16)
    view.warn_of_limits(snapshot)
    assert "claimed devices" in capsys.readouterr().err


def test_each_flavor_has_its_rows_and_its_entry(busy, capsys):
    rows = queue_usage(busy.snapshot())
    lines = [" ".join(line.split()) for line in plain(view.draw(rows, wide=False)).splitlines()]
    assert f"{GPU}[h100] ####++++........ 8 4 16 4" in lines
    assert f"{GPU}[a100] - 16 - - 16" in lines
    assert any(f"{DEVICES} - 3" in line for line in lines)
    assert "cpu[h100]" in plain(view.draw(rows, wide=True))
    view.print_queues(rows, Format.JSON)
    shown = next(one for one in json.loads(capsys.readouterr().out)["items"] if one["parent"])
    assert (shown["used"][GPU], shown["used"][DEVICES], shown["max"]) == ("24", "3", {})
    h100, a100 = shown["flavors"]
    assert (h100["name"], h100["max"], h100["borrowed"][GPU]) == ("h100", {GPU: "16"}, "4")
    assert (a100["name"], a100["used"][GPU]) == ("a100", "16")


def test_an_idle_queue_shows_the_resource_that_its_flavors_limit(fleet):
    rows = [row for row in queue_usage(fleet.snapshot()) if row.name in ("lab", "gpus")]
    drawn = plain(view.draw(rows, wide=False)).partition("gpus")[2]
    assert [word for word in drawn.split() if GPU in word] == [GPU, f"{GPU}[h100]", f"{GPU}[a100]"]
    assert "cpu" not in drawn


@pytest.mark.parametrize("replayed", [True, False])
def test_the_page_counts_a_flavors_guarantee_and_no_fence(busy, replayed):
    snapshot = busy.snapshot(fleet=False)
    surroundings = busy.snapshot().fleet if replayed else None

    def sent():
        return page(snapshot, busy.now, surroundings, resource=GPU)

    before = sent()
    row = next(row for row in before["queues"]["rows"] if row["name"] == "gpus")
    assert {
        (m["resource"], m["flavor"]): (m["used"], m["borrowed"]) for m in row["meters"]
    }.items() >= {(GPU, ""): (24, 20), (GPU, "h100"): (8, 4), (DEVICES, ""): (3, 3)}.items()
    apps = applications(snapshot, busy.now)
    snapshot.pods["muster-system/fence"] = msgspec.convert(fence(busy.racks["r3"][0]), Pod)
    assert (sent(), applications(snapshot, busy.now)) == (before, apps)


def test_release_removes_a_fence_and_not_a_pod_that_only_has_its_label():
    own = {"metadata": {"name": "own", "labels": {names.FENCE_LABEL: "true"}}}

    class Listing:
        async def get(self, path, params):
            return {"items": [fence("n1"), own] if path.endswith("/pods") else [], "metadata": {}}

    left = asyncio.run(plan.leftovers(Listing()))
    assert [pod.name for pod in left.placeholders] == ["fence"]


@pytest.mark.parametrize(("status", "complete"), [(404, True), (403, False)])
def test_dra_that_is_not_served_is_empty_and_dra_that_is_hidden_is_unknown(fleet, status, complete):
    class WithoutDra:
        async def request(self, method, path, params):
            if "resource.k8s.io" in path:
                raise ApiError(status, "no")
            return b"{}"

    snapshot = fleet.snapshot(fleet=False)
    asyncio.run(read_fleet(WithoutDra(), snapshot))
    assert (kinds.RESOURCE_CLAIM in snapshot.fleet) is complete
    assert (asyncio.run(read_surroundings(WithoutDra(), snapshot)) is not None) is complete


@pytest.mark.parametrize("reads_nodes", [True, False])
def test_doctor_finds_each_fault_of_flavors(fleet, reads_nodes):
    assert flavors(fleet.snapshot(reads_nodes)).result == "ok"
    fleet.wait(1)
    fleet.add(flavor("b200"), flavor("again", nodeSelector={MODEL: "h100"}))
    fleet.queue("typo", flavors=[{"name": "h10"}])
    found = flavors(fleet.snapshot(reads_nodes))
    assert found.result == "warning"
    assert "also in Flavor h100; they count in h100, which is older" in found.message
    assert "Flavor b200 selects no node" in found.message
    assert "Flavor again selects" not in found.message
    assert "queue typo: no Flavor is named h10" in found.message


def test_doctor_accepts_a_pool_that_has_scaled_to_zero(fleet):
    fleet.add(flavor("b200"))
    fleet.queue("elastic", whenFull="ScaleUp", flavors=[{"name": "b200"}])
    found = flavors(fleet.snapshot())
    assert (found.result, "b200" in found.message) == ("ok", True)
