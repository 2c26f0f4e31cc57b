"""Resource names that Muster derives. Each is a text, so that it can stand wherever a name does."""

import hashlib
from collections.abc import Mapping
from functools import lru_cache
from typing import TypeVar

from muster.api.names import DEVICE_CLASS_SUFFIX, IMPLICIT_RESOURCE_PREFIX

T = TypeVar("T")

_LONGEST_SELECTOR = 120
_NATIVE = ("cpu", "memory", "ephemeral-storage", "pods")


class Flavored(str):
    """A resource, counted on the nodes of one flavor."""

    resource: str
    flavor: str


class DeviceSet(str):
    """The devices of a class that match some selectors. Nodes have these; queues do not."""

    device_class: str
    selectors: tuple[str, ...]


@lru_cache(maxsize=4096)
def flavored(resource: str, flavor: str) -> Flavored:
    name = Flavored(f"{resource} in flavor {flavor}")
    name.resource, name.flavor = resource, flavor
    return name


@lru_cache(maxsize=4096)
def device_set(device_class: str, selectors: tuple[str, ...] = ()) -> DeviceSet:
    # The text is for people, and short. The digest keeps different selectors apart.
    text = " ".join(" && ".join(selectors).split())
    if len(selectors) > 1 or (text != "".join(selectors)) or len(text) > _LONGEST_SELECTOR:
        digest = hashlib.blake2s(repr(selectors).encode(), digest_size=6).hexdigest()
        text = f"{text[:_LONGEST_SELECTOR]} [{digest}]"
    where = f" where {text}" if selectors else ""
    name = DeviceSet(f"{device_class} devices{where}")
    name.device_class, name.selectors = device_class, selectors
    return name


def class_resource(device_class: str) -> str:
    return device_class + DEVICE_CLASS_SUFFIX


def is_class_resource(name: str) -> bool:
    return name.endswith(DEVICE_CLASS_SUFFIX)


def is_requestable(name: str) -> bool:
    """No pod can request `gpu`, or ResourceQuota's `requests.cpu`, so a limit on it is none."""
    possible = name in _NATIVE or name.startswith("hugepages-") or "/" in name
    counted = name.startswith(("requests.", "limits.", "count/"))
    return is_class_resource(name) or (possible and not counted)


def implicit_resource(device_class: str) -> str:
    """The extended resource that every class serves, whatever its `extendedResourceName`."""
    return IMPLICIT_RESOURCE_PREFIX + device_class


def is_implicit_resource(name: str) -> bool:
    return name.startswith(IMPLICIT_RESOURCE_PREFIX)


def without_classes(amounts: Mapping[str, T]) -> dict[str, T]:
    """What a container can request."""
    return {name: amount for name, amount in amounts.items() if not is_class_resource(name)}


def unflavored(name: str) -> str:
    return name.resource if isinstance(name, Flavored) else name


def is_stated(name: str) -> bool:
    """Whether it is a name that a person could have written."""
    return type(name) is str


def is_device(name: str) -> bool:
    return "/" in name and is_stated(name)


def takes_room(name: str) -> bool:
    """The others are in a pod's requests only for its quota."""
    return not (isinstance(name, Flavored) or is_class_resource(name) or is_implicit_resource(name))


def with_flavor(amounts: Mapping[str, int], flavor: str) -> dict[str, int]:
    """Each amount under its own name, and under that of this flavor alone, if there is one."""
    plain = {name: n for name, n in amounts.items() if not isinstance(name, Flavored)}
    if flavor:
        plain |= {flavored(name, flavor): n for name, n in plain.items() if is_stated(name)}
    return plain


def stated(amounts: Mapping[str, int]) -> dict[str, int]:
    return {name: amount for name, amount in amounts.items() if is_stated(name)}


def by_flavor(amounts: Mapping[str, int]) -> dict[str, dict[str, int]]:
    parts: dict[str, dict[str, int]] = {}
    for name, amount in amounts.items():
        if isinstance(name, Flavored):
            parts.setdefault(name.flavor, {})[name.resource] = amount
    return parts
