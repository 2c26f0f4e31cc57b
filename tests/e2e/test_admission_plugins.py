"""Places and gangs under the admission plugins that GKE and OpenShift turn on."""

import pytest

from support import cleanup
from support.cluster import Cluster
from support.manifests import GPU, job, pod, pod_group, queue, reservation
from support.placeholders import placeholders, wait_demand, wait_held
from support.rest import Rest
from support.sandbox import Sandbox

PLUGINS = "ExtendedResourceToleration,OwnerReferencesPermissionEnforcement"
GPU_TAINT = {"key": GPU, "effect": "NoSchedule"}


@pytest.fixture(scope="module")
def strict_sandbox(tmp_path_factory):
    sandbox = Sandbox(tmp_path_factory.mktemp("plugins") / "sandbox")
    with sandbox.running("--nodes=0", f"--admission-plugins={PLUGINS}"):
        yield sandbox


@pytest.fixture
def cluster(strict_sandbox):
    admin = Rest(strict_sandbox.kubeconfig)
    before = cleanup.inventory(admin)
    yield Cluster(strict_sandbox)
    cleanup.restore(admin, before)


@pytest.mark.parametrize("holder", ["Reservation", "PodGroup"])
def test_a_place_has_the_toleration_that_its_pod_will_be_given(cluster, holder):
    assert GPU in str(cluster.create(pod("trial", gpu=1), dry_run=True)["spec"]["tolerations"])
    cluster.add_nodes(1, gpu=1, taints=[GPU_TAINT])
    cluster.add_nodes(1)
    if holder == "Reservation":
        cluster.create(reservation("room", 1, gpu=1))
        marks = {"reservation": "room"}
    else:
        roles = [{"name": "driver"}, {"name": "executor", "resources": {GPU: 1}}]
        cluster.create(pod_group("room", roles=roles))
        cluster.start("driver", group="room", role="driver")
        marks = {"group": "room", "role": "executor"}
    wait_held(cluster, 1)
    cluster.start("member", gpu=1, **marks)
    assert "Infeasible" not in {event["reason"] for event in cluster.events(holder, "room")}


def test_the_placeholders_that_ask_for_a_tainted_node_stay_on_it(cluster):
    cluster.create(queue("elastic", whenFull="ScaleUp"))
    cluster.wait_observed("elastic")
    cluster.create(reservation("room", 2, gpu=1, queue="elastic"))
    wait_demand(cluster, 2)
    before = {place["metadata"]["uid"] for place in placeholders(cluster)}
    cluster.add_nodes(1, gpu=2, taints=[GPU_TAINT])
    cluster.wait_phase("room", "Available", kind="Reservation")
    cluster.settle()
    assert {place["metadata"]["uid"] for place in wait_held(cluster, 2)} == before


def test_a_jobs_gang_gets_its_pod_group_with_no_further_rights(cluster):
    cluster.add_nodes(1)
    cluster.create(job("train", 2, cpu=1, annotations={"muster.dev/gang": "true"}))
    cluster.wait_running(cluster.wait_pods("train", 2))
    (group,) = cluster.list("PodGroup")
    assert [owner["name"] for owner in group["metadata"]["ownerReferences"]] == ["train"]
