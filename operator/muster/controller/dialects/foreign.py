"""What every dialect's PodGroup has in common, and what a dialect must say about its own."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from muster.api.crds import PodGroupSpec
from muster.api.lenient import parse_resource_map
from muster.api.objects import Object, View
from muster.api.quantity import Quantity, parse_millis


class ForeignStatus(View, frozen=True):
    phase: str = ""


class ForeignGroup(Object, frozen=True):
    spec: dict[str, Any] = {}  # decoded later, so that a broken one can be told so
    status: ForeignStatus = ForeignStatus()


class Translation(NamedTuple):
    spec: PodGroupSpec
    queue: str = ""
    ignored: tuple[str, ...] = ()  # the fields that are set but not honoured


@dataclass(frozen=True)
class Kind:
    group: str
    version: str
    dialects: tuple[str, ...]  # it is followed if any of these is on
    translate: Callable[[Mapping[str, Any]], Translation]
    phase: Callable[[str], str] | None = None  # its word for a phase of ours
    built_in: tuple[str, ...] = ()  # if it has no CRD: the versions that are read, newest first
    name: str = "PodGroup"

    @property
    def plural(self) -> str:
        return f"{self.name.lower()}s"


def min_resources(stated: Mapping[str, Any] | None) -> dict[str, Quantity]:
    """Controllers fill this in as for a ResourceQuota, with limits and counts beside requests."""
    prefixed = {key: value for key, value in (stated or {}).items() if key.startswith("requests.")}
    requests = {key.removeprefix("requests."): value for key, value in prefixed.items()} | {
        key: value
        for key, value in (stated or {}).items()
        if not key.startswith(("requests.", "limits.", "count/", "attachable-volumes-"))
    }
    try:
        amounts = parse_resource_map(requests)
    except ValueError as error:
        raise ValueError(f"minResources: {error}") from None
    return {name: text for name, text in amounts.items() if name != "pods" and parse_millis(text)}
