"""The options of `muster ui`."""

from typing import Annotated

import typer

from muster.cli.connection import Context, Kubeconfig, with_client
from muster.cli.options import Namespace, chosen_namespace


def ui(
    port: Annotated[
        int, typer.Option(min=0, max=65535, help="The port on 127.0.0.1; 0 picks a free one.")
    ] = 8642,
    namespace: Namespace = None,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
) -> None:
    """Serve a live, read-only page of queues, waiting work, gangs, Reservations and nodes.

    It shows what your own credentials may list, in all namespaces unless -n names one, and runs
    until it is interrupted.
    """
    from muster.cli.ui.session import run

    with_client(
        kubeconfig,
        context,
        lambda client: run(
            client, port, chosen_namespace(namespace, kubeconfig, context), filtered=bool(namespace)
        ),
    )
