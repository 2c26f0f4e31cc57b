"""What a pod's marks say about its flavors, its gang's topology and its rank."""

from collections.abc import Mapping

from muster.api import names
from muster.api.crds import Slices, Topology

Marks = Mapping[str, str]

_INDEX_KEYS = ("batch.kubernetes.io/job-completion-index", "apps.kubernetes.io/pod-index")
NO_RANK = -1


def flavors_in(annotations: Marks) -> tuple[str, ...]:
    listed = (name.strip() for name in annotations.get(names.FLAVORS_ANNOTATION, "").split(","))
    return tuple(dict.fromkeys(filter(None, listed)))


def topology_in(annotations: Marks) -> Topology | None:
    """The webhook has refused what cannot be read here."""
    required, preferred, sliced, size, _ = (
        annotations.get(key, "").strip() for key in names.TOPOLOGY_ANNOTATIONS
    )
    slices = Slices(_number(size), sliced) if sliced and _number(size) > 0 else None
    return Topology(required, preferred, slices) if required or preferred or slices else None


def rank_in(labels: Marks, annotations: Marks) -> int:
    named = annotations.get(names.RANK_LABEL_ANNOTATION, "").strip()
    texts = (labels.get(key) or annotations.get(key) for key in (named, *_INDEX_KEYS))
    return _number(next(filter(None, texts), ""))


def _number(text: str) -> int:
    return int(text) if text.isascii() and text.isdecimal() and len(text) < 10 else NO_RANK
