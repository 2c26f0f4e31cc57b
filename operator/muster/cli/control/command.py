"""The options of the commands that act on work. Each uses the caller's own rights."""

from collections.abc import Awaitable, Callable, Sequence
from typing import TYPE_CHECKING, Annotated

import typer

from muster.cli.connection import Context, Kubeconfig, with_client
from muster.cli.options import Namespace, SystemNamespace, chosen_namespace
from muster.cli.targets import checked_name, completer, parse_targets
from muster.cli.terminal import say, warn

if TYPE_CHECKING:
    from muster.cli.control.changes import Plan
    from muster.cli.control.target import Target
    from muster.kube.client import Client

_KINDS = ("job", "podgroup", "pod")
_HELP = "A job, podgroup or pod."
_ARGUMENT = typer.Argument(metavar="KIND/NAME...", autocompletion=completer(_KINDS), help=_HELP)

Targets = Annotated[list[str], _ARGUMENT]
DryRun = Annotated[
    bool, typer.Option("--dry-run", help="Have the API server check it, and change nothing.")
]


def hold(
    targets: Targets,
    dry_run: DryRun = False,
    namespace: Namespace = None,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
) -> None:
    """Keep waiting work from starting. It keeps its age, and no room is kept for it."""
    from muster.cli.control.holding import plan_hold

    _act(plan_hold, targets, dry_run, namespace, kubeconfig, context)


def resume(
    targets: Annotated[list[str] | None, _ARGUMENT] = None,
    everything: Annotated[
        bool, typer.Option("--all", help="End `muster pause`. Held work stays held.")
    ] = False,
    dry_run: DryRun = False,
    system_namespace: SystemNamespace = None,
    namespace: Namespace = None,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
) -> None:
    """Let held work wait its turn again, or with --all end the pause of every queue."""
    if bool(targets) == everything:
        raise typer.BadParameter("name the held work, such as job/NAME, or else give --all")
    if everything and namespace:
        raise typer.BadParameter("--all ends the pause of the whole cluster, so it takes no -n")
    from muster.cli.control.holding import plan_resume
    from muster.cli.control.switch import set_paused

    if targets:
        _act(plan_resume, targets, dry_run, namespace, kubeconfig, context)
    else:
        with_client(kubeconfig, context, lambda c: set_paused(c, system_namespace, False, dry_run))


def pause(
    targets: Annotated[list[str] | None, typer.Argument(metavar="", hidden=True)] = None,
    dry_run: DryRun = False,
    system_namespace: SystemNamespace = None,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
) -> None:
    """Pause every queue in the cluster, until `muster resume --all`. Running work goes on."""
    if targets:
        raise typer.BadParameter(
            "pause stops every queue in the cluster. For one job use `muster hold job/NAME`, "
            "and for one queue set its spec.paused"
        )
    from muster.cli.control.switch import set_paused

    with_client(kubeconfig, context, lambda c: set_paused(c, system_namespace, True, dry_run))


def prioritize(
    words: Annotated[
        list[str],
        typer.Argument(metavar="KIND/NAME [NUMBER]", autocompletion=completer(_KINDS), help=_HELP),
    ],
    dry_run: DryRun = False,
    namespace: Namespace = None,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
) -> None:
    """Order waiting work within its queue: higher goes first. Without a number, put it first."""
    number = None
    if len(words) > (1 if "/" in words[0] else 2):
        *words, last = words
        number = _priority(last)
    if len(parse_targets(words, _KINDS)) > 1:
        raise typer.BadParameter("name one job, podgroup or pod")
    from muster.cli.control.priority import plan_priority

    _act(lambda c, t: plan_priority(c, t, number), words, dry_run, namespace, kubeconfig, context)


def move(
    words: Annotated[
        list[str],
        typer.Argument(metavar="KIND/NAME... QUEUE", autocompletion=completer(_KINDS), help=_HELP),
    ],
    dry_run: DryRun = False,
    namespace: Namespace = None,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
) -> None:
    """Move waiting work to another queue that its namespace may use."""
    *targets, last = words
    if not targets or "/" in (queue := last.removeprefix("queue/")):
        raise typer.BadParameter("name the work and then the queue: muster move job/NAME QUEUE")
    checked_name(queue)
    from muster.cli.control.moving import plan_move

    _act(lambda c, t: plan_move(c, t, queue), targets, dry_run, namespace, kubeconfig, context)


def cancel(
    targets: Targets,
    dry_run: DryRun = False,
    namespace: Namespace = None,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
) -> None:
    """Delete work, waiting or running. A PodGroup goes with its pods and the Jobs that make it."""
    from muster.cli.control.cancelling import plan_cancel

    _act(plan_cancel, targets, dry_run, namespace, kubeconfig, context)


def _priority(word: str) -> int:
    try:
        number = int(word)
    except ValueError:
        raise typer.BadParameter(f"{word!a} is not a whole number") from None
    if not -(2**31) <= number < 2**31:
        raise typer.BadParameter(f"a priority is from {-(2**31):,} to {2**31 - 1:,}")
    return number


def _act(
    planner: Callable[["Client", "Target"], Awaitable["Plan"]],
    words: Sequence[str],
    dry_run: bool,
    namespace: str | None,
    kubeconfig: str | None,
    context: str | None,
) -> None:
    """As with kubectl, one that fails does not stop the others."""
    targets = parse_targets(words, _KINDS)
    from muster.cli.control.changes import carry_out
    from muster.cli.control.target import RefusedError, read_target
    from muster.cli.installation import require_muster
    from muster.kube.client import ApiError

    async def work(client: "Client") -> bool:
        await require_muster(client)
        where, failed = chosen_namespace(namespace, kubeconfig, context), False
        for kind, name in targets:
            try:
                plan = await planner(client, await read_target(client, kind, where, name))
                await carry_out(client, plan.changes, dry_run)
            except (ApiError, RefusedError) as error:
                warn(str(error))
                failed = True
                continue
            say(f"{kind}/{name} {plan.done}{' (dry run)' if dry_run else ''}")
            for note in plan.notes:
                warn(note)
        return failed

    if with_client(kubeconfig, context, work):
        raise typer.Exit(1)
