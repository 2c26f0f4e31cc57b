"""Checks of the labels and annotations with which a pod speaks to Muster."""

import difflib
import re
from collections.abc import Iterator, Mapping

from muster.api import names
from muster.api.duration import DurationError, parse_duration
from muster_webhook import pod_groups
from muster_webhook.review import quoted

Marks = Mapping[str, str]

# Only the webhook reads this one. It becomes min-member and a pod-group label.
GANG_ANNOTATION = "muster.dev/gang"

_PREFIX = f"{names.GROUP}/"
_NAMING_LABELS = {
    names.QUEUE_LABEL: "Queue",
    names.POD_GROUP_LABEL: "PodGroup",
    names.RESERVATION_LABEL: "Reservation",
}
_PUBLIC = {
    **dict.fromkeys((*_NAMING_LABELS, names.ROLE_LABEL), "label"),
    names.MIN_MEMBER_ANNOTATION: "annotation",
    names.GROUP_SPEC_ANNOTATION: "annotation",
    names.PREFERRED_QUEUE_ANNOTATION: "annotation",
    GANG_ANNOTATION: "annotation",
    names.DURATION_ANNOTATION: "annotation",
    names.PREEMPTIBLE_ANNOTATION: "annotation",
}
_INTERNAL = {names.PLACEHOLDER_LABEL, names.DAEMON_ANNOTATION, *names.OPERATOR_ANNOTATIONS}
_SEGMENT = r"[a-z0-9](?:[-a-z0-9]*[a-z0-9])?"
_OBJECT_NAME = re.compile(rf"{_SEGMENT}(?:\.{_SEGMENT})*")
_COUNT = re.compile(r"[0-9]{1,9}")
_MAX_NAME = 63
_MAX_SUGGESTIONS = 3


def label_field(key: str) -> str:
    return f"metadata.labels[{key}]"


def annotation_field(key: str) -> str:
    return f"metadata.annotations[{key}]"


def refusals(labels: Marks, annotations: Marks) -> Iterator[str]:
    for key, kind in _NAMING_LABELS.items():
        name = labels.get(key)
        if name and not (len(name) <= _MAX_NAME and _OBJECT_NAME.fullmatch(name)):
            yield (
                f"{label_field(key)}: {quoted(name)} cannot be the name of a {kind}; use up to "
                f"{_MAX_NAME} lower-case letters and digits, with '-' or '.' between them"
            )
    yield from _bad_gang(labels, annotations)
    if (duration := annotations.get(names.DURATION_ANNOTATION)) is not None:
        try:
            parse_duration(duration)
        except DurationError as error:
            yield f"{annotation_field(names.DURATION_ANNOTATION)}: {error}"
    for key in (names.PREEMPTIBLE_ANNOTATION, GANG_ANNOTATION):
        if (choice := annotations.get(key, "true")) not in ("true", "false"):
            field = annotation_field(key)
            yield f'{field}: {quoted(choice)} is not understood; write "true" or "false"'


def _bad_gang(labels: Marks, annotations: Marks) -> Iterator[str]:
    count = annotations.get(names.MIN_MEMBER_ANNOTATION)
    if count is not None and not (_COUNT.fullmatch(count) and 1 <= int(count) <= names.MAX_MEMBERS):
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
    if annotations.get(GANG_ANNOTATION) == "true" and count is None and spec is None:
        yield (
            f"{annotation_field(GANG_ANNOTATION)}: the gang has no size, which only a batch Job "
            f"created in a managed namespace supplies; add {names.MIN_MEMBER_ANNOTATION}"
        )


def warnings(labels: Marks, annotations: Marks) -> Iterator[str]:
    if labels.get(names.ROLE_LABEL) and not labels.get(names.POD_GROUP_LABEL):
        field = label_field(names.ROLE_LABEL)
        yield f"{field}: has no effect without the label {names.POD_GROUP_LABEL}"
    if (choice := labels.get(names.STATE_AWARE_LABEL, "true")) not in ("true", "false"):
        field = label_field(names.STATE_AWARE_LABEL)
        yield f'{field}: {quoted(choice)} has no effect; only "false" opts out'
    yield from _unread(labels, "label")
    yield from _unread(annotations, "annotation")


def _unread(marks: Marks, place: str) -> Iterator[str]:
    """A misspelt or misplaced mark would otherwise be ignored in silence."""
    ours = (key for key in marks if key.startswith(_PREFIX) and key not in _INTERNAL)
    for key in [key for key in ours if _PUBLIC.get(key) != place][:_MAX_SUGGESTIONS]:
        known = [name.removeprefix(_PREFIX) for name in _PUBLIC]
        close = difflib.get_close_matches(key.removeprefix(_PREFIX)[:_MAX_NAME], known, n=1)
        meant = (
            f"; did you mean the {_PUBLIC[_PREFIX + close[0]]} {_PREFIX}{close[0]}?"
            if close
            else ""
        )
        yield f"Muster does not read the {place} {quoted(key)} on a pod{meant}"
