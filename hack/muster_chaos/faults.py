"""The faults, and how to tell that the cluster has got over them."""

import asyncio
import contextlib
import itertools
import os
import random
import signal
import time
from collections import Counter, defaultdict
from collections.abc import Awaitable, Callable
from functools import partial

from muster_chaos.api import PATIENCE, Api, ChaosError, until
from muster_chaos.layout import Layout
from muster_chaos.observer import Observer
from muster_chaos.state import Pod, State
from muster_sandbox.components import Name
from muster_sandbox.directory import Directory
from muster_sandbox.names import SYSTEM_KEY, SYSTEM_NAMESPACE
from muster_sandbox.supervisor import Switch

# Dealt from a shuffled deck, so that any ten faults from the start include every kind.
_DECK = (
    *("operator crash", "operator crash", "operator kill", "operator stop"),
    *("webhook kill", "webhook kill", "scheduler kill", "apiserver kill"),
    *("node removal", "node removal"),
)
_SPREAD = 3.0  # the faults of one round begin within this many seconds


class Faults:
    def __init__(
        self,
        api: Api,
        directory: Directory,
        layout: Layout,
        state: State,
        observer: Observer,
        seed: int,
    ) -> None:
        self._api = api
        self._directory = directory
        self._layout = layout
        self._state = state
        self._observer = observer
        self._random = random.Random(f"faults {seed}")
        self._deck: list[str] = []
        self._serial = itertools.count(1)
        self._locks: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._kinds: dict[str, Callable[[int], Awaitable[None]]] = {
            "operator crash": self._crash_leader,
            "operator kill": partial(self._delete_leader, force=True),
            "operator stop": partial(self._delete_leader, force=False),
            "webhook kill": self._kill_webhook,
            "scheduler kill": self._kill_scheduler,
            "apiserver kill": self._kill_api_server,
            "node removal": self._remove_node,
        }
        self.dealt: Counter[str] = Counter()

    async def deal(self, count: int) -> list[str]:
        """Inject that many faults, overlapping, and return their kinds."""
        draw, kinds = self._random, []
        async with asyncio.TaskGroup() as group:
            for _ in range(count):
                self._deck = self._deck or draw.sample(_DECK, len(_DECK))
                kinds.append(kind := self._deck.pop())
                group.create_task(
                    self._inject(kind, draw.uniform(0, _SPREAD), draw.getrandbits(16))
                )
        return kinds

    async def wait_recovered(self) -> None:
        """A new pod that runs shows that the webhook, the operator and the scheduler all work."""
        await self._observer.wait_current()
        namespace, name = self._layout.probes, f"probe-{next(self._serial)}"
        spec = {
            "containers": [{"name": "main", "image": "busybox"}],
            "nodeSelector": {SYSTEM_KEY: "true"},
            "tolerations": [{"key": SYSTEM_KEY, "operator": "Exists"}],
        }
        await self._api.create("Pod", namespace, name, {"spec": spec})
        state, key = self._state, f"{namespace}/{name}"
        await until(lambda: key in state.pods and state.pods[key].running, "a probe pod to run")
        await self._api.delete("Pod", namespace, name, force=True)

    async def _inject(self, kind: str, delay: float, pick: int) -> None:
        await asyncio.sleep(delay)
        # One at a time on each target, so that no fault hits what is already down.
        async with self._locks[kind.split()[0]]:
            await self._kinds[kind](pick)
        self.dealt[kind] += 1

    async def _crash_leader(self, _: int) -> None:
        """The process dies and its pod stays, as after running out of memory."""
        while True:
            leader = await self._leader_at_work()
            with contextlib.suppress(FileNotFoundError, ProcessLookupError):
                os.kill(int(self._directory.pod_pid(leader.uid).read_text()), signal.SIGKILL)
                break
        await asyncio.sleep(1)  # for its pod to stop being ready

    async def _delete_leader(self, _: int, *, force: bool) -> None:
        leader = await self._leader_at_work()
        await self._delete_system_pod(leader, force)

    async def _kill_webhook(self, pick: int) -> None:
        await until(lambda: self._ready("muster-webhook"), "a ready webhook")
        pods = self._ready("muster-webhook")
        await self._delete_system_pod(pods[pick % len(pods)], force=True)

    async def _kill_scheduler(self, _: int) -> None:
        await self._kill_component(Name.SCHEDULER)

    async def _kill_api_server(self, _: int) -> None:
        await self._kill_component(Name.API_SERVER)
        # Left alone, its watches can back off for over a minute, in which no pod is replaced.
        await self._kill_component(Name.CONTROLLER_MANAGER)

    async def _kill_component(self, name: Name) -> None:
        switch = Switch(self._directory, name)
        try:
            await asyncio.to_thread(switch.stop, kill=True)
        finally:
            await asyncio.to_thread(switch.start)

    async def _remove_node(self, pick: int) -> None:
        node = self._layout.nodes.pop(pick % len(self._layout.nodes))
        await self._api.delete("Node", "", node)
        await asyncio.sleep(1)
        await self._layout.add_node()
        await self._observer.wait_current()
        # The controller manager would do the same, but only after a minute.
        for pod in [pod for pod in self._state.pods.values() if pod.node == node]:
            await self._api.delete("Pod", pod.namespace, pod.name, force=True)

    async def _leader_at_work(self) -> Pod:
        """The holder of the Lease, if possible at the moment when it starts a gang."""
        deadline = time.monotonic() + PATIENCE
        while time.monotonic() < deadline:
            lease = await self._api.get("Lease", SYSTEM_NAMESPACE, "muster-operator")
            for pod in self._ready("muster-operator"):
                if pod.name == lease["spec"].get("holderIdentity"):
                    self._observer.gang_starting.clear()
                    with contextlib.suppress(TimeoutError):
                        await asyncio.wait_for(self._observer.gang_starting.wait(), 2)
                    return pod
            await asyncio.sleep(0.3)
        raise ChaosError(f"no ready operator held the Lease for {PATIENCE:g} s")

    async def _delete_system_pod(self, pod: Pod, force: bool) -> None:
        await self._api.delete("Pod", pod.namespace, pod.name, force=force)
        await until(lambda: pod.key not in self._state.pods, f"{pod.name} to go")

    def _ready(self, deployment: str) -> list[Pod]:
        system = (pod for pod in self._state.pods.values() if pod.namespace == SYSTEM_NAMESPACE)
        return [pod for pod in system if pod.name.startswith(deployment) and pod.ready and pod.live]
