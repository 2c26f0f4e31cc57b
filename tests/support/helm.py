"""Helm on the chart's files. None of this needs a cluster."""

import asyncio
import functools
import os
import subprocess
from collections.abc import Sequence
from pathlib import Path

import yaml

from muster_sandbox import binaries
from support.cluster import SYSTEM_NAMESPACE
from support.manifests import Manifest

CHART = Path(__file__).parents[2] / "charts" / "muster"
PLATFORMS = CHART.parents[1] / "examples" / "platforms"

Rendered = dict[tuple[str, str], Manifest]


@functools.cache
def _program() -> Path:
    """The same Helm that the sandbox installs the chart with."""
    version = os.environ.get("MUSTER_KUBERNETES_VERSION") or binaries.DEFAULT_VERSION
    return asyncio.run(binaries.fetch(version)) / "helm"


def helm(*arguments: str, check: bool = True) -> subprocess.CompletedProcess[str]:
    result = subprocess.run(
        [_program(), *arguments],
        env=os.environ | {"KUBECONFIG": os.devnull},  # never the developer's own cluster
        capture_output=True,
        text=True,
        timeout=60,
        check=False,
    )
    assert not (check and result.returncode), f"helm {' '.join(arguments)}:\n{result.stderr}"
    return result


def render(
    *settings: str,
    namespace: str = SYSTEM_NAMESPACE,
    chart: Path = CHART,
    files: Sequence[Path] = (),
) -> Rendered:
    """The chart's objects, by kind and name."""
    options = [f"--namespace={namespace}", *(f"--set={setting}" for setting in settings)]
    options += [f"--values={file}" for file in files]
    output = helm("template", "muster", str(chart), *options).stdout
    items = filter(None, yaml.safe_load_all(output))
    return {(item["kind"], item["metadata"]["name"]): item for item in items}
