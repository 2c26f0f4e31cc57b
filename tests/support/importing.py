"""The peers' objects, and `muster import` over them."""

from pathlib import Path
from typing import Any

import yaml
from typer.testing import CliRunner, Result

from muster.cli.main import app
from support.manifests import Manifest

EXAMPLES = Path(__file__).parents[2] / "examples" / "import"


def run_import(*given: Manifest | str | bytes, flags: tuple[str, ...] = ()) -> Result:
    data = given[0] if isinstance(given[0], str | bytes) else yaml.dump_all(given, sort_keys=False)
    return CliRunner().invoke(app, ["import", "-f", "-", *flags], data, catch_exceptions=False)


def specs(result: Result, kind: str = "Queue") -> dict[str, Manifest]:
    assert result.exit_code == 0, result.stderr
    printed = yaml.safe_load_all(result.stdout)
    return {one["metadata"]["name"]: one["spec"] for one in printed if one["kind"] == kind}


def example(name: str) -> list[Manifest]:
    return list(yaml.safe_load_all((EXAMPLES / f"{name}.yaml").read_text()))


def kueue(kind: str, name: str, version: str = "v1beta2", **spec: Any) -> Manifest:
    namespace, _, name = name.rpartition("/")
    metadata = {"name": name} | ({"namespace": namespace} if namespace else {})
    head = {"apiVersion": f"kueue.x-k8s.io/{version}", "kind": kind}
    return {**head, "metadata": metadata, "spec": spec}


def group(resource: str = "cpu", **flavors: Any) -> Manifest:
    """Each flavor has a nominal quota, or that with a borrowing limit and a lending limit."""
    listed = []
    for name, given in flavors.items():
        amounts = given if isinstance(given, tuple) else (given,)
        quota = dict(zip(("nominalQuota", "borrowingLimit", "lendingLimit"), amounts, strict=False))
        listed.append({"name": name, "resources": [{"name": resource, **quota}]})
    return {"coveredResources": [resource], "flavors": listed}


def team(name: str, cpu: Any = 4, **spec: Any) -> list[Manifest]:
    """A ClusterQueue in the flavor of PLAIN, and the LocalQueue `main` in its namesake."""
    spec = {"namespaceSelector": {}, "resourceGroups": [group(plain=cpu)], **spec}
    local = kueue("LocalQueue", f"{name}/main", clusterQueue=name)
    return [kueue("ClusterQueue", name, **spec), local]


def yunikorn(*queues: Manifest, root: Manifest | None = None, **partition: Any) -> Manifest:
    top = {"name": "root", "submitacl": "*", "queues": list(queues), **(root or {})}
    return {"partitions": [{"name": "default", "queues": [top], **partition}]}


def config_map(text: str, name: str = "yunikorn-configs", **data: str) -> Manifest:
    head = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}}
    return {**head, "data": ({"queues.yaml": text} if text else {}) | data}


def volcano(name: str, **spec: Any) -> Manifest:
    head = {"apiVersion": "scheduling.volcano.sh/v1beta1", "kind": "Queue"}
    return {**head, "metadata": {"name": name}, "spec": spec}


PLAIN = kueue("ResourceFlavor", "plain")
