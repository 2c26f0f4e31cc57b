"""What the machine must offer, and the Debian packages that it lacks."""

import os
import shutil
import subprocess
from pathlib import Path

from muster_real_nodes.commands import run
from muster_sandbox.binaries import cache_root
from muster_sandbox.directory import Directory
from muster_sandbox.errors import SandboxError

NAMESPACES = ("--net", "--mount", "--pid", "--uts", "--ipc")
NODE_CPUS = 2
_MEMORY_GIB = 12
_DISK_GIB = 20
# Each node has empty ones of its own.
_HIDDEN = (Path("/run"), Path("/var/lib"), Path("/var/log"))
_INSTALLED = {"buildah": "buildah", "debootstrap": "debootstrap", "ip": "iproute2"}
# Installed, these would start a daemon or displace Docker's own.
_UNPACKED = ("containerd", "runc", "containernetworking-plugins", "catatonit")


def check(root: Path) -> None:
    """Refuse before anything is made. `root` is where the cluster's files will go."""
    if os.geteuid():
        raise SandboxError("it needs root, to make namespaces and to run containers")
    if not shutil.which("apt-get"):
        raise SandboxError("it needs Debian, whose packages it uses")
    trial = subprocess.run(
        ["unshare", *NAMESPACES, "--cgroup", "--fork", "--mount-proc", "true"],
        capture_output=True,
        text=True,
    )
    if trial.returncode:
        cause = trial.stderr.strip()
        raise SandboxError(f"it cannot make namespaces, as in an unprivileged container: {cause}")
    if (cores := os.cpu_count() or 0) < NODE_CPUS:
        raise SandboxError(f"it needs {NODE_CPUS} cores, and this machine has {cores}")
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") >> 30
    if memory < _MEMORY_GIB:
        raise SandboxError(f"it needs {_MEMORY_GIB} GiB of memory, and this machine has {memory}")
    existing = next(path for path in (root, *root.parents) if path.exists())
    if (free := shutil.disk_usage(existing).free >> 30) < _DISK_GIB:
        raise SandboxError(f"it needs {_DISK_GIB} GiB free in {existing}, which has {free}")
    for path in (root, cache_root().resolve(), Path(__file__).resolve().parent):
        if hiding := next((top for top in _HIDDEN if path.is_relative_to(top)), None):
            raise SandboxError(f"{path} must not be in {hiding}, which the nodes replace")


def runtime_root() -> Path:
    """Where containerd, runc, the CNI plugins and catatonit are unpacked."""
    return cache_root() / "real-nodes" / "runtime"


def install(directory: Directory) -> None:
    missing = [package for program, package in _INSTALLED.items() if not shutil.which(program)]
    if not missing and runtime_root().exists():
        return
    print("fetching Debian's containerd, runc, CNI plugins and buildah", flush=True)
    run(directory, "apt-get", "update", "-qq")
    if missing:
        quietly = ("env", "DEBIAN_FRONTEND=noninteractive", "apt-get", "-qq")
        run(directory, *quietly, "install", "--no-install-recommends", *missing)
    if not runtime_root().exists():
        draft = runtime_root().with_suffix(".draft")
        shutil.rmtree(draft, ignore_errors=True)
        draft.mkdir(parents=True)
        run(directory, "apt-get", "download", *_UNPACKED, cwd=draft)
        for package in draft.glob("*.deb"):
            run(directory, "dpkg-deb", "--extract", package, draft)
            package.unlink()
        draft.rename(runtime_root())
