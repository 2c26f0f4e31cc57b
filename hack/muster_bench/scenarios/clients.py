"""Many clients at once, none of which may see the webhook fail."""

import time

from muster.kube.client import ApiError, Body
from muster_bench.arena import Arena
from muster_bench.cluster import in_parallel
from muster_bench.report import Figure
from muster_bench.timed_pods import lone_pods


async def run(arena: Arena, clients: int, count: int) -> list[Figure]:
    timed, failed = arena.timed, []
    durations = []

    async def create(pod: Body) -> None:
        began = time.perf_counter()
        try:
            await timed.create(pod)
        except ApiError as error:
            if "failed calling webhook" not in error.message:
                raise
            failed.append(timed.sent.pop(pod["metadata"]["name"]))
        durations.append(1000 * (time.perf_counter() - began))

    await in_parallel(clients, create, lone_pods(count))
    if timed.sent:
        await timed.wait_lifted()
    await timed.clear()
    return [
        Figure(f"failed webhook calls, {clients} clients", [len(failed)], at_most=0),
        Figure("slowest create", [max(durations)], "ms"),
    ]
