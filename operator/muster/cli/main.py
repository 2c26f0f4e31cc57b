"""The `muster` command."""

from importlib.metadata import version as installed_version

import typer

app = typer.Typer(help="Look into and manage Muster.", no_args_is_help=True)


@app.callback()
def _options() -> None:
    """Look into and manage Muster."""


@app.command()
def version() -> None:
    """Print the version of this command."""
    typer.echo(installed_version("kube-muster"))


def main() -> None:
    app()
