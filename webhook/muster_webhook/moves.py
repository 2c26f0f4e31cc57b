"""Where waiting work may be moved to, and which pods may be moved."""

import asyncio

import msgspec

from muster.api import names
from muster.api.quantity import QuantityError
from muster.api.selectors import flatten, matches
from muster.kube.client import ApiError
from muster_webhook import fields
from muster_webhook.ancestry import levels
from muster_webhook.pod import Pod
from muster_webhook.review import quoted
from muster_webhook.stored import PATIENCE, Stored

LABEL_FIELD = fields.label_field(names.QUEUE_LABEL)


async def bad_destination(
    field: str, queue: str | None, namespace: str, stored: Stored
) -> list[str]:
    """Work that names no queue goes where it would have gone without one."""
    if not queue:
        return []
    if faults := list(fields.bad_name(field, queue, "Queue")):
        return faults
    try:
        async with asyncio.timeout(PATIENCE):
            path = [level async for level in levels(queue, stored)]
            found = await stored.namespace(namespace)
    except (ApiError, TimeoutError, msgspec.DecodeError, QuantityError) as error:
        return [f"{field}: cannot read Queue {quoted(queue)} ({error!r}); try again"]
    if path[0].used is None and queue != namespace:
        return [f"{field}: queue {queue} does not exist; name one that `muster queues` lists"]
    if path[0].parent_only:
        return [f"{field}: queue {queue} is parentOnly; name one of the queues below it"]
    labels = found.metadata.labels if found else {}
    for level in path:
        if level.namespaces and not matches(flatten(level.namespaces), labels):
            above = "" if level.name == queue else f" (above queue {queue})"
            return [
                f"{field}: the namespaceSelector of queue {level.name}{above} does not select "
                f"namespace {namespace}; name another queue, or ask its administrator"
            ]
    return []


async def bad_pod_move(old: Pod, new: Pod, namespace: str, stored: Stored) -> list[str]:
    labels, queue = old.metadata.labels, new.metadata.labels.get(names.QUEUE_LABEL)
    if queue == labels.get(names.QUEUE_LABEL):
        return []
    if names.GATE not in old.gates:
        before = labels.get(names.QUEUE_LABEL)
        mend = "leave it unset" if before is None else f"keep it at {quoted(before)}"
        return [
            f"{LABEL_FIELD}: cannot be changed once the pod is admitted; {mend}, or "
            "create a new pod in the other queue"
        ]
    if gang := labels.get(names.POD_GROUP_LABEL):
        owner = old.metadata.controller
        whole = f"job/{owner.name}" if owner and owner.kind == "Job" else f"podgroup/{gang}"
        return [f"{LABEL_FIELD}: cannot be changed on one pod of a gang; move {whole} instead"]
    if held := labels.get(names.RESERVATION_LABEL):
        return [
            f"{LABEL_FIELD}: cannot be changed, since the pod is charged to the queue of "
            f"Reservation {held}; create a new pod without {names.RESERVATION_LABEL}"
        ]
    return await bad_destination(LABEL_FIELD, queue, namespace, stored)
