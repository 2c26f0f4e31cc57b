"""What each platform's values do, as far as a plain API server shows it."""

import asyncio
import contextlib
from pathlib import Path

from muster.kube.client import Client, api_path
from muster.kube.credentials import Credentials
from support.accounts import issue_token, write_kubeconfig
from support.cluster import OPERATOR, SYSTEM_NAMESPACE, WEBHOOK, Cluster, has_gate
from support.helm import PLATFORMS
from support.manifests import pod, reservation
from support.placeholders import wait_held
from support.rest import ApiError
from support.upgrades import rolled_out, upgraded


def wait_gating(cluster: Cluster) -> None:
    def gates_pods() -> bool:
        with contextlib.suppress(ApiError):
            return has_gate(cluster.create(pod("probe"), dry_run=True))
        return False

    cluster.eventually(gates_pods)


def test_the_lease_has_a_priority_level_apart_from_the_operators_other_requests(
    cluster: Cluster, tmp_path: Path
) -> None:
    user = {"token": issue_token(cluster, OPERATOR, SYSTEM_NAMESPACE)}
    credentials = Credentials(str(write_kubeconfig(cluster, tmp_path / "config", user)))
    kinds = {"FlowSchema": "FlowSchema", "PriorityLevelConfiguration": "PriorityLevel"}
    names = {o["metadata"]["uid"]: o["metadata"]["name"] for k in kinds for o in cluster.list(k)}

    async def flow(method: str, path: str) -> list[str]:
        """A request is classified before its body is read, so it needs none."""
        async with (
            Client(credentials) as client,
            client.new_session() as session,
            session.request(method, credentials.server + path) as response,
        ):
            return [names[response.headers[f"X-Kubernetes-PF-{k}-UID"]] for k in kinds.values()]

    lease = api_path("coordination.k8s.io/v1", "leases", SYSTEM_NAMESPACE, OPERATOR)
    for method in ("GET", "PUT"):
        assert asyncio.run(flow(method, lease)) == ["muster-lease", "leader-election"]
    lift = api_path("v1", "pods", cluster.namespace, "any")
    assert asyncio.run(flow("PATCH", lift)) == ["service-accounts", "workload-low"]


def test_room_is_held_with_gkes_port_and_no_fixed_user(cluster: Cluster) -> None:
    cluster.add_nodes()
    labels = {"pod-security.kubernetes.io/enforce": "restricted"}
    cluster.patch("Namespace", cluster.namespace, {"metadata": {"labels": labels}})
    with upgraded(cluster, files=[PLATFORMS / "gke-private.yaml", PLATFORMS / "openshift.yaml"]):
        cluster.settle()
        cluster.create(reservation("room", 1, cpu=1))
        [held] = wait_held(cluster, 1)
        for made in (held, *cluster.system_pods(OPERATOR), *cluster.system_pods(WEBHOOK)):
            assert set(made["spec"]["securityContext"]) == {"runAsNonRoot", "seccompProfile"}
        assert held["metadata"]["annotations"]["karpenter.sh/do-not-disrupt"] == "true"
        [webhook] = cluster.system_pods(WEBHOOK)
        assert "--port=10250" in webhook["spec"]["containers"][0]["args"]
    cluster.settle()


def test_a_webhook_on_the_host_network_rolls_out_with_no_node_to_spare(cluster: Cluster) -> None:
    with upgraded(cluster, files=[PLATFORMS / "eks-custom-cni.yaml"]):
        [old] = cluster.system_pods(WEBHOOK)
        assert [port["hostPort"] for port in old["spec"]["containers"][0]["ports"]] == [9643, 9644]
        scope = f"--namespace={SYSTEM_NAMESPACE}"
        cluster.kubectl("rollout", "restart", f"deployment/{WEBHOOK}", scope)
        cluster.eventually(lambda: rolled_out(cluster, WEBHOOK), 60)
        [new] = cluster.system_pods(WEBHOOK)
        assert new["metadata"]["uid"] != old["metadata"]["uid"]
        assert new["spec"]["nodeName"] == old["spec"]["nodeName"]
        wait_gating(cluster)
    wait_gating(cluster)
