"""Checks of the flavors and topology that work asks for, in a spec or in a pod's marks."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from muster.api import names
from muster.api.crds import PodGroupSpec, ReservationSpec, Role
from muster.api.locality import flavors_in
from muster_webhook import fields
from muster_webhook.review import quoted

_KEY_MARKS = [key for key in names.TOPOLOGY_ANNOTATIONS if key != names.SLICE_SIZE_ANNOTATION]
_SLICE_MARKS = (names.SLICE_REQUIRED_ANNOTATION, names.SLICE_SIZE_ANNOTATION)
_SLICE_SIZES = f"is not the size of a slice; write a whole number from 1 to {names.MAX_MEMBERS}"


def bad_spec(field: str, spec: PodGroupSpec | Role | ReservationSpec) -> Iterator[str]:
    yield from bad_flavor_names(f"{field}.flavors", spec.flavors)
    if (topology := spec.topology) is None:
        return
    for name, key in (("required", topology.required), ("preferred", topology.preferred)):
        if key:
            yield from fields.bad_label_key(f"{field}.topology.{name}", key)
    if slices := topology.slices:
        yield from fields.bad_label_key(f"{field}.topology.slices.required", slices.required)
        if not 1 <= slices.size <= names.MAX_MEMBERS:
            yield f"{field}.topology.slices.size: {quoted(str(slices.size))} {_SLICE_SIZES}"


def bad_flavor_names(field: str, flavors: Sequence[str]) -> Iterator[str]:
    if len(flavors) > names.MAX_FLAVORS:
        yield f"{field}: names {len(flavors)} Flavors; list at most {names.MAX_FLAVORS}"
        return
    for name, count in Counter(flavors).items():
        yield from fields.bad_name(field, name, "Flavor")
        if count > 1:
            yield f"{field}: names {quoted(name)} {count} times; list it once"


def bad_marks(annotations: Mapping[str, str]) -> Iterator[str]:
    """An empty value counts as absent, as it does for the operator."""
    if names.FLAVORS_ANNOTATION in annotations:
        field = fields.annotation_field(names.FLAVORS_ANNOTATION)
        yield from bad_flavor_names(field, flavors_in(annotations))
    if not (given := topology_marks(annotations)):
        return
    for key in _KEY_MARKS:
        if key in given:
            yield from fields.bad_label_key(fields.annotation_field(key), given[key])
    size = given.get(names.SLICE_SIZE_ANNOTATION)
    if size and fields.member_count(size) is None:
        field = fields.annotation_field(names.SLICE_SIZE_ANNOTATION)
        yield f"{field}: {quoted(size)} {_SLICE_SIZES}"
    for key, other in (_SLICE_MARKS, _SLICE_MARKS[::-1]):
        if key in given and other not in given:
            field = fields.annotation_field(key)
            yield f"{field}: slices need both a size and a node label; add the annotation {other}"


def topology_marks(annotations: Mapping[str, str]) -> dict[str, str]:
    present = (key for key in names.TOPOLOGY_ANNOTATIONS if key in annotations)
    return {key: text for key in present if (text := annotations[key].strip())}
