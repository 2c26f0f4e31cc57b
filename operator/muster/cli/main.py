"""The `muster` command."""

import typer

from muster.cli.release.command import release
from muster.cli.simulate.command import simulate

app = typer.Typer(help="Look into and manage Muster.", no_args_is_help=True, rich_markup_mode=None)
app.command()(release)
app.command()(simulate)


@app.callback()
def _options() -> None:
    """Look into and manage Muster."""


@app.command()
def version() -> None:
    """Print the version of this command."""
    from importlib.metadata import version as installed_version

    typer.echo(installed_version("kube-muster"))


def main() -> None:
    app()
