"""The cluster of the engine's tests: what users do to it, and what they see."""

from model.machinery import NAMESPACE, Machinery
from model.pods import is_gated, is_place
from muster.api import names
from muster.api.duration import format_time
from muster.engine.model import decisions as d
from support import manifests

JOB = {"apiVersion": "batch/v1", "kind": "Job", "name": "job", "uid": "job", "controller": True}


class Model(Machinery):
    def __init__(self, queue_defaults=None, **settings):
        super().__init__(queue_defaults, **settings)
        self.namespace(NAMESPACE)

    # What users do

    def namespace(self, name, managed=True, labels=None, annotations=None):
        labels = {names.MANAGED_LABEL: str(managed).lower(), **(labels or {})}
        metadata = {"name": name, "labels": labels, "annotations": annotations or {}}
        self.add({"kind": "Namespace", "metadata": metadata})

    def nodes(self, count=1, cpu=8, memory="32Gi", gpu=None, labels=None, taints=()):
        amounts = manifests.resources(cpu, memory, gpu) | {"pods": "110"}
        made = [f"n{next(self._numbers)}" for _ in range(count)]
        self.add(
            *(
                manifests.node(n, amounts, {"kubernetes.io/hostname": n, **(labels or {})}, taints)
                for n in made
            )
        )
        return made

    def flavor(self, name, nodes=1, gpu=8, labels=None, **spec):
        """Return its nodes, which are tainted if it has tolerations."""
        taints = [{"key": manifests.MODEL, "effect": "NoSchedule"}] * ("tolerations" in spec)
        self.add(manifests.flavor(name, **spec))
        return self.nodes(
            nodes, 64, gpu=gpu, labels={manifests.MODEL: name, **(labels or {})}, taints=taints
        )

    def racks(self, block="b1", **sizes):
        for rack, count in sizes.items():
            self.nodes(count, 64, gpu=8, labels={manifests.RACK: rack, manifests.BLOCK: block})

    def queue(self, name, **spec):
        if name in self.objects["Queue"]:
            self.edit("Queue", name, **spec)
        else:
            self.add(manifests.queue(name, **spec))

    def pods(self, prefix, count, **template):
        made = [f"{prefix}{index}" for index in range(count)]
        self.add(*(self.gated_pod(name, **template) for name in made))
        return made

    def pod(self, name, **template):
        self.add(self.gated_pod(name, **template))
        return name

    def gang(self, name, count, spec=None, **template):
        self.add(manifests.pod_group(name, count, **(spec or {})))
        return self.pods(name, count, group=name, **template)

    def gated_pod(self, name, app=None, owned=False, gated=True, **template):
        """A pod as the webhook leaves it."""
        pod = manifests.pod(name, **template)
        marks = {"applicationId": app} if app else {"applicationId": name, "stateAware": "false"}
        pod["metadata"]["labels"] = marks | pod["metadata"]["labels"]
        if owned:
            pod["metadata"]["ownerReferences"] = [JOB]
        if gated:
            pod["spec"].setdefault("schedulingGates", []).append({"name": names.GATE})
        return pod | {"status": {"phase": "Pending"}}

    def edit(self, kind, name, **spec):
        key = self._key(kind, name)
        self.objects[kind][key]["spec"].update(spec)
        self._changed(kind, key)
        self._settle_if_eager()

    def finish(self, *pods, phase="Succeeded"):
        for name in pods:
            self.get(name)["status"]["phase"] = phase
            self._changed("Pod", self._key("Pod", name))
        self._settle_if_eager()

    def terminate(self, name, grace=60):
        self.get(name)["metadata"]["deletionTimestamp"] = format_time(self.now + grace)
        self._changed("Pod", self._key("Pod", name))
        self._settle_if_eager()

    def delete(self, kind, *names_):
        for name in names_:
            self._remove(kind, self._key(kind, name))
        self._settle_if_eager()

    # What users see

    def get(self, name, kind="Pod"):
        return self.objects[kind][self._key(kind, name)]

    def exists(self, name):
        return self._key("Pod", name) in self.objects["Pod"]

    def running(self, prefix=""):
        bound = (pod for pod in self.live() if pod["spec"].get("nodeName") and not is_place(pod))
        return sorted(n for pod in bound if (n := pod["metadata"]["name"]).startswith(prefix))

    def gated(self, prefix=""):
        gated = (pod["metadata"]["name"] for pod in self.live() if is_gated(pod))
        return sorted(name for name in gated if name.startswith(prefix))

    def placeholders(self, owner=""):
        pods = (pod for pod in self.live() if is_place(pod))
        return [pod for pod in pods if pod["metadata"]["name"].startswith(owner)]

    def node_of(self, name):
        return self.get(name)["spec"].get("nodeName")

    def labels_of(self, pods, key):
        """That label of each pod's node; None for a pod that has none."""
        nodes = (self.objects["Node"].get(self.node_of(name)) for name in pods)
        return [node and node["metadata"]["labels"].get(key, "") for node in nodes]

    def why(self, name):
        return self.engine.queries.why(self._key("Pod", name))

    def describe(self, name):
        """A gated pod's reason and message, with its position and estimate; else None."""
        why = self.why(name)
        return why and (str(why.reason), why.message + self.standing(name).sentence)

    def standing(self, name):
        return self.engine.queries.standing(self._key("Pod", name))

    def charges(self):
        """The queue that the ledger charges for each pod, by the pod's key."""
        charged = (pod for pod in self.engine.pods.values() if pod.charge)
        return {pod.key: pod.charge.queue.name for pod in charged if pod.charge.queue}

    def used(self, queue=NAMESPACE, resource="cpu"):
        amount = self.engine.queues.named(queue).used.get(resource, 0)
        return amount / 1000 if resource == "cpu" else amount

    def status(self, name, kind="PodGroup"):
        if kind == "Queue":
            return self.engine.census().status(name)
        return self.engine.status_of(self.engine.groups.named(kind, self._key(kind, name)).ref)

    def notices(self, reason):
        return [n.message for n in self.log if isinstance(n, d.Notice) and n.reason == reason]

    def evicted(self):
        return sorted(e.pod.name for e in self.log if isinstance(e, d.Evict))
