"""`muster queues --watch`: watches keep the snapshot true, and each change is drawn."""

import asyncio
import time
from collections.abc import AsyncIterator
from typing import Any

from rich.live import Live
from rich.text import Text

from muster.api import kinds, objects
from muster.cli.layout import console
from muster.cli.options import Format
from muster.cli.queues.view import draw, print_queues, selected
from muster.cli.snapshot import Snapshot
from muster.cli.usage import QueueUsage
from muster.kube.client import Client
from muster.kube.watch import Watch

_SHORTEST_REST = 0.25


async def follow(client: Client, snapshot: Snapshot, namespace: str, output: Format) -> None:
    changed = asyncio.Event()
    watches = _watches(client, snapshot, changed)
    tasks = [asyncio.create_task(watch.run()) for watch in watches]
    try:
        for watch in watches:
            await watch.listed.wait()
        await _show(_changes(snapshot, namespace, changed), output)
    finally:
        for task in tasks:
            task.cancel()


async def _show(changes: AsyncIterator[list[QueueUsage]], output: Format) -> None:
    out, is_table = console(), output in (Format.TEXT, Format.WIDE)
    if out.is_terminal and is_table:
        with Live(console=out, auto_refresh=False) as live:
            async for rows in changes:
                lines = draw(rows, output is Format.WIDE)
                live.update(Text("\n", no_wrap=True, overflow="ellipsis").join(lines), refresh=True)
    else:
        async for rows in changes:
            print_queues(rows, output)
            if is_table:
                print(flush=True)


async def _changes(
    snapshot: Snapshot, namespace: str, changed: asyncio.Event
) -> AsyncIterator[list[QueueUsage]]:
    shown = None
    while True:
        changed.clear()
        started = time.monotonic()
        if (rows := selected(snapshot, namespace)) != shown:
            shown = rows
            yield rows
        # On a large cluster, leave most of the time to the watches.
        await asyncio.sleep(max(_SHORTEST_REST, 3 * (time.monotonic() - started)))
        await changed.wait()


def _watches(client: Client, snapshot: Snapshot, changed: asyncio.Event) -> list[Watch[Any]]:
    def watch(kind: kinds.Kind, table: dict[str, Any]) -> Watch[Any]:
        def store(item: objects.Object) -> None:
            old, table[item.metadata.key] = table.get(item.metadata.key), item
            if kind is not kinds.NODE or _counted(old) != _counted(item):
                changed.set()

        def drop(key: str) -> None:
            del table[key]
            changed.set()

        table.clear()  # a watch reports the deletion only of what it has listed itself
        optional = kind in (kinds.FLAVOR, *kinds.DEVICES)
        return Watch(client, snapshot.path_of(kind), kind.view, store, drop, optional=optional)

    return [
        watch(kind, table)
        for kind, table in (snapshot.tables | snapshot.fleet).items()
        if kind.plural not in snapshot.denied
    ]


def _counted(node: objects.Object | None) -> object:
    """Nodes report in all the time, mostly with nothing that changes a figure."""
    return isinstance(node, objects.Node) and (node.metadata.labels, node.status.allocatable)
