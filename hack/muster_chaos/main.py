"""The command behind `hack/chaos`."""

import argparse
import asyncio
import contextlib
import signal
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from muster_chaos import campaign
from muster_chaos.api import ChaosError
from muster_sandbox.directory import Directory
from muster_sandbox.errors import SandboxError

_SETTINGS = (
    "operator.replicas=2",
    "webhook.replicas=2",
    # Both must end well within the checker's patience.
    "operator.bindTimeout=8s",
    "operator.replacementTimeout=4s",
)


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="hack/chaos",
        description="Kill the parts of a sandbox under load, and check Muster's promises.",
        formatter_class=argparse.ArgumentDefaultsHelpFormatter,
    )
    add = parser.add_argument
    add("--seed", type=int, default=1, help="picks the applications and the faults")
    add("--faults", type=int, default=100, help="how many to inject")
    add("--dir", type=Path, default=Path(".sandbox"), help="the sandbox's files and logs")
    add("--attach", action="store_true", help="use the sandbox that already runs in --dir")
    flags = parser.parse_args()
    if flags.faults < 1:
        parser.error("--faults must be at least 1")
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    directory = Directory(flags.dir)
    try:
        with contextlib.nullcontext() if flags.attach else _sandbox(directory):
            directory.require_running()
            passed = asyncio.run(campaign.run(directory, flags.seed, flags.faults))
    except (ChaosError, SandboxError) as error:
        sys.exit(f"chaos: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
    sys.exit(0 if passed else f"chaos: failed; the logs are in {directory.logs}")


@contextlib.contextmanager
def _sandbox(directory: Directory) -> Iterator[None]:
    command = [sys.executable, "-m", "muster_sandbox", "up", f"--dir={directory.root}", "--nodes=0"]
    command += [f"--set={setting}" for setting in _SETTINGS]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            if not any(line.startswith("ready") for line in process.stdout or ()):
                raise ChaosError("the sandbox did not start")
            yield
        finally:
            process.terminate()
            process.communicate()
