"""YuniKorn's application, queue, preemption and gang marks."""

import re
from collections.abc import Mapping

from msgspec.structs import replace

from muster.api import names
from muster.api.crds import PodGroupSpec, Role
from muster.api.duration import format_duration
from muster.api.labels import group_name
from muster_webhook.application import has_application
from muster_webhook.dialects.reading import Dialect, Gang, Reading
from muster_webhook.dialects.source import Mark, Source, first, text_of
from muster_webhook.dialects.task_groups import read_roles
from muster_webhook.review import quoted

_PREFIX = "yunikorn.apache.org/"
_TIMEOUT, _STYLE = "placeholderTimeoutInSeconds", "gangSchedulingStyle"
_ANNOTATIONS = (
    *("app-id", "queue", "allow-preemption"),
    *("task-groups", "task-group-name", "schedulingPolicyParameters"),
)
_MAX_SECONDS = 999_999_999
# YuniKorn puts all of a namespace's pods that have no id into one application.
_SHARED_APPLICATION = "yunikorn-autogen"
_UNGROUPED = Role("muster-ungrouped")


def _read(source: Source) -> Reading:
    source.warn(
        source.annotation(f"{_PREFIX}user.info"), "is not honoured; Muster records the user itself"
    )
    application = text_of(_either(source, "app-id"))
    gang = _gang(source)
    if gang and not application and not has_application(source.pod):
        application = _SHARED_APPLICATION
        source.warnings.append(
            "this pod has a task group but no application id, so it shares one gang with every "
            "such pod in the namespace; add the label applicationId"
        )
    queue = text_of(_either(source, "queue")) or source.pod.metadata.labels.get("queue", "")
    disabled = source.label("disableStateAware")
    preemption = source.annotation(f"{_PREFIX}allow-preemption")
    return Reading(
        application=application,
        state_aware=not disabled.boolean() if disabled else None,
        queues=_queues(queue),
        queue_alias=queue,
        preemptible=preemption.boolean() if preemption else None,
        gang=gang,
    )


def plain_labels(labels: Mapping[str, str], scheduler: str) -> tuple[str, ...]:
    """On a workload these are as likely to be someone else's, unless it is plainly YuniKorn's."""
    meant = scheduler in DIALECT.schedulers or labels.get("queue", "").startswith("root.")
    return ("queue", names.APPLICATION_LABEL, "disableStateAware") if meant else ()


def _either(source: Source, key: str) -> Mark | None:
    return first(source.label(_PREFIX + key), source.annotation(_PREFIX + key))


def _queues(path: str) -> tuple[str, ...]:
    """Queue names are flat here, so `root.a.b` may have become `a.b` or `b`."""
    if not path.lower().startswith("root."):
        return (path,) if path else ()
    below_root = path.partition(".")[2]
    return below_root, below_root.rpartition(".")[2]


def _gang(source: Source) -> Gang | None:
    groups = source.annotation(f"{_PREFIX}task-groups")
    member = source.annotation(f"{_PREFIX}task-group-name")
    parameters = source.annotation(f"{_PREFIX}schedulingPolicyParameters")
    policy = _policy(parameters)
    if groups is None:
        # As with Spark's executors: another pod of the application carries the groups.
        if member is None:
            source.warn(parameters, f"has no effect without the annotation {_PREFIX}task-groups")
        return Gang(role=member.text) if member else None
    spec = replace(policy, roles=read_roles(groups, source))
    known = [role.name for role in spec.roles]
    if member and group_name(member.text) not in known:
        listed = ", ".join(known) or "none"
        raise member.broken(f"{quoted(member.text)} is not in task-groups, which has {listed}")
    if spec.minimum == 0:
        source.warn(groups, "no group has a minMember above 0, so the pod is admitted by itself")
        return None
    if member or len(known) == 1:
        return Gang(role=text_of(member) or known[0], spec=spec)
    source.warn(groups, f"this pod fills no group's place; add {_PREFIX}task-group-name")
    # Outside the minimum it would wait for the members, and it may be the one to create them.
    return Gang(role=_UNGROUPED.name, spec=replace(spec, roles=(*spec.roles, _UNGROUPED)))


def _policy(mark: Mark | None) -> PodGroupSpec:
    spec = PodGroupSpec(on_timeout="Release")
    if mark is None:
        return spec
    # Split twice rather than match the spaces, which is quadratic on a long run of them.
    tight = "=".join(part.strip() for part in mark.text.split("="))
    for pair in filter(None, re.split(r"[\s,;]", tight)):
        key, _, text = pair.partition("=")
        if key.lower() == _TIMEOUT.lower():
            value = Mark(f"{mark.field}: {_TIMEOUT}", text)
            if seconds := value.number(0, _MAX_SECONDS, "a number of seconds"):
                spec = replace(spec, timeout=format_duration(seconds))
        elif key.lower() == _STYLE.lower():
            style = Mark(f"{mark.field}: {_STYLE}", text).choice("Soft", "Hard")
            spec = replace(spec, on_timeout="Fail" if style == "Hard" else "Release")
        else:
            raise mark.broken(
                f"{quoted(pair)} is not understood; write {_TIMEOUT}=60 or {_STYLE}=Hard"
            )
    return spec


DIALECT = Dialect(
    _read,
    (_PREFIX,),
    ("yunikorn",),
    ("queue", "disablestateaware"),
    labels=(f"{_PREFIX}app-id", f"{_PREFIX}queue"),
    annotations=tuple(_PREFIX + key for key in _ANNOTATIONS),
)
