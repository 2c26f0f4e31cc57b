"""The chaos checker passes a sound cluster, and fails on each kind of damage."""

import ast
import asyncio
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

import muster_chaos
from muster_chaos.amounts import requests
from muster_chaos.checker import Checker, Rule
from muster_chaos.state import Pod, State
from support.manifests import container, node, pod, pod_group, queue, reservation

OWNER = {"kind": "Reservation", "name": "launch", "uid": "launch"}


def stored(name, *, gated=False, reason="WaitingForQuota", phase="Running", owner=None, **template):
    place = {"schedulingGates": [{"name": "muster.dev/admission"}]} if gated else {"nodeName": "n"}
    body = pod(name, namespace="team", **place, **template)
    body["metadata"] |= {"uid": name, "creationTimestamp": "2027-01-01T00:00:00Z"}
    if owner:
        body["metadata"] |= {
            "ownerReferences": [owner],
            "labels": {"muster.dev/placeholder": "true"},
        }
    conditions = [{"type": "muster.dev/Admitted", "reason": reason}]
    return Pod(body | {"status": {"phase": phase, "conditions": conditions}})


def broken_rules(*pods, reserved=0):
    """On a node of 8 CPUs, in a queue with a max of 6 whose parent's is 4."""
    launch = reservation("launch", 1, cpu=1)
    launch["metadata"]["uid"] = "launch"
    launch["status"] = {"reserved": reserved}
    state = State(
        frozenset({"team"}),
        nodes={"n": node("n", {"cpu": "8", "memory": "1Gi", "pods": "110"})},
        queues={
            "team": queue("team", parent="parent", max={"cpu": "6"}),
            "parent": queue("parent", max={"cpu": "4"}),
        },
        groups={"team/train": pod_group("train", 2)},
        reservations={"team/launch": launch},
    )
    checker = Checker(state)
    for each in pods:
        state.pods[each.key] = each
        checker.note(each)
    asyncio.run(checker.settle(patience=0))
    return {violation.rule for violation in checker.violations}


SOUND = {
    "exactly at the max": [stored("a", cpu=4), stored("b", cpu=1, gated=True)],
    "a finished pod is free": [stored("a", cpu=4, phase="Succeeded"), stored("b", cpu=4)],
    "no node has room": [stored("a", memory="2Gi", gated=True)],
    "a whole gang": [stored("a", group="train"), stored("b", group="train")],
    "a gang that lacks a member": [stored("a", group="train", gated=True)],
    "a held place": [stored("place", cpu=1, owner=OWNER)],
}
DAMAGED = {
    "over a parent's max": (Rule.MAX_EXCEEDED, [stored("a", cpu=4), stored("b", cpu="1m")]),
    "over a max for one event": (
        Rule.MAX_EXCEEDED,
        [stored("a", cpu=4), stored("b", cpu=1), stored("a", cpu=4, phase="Succeeded")],
    ),
    "half a gang": (Rule.PARTLY_STARTED, [stored("a", group="train")]),
    "a pod that fits": (Rule.LEFT_GATED, [stored("a", cpu=4, gated=True)]),
    "a pod with no reason": (Rule.LEFT_GATED, [stored("a", cpu=5, gated=True, reason="")]),
    "a gang that fits": (Rule.LEFT_GATED, [stored(n, group="train", gated=True) for n in "ab"]),
    "a claimant beside a free place": (
        Rule.LEFT_GATED,
        [stored("place", cpu=1, owner=OWNER), stored("a", cpu=1, reservation="launch", gated=True)],
    ),
    "a place of an earlier owner": (Rule.LEAKED, [stored("place", owner=OWNER | {"uid": "old"})]),
    "a place that was claimed": (
        Rule.LEAKED,
        [stored("place", owner=OWNER), stored("a", reservation="launch")],
    ),
}


@pytest.mark.parametrize("pods", SOUND.values(), ids=SOUND)
def test_a_sound_cluster_passes(pods):
    assert broken_rules(*pods) == set()


@pytest.mark.parametrize(("rule", "pods"), DAMAGED.values(), ids=DAMAGED)
def test_damage_breaks_its_rule_and_no_other(rule, pods):
    assert broken_rules(*pods) == {rule}


def test_requests_count_sidecars_init_containers_and_overhead():
    first = [container("sidecar", 1, restartPolicy="Always"), container("init", 4)]
    spec = pod("a", cpu=2, initContainers=first, overhead={"cpu": "250m"})["spec"]
    assert requests(spec) == {"cpu": 5250, "pods": 1000}


def test_it_imports_nothing_of_muster_but_the_http_client():
    imported = set()
    for source in Path(muster_chaos.__file__).parent.glob("*.py"):
        for statement in ast.walk(ast.parse(source.read_text())):
            if isinstance(statement, ast.ImportFrom):
                imported.add(statement.module)
            elif isinstance(statement, ast.Import):
                imported.update(alias.name for alias in statement.names)
    ours = {name for name in imported if name.split(".")[0] == "muster"}
    assert ours == {"muster.kube.client", "muster.kube.credentials"}


def test_a_reservation_may_count_only_the_places_that_it_holds():
    assert not broken_rules(stored("place", cpu=1, owner=OWNER), reserved=1)
    assert broken_rules(reserved=1) == {Rule.OVERSTATED}


@pytest.mark.parametrize(
    ("age", "gated", "disrupted", "broken"),
    [
        (60, False, "", set()),
        (0, True, "", set()),
        (60, True, "", {Rule.LATE}),
        (0, False, "EvictionByEvictionAPI", {Rule.EVICTED}),
        (0, False, "PreemptionByScheduler", {Rule.EVICTED}),
    ],
)
def test_guaranteed_work_must_start_by_its_deadline_and_stay(age, gated, disrupted, broken):
    owned = stored("a", gated=gated)
    owned.created = (datetime.now(UTC) - timedelta(seconds=age)).isoformat()
    owned.disrupted = disrupted
    checker = Checker(State(frozenset(), {"team": 30}, {owned.key: owned}))
    checker.note(owned)
    asyncio.run(checker.settle(patience=0))
    assert {violation.rule for violation in checker.violations} == broken
