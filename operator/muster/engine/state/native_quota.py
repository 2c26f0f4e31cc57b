"""Kubernetes' own ResourceQuotas, which charge a placeholder and the pod that claims it alike."""

from msgspec import Struct

from muster.api.objects import ResourceQuota
from muster.api.quantity import Resources, format_amount, from_millis, parse_millis

# Placeholders always fall under these scopes. Other scopes are left to the API server to judge.
_CERTAIN_SCOPES = {"NotTerminating", "NotBestEffort"}


class NativeQuotas(Struct):
    _by_namespace: dict[str, dict[str, ResourceQuota]] = {}

    def observe(self, key: str, quota: ResourceQuota | None) -> None:
        namespace, name = key.split("/")
        quotas = self._by_namespace.setdefault(namespace, {})
        quotas.pop(name, None)
        if quota and not quota.spec.scope_selector and set(quota.spec.scopes) <= _CERTAIN_SCOPES:
            quotas[name] = quota
        if not quotas:
            del self._by_namespace[namespace]

    def shortfall(self, namespace: str, needed: Resources) -> str:
        """Name the quota that could not take pods of this total size, if there is one."""
        for name, quota in self._by_namespace.get(namespace, {}).items():
            for key, value in quota.spec.hard.items():
                resource = key.removeprefix("requests.").removeprefix("limits.")
                resource = resource.removeprefix("count/")
                hard = from_millis(resource, parse_millis(value))
                used = from_millis(resource, parse_millis(quota.status.used.get(key, 0)))
                if needed.get(resource, 0) > max(hard - used, 0):
                    free, whole, need = (
                        format_amount(resource, amount)
                        for amount in (max(hard - used, 0), hard, needed[resource])
                    )
                    return (
                        f"ResourceQuota {name} has {free} of {whole} {key} free; the placeholders "
                        f"and the pods that will claim them need {need} together"
                    )
        return ""
