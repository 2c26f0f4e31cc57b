"""Writes lines in which nothing that a cluster sent can act on the terminal."""

from collections.abc import Collection
from typing import NoReturn

import typer


def printable(text: str) -> str:
    """Spell out control characters, line breaks included."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def say(line: str) -> None:
    typer.echo(printable(line))


def warn(line: str) -> None:
    typer.echo(f"muster: {printable(' '.join(line.split()))}", err=True)


def fail(line: str) -> NoReturn:
    warn(line)
    raise typer.Exit(1)


def counted(count: int, noun: str) -> str:
    ending = "" if count == 1 else "es" if noun.endswith("s") else "s"
    return f"{count:,} {noun}{ending}"


def some_of(found: Collection[str], shown: int = 5) -> str:
    more = len(found) - shown
    return ", ".join(sorted(found)[:shown]) + (f" and {more:,} more" if more > 0 else "")
