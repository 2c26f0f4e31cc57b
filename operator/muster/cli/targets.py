"""`KIND/NAME` on the command line, as kubectl spells it."""

import contextlib
import io
import re
from collections.abc import Callable, Sequence

import typer

from muster.cli.connection import with_client
from muster.cli.options import chosen_namespace

_SPELLINGS = {
    "pod": ("po",),
    "job": ("job.batch", "jobs.batch"),
    "podgroup": ("mpg", "podgroup.muster.dev", "podgroups.muster.dev"),
    "reservation": ("mrsv", "reservation.muster.dev", "reservations.muster.dev"),
}
ALL_KINDS = tuple(_SPELLINGS)
_KINDS = {word: kind for kind, more in _SPELLINGS.items() for word in (kind, f"{kind}s", *more)}
_NAME = re.compile(r"[a-z0-9]([-.a-z0-9]{0,251}[a-z0-9])?")


def parse_target(
    target: str, second: str | None, kinds: Sequence[str] = ALL_KINDS
) -> tuple[str, str]:
    """Take `KIND/NAME`, `KIND NAME`, or a pod's bare name."""
    word, slash, name = (f"{target}/{second}" if second else target).partition("/")
    if not slash:
        word, name = "pod", target
    if _KINDS.get(word.lower()) not in kinds:
        raise typer.BadParameter(f"{word!a} is not one of the kinds {', '.join(kinds)}")
    return _KINDS[word.lower()], checked_name(name)


def parse_targets(words: Sequence[str], kinds: Sequence[str]) -> list[tuple[str, str]]:
    """Take `KIND/NAME...` or `KIND NAME...`. What changes things does not guess a kind."""
    if len(words) > 1 and words[0].lower() in _KINDS:
        words = [f"{words[0]}/{name}" for name in words[1:]]
    if bare := [word for word in words if "/" not in word]:
        forms = ", ".join(f"{kind}/NAME" for kind in kinds)
        raise typer.BadParameter(f"{bare[0]!a} is none of {forms}")
    return list(dict.fromkeys(parse_target(word, None, kinds) for word in words))


def checked_name(name: str) -> str:
    if not _NAME.fullmatch(name):
        raise typer.BadParameter(
            f"{name!a} is not an object's name: use lower-case letters, digits, '-' and '.'"
        )
    return name


def completer(kinds: Sequence[str]) -> Callable[[typer.Context, str], list[str]]:
    def complete(ctx: typer.Context, incomplete: str) -> list[str]:
        word, slash, _ = incomplete.partition("/")
        if not slash or _KINDS.get(word) not in kinds:
            return [f"{kind}/" for kind in kinds]
        from muster.cli.listing import names_of

        namespace, config, context = map(ctx.params.get, ("namespace", "kubeconfig", "context"))
        # An error here would land in the middle of the line that is being typed.
        with contextlib.suppress(typer.Exit), contextlib.redirect_stderr(io.StringIO()):
            found = with_client(
                config,
                context,
                lambda c: names_of(c, _KINDS[word], chosen_namespace(namespace, config, context)),
            )
            return [f"{word}/{name}" for name in found]
        return []

    return complete
