"""The command behind `hack/real-nodes`."""

import argparse
import asyncio
import contextlib
import hashlib
import os
import shlex
import signal
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from muster_real_nodes import cgroups, host, images
from muster_real_nodes.cluster import READY
from muster_real_nodes.node import NODES
from muster_sandbox import binaries
from muster_sandbox.directory import Directory
from muster_sandbox.errors import SandboxError


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="hack/real-nodes",
        description="Build the image, and run PyTorch, Spark and faults on real kubelets.",
        epilog="Other arguments go to pytest, such as -k spark.",
        allow_abbrev=False,
    )
    add = parser.add_argument
    add("--dir", type=Path, default=Path(".sandbox"), help="for its files and logs (.sandbox)")
    add("--keep", action="store_true", help="leave the cluster up afterwards, until Ctrl-C")
    add("--no-scenarios", action="store_true", help="only start the cluster; implies --keep")
    flags, for_pytest = parser.parse_known_args()
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.default_int_handler)
    directory, status = Directory(flags.dir), 130
    try:
        host.check(directory.root)
        with directory.claim(), _cluster(directory) as process:
            status = 0 if flags.no_scenarios else _run_scenarios(directory, for_pytest)
            if flags.keep or flags.no_scenarios:
                _announce(directory)
                process.wait()
                raise SandboxError(f"the cluster ended by itself. See {directory.logs}.")
    except SandboxError as error:
        sys.exit(f"real-nodes: {error}")
    except KeyboardInterrupt:
        pass
    sys.exit(status)


@contextlib.contextmanager
def _cluster(directory: Directory) -> Iterator[subprocess.Popen[str]]:
    host.install(directory)
    version = os.environ.get("MUSTER_KUBERNETES_VERSION") or binaries.DEFAULT_VERSION
    programs = asyncio.run(binaries.fetch(version))
    coredns = asyncio.run(binaries.cached("coredns", ["coredns"])) / "coredns"
    images.Builder(directory).build_all()

    name = f"muster-{hashlib.sha256(bytes(directory.root)).hexdigest()[:8]}"
    command = [
        # However this process ends, unshare dies, and takes the namespaces' first process along.
        *("setpriv", "--pdeathsig=KILL", "unshare", *host.NAMESPACES),
        *("--kill-child", "--mount-proc", Path(__file__).with_name("isolate.sh"), directory.root),
        *(
            sys.executable,
            "-m",
            "muster_real_nodes.cluster",
            directory.root,
            name,
            programs,
            coredns,
        ),
    ]
    with (
        cgroups.made(name, NODES),
        subprocess.Popen(
            [str(word) for word in command],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            text=True,
            start_new_session=True,
        ) as process,
    ):
        try:
            _write_tools(directory, programs, process.pid)
            for line in process.stdout or ():
                if line.strip() == READY:
                    break
                print(line, end="", flush=True)
            else:
                raise SandboxError(f"the cluster did not start. See {directory.logs}.")
            yield process
        finally:
            process.kill()


def _write_tools(directory: Directory, programs: Path, unshare: int) -> None:
    """`enter` runs a command where the cluster can be reached, and the others use it."""
    process = f"/proc/{unshare}/ns"
    enter = shlex.quote(str(directory.bin / "enter"))
    inside = "/run/muster-real-nodes"  # made by isolate.sh
    scripts = {
        "enter": (
            f'[ ! -e {inside} ] || exec "$@"\n'
            f"exec nsenter --net={process}/net --mount={process}/mnt "
            f'--pid={process}/pid_for_children --wd="$PWD" "$@"'
        ),
        "kubectl": f'exec {enter} {shlex.quote(str(programs / "kubectl"))} "$@"',
        "helm": f'exec {enter} {shlex.quote(str(programs / "helm"))} "$@"',
    }
    for name, script in scripts.items():
        (directory.bin / name).write_text(f"#!/bin/sh\n{script}\n")
        (directory.bin / name).chmod(0o755)


def _run_scenarios(directory: Directory, arguments: list[str]) -> int:
    scenarios = images.PROJECT / "tests" / "real_nodes"
    command = [str(directory.bin / "enter"), sys.executable, "-m", "pytest", str(scenarios)]
    command += ["-p", "no:cacheprovider", "-p", "no:hypothesispytest"]  # the tree is read-only
    command += [f"--real-nodes={directory.root}", "--verbose", *arguments]
    return subprocess.run(command, env=os.environ | {"TMPDIR": str(directory.state)}).returncode


def _announce(directory: Directory) -> None:
    kubeconfig, tools = shlex.quote(str(directory.kubeconfig)), shlex.quote(str(directory.bin))
    print(
        "ready. Ctrl-C removes the cluster. In another shell, as root:\n"
        f'  export KUBECONFIG={kubeconfig} PATH={tools}:"$PATH"',
        flush=True,
    )
