"""Drives the pure engine with facts and virtual time, and audits it after every step.

Decisions take effect on plain manifests, and `scheduler.py` binds what is lifted. Writes and
watch events queue up, so a test can deliver them late.
"""

import copy
import itertools
from collections import deque

import msgspec

from model import scheduler
from model.pods import is_live, is_pending, key_of, priority
from model.writes import patch_pod
from muster.api import crds, names
from muster.api.duration import format_time
from muster.api.kinds import BY_NAME as KINDS
from muster.controller.placeholders import Pause, placeholder_manifest
from muster.engine.audit import audit
from muster.engine.engine import Engine
from muster.engine.model import decisions as d
from muster.engine.model.settings import Settings
from muster.engine.model.time_slice import TimeSlice
from support import manifests

NAMESPACE = "team"
START = 1_800_000_000.0
CLUSTER_SCOPED = {name for name, kind in KINDS.items() if not kind.namespaced}


class Machinery:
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

    def live(self):
        return [pod for pod in self.objects["Pod"].values() if is_live(pod)]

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
                    patch_pod(pod, decision, self.now)
                    self._changed("Pod", record.key)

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
