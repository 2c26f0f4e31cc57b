"""The writes of `muster release`, in an order in which nothing undoes them."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Iterable
from functools import partial

from muster.api import names
from muster.api.aside import read_aside
from muster.api.objects import Metadata, Pod
from muster.cli.release import plan
from muster.cli.terminal import counted, say, warn
from muster.kube import asides, pods
from muster.kube.client import ApiError, Body, Client

Write = Callable[[], Awaitable[object]]

_CONCURRENCY = 16
_ATTEMPTS = 6
_SWEEPS = 10
# An API server goes on calling a webhook for a moment after its configuration is deleted.
_QUIET_SECONDS = 2.0
_OPERATOR_PATIENCE = 60.0


async def carry_out(client: Client, found: plan.Plan) -> str | None:
    """Return what is left undone, if anything."""
    for path in found.configurations:
        await _send(partial(client.delete, path))
    say("The webhook configurations are gone.")
    if found.operator_runs:
        await _stop_operator(client, found.namespace)
    return await _sweep_until_clean(client)


async def _stop_operator(client: Client, namespace: str) -> None:
    """While it runs, it replaces every placeholder that is deleted."""
    await _send(partial(client.patch, plan.operator_scale(namespace), {"spec": {"replicas": 0}}))
    deadline = time.monotonic() + _OPERATOR_PATIENCE
    while running := await plan.operator_pods(client, namespace):
        if time.monotonic() > deadline:
            # A pod on a dead node never goes, and that must not keep everyone's pods gated.
            warn(f"going on, though {', '.join(running)} has not stopped")
            return
        await asyncio.sleep(0.25)
    say("The operator has stopped.")


async def _sweep_until_clean(client: Client) -> str | None:
    was_clean = False
    refusals: list[ApiError] = []
    for _ in range(_SWEEPS):
        left = await plan.leftovers(client)
        if was_clean and not left:
            return None
        was_clean = not left
        if left:
            refusals = await _sweep(client, left)
        if was_clean or refusals:
            await asyncio.sleep(_QUIET_SECONDS)
    if not (left := await plan.leftovers(client)):
        return None
    cause = refusals[0].message if refusals else "a finalizer holds them, or Muster still runs"
    return f"{counted(len(left), 'object')} could not be released: {cause}"


async def _sweep(client: Client, left: plan.Leftovers) -> list[ApiError]:
    classes = (f"{plan.PRIORITY_CLASSES}/{name}" for name in left.priority_classes)
    stages: list[tuple[str, str, list[Write]]] = [
        ("Lifted the gate from", "pod", [partial(_lift, client, pod) for pod in left.gated]),
        ("Cleared the reason on", "pod", [partial(_clear, client, p) for p in left.mislabelled]),
        (
            "Removed",
            "placeholder",
            [partial(pods.delete_now, client, p) for p in left.placeholders],
        ),
        ("Removed", "PriorityClass", [partial(client.delete, path) for path in classes]),
        ("Called back", "gang", [partial(_call_back, client, group) for group in left.aside]),
    ]
    refusals = []
    for verb, noun, writes in stages:
        refused = await _send_all(writes)
        refusals += refused
        if done := len(writes) - len(refused):
            say(f"{verb} {counted(done, noun)}.")
    return refusals


async def _lift(client: Client, pod: Pod) -> None:
    # First, since after the lift a nomination may be kube-scheduler's own.
    await _clear(client, pod, nomination=True)
    await pods.lift_gate(client, pod.metadata, {})


async def _call_back(client: Client, group: Metadata) -> None:
    await asides.mark(client, group, None)
    for creator in read_aside(group).creators:
        if creator.kind in asides.CREATORS:
            await _send(partial(asides.wake, client, group.namespace, creator))


async def _clear(client: Client, pod: Pod, *, nomination: bool = False) -> None:
    status: Body = {}
    if nomination and pod.status.nominated_node_name:
        status["nominatedNodeName"] = None
    if condition := plan.our_condition(pod):
        status["conditions"] = [
            {"type": kind, "$patch": "delete"}
            for kind in (names.ADMITTED_CONDITION, names.IN_LINE_CONDITION)
        ]
        if pod.status.message == condition.message:
            status["message"] = None
    if status:
        await pods.patch_status(client, pod.metadata, status)


async def _send_all(writes: Iterable[Write]) -> list[ApiError]:
    """One object that is refused does not hold up the rest."""
    waiting = iter(writes)
    refusals: list[ApiError] = []

    async def work() -> None:
        for write in waiting:
            try:
                await _send(write)
            except ApiError as error:
                if error.status == 0:  # the cluster is away, so the rest would fail too
                    raise
                refusals.append(error)

    await asyncio.gather(*(work() for _ in range(_CONCURRENCY)))
    return refusals


async def _send(write: Write) -> None:
    for attempt in range(1, _ATTEMPTS + 1):
        try:
            await write()
        except ApiError as error:
            if pods.is_gone(error):
                return
            if attempt == _ATTEMPTS or not (error.transient or error.status == 409):
                raise
            await asyncio.sleep(max(0.05 * 2**attempt, error.retry_after))
        else:
            return
