"""Resource maps of other batch systems, read the way people type them."""

import re

from muster.api.quantity import QuantityError, parse_millis

_NATIVE = ("cpu", "memory", "pods", "ephemeral-storage")
_SEGMENT = r"[A-Za-z0-9](?:[A-Za-z0-9_.-]*[A-Za-z0-9])?"
_NAME = re.compile(rf"(?:{_SEGMENT}/)?{_SEGMENT}")
_MAX_NAME = 253


def parse_resource_map(value: object) -> dict[str, str]:
    """Turn a decoded JSON object into Kubernetes resource names and quantity strings."""
    if not isinstance(value, dict):
        raise ValueError('expected an object of quantities, such as {"cpu": "4", "memory": "8Gi"}')
    resources: dict[str, str] = {}
    spellings: dict[str, str] = {}
    for key, amount in value.items():
        name = _resource_name(str(key))
        if name in spellings:
            raise ValueError(f"{spellings[name]!r} and {key!r} both set {name}; keep one")
        spellings[name] = key
        resources[name] = _quantity(key, amount)
    return resources


def _resource_name(key: str) -> str:
    name = key.strip()
    if len(name) > _MAX_NAME or not _NAME.fullmatch(name):
        raise ValueError(f"{key[:64]!r} is not a resource name, such as cpu or nvidia.com/gpu")
    lower = name.lower()
    if lower == "vcore":
        return "cpu"
    if lower.startswith("hugepages-"):
        return "hugepages-" + name.partition("-")[2].title()
    if lower in _NATIVE:
        return lower
    # A vendor's name may hold capitals (huawei.com/Ascend910). Those of the GPUs never do.
    domain, slash, rest = name.rpartition("/")
    return domain.lower() + slash + ("gpu" if rest.lower() == "gpu" else rest)


def _quantity(key: str, amount: object) -> str:
    if isinstance(amount, bool) or not isinstance(amount, str | int | float):
        raise ValueError(f'{key}: expected a quantity, such as 2 or "8Gi"')
    text = str(amount).strip()
    try:
        parse_millis(text)
    except QuantityError as error:
        raise ValueError(f"{key}: {error}") from None
    return text
