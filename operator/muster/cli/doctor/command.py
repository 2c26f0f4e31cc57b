"""The options of `muster doctor`."""

import time
from typing import TYPE_CHECKING, Annotated

import typer

from muster.cli.connection import Context, Kubeconfig, with_client
from muster.cli.options import Format, Namespace, Output, chosen_namespace

if TYPE_CHECKING:
    from muster.kube.client import Client

_FOUND_A_FAULT = 3


def doctor(
    strict: Annotated[bool, typer.Option("--strict", help="Exit with 3 on a warning too.")] = False,
    namespace: Namespace = None,
    output: Output = Format.TEXT,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
) -> None:
    """Check that Muster works, and find what will get in its way.

    It changes nothing, and exits with 3 if a check fails.
    """
    from muster.cli.doctor.finding import Finding
    from muster.cli.doctor.gangs import gangs_in_part
    from muster.cli.doctor.health import check_crds, check_health
    from muster.cli.doctor.obstacles import check_obstacles
    from muster.cli.doctor.stops import check_stops
    from muster.cli.doctor.view import draw
    from muster.cli.installation import require_muster
    from muster.cli.layout import show, show_document
    from muster.cli.snapshot import read_fleet, take_snapshot

    async def examine(client: "Client") -> list[Finding]:
        await require_muster(client)
        crds = await check_crds(client)
        if crds.result == "failed":  # the other checks would list what is not there
            return [crds]
        own = chosen_namespace(namespace, kubeconfig, context)
        snapshot = await take_snapshot(client, own)
        gangs = gangs_in_part(snapshot, time.time())
        await read_fleet(client, snapshot)
        health = await check_health(client, snapshot, own, time.time())
        obstacles = await check_obstacles(client, snapshot)
        return [crds, *health, gangs, *obstacles, *check_stops(snapshot)]

    findings = with_client(kubeconfig, context, examine)
    if output in (Format.JSON, Format.YAML):
        show_document({"items": findings}, output)
    else:
        show(draw(findings))
    if any(one.result == "failed" or (strict and one.result == "warning") for one in findings):
        raise typer.Exit(_FOUND_A_FAULT)
