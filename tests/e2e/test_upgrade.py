"""`helm upgrade` from the last release to the working tree, with work in the cluster.

A case is a generator in `CASES`. Up to its `yield` it runs on the release, and must wait until its
work is at rest. The upgrade must change none of its objects. After the `yield` it runs on the
working tree, and shows that the work goes on.
"""

import json
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import pytest

from muster.api.duration import format_time
from support import versions
from support.cluster import OPERATOR, WEBHOOK, Cluster
from support.manifests import (
    Manifest,
    flavor,
    job,
    pod,
    pod_group,
    pod_template,
    queue,
    reservation,
)
from support.placeholders import placeholders, wait_held
from support.sandbox import Sandbox
from support.snapshot import certificate, refresh_statuses, snapshot
from support.workloads import workload

Case = Callable[[Cluster], Iterator[None]]
CASES: dict[str, Case] = {}


def case(function: Case) -> Case:
    CASES[function.__name__] = function
    return function


def own_nodes(cluster: Cluster, count: int, cpu: int) -> Manifest:
    """Cases share the cluster. Add nodes, and return the pod fields that keep to them."""
    labels = {"example.com/case": cluster.namespace}
    cluster.add_nodes(count, cpu=cpu, labels=labels)
    return {"nodeSelector": labels}


@case
def pods_that_wait_for_quota(cluster: Cluster) -> Iterator[None]:
    here = own_nodes(cluster, 1, cpu=8)
    cluster.create(queue("research", guaranteed={"cpu": "2"}, max={"cpu": "2"}))
    cluster.create(queue("vision", parent="research", guaranteed={"cpu": "1"}))
    cluster.wait_observed("vision")
    for name in ("finished", "guaranteed", "borrowing", "first", "second"):
        cluster.create(pod(name, cpu=1, queue="vision", **here))
    cluster.finish("finished")
    cluster.wait_running(["guaranteed", "borrowing"])
    cluster.wait_reason("first", "WaitingForQuota")
    cluster.wait_reason("second", "WaitingForQuota")
    cluster.wait_used("vision", 2)
    assert cluster.used("vision", field="borrowed") == 1
    yield
    cluster.finish("borrowing")
    cluster.wait_running("first")
    cluster.settle()
    assert cluster.gated() == {"second"}


@case
def work_that_runs_before_its_nodes_have_a_flavor(cluster: Cluster) -> Iterator[None]:
    here = own_nodes(cluster, 1, cpu=8)
    cluster.create(queue("fleet"))
    cluster.start("early", cpu=2, queue="fleet", **here)
    cluster.wait_used("fleet", 2)
    yield
    cluster.create(flavor("old", **here))
    cluster.patch("Queue", "fleet", {"spec": {"flavors": [{"name": "old", "max": {"cpu": 3}}]}})
    cluster.wait_status("Flavor", "old", used={"cpu": "2", "pods": "1"})
    cluster.wait_observed("fleet")
    cluster.create(pod("late", cpu=2, queue="fleet", **here))
    cluster.wait_reason("late", "WaitingForQuota", saying="1 of 3 cpu in flavor old free")
    cluster.finish("early")
    cluster.wait_running("late")


@case
def work_from_before_users_has_no_limit_of_its_own(cluster: Cluster) -> Iterator[None]:
    here = own_nodes(cluster, 1, cpu=8)
    cluster.create(queue("people", max={"cpu": "1"}))
    cluster.wait_observed("people")
    cluster.create(job("early", 2, cpu=1, queue="people", **here))
    early = cluster.wait_pods("early", 2)
    cluster.wait_status("Queue", "people", runningPods=1, waitingPods=1)
    (waiting,) = cluster.gated()
    cluster.wait_reason(waiting, "WaitingForQuota")
    cluster.wait_running(set(early) - {waiting})
    yield
    cluster.patch("Queue", "people", {"spec": {"max": None, "perUser": {"max": {"cpu": 0}}}})
    cluster.wait_running(early)
    cluster.create(pod("late", cpu=1, queue="people", **here))
    cluster.wait_reason("late", "ExceedsQuota", saying="may use 0")


@case
def a_running_gang_and_one_that_waits_for_its_nodes(cluster: Cluster) -> Iterator[None]:
    here = own_nodes(cluster, 2, cpu=2)
    cluster.create(queue("training"))
    cluster.create(pod_group("running", 2, queue="training"))
    for name in ("left", "right"):
        cluster.create(pod(name, cpu=2, group="running", **here))
    cluster.wait_status("PodGroup", "running", phase="Running", bound=2)
    cluster.wait_running(["left", "right"])
    gang = {"muster.dev/gang": "true"}
    cluster.create(job("next", 2, cpu=2, queue="training", annotations=gang, **here))
    waiting = cluster.wait_pods("next", 2)
    for name in waiting:
        cluster.wait_reason(name, "WaitingForNodes")
    yield
    cluster.finish("left")
    cluster.settle()
    assert cluster.gated() == set(waiting)
    cluster.finish("right")
    cluster.wait_running(waiting)


@case
def a_gang_with_a_member_from_each_version(cluster: Cluster) -> Iterator[None]:
    here = own_nodes(cluster, 1, cpu=2)
    member = {"cpu": 1, "group": "pair", "annotations": {"muster.dev/min-member": "2"}, **here}
    cluster.create(pod("early", **member))
    cluster.wait_reason("early", "WaitingForMembers")
    yield
    cluster.create(pod("late", **member))
    cluster.wait_running(["early", "late"])


@case
def a_reservation_that_is_partly_claimed(cluster: Cluster) -> Iterator[None]:
    here = own_nodes(cluster, 1, cpu=3)
    cluster.create(queue("serving"))
    template = {"spec": pod_template(cpu=1, **here)["spec"]}
    cluster.create(reservation("room", 3, queue="serving", template=template))
    cluster.wait_phase("room", "Available", kind="Reservation")
    cluster.start("early", cpu=1, reservation="room", **here)
    cluster.create(pod("outsider", cpu=1, **here))
    cluster.wait_reason("outsider", "WaitingForNodes")
    cluster.wait_status("Reservation", "room", reserved=3, claimed=1)
    wait_held(cluster, 2, "room")
    cluster.wait_used("serving", 3)
    yield
    cluster.start("late", cpu=1, reservation="room", **here)
    cluster.wait_status("Reservation", "room", reserved=3, claimed=2)
    assert cluster.gated() == {"outsider"}
    cluster.delete("Reservation", "room")
    cluster.wait_running("outsider")
    cluster.wait_used("serving", 2)


@case
def a_booking_whose_room_is_lent(cluster: Cluster) -> Iterator[None]:
    here = own_nodes(cluster, 2, cpu=1)
    template, start = {"spec": pod_template(cpu=1, **here)["spec"]}, format_time(time.time() + 3600)
    cluster.create(reservation("booked", 2, startTime=start, template=template))
    cluster.wait_status("Reservation", "booked", phase="Pending", estimatedStart=start)
    cluster.create(pod("firm", cpu=1, annotations={"muster.dev/preemptible": "false"}, **here))
    cluster.start("borrower", cpu=1, **here)
    cluster.wait_reason("firm", "WaitingForTurn")
    assert not placeholders(cluster)
    yield
    cluster.finish("borrower")
    cluster.settle()
    assert cluster.gated() == {"firm"}
    # A booking that is moved counts as made now, so the pod that waited for it goes first.
    cluster.patch("Reservation", "booked", {"spec": {"startTime": format_time(time.time())}})
    cluster.wait_running("firm")
    cluster.finish("firm")
    cluster.wait_status("Reservation", "booked", phase="Available", reserved=2)


@case
def workloads_with_marks_that_are_applied_again(cluster: Cluster) -> Iterator[None]:
    here = own_nodes(cluster, 1, cpu=3)
    marks = {"cpu": 1, "own_labels": {"kueue.x-k8s.io/queue-name": "absent"}, **here}
    train = workload("Job", 2, name="train", annotations={"muster.dev/gang": "true"}, **marks)
    train["spec"]["suspend"] = True
    manifests = [train, workload("Deployment", name="serve", **marks)]
    text = json.dumps({"apiVersion": "v1", "kind": "List", "items": manifests})
    cluster.kubectl("apply", "-f", "-", stdin=text)
    cluster.eventually(lambda: len(cluster.pod_names()) == 3)
    cluster.wait_running(cluster.pod_names())
    cluster.eventually(lambda: cluster.list("PodGroup")[0]["status"]["bound"] == 2)
    specs = [cluster.get(one["kind"], one["metadata"]["name"])["spec"] for one in manifests]
    yield
    cluster.kubectl("apply", "-f", "-", stdin=text)
    cluster.kubectl("annotate", "deployment", "serve", "example.com/note=routine")
    assert [cluster.get(one["kind"], one["metadata"]["name"])["spec"] for one in manifests] == specs


@dataclass
class Upgraded:
    """One case, and its objects on either side of the upgrade."""

    rest: Iterator[None]
    before: dict[str, Manifest]
    after: dict[str, Manifest]


def upgrade(cluster: Cluster) -> None:
    """As docs/reference/upgrades.md tells an administrator to."""
    options = ("--reset-then-reuse-values", "--set=image.tag=next")
    cluster.helm("upgrade", "muster", versions.chart(versions.WORKING_TREE), *options)
    cluster.wait_rolled_out()


@pytest.fixture(scope="module")
def upgraded(tmp_path_factory: pytest.TempPathFactory) -> Iterator[dict[str, Upgraded]]:
    release = versions.export(versions.RELEASE, tmp_path_factory.mktemp("release"))
    sandbox = Sandbox(tmp_path_factory.mktemp("upgrade") / "sandbox")
    with sandbox.running("--nodes=0", f"--previous={release}"):
        system = Cluster(sandbox)
        versions.assert_chart_is_from(release, system)
        assert versions.deployments_running(release, system) == {OPERATOR, WEBHOOK}

        clusters = {name: Cluster(sandbox) for name in CASES}
        stories = {name: CASES[name](cluster) for name, cluster in clusters.items()}
        for story in stories.values():
            next(story)
        refresh_statuses(system)
        before = {name: snapshot(cluster) for name, cluster in clusters.items()}
        old_certificate = certificate(system)

        upgrade(system)
        versions.assert_chart_is_from(versions.WORKING_TREE, system)
        assert not versions.deployments_running(release, system)
        refresh_statuses(system)
        assert certificate(system) == old_certificate
        yield {
            name: Upgraded(stories[name], before[name], snapshot(cluster))
            for name, cluster in clusters.items()
        }


@pytest.mark.parametrize("name", CASES)
def test_nothing_is_lost_evicted_or_charged_differently(
    upgraded: dict[str, Upgraded], name: str
) -> None:
    before, after = upgraded[name].before, upgraded[name].after
    assert after.keys() == before.keys()
    for key in before:
        assert after[key] == before[key], f"the upgrade changed {key}"


@pytest.mark.parametrize("name", CASES)
def test_the_work_goes_on(upgraded: dict[str, Upgraded], name: str) -> None:
    assert list(upgraded[name].rest) == [], "a case yields once"
