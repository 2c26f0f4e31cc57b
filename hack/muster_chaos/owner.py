"""Work within a guarantee, on the nodes that the hostile tenant fills."""

import asyncio
import itertools
import random
import time

from muster_chaos.api import Api, ChaosError, until
from muster_chaos.layout import Layout
from muster_chaos.state import Pod, State

_LONGEST_WAIT = 600


class Owner:
    def __init__(self, api: Api, layout: Layout, state: State, seed: int) -> None:
        self._api, self._layout, self._state = api, layout, state
        self._random = random.Random(f"owner {seed}")
        self._serial = itertools.count(1)
        self.stopping = False
        self.waits: list[float] = []

    async def run(self) -> None:
        while not self.stopping:
            await asyncio.sleep(self._random.uniform(2, 6))  # for the tenant to take the room
            await self._run_one(count=self._random.randint(1, 2), cpu=self._random.choice((2, 4)))

    async def _run_one(self, count: int, cpu: int) -> None:
        api, namespace, group = self._api, self._layout.owner, f"owned-{next(self._serial)}"
        names = [f"{group}-{index}" for index in range(count)]
        labels = {"muster.dev/pod-group": group} if count > 1 else {}
        if labels:
            await api.create("PodGroup", namespace, group, {"spec": {"minMember": count}})
        for name in names:
            body = {"metadata": {"labels": labels}, "spec": self._layout.contested_pod(cpu)}
            await api.create("Pod", namespace, name, body)

        seen: dict[str, Pod] = {}

        def started() -> bool:
            """Nothing makes these pods again, so one that is lost is reported at once."""
            for key in (f"{namespace}/{name}" for name in names):
                if pod := self._state.pods.get(key):
                    seen[key] = pod
                if (last := seen.get(key)) and not (pod and pod.live):
                    fate = last.outcome if last.ended else f"deleted {last.disrupted}"
                    raise ChaosError(f"{key} was lost on node {last.node or '-'}: {fate.strip()}")
            return len(seen) == count and all(pod.running for pod in seen.values())

        began = time.monotonic()
        await until(started, f"{namespace}/{group} to start", _LONGEST_WAIT)
        self.waits.append(time.monotonic() - began)
        await asyncio.sleep(self._random.uniform(1, 4))
        for name in names:
            await api.delete("Pod", namespace, name, force=True)
        await api.delete("PodGroup", namespace, group)
