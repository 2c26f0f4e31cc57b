"""Feeds a snapshot to an engine of our own, which then knows what the operator knows.

Its decisions are dropped: nothing is written to the cluster.
"""

import asyncio
from collections.abc import Iterable, Mapping

from muster.api import kinds, objects, usage
from muster.cli.listing import list_if_served
from muster.cli.membership import Membership
from muster.cli.records import days_in, read_records
from muster.cli.snapshot import Snapshot
from muster.engine.engine import Engine
from muster.kube.client import Client, api_path

# All that the operator reads besides what a snapshot has.
Surroundings = Mapping[kinds.Kind, Mapping[str, objects.Object]]


async def read_surroundings(client: Client, snapshot: Snapshot) -> Surroundings | None:
    """None if anything is hidden from the caller, since half the facts give wrong reasons."""
    if snapshot.only_namespace or snapshot.denied or not snapshot.installation.known:
        return None
    wanted = (*kinds.SURROUNDINGS, *kinds.OWNERS, *kinds.DEVICES)
    tables = await asyncio.gather(
        *(list_if_served(client, api_path(k.api_version, k.plural), k.view) for k in wanted)
    )
    found = {kind: table for kind, table in zip(wanted, tables, strict=True) if table is not None}
    return found if len(found) == len(wanted) else None


async def read_past(client: Client, snapshot: Snapshot, queue: str, now: float) -> bool:
    """False if past use counts for this queue, and the caller may not read it."""
    tree, settings = Membership(snapshot).tree, snapshot.installation.settings
    needed = tree.named(queue).counts_time
    if not any(level.counts_time for level in tree.by_name.values()):
        return True
    if (records := await read_records(client, settings.namespace)) is None:
        return not needed
    first = usage.day_of(now - settings.usage_days * usage.DAY)
    snapshot.past = list(days_in(records, [], first))  # the operator skips the damaged ones too
    return True


def replay(snapshot: Snapshot, surroundings: Surroundings, now: float) -> Engine:
    engine = Engine(snapshot.installation.settings)
    engine.usage.recall(snapshot.past)
    for kind, table in {**surroundings, **snapshot.tables}.items():
        for view in _oldest_first(table.values()):
            engine.tell(kind, view.metadata.key, view)
    for namespace, spec in Membership(snapshot).tree.namespace_specs.items():
        engine.set_namespace_queue(namespace, spec)
    engine.step(now)
    engine.quota_line.review(now, snapshot.asides)
    if engine.quota_line.has_news:
        engine.step(now)
    return engine


def _oldest_first(views: Iterable[objects.Object]) -> list[objects.Object]:
    return sorted(views, key=lambda view: view.metadata.creation_timestamp or "")
