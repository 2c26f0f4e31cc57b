"""Checks of the labels and annotations with which a pod speaks to Muster."""

import difflib
from collections.abc import Iterable, Iterator, Mapping

from muster.api import kinds, names
from muster.api.duration import DurationError, parse_duration
from muster.api.labels import group_name, owner_id
from muster.api.objects import Metadata, OwnerReference
from muster_webhook import controls, fields, locality, pod_groups
from muster_webhook.fields import annotation_field, bad_choice, label_field
from muster_webhook.review import quoted

Marks = Mapping[str, str]

_PREFIX = f"{names.GROUP}/"
_NAMING_LABELS = {
    names.QUEUE_LABEL: "Queue",
    names.POD_GROUP_LABEL: "PodGroup",
    names.RESERVATION_LABEL: "Reservation",
}
PUBLIC = {
    **dict.fromkeys((*_NAMING_LABELS, names.ROLE_LABEL), "label"),
    names.MIN_MEMBER_ANNOTATION: "annotation",
    names.GROUP_SPEC_ANNOTATION: "annotation",
    names.PREFERRED_QUEUE_ANNOTATION: "annotation",
    names.GANG_ANNOTATION: "annotation",
    names.DURATION_ANNOTATION: "annotation",
    names.PREEMPTIBLE_ANNOTATION: "annotation",
    **dict.fromkeys((names.FLAVORS_ANNOTATION, *names.TOPOLOGY_ANNOTATIONS), "annotation"),
    **dict.fromkeys(controls.NEUTRAL, "annotation"),
}
_INTERNAL = {
    *(names.PLACEHOLDER_LABEL, names.DAEMON_ANNOTATION, *names.OPERATOR_ANNOTATIONS),
    *(names.INHERITED_ANNOTATION, names.UNSUSPENDED_ANNOTATION, names.WOKEN_ANNOTATION),
    *(names.USER_ANNOTATION, names.USER_FROM_ANNOTATION, names.MOVED_TO_ANNOTATION),
    names.NATIVE_GROUP_ANNOTATION,
}
_SIZED = {(kind.api_version, kind.name) for kind in kinds.OWNERS}
_MAX_SUGGESTIONS = 3


def controllers_gang(metadata: Metadata) -> str:
    return group_name(owner_id(metadata.controller)) if metadata.controller else ""


def has_known_size(owner: OwnerReference | None) -> bool:
    """Whether the operator reads how many pods this controller wants."""
    return owner is not None and (owner.api_version, owner.kind) in _SIZED


def states_size(annotations: Marks) -> bool:
    return names.MIN_MEMBER_ANNOTATION in annotations or names.GROUP_SPEC_ANNOTATION in annotations


def min_member(annotations: Marks) -> int | None:
    return fields.member_count(annotations.get(names.MIN_MEMBER_ANNOTATION, ""))


def refusals(labels: Marks, annotations: Marks, owner: OwnerReference | None) -> Iterator[str]:
    for key, kind in _NAMING_LABELS.items():
        if name := labels.get(key):
            yield from fields.bad_name(label_field(key), name, kind)
    yield from locality.bad_marks(annotations)
    yield from controls.refusals(annotations, {})
    yield from _bad_gang(labels, annotations, owner)
    if (duration := annotations.get(names.DURATION_ANNOTATION)) is not None:
        try:
            parse_duration(duration)
        except DurationError as error:
            yield f"{annotation_field(names.DURATION_ANNOTATION)}: {error}"
    for key in (names.PREEMPTIBLE_ANNOTATION, names.GANG_ANNOTATION):
        if key in annotations:
            yield from bad_choice(annotation_field(key), annotations[key])


def _bad_gang(labels: Marks, annotations: Marks, owner: OwnerReference | None) -> Iterator[str]:
    count = annotations.get(names.MIN_MEMBER_ANNOTATION)
    if count is not None and min_member(annotations) is None:
        yield (
            f"{annotation_field(names.MIN_MEMBER_ANNOTATION)}: {quoted(count)} is not the size of "
            f"a gang; write a whole number from 1 to {names.MAX_MEMBERS}"
        )
    if (spec := annotations.get(names.GROUP_SPEC_ANNOTATION)) is not None:
        yield from pod_groups.bad_annotation(annotation_field(names.GROUP_SPEC_ANNOTATION), spec)
    for key in (names.MIN_MEMBER_ANNOTATION, names.GROUP_SPEC_ANNOTATION):
        if key in annotations and not labels.get(names.POD_GROUP_LABEL):
            field = annotation_field(key)
            yield f"{field}: the gang has no name; add the label {names.POD_GROUP_LABEL}"
    if owner is None and _leaves_size_to_owner(annotations):
        yield (
            f"{annotation_field(names.GANG_ANNOTATION)}: the gang has no size, since the pod has "
            f"no controller; add {names.MIN_MEMBER_ANNOTATION}"
        )


def _leaves_size_to_owner(annotations: Marks) -> bool:
    return annotations.get(names.GANG_ANNOTATION) == "true" and not states_size(annotations)


def warnings(labels: Marks, annotations: Marks, owner: OwnerReference | None) -> Iterator[str]:
    if owner and _leaves_size_to_owner(annotations) and not has_known_size(owner):
        yield (
            f"{annotation_field(names.GANG_ANNOTATION)}: has no effect, since Muster cannot read "
            f"the size of a {quoted(owner.kind)} of {quoted(owner.api_version)}; add "
            f"{names.MIN_MEMBER_ANNOTATION}"
        )
    if labels.get(names.ROLE_LABEL) and not labels.get(names.POD_GROUP_LABEL):
        field = label_field(names.ROLE_LABEL)
        yield f"{field}: has no effect without the label {names.POD_GROUP_LABEL}"
    if not labels.get(names.POD_GROUP_LABEL) and (idle := locality.topology_marks(annotations)):
        yield (
            f"{annotation_field(next(iter(idle)))}: has no effect, since the pod is in no gang; "
            f'add {names.GANG_ANNOTATION}: "true" or the label {names.POD_GROUP_LABEL}'
        )
    if (choice := labels.get(names.STATE_AWARE_LABEL, "true")) not in ("true", "false"):
        field = label_field(names.STATE_AWARE_LABEL)
        yield f'{field}: {quoted(choice)} has no effect; only "false" opts out'
    yield from unread(labels, "label", "a pod")
    yield from unread(annotations, "annotation", "a pod")


def unread(keys: Iterable[str], place: str, subject: str) -> Iterator[str]:
    """A misspelt or misplaced mark would otherwise be ignored in silence."""
    ours = (key for key in keys if key.startswith(_PREFIX) and key not in _INTERNAL)
    for key in [key for key in ours if PUBLIC.get(key) != place][:_MAX_SUGGESTIONS]:
        known = [name.removeprefix(_PREFIX) for name in PUBLIC]
        close = difflib.get_close_matches(key.removeprefix(_PREFIX)[: fields.MAX_NAME], known, n=1)
        meant = (
            f"; did you mean the {PUBLIC[_PREFIX + close[0]]} {_PREFIX}{close[0]}?" if close else ""
        )
        yield f"Muster does not read the {place} {quoted(key)} on {subject}{meant}"
