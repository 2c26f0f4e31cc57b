"""Other chart values on the shared sandbox, for the length of a test."""

import contextlib
import json
from collections.abc import Iterator, Sequence
from pathlib import Path

from support.cluster import OPERATOR, SYSTEM_NAMESPACE, WEBHOOK, Cluster
from support.helm import CHART


@contextlib.contextmanager
def upgraded(cluster: Cluster, *settings: str, files: Sequence[Path] = ()) -> Iterator[None]:
    def helm(*arguments: str) -> None:
        cluster.helm(*arguments)
        for name in (OPERATOR, WEBHOOK):
            cluster.eventually(lambda name=name: rolled_out(cluster, name), 60, what=name)

    revision = json.loads(cluster.helm("status", "muster", "--output=json").stdout)["version"]
    options = [*(f"--values={file}" for file in files), *(f"--set={s}" for s in settings)]
    try:
        helm("upgrade", "muster", str(CHART), "--reuse-values", *options)
        yield
    finally:
        helm("rollback", "muster", str(revision))


def rolled_out(cluster: Cluster, name: str) -> bool:
    deployment = cluster.get("Deployment", name, SYSTEM_NAMESPACE)
    status, wanted = deployment["status"], deployment["spec"]["replicas"]
    counts = {status.get(key) for key in ("replicas", "updatedReplicas", "readyReplicas")}
    current = status["observedGeneration"] == deployment["metadata"]["generation"]
    return current and counts == {wanted} and len(cluster.system_pods(name)) == wanted
