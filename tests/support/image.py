"""The nearest thing to the image that needs no container runtime."""

import os
import re
import shutil
import subprocess
import sys
import warnings
from pathlib import Path

ROOT = Path(__file__).parents[2]
DOCKERFILE = (ROOT / "Dockerfile").read_text()
USER = 65532

# Takes a folder under /tmp that must be read-only too, and then the command.
_CONFINE = f"""
mount --bind /tmp /tmp && mount --bind "$1" "$1" || exit
shift
awk '$2 != "/tmp" && $2 !~ "^/proc" {{ print $2 }}' /proc/mounts | while read -r point; do
    mount -o remount,bind,ro "$point" 2>/dev/null
done
cd / && exec unshare --map-user={USER} --map-group={USER} "$@"
"""


def copied_sources() -> list[str]:
    lines = re.findall(r"^COPY (?!--from)(.*)", DOCKERFILE, re.MULTILINE)
    return [source for line in lines for source in line.split()[:-1]]


def install_wheel(folder: Path) -> Path:
    """Build the wheel from only what the Dockerfile copies. Return where it is installed."""
    context, site = folder / "context", folder / "site"
    context.mkdir()
    for source in copied_sources():
        if (ROOT / source).is_dir():
            caches = shutil.ignore_patterns("__pycache__")
            shutil.copytree(ROOT / source, context / source, symlinks=True, ignore=caches)
        else:
            shutil.copy(ROOT / source, context)
    build = [sys.executable, "-m", "hatchling", "build", "--target", "wheel"]
    subprocess.run(build, cwd=context, check=True, capture_output=True)
    install = [sys.executable, "-m", "pip", "install", "--no-index", "--no-deps", "--target", site]
    subprocess.run([*install, *context.glob("dist/*.whl")], check=True, capture_output=True)
    return site


def confinement(site: Path) -> list[str]:
    """A command prefix: the image's user, no capabilities, and only /tmp writable."""
    prefix = ["unshare", "--map-root-user", "--mount", "sh", "-c", _CONFINE, "sh", str(site)]
    if shutil.which("unshare") and not subprocess.run([*prefix, "true"], check=False).returncode:
        return prefix
    message = f"no user namespaces here: the wheel runs unconfined, as user {os.getuid()}"
    warnings.warn(message, stacklevel=2)
    return []


def environment(site: Path) -> dict[str, str]:
    """What the Dockerfile's last stage sets, with the local Python."""
    lines = re.findall(r"^ENV (.*)", DOCKERFILE.rpartition("\nFROM ")[2], re.MULTILINE)
    declared = dict(pair.split("=", 1) for line in lines for pair in line.split())
    return declared | {"PATH": os.environ["PATH"], "HOME": "/", "PYTHONPATH": str(site)}
