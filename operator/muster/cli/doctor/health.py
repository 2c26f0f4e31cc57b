"""Whether Muster's own parts work."""

import base64
from collections.abc import Sequence
from typing import TypeVar

import msgspec
from cryptography import x509

from muster.api import names
from muster.api.duration import format_time, read_time
from muster.api.objects import Object, Pod, View
from muster.cli.doctor.finding import Finding, hidden
from muster.cli.installation import Deployment
from muster.cli.layout import age
from muster.cli.listing import list_if_allowed
from muster.cli.membership import Membership, is_gated
from muster.cli.snapshot import Snapshot
from muster.kube.client import ApiError, Client, api_path

T = TypeVar("T", bound=Object)

_PLURALS = ("queues", "podgroups", "reservations", "flavors")
_REINSTALL = "Run helm upgrade --install with Muster's chart."
_EXPIRY_WARNING = 7 * 86400
_CLOCK_SKEW = 15
# Valid under the restricted Pod Security level, so that only Muster decides its fate.
_PROBE = {
    "metadata": {"generateName": "muster-doctor-"},
    "spec": {
        "securityContext": {"runAsNonRoot": True, "seccompProfile": {"type": "RuntimeDefault"}},
        "containers": [
            {
                "name": "probe",
                "image": "pause",
                "resources": {"limits": {"cpu": "1m", "memory": "8Mi"}},
                "securityContext": {
                    "allowPrivilegeEscalation": False,
                    "capabilities": {"drop": ["ALL"]},
                },
            }
        ],
    },
}


class _ClientConfig(View, frozen=True):
    ca_bundle: str = ""


class _Webhook(View, frozen=True):
    client_config: _ClientConfig = _ClientConfig()


class Configuration(Object, frozen=True):
    webhooks: tuple[_Webhook, ...] = ()


class _LeaseSpec(View, frozen=True):
    holder_identity: str | None = None
    lease_duration_seconds: int = 15
    renew_time: str | None = None


class Lease(Object, frozen=True):
    spec: _LeaseSpec = _LeaseSpec()


async def check_crds(client: Client) -> Finding:
    served = {one["name"] for one in (await client.get(f"/apis/{names.API_VERSION}"))["resources"]}
    if missing := [plural for plural in _PLURALS if plural not in served]:
        return Finding("crds", "failed", f"not served: {', '.join(missing)}", _REINSTALL)
    return Finding("crds", "ok", f"{', '.join(_PLURALS)} are served as {names.API_VERSION}")


async def check_health(
    client: Client, snapshot: Snapshot, namespace: str, now: float
) -> list[Finding]:
    async def named(path: str, view: type[T], name: str) -> list[T] | None:
        found = await list_if_allowed(
            client, path, view, {"fieldSelector": f"metadata.name={name}"}
        )
        return None if found is None else list(found.values())

    home, admission = snapshot.installation.namespace, "admissionregistration.k8s.io/v1"
    mutating, validating = [
        await named(api_path(admission, f"{kind}webhookconfigurations"), Configuration, "muster")
        for kind in ("mutating", "validating")
    ]
    both = None if mutating is None or validating is None else [*mutating, *validating]
    served_by = await named(api_path("apps/v1", "deployments", home), Deployment, "muster-webhook")
    leases = await named(
        api_path("coordination.k8s.io/v1", "leases", home), Lease, "muster-operator"
    )
    return [
        webhook(both, served_by, home),
        certificate(both, now),
        await _try_admission(client, snapshot, namespace),
        leader(leases, home, now),
    ]


def webhook(
    configurations: Sequence[Configuration] | None,
    served_by: Sequence[Deployment] | None,
    home: str,
) -> Finding:
    if configurations is not None and len(configurations) < 2:
        message = f"{len(configurations)} of its 2 webhook configurations exist"
        return Finding("webhook", "failed", message, _REINSTALL)
    if served_by is None:
        return hidden("webhook", f"Deployments in {home}")
    if not served_by:
        return Finding("webhook", "failed", f"{home}/muster-webhook does not exist", _REINSTALL)
    ready, wanted = served_by[0].status.ready_replicas, served_by[0].spec.replicas
    message = f"{ready} of {wanted} replicas are ready"
    if ready and ready >= wanted:
        return Finding("webhook", "ok", message)
    advice = f"See kubectl -n {home} describe deployment muster-webhook."
    return Finding("webhook", "warning" if ready else "failed", message, advice)


def certificate(configurations: Sequence[Configuration] | None, now: float) -> Finding:
    """Judged by the CA that the API server trusts, so that no private key is ever fetched."""
    if configurations is None:
        return hidden("certificate", "webhook configurations")
    advice = "The webhook renews it, or cert-manager does if that is enabled. See their logs."
    bundles = {hook.client_config.ca_bundle for one in configurations for hook in one.webhooks}
    try:
        expires = min(
            max(
                authority.not_valid_after_utc.timestamp()
                for authority in x509.load_pem_x509_certificates(base64.b64decode(bundle))
            )
            for bundle in bundles
        )
    except ValueError:
        return Finding("certificate", "failed", "a webhook has no usable caBundle", advice)
    if expires <= now:
        return Finding("certificate", "failed", f"its CA expired at {format_time(expires)}", advice)
    message = f"its CA is valid for {age(expires - now)} more"
    if expires - now < _EXPIRY_WARNING:
        return Finding("certificate", "warning", message, advice)
    return Finding("certificate", "ok", message)


def leader(leases: Sequence[Lease] | None, home: str, now: float) -> Finding:
    if leases is None:
        return hidden("leader", f"Leases in {home}")
    advice = f"No gate is lifted meanwhile. See kubectl -n {home} describe deploy muster-operator."
    if not leases or not leases[0].spec.holder_identity:
        return Finding("leader", "failed", "no operator holds the Lease", advice)
    spec = leases[0].spec
    silence = now - read_time(spec.renew_time, 0)
    message = f"{spec.holder_identity} renewed the Lease {age(silence)} ago"
    if silence > spec.lease_duration_seconds + _CLOCK_SKEW:
        return Finding("leader", "failed", message, advice)
    return Finding("leader", "ok", message)


async def _try_admission(client: Client, snapshot: Snapshot, namespace: str) -> Finding:
    """A dry run goes through the real webhook and its TLS, and creates nothing."""
    managed = [name for name, one in Membership(snapshot).namespaces.items() if one.managed]
    if managed and namespace not in managed:
        namespace = managed[0]
    elif not managed and snapshot.installation.known and "namespaces" not in snapshot.denied:
        advice = f"Run kubectl label namespace NAME {names.MANAGED_LABEL}=true."
        return Finding("admission", "warning", "no namespace is managed", advice)
    subject = f"a dry-run pod in namespace {namespace}"
    try:
        created = await client.create(api_path("v1", "pods", namespace), _PROBE, {"dryRun": "All"})
    except ApiError as error:
        if error.status == 0:
            raise
        ours = "muster.dev" in error.message and "failed calling webhook" in error.message
        message = f"{subject} was refused: {error.message}"
        return Finding("admission", "failed" if ours else "unknown", message)
    pod = msgspec.convert(created, Pod)
    if is_gated(pod):
        return Finding("admission", "ok", f"{subject} got the gate")
    if names.APPLICATION_LABEL in pod.metadata.labels:
        return Finding("admission", "warning", f"{subject} got no gate: Muster is in observe mode")
    if namespace not in managed:
        advice = f"Have the namespace labelled {names.MANAGED_LABEL}=true."
        return Finding("admission", "warning", f"{subject} got no gate", advice)
    advice = "Pods start with no regard to quotas or gangs until the webhook answers again."
    return Finding("admission", "failed", f"{subject} got no gate", advice)
