"""Failover, a lost Lease, outages of either Deployment, and writes that are refused."""

import contextlib
import itertools
import os
import subprocess
import sysconfig
from pathlib import Path

import pytest

from support.accounts import issue_token, write_kubeconfig
from support.cluster import OPERATOR, SYSTEM_NAMESPACE, has_gate
from support.manifests import job, pod, pod_group, queue
from support.proxy import SILENCE, Proxy
from support.rest import ApiError

HOLD = {"name": "example.com/hold"}
WRITERS = 32  # the operator's writes in flight, which may arrive in any order


def holder(cluster):
    return cluster.get("Lease", OPERATOR, SYSTEM_NAMESPACE)["spec"].get("holderIdentity")


def unhold(cluster, name):
    gates = [HOLD | {"$patch": "delete"}]
    cluster.patch("Pod", name, {"spec": {"schedulingGates": gates}}, strategic=True)


@pytest.fixture
def proxy(cluster):
    with Proxy(cluster.sandbox.kubeconfig).running() as proxy:
        yield proxy


@pytest.fixture
def own_operator(cluster, proxy, tmp_path):
    """Stops the Deployment, and gives a way to run the operator behind the proxy instead."""
    user = {"token": issue_token(cluster, OPERATOR, SYSTEM_NAMESPACE)}
    kubeconfig = write_kubeconfig(cluster, tmp_path / "config", user, proxy.url)
    environment = os.environ | {"KUBECONFIG": str(kubeconfig), "POD_NAME": "proxied"}
    program = Path(sysconfig.get_path("scripts")) / "muster-operator"

    @contextlib.contextmanager
    def running(*flags):
        with subprocess.Popen([program, "--port=0", *flags], env=environment) as process:
            try:
                yield process
            finally:
                process.terminate()

    with cluster.operator_stopped():
        yield running


def test_the_standby_admits_within_5_s_of_a_stop_and_20_s_of_a_kill(cluster):
    def replace_leader(name, grace, bound):
        cluster.scale(OPERATOR, 2)
        cluster.settle()
        leader = holder(cluster)
        # Gated until the leader is dead, so that only its successor can lift it.
        cluster.create(pod(name, schedulingGates=[HOLD]))
        cluster.delete("Pod", leader, SYSTEM_NAMESPACE, grace=grace)

        def admitted():
            assert holder(cluster) not in (leader, "")
            unhold(cluster, name)
            return not cluster.is_gated(name)

        assert cluster.eventually(admitted, bound, what="the standby to admit")

    cluster.add_nodes(1)
    try:
        replace_leader("after-stop", grace=None, bound=5)
        replace_leader("after-kill", grace=0, bound=20)
    finally:
        cluster.scale(OPERATOR, 1)


def test_a_leader_that_cannot_renew_stops_writing_before_another_leads(
    cluster, proxy, own_operator
):
    cluster.add_nodes(1)
    with own_operator() as process:
        cluster.start("first")
        cluster.scale(OPERATOR, 1)
        # Its lifts keep failing, so it always has a write that it wants to send.
        proxy.rule = lambda call: SILENCE if "/leases" in call.path else call.is_lift and 429
        cluster.create(pod("second"))
        cluster.eventually(lambda: any(call.status == 429 for call in proxy.calls))

        cluster.eventually(lambda: process.poll() is not None, what="the leader to give up")
        assert holder(cluster) == "proxied", "another led while the first still ran"
        assert process.returncode == 1
    cluster.wait_running("second")


def test_a_gang_that_a_killed_operator_left_half_lifted_is_finished_first(
    cluster, proxy, own_operator
):
    members = [f"member-{index}" for index in range(4)]
    cluster.add_nodes(1)
    cluster.create(queue(cluster.namespace, max={"cpu": "5"}))
    with own_operator() as process:
        cluster.start("deleted", cpu=1)
        lifts = itertools.count()
        proxy.rule = lambda call: SILENCE if call.is_lift and next(lifts) >= 2 else None
        # It is older than the gang, and would fit in the room of the members still gated.
        cluster.create(pod("rival", cpu=3, schedulingGates=[HOLD]))
        cluster.create(pod_group("train", 4))
        for name in members:
            cluster.create(pod(name, cpu=1, group="train"))
        cluster.eventually(lambda: len(cluster.gated("muster.dev/pod-group")) == 2)
        process.kill()

    proxy.rule = lambda _: None
    cluster.delete("Pod", "deleted", grace=0)
    unhold(cluster, "rival")
    with own_operator():
        cluster.wait_running(members)
        cluster.wait_reason("rival", "WaitingForQuota")
        cluster.wait_used(cluster.namespace, 4)
        assert cluster.gated() == {"rival"}


def test_with_the_operator_down_a_gated_pod_a_member_and_their_namespace_can_be_deleted(cluster):
    cluster.add_nodes(1)
    cluster.create(pod_group("train", 2))
    for name in ("member-0", "member-1"):
        cluster.create(pod(name, cpu=1, group="train"))
    cluster.create(pod("gated", cpu=100))
    cluster.wait_running(["member-0", "member-1"])
    with cluster.operator_stopped():
        for kind, name in (("Pod", "gated"), ("Pod", "member-0"), ("Namespace", cluster.namespace)):
            cluster.delete(kind, name)
            cluster.wait_gone(kind, name)
        assert cluster.list("Pod") == cluster.list("PodGroup") == []


def test_with_the_webhook_down_only_new_managed_pods_are_affected(cluster):
    cluster.add_nodes(1)
    unmanaged = cluster.new_namespace(managed=False)
    cluster.create(queue(cluster.namespace, max={"cpu": "1"}))
    cluster.wait_observed(cluster.namespace)
    cluster.create(job("work", 2, cpu=1))
    names = cluster.wait_pods("work", 2)
    cluster.eventually(lambda: len(cluster.gated()) == 1)
    with cluster.stopped("muster-webhook"):
        with pytest.raises(ApiError, match="failed calling webhook"):
            cluster.create(pod("refused"))
        for namespace in (unmanaged, SYSTEM_NAMESPACE):
            assert not has_gate(cluster.create(pod("free"), namespace, dry_run=True))
        cluster.start("free", unmanaged)
        for name in sorted(names, key=cluster.is_gated):
            cluster.finish(name)
        cluster.wait_status("Job", "work", succeeded=2)


def test_under_409_and_429_lifts_go_first_and_a_started_gang_is_finished(
    cluster, proxy, own_operator
):
    lone, members = 200, 50
    cluster.add_nodes(3)
    gangs = cluster.new_namespace()
    cluster.create(pod_group("train", members), gangs)
    for index in range(10):
        cluster.create(pod(f"huge-{index}", cpu=100))
    for index in range(members):
        cluster.create(pod(f"member-{index}", group="train"), gangs)
    for index in range(lone):
        cluster.create(pod(f"lone-{index}"))

    statuses = itertools.cycle([None, None, 409, None, None, None, 429])
    proxy.rule = lambda call: next(statuses) if call.is_lift or "/huge-" in call.path else None
    with own_operator("--status-delay=0s", f"--concurrent-writes={WRITERS}"):
        cluster.eventually(lambda: len(cluster.gated()) == 10, what="every lone pod's lift")
        cluster.wait_phase("train", "Running", gangs, kind="PodGroup")
        for index in range(10):
            cluster.wait_reason(f"huge-{index}", "ExceedsCluster")

    assert {409, 429} <= {call.status for call in proxy.calls}
    writes = (call for call in proxy.calls if call.is_lift or "/huge-" in call.path)
    first_tries = dict.fromkeys(call.path for call in writes)
    order = [path.split("/pods/")[1].split("-")[0] for path in first_tries]
    assert order[order.index("huge") :].count("lone") < WRITERS
    from_gang = order[order.index("member") :]
    assert from_gang[members + WRITERS :].count("member") == 0
