"""Fetches the control plane, kubectl and Helm from conda-forge, once for each version."""

import fcntl
import os
import re
import shutil
import sys
from pathlib import Path

from muster_sandbox.errors import SandboxError

DEFAULT_VERSION = "1.34.3"


def cache_root() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "muster-sandbox"


async def fetch(version: str) -> Path:
    """Return the folder that holds the programs. With a warm cache this needs no network."""
    if not re.fullmatch(r"\d+\.\d+\.\d+", version):
        raise SandboxError(f"--kubernetes-version must look like {DEFAULT_VERSION}: {version!r}")
    return await cached(f"kubernetes-{version}", _packages(version))


async def cached(name: str, specs: list[str]) -> Path:
    """The folder of these packages' programs."""
    prefix = cache_root() / name
    complete = prefix / "complete"
    prefix.parent.mkdir(parents=True, exist_ok=True)
    with (prefix.parent / "download.lock").open("a") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not complete.exists():
            print(f"fetching {', '.join(specs)} into {prefix}", flush=True)
            shutil.rmtree(prefix, ignore_errors=True)
            await install(specs, prefix)
            complete.touch()
    return prefix / "bin"


def _packages(version: str) -> list[str]:
    return [
        f"kubernetes-server=={version}",
        f"kubernetes-client=={version}",
        "kubernetes-helm>=4,<5",
        "etcd>=3.4.16,<4",
    ]


async def install(specs: list[str], prefix: Path) -> None:
    try:
        import rattler
    except ImportError as error:
        raise SandboxError("py-rattler is missing. Install kube-muster[sandbox].") from error

    downloads = cache_root() / "downloads"
    try:
        records = await rattler.solve(
            ["conda-forge"],
            specs,
            gateway=rattler.Gateway(cache_dir=downloads / "index"),
            virtual_packages=rattler.VirtualPackage.detect(),
        )
        await rattler.install(
            records, prefix, cache_dir=downloads / "packages", show_progress=sys.stderr.isatty()
        )
    except Exception as error:  # rattler's errors share no base class
        raise SandboxError(f"cannot get {specs[0]} from conda-forge: {error}") from error
