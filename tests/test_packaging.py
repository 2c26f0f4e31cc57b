"""The built distributions carry the chart and the CRDs, which the sandbox installs."""

import subprocess
import sys
import tarfile
import zipfile
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]


def build(project: Path, target: str, into: Path) -> Path:
    command = [sys.executable, "-m", "hatchling", "build", "--target", target, "-d", str(into)]
    subprocess.run(command, cwd=project, check=True, capture_output=True)
    [artifact] = into.iterdir()
    return artifact


def contents(folder: Path) -> dict[str, bytes]:
    files = (path for path in folder.rglob("*") if path.is_file() and not path.is_symlink())
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}


@pytest.fixture(scope="module")
def sdist(tmp_path_factory: pytest.TempPathFactory) -> Path:
    folder = tmp_path_factory.mktemp("sdist")
    with tarfile.open(build(ROOT, "sdist", folder / "dist")) as archive:
        archive.extraction_filter = getattr(tarfile, "data_filter", None)
        archive.extractall(folder / "unpacked")
    [project] = (folder / "unpacked").iterdir()
    return project


def test_sdist_holds_the_chart_and_the_crds(sdist: Path) -> None:
    assert contents(sdist / "crds") == contents(ROOT / "crds") != {}
    assert contents(sdist / "charts").items() >= contents(ROOT / "charts").items()


@pytest.mark.parametrize("source", ["checkout", "sdist"])
def test_wheel_holds_the_packages_and_a_whole_chart(
    source: str, sdist: Path, tmp_path: Path
) -> None:
    wheel = build(sdist if source == "sdist" else ROOT, "wheel", tmp_path / "dist")
    site = tmp_path / "site"
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(site)

    packages = {path.parent.name for path in site.glob("*/__init__.py")}
    assert packages == {"muster", "muster_sandbox", "muster_webhook"}
    chart = site / "muster_sandbox" / "chart"
    assert contents(chart).items() >= contents(ROOT / "charts" / "muster").items()
    assert contents(chart / "definitions") == contents(ROOT / "crds")
