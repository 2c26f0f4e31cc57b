"""The engine's admission rate in the working tree, against that of another commit."""

import io
import os
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

from muster_bench.errors import BenchError
from muster_bench.report import Figure, ratios

_ROOT = Path(__file__).resolve().parents[3]
# The speed of a shared machine drifts within seconds. Two processes that take turns on one core
# meet the same drift, and each counts its own CPU time.
_MEASURE = """
import os
if hasattr(os, "sched_setaffinity"):
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
from muster_bench.engine import admissions_per_second
print(admissions_per_second(timed=False))
"""


def export(commit: str) -> bytes:
    """Its `operator` folder, as a tar file."""
    command = ["git", "-C", str(_ROOT), "archive", "--end-of-options", commit, "operator"]
    try:
        done = subprocess.run(command, capture_output=True, check=False)
    except OSError as error:
        raise BenchError(f"--against needs git: {error.strerror}") from error
    if done.returncode:
        raise BenchError(f"cannot export {commit}: {done.stderr.decode(errors='replace').strip()}")
    return done.stdout


def run(commit: str, archive: bytes, runs: int) -> list[Figure]:
    with tempfile.TemporaryDirectory(prefix="muster-bench-") as folder:
        with tarfile.open(fileobj=io.BytesIO(archive)) as files:
            files.extraction_filter = getattr(tarfile, "data_filter", None)  # since Python 3.11.4
            files.extractall(folder)
        now, then = zip(*(_rates(Path(folder), commit) for _ in range(runs)), strict=True)
    return [
        Figure("admissions, with no flavors or topology", now, "/s"),
        Figure(f"  at {commit}", then, "/s"),
        Figure("  against that", ratios(now, then), "x", at_least=0.9),
    ]


def _rates(exported: Path, commit: str) -> tuple[float, float]:
    with _start(_ROOT) as now, _start(exported) as then:
        return _rate(now, "the working tree"), _rate(then, commit)


def _start(tree: Path) -> subprocess.Popen[str]:
    """Both engines are driven by today's benchmark."""
    path = os.pathsep.join(map(str, (tree / "operator", _ROOT / "hack")))
    return subprocess.Popen(
        [sys.executable, "-c", _MEASURE],
        env=os.environ | {"PYTHONPATH": path},
        stdout=subprocess.PIPE,
        text=True,
    )


def _rate(process: subprocess.Popen[str], name: str) -> float:
    output, _ = process.communicate()
    if process.returncode:
        raise BenchError(f"the benchmark cannot drive the engine of {name}; see the error above")
    return float(output)
