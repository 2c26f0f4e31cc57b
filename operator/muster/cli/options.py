"""The options that kubectl's users expect."""

import os
import re
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

_NAMESPACE = re.compile(r"[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?")
_OWN_NAMESPACE = Path("/var/run/secrets/kubernetes.io/serviceaccount/namespace")
_WITH_VALUE = ("--kubeconfig", "--context", "--namespace", "-n", "--output", "-o")


class Format(StrEnum):
    TEXT = "text"
    WIDE = "wide"
    JSON = "json"
    YAML = "yaml"


def checked_namespace(namespace: str | None) -> str | None:
    if namespace is not None and not _NAMESPACE.fullmatch(namespace):
        raise typer.BadParameter(
            f"{namespace!a} is not a namespace's name: use lower-case letters, digits and '-'"
        )
    return namespace


Namespace = Annotated[
    str | None,
    typer.Option(
        "--namespace",
        "-n",
        metavar="NAME",
        callback=checked_namespace,
        help="Else that of the context.",
    ),
]
SystemNamespace = Annotated[
    str | None,
    typer.Option(
        metavar="NAME",
        callback=checked_namespace,
        help="Where Muster is installed; else where its operator is seen, or muster-system.",
    ),
]
AllNamespaces = Annotated[
    bool, typer.Option("--all-namespaces", "-A", help="Every namespace that you may read.")
]
Output = Annotated[Format, typer.Option("--output", "-o", help="The form of the answer.")]


def chosen_namespace(namespace: str | None, kubeconfig: str | None, context: str | None) -> str:
    """Call it once the credentials have loaded, since that reports a broken kubeconfig."""
    if namespace:
        return namespace
    kubeconfig = kubeconfig or os.environ.get("KUBECONFIG")
    if kubeconfig is None and "KUBERNETES_SERVICE_HOST" in os.environ:
        return _OWN_NAMESPACE.read_text().strip() if _OWN_NAMESPACE.exists() else "default"
    from kubernetes.config.kube_config import KUBE_CONFIG_DEFAULT_LOCATION, KubeConfigMerger

    # list_kube_config_contexts() fails on a file with no current-context.
    path = kubeconfig or KUBE_CONFIG_DEFAULT_LOCATION
    config = KubeConfigMerger(path).config  # type: ignore[no-untyped-call]
    chosen = config["contexts"].get_with_name(context or config["current-context"])
    return str(chosen["context"].safe_get("namespace") or "default")


def command_first(arguments: list[str]) -> list[str]:
    """kubectl takes its options before the command too: `muster -n team apps`."""
    index = 0
    while index < len(arguments):
        word = arguments[index]
        if word in _WITH_VALUE:
            index += 2
        elif word in ("-A", "--all-namespaces") or word.startswith(_WITH_VALUE):
            index += 1
        else:
            return [word, *arguments[:index], *arguments[index + 1 :]]
    return arguments
