"""A seeded stream of applications. Each ends only after it has started, so none can be lost."""

import asyncio
import itertools
import random
from collections import Counter
from dataclasses import dataclass

from muster.kube.client import Body
from muster_chaos.api import Api, until
from muster_chaos.checker import Checker
from muster_chaos.state import Pod

GANG_TIMEOUT = 15
_AT_ONCE = 14
_LONGEST_WAIT = 600


@dataclass(frozen=True)
class _Plan:
    kind: str
    namespace: str
    name: str
    count: int
    cpu: int
    seconds: float
    trickle: bool

    @property
    def key(self) -> str:
        return f"{self.namespace}/{self.name}"


class Workload:
    def __init__(self, api: Api, checker: Checker, teams: list[str], seed: int) -> None:
        self._api = api
        self._checker = checker
        self._teams = teams
        self._random = random.Random(f"workload {seed}")
        self._serial = itertools.count(1)
        self._kinds = {
            "pod": self._pod,
            "gang": self._gang,
            "roles": self._roles,
            "reservation": self._reservation,
        }
        self.stopping = False
        self.active: set[str] = set()
        self.completed: Counter[str] = Counter()

    async def run(self) -> None:
        async with asyncio.TaskGroup() as group:
            for _ in range(_AT_ONCE):
                group.create_task(self._submit_in_turn())

    async def _submit_in_turn(self) -> None:
        while not self.stopping:
            plan = self._draw()
            self.active.add(plan.key)
            await self._kinds[plan.kind](plan)
            self.active.remove(plan.key)
            self.completed[plan.kind] += 1

    def _draw(self) -> _Plan:
        draw = self._random
        kind = draw.choices(list(self._kinds), weights=(5, 3, 1, 1))[0]
        return _Plan(
            kind,
            namespace=draw.choice(self._teams),
            name=f"{kind}-{next(self._serial)}",
            count=draw.randint(2, 4),
            cpu=draw.randint(1, 5 if kind == "pod" else 2),
            seconds=draw.uniform(1, 5),
            trickle=draw.random() < 0.5,
        )

    async def _pod(self, plan: _Plan) -> None:
        template = _template(plan.cpu, {}, f"{plan.seconds:.1f}")
        template["spec"]["restartPolicy"] = "Never"
        await self._api.create("Pod", plan.namespace, plan.name, template)
        state = self._checker.state
        # It may be evicted or lose its node, even before the watch has shown it.
        while await self._api.get("Pod", plan.namespace, plan.name):
            await asyncio.sleep(0.5)
            await until(
                lambda: plan.key not in state.pods or state.pods[plan.key].ended,
                f"{plan.key} to end",
                _LONGEST_WAIT,
            )
            if (pod := state.pods.get(plan.key)) and pod.ended:
                await self._api.delete("Pod", plan.namespace, plan.name)

    async def _gang(self, plan: _Plan) -> None:
        spec = {"minMember": plan.count, "timeout": f"{GANG_TIMEOUT}s"}
        await self._api.create("PodGroup", plan.namespace, plan.name, {"spec": spec})
        await self._replicas(plan, "worker", plan.count, {"muster.dev/pod-group": plan.name})
        await self._running(plan, plan.count)
        await self._end(plan, "PodGroup", "worker")

    async def _roles(self, plan: _Plan) -> None:
        """As Spark does it: the executors exist only once the driver runs."""
        executors = {"name": "executor", "minMember": plan.count, "resources": _size(plan.cpu)}
        roles = [{"name": "driver", "minMember": 1}, executors]
        spec = {"roles": roles, "timeout": f"{GANG_TIMEOUT}s"}
        await self._api.create("PodGroup", plan.namespace, plan.name, {"spec": spec})
        for role, count, running in (("driver", 1, 1), ("executor", plan.count, plan.count + 1)):
            labels = {"muster.dev/pod-group": plan.name, "muster.dev/role": role}
            await self._replicas(plan, role, count, labels)
            await self._running(plan, running)
        await self._end(plan, "PodGroup", "driver", "executor")

    async def _reservation(self, plan: _Plan) -> None:
        """One place stays unclaimed, so its placeholder has to go with the Reservation."""
        spec = {
            "replicas": plan.count,
            "mode": "Trickle" if plan.trickle else "AllOrNothing",
            "template": {"spec": _template(plan.cpu, {})["spec"]},
        }
        await self._api.create("Reservation", plan.namespace, plan.name, {"spec": spec})
        await self._replicas(plan, "claim", plan.count - 1, {"muster.dev/reservation": plan.name})
        await self._running(plan, plan.count - 1)
        await self._end(plan, "Reservation", "claim")

    async def _replicas(self, plan: _Plan, part: str, count: int, marks: dict[str, str]) -> None:
        """A ReplicaSet replaces a lost pod at once, where a Job would back off."""
        labels = {"app": plan.name, "part": part}
        template = _template(plan.cpu, labels | marks)
        spec = {"replicas": count, "selector": {"matchLabels": labels}, "template": template}
        await self._api.create("ReplicaSet", plan.namespace, f"{plan.name}-{part}", {"spec": spec})

    async def _running(self, plan: _Plan, count: int) -> None:
        def counts(pod: Pod) -> bool:
            return pod.labels.get("app") == plan.name and pod.running and pod.live

        await until(
            lambda: sum(map(counts, self._checker.state.judged())) >= count,
            f"{plan.key} to start",
            _LONGEST_WAIT,
        )

    async def _end(self, plan: _Plan, holder: str, *parts: str) -> None:
        await asyncio.sleep(plan.seconds)
        for part in parts:
            await self._api.delete("ReplicaSet", plan.namespace, f"{plan.name}-{part}")
        await self._api.delete(holder, plan.namespace, plan.name)


def _size(cpu: int) -> dict[str, str]:
    return {"cpu": str(cpu), "memory": "1Gi"}


def _template(cpu: int, labels: dict[str, str], sleep: str = "infinity") -> Body:
    container = {
        "name": "main",
        "image": "busybox",
        "command": ["sleep", sleep],
        "resources": {"requests": _size(cpu)},
    }
    # A slow exit leaves time for a fault between an eviction and the lift that it was for.
    metadata = {"labels": labels, "annotations": {"sandbox.muster.dev/stop-after": "500ms"}}
    return {"metadata": metadata, "spec": {"containers": [container]}}
