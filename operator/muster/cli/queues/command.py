"""The options of `muster queues`."""

from typing import TYPE_CHECKING, Annotated

import typer

from muster.cli.connection import Context, Kubeconfig, with_client
from muster.cli.options import AllNamespaces, Format, Namespace, Output, chosen_namespace

if TYPE_CHECKING:
    from muster.kube.client import Client


def queues(
    watch: Annotated[bool, typer.Option("--watch", "-w", help="Keep it live.")] = False,
    namespace: Namespace = None,
    all_namespaces: AllNamespaces = False,
    output: Output = Format.TEXT,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
) -> None:
    """Show the queue tree: usage against guarantee and max, and what is borrowed and waiting.

    With -n, only the queues that this namespace uses, and those above them.
    """
    from muster.cli.queues import live, view
    from muster.cli.snapshot import read_fleet, take_snapshot

    async def work(client: "Client") -> None:
        snapshot = await take_snapshot(client, chosen_namespace(namespace, kubeconfig, context))
        await read_fleet(client, snapshot)
        only = "" if all_namespaces else namespace or ""
        view.warn_of_limits(snapshot)
        if watch:
            await live.follow(client, snapshot, only, output)
        else:
            view.print_queues(view.selected(snapshot, only), output)

    with_client(kubeconfig, context, work)
