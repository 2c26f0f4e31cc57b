"""A Job controller and a ReplicaSet controller for the model, with pods that form a gang."""

import itertools

from model.pods import is_live, is_terminating, key_of, name_of
from muster.api import names, objects
from muster.api.labels import group_name, owner_id


class GangOwner:
    """Its pods are marked as the webhook marks them, unless `group` names a PodGroup."""

    def __init__(self, model, name, kind="Job", *, template=None, **spec):
        self.model, self.name, self.kind = model, name, kind
        model.add({"kind": kind, "metadata": {"name": name}, "spec": spec, "status": {}})
        uid = model.get(name, kind)["metadata"]["uid"]
        self.reference = {"kind": kind, "name": name, "uid": uid, "controller": True}
        own = group_name(owner_id(objects.OwnerReference(name=name, uid=uid)))
        self.template = {"group": own, **(template or {})}
        if kind != "Job":
            self.template["restartPolicy"] = "Always"  # the API server takes no other
        self.gang = self.template["group"]
        if self.gang == own:
            marks = {names.GANG_ANNOTATION: "true", **self.template.get("annotations", {})}
            self.template["annotations"] = marks
        self._numbers, self._succeeded = itertools.count(), set()
        self.sync()

    def pods(self):
        everyone = self.model.objects["Pod"].values()
        return [p for p in everyone if p["metadata"].get("ownerReferences") == [self.reference]]

    def active(self):
        return [name_of(p) for p in self.pods() if is_live(p) and not is_terminating(p)]

    @property
    def size(self):
        spec = self.model.get(self.name, self.kind)["spec"]
        if self.kind != "Job":
            return spec["replicas"]
        return min(spec["parallelism"], spec["completions"] - len(self._succeeded))

    def edit(self, **spec):
        self.model.edit(self.kind, self.name, **spec)
        self.sync()

    def sync(self):
        """Create and delete pods, one at a time. Return whether anything changed."""
        model, stored = self.model, self.model.get(self.name, self.kind)
        done = {key_of(pod) for pod in self.pods() if pod["status"]["phase"] == "Succeeded"}
        if progressed := not done <= self._succeeded:
            self._succeeded |= done
            stored["status"]["succeeded"] = len(self._succeeded)
            model.edit(self.kind, self.name)
        active, wanted = self.active(), 0 if stored["spec"].get("suspend") else max(self.size, 0)
        for name in active[wanted:]:
            model.delete("Pod", name)
        for _ in range(wanted - len(active)):
            pod = model.gated_pod(f"{self.name}{next(self._numbers)}", **self.template)
            pod["metadata"]["ownerReferences"] = [self.reference]
            model.add(pod)
        return progressed or wanted != len(active)


def gang_job(model, name, size, completions=None, **template):
    spec = {"parallelism": size, "completions": completions or size}
    return GangOwner(model, name, template=template, **spec)
