"""Build the wheel, the packaged chart and a plain install.yaml."""

import argparse
import asyncio
import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

import yaml

from muster.kube.client import Body
from muster_sandbox import binaries
from muster_sandbox.errors import SandboxError

ROOT = Path(__file__).resolve().parents[1]
NAMESPACE = "muster-system"
KEEP = "muster.dev/keep"
HEADER = f"""\
# Muster, for a cluster without Helm. To install or upgrade it:
#
#   kubectl apply -f install.yaml
#
# To remove it, first let the waiting pods go, or they stay gated:
#
#   muster release
#   kubectl delete -f install.yaml --ignore-not-found -l '!{KEEP}'
#
# That keeps the CRDs, with your Flavors, Queues, PodGroups and Reservations, and the Namespace,
# with the usage records.
"""
_IMAGE = re.compile(r"[a-z0-9][-.:\w]*(/[a-z0-9][-.\w]*)*(:\w[-.\w]*)?(@sha256:[0-9a-f]{64})?")


def main() -> None:
    parser = argparse.ArgumentParser(prog="hack/release", description=__doc__)
    add = parser.add_argument
    add("--image", required=True, type=_image, help="REPOSITORY, with a :TAG or @DIGEST if wanted")
    add("--values", action="append", default=[], metavar="FILE", help="for install.yaml")
    add("--set", action="append", default=[], metavar="KEY=VALUE", help="for install.yaml")
    add("--out", type=Path, default=ROOT / "dist", metavar="DIR", help="default: dist")
    flags = parser.parse_args()
    options = [*(f"--values={file}" for file in flags.values), *(f"--set={s}" for s in flags.set)]
    repository, tag = flags.image
    try:
        # Built aside, so that a failure leaves no mix of old and new files.
        with tempfile.TemporaryDirectory() as folder:
            built = _build(Path(folder), repository, tag, options)
            flags.out.mkdir(parents=True, exist_ok=True)
            for file in built:
                print(shutil.copy(file, flags.out))
    except subprocess.CalledProcessError as error:
        sys.exit(f"hack/release: {error.stderr.strip()}")
    except (SandboxError, OSError) as error:
        sys.exit(f"hack/release: {error}")


def _image(text: str) -> tuple[str, str]:
    """The chart joins the two parts with a colon, which puts a digest back together too."""
    if not _IMAGE.fullmatch(text):
        raise argparse.ArgumentTypeError(f"{text!r} is not an image, such as example.com/muster:1")
    repository, colon, tag = text.rpartition(":")
    return (repository, tag) if colon and "/" not in tag else (text, "")


def _build(folder: Path, repository: str, tag: str, options: Sequence[str]) -> list[Path]:
    helm = asyncio.run(binaries.fetch(binaries.DEFAULT_VERSION)) / "helm"
    source, out = shutil.copytree(ROOT / "charts" / "muster", folder / "muster"), folder / "out"
    values = (source / "values.yaml").read_text()  # edited as text, to keep its comments
    values = re.sub(r"(?m)^  repository: .*", f'  repository: "{repository}"', values, count=1)
    if tag:
        values = re.sub(r"(?m)^  tag: .*", f'  tag: "{tag}"', values, count=1)
    (source / "values.yaml").write_text(values)
    _run(helm, "package", source, f"--destination={out}")
    [chart] = out.iterdir()
    rendered = _run(helm, "template", "muster", chart, f"--namespace={NAMESPACE}", *options)
    (out / "install.yaml").write_text(HEADER + yaml.safe_dump_all(_plain(rendered)))
    _run(sys.executable, "-m", "hatchling", "build", "--target=wheel", "-d", out, cwd=ROOT)
    return sorted(out.iterdir())


def _plain(rendered: str) -> list[Body]:
    """The chart's objects without Helm's marks, between their Namespace and the guard."""
    namespace: Body = {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": NAMESPACE}}
    guard = (ROOT / "hack" / "install-guard.yaml").read_text()
    items = [namespace, *filter(None, yaml.safe_load_all(rendered)), *yaml.safe_load_all(guard)]
    for item in items:
        labels = item["metadata"].setdefault("labels", {})
        labels.pop("app.kubernetes.io/managed-by", None)
        labels.pop("helm.sh/chart", None)
        if item["kind"] in ("Namespace", "CustomResourceDefinition"):
            item["metadata"].pop("annotations", None)
            labels[KEEP] = "true"
    return items


def _run(*command: str | Path, cwd: Path | None = None) -> str:
    environment = os.environ | {"KUBECONFIG": os.devnull}
    return subprocess.run(
        command, cwd=cwd, env=environment, capture_output=True, text=True, check=True
    ).stdout


if __name__ == "__main__":
    main()
