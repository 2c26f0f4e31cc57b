"""Runs `muster-sandbox` for the tests, through its command line as a user would."""

import contextlib
import os
import signal
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from muster_sandbox.binaries import DEFAULT_VERSION
from support.waiting import eventually

COMMAND = (sys.executable, "-m", "muster_sandbox")
# The first start downloads the control plane.
START_TIMEOUT = 600

_VERSION = os.environ.get("MUSTER_KUBERNETES_VERSION") or DEFAULT_VERSION
_MINOR = int(_VERSION.split(".")[1])
HAS_DRA = _MINOR >= 34
# Options of `up`. An older control plane has no resource.k8s.io/v1, and knows no such gate.
WITH_DRA = ("--feature-gates", "DRAExtendedResource=true") if HAS_DRA else ()
WITHOUT_DRA = ("--feature-gates", "DynamicResourceAllocation=false") if HAS_DRA else ()


class Sandbox:
    def __init__(self, directory: Path) -> None:
        self.directory = directory
        self.kubeconfig = directory / "kubeconfig"

    @contextlib.contextmanager
    def running(self, *options: str) -> Iterator[subprocess.Popen[bytes]]:
        output = self.directory.with_name(f"{self.directory.name}.out")
        with output.open("wb") as sink:
            process = subprocess.Popen(
                [*COMMAND, "up", "--dir", str(self.directory), *options],
                stdin=subprocess.DEVNULL,
                stdout=sink,
                stderr=subprocess.STDOUT,
            )

        def is_ready() -> bool:
            if process.poll() is not None:
                raise RuntimeError(f"the sandbox did not start:\n{output.read_text()}")
            return any(line.startswith("ready") for line in output.read_text().splitlines())

        try:
            eventually(is_ready, START_TIMEOUT, what="the sandbox", explain=output.read_text)
            yield process
        finally:
            process.send_signal(signal.SIGTERM)
            try:
                process.wait(30)
            finally:
                process.kill()

    def command(self, *arguments: str, check: bool = True) -> subprocess.CompletedProcess[str]:
        """Run a subcommand on this sandbox: `command("stop", "kube-scheduler")`."""
        return self._run([*COMMAND, *arguments, "--dir", str(self.directory)], None, check)

    def tool(
        self, name: str, *arguments: str, stdin: str | None = None, check: bool = True
    ) -> subprocess.CompletedProcess[str]:
        """Run the sandbox's own kubectl or helm."""
        return self._run([str(self.directory / "bin" / name), *arguments], stdin, check)

    def log_tail(self, prefix: str, lines: int = 60) -> str:
        """The end of the newest log of a component, or of a pod whose name starts so."""
        logs = list((self.directory / "logs").glob(f"{prefix}*.log"))
        if not logs:
            return ""
        newest = max(logs, key=lambda path: path.stat().st_mtime)
        return "\n".join(newest.read_text(errors="replace").splitlines()[-lines:])

    def _run(
        self, command: list[str], stdin: str | None, check: bool
    ) -> subprocess.CompletedProcess[str]:
        environment = os.environ | {
            "KUBECONFIG": str(self.kubeconfig),
            "KUBECACHEDIR": str(self.directory / "state" / "kubectl-cache"),
        }
        result = subprocess.run(
            command,
            input=stdin or "",
            env=environment,
            capture_output=True,
            text=True,
            timeout=300,
            check=False,
        )
        assert not (check and result.returncode), f"{' '.join(command)}:\n{result.stderr}"
        return result
