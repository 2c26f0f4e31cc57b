"""ServiceAccounts with real tokens, and kubeconfigs that use them."""

from pathlib import Path

import yaml

from support.cluster import Cluster
from support.manifests import Manifest

_RBAC = "rbac.authorization.k8s.io"


def add_account(cluster: Cluster, name: str, role: str, namespace: str | None = None) -> str:
    """Make an account with that ClusterRole in its namespace alone, and return a token."""
    namespace = namespace or cluster.namespace
    account = {"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": name}}
    cluster.create(account, namespace)
    grant(cluster, name, role, namespace)
    return issue_token(cluster, name, namespace)


def grant(cluster: Cluster, account: str, role: str, namespace: str) -> None:
    binding = {
        "apiVersion": f"{_RBAC}/v1",
        "kind": "RoleBinding",
        "metadata": {"name": f"{account}-{role}"},
        "roleRef": {"apiGroup": _RBAC, "kind": "ClusterRole", "name": role},
        "subjects": [{"kind": "ServiceAccount", "name": account, "namespace": namespace}],
    }
    cluster.apply(binding, namespace)


def issue_token(cluster: Cluster, account: str, namespace: str | None = None) -> str:
    path = f"{cluster.path('ServiceAccount', account, namespace)}/token"
    return cluster.request("POST", path, {"spec": {}})["status"]["token"]


def write_kubeconfig(cluster: Cluster, path: Path, user: Manifest, server: str = "") -> Path:
    """The sandbox's kubeconfig with another user, and perhaps another address."""
    config = yaml.safe_load(cluster.sandbox.kubeconfig.read_text())
    config["users"][0]["user"] = user
    if server:
        config["clusters"][0]["cluster"] = {"server": server}
    path.write_text(yaml.safe_dump(config))
    return path
