"""The options of `muster release`."""

import sys
from typing import Annotated

import typer

from muster.cli.connection import Context, Kubeconfig, with_client
from muster.cli.terminal import fail, printable, say


def release(
    extra: Annotated[list[str] | None, typer.Argument(metavar="", hidden=True)] = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Say what would be done, and change nothing.")
    ] = False,
    yes: Annotated[
        bool, typer.Option("--yes", "-y", help="Do not ask first. Only a terminal is ever asked.")
    ] = False,
    system_namespace: Annotated[
        str | None,
        typer.Option(
            metavar="NAME",
            help="Where Muster is installed; else where its webhook is, or muster-system.",
        ),
    ] = None,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
) -> None:
    """Switch Muster off in the whole cluster, and let every waiting pod go.

    Removes the webhook configurations, stops the operator, lifts Muster's gates and removes its
    placeholders. Running pods, Queues, PodGroups and Reservations stay. It is safe to repeat.
    """
    if extra:  # Slurm's users expect it to end a hold
        work = next((word for word in extra if "/" in word), "job/NAME")
        raise typer.BadParameter(
            f"release switches Muster off in the whole cluster, and takes no {extra[0]!a}. "
            f"Nothing was changed. To end a hold, run: muster resume {printable(work)}"
        )
    from muster.cli.release import plan, steps

    found = with_client(kubeconfig, context, lambda client: plan.survey(client, system_namespace))
    if found.is_empty:
        say(f"Nothing of Muster's is active in {found.server}.")
        return
    for line in found.describe():
        say(line)
    if dry_run:
        say("This was a dry run: nothing was changed.")
        return
    if not yes and sys.stdin.isatty():
        typer.confirm("Go on?", abort=True)
    if problem := with_client(kubeconfig, context, lambda client: steps.carry_out(client, found)):
        fail(f"{problem}; run muster release again once that is mended")
    say("Released. No pod waits for Muster.")
