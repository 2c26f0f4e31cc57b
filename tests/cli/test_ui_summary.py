"""What the page is sent."""

import asyncio
import functools
import gc
import time

import msgspec
import pytest

from model.commands import page
from model.machinery import NAMESPACE
from muster.api.duration import parse_time
from muster.api.resource_names import class_resource
from muster.api.standing import Standing
from muster.cli.ui import store as store_module
from muster.cli.ui.digest import Digest
from muster.cli.ui.sources import Sources
from muster.cli.ui.summary import Choices
from muster.cli.ui.why import explain
from muster.cli.why.view import sections
from muster.engine.model.queues import Queue
from support import manifests
from support.busy_cluster import TEAMS, busy_store, empty_store, put, put_waiting
from support.manifests import GPU, RACK, by, pod_group, reservation


def summary(store, **choices):
    return page(store.sources.snapshot, time.time(), store.sources.surroundings, **choices)


def replayed(fleet, **choices):
    snapshot = fleet.snapshot()
    return page(snapshot, fleet.now, snapshot.fleet, **choices)


def tiles(sent):
    racks = (rack for flavor in sent["nodes"]["flavors"] for rack in flavor["racks"])
    return {node["name"]: node for rack in racks for node in rack["nodes"]}


def test_a_large_cluster_is_counted_in_full_and_sent_in_part():
    sent = summary(busy_store(waiting=1_000, nodes=160))
    assert sent["totals"] == {"running": 640, "waiting": 1_000}
    assert {row["queue"] for row in sent["waiting"]["rows"]} == set(TEAMS)
    assert (sent["nodes"]["total"], len(tiles(sent)), sent["nodes"]["label"]) == (160, 64, RACK)
    assert [len(flavor["overview"]) for flavor in sent["nodes"]["flavors"]] == [5, 5]
    assert len(msgspec.json.encode(sent)) < 50_000


def test_without_a_replay_the_operators_numbers_come_before_age():
    store, start = empty_store(replayed=False), "2027-01-04T09:00:00Z"
    put_waiting(store, "unnumbered", "etl", 300)
    put_waiting(store, "second", "etl", 200, Standing("etl", 2, None, "WorkAhead"))
    put_waiting(store, "first", "etl", 100, Standing("etl", 1, start))
    rows = summary(store)["waiting"]["rows"]
    assert [(r["name"], r["position"]) for r in rows] == [
        ("first", 1),
        ("second", 2),
        ("unnumbered", 0),
    ]
    assert (rows[0]["message"], rows[0]["start"]) == ("no room", parse_time(start))


def test_the_order_is_the_engines_all_the_way_back(fleet):
    fleet.queue("fair", ordering="FairUser", max={"cpu": 1})
    for index in range(12):
        fleet.pod(f"ada{index}", cpu=1, queue="fair", **by("ada"))
    fleet.pod("bo", cpu=1, queue="fair", **by("bo"))
    rows = replayed(fleet)["waiting"]["rows"]
    assert [row["position"] for row in rows] == list(range(1, 13))
    assert [row["name"] for row in rows] == ["bo", *(f"ada{index}" for index in range(1, 12))]


def test_figures_are_the_operators_with_places_and_undersized_members(fleet):
    fleet.add(reservation("room", 2, gpu=4, queue="gpus"))
    fleet.pod("small", gpu=1, reservation="room")
    fleet.gang("wide", 3, spec={"queue": "gpus"}, gpu=8)
    fleet.gang("late", 3, spec={"queue": "gpus"}, gpu=8)
    sent, status = replayed(fleet), fleet.status("gpus", "Queue")
    for row in sent["queues"]["rows"][:2]:
        whole = next(m for m in row["meters"] if (m["resource"], m["flavor"]) == (GPU, ""))
        assert whole["used"] == int(status.used[GPU]) == 32
        assert (row["running"], row["waiting"]) == (status.running_pods, status.waiting_pods)
    assert sum(node["held"] for node in tiles(sent).values()) == 4
    assert sum(node["free"] for node in tiles(sent).values()) == 16


def test_work_of_a_deleted_queue_still_counts_for_its_parent(fleet):
    fleet.pod("p", gpu=2, queue="gpus")
    fleet.delete("Queue", "gpus")
    rows = {row["name"]: row for row in replayed(fleet)["queues"]["rows"]}
    assert rows["lab"]["meters"][0]["used"] == fleet.used("lab", GPU) == 2


@pytest.mark.parametrize("whole", [True, False])
def test_every_waiting_row_has_an_answer(fleet, whole):
    fleet.queue("loop", parent="loop")
    fleet.pod("looped", queue="loop")
    fleet.pod("orphan", group="missing")
    fleet.pod("lost", queue="missing")
    fleet.gang("runs", 1, gpu=1)
    fleet.pod("later", group="runs", gpu=9)
    fleet.add(reservation("room", 7, gpu=8))
    snapshot = fleet.snapshot()
    digest = Digest(Sources(snapshot, snapshot.fleet if whole else None), fleet.now)
    assert len(digest.waiting) == 5
    for row in digest.waiting:
        assert explain(digest, row.target)["state"] == row.reason


def test_a_racks_name_finds_that_rack_alone():
    sent = summary(busy_store(waiting=0, nodes=200), node="r1")
    assert list(tiles(sent)) == [f"node-{index}" for index in range(16, 32)]


def test_what_only_the_replay_has_admitted_still_waits():
    store = busy_store(waiting=0, nodes=4)
    before = summary(store)
    put_waiting(store, "fits", "etl", gpu=1)
    after = summary(store)
    assert [row["reason"] for row in after["waiting"]["rows"]] == ["Admissible"]
    assert tiles(after) == tiles(before)
    assert [q["meters"] for q in after["queues"]["rows"]] == [
        q["meters"] for q in before["queues"]["rows"]
    ]


def test_free_room_is_unusable_only_while_something_wants_it(fleet):
    for index in range(6):
        fleet.pod(f"five{index}", gpu=5)
    assert replayed(fleet)["nodes"]["causes"] == []
    fleet.pod("cpu-only", cpu=900)
    assert replayed(fleet)["nodes"]["causes"] == []
    fleet.add(reservation("room", 1, gpu=4))
    fleet.pod("six", gpu=6)
    assert replayed(fleet)["nodes"]["causes"] == [["too few: pods need 4", 18]]


def test_claimed_devices_are_on_the_map(fleet):
    [node] = fleet.nodes()
    fleet.devices(node, 4)
    fleet.pod("runs", **fleet.claim("one", 3))
    fleet.pod("waits", **fleet.claim("two", 2))
    [tile] = tiles(replayed(fleet)).values()
    assert (tile["used"], tile["free"], tile["cause"]) == (3, 1, "too few: pods need 2")


def test_claimed_devices_count_once_in_a_queue_under_the_name_of_its_limits(fleet):
    [node], name = fleet.nodes(), class_resource("gpu.example.com")
    fleet.devices(node, 4)
    fleet.queue("dra", guaranteed={name: 4})
    fleet.pod("runs", queue="dra", **fleet.claim("one", 3), **by("ada"))
    [row] = replayed(fleet, queue="dra")["queues"]["rows"]
    assert [(m["resource"], m["used"], m["borrowed"]) for m in row["meters"]] == [(name, 3, 0)]
    assert (row["resource"], row["users"]) == (name, [["ada", 3]])


def test_why_is_the_commands_answer(fleet):
    fleet.pods("busy", 6, gpu=8, queue="gpus")
    fleet.gang("late", 2, spec={"queue": "gpus"}, gpu=8)
    snapshot = fleet.snapshot()
    shown = explain(
        Digest(Sources(snapshot, snapshot.fleet), fleet.now), f"podgroup/{NAMESPACE}/late"
    )
    assert dict(shown["sections"]) == sections(fleet.answer("late", "PodGroup"), fleet.now, False)


def test_no_replay_where_the_past_counts_and_is_hidden(fleet):
    fleet.queue("fair", fairShare={"halfLife": "1h"})
    sent = replayed(fleet)
    assert (sent["nodes"], "muster-usage-reader" in sent["notes"][0]) == (None, True)


@pytest.mark.parametrize("text", ["0", "-1", "many", "", "²", "1.5", "9" * 5000])
def test_a_count_that_is_none_is_left_at_its_default(text):
    assert Choices.of({"waiting": text, "other": "1"}) == Choices()


def test_a_digest_that_fails_does_not_pass_as_live(monkeypatch):
    async def link():
        store = empty_store()
        store.refresh()
        await asyncio.gather(*asyncio.all_tasks() - {asyncio.current_task()})
        return store.link()

    monkeypatch.setattr(store_module, "Digest", lambda *_: 1 / 0)
    assert asyncio.run(link())["state"] == "Stale"


def test_old_replays_do_not_pile_up(request):
    """Python looks at old objects so seldom that, on a large cluster, it is as if it never did."""

    async def renew():
        store.note_change()
        store.refresh()
        await asyncio.gather(*asyncio.all_tasks() - {asyncio.current_task()})

    store = busy_store(waiting=10, nodes=2)
    put(store, manifests.queue("counted"))
    request.addfinalizer(functools.partial(gc.set_threshold, *gc.get_threshold()))
    gc.set_threshold(0)
    for _ in range(4):
        asyncio.run(renew())
    assert sum(type(one) is Queue and one.name == "counted" for one in gc.get_objects()) <= 3


def test_a_change_that_the_page_lacks_ages_its_data(monkeypatch):
    store, later = empty_store(), time.monotonic() + 60
    store.health.heard_at = later
    monkeypatch.setattr(store_module.time, "monotonic", lambda: later)
    assert (store.link()["state"], round(store.link()["age"] / 60)) == ("Behind", 1)


@pytest.mark.parametrize("whole", [True, False])
def test_one_broken_object_does_not_stop_the_rest(fleet, whole):
    fleet.queue("bad", max={"cpu": "lots"})
    fleet.gang("bad", 1, spec={"timeout": "soon"}, cpu=1)
    fleet.add(reservation("size", cpu="lots"), reservation("ttl", cpu=1, ttl="long"))
    fleet.pod("good", gpu=9)
    snapshot = fleet.snapshot()
    sent = page(snapshot, fleet.now, snapshot.fleet if whole else None)
    assert {row["name"] for row in sent["waiting"]["rows"]} >= {"bad", "good"}
    messages = {row["name"]: row["message"] for row in sent["reservations"]["rows"]}
    assert ("'lots'" in messages["size"], "'long'" in messages["ttl"]) == (True, True)


@pytest.mark.parametrize("whole", [True, False])
def test_a_released_gang_is_answered_with_what_holds_its_pods(fleet, whole):
    fleet.add(pod_group("loose", 3, timeout="1m", onTimeout="Release"))
    fleet.pod("member", group="loose", gpu=9)
    fleet.wait(120)
    assert fleet.status("loose").released
    snapshot = fleet.snapshot()
    digest = Digest(Sources(snapshot, snapshot.fleet if whole else None), fleet.now)
    [row] = digest.waiting
    answer = explain(digest, row.target)
    assert answer["state"] == row.reason
    assert "pod/member" in dict(answer["sections"])["Pods"][0]
    assert fleet.answer("loose", "PodGroup").reason == "ExceedsCluster"


def test_a_queue_that_does_not_exist_is_missing_as_in_the_command(fleet):
    fleet.pod("lost", queue="typo")
    assert [row["marks"] for row in replayed(fleet, queue="typo")["queues"]["rows"]] == [
        ["Missing"]
    ]


@pytest.mark.parametrize("field", ["queue", "namespace"])
def test_a_filter_that_names_nothing_does_not_pass_for_an_idle_one(field):
    assert summary(empty_store(), **{field: "etl"})["notes"] == []
    [note] = summary(empty_store(), **{field: "elt"})["notes"]
    assert note.endswith(f"{field} that you can see is named elt.")


def test_find_forgives_a_phones_keyboard():
    store = busy_store(waiting=0, nodes=20)
    put_waiting(store, "train", "etl", gpu=8, **by("Ada"))
    for text in ("Train ", "ada"):
        assert summary(store, work=text)["waiting"]["total"] == 1
    assert [len(tiles(summary(store, node=text))) for text in ("Node-19", "R1 ")] == [1, 4]


def test_grouping_by_flavor_only_can_be_chosen_again():
    store = empty_store()
    for name in "ab":
        put(store, manifests.node(name, {"cpu": "1"}, {"pool": name}))
    assert summary(store, rack="pool")["nodes"]["labels"] == ["", "pool"]
