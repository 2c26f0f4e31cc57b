"""A container's environment and command line, with the downward API and $(VAR) filled in."""

import re
from collections.abc import Mapping

from muster_sandbox.kubelet.views import Container, Pod
from muster_sandbox.network import LOCALHOST

_REFERENCE = re.compile(r"\$\$|\$\(([^)]*)\)")
_KEYED_FIELD = re.compile(r"metadata\.(labels|annotations)\['(.*)'\]")


class UnsupportedError(ValueError):
    """The pod asks for something that the sandbox cannot give."""


def variables(pod: Pod, container: Container, ip: str) -> dict[str, str]:
    known: dict[str, str] = {}
    for variable in container.env:
        if variable.value_from is None:
            known[variable.name] = expand(variable.value, known)
        elif variable.value_from.field_ref:
            known[variable.name] = _field(pod, ip, variable.value_from.field_ref.field_path)
        else:
            raise UnsupportedError(f"env {variable.name}: the sandbox fills in only fieldRef")
    return known


def expand(text: str, known: Mapping[str, str]) -> str:
    """As in Kubernetes, `$$` is a dollar sign and an unknown reference stays as it is."""
    return _REFERENCE.sub(lambda m: "$" if m[1] is None else known.get(m[1], m[0]), text)


def _field(pod: Pod, ip: str, path: str) -> str:
    metadata = pod.metadata
    if keyed := _KEYED_FIELD.fullmatch(path):
        return (metadata.labels if keyed[1] == "labels" else metadata.annotations).get(keyed[2], "")
    return {
        "metadata.name": metadata.name,
        "metadata.namespace": metadata.namespace,
        "metadata.uid": metadata.uid,
        "spec.nodeName": pod.spec.node_name,
        "spec.serviceAccountName": pod.spec.service_account_name,
        "status.podIP": ip,
        "status.podIPs": ip,
        "status.hostIP": LOCALHOST,
        "status.hostIPs": LOCALHOST,
    }[path]
