"""The `muster-operator` command."""

import asyncio
import logging
import os
import signal
import socket
import sys
from collections.abc import Awaitable, Sequence

import uvloop

from muster.api.logs import configure_logging
from muster.controller.leader import Leader
from muster.controller.options import Options, parse_options
from muster.controller.probes import serve_probes
from muster.kube.client import Client
from muster.kube.credentials import Credentials, CredentialsError
from muster.kube.lease import Lease

log = logging.getLogger(__name__)


def main(argv: Sequence[str] | None = None) -> None:
    options = parse_options(argv)
    configure_logging(options.log_level, options.log_format)
    if options.log_level != "debug":
        logging.getLogger("kopf").setLevel(logging.WARNING)
    try:
        sys.exit(uvloop.run(_operate(options)))
    except (CredentialsError, OSError) as error:
        sys.exit(f"muster-operator: {error}")


async def _operate(options: Options) -> str | None:
    """Return why it had to stop, or None if it was asked to."""
    stop = asyncio.Event()
    for signum in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(signum, stop.set)
    lease = Lease(options.namespace, "muster-operator", os.getenv("POD_NAME", socket.gethostname()))

    async with Client(Credentials(), "muster-operator") as client:
        leader = Leader(client, lease, options)

        def unready() -> str | None:
            if lease.held:
                return leader.problem() if leader.admitting else "listing the cluster"
            return None if lease.holder else "looking for the Lease"

        checks = {"/healthz": leader.problem, "/readyz": unready}
        async with serve_probes(options.host, options.port, checks), lease.campaign():
            await _first(lease.wait_until(held=True), stop.wait())
            if stop.is_set():
                return None
            log.info("holding the Lease")
            watchdog = asyncio.create_task(lease.wait_until(held=False))
            watchdog.add_done_callback(lambda _: stop.set())
            await leader.run(stop)
            watchdog.cancel()
            return None if lease.held else "muster-operator: lost the Lease"


async def _first(*awaitables: Awaitable[object]) -> None:
    tasks = [asyncio.ensure_future(awaitable) for awaitable in awaitables]
    await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    for task in tasks:
        task.cancel()
