"""The control groups that hold the nodes' containers, which namespaces alone do not remove."""

import contextlib
import os
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from muster_sandbox.errors import SandboxError

TOP = Path("/sys/fs/cgroup")
_PATIENCE = 60


class Hierarchy(NamedTuple):
    mount_point: Path
    controllers: str  # empty for cgroup v2
    own: Path  # the group that this process is in


def hierarchies() -> list[Hierarchy]:
    if (TOP / "cgroup.controllers").exists():
        # Under v2, a group with processes in it cannot hand controllers down.
        return [Hierarchy(TOP, "", TOP)]
    found = []
    for line in Path("/proc/self/cgroup").read_text().splitlines():
        _, controllers, own = line.split(":", 2)
        mount_point = TOP / (controllers.removeprefix("name=") or "unified")
        if mount_point.is_dir():
            found.append(Hierarchy(mount_point, controllers, mount_point / own.lstrip("/")))
    return found


def of_node(cluster: str, node: str) -> list[Path]:
    return [hierarchy.own / f"{cluster}-{node}" for hierarchy in hierarchies()]


@contextlib.contextmanager
def made(cluster: str, nodes: Sequence[str]) -> Iterator[None]:
    """Groups that a killed run left behind are removed first."""
    groups = [group for node in nodes for group in of_node(cluster, node)]
    try:
        for group in groups:
            _make(group)
        yield
    finally:
        for group in groups:
            _remove(group)


def _make(group: Path) -> None:
    _remove(group)
    try:
        group.mkdir()
        for name in ("cpuset.cpus", "cpuset.mems"):  # under v1 these start empty
            if (group.parent / name).exists():
                (group / name).write_text((group.parent / name).read_text())
    except OSError as error:
        raise SandboxError(f"cannot make the control group {group}: {error.strerror}") from error


def _remove(group: Path) -> None:
    deadline = time.monotonic() + _PATIENCE
    while group.exists():
        try:
            for folder, _, _ in os.walk(group, topdown=False):
                Path(folder).rmdir()
        except OSError as error:  # its processes are still ending
            if time.monotonic() > deadline:
                raise SandboxError(f"cannot remove {error.filename}: {error.strerror}") from error
            time.sleep(0.2)
