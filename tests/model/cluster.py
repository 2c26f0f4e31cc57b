"""Drives the pure engine with facts and virtual time, and audits it after every step.

Decisions take effect on plain manifests, and `scheduler.py` binds what is lifted. Writes and
watch events queue up, so a test can deliver them late.
"""

import copy
import itertools
from collections import deque
from typing import NamedTuple

import msgspec

from model import scheduler
from model.pods import is_gated, is_live, is_pending, is_place, key_of, merge, priority
from muster.api import crds, names
from muster.api.duration import format_time
from muster.api.kinds import BY_NAME as KINDS
from muster.controller.actions import admission_marks
from muster.controller.pins import spec_patch
from muster.controller.placeholders import Pause, placeholder_manifest
from muster.engine.audit import audit
from muster.engine.engine import Engine
from muster.engine.model import decisions as d
from muster.engine.model.settings import Settings
from muster.engine.model.shape import pod_shape
from muster.engine.model.time_slice import TimeSlice
from support import manifests

NAMESPACE = "team"
START = 1_800_000_000.0
CLUSTER_SCOPED = {name for name, kind in KINDS.items() if not kind.namespaced}
JOB = {"apiVersion": "batch/v1", "kind": "Job", "name": "job", "uid": "job", "controller": True}


class Summary(NamedTuple):
    """A decision in plain words."""

    action: str
    subject: str
    node: str = ""
    queue: str = ""
    reason: str = ""
    message: str = ""


class Model:
    def __init__(self, queue_defaults=None, **settings):
        defaults = msgspec.convert(queue_defaults or {}, crds.QueueSpec)
        self.settings = Settings(queue_defaults=defaults, **settings)
        self.now = START
        self.objects = {kind: {} for kind in KINDS}
        self.events, self.writes, self.log = deque(), deque(), []
        self.usage = {}  # the stored records, by day
        self.eager = True  # settle after every change
        self.scheduling = True
        self.preempting = False  # whether the scheduler removes pods of lower priority
        self.auditing = True
        self.reporting = True  # whether statuses are stored each time that it comes to rest
        self.new_slice = TimeSlice
        self.refuse = lambda decision: None
        self.on_step = lambda decisions: None
        self._numbers = itertools.count(1)
        self.engine, self._snapshot = Engine(self.settings), None
        self.namespace(NAMESPACE)

    # What users do

    def add(self, *items):
        for item in map(copy.deepcopy, items):
            metadata, kind = item["metadata"], item["kind"]
            if kind not in CLUSTER_SCOPED:
                metadata.setdefault("namespace", NAMESPACE)
            metadata |= {
                "uid": f"u{next(self._numbers)}",
                "creationTimestamp": format_time(self.now),
            }
            key = self._key(kind, metadata["name"], metadata.get("namespace"))
            self.objects[kind][key] = item
            self._changed(kind, key)
        self._settle_if_eager()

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

    def restart(self):
        """Kill the operator: what it has not yet written is lost."""
        self.engine, self._snapshot = Engine(self.settings), None
        self.engine.usage.recall(self.usage.values())
        self.writes.clear()
        self.events.clear()
        for kind, items in self.objects.items():
            for key in sorted(items, key=_listing_order):
                self._changed(kind, key)
        # As in the operator, pods are filed while they are still being listed.
        listed = sorted(self.events, key=lambda event: event[0] == "Pod")
        self.events.clear()
        for index, (kind, key, view) in enumerate(listed):
            self.engine.tell(KINDS[kind], key, view)
            if kind == "Pod" and index % 3 == 0:
                self.engine.file_early(self.now)
        self.step(TimeSlice)
        self._settle_if_eager()

    def store_usage(self):
        self.usage |= {day.day: day for day in self.engine.usage.days(self.now, only_changed=True)}

    def prune(self):
        self.engine.prune()

    def wait(self, seconds):
        end = self.now + seconds
        while self.now < end:
            self.now = max(min(self.engine.next_alarm, end), self.now)
            self.settle()

    # What users see

    def get(self, name, kind="Pod"):
        return self.objects[kind][self._key(kind, name)]

    def exists(self, name):
        return self._key("Pod", name) in self.objects["Pod"]

    def live(self):
        return [pod for pod in self.objects["Pod"].values() if is_live(pod)]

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

    def queue_statuses(self, *queues):
        census = self.engine.census()
        return {name: census.status(name) for name in queues}

    def notices(self, reason):
        return [n.message for n in self.log if isinstance(n, d.Notice) and n.reason == reason]

    def evicted(self):
        return sorted(e.pod.name for e in self.log if isinstance(e, d.Evict))

    def summarize(self, decision):
        action = type(decision).__name__
        match decision:
            case d.Nominate(pod, node):
                return Summary(action, pod.key, node)
            case d.Lift(pod, queue, node):
                return Summary(action, pod.key, node, queue, "backfilled" * decision.backfilled)
            case d.Hold(place):
                return Summary(action, place.key, decision.node, decision.queue, decision.role)
            case d.Evict(pod, _, message, reason):
                return Summary(action, pod.key, reason=reason, message=message)
            case d.Fail(pod, message):
                return Summary(action, pod.key, message=message)
            case d.Notice(subject, reason, message):
                key = f"{subject.namespace}/{subject.name}"
                return Summary(action, key, reason=reason, message=message)
            case d.Release(subject) | d.MarkRunning(subject) | d.Fence(subject):
                return Summary(action, subject.key)
            case d.Record(ref) | d.DeclareGroup(ref) | d.RetireGroup(ref):
                return Summary(action, f"{ref.namespace}/{ref.name}")
        raise TypeError(decision)

    # The machinery

    def settle(self):
        for _ in range(2000):
            self.deliver()
            if not (self.write() | self.schedule() | bool(self.events) | self.engine.is_unfinished):
                if self.reporting:
                    self.report()
                if not self.events:
                    return
        raise AssertionError(f"the engine does not come to rest: {self.log[-8:]}")

    def deliver(self, most=None):
        for _ in range(min(len(self.events), most or len(self.events))):
            kind, key, view = self.events.popleft()
            self.engine.tell(KINDS[kind], key, view)
        self.step()

    def step(self, new_slice=None):
        decisions = self.engine.step(self.now, new_slice or self.new_slice)
        self.on_step(decisions)
        auditing = self.auditing and not self.engine.is_unfinished
        self._snapshot = audit(self.engine, self._snapshot) if auditing else None
        self.writes += decisions
        self.log += decisions

    def write(self, most=None):
        count = min(len(self.writes), most or len(self.writes))
        for decision in [self.writes.popleft() for _ in range(count)]:
            if message := self.refuse(decision):
                self.engine.refuse(decision, message, over_quota="quota" in message)
            else:
                self._apply(decision)
                self.engine.confirm(decision)
        return count > 0

    def report(self):
        for group in self.engine.groups:
            self._store_status(group.ref)

    def schedule(self):
        changed = False
        pending = filter(is_pending, self.live() if self.scheduling else ())
        for pod in sorted(pending, key=priority, reverse=True):
            node = scheduler.choose_node(self.objects, pod)
            if not node and self.preempting:
                for victim in scheduler.choose_victims(self.objects, pod):
                    node = victim["spec"]["nodeName"]
                    self._remove("Pod", key_of(victim))
            status = pod["status"]
            if node:
                pod["spec"]["nodeName"] = node
                status |= {"phase": "Running", "conditions": []}
            elif not scheduler.fail(self.objects, pod):
                continue
            changed = True
            self._changed("Pod", key_of(pod))
        return changed

    def _apply(self, decision):
        match decision:
            case d.Hold(place) if self.engine.is_wanted(decision):
                pod = placeholder_manifest(decision, Pause("pause")) | {"kind": "Pod", "status": {}}
                pod["metadata"]["namespace"] = place.namespace
                pod["spec"] |= {"priority": decision.shape.priority, "preemptionPolicy": "Never"}
                self._add_quietly(pod)
            case d.Nominate() if not self.engine.is_wanted(decision):
                pass
            case d.Release(place):
                self._remove("Pod", place.key)
            case d.Record(ref):
                self._store_status(ref)
            case d.DeclareGroup(ref, spec, owner) if (
                f"{ref.namespace}/{ref.name}" not in self.objects["PodGroup"]
            ):
                group = manifests.pod_group(
                    ref.name, namespace=ref.namespace, **msgspec.to_builtins(spec)
                )
                group["metadata"]["labels"] = {names.DECLARED_LABEL: "true"}
                group["metadata"]["ownerReferences"] = msgspec.to_builtins([owner] if owner else [])
                self._add_quietly(group)
            case d.RetireGroup(ref):
                self._remove("PodGroup", f"{ref.namespace}/{ref.name}")
            case (
                d.MarkRunning(record)
                | d.Nominate(record)
                | d.Lift(record)
                | d.Evict(record)
                | d.Fail(record)
            ):
                pod = self.objects["Pod"].get(record.key)
                if pod and pod["metadata"]["uid"] == record.uid:
                    self._patch(pod, decision)
                    self._changed("Pod", record.key)

    def _patch(self, pod, decision):
        metadata, spec, status = pod["metadata"], pod["spec"], pod["status"]
        match decision:
            case d.Nominate(_, node):
                status["nominatedNodeName"] = node
            case d.Lift():
                spec["schedulingGates"] = [
                    g for g in spec["schedulingGates"] if g["name"] != names.GATE
                ]
                metadata["annotations"] |= admission_marks(decision)
                if decision.pin:
                    rules = pod_shape(msgspec.convert(pod, KINDS["Pod"].view), False).rules
                    merge(spec, spec_patch(decision.pin, rules))
            case d.MarkRunning():
                metadata["annotations"][names.APPLICATION_STATE_ANNOTATION] = "Running"
            case d.Evict():
                status["conditions"] = [
                    {"type": "DisruptionTarget", "reason": "EvictionByEvictionAPI"}
                ]
                forced = decision.grace is not None
                grace = 0 if forced else spec.get("terminationGracePeriodSeconds", 0)
                metadata["deletionTimestamp"] = format_time(self.now + grace)
                if not grace or not spec.get("nodeName"):
                    status["phase"] = "Failed"
            case d.Fail():
                status["phase"] = "Failed"

    def _store_status(self, ref):
        status = self.engine.status_of(ref)
        stored = self.objects[ref.kind].get(f"{ref.namespace}/{ref.name}")
        if status and stored and stored["metadata"]["uid"] == ref.uid:
            stored["status"] = msgspec.to_builtins(status)

    def _add_quietly(self, item):
        eager, self.eager = self.eager, False
        self.add(item)
        self.eager = eager

    def _remove(self, kind, key):
        if self.objects[kind].pop(key, None):
            self._changed(kind, key)

    def _changed(self, kind, key):
        item = self.objects[kind].get(key)
        self.events.append((kind, key, item and msgspec.convert(item, KINDS[kind].view)))

    def _key(self, kind, name, namespace=None):
        return name if kind in CLUSTER_SCOPED or "/" in name else f"{namespace or NAMESPACE}/{name}"

    def _settle_if_eager(self):
        if self.eager:
            self.settle()


def _listing_order(key):
    """A placeholder's name ends at random, so an owner's stay in the order of their creation."""
    return key.partition("-place-")[:2]
