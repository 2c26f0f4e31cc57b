"""A hostile tenant, which does at random what the role `edit` allows."""

import asyncio
import contextlib
import itertools
import random
from collections import Counter, deque
from datetime import UTC, datetime, timedelta

from muster.kube.client import MERGE, ApiError, Body, Client
from muster_chaos.api import header, path
from muster_chaos.layout import Layout
from muster_chaos.state import Pod, State

_DAY = 86400
_MOST_OBJECTS = 8
_NOW = {"gracePeriodSeconds": 0, "propagationPolicy": "Background"}
_KINDS = ("DaemonSet", "ReplicaSet", "Reservation", "PodGroup", "PodDisruptionBudget", "Pod")


class Tenant:
    def __init__(self, client: Client, layout: Layout, state: State, seed: int) -> None:
        """`client` has only the role `edit`, in the tenant's namespace."""
        self._client, self._layout, self._state = client, layout, state
        self._random = random.Random(f"tenant {seed}")
        self._serial = itertools.count(1)
        self._made: deque[tuple[str, str]] = deque()
        self._moves = {
            self._add_pod: 4,
            self._add_gang: 2,
            self._add_workload: 1,
            self._reserve: 3,
            self._add_budget: 1,
            self._grow: 2,
            self._edit_pod: 2,
            self._delete_slowly: 2,
        }
        self.writes: Counter[str] = Counter()

    async def run(self) -> None:
        while True:
            await self._random.choices(list(self._moves), list(self._moves.values()))[0]()
            while len(self._made) > _MOST_OBJECTS:
                await self._write("DELETE", self._path(*self._made.popleft()), _NOW)
            await asyncio.sleep(self._random.uniform(0.2, 1))

    async def leave(self) -> None:
        for kind in _KINDS:
            await self._write("DELETE", self._path(kind), _NOW)

    async def _add_pod(self) -> None:
        await self._create("Pod", self._name(), self._template())

    async def _add_gang(self) -> None:
        name, size = self._name(), self._random.randint(1, 3)
        await self._create("PodGroup", name, {"spec": {"minMember": size, "timeout": "8760h"}})
        await self._add_replicas(name, size, {"muster.dev/pod-group": name})

    async def _add_workload(self) -> None:
        name = self._name()
        spec = {"selector": {"matchLabels": {"app": name}}, "template": self._template(app=name)}
        await self._create(self._random.choice(("DaemonSet", "ReplicaSet")), name, {"spec": spec})

    async def _reserve(self) -> None:
        draw, name, template = self._random, self._name(), self._template()
        spec = {
            "replicas": draw.choice((1, 2, 8)),
            "mode": draw.choice(("AllOrNothing", "Trickle")),
            "ttl": "8760h",
            "template": {"spec": template["spec"]},
        }
        if ahead := draw.choice((0, 0, 8, _DAY, 3650 * _DAY)):
            spec["startTime"] = f"{datetime.now(UTC) + timedelta(seconds=ahead):%FT%TZ}"
        await self._create("Reservation", name, {"spec": spec})
        if draw.random() < 0.5:
            template["metadata"]["labels"]["muster.dev/reservation"] = name
            await self._create("Pod", name, template)

    async def _add_budget(self) -> None:
        spec = {"selector": {}, "minAvailable": 1000}
        await self._create("PodDisruptionBudget", self._name(), {"spec": spec})

    async def _add_replicas(self, name: str, count: int, labels: dict[str, str]) -> None:
        template = self._template(app=name, **labels)
        spec = {"replicas": count, "selector": {"matchLabels": {"app": name}}, "template": template}
        await self._create("ReplicaSet", name, {"spec": spec})

    async def _grow(self) -> None:
        fields = {"PodGroup": "minMember", "ReplicaSet": "replicas", "Reservation": "replicas"}
        if not (sized := [name for kind, name in self._made if kind in fields]):
            return
        name, size = self._random.choice(sized), self._random.choice((1, 4, 8))
        for kind in [kind for kind in fields if (kind, name) in self._made]:
            await self._write("PATCH", self._path(kind, name), {"spec": {fields[kind]: size}})

    async def _edit_pod(self) -> None:
        cpu = {"op": "replace", "path": "/spec/containers/0/resources/requests/cpu", "value": "4"}
        edits: list[tuple[str, object]] = [
            ("/resize", [cpu]),
            ("", {"metadata": {"annotations": {"muster.dev/preemptible": "false"}}}),
            ("", {"metadata": {"annotations": {"muster.dev/duration": "1000h"}}}),
            ("", {"metadata": {"labels": {"muster.dev/queue": self._layout.owner}}}),
        ]
        for pod in self._some_pod():
            part, patch = self._random.choice(edits)
            await self._write("PATCH", self._path("Pod", pod.name) + part, patch)

    async def _delete_slowly(self) -> None:
        for pod in self._some_pod():
            url, slow = self._path("Pod", pod.name), {"sandbox.muster.dev/stop-after": "24h"}
            await self._write("PATCH", url, {"metadata": {"annotations": slow}})
            await self._write("DELETE", url, {"gracePeriodSeconds": _DAY})

    def _template(self, **labels: str) -> Body:
        """No pod ends when it says that it will, and each uses all of its grace period."""
        draw, layout = self._random, self._layout
        spec = layout.contested_pod(draw.choice((1, 1, 2, 4)))
        spec["terminationGracePeriodSeconds"] = draw.choice((0, 5, _DAY))
        if draw.random() < 0.3:
            spec["priorityClassName"] = layout.high_priority
        if draw.random() < 0.1:
            term = {"labelSelector": {}, "namespaces": [layout.owner], "topologyKey": layout.zone}
            required = {"requiredDuringSchedulingIgnoredDuringExecution": [term]}
            spec["affinity"] = {"podAntiAffinity": required}
        marks = {"sandbox.muster.dev/stop-after": "24h"}
        marks |= {"muster.dev/duration": "2s"} if draw.random() < 0.3 else {}
        return {"metadata": {"labels": labels, "annotations": marks}, "spec": spec}

    def _some_pod(self) -> list[Pod]:
        own = [p for p in self._state.pods.values() if p.namespace == self._layout.tenant]
        return self._random.sample(own, min(len(own), 1))

    def _name(self) -> str:
        return f"hostile-{next(self._serial)}"

    def _path(self, kind: str, name: str = "") -> str:
        return path(kind, self._layout.tenant, name)

    async def _create(self, kind: str, name: str, body: Body) -> None:
        self._made.append((kind, name))
        await self._write("POST", self._path(kind), body | header(kind, name, body))

    async def _write(self, method: str, url: str, body: object) -> None:
        """It tries once, and takes no for an answer."""
        patch = "application/json-patch+json" if isinstance(body, list) else MERGE
        content_type, outcome = patch if method == "PATCH" else "application/json", "not taken"
        with contextlib.suppress(ApiError):
            await self._client.request(method, url, body, content_type=content_type)
            outcome = "taken"
        self.writes[outcome] += 1
