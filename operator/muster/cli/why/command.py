"""The options of `muster why`."""

import contextlib
import io
import re
import time
from typing import Annotated

import typer

from muster.cli.connection import Context, Kubeconfig, with_client
from muster.cli.options import Format, Namespace, Output, chosen_namespace

_SPELLINGS = {
    "pod": ("po",),
    "job": ("job.batch", "jobs.batch"),
    "podgroup": ("mpg", "podgroup.muster.dev", "podgroups.muster.dev"),
    "reservation": ("mrsv", "reservation.muster.dev", "reservations.muster.dev"),
}
_KINDS = {word: kind for kind, more in _SPELLINGS.items() for word in (kind, f"{kind}s", *more)}
_NAME = re.compile(r"[a-z0-9]([-.a-z0-9]{0,251}[a-z0-9])?")
_WAITS, _NEEDS_A_CHANGE = 3, 4


def parse_target(target: str, second: str | None) -> tuple[str, str]:
    """Take `KIND/NAME`, `KIND NAME`, or a pod's bare name."""
    word, slash, name = (f"{target}/{second}" if second else target).partition("/")
    if not slash:
        word, name = "pod", target
    if word.lower() not in _KINDS:
        raise typer.BadParameter(f"{word!a} is not one of the kinds {', '.join(_SPELLINGS)}")
    if not _NAME.fullmatch(name):
        raise typer.BadParameter(
            f"{name!a} is not an object's name: use lower-case letters, digits, '-' and '.'"
        )
    return _KINDS[word.lower()], name


def _complete(ctx: typer.Context, incomplete: str) -> list[str]:
    word, slash, _ = incomplete.partition("/")
    if not slash or word not in _KINDS:
        return [f"{kind}/" for kind in _SPELLINGS]
    from muster.cli.why.inquiry import names_of

    namespace, kubeconfig, context = map(ctx.params.get, ("namespace", "kubeconfig", "context"))
    # An error here would land in the middle of the line that is being typed.
    with contextlib.suppress(typer.Exit), contextlib.redirect_stderr(io.StringIO()):
        found = with_client(
            kubeconfig,
            context,
            lambda c: names_of(c, _KINDS[word], chosen_namespace(namespace, kubeconfig, context)),
        )
        return [f"{word}/{name}" for name in found]
    return []


def why(
    target: Annotated[
        str,
        typer.Argument(
            metavar="KIND/NAME",
            autocompletion=_complete,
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
