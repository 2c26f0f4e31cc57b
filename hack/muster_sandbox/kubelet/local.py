"""Muster's own pods, which run for real as local processes."""

import asyncio
import contextlib
import os
import sysconfig
import time
from asyncio.subprocess import Process
from pathlib import Path

import msgspec

from muster.kube.client import api_path
from muster_sandbox import names
from muster_sandbox.credentials import Credentials, write_private
from muster_sandbox.directory import Directory
from muster_sandbox.kubelet import probes
from muster_sandbox.kubelet.environment import UnsupportedError, expand, variables
from muster_sandbox.kubelet.pod import TERMINATED, BoundPod, Outcome
from muster_sandbox.kubelet.views import Pod
from muster_sandbox.kubelet.writes import Writer
from muster_sandbox.previous import Previous
from muster_sandbox.processes import ProcessGroup

_COMMANDS = ("muster", "muster-operator", "muster-webhook")
_INHERITED = ("PATH", "PYTHONPATH", "PYTHONUSERBASE", "LD_LIBRARY_PATH")
_TOKEN_LIFE = 3600
_TOKEN_REFRESH = 600
_MAX_BACKOFF = 10.0


def is_local(pod: Pod) -> bool:
    command = pod.spec.containers[0].command
    return (
        pod.metadata.namespace == names.SYSTEM_NAMESPACE
        and pod.spec.node_name == names.SYSTEM_NODE
        and bool(command)
        and command[0] in _COMMANDS
    )


class LocalRuntime:
    def __init__(
        self,
        directory: Directory,
        credentials: Credentials,
        group: ProcessGroup,
        writer: Writer,
        previous: Previous | None,
    ) -> None:
        self._directory = directory
        self._credentials = credentials
        self._group = group
        self._writer = writer
        self._previous = previous

    async def run(self, pod: BoundPod) -> Outcome:
        metadata = pod.latest.metadata
        home = self._directory.state / "pods" / metadata.uid
        home.mkdir(parents=True)
        token = home / "token"
        kubeconfig = self._credentials.pod_kubeconfig(home / "config", token, metadata.namespace)
        await self._issue_token(pod.latest, token)
        refresher = asyncio.create_task(self._refresh_token(pod.latest, token))
        try:
            return Outcome(await self._keep_running(pod, home, kubeconfig))
        except (UnsupportedError, OSError) as error:
            return Outcome(None, "StartError", str(error))
        finally:
            refresher.cancel()

    async def _keep_running(self, pod: BoundPod, home: Path, kubeconfig: Path) -> int:
        name = pod.latest.metadata.name
        container = pod.latest.spec.containers[0]
        declared = variables(pod.latest, container, pod.ip)
        program, *arguments = (*container.command, *container.args)
        command = [_script(program), *(expand(argument, declared) for argument in arguments)]
        environment = {
            **{key: os.environ[key] for key in _INHERITED if key in os.environ},
            **(self._previous.environment(container.image) if self._previous else {}),
            "HOSTNAME": name,
            "TMPDIR": str(home),
            "PYTHONUNBUFFERED": "1",
            **declared,
            "KUBECONFIG": str(kubeconfig),
        }
        pid = self._directory.pod_pid(pod.latest.metadata.uid)
        code, backoff = TERMINATED, 0.5
        while not pod.deleting:
            started = time.monotonic()
            async with self._group.run(command, self._directory.log(name), environment) as process:
                write_private(pid, str(process.pid))
                try:
                    await pod.report_running(ready=False)
                    code = await _supervise(pod, process)
                finally:
                    pid.unlink(missing_ok=True)
            if not pod.restarts_after(code):
                break
            await pod.report_restart(code)
            crashing = time.monotonic() - started < _MAX_BACKOFF
            backoff = min(backoff * 2, _MAX_BACKOFF) if crashing else 1.0
            await pod.until(lambda: pod.deleting, backoff)
        return code

    async def _refresh_token(self, pod: Pod, path: Path) -> None:
        while True:
            await asyncio.sleep(_TOKEN_REFRESH)
            await self._issue_token(pod, path)

    async def _issue_token(self, pod: Pod, path: Path) -> None:
        metadata, account = pod.metadata, pod.spec.service_account_name
        owner = {"apiVersion": "v1", "kind": "Pod", "name": metadata.name, "uid": metadata.uid}
        request = {"spec": {"expirationSeconds": _TOKEN_LIFE, "boundObjectRef": owner}}
        url = api_path("v1", "serviceaccounts", metadata.namespace, account, "token")
        if answer := await self._writer.send("POST", url, request):
            write_private(path, msgspec.json.decode(answer)["status"]["token"])


def _script(name: str) -> str:
    """Find a console script that was installed together with the sandbox."""
    schemes = (sysconfig.get_default_scheme(), sysconfig.get_preferred_scheme("user"))
    paths = [Path(sysconfig.get_path("scripts", scheme)) / name for scheme in schemes]
    return str(next((path for path in paths if path.exists()), paths[0]))


async def _supervise(pod: BoundPod, process: Process) -> int:
    """Wait until the process exits, fails its probes or is deleted. Return its exit code."""
    endings = [
        asyncio.create_task(process.wait()),
        asyncio.create_task(probes.until_unhealthy(pod)),
        asyncio.create_task(pod.until(lambda: pod.deleting)),
    ]
    try:
        await asyncio.wait(endings, return_when=asyncio.FIRST_COMPLETED)
    finally:
        for ending in endings:
            ending.cancel()
    with contextlib.suppress(ProcessLookupError):
        await _terminate(pod, process)
    code = await process.wait()
    return code if code >= 0 else 128 - code


async def _terminate(pod: BoundPod, process: Process) -> None:
    metadata, spec = pod.latest.metadata, pod.latest.spec
    grace = spec.termination_grace_period_seconds
    if pod.deleting:
        grace = metadata.deletion_grace_period_seconds
    if grace and process.returncode is None:
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(grace):
                await asyncio.sleep(spec.containers[0].lifecycle.pre_stop.sleep.seconds)
                process.terminate()
                await process.wait()
    process.kill()
