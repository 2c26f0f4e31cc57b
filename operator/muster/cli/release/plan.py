"""Finds what Muster has put into a cluster. It only reads."""

from collections import Counter
from collections.abc import AsyncIterator, Iterator
from dataclasses import dataclass, field

import msgspec

from muster.api import names
from muster.api.objects import Condition, Metadata, Object, Pod
from muster.cli.terminal import counted
from muster.kube import asides
from muster.kube.client import ApiError, Body, Client, Params, api_path

OPERATOR = "muster-operator"
PRIORITY_CLASSES = api_path("scheduling.k8s.io/v1", "priorityclasses")
# In the order of removal: left alone, the validating one would refuse every new, ungated pod.
_CONFIGURATIONS = tuple(
    api_path("admissionregistration.k8s.io/v1", f"{kind}webhookconfigurations", name="muster")
    for kind in ("validating", "mutating")
)
_DEFAULT_NAMESPACE = "muster-system"
_NAMESPACES_SHOWN = 10


@dataclass
class Leftovers:
    """What would stay behind if Muster were simply deleted."""

    gated: list[Pod] = field(default_factory=list)
    # Already lifted, but the operator had not yet taken back the reason for waiting.
    mislabelled: list[Pod] = field(default_factory=list)
    placeholders: list[Metadata] = field(default_factory=list)
    priority_classes: list[str] = field(default_factory=list)
    # The PodGroups of gangs that wait without pods for a ResourceQuota.
    aside: list[Metadata] = field(default_factory=list)

    def __len__(self) -> int:
        return sum(map(len, vars(self).values()))


@dataclass(frozen=True)
class Plan:
    server: str
    namespace: str
    configurations: list[str]
    operator_runs: bool
    leftovers: Leftovers

    @property
    def is_empty(self) -> bool:
        return not (self.configurations or self.operator_runs or self.leftovers)

    def describe(self) -> Iterator[str]:
        left = self.leftovers
        yield f"In {self.server}, muster release will:"
        if self.configurations:
            yield f"  remove {counted(len(self.configurations), 'webhook configuration')}"
        if self.operator_runs:
            yield f"  stop the operator, {self.namespace}/{OPERATOR}"
        else:
            yield f"  stop no operator, as none runs in {self.namespace}"
        yield f"  lift the gate {names.GATE} from {counted(len(left.gated), 'pod')}"
        by_namespace = Counter(pod.metadata.namespace for pod in left.gated)
        for namespace, count in by_namespace.most_common(_NAMESPACES_SHOWN):
            yield f"    {count:,} in {namespace}"
        if (others := len(by_namespace) - _NAMESPACES_SHOWN) > 0:
            yield f"    the rest in {counted(others, 'other namespace')}"
        placeholders = counted(len(left.placeholders), "placeholder")
        yield f"  remove {placeholders} and {counted(len(left.priority_classes), 'PriorityClass')}"
        if left.aside:
            yield f"  let {counted(len(left.aside), 'gang')} without pods create them again"
        yield "Lifted pods start with no regard to quotas or gangs."
        yield "Running pods, other gates, Queues, PodGroups and Reservations stay."


async def survey(client: Client, namespace: str | None) -> Plan:
    configurations = {path: body for path in _CONFIGURATIONS if (body := await _find(client, path))}
    served_from = (
        hook["clientConfig"].get("service", {}).get("namespace")
        for body in configurations.values()
        for hook in body.get("webhooks", ())
    )
    namespace = namespace or next(filter(None, served_from), _DEFAULT_NAMESPACE)
    scale = await _find(client, operator_scale(namespace))
    runs = bool(scale.get("spec", {}).get("replicas") or await operator_pods(client, namespace))
    left = await leftovers(client)
    return Plan(client.credentials.server, namespace, list(configurations), runs, left)


def operator_scale(namespace: str) -> str:
    return api_path("apps/v1", "deployments", namespace, OPERATOR, "scale")


async def operator_pods(client: Client, namespace: str) -> list[str]:
    only = {
        "labelSelector": "app.kubernetes.io/name=muster,app.kubernetes.io/component=operator",
        "fieldSelector": "status.phase!=Failed,status.phase!=Succeeded",
    }
    found = await client.get(api_path("v1", "pods", namespace), only)
    return [pod["metadata"]["name"] for pod in found["items"]]


async def leftovers(client: Client) -> Leftovers:
    left = Leftovers()
    async for item in _items(client, api_path("v1", "pods")):
        pod = msgspec.convert(item, Pod)
        if _is_placeholder(pod):
            left.placeholders.append(pod.metadata)
        elif any(gate.name == names.GATE for gate in pod.spec.scheduling_gates):
            left.gated.append(pod)
        elif (condition := our_condition(pod)) and condition.status == "False":
            left.mislabelled.append(pod)
    async for item in _items(client, PRIORITY_CLASSES):
        name, labels = item["metadata"]["name"], item["metadata"].get("labels", {})
        if name.startswith(names.PLACEHOLDER_CLASS_PREFIX) and names.PLACEHOLDER_LABEL in labels:
            left.priority_classes.append(name)
    for item in (await _find(client, asides.POD_GROUPS, asides.MARKED)).get("items", ()):
        left.aside.append(msgspec.convert(item, Object).metadata)
    return left


def our_condition(pod: Pod) -> Condition | None:
    return next((c for c in pod.status.conditions if c.type == names.ADMITTED_CONDITION), None)


def _is_placeholder(pod: Pod) -> bool:
    # Outside managed namespaces nothing keeps the label off a user's pod.
    return (
        names.PLACEHOLDER_LABEL in pod.metadata.labels
        and names.HOLDER_ANNOTATION in pod.metadata.annotations
        and pod.spec.priority_class_name.startswith(names.PLACEHOLDER_CLASS_PREFIX)
    )


async def _items(client: Client, path: str) -> AsyncIterator[Body]:
    params = {"limit": "500"}
    while True:
        page = await client.get(path, params)
        for item in page["items"]:
            yield item
        if not page["metadata"].get("continue"):
            return
        params["continue"] = page["metadata"]["continue"]


async def _find(client: Client, path: str, params: Params | None = None) -> Body:
    try:
        return await client.get(path, params)
    except ApiError as error:
        if error.status != 404:
            raise
        return {}
