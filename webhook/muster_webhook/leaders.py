"""The gangs and roles of a JobSet's or LeaderWorkerSet's pods, which no template could name."""

from collections.abc import Mapping
from typing import Any

import msgspec

from muster.api import names
from muster.api.labels import application_id, group_name
from muster.api.leaders import JOBSET, JOBSET_EXCLUSIVE, LWS, LWS_EXCLUSIVE, leads
from muster_webhook import fields, pod_groups
from muster_webhook.application import given_application
from muster_webhook.pod import Draft

Json = dict[str, Any]

LEADER, WORKER = "leader", "worker"
_REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"


def recipe_in(annotations: Mapping[str, str]) -> Json | None:
    """The declared spec, if it is sound and has just the roles leader and worker."""
    text = annotations.get(names.GROUP_SPEC_ANNOTATION)
    if not text or any(pod_groups.bad_annotation("", text)):
        return None
    spec: Json = msgspec.json.decode(text)
    return spec if {role["name"] for role in spec.get("roles", ())} == {LEADER, WORKER} else None


def size_of(spec: Json) -> int:
    return sum(role.get("minMember", 1) for role in spec["roles"])


def name_gang(draft: Draft) -> bool:
    """For a pod that asks for a gang and names none. Returns whether it is one of theirs."""
    if f"{LWS}name" in draft.labels:
        join = _join_group
    elif f"{JOBSET}jobset-name" in draft.labels and not draft.labels.get(names.ROLE_LABEL):
        join = _join_jobs
    else:
        return False
    if (spec := recipe_in(draft.annotations)) is None or not join(draft, spec):
        return False
    draft.annotations[names.GROUP_SPEC_ANNOTATION] = msgspec.json.encode(spec).decode()
    return True


def _join_group(draft: Draft, spec: Json) -> bool:
    """Known by its leader's name: LWS's webhook, which adds the group's index, may come later."""
    labels, is_leader = draft.labels, bool(leads(draft.labels))
    leader = draft.pod.metadata.name if is_leader else draft.annotations.get(f"{LWS}leader-name")
    if not leader:
        return False
    # A new revision may have another spec, so it needs another PodGroup.
    name = _name(leader, labels.get(f"{LWS}template-revision-hash", ""))
    labels[names.POD_GROUP_LABEL] = name
    labels[names.ROLE_LABEL] = labels.get(names.ROLE_LABEL) or (LEADER if is_leader else WORKER)
    if not given_application(labels):  # else the two StatefulSets would count as two
        labels[names.APPLICATION_LABEL] = name
        labels.setdefault(names.STATE_AWARE_LABEL, "false")
    if key := draft.annotations.get(LWS_EXCLUSIVE):
        _confine(spec, key)
    return True


def _join_jobs(draft: Draft, spec: Json) -> bool:
    """Each Job becomes one role, since only a role can have a domain of its own."""
    labels = draft.labels
    jobset, job, index, replicas, *run = (
        labels.get(JOBSET + key, "")
        for key in (
            *("jobset-name", "replicatedjob-name", "job-index", "replicatedjob-replicas"),
            *("jobset-uid", "restart-attempt"),
        )
    )
    if (count := fields.member_count(replicas)) is None or not index:
        return False
    if count > names.MAX_ROLES:
        indexes, name = [index], _name(f"{jobset}-{job}-{index}", *run)
    else:
        indexes, name = list(map(str, range(count))), _name(f"{jobset}-{job}", *run)
    labels[names.POD_GROUP_LABEL], labels[names.ROLE_LABEL] = name, f"job-{index}"
    worker = next(role for role in spec["roles"] if role["name"] == WORKER)
    size = size_of(spec)
    spec["roles"] = [worker | {"name": f"job-{i}", "minMember": size} for i in indexes]
    if key := draft.annotations.get(JOBSET_EXCLUSIVE):
        for role in spec["roles"]:
            _confine(role, key)
            _keep_apart(role, name, key)
    return True


def _name(stem: str, *run: str) -> str:
    return group_name(application_id(stem, "\n".join((stem, *run))))


def _confine(spec: Json, key: str) -> None:
    topology = spec.get("topology") or {}
    spec["topology"] = topology | {"required": topology.get("required") or key}


def _keep_apart(role: Json, gang: str, key: str) -> None:
    """From all other Jobs, as its leader will ask. That leader may not exist yet."""

    def term(*rules: tuple[str, str, list[str]]) -> Json:
        matching = [{"key": k, "operator": op, "values": values} for k, op, values in rules]
        return {"labelSelector": {"matchExpressions": matching}, "topologyKey": key}

    label = names.POD_GROUP_LABEL
    siblings = term((label, "In", [gang]), (names.ROLE_LABEL, "NotIn", [role["name"]]))
    strangers = term((f"{JOBSET}job-key", "Exists", []), (label, "NotIn", [gang]))
    affinity = role.get("affinity") or {}
    apart = affinity.get("podAntiAffinity") or {}
    stated: list[Json] = apart.get(_REQUIRED) or []
    terms = [*stated, siblings, strangers | {"namespaceSelector": {}}]
    role["affinity"] = affinity | {"podAntiAffinity": apart | {_REQUIRED: terms}}
