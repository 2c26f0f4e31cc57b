"""Installs the chart with Helm, and waits until Muster can take a pod."""

import asyncio
from collections.abc import Callable, Sequence
from pathlib import Path

import yaml

from muster.api.names import MANAGED_LABEL
from muster.kube.client import ApiError, Client, api_path
from muster_sandbox import names
from muster_sandbox.directory import Directory
from muster_sandbox.errors import SandboxError
from muster_sandbox.previous import IMAGE_TAG, Previous
from muster_sandbox.processes import ProcessGroup

_PATIENCE = 120


def chart_path() -> Path:
    package = Path(__file__).resolve().parent
    packaged = package / "chart"
    return packaged if packaged.is_dir() else package.parents[1] / "charts" / "muster"


async def install(
    directory: Directory, group: ProcessGroup, settings: Sequence[str], previous: Previous | None
) -> None:
    chart = previous.chart if previous else chart_path()
    overrides = {
        # Every replica is a process on this machine. `--set` wins over these.
        "operator": {"replicas": 1},
        "webhook": {"replicas": 1, "drainSeconds": 2},
        "nodeSelector": {names.SYSTEM_KEY: "true"},
        "tolerations": [{"key": names.SYSTEM_KEY, "operator": "Exists"}],
    }
    if previous:
        overrides["image"] = {"tag": IMAGE_TAG}
    values = directory.state / "values.yaml"
    values.write_text(yaml.safe_dump(overrides))
    command = [
        *(str(directory.bin / "helm"), "install", names.RELEASE, str(chart)),
        *(f"--namespace={names.SYSTEM_NAMESPACE}", "--create-namespace", f"--values={values}"),
        *(f"--set={setting}" for setting in settings),
    ]
    environment = {"KUBECONFIG": str(directory.kubeconfig), "HOME": str(directory.state)}
    async with group.run(command, directory.log("helm"), environment) as helm:
        if await helm.wait():
            raise SandboxError(f"helm install failed. {directory.log_tail('helm')}")


async def manage_default_namespace(client: Client) -> None:
    labels = {MANAGED_LABEL: "true"}
    await client.patch("/api/v1/namespaces/default", {"metadata": {"labels": labels}})


async def wait_until_serving(
    client: Client, directory: Directory, check: Callable[[], None] = lambda: None
) -> None:
    """`check` raises once waiting is hopeless."""
    obstacle = ""
    try:
        async with asyncio.timeout(_PATIENCE):
            while obstacle := await _obstacle(client):
                check()
                await asyncio.sleep(0.2)
    except TimeoutError:
        raise SandboxError(
            f"Muster was not ready after {_PATIENCE} s: {obstacle}. See {directory.logs}."
        ) from None


async def _obstacle(client: Client) -> str:
    deployments = await client.get(api_path("apps/v1", "deployments", names.SYSTEM_NAMESPACE))
    ready = {}
    for deployment in deployments["items"]:
        name, wanted = deployment["metadata"]["name"], deployment["spec"]["replicas"]
        ready[name] = deployment["status"].get("readyReplicas", 0)
        if ready[name] < wanted:
            return f"{name} has {ready[name]} of {wanted} pods ready"
    if ready.get("muster-webhook"):
        # Only a real call shows that the API server has picked up the webhook's CA.
        container = {"name": "main", "image": "busybox"}
        pod = {"metadata": {"name": "sandbox-check"}, "spec": {"containers": [container]}}
        try:
            await client.create(api_path("v1", "pods", "default"), pod, {"dryRun": "All"})
        except ApiError as error:
            return f"a trial pod was refused: {error.message}"
    return ""
