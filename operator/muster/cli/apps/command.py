"""The options of `muster apps`."""

import time
from typing import Annotated

import typer

from muster.cli.connection import Context, Kubeconfig, with_client
from muster.cli.options import AllNamespaces, Format, Namespace, Output, chosen_namespace
from muster.cli.terminal import warn


def apps(
    queue: Annotated[
        str | None, typer.Option(metavar="NAME", help="Only those in this queue.")
    ] = None,
    namespace: Namespace = None,
    all_namespaces: AllNamespaces = False,
    output: Output = Format.TEXT,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
) -> None:
    """List applications with their queue, user, state, requests, position and start."""
    from muster.cli.apps.summary import applications
    from muster.cli.apps.view import draw
    from muster.cli.layout import show, show_document
    from muster.cli.snapshot import take_snapshot

    snapshot = with_client(
        kubeconfig,
        context,
        lambda client: take_snapshot(
            client, chosen_namespace(namespace, kubeconfig, context), everywhere=all_namespaces
        ),
    )
    only, now = snapshot.only_namespace, time.time()
    if all_namespaces and only:
        warn(f"you may not list pods in all namespaces, so this is namespace {only} alone")
    found = [one for one in applications(snapshot, now) if queue in (None, one.queue)]
    if output in (Format.JSON, Format.YAML):
        show_document({"items": found}, output)
    elif found:
        show(draw(found, now, namespaces=all_namespaces, wide=output is Format.WIDE))
    else:
        warn(f"no applications found in {f'namespace {only}' if only else 'any managed namespace'}")
