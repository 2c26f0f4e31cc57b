"""The kinds of other batch systems, with just enough of a CRD to store them."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from support.cluster import Cluster, condition
from support.manifests import Manifest
from support.rest import Rest
from support.waiting import eventually

_DEFINITION = "CustomResourceDefinition"


@dataclass(frozen=True)
class ForeignKind:
    group: str
    version: str
    kind: str = "PodGroup"
    scope: str = "Namespaced"

    @property
    def plural(self) -> str:
        return f"{self.kind.lower()}s"

    @contextlib.contextmanager
    def installed(self, rest: Rest, *, status_subresource: bool = True) -> Iterator[None]:
        name = f"{self.plural}.{self.group}"
        schema = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
        version = {
            "name": self.version,
            "served": True,
            "storage": True,
            "schema": {"openAPIV3Schema": schema},
            "subresources": {"status": {}} if status_subresource else {},
        }
        rest.create(
            {
                "apiVersion": "apiextensions.k8s.io/v1",
                "kind": _DEFINITION,
                "metadata": {
                    "name": name,
                    # Kubernetes asks for this of every group under k8s.io.
                    "annotations": {"api-approved.kubernetes.io": "unapproved, for tests"},
                },
                "spec": {
                    "group": self.group,
                    "scope": self.scope,
                    "names": {"kind": self.kind, "plural": self.plural},
                    "versions": [version],
                },
            }
        )
        try:
            eventually(lambda: condition(rest.get(_DEFINITION, name), "Established"))
            path = f"/apis/{self.group}/{self.version}/{self.plural}"
            eventually(lambda: rest.request("GET", path))
            yield
        finally:
            rest.delete(_DEFINITION, name)
            eventually(lambda: not rest.exists(_DEFINITION, name))
            if all(other["spec"]["group"] != self.group for other in rest.list(_DEFINITION)):
                eventually(lambda: self.group not in str(rest.request("GET", "/apis")))

    def create(self, cluster: Cluster, name: str, namespace: str = "", **spec: Any) -> Manifest:
        header = {"apiVersion": f"{self.group}/{self.version}", "kind": self.kind}
        body = {**header, "metadata": {"name": name}, "spec": spec}
        return cluster.request("POST", self._path(namespace or cluster.namespace), body)

    def edit(self, cluster: Cluster, name: str, **spec: Any) -> None:
        path = self._path(cluster.namespace, name)
        cluster.request("PATCH", path, {"spec": spec}, "application/merge-patch+json")

    def delete(self, cluster: Cluster, name: str) -> None:
        cluster.request("DELETE", self._path(cluster.namespace, name))

    def phase(self, cluster: Cluster, name: str, namespace: str = "") -> str | None:
        group = cluster.request("GET", self._path(namespace or cluster.namespace, name))
        return group.get("status", {}).get("phase")

    def _path(self, namespace: str, name: str = "") -> str:
        prefix = f"/apis/{self.group}/{self.version}/namespaces/{namespace}"
        return f"{prefix}/{self.plural}/{name}".rstrip("/")


VOLCANO = ForeignKind("scheduling.volcano.sh", "v1beta1")
COSCHEDULING = ForeignKind("scheduling.x-k8s.io", "v1alpha1")
OLD_COSCHEDULING = ForeignKind("scheduling.sigs.k8s.io", "v1alpha1")
JOBSET = ForeignKind("jobset.x-k8s.io", "v1alpha2", "JobSet")
LEADER_WORKER_SET = ForeignKind("leaderworkerset.x-k8s.io", "v1", "LeaderWorkerSet")
