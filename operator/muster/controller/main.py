"""The `muster-operator` command."""

import argparse
import asyncio

from muster.controller.probes import serve_probes


async def _run(host: str, port: int) -> None:
    async with serve_probes(host, port, {"/healthz": lambda: None, "/readyz": lambda: None}):
        await asyncio.Event().wait()


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("--host", default="127.0.0.1")
    parser.add_argument("--port", type=int, default=8080)
    options, _ = parser.parse_known_args()
    asyncio.run(_run(options.host, options.port))
