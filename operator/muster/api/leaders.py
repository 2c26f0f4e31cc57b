"""The marks of JobSet and LeaderWorkerSet, which can create a leader before its workers."""

from collections.abc import Iterable, Mapping

JOBSET = "jobset.sigs.k8s.io/"
JOBSET_EXCLUSIVE = f"alpha.{JOBSET}exclusive-topology"
JOBSET_BY_SELECTOR = f"alpha.{JOBSET}node-selector"  # exclusive, and yet all pods come at once
LWS = "leaderworkerset.sigs.k8s.io/"
LWS_EXCLUSIVE = f"{LWS}exclusive-topology"
RECIPE = "Muster's docs/recipes.md#jobset-and-leaderworkerset"


def leads(labels: Mapping[str, str]) -> str:
    """The kind of which this pod is a leader, if any."""
    if labels.get(f"{LWS}worker-index") == "0":
        return "LeaderWorkerSet"
    first = labels.get("batch.kubernetes.io/job-completion-index") == "0"
    return "JobSet" if first and f"{JOBSET}jobset-name" in labels else ""


def leader_first(pods: Iterable[Mapping[str, str]]) -> str:
    """The same, if the pods with these labels are all leaders."""
    kind = ""
    for labels in pods:
        if not (kind := leads(labels)):
            break
    return kind
