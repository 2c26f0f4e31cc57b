"""What the page is sent, from objects put straight into its store."""

import asyncio

import msgspec

from muster.api.duration import parse_time
from muster.api.standing import Standing
from muster.cli.ui.summary import Choices, summarise
from support import manifests
from support.busy_cluster import busy_store, empty_store, put, put_waiting, refused


def summary(store, **choices):
    digest = asyncio.run(store.digest())
    return msgspec.to_builtins(summarise(digest, Choices(**choices)))


def test_a_long_backlog_is_counted_in_full_and_sent_in_part():
    sent = summary(busy_store(waiting=5_000, nodes=10))
    assert dict(sent["totals"])["Waiting pods"] == sent["waiting"]["total"] == 5_000
    assert {row["queue"] for row in sent["waiting"]["rows"]} == set(sent["queueNames"])
    assert len(msgspec.json.encode(sent)) < 20_000


def test_the_operators_numbers_come_before_age():
    store, start = empty_store(), "2027-01-04T09:00:00Z"
    put_waiting(store, "unnumbered", "etl", 300)
    put_waiting(store, "second", "etl", 200, "no room", Standing("etl", 2, None, "WorkAhead"))
    put_waiting(store, "first", "etl", 100, "no room", Standing("etl", 1, start))
    put_waiting(store, "member", "etl", 50, group="late")
    conditions = refused("Admitted", "WaitingForTurn", "wait")
    put(store, manifests.pod_group("late", 1, namespace="etl"), position=40, conditions=conditions)
    rows = summary(store)["waiting"]["rows"]
    assert [(row["name"], row["position"]) for row in rows] == [
        ("first", 1),
        ("second", 2),
        ("unnumbered", 0),
        ("late", 40),
    ]
    assert (rows[0]["message"], rows[0]["start"]) == ("no room", parse_time(start))


def test_scattered_room_is_told_from_usable_room():
    store = empty_store()
    for name, team in (("a", "etl"), ("b", "etl"), ("c", "vision"), ("cordoned", "")):
        node = manifests.node(name, manifests.resources(gpu=8))
        put(store, node | {"spec": {"unschedulable": not team}})
        if team:
            put(store, manifests.pod(name, namespace=team, gpu=5, nodeName=name))
    nodes = summary(store, namespace="etl")["nodes"]
    assert (nodes["free"], nodes["largest"]) == (9, 3)
    assert [tuple(fit.values()) for fit in nodes["fits"]] == [
        (1, 9, 9),
        (2, 3, 4),
        (4, 0, 2),
        (8, 0, 1),
    ]
    assert [(row["used"], row["other"]) for row in nodes["rows"]][:3] == [(5, 0), (5, 0), (0, 5)]
