"""The applicationId of a pod that brings none."""

from collections.abc import Mapping

from muster.api import names
from muster.api.labels import LABEL_VALUE, application_id, owner_id
from muster_webhook.frameworks import find_run
from muster_webhook.pod import Draft, Pod


def assign_application(draft: Draft, request_uid: str) -> None:
    labels, metadata = draft.labels, draft.pod.metadata
    if given_application(labels):
        return
    if run := find_run(labels):
        generated = application_id(run.name, run.identity)
    elif owner := metadata.controller:
        generated = owner_id(owner)
    else:
        # The pod has no uid yet, and perhaps no name. The request has a uid of its own.
        generated = application_id(metadata.name or metadata.generate_name, request_uid)
    labels[names.APPLICATION_LABEL] = generated
    # Nothing says that a second pod will follow, so a StateAware queue must not wait for one.
    labels.setdefault(names.STATE_AWARE_LABEL, "false")


def given_application(labels: Mapping[str, str]) -> str:
    return labels.get(names.APPLICATION_LABEL) or labels.get(names.SPARK_APPLICATION_LABEL, "")


def has_application(pod: Pod) -> bool:
    """Whether anything on the pod ties it to other pods."""
    labels = pod.metadata.labels
    return bool(given_application(labels) or find_run(labels) or pod.metadata.controller)


def as_label(given: str) -> str:
    """An id from an annotation may be any text."""
    return given if LABEL_VALUE.fullmatch(given) else application_id(given, given)
