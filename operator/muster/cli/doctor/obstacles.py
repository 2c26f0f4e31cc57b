"""What else in the cluster will get in Muster's way."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import replace

from muster.api import names
from muster.api.crds import Alias
from muster.api.objects import Object, ResourceQuota
from muster.cli.doctor.finding import Finding, hidden
from muster.cli.doctor.flavors import flavors
from muster.cli.installation import Deployment
from muster.cli.listing import get_if_visible, list_if_allowed
from muster.cli.membership import Membership, state_of
from muster.cli.snapshot import Snapshot
from muster.cli.terminal import counted, some_of
from muster.cli.usage import queue_usage
from muster.kube.client import Client, api_path

# Known by what runs, since CRDs are often installed only so that clients can write them.
_SYSTEMS = {
    "yunikorn": re.compile(r"yunikorn-scheduler|yunikorn:scheduler"),
    "volcano": re.compile(r"volcano-scheduler|vc-scheduler"),
    "coscheduling": re.compile(r"scheduler-plugins"),
    "koordinator": re.compile(r"koord-scheduler"),
    "kueue": re.compile(r"kueue-controller-manager|/kueue[:@]"),
}
_AUTOSCALER = re.compile(r"cluster-autoscaler|karpenter")
_CHARGED_FOR_PODS = re.compile(
    r"(count/)?pods|cpu|memory|ephemeral-storage|hugepages-.+|(requests|limits)\.(?!storage$).+"
)

Deployments = Mapping[str, Deployment] | None


async def check_obstacles(client: Client, snapshot: Snapshot) -> list[Finding]:
    path = api_path("v1", "resourcequotas", snapshot.only_namespace)
    quotas = await list_if_allowed(client, path, ResourceQuota)
    deployments = await list_if_allowed(client, api_path("apps/v1", "deployments"), Deployment)
    scalers = _running(deployments, _AUTOSCALER)
    # A managed autoscaler runs outside the cluster, and leaves only these traces.
    status = api_path("v1", "configmaps", "kube-system", "cluster-autoscaler-status")
    if await get_if_visible(client, status, Object):
        scalers.append("kube-system/cluster-autoscaler-status")
    if any(group["name"] == "karpenter.sh" for group in (await client.get("/apis"))["groups"]):
        scalers.append("karpenter.sh")
    return [
        queues(snapshot),
        flavors(snapshot),
        resource_quotas(snapshot, None if quotas is None else quotas.values()),
        other_gates(snapshot, deployments),
        dialects(snapshot, deployments),
        autoscaler(snapshot, scalers if scalers or deployments is not None else None),
    ]


def queues(snapshot: Snapshot) -> Finding:
    if "queues" in snapshot.denied:
        return hidden("queues", "Queues")
    rows = queue_usage(snapshot)
    problems = {line for row in rows for line in (row.problem, row.warning) if line} | {
        condition.message
        for queue in snapshot.queues.values()
        for condition in queue.status.conditions
        if (condition.type, condition.status) == ("Overcommitted", "True")
    }
    if problems:
        return Finding("queues", "warning", some_of(problems), "See muster queues.")
    if shared := list(_shared_aliases(snapshot)):
        return Finding("queues", "warning", some_of(shared), "Keep each alias in one Queue.")
    return Finding("queues", "ok", f"no problem in {counted(len(rows), 'queue')}")


def _shared_aliases(snapshot: Snapshot) -> Iterator[str]:
    owners: dict[Alias, str] = {}
    for name in sorted(snapshot.queues):
        for alias in snapshot.queues[name].spec.aliases:
            if (owner := owners.setdefault(alias, name)) != name:
                where = f" in namespace {alias.namespace}" if alias.namespace else ""
                yield f"the alias {alias.name}{where} leads to queue {owner}, not to {name}"


def resource_quotas(snapshot: Snapshot, quotas: Iterable[ResourceQuota] | None) -> Finding:
    if quotas is None:
        return hidden("resource-quotas", "ResourceQuotas")
    membership = Membership(snapshot)
    found = [
        quota.metadata.key
        for quota in quotas
        if membership.namespace(quota.metadata.namespace).managed
        and any(map(_CHARGED_FOR_PODS.fullmatch, quota.spec.hard))
    ]
    if not found:
        where = snapshot.only_namespace or "a managed namespace"
        return Finding("resource-quotas", "ok", f"none limits pods in {where}")
    return Finding(
        "resource-quotas",
        "warning",
        f"gated pods and placeholders count against {some_of(found)}",
        "Pods beyond it are refused, not queued, so a gang of bare pods may never be complete. "
        "Move the limit to a Queue's max.",
    )


def other_gates(snapshot: Snapshot, deployments: Deployments) -> Finding:
    gates = Counter(
        gate.name
        for pod in Membership(snapshot).managed_pods()
        if state_of(pod) == "Waiting"
        for gate in pod.spec.scheduling_gates
        if gate.name != names.GATE
    )
    found = [f"{gate} is on {counted(count, 'pod')}" for gate, count in gates.items()]
    found += [f"Kueue runs as {key}" for key in _running(deployments, _SYSTEMS["kueue"])]
    if not found:
        return Finding("other-gates", "ok", "no waiting pod has another controller's gate")
    advice = "Muster acts only once other gates are gone. Give each namespace to one controller."
    return Finding("other-gates", "warning", some_of(found), advice)


def dialects(snapshot: Snapshot, deployments: Deployments) -> Finding:
    if deployments is None:
        return hidden("dialects", "all Deployments")
    clashes = {
        name: found[0]
        for name, pattern in _SYSTEMS.items()
        if name in snapshot.installation.dialects and (found := _running(deployments, pattern))
    }
    if not clashes:
        return Finding("dialects", "ok", "none that is on has its real system beside it")
    message = "; ".join(f"{name} is on, and {key} runs too" for name, key in clashes.items())
    values = ",".join(f"dialects.{name}=false" for name in clashes)
    advice = f"Both would act on the same pods. Upgrade the chart with --set {values}."
    return Finding("dialects", "warning", message, advice)


def autoscaler(snapshot: Snapshot, scalers: Collection[str] | None) -> Finding:
    if scalers is None or "queues" in snapshot.denied:
        return hidden("autoscaler", "all Deployments and Queues")
    if not scalers:
        return Finding("autoscaler", "ok", "none was found")
    membership = Membership(snapshot)
    rows = queue_usage(replace(snapshot, fleet={}), membership)
    waiting = [row.name for row in rows if not membership.tree.named(row.name).policy.scale_up]
    if not waiting:
        return Finding("autoscaler", "ok", f"found {some_of(scalers)}; every queue has ScaleUp")
    return Finding(
        "autoscaler",
        "warning",
        f"found {some_of(scalers)}, but whenFull is Wait in {some_of(waiting)}",
        "An autoscaler ignores gated pods, so it will add no nodes for them. "
        "Set whenFull: ScaleUp on those Queues, or in the chart's queueDefaults.",
    )


def _running(deployments: Deployments, pattern: re.Pattern[str]) -> list[str]:
    return [
        key
        for key, one in (deployments or {}).items()
        for containers in (one.spec.template.spec.containers,)
        if one.spec.replicas
        and any(map(pattern.search, (one.metadata.name, *(c.image for c in containers))))
    ]
