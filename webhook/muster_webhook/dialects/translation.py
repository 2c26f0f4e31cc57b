"""Reads a pod in every dialect that is on, and writes what Muster's own marks leave open."""

from collections.abc import Collection, Iterable, Iterator, Sequence

import msgspec

from muster.api import kinds, names
from muster.api.crds import PodGroupSpec
from muster.api.labels import group_name
from muster_webhook.application import as_label, assign_application, given_application
from muster_webhook.dialects import coscheduling, koordinator, kueue, native, volcano, yunikorn
from muster_webhook.dialects.reading import Gang, Reading
from muster_webhook.dialects.source import BrokenMarkError, Source
from muster_webhook.marks import controllers_gang
from muster_webhook.pod import Draft, Pod
from muster_webhook.review import Verdict, quoted

# The earlier one wins. YuniKorn is late, since its label `queue` may mean something else.
DIALECTS = {
    "kueue": kueue.DIALECT,
    "volcano": volcano.DIALECT,
    "koordinator": koordinator.DIALECT,
    "coscheduling": coscheduling.DIALECT,
    "yunikorn": yunikorn.DIALECT,
    "native": native.DIALECT,
}
FOREIGN_KEYS = tuple(key for one in DIALECTS.values() for key in (*one.prefixes, *one.other_keys))


def absent_schedulers(listed: Iterable[str], dialects: Collection[str]) -> frozenset[str]:
    """A dialect is turned off because the real thing runs, and that binds its own pods."""
    off = (dialect for name, dialect in DIALECTS.items() if name not in dialects)
    return frozenset(listed).difference(*(dialect.schedulers for dialect in off))


def translate(draft: Draft, dialects: Collection[str], request_uid: str) -> Verdict:
    """Leaves the draft with an application, whether or not a dialect names one."""
    if not _has_foreign_marks(draft.pod):
        assign_application(draft, request_uid)
        return Verdict()
    source = Source(draft.pod)
    active = [dialect for name, dialect in DIALECTS.items() if name in dialects]
    readings, refusals = [], []
    for dialect in active:
        source.ignore(*dialect.notes)
        try:
            readings.append(dialect.read(source))
        except BrokenMarkError as error:
            refusals.append(str(error))
    if refusals:
        return Verdict(refusals)

    warnings = source.warnings
    for reading in readings:
        warnings += _write_application(draft, reading)
        if reading.preemptible is not None:
            choice = str(reading.preemptible).lower()
            draft.annotations.setdefault(names.PREEMPTIBLE_ANNOTATION, choice)
    assign_application(draft, request_uid)
    _write_queues(draft, readings)
    for reading in readings:
        if reading.gang:
            warnings += _write_gang(draft, reading.gang)
    for reading in readings:
        _write_topology(draft, reading)
    # Last, since a controller may put its pods in a native group that is no gang at all.
    for reading in readings:
        if reading.native_group:
            draft.annotations[names.NATIVE_GROUP_ANNOTATION] = reading.native_group
            warnings += _write_gang(draft, Gang(reading.native_group))
    warnings += source.unread(tuple(prefix for one in active for prefix in one.prefixes))
    return Verdict(warnings=list(dict.fromkeys(warnings)))


def _has_foreign_marks(pod: Pod) -> bool:
    """Most pods have none, and reading every dialect would be half the cost of their review."""
    if pod.spec.workload_ref or pod.spec.scheduling_group:
        return True
    keys = (*pod.metadata.labels, *pod.metadata.annotations, *pod.gates)
    return any(key.lower().startswith(FOREIGN_KEYS) for key in keys)


def _write_application(draft: Draft, reading: Reading) -> list[str]:
    if reading.state_aware is not None:
        draft.labels.setdefault(names.STATE_AWARE_LABEL, str(reading.state_aware).lower())
    if not reading.application:
        return []
    foreign = as_label(reading.application)
    # Never overwritten: a controller that selects on the label would lose the pod.
    own = draft.labels[names.APPLICATION_LABEL] = (
        draft.labels.get(names.APPLICATION_LABEL) or foreign
    )
    if own == foreign:
        return []
    return [f"the label applicationId, {quoted(own)}, wins over the id {quoted(foreign)}"]


def _queue_names(reading: Reading) -> Iterator[str]:
    yield reading.queue_alias[: names.MAX_ALIAS_LENGTH]
    # A name that no Queue can have stays in the list, so that the Event can quote it.
    yield from (name.replace("_", "-")[: names.MAX_QUEUE_NAME] for name in reading.queues)


def _write_queues(draft: Draft, readings: Sequence[Reading]) -> None:
    spelt = (name.lower().replace(",", "-") for one in readings for name in _queue_names(one))
    candidates = ",".join(dict.fromkeys(filter(None, spelt)))
    if candidates and not draft.labels.get(names.QUEUE_LABEL):
        draft.annotations.setdefault(names.PREFERRED_QUEUE_ANNOTATION, candidates)


def _write_gang(draft: Draft, gang: Gang) -> list[str]:
    labels, annotations = draft.labels, draft.annotations
    name = group_name(gang.name or given_application(labels))
    joined = labels[names.POD_GROUP_LABEL] = labels.get(names.POD_GROUP_LABEL) or name
    if joined != name:
        return [f"this pod joins the gang {quoted(joined)}, and so not {quoted(name)}"]
    if gang.role and not labels.get(names.ROLE_LABEL):
        labels[names.ROLE_LABEL] = group_name(gang.role)
    declarations = (names.MIN_MEMBER_ANNOTATION, names.GROUP_SPEC_ANNOTATION)
    if gang.spec and not any(key in annotations for key in declarations):
        if gang.spec == PodGroupSpec(min_member=gang.spec.min_member):
            annotations[names.MIN_MEMBER_ANNOTATION] = str(gang.spec.min_member)
        else:
            annotations[names.GROUP_SPEC_ANNOTATION] = msgspec.json.encode(gang.spec).decode()
    return []


def _write_topology(draft: Draft, reading: Reading) -> None:
    labels, annotations, metadata = draft.labels, draft.annotations, draft.pod.metadata
    for key, text in reading.topology.items():
        annotations[key] = annotations.get(key) or text
    owner = metadata.controller
    of_job = owner and (owner.api_version, owner.kind) == (kinds.JOB.api_version, kinds.JOB.name)
    if not (reading.whole_job and of_job) or labels.get(names.POD_GROUP_LABEL):
        return
    if annotations.setdefault(names.GANG_ANNOTATION, "true") == "true":
        labels[names.POD_GROUP_LABEL] = controllers_gang(metadata)
