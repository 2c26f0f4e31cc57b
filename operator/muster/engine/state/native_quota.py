"""Kubernetes' own ResourceQuotas, which charge gated pods and placeholders like any other."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from msgspec import Struct

from muster.api.aside import Batch
from muster.api.footprint import resource_of
from muster.api.names import Why
from muster.api.objects import ResourceQuota
from muster.api.quantity import Resources, format_amount, from_millis, parse_millis
from muster.engine.model.decisions import Ref
from muster.engine.model.pod import Pod

# Placeholders and services fall under these scopes. Others are the API server's to judge.
_CERTAIN_SCOPES = {"NotTerminating", "NotBestEffort"}
_FOR_PODS = re.compile(r"(count/)?pods|cpu|memory|limits\..+|requests\.(?!storage$).+")


class Key(NamedTuple):
    quota: str
    name: str  # in `spec.hard`


class Limit(NamedTuple):
    hard: int
    used: int
    lasting: int = 0  # by running services, which are not going to end

    @property
    def free(self) -> int:
        return max(self.hard - self.used, 0)


class QuotaWait(NamedTuple):
    why: Why
    aside: bool  # it is to have no pods
    patient: bool  # Muster sees to its turn, so the wait is no ground for a timeout


class NativeQuotas(Struct):
    waits: dict[Ref, QuotaWait] = {}  # `QuotaLine` writes these
    _by_namespace: dict[str, dict[str, ResourceQuota]] = {}

    def observe(self, key: str, quota: ResourceQuota | None) -> None:
        namespace, name = key.split("/")
        quotas = self._by_namespace.setdefault(namespace, {})
        quotas.pop(name, None)
        if quota:
            quotas[name] = quota
        if not quotas:
            del self._by_namespace[namespace]

    def cover(self, namespace: str) -> bool:
        return namespace in self._by_namespace

    def limits(self, namespace: str, services: Sequence[Pod] = ()) -> dict[Key, Limit]:
        limits = {}
        for name, quota in self._by_namespace.get(namespace, {}).items():
            counted = services if _is_certain(quota) else ()
            for key, hard in quota.spec.hard.items():
                resource, used = resource_of(key), quota.status.used.get(key, 0)
                limits[Key(name, key)] = Limit(
                    from_millis(resource, parse_millis(hard)),
                    from_millis(resource, parse_millis(used)),
                    sum(pod.requests.get(resource, 0) for pod in counted),
                )
        return limits

    def full(self, namespace: str) -> Key | None:
        """A limit on what pods use that has been reached."""
        reached = (k for k, limit in self.limits(namespace).items() if 0 < limit.hard <= limit.used)
        return next((key for key in reached if _FOR_PODS.fullmatch(key.name)), None)

    def charge(self, namespace: str, batches: Iterable[Batch]) -> Counter[Key]:
        total = Counter[Key]()
        for batch in batches:
            for name, quota in self._by_namespace.get(namespace, {}).items():
                for key in quota.spec.hard if batch.each.falls_under(quota.spec) else ():
                    total[Key(name, key)] += batch.each.amount(key) * batch.count
        return +total

    def shortfall(self, namespace: str, needed: Resources) -> str:
        """Name the quota that could not take pods of this total size, if there is one."""
        for key, limit in self.limits(namespace).items() if needed else ():
            resource, quota = resource_of(key.name), self._by_namespace[namespace][key.quota]
            if needed.get(resource, 0) > limit.free and _is_certain(quota):
                free, whole, need = (
                    format_amount(resource, amount)
                    for amount in (limit.free, limit.hard, needed[resource])
                )
                return (
                    f"ResourceQuota {key.quota} has {free} of {whole} {key.name} free; the "
                    f"placeholders and the pods that will claim them need {need} together"
                )
        return ""


def _is_certain(quota: ResourceQuota) -> bool:
    return not quota.spec.scope_selector and set(quota.spec.scopes) <= _CERTAIN_SCOPES
