"""The options of `muster import`."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from muster.cli.connection import Context, Kubeconfig, with_client
from muster.cli.inputs import InputError
from muster.cli.options import checked_namespace
from muster.cli.terminal import counted, fail, warn


class System(StrEnum):
    KUEUE = "kueue"
    YUNIKORN = "yunikorn"
    VOLCANO = "volcano"


def import_queues(
    files: Annotated[
        list[Path] | None,
        typer.Option(
            "--filename",
            "-f",
            metavar="FILE",
            help="Manifests, kubectl lists or YuniKorn's queues.yaml; - is standard input. "
            "It may be repeated. Without it, the cluster is read.",
        ),
    ] = None,
    systems: Annotated[
        list[System] | None,
        typer.Option(
            "--from", help="Read only this system; else all that are found. It may be repeated."
        ),
    ] = None,
    strict: Annotated[
        bool,
        typer.Option("--strict", help="Fail, and print no manifests, if a field is not carried."),
    ] = False,
    yunikorn_namespace: Annotated[
        str,
        typer.Option(
            metavar="NAME",
            callback=checked_namespace,
            help="Where the cluster has the ConfigMaps yunikorn-configs and yunikorn-defaults.",
        ),
    ] = "yunikorn",
    kubeconfig: Kubeconfig = None,
    context: Context = None,
) -> None:
    """Turn the queues of Kueue, YuniKorn or Volcano into Muster's.

    Prints Flavors and Queues for `kubectl apply -f`, and changes nothing. Each field that is not
    carried is listed on standard error, with its place and the nearest alternative.
    """
    from muster.cli.importing import live, output, peers
    from muster.cli.importing.fields import Report
    from muster.cli.importing.files import read_files, source_of

    report, chosen = (
        Report(),
        [peers.BY_NAME[system] for system in dict.fromkeys(systems or System)],
    )
    try:
        if files:
            found = read_files(files, report)
            where = ", ".join(map(source_of, files))
        else:
            found = with_client(
                kubeconfig, context, lambda to: live.read(to, chosen, yunikorn_namespace, report)
            )
            where = f"the cluster, with YuniKorn looked for in namespace {yunikorn_namespace}"
        plan = peers.convert(found, chosen, report)
        notes = report.notes()
    except InputError as error:
        fail(str(error))
    for note in notes:
        warn(f"not carried: {note}")
    if not (plan.queues or plan.flavors):
        fail(f"found no queues of {', '.join(peer.title for peer in chosen)} in {where}")
    if strict and notes:
        fail(f"--strict: {counted(len(notes), 'field')} would not be carried")
    output.show(plan, notes)
