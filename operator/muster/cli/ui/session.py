"""One run of `muster ui`: take the port, list the cluster, serve until told to stop."""

import asyncio
import contextlib
import os
import signal
import socket
from urllib.parse import urlencode

from muster.api.logs import configure_logging
from muster.cli.terminal import fail, say
from muster.cli.ui.follow import Follower
from muster.cli.ui.server import serving
from muster.kube.client import Client

_HOST = "127.0.0.1"


async def run(client: Client, port: int, namespace: str, *, filtered: bool) -> None:
    configure_logging("error", "text")  # the page reports an outage; every retry would warn
    try:
        listener = socket.create_server((_HOST, port))
    except OSError as error:
        cause = os.strerror(error.errno or 0)
        fail(f"cannot listen on {_HOST}:{port}: {cause}; choose another with --port")
    with listener, contextlib.suppress(asyncio.CancelledError):
        follower = Follower(client, namespace)
        await follower.prepare()
        following = asyncio.create_task(follower.run())
        _cancel_on_signals()
        try:
            await follower.listed()
            async with serving(follower.store, listener):
                query = f"?{urlencode({'namespace': namespace})}" if filtered else ""
                say(f"Open http://{_HOST}:{listener.getsockname()[1]}/{query} (Ctrl-C stops it)")
                await following
        finally:
            following.cancel()


def _cancel_on_signals() -> None:
    """asyncio itself does this for Ctrl-C, which is all that Windows has."""
    if task := asyncio.current_task():
        with contextlib.suppress(NotImplementedError):
            asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, task.cancel)
