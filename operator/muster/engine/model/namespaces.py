"""Which namespaces are managed, and where their pods are queued by default."""

from collections.abc import Mapping
from typing import NamedTuple

from muster.api import names
from muster.api.objects import Metadata
from muster.engine.model.settings import Settings


class Namespace(NamedTuple):
    name: str
    labels: Mapping[str, str]
    managed: bool
    queue: str


class Namespaces(dict[str, Namespace]):
    """A namespace that has not been seen yet reads as unmanaged."""

    def __missing__(self, name: str) -> Namespace:
        return Namespace(name, {}, False, name)


def read_namespace(metadata: Metadata, settings: Settings) -> Namespace:
    wanted = settings.manage_all_namespaces or metadata.labels.get(names.MANAGED_LABEL) == "true"
    return Namespace(
        metadata.name,
        metadata.labels,
        wanted and metadata.name not in settings.excluded_namespaces,
        metadata.annotations.get(names.QUEUE_ANNOTATION, "").strip() or metadata.name,
    )
