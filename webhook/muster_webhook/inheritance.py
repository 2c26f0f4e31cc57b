"""How the marks on a workload itself reach its pods.

They travel in one annotation of its template, as JSON. Copied key by key, they could not be told
from the template's own marks, and a later apply would fight over them.
"""

from collections.abc import Collection

import msgspec
from msgspec.structs import replace

from muster.api import names
from muster.api.objects import Metadata, View
from muster_webhook import fields, marks
from muster_webhook.dialects import yunikorn
from muster_webhook.dialects.translation import DIALECTS


class Marks(View, frozen=True):
    labels: dict[str, str] = {}
    annotations: dict[str, str] = {}

    def by_place(self) -> dict[tuple[str, str], str]:
        return {
            **{("label", key): value for key, value in self.labels.items()},
            **{("annotation", key): value for key, value in self.annotations.items()},
        }

    def without(self, metadata: Metadata) -> "Marks":
        return Marks(
            {k: v for k, v in self.labels.items() if k not in metadata.labels},
            {k: v for k, v in self.annotations.items() if k not in metadata.annotations},
        )

    def encode(self) -> str:
        """Sorted, since a template that differs by a byte is rolled out."""
        return msgspec.json.encode(self, order="deterministic").decode() if self.by_place() else ""


def passed_down(metadata: Metadata, dialects: Collection[str], scheduler: str) -> Marks:
    """Those of a workload's labels and annotations that count for its pods."""
    labels = {key for key, place in marks.PUBLIC.items() if place == "label"}
    annotations = marks.PUBLIC.keys() - labels
    for name in dialects:
        labels.update(DIALECTS[name].labels)
        annotations.update(key.lower() for key in DIALECTS[name].annotations)
    if "yunikorn" in dialects:
        labels.update(key.lower() for key in yunikorn.plain_labels(metadata.labels, scheduler))
    return Marks(
        {k: v for k, v in metadata.labels.items() if v and k.lower() in labels},
        {k: v for k, v in metadata.annotations.items() if v and k.lower() in annotations},
    )


def inherited_by(metadata: Metadata) -> Marks:
    return (names.INHERITED_ANNOTATION in metadata.annotations and _decode(metadata)) or Marks()


def with_inherited(metadata: Metadata) -> Metadata:
    """Its own marks win: a controller that selects on a label would otherwise lose the pod."""
    if names.INHERITED_ANNOTATION not in metadata.annotations:
        return metadata
    inherited = inherited_by(metadata)
    return replace(
        metadata,
        labels=inherited.labels | metadata.labels,
        annotations=inherited.annotations | metadata.annotations,
    )


def refusals(metadata: Metadata) -> list[str]:
    if names.INHERITED_ANNOTATION not in metadata.annotations or _decode(metadata) is not None:
        return []
    field = fields.annotation_field(names.INHERITED_ANNOTATION)
    return [f"{field}: is not as Muster writes it; remove it"]


def _decode(metadata: Metadata) -> Marks | None:
    try:
        return msgspec.json.decode(metadata.annotations[names.INHERITED_ANNOTATION], type=Marks)
    except (msgspec.DecodeError, RecursionError):
        return None
