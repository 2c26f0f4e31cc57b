"""What a pod requests, summed apart from Muster's own arithmetic."""

from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any

from kubernetes.utils import parse_quantity

Amounts = Counter[str]  # in thousandths


def parse(quantities: Mapping[str, Any] | None) -> Amounts:
    return Counter(
        {
            name: int(parse_quantity(text) * 1000)  # type: ignore[no-untyped-call]
            for name, text in (quantities or {}).items()
        }
    )


def total(parts: Iterable[Amounts]) -> Amounts:
    summed: Amounts = Counter()
    for part in parts:
        summed.update(part)
    return summed


def requests(spec: Mapping[str, Any]) -> Amounts:
    """The most that the pod needs at any moment of its life."""
    sidecars: Amounts = Counter()
    peak: Amounts = Counter()
    for container in spec.get("initContainers", ()):
        peak |= sidecars + _own(container)
        if container.get("restartPolicy") == "Always":
            sidecars += _own(container)
    peak |= sidecars + total(map(_own, spec["containers"]))
    return peak + parse(spec.get("overhead")) + parse({"pods": 1})


def _own(container: Mapping[str, Any]) -> Amounts:
    return parse(container.get("resources", {}).get("requests"))
