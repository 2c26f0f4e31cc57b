"""Checks of the labels and annotations with which a pod speaks to Muster."""

import difflib
import re
from collections.abc import Iterator, Mapping

from muster.api import names
from muster.api.duration import DurationError, parse_duration
from muster_webhook.review import quoted

Marks = Mapping[str, str]

_PREFIX = f"{names.GROUP}/"
_NAMING_LABELS = {
    names.QUEUE_LABEL: "Queue",
    names.POD_GROUP_LABEL: "PodGroup",
    names.RESERVATION_LABEL: "Reservation",
}
_PUBLIC = {
    **dict.fromkeys((*_NAMING_LABELS, names.ROLE_LABEL), "label"),
    names.MIN_MEMBER_ANNOTATION: "annotation",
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
    if (count := annotations.get(names.MIN_MEMBER_ANNOTATION)) is not None:
        field = annotation_field(names.MIN_MEMBER_ANNOTATION)
        if not (_COUNT.fullmatch(count) and 1 <= int(count) <= names.MAX_MEMBERS):
            yield (
                f"{field}: {quoted(count)} is not the size of a gang; write a whole number from "
                f"1 to {names.MAX_MEMBERS}"
            )
        if not labels.get(names.POD_GROUP_LABEL):
            yield f"{field}: the gang has no name; add the label {names.POD_GROUP_LABEL}"
    if (duration := annotations.get(names.DURATION_ANNOTATION)) is not None:
        try:
            parse_duration(duration)
        except DurationError as error:
            yield f"{annotation_field(names.DURATION_ANNOTATION)}: {error}"
    if (choice := annotations.get(names.PREEMPTIBLE_ANNOTATION, "true")) not in ("true", "false"):
        field = annotation_field(names.PREEMPTIBLE_ANNOTATION)
        yield f'{field}: {quoted(choice)} is not understood; write "true" or "false"'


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
