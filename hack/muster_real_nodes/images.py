"""Builds every image that the nodes need, since they can reach no registry."""

import hashlib
import shutil
import ssl
import sys
from collections.abc import Callable
from pathlib import Path

from muster_real_nodes.commands import run
from muster_real_nodes.host import runtime_root
from muster_sandbox.binaries import cache_root
from muster_sandbox.directory import Directory

PROJECT = Path(__file__).resolve().parents[2]
# The chart's defaults, so that it installs with no value set.
MUSTER = "docker.io/library/kube-muster:0.1.0"
PAUSE = "registry.k8s.io/pause:3.10"
MUSTER_NEXT = "docker.io/library/kube-muster:next"
PYTHON = "localhost/python:bookworm"
TORCH = "localhost/torch:latest"
SPARK = "localhost/spark:latest"

_RECIPES = Path(__file__).with_name("images")
_DEBIAN_PACKAGES = "ca-certificates,python-is-python3,python3-pip,python3-venv"
_FRAMEWORKS = {TORCH: ("torch==2.13.0", "numpy"), SPARK: ("pyspark>=4,<5",)}


def archives(directory: Directory) -> dict[str, Path]:
    """Only Muster's image is built anew for each run. The others are kept with the downloads."""
    digest = hashlib.sha256(repr((_DEBIAN_PACKAGES, _FRAMEWORKS)).encode())
    for recipe in sorted(_RECIPES.iterdir()):
        digest.update(recipe.read_bytes())
    folder = cache_root() / "real-nodes" / "images" / digest.hexdigest()[:12]
    kept = {image: folder / f"{_short(image)}.tar" for image in (PYTHON, PAUSE, TORCH, SPARK)}
    return kept | {MUSTER: directory.state / "kube-muster.tar"}


class Builder:
    def __init__(self, directory: Directory) -> None:
        self._directory = directory
        self._archives = archives(directory)
        self._work = directory.state / "build"

    def build_all(self) -> None:
        self._drop_outdated()
        self._build_once(PYTHON, self._add_debian)
        self._build_once(PAUSE, self._add_init)
        self._build_once(TORCH, lambda context: self._add_packages(context, TORCH))
        self._build_once(SPARK, lambda context: self._add_packages(context, SPARK))
        print("building the project's Dockerfile", flush=True)
        self._build(MUSTER, PROJECT / "Dockerfile", PROJECT)
        shutil.rmtree(self._work)

    def _drop_outdated(self) -> None:
        current = self._archives[PYTHON].parent
        current.mkdir(parents=True, exist_ok=True)
        for other in set(current.parent.iterdir()) - {current}:
            shutil.rmtree(other)

    def _build_once(self, image: str, fill: Callable[[Path], None]) -> None:
        if self._archives[image].exists():
            return
        print(f"building {image}", flush=True)
        context = self._work / _short(image)
        shutil.copytree(_RECIPES, context)
        fill(context)
        self._build(image, context / f"{_short(image)}.Containerfile", context)
        shutil.rmtree(context)

    def _add_debian(self, context: Path) -> None:
        root = context / "root"
        packages = f"--include={_DEBIAN_PACKAGES}"
        self._run("debootstrap", "--variant=minbase", packages, "bookworm", root)
        # So that pip trusts whatever stands between this machine and its index.
        if bundle := ssl.get_default_verify_paths().cafile:
            shutil.copy(bundle, root / "etc/ssl/certs/ca-certificates.crt")
        # As in python:3.11-slim, pip may install into the system.
        (root / "usr/lib/python3.11/EXTERNALLY-MANAGED").unlink()
        for unwanted in ("var/cache/apt/archives", "dev"):
            shutil.rmtree(root / unwanted)

    def _add_init(self, context: Path) -> None:
        shutil.copy(runtime_root() / "usr/bin/catatonit", context)

    def _add_packages(self, context: Path, image: str) -> None:
        """With this machine's pip and its settings, which may name a build for CPUs."""
        pip = (sys.executable, "-m", "pip")
        wheels, wanted = context / "wheels", _FRAMEWORKS[image]
        if image == SPARK:  # pure Python, and published only as source
            self._run(*pip, "wheel", f"--wheel-dir={wheels}", *wanted)
        else:
            target = ("--python-version=3.11", "--only-binary=:all:")
            self._run(*pip, "download", f"--dest={wheels}", *target, *wanted)

    def _build(self, image: str, recipe: Path, context: Path) -> None:
        store = (f"--root={self._work / 'store'}", f"--runroot={self._work / 'run'}")
        buildah = ("buildah", *store, "--storage-driver=overlay")
        options = ["--isolation=chroot", "--network=host", f"--file={recipe}", f"--tag={image}"]
        if image not in (PYTHON, PAUSE):
            self._run(*buildah, "pull", f"docker-archive:{self._archives[PYTHON]}")
            options.append(f"--build-arg=PYTHON_IMAGE={PYTHON}")
        self._run(*buildah, "build", *options, context)
        draft = self._archives[image].with_suffix(".draft")
        draft.unlink(missing_ok=True)
        self._run(*buildah, "push", image, f"docker-archive:{draft}:{image}")
        draft.rename(self._archives[image])

    def _run(self, *command: str | Path) -> None:
        # Both buildah and debootstrap mount things, which end with this namespace.
        run(self._directory, "unshare", "--mount", *command)


def _short(image: str) -> str:
    return image.rpartition("/")[2].partition(":")[0]
