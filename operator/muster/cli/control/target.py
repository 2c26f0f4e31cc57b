"""The work that a command names, with its pods and gangs."""

from collections.abc import Iterable
from dataclasses import dataclass

from muster.api import crds, names, objects
from muster.cli.listing import get_if_visible, get_named, list_all, path_of
from muster.cli.membership import inherits, is_gated, is_placeholder, state_of
from muster.cli.owners import owner_of
from muster.kube.client import Client


class RefusedError(Exception):
    """It cannot be done to this work. The message says what can."""


class _JobSpec(objects.JobSpec, frozen=True):
    template: objects.Object = objects.Object()


class Job(objects.Job, frozen=True):
    spec: _JobSpec = _JobSpec()

    @property
    def has_ended(self) -> bool:
        ends = (c for c in self.status.conditions if c.type in ("Complete", "Failed"))
        return any(condition.status == "True" for condition in ends)

    @property
    def gang(self) -> str:
        labels = self.metadata.labels | self.spec.template.metadata.labels
        return labels.get(names.POD_GROUP_LABEL, "")


@dataclass
class Target:
    kind: str
    view: objects.Object
    pods: list[objects.Pod]  # those that have not ended
    gangs: list[crds.PodGroup]  # that it is, or is part of
    owners: dict[str, objects.Object]  # the Jobs, ReplicaSets and StatefulSets of its pods, by uid

    def __str__(self) -> str:
        return f"{self.kind}/{self.view.metadata.name}"

    @property
    def namespace(self) -> str:
        return self.view.metadata.namespace

    @property
    def waiting(self) -> list[objects.Pod]:
        return list(filter(is_gated, self.pods))

    def owner(self, pod: objects.Pod) -> objects.Object | None:
        return self.owners.get(pod.metadata.controller.uid) if pod.metadata.controller else None

    def require_effect(self, key: str, value: str) -> None:
        """On a pod, the value that it was born with reads as inherited, and so as outdated."""
        pod = self.view
        if isinstance(pod, objects.Pod) and (owner := self.owner(pod)):
            stale = inherits(pod.metadata, key, value)
            if stale and owner.metadata.annotations.get(key) != value:
                raise RefusedError(f"{self} takes this from {owner_name(pod)}; name that instead")

    def require_waiting(self) -> None:
        """A Job that has more pods to make counts, since they will wait."""
        view = self.view
        if self.waiting or (isinstance(view, crds.PodGroup) and awaits_admission(view)):
            return
        if isinstance(view, Job) and not view.has_ended:
            wanted = view.spec.completions or view.spec.parallelism
            if view.spec.suspend or view.status.succeeded + len(self.pods) < wanted:
                return
        state = "Muster does not hold it back" if self.pods else "it has ended"
        raise RefusedError(f"{self} is not waiting: {state}")


def owner_name(pod: objects.Pod) -> str:
    owner = pod.metadata.controller or objects.OwnerReference()
    return f"{owner.kind.lower()}/{owner.name}"


def awaits_admission(group: crds.PodGroup) -> bool:
    return group.status.phase in ("", "Pending", "Infeasible")


async def read_target(client: Client, kind: str, namespace: str, name: str) -> Target:
    view: objects.Object
    gang_names: set[str] = set()
    if kind == "pod":
        view = pod = await get_named(client, kind, namespace, name, objects.Pod)
        if is_placeholder(pod):
            raise RefusedError(f"pod/{name} is Muster's placeholder; name the work that it is for")
        pods = [pod]
    elif kind == "job":
        view = job = await get_named(client, kind, namespace, name, Job)
        # With manualSelector a pod need not have the Job's labels.
        everyone = await list_all(client, path_of("pod", namespace), objects.Pod)
        pods = [pod for pod in everyone.values() if _is_owned(pod, job)]
        gang_names.add(job.gang)
    else:
        view = await get_named(client, kind, namespace, name, crds.PodGroup)
        only = {"labelSelector": f"{names.POD_GROUP_LABEL}={name}"}
        pods = list((await list_all(client, path_of("pod", namespace), objects.Pod, only)).values())
    pods = [pod for pod in pods if _is_live(pod)]
    gang_names.update(pod.metadata.labels.get(names.POD_GROUP_LABEL, "") for pod in pods)
    gangs = [view] if isinstance(view, crds.PodGroup) else []
    for gang in () if gangs else sorted(gang_names - {""}):
        if found := await get_if_visible(
            client, path_of("podgroup", namespace, gang), crds.PodGroup
        ):
            gangs.append(found)
    if kind == "job":
        return Target(kind, view, pods, gangs, {view.metadata.uid: view})
    return Target(kind, view, pods, gangs, await _owners(client, pods))


async def _owners(client: Client, pods: Iterable[objects.Pod]) -> dict[str, objects.Object]:
    one_each = {pod.metadata.controller: pod for pod in pods}
    found = [await owner_of(client, pod) for pod in one_each.values()]
    return {owner.metadata.uid: owner for owner in found if owner}


def _is_owned(pod: objects.Pod, job: Job) -> bool:
    return any(owner.uid == job.metadata.uid for owner in pod.metadata.owner_references)


def _is_live(pod: objects.Pod) -> bool:
    ended = state_of(pod) in ("Succeeded", "Failed") or pod.metadata.deletion_timestamp
    return not (ended or is_placeholder(pod))
