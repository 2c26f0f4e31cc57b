"""The Deployment, StatefulSet and DaemonSet controllers, as far as Muster can tell them apart.

Each acts once in `reconcile`. A bound pod turns ready, unless its revision is `broken`.
"""

import itertools

from model.pods import bound_to, is_live, is_terminating, key_of, name_of, pinned_to
from muster.api import names
from support import manifests

READY = {"type": "Ready", "status": "True"}


def run(model, *workloads):
    """Until neither the controllers nor Muster have anything left to do."""
    for _ in range(500):
        if not sum(workload.reconcile() for workload in workloads):
            return
        model.settle()
    raise AssertionError("the controllers do not come to rest")


def run_for(model, seconds, *workloads):
    """Terminating pods go at once."""
    for _ in range(seconds):
        run(model, *workloads)
        model.delete(
            "Pod", *[key_of(pod) for pod in model.objects["Pod"].values() if is_terminating(pod)]
        )
        run(model, *workloads)
        model.wait(1)


class Workload:
    kind = ""

    def __init__(self, model, name, replicas=1, namespace="team", **template):
        self.model, self.name, self.replicas, self.namespace = model, name, replicas, namespace
        self.templates, self.broken, self.deleted = [template], set(), False
        self._serial = itertools.count(1)

    @property
    def revision(self):
        return len(self.templates)

    def update(self, broken=False, **changes):
        self.templates.append(self.templates[-1] | changes)
        self.broken |= {self.revision} if broken else set()

    def delete(self):
        self.deleted = True

    def pods(self, revision=None):
        mine = (p for p in self.model.objects["Pod"].values() if p.get("workload") == self.name)
        return [pod for pod in mine if revision in (None, pod["revision"])]

    def active(self, revision=None):
        return [pod for pod in self.pods(revision) if is_live(pod) and not is_terminating(pod)]

    def ready(self, revision=None):
        return [pod for pod in self.active(revision) if _is_ready(pod)]

    def reconcile(self):
        """Return whether anything changed."""
        model, before = self.model, len(self.model.events)
        eager, model.eager = model.eager, False
        for pod in self.active():
            if bound_to(pod) and not _is_ready(pod) and pod["revision"] not in self.broken:
                pod["status"]["conditions"] = [READY]
                model.edit("Pod", key_of(pod))
        model.delete("Pod", *[key_of(pod) for pod in self.pods() if not is_live(pod)])
        if self.deleted:
            self._stop(*self.active())
            owners = model.objects.get(self.kind, {})
            model.delete(self.kind, *[k for k in owners if owners[k].get("workload") == self.name])
        else:
            self._act()
        model.eager = eager
        return len(model.events) > before

    def _create(self, name, revision, owner_uid, **more):
        template = self.templates[revision - 1] | {"restartPolicy": "Always"} | more
        pod = self.model.gated_pod(name, namespace=self.namespace, **template)
        pod["metadata"]["labels"]["applicationId"] = owner_uid
        owner = {"kind": self.kind, "name": self.name, "uid": owner_uid, "controller": True}
        pod["metadata"]["ownerReferences"] = [owner]
        self.model.add(pod | {"workload": self.name, "revision": revision})

    def _stop(self, *pods):
        for pod in pods:
            grace = pod["spec"].get("terminationGracePeriodSeconds")
            if grace and bound_to(pod):
                self.model.terminate(key_of(pod), grace)
            else:
                self.model.delete("Pod", key_of(pod))

    def _store(self, name, size, **metadata):
        """Create or update the object that owns the pods, and return it."""
        key, fields = f"{self.namespace}/{name}", {"spec": {"replicas": size}}
        if key not in self.model.objects[self.kind]:
            metadata |= {"name": name, "namespace": self.namespace}
            self.model.add(
                {"kind": self.kind, "metadata": metadata, "workload": self.name} | fields
            )
        stored = self.model.objects[self.kind][key]
        if stored["spec"]["replicas"] != size:
            stored["metadata"] |= metadata
            self.model.edit(self.kind, key, replicas=size)
        return stored


class Deployment(Workload):
    """With neither `surge` nor `unavailable`, its strategy is Recreate."""

    kind = "ReplicaSet"

    def __init__(self, *args, surge=1, unavailable=0, **template):
        super().__init__(*args, **template)
        self.surge, self.unavailable, self.sizes = surge, unavailable, {}

    def _act(self):
        new = self.revision
        if self.surge or self.unavailable:
            self._roll(new)
        elif any(pod["revision"] != new for pod in self.pods()):
            self.sizes = dict.fromkeys(self.sizes, 0)
        else:
            self.sizes = dict.fromkeys(self.sizes, 0) | {new: self.replicas}
        for revision, size in self.sizes.items():
            self._sync_replica_set(revision, size)

    def _roll(self, new):
        sizes = self.sizes
        size = sizes.setdefault(new, 0)
        allowed = max(self.replicas + self.surge - sum(sizes.values()), 0)
        sizes[new] = min(size + allowed, self.replicas)
        if sizes[new] != size:
            return
        floor, old = self.replicas - self.unavailable, [r for r in sizes if r != new]
        spare = sum(sizes.values()) - floor - (size - len(self.ready(new)))
        if spare <= 0:
            return
        for revision in old:
            unhealthy = min(max(sizes[revision] - len(self.ready(revision)), 0), spare)
            sizes[revision], spare = sizes[revision] - unhealthy, spare - unhealthy
        spare = max(len(self.ready()) - floor, 0)
        for revision in old:
            healthy = min(sizes[revision], spare)
            sizes[revision], spare = sizes[revision] - healthy, spare - healthy

    def _sync_replica_set(self, revision, size):
        most = self.replicas and self.replicas + self.surge
        numbers = {"revision": revision, "desired-replicas": self.replicas, "max-replicas": most}
        marks = {f"deployment.kubernetes.io/{name}": str(n) for name, n in numbers.items()}
        owner = {"kind": "Deployment", "name": self.name, "uid": self.name, "controller": True}
        name = f"{self.name}-{revision}"
        stored = self._store(name, size, annotations=marks, ownerReferences=[owner])
        pods = sorted(self.active(revision), key=lambda p: (not bound_to(p), not _is_ready(p)))
        self._stop(*pods[size:])
        for _ in range(size - len(pods)):
            self._create(f"{name}-{next(self._serial)}", revision, stored["metadata"]["uid"])
        if stored.get("status") != (status := {"availableReplicas": len(self.ready(revision))}):
            stored["status"] = status
            self.model.edit(self.kind, key_of(stored))


class StatefulSet(Workload):
    kind = "StatefulSet"

    def _act(self):
        uid = self._store(self.name, self.replicas)["metadata"]["uid"]
        wanted = [f"{self.name}-{ordinal}" for ordinal in range(self.replicas)]
        pods = {name_of(pod): pod for pod in self.pods()}
        self._stop(*(pod for pod in self.active() if name_of(pod) not in wanted))
        for name in wanted:
            if name not in pods:
                return self._create(name, self.revision, uid)
            if pods[name] not in self.ready():
                return None
        outdated = [pods[name] for name in wanted if pods[name]["revision"] != self.revision]
        return self._stop(*outdated[-1:])


class DaemonSet(Workload):
    kind = "DaemonSet"

    def _act(self):
        taken, managed = {pinned_to(pod) for pod in self.pods()}, self.namespace == "team"
        for node in [node for node in self.model.objects["Node"] if node not in taken]:
            pin = {"matchFields": [manifests.requirement("metadata.name", "In", node)]}
            self._create(
                f"{self.name}-{next(self._serial)}",
                self.revision,
                self.name,
                gated=managed,
                affinity=manifests.node_affinity(pin),
                tolerations=[{"operator": "Exists"}],
                annotations={names.DAEMON_ANNOTATION: "true"},
            )
        self._stop(*(p for p in self.active() if pinned_to(p) not in self.model.objects["Node"]))
        if len(self.ready()) == len(self.pods()):
            self._stop(*[pod for pod in self.active() if pod["revision"] != self.revision][:1])


def _is_ready(pod):
    return READY in pod["status"].get("conditions", ())
