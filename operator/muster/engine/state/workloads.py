"""The pods that replace one another, and how many of them their controllers want."""

from collections.abc import Collection
from typing import NamedTuple

from msgspec import Struct

from muster.api import kinds, objects
from muster.engine.model.pod import Pod

_DEPLOYMENT = "deployment.kubernetes.io/"


class Lineage(NamedTuple):
    """Those of one Deployment or ReplicaSet, one StatefulSet ordinal, or a DaemonSet on a node."""

    kind: str  # of the pods' controller
    uid: str
    slot: str = ""


class Revision(Struct, frozen=True, gc=False):
    """A ReplicaSet. A Deployment writes its own sizes on these, so it needs no watch."""

    lineage: Lineage
    size: int
    available: int
    deployment: str  # its name, if there is one
    number: int
    desired: int
    with_surge: int


class Workloads(Struct):
    changed: set[Lineage] = set()  # since admission last looked
    resized: set[str] = set()  # the uids of StatefulSets, likewise
    _revisions: dict[str, Revision] = {}  # by uid
    _histories: dict[Lineage, dict[str, Revision]] = {}
    _ordinals: dict[str, range] = {}  # of each StatefulSet, by uid
    _uids: dict[tuple[str, str], str] = {}
    # By the pods' own controller, since a pod may be told before its ReplicaSet.
    _pods: dict[Lineage, dict[Pod, None]] = {}
    _filed_under: dict[Pod, Lineage] = {}

    def observe(self, kind: str, key: str, view: objects.Replicated | None) -> None:
        self._forget(self._uids.pop((kind, key), ""))
        if view is None or view.metadata.deletion_timestamp:
            return
        uid = self._uids[kind, key] = _scoped(view.metadata.namespace, view.metadata.uid)
        if kind == kinds.STATEFUL_SET.name:
            first = view.spec.ordinals.start
            self._ordinals[uid] = range(first, first + view.spec.replicas)
        else:
            revision = self._revisions[uid] = _read_revision(view)
            self._histories.setdefault(revision.lineage, {})[uid] = revision
            self.changed.add(revision.lineage)

    def file(self, pod: Pod, managed: bool) -> None:
        home = _home_of(pod, managed)
        if home != self._filed_under.get(pod):
            self.remove(pod)
        if home:
            self._filed_under[pod] = home
            self._pods.setdefault(home, {})[pod] = None
            self.changed.add(self._lineage(home))

    def remove(self, pod: Pod) -> Lineage | None:
        if (home := self._filed_under.pop(pod, None)) is None:
            return None
        del self._pods[home][pod]
        if not self._pods[home]:
            del self._pods[home]
        self.changed.add(lineage := self._lineage(home))
        return lineage

    def revisions(self, lineage: Lineage) -> list[tuple[Revision, Collection[Pod]]]:
        """The newest first."""
        history = sorted(self._histories.get(lineage, {}).items(), key=lambda r: -r[1].number)
        return [(one, self._pods.get(Lineage(lineage.kind, uid), ())) for uid, one in history]

    def pods(self, lineage: Lineage) -> list[Pod]:
        """Those of the newest revision first."""
        if lineage.slot:
            return list(self._pods.get(lineage, ()))
        return [pod for _, pods in self.revisions(lineage) for pod in pods]

    def lineage_of(self, pod: Pod) -> Lineage | None:
        home = self._filed_under.get(pod)
        return home and self._lineage(home)

    def missing(self, lineage: Lineage) -> int:
        """How many pods it wants beyond those that are admitted and stay."""
        staying = [pod for pod in self.pods(lineage) if pod.charge and not pod.leaving]
        return self._wanted(lineage) - len(staying)

    def _wanted(self, lineage: Lineage) -> int:
        """The most pods that it is about to run."""
        if lineage.kind == "DaemonSet":
            return 1
        if lineage.kind == kinds.STATEFUL_SET.name:
            ordinal = _number(lineage.slot.rpartition("-")[2])
            return int(ordinal in self._ordinals.get(lineage.uid, ()))
        if not (history := [revision for revision, _ in self.revisions(lineage)]):
            return 0
        # Between two steps of a rollout, its ReplicaSets add up to less than it will ask for.
        newest, total = history[0], sum(revision.size for revision in history)
        rolling = newest.size < min(total, newest.desired)
        return max(total, newest.with_surge if rolling else newest.desired)

    def _lineage(self, home: Lineage) -> Lineage:
        revision = self._revisions.get(home.uid)
        return revision.lineage if revision else home

    def _forget(self, uid: str) -> None:
        if revision := self._revisions.pop(uid, None):
            self.changed.add(revision.lineage)
            del self._histories[revision.lineage][uid]
            if not self._histories[revision.lineage]:
                del self._histories[revision.lineage]
        if self._ordinals.pop(uid, None):
            self.resized.add(uid)


def is_daemon(pod: Pod, managed: bool) -> bool:
    """In a managed namespace anyone can name an owner, so the webhook must vouch for it."""
    owned = pod.owner is not None and pod.owner.kind == "DaemonSet"
    return owned and (pod.shape.traits.quota_only or not managed)


def _home_of(pod: Pod, managed: bool) -> Lineage | None:
    owner = pod.owner
    if owner is None or pod.gang or pod.reservation:  # a group keeps its members' places itself
        return None
    uid = _scoped(pod.namespace, owner.uid)
    if is_daemon(pod, managed):
        node = pod.node_name or pod.only_node
        return Lineage(owner.kind, uid, node) if node else None
    if managed and owner.kind == kinds.STATEFUL_SET.name:
        return Lineage(owner.kind, uid, pod.name)
    if managed and owner.kind == kinds.REPLICA_SET.name:
        return Lineage(owner.kind, uid)
    return None


def _read_revision(view: objects.Replicated) -> Revision:
    metadata, parent = view.metadata, view.metadata.controller
    lineage = Lineage(kinds.REPLICA_SET.name, _scoped(metadata.namespace, (parent or metadata).uid))
    deployment = parent.name if parent and parent.kind == "Deployment" else ""
    number, desired, with_surge = (
        _number(metadata.annotations.get(_DEPLOYMENT + name, "")) if deployment else 0
        for name in ("revision", "desired-replicas", "max-replicas")
    )
    sizes = (view.spec.replicas, view.status.available_replicas)
    return Revision(lineage, *sizes, deployment, number, desired, with_surge)


def _scoped(namespace: str, uid: str) -> str:
    """Anyone can write an owner reference, so it must not reach into another namespace."""
    return f"{namespace}/{uid}"


def _number(text: str) -> int:
    return int(text) if text.isdecimal() and len(text) < 20 else 0
