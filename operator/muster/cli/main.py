"""The `muster` command."""

import sys

import typer

from muster.cli.accounting.command import usage
from muster.cli.apps.command import apps
from muster.cli.control.command import cancel, hold, move, pause, prioritize, resume
from muster.cli.doctor.command import doctor
from muster.cli.importing.command import import_queues
from muster.cli.options import command_first
from muster.cli.queues.command import queues
from muster.cli.release.command import release
from muster.cli.simulate.command import simulate
from muster.cli.ui.command import ui
from muster.cli.why.command import why

_DASHES_TOO = {"ignore_unknown_options": True}

app = typer.Typer(help="Look into and manage Muster.", no_args_is_help=True, rich_markup_mode=None)
app.command()(queues)
app.command()(apps)
app.command()(why)
app.command()(doctor)
app.command()(usage)
app.command()(hold)
app.command()(resume)
app.command(context_settings=_DASHES_TOO)(prioritize)  # for a negative number
app.command()(move)
app.command()(cancel)
app.command()(pause)
app.command(context_settings=_DASHES_TOO)(release)  # to answer `release -n team job/x`
app.command()(simulate)
app.command("import")(import_queues)
app.command()(ui)


@app.callback()
def _options() -> None:
    """Look into and manage Muster."""


@app.command()
def version() -> None:
    """Print the version of this command."""
    from importlib.metadata import version as installed_version

    typer.echo(installed_version("kube-muster"))


def main() -> None:
    app(command_first(sys.argv[1:]))
