"""The `muster-sandbox` command."""

import asyncio
import sys
from pathlib import Path
from typing import Annotated

import typer

from muster_sandbox import cluster
from muster_sandbox.binaries import DEFAULT_VERSION
from muster_sandbox.components import Name
from muster_sandbox.directory import Directory
from muster_sandbox.errors import SandboxError
from muster_sandbox.feature_gates import parse_gates
from muster_sandbox.plane import until_signalled
from muster_sandbox.previous import Previous
from muster_sandbox.supervisor import Switch

app = typer.Typer(
    help="A real Kubernetes control plane with Muster installed. Needs neither Docker nor root.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)

DEFAULT_DIR = Path(".sandbox")
Dir = Annotated[Path, typer.Option("--dir", help="Where the kubeconfig, tools and logs go.")]


@app.command()
def up(
    path: Dir = DEFAULT_DIR,
    nodes: Annotated[int, typer.Option(min=0, help="Worker nodes of 8 CPUs and 32Gi.")] = 4,
    settings: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="KEY=VALUE", help="A chart value. May be repeated."),
    ] = None,
    kubernetes_version: Annotated[
        str, typer.Option(envvar="MUSTER_KUBERNETES_VERSION", help="A release on conda-forge.")
    ] = DEFAULT_VERSION,
    scheduler: Annotated[
        bool, typer.Option(help="Whether kube-scheduler stays up once Muster is running.")
    ] = True,
    tree: Annotated[
        Path | None,
        typer.Option("--previous", help="Install the Muster in this source tree, to upgrade from."),
    ] = None,
    feature_gates: Annotated[
        str, typer.Option(metavar="A=true,B=false", help="Feature gates of the control plane.")
    ] = "",
    admission_plugins: Annotated[
        str, typer.Option(metavar="A,B", help="Admission plugins beside the default ones.")
    ] = "",
) -> None:
    """Start a new cluster, and keep it up until Ctrl-C."""
    for setting in settings or ():
        if "=" not in setting:
            raise SandboxError(f"--set needs KEY=VALUE: {setting!r}")
    previous = Previous(tree) if tree else None
    gates = parse_gates(feature_gates)
    options = cluster.Options(
        nodes, kubernetes_version, settings or (), scheduler, previous, gates, admission_plugins
    )
    asyncio.run(until_signalled(cluster.serve(Directory(path), options)))


@app.command()
def stop(
    component: Name,
    path: Dir = DEFAULT_DIR,
    kill: Annotated[bool, typer.Option("--kill", help="Send SIGKILL, not SIGTERM.")] = False,
) -> None:
    """Stop one part of a running control plane, until `start`."""
    _switch(path, component).stop(kill=kill)


@app.command()
def start(component: Name, path: Dir = DEFAULT_DIR) -> None:
    """Start a stopped part, and wait until it is healthy."""
    _switch(path, component).start()


def _switch(path: Path, component: Name) -> Switch:
    directory = Directory(path)
    directory.require_running()
    return Switch(directory, component)


def main() -> None:
    try:
        app(prog_name="muster-sandbox")
    except SandboxError as error:
        sys.exit(f"muster-sandbox: {error}")
