"""What an end-to-end test does to the sandbox, in the words of the test."""

from __future__ import annotations

import contextlib
import itertools
import subprocess
from collections.abc import Callable, Iterable, Iterator, Sequence
from decimal import Decimal
from typing import TypeVar

from kubernetes.utils import parse_quantity

from support import manifests, storage
from support.manifests import Amount, Manifest, Strings
from support.rest import ApiError, Rest
from support.sandbox import Sandbox
from support.waiting import TIMEOUT, eventually

T = TypeVar("T")

GATE = "muster.dev/admission"
ADMITTED = "muster.dev/Admitted"
SYSTEM_NAMESPACE = "muster-system"
SYSTEM_KEY = "sandbox.muster.dev/system"
OPERATOR = "muster-operator"
WEBHOOK = "muster-webhook"

# Names are never reused, so a late event from one test cannot reach the next.
_serial = itertools.count(1)


def condition(manifest: Manifest, kind: str = ADMITTED) -> Manifest:
    """The object's condition of that type, or an empty dict."""
    conditions = manifest.get("status", {}).get("conditions") or []
    return next((entry for entry in conditions if entry["type"] == kind), {})


def has_gate(pod: Manifest) -> bool:
    return {"name": GATE} in pod["spec"].get("schedulingGates", [])


class Cluster(Rest):
    """Every `namespace` argument defaults to the test's own managed namespace."""

    def __init__(self, sandbox: Sandbox) -> None:
        super().__init__(sandbox.kubeconfig)
        self.sandbox = sandbox
        self.namespace = self.new_namespace()
        self._probe_namespace = ""

    def new_namespace(
        self,
        name: str | None = None,
        *,
        managed: bool = True,
        labels: Strings | None = None,
        annotations: Strings | None = None,
    ) -> str:
        name = name or f"test-{next(_serial)}"
        labels = ({"muster.dev/managed": "true"} if managed else {}) | dict(labels or {})
        metadata = {"name": name, "labels": labels, "annotations": dict(annotations or {})}
        self.create({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata})
        # Pods are refused until the controller manager has made this account.
        eventually(lambda: self.exists("ServiceAccount", "default", name))
        return name

    def add_nodes(
        self,
        count: int = 1,
        *,
        cpu: Amount = 8,
        memory: Amount = "32Gi",
        gpu: Amount = None,
        pods: int = 110,
        labels: Strings | None = None,
        taints: Sequence[Strings] = (),
    ) -> list[str]:
        """Add nodes, wait until they are ready for pods, and return their names."""
        allocatable = manifests.resources(cpu, memory, gpu) | {"pods": str(pods)}
        names = [f"node-{next(_serial)}" for _ in range(count)]
        for name in names:
            # The kubelet adds this too, but anti-affinity would not hold until it has.
            own = {"kubernetes.io/hostname": name, **(labels or {})}
            self.create(manifests.node(name, allocatable, own, taints))
        for name in names:
            self.wait_node_ready(name)
        return names

    def wait_node_ready(self, name: str) -> None:
        def is_ready() -> bool:
            node = self.get("Node", name)
            taints = {taint["key"] for taint in node["spec"].get("taints", [])}
            ready = condition(node, "Ready").get("status") == "True"
            return ready and "node.kubernetes.io/not-ready" not in taints

        self.eventually(is_ready, what=f"node {name} to be ready")

    def add_priority_class(self, name: str, value: int, **fields: object) -> None:
        """Pods that name the class are refused until the API server's cache has it."""
        self.create(manifests.priority_class(name, value, **fields))

        def is_usable() -> bool:
            with contextlib.suppress(ApiError):
                trial = self.create(manifests.pod("trial", priorityClassName=name), dry_run=True)
                return trial["spec"]["priority"] == value
            return False

        self.eventually(is_usable, what=f"PriorityClass {name} to be usable")

    def wait_observed(self, queue: str) -> None:
        """Queues have a watch of their own, so `settle` says nothing about them."""

        def is_observed() -> bool:
            stored = self.get("Queue", queue)
            seen = {entry["observedGeneration"] for entry in stored["status"]["conditions"]}
            return seen == {stored["metadata"]["generation"]}

        self.eventually(is_observed, what=f"the operator to observe queue {queue}")

    def add_volume(self, *, zone: str | None = None, storage_class: str = "") -> str:
        name = f"volume-{next(_serial)}"
        self.create(storage.volume(name, zone=zone, storage=storage_class))
        self._wait_storage("PersistentVolume", name, "Available")
        return name

    def add_bound_claim(
        self, name: str, namespace: str | None = None, *, zone: str | None = None
    ) -> None:
        self.create(storage.claim(name, volumeName=self.add_volume(zone=zone)), namespace)
        self.wait_bound(name, namespace)

    def wait_bound(self, claim: str, namespace: str | None = None) -> None:
        self._wait_storage("PersistentVolumeClaim", claim, "Bound", namespace)

    def _wait_storage(self, kind: str, name: str, phase: str, namespace: str | None = None) -> None:
        def touched_phase() -> str:
            # The volume controller retries only when the object changes, or else every 15 s.
            touch = {"metadata": {"annotations": {"example.com/touch": str(next(_serial))}}}
            return self.patch(kind, name, touch, namespace)["status"]["phase"]

        self.eventually(lambda: touched_phase() == phase, what=f"{kind} {name} to be {phase}")

    def kubectl(
        self, *arguments: str, stdin: str | None = None, check: bool = True
    ) -> subprocess.CompletedProcess[str]:
        """Runs in the test's namespace, unless the arguments name another."""
        scope = f"--namespace={self.namespace}"
        return self.sandbox.tool("kubectl", scope, *arguments, stdin=stdin, check=check)

    def helm(self, *arguments: str, check: bool = True) -> subprocess.CompletedProcess[str]:
        if arguments[0] == "upgrade":  # `scale` takes the Deployments' replicas from Helm
            arguments += ("--force-conflicts",)
        return self.sandbox.tool("helm", f"--namespace={SYSTEM_NAMESPACE}", *arguments, check=check)

    def eventually(
        self, predicate: Callable[[], T | None], timeout: float = TIMEOUT, *, what: str = ""
    ) -> T:
        """Wait for a true result and return it. A failure lists the pods and why they wait."""
        __tracebackhide__ = True
        return eventually(predicate, timeout, what=what, explain=self._describe_pods)

    def pod_names(self, labels: str | None = None, namespace: str | None = None) -> list[str]:
        return [pod["metadata"]["name"] for pod in self.list("Pod", namespace, labels=labels)]

    def wait_pods(self, job: str, count: int, namespace: str | None = None) -> list[str]:
        """Wait until a Job has made `count` pods, and return their names."""

        def names() -> list[str] | None:
            found = self.pod_names(f"job-name={job}", namespace)
            return found if len(found) == count else None

        return self.eventually(names, what=f"Job {job} to have {count} pods")

    def is_gated(self, name: str, namespace: str | None = None) -> bool:
        return has_gate(self.get("Pod", name, namespace))

    def node_of(self, name: str, namespace: str | None = None) -> str | None:
        return self.get("Pod", name, namespace)["spec"].get("nodeName")

    def phase(self, name: str, namespace: str | None = None, *, kind: str = "Pod") -> str | None:
        return self.get(kind, name, namespace).get("status", {}).get("phase")

    def wait_phase(
        self,
        name: str,
        phase: str,
        namespace: str | None = None,
        *,
        kind: str = "Pod",
        timeout: float = TIMEOUT,
    ) -> None:
        self.eventually(
            lambda: self.phase(name, namespace, kind=kind) == phase,
            timeout,
            what=f"{kind} {name} to be {phase}",
        )

    def wait_running(
        self, names: str | Iterable[str], namespace: str | None = None, *, timeout: float = TIMEOUT
    ) -> None:
        for name in [names] if isinstance(names, str) else names:
            self.wait_phase(name, "Running", namespace, timeout=timeout)

    def wait_gone(self, kind: str, name: str, namespace: str | None = None) -> None:
        self.eventually(lambda: not self.exists(kind, name, namespace), what=f"{kind} {name} to go")

    def wait_reason(
        self,
        name: str,
        reason: str,
        namespace: str | None = None,
        *,
        kind: str = "Pod",
        saying: str = "",
        timeout: float = TIMEOUT,
    ) -> str:
        """Wait for that reason in the Admitted condition, and return the message.

        A message can be rewritten under the same reason, so name its words in `saying`.
        """

        def matching() -> Manifest:
            manifest = self.get(kind, name, namespace)
            found = condition(manifest, ADMITTED if kind == "Pod" else "Admitted")
            assert found.get("reason") == reason, f"its condition is {found}"
            assert saying in found["message"], f"its message lacks {saying!r}: {found}"
            return found

        return self.eventually(matching, timeout, what=f"{kind} {name} to say {reason}")["message"]

    def finish(self, name: str, namespace: str | None = None, *, failed: bool = False) -> None:
        """Make a pod's containers exit, and wait until the kubelet has reported it."""
        self.wait_running(name, namespace)
        annotations = {
            "sandbox.muster.dev/run-for": "0s",
            "sandbox.muster.dev/exit-code": "1" if failed else "0",
        }
        self.patch("Pod", name, {"metadata": {"annotations": annotations}}, namespace)
        self.wait_phase(name, "Failed" if failed else "Succeeded", namespace)

    def events(self, kind: str, name: str, namespace: str | None = None) -> list[Manifest]:
        """The Events about the object that now has this name."""
        uid = self.get(kind, name, namespace)["metadata"]["uid"]
        return self.list("Event", "*", fields=f"involvedObject.uid={uid}")

    def wait_event(self, kind: str, name: str, reason: str) -> Manifest:
        def matching() -> Manifest:
            return {event["reason"]: event for event in self.events(kind, name)}[reason]

        return self.eventually(matching, what=f"a {reason} Event on {kind} {name}")

    def wait_status(self, kind: str, name: str, **fields: object) -> Manifest:
        """Wait until the status has these values, and return all of it."""

        def matching() -> Manifest:
            status = self.get(kind, name)["status"]
            assert {key: status.get(key) for key in fields} == fields, status
            return status

        return self.eventually(matching, what=f"{kind} {name} to report {fields}")

    def used(self, queue: str, resource: str = "cpu", field: str = "used") -> Decimal:
        """What a Queue's status says is charged, or borrowed."""
        amounts = self.get("Queue", queue)["status"].get(field) or {}
        return parse_quantity(amounts.get(resource, 0))

    def wait_used(self, queue: str, amount: Amount, resource: str = "cpu") -> None:
        def matches() -> bool:
            used = self.used(queue, resource)
            assert used == parse_quantity(amount), f"it uses {used}"
            return True

        self.eventually(matches, what=f"queue {queue} to use {amount} {resource}")

    def start(self, name: str, namespace: str | None = None, **template: object) -> str | None:
        """Create a pod, wait until it runs, and return its node."""
        self.create(manifests.pod(name, **template), namespace)
        self.wait_running(name, namespace)
        return self.node_of(name, namespace)

    def gated(self, labels: str | None = None) -> set[str]:
        return {pod["metadata"]["name"] for pod in self.list("Pod", labels=labels) if has_gate(pod)}

    def wait_unschedulable(self, name: str, namespace: str | None = None) -> None:
        def reason() -> str:
            return condition(self.get("Pod", name, namespace), "PodScheduled")["reason"]

        self.eventually(lambda: reason() == "Unschedulable", what=f"the scheduler to refuse {name}")

    def webhook_calls(self, name: str = "") -> int:
        """How often the API server has called webhooks whose name contains `name`."""
        metric = "apiserver_admission_webhook_request_total{"
        lines = self.request("GET", "/metrics").splitlines()
        counts = (line.split()[-1] for line in lines if line.startswith(metric) and name in line)
        return sum(int(float(count)) for count in counts)

    def settle(self) -> None:
        """Return once the operator has decided on every pod created so far.

        Pods reach it in order, so the lift of a newer one shows that it saw the older ones.
        Call this before asserting that something did not happen.
        """
        self._probe_namespace = namespace = self._probe_namespace or self.new_namespace()
        name = f"probe-{next(_serial)}"
        tolerations = [{"key": SYSTEM_KEY, "operator": "Exists"}]
        probe = manifests.pod(name, nodeSelector={SYSTEM_KEY: "true"}, tolerations=tolerations)
        assert has_gate(self.create(probe, namespace)), "the webhook did not gate the probe pod"
        self.eventually(lambda: not self.is_gated(name, namespace), what="the probe pod's lift")
        self.delete("Pod", name, namespace, grace=0)

    def system_pods(self, deployment: str = OPERATOR) -> list[Manifest]:
        selector = self.get("Deployment", deployment, SYSTEM_NAMESPACE)["spec"]["selector"]
        labels = ",".join(f"{key}={value}" for key, value in selector["matchLabels"].items())
        return self.list("Pod", SYSTEM_NAMESPACE, labels=labels)

    def wait_rolled_out(self) -> None:
        def is_done(name: str) -> bool:
            deployment = self.get("Deployment", name, SYSTEM_NAMESPACE)
            status, wanted = deployment["status"], deployment["spec"]["replicas"]
            return (
                status["observedGeneration"] == deployment["metadata"]["generation"]
                and status["updatedReplicas"] == status["readyReplicas"] == wanted
                and len(self.system_pods(name)) == wanted
            )

        self.eventually(lambda: is_done(WEBHOOK) and is_done(OPERATOR), 120)

    def restart(self, deployment: str, *, kill: bool = False) -> None:
        """Replace a Deployment's pods, by SIGTERM or SIGKILL, and wait for the new ones."""
        old = [pod["metadata"]["name"] for pod in self.system_pods(deployment)]
        for name in old:
            self.delete("Pod", name, SYSTEM_NAMESPACE, grace=0 if kill else None)
        self._wait_replicas(deployment, len(old))

    def restart_operator(self, kill: bool = False) -> None:
        self.restart(OPERATOR, kill=kill)

    @contextlib.contextmanager
    def stopped(self, deployment: str) -> Iterator[None]:
        replicas = self.get("Deployment", deployment, SYSTEM_NAMESPACE)["spec"]["replicas"]
        try:
            self.scale(deployment, 0)
            yield
        finally:
            self.scale(deployment, replicas)

    def operator_stopped(self) -> contextlib.AbstractContextManager[None]:
        return self.stopped(OPERATOR)

    def scale(self, deployment: str, replicas: int) -> None:
        self.patch("Deployment", deployment, {"spec": {"replicas": replicas}}, SYSTEM_NAMESPACE)
        self._wait_replicas(deployment, replicas)

    def _wait_replicas(self, deployment: str, replicas: int) -> None:
        def states() -> list[bool]:
            return [
                condition(pod, "Ready").get("status") == "True"
                and "deletionTimestamp" not in pod["metadata"]
                for pod in self.system_pods(deployment)
            ]

        what = f"{deployment} to have {replicas} ready pods and no others"
        self.eventually(lambda: states() == [True] * replicas, 60, what=what)

    def _describe_pods(self) -> str:
        try:
            pods = self.list("Pod", "*")
        except ApiError as error:
            return f"cannot list pods: {error}"
        return "\n".join(map(_describe, pods[:40]))


def _describe(pod: Manifest) -> str:
    state = "gated" if has_gate(pod) else pod["status"].get("phase")
    cause = condition(pod) or condition(pod, "PodScheduled")
    return (
        f"  {pod['metadata']['namespace']}/{pod['metadata']['name']}: {state}"
        f" on {pod['spec'].get('nodeName', 'no node')}"
        f" {cause.get('reason', '')} {cause.get('message', '')}"
    ).rstrip()
