"""The options of `muster why`."""

import time
from typing import Annotated

import typer

from muster.cli.connection import Context, Kubeconfig, with_client
from muster.cli.options import Format, Namespace, Output, chosen_namespace
from muster.cli.targets import ALL_KINDS, completer, parse_target

_WAITS, _NEEDS_A_CHANGE = 3, 4


def why(
    target: Annotated[
        str,
        typer.Argument(
            metavar="KIND/NAME",
            autocompletion=completer(ALL_KINDS),
            help="A pod, job, podgroup or reservation. A bare name is a pod's.",
        ),
    ],
    second: Annotated[str | None, typer.Argument(metavar="NAME", hidden=True)] = None,
    exit_code: Annotated[
        bool,
        typer.Option("--exit-code", help="Exit with 3 if it waits, and 4 if waiting cannot help."),
    ] = False,
    namespace: Namespace = None,
    output: Output = Format.TEXT,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
) -> None:
    """Say why something is not running, when it should start, and what you could change."""
    kind, name = parse_target(target, second)
    from muster.cli.layout import show, show_document
    from muster.cli.why.inquiry import inquire
    from muster.cli.why.view import draw

    answer = with_client(
        kubeconfig,
        context,
        lambda client: inquire(
            client, kind, chosen_namespace(namespace, kubeconfig, context), name
        ),
    )
    if output in (Format.JSON, Format.YAML):
        show_document(answer, output)
    else:
        show(draw(answer, time.time(), output is Format.WIDE))
    if exit_code and answer.waiting:
        raise typer.Exit(_NEEDS_A_CHANGE if answer.needs_a_change else _WAITS)
