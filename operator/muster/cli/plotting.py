"""What the plots share. matplotlib is optional, so it is not imported before it is checked for."""

from pathlib import Path
from typing import TYPE_CHECKING

from muster.cli.terminal import printable

if TYPE_CHECKING:
    from matplotlib.figure import Figure

NAMED = 9  # layers; the rest share the tenth colour


class PlotError(Exception):
    """What the user must mend, in one line."""


def check_plot(path: Path) -> None:
    """Before the work, which may be long."""
    try:
        from matplotlib.backend_bases import FigureCanvasBase
    except ImportError:
        raise PlotError("--plot needs matplotlib: pip install 'kube-muster[plot]'") from None
    if path.suffix[1:].lower() not in FigureCanvasBase.get_supported_filetypes():
        raise PlotError(f"--plot: end {path} in .png, .svg or .pdf")
    if not path.parent.is_dir():
        raise PlotError(f"--plot: there is no directory {path.parent}")


def literal(name: str) -> str:
    """matplotlib reads what stands between dollar signs as a formula."""
    return printable(name).replace("$", r"\$")


def save(figure: "Figure", path: Path) -> None:
    try:
        figure.savefig(path, dpi=120)
    except OSError as error:
        raise PlotError(f"cannot write {path}: {error.strerror}") from None
