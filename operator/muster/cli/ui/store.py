"""The objects behind the page, and one digest of them that all open pages share."""

import asyncio
import time
from dataclasses import replace

from muster.api.objects import Node
from muster.cli.snapshot import Snapshot
from muster.cli.ui.digest import Digest

_LEAST_REST = 0.25


class Store:
    def __init__(self, server: str, snapshot: Snapshot) -> None:
        self.server = server
        self.snapshot = snapshot
        self.nodes: dict[str, Node] = {}
        self.changed = True
        self.problem = ""  # why the objects may be out of date
        self._digest: Digest | None = None
        self._rested_at = 0.0
        self._digesting = asyncio.Lock()

    async def digest(self) -> Digest:
        """The same object until the cluster has changed. No work is done unless a page asks."""
        if self._digest and self._digesting.locked():
            return self._digest
        async with self._digesting:
            began = time.monotonic()
            if self._digest is None or (self.changed and began >= self._rested_at):
                self.changed = False
                self._digest = await asyncio.to_thread(Digest, self._copy(), dict(self.nodes))
                ended = time.monotonic()
                # A large, busy cluster still leaves half of the time to the watches.
                self._rested_at = ended + max(_LEAST_REST, ended - began)
            return self._digest

    def _copy(self) -> Snapshot:
        """The watches go on changing the tables while the thread reads."""
        snapshot = self.snapshot
        return replace(
            snapshot,
            pods=dict(snapshot.pods),
            jobs=dict(snapshot.jobs),
            namespaces=dict(snapshot.namespaces),
            flavors=dict(snapshot.flavors),
            queues=dict(snapshot.queues),
            pod_groups=dict(snapshot.pod_groups),
            reservations=dict(snapshot.reservations),
        )
