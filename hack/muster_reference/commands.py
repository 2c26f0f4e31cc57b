"""The usage and flags of every `muster` command, from its help."""

import re
from collections.abc import Iterator
from typing import Any

import typer

from muster_reference.markdown import described, table

_SHARED_BY = 4  # a flag that so many commands have alike is explained once
_Flag = tuple[str, str]


def command_tables(app: typer.Typer) -> str:
    commands = dict(_commands("muster", typer.main.get_command(app)))
    flags = {name: list(_flags(name, command)) for name, command in commands.items()}
    everyones = [flag for own in flags.values() for flag in own]
    shared = [flag for flag in dict.fromkeys(everyones) if everyones.count(flag) >= _SHARED_BY]
    blocks = [table(("Shared flag", "Meaning"), shared)] if shared else []
    for name, command in commands.items():
        about = described(command.help, name)
        if own_shared := [flag for flag in flags[name] if flag in shared]:
            longs = (re.findall(r"--[-\w]+", spelling)[0] for spelling, _ in own_shared)
            about += " Shared flags: " + ", ".join(f"`{long}`" for long in longs) + "."
        blocks += [f"### Usage of {name}", about]
        if own := [flag for flag in flags[name] if flag not in shared]:
            blocks.append(table(("Argument or flag", "Meaning"), own))
    return "\n\n".join(blocks)


# Typer keeps the classes of its commands and parameters private, hence Any.
def _commands(name: str, command: Any) -> Iterator[tuple[str, Any]]:
    children = getattr(command, "commands", None)
    if not children:
        yield name, command
    for word, child in (children or {}).items():
        if not child.hidden:
            yield from _commands(f"{name} {word}", child)


def _flags(name: str, command: Any) -> Iterator[_Flag]:
    for param in command.params:
        if param.hidden:
            continue
        meaning = described(param.help, f"{name}: {param.opts[0]}")
        if param.param_type_name == "argument":
            spelling = param.metavar or param.name.upper()
        else:
            spelling, _ = param.get_help_record(typer.Context(command))
            if param.required:
                meaning += " Required."
            elif param.show_default and param.default and not callable(param.default):
                meaning += f" Default: `{getattr(param.default, 'value', param.default)}`."
        yield f"`{_plain(spelling)}`", meaning


def _plain(spelling: str) -> str:
    """`--by <list[a|b]>` as `--by a|b`, and `--port <int range>` as `--port N`."""
    spelling = re.sub(r"<list\[(.*)\]>", r"<\1>", spelling)
    return re.sub(r"<(.*)>", r"\1", re.sub(r"<int( range)?>", "N", spelling))
