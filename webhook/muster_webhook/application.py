"""The applicationId of a pod that brings none."""

import hashlib
import re

from muster.api import names
from muster_webhook.pod import Draft

_DIGEST_LENGTH = 12
_STEM_LENGTH = 63 - 1 - _DIGEST_LENGTH
_ILLEGAL = re.compile(r"[^A-Za-z0-9_.-]+")


def assign_application(draft: Draft, request_uid: str) -> None:
    labels, metadata = draft.labels, draft.pod.metadata
    if labels.get(names.APPLICATION_LABEL) or labels.get(names.SPARK_APPLICATION_LABEL):
        return
    if owner := metadata.controller:
        generated = application_id(owner.name, owner.uid)
    else:
        # The pod has no uid yet, and perhaps no name. The request has a uid of its own.
        generated = application_id(metadata.name or metadata.generate_name, request_uid)
    labels[names.APPLICATION_LABEL] = generated
    # Nothing says that a second pod will follow, so a StateAware queue must not wait for one.
    labels.setdefault(names.STATE_AWARE_LABEL, "false")


def application_id(name: str, identity: str) -> str:
    """A legal label value that reads like `name`, and differs whenever `identity` does."""
    stem = _ILLEGAL.sub("-", name[:_STEM_LENGTH]).strip("_.-") or "pod"
    return f"{stem}-{hashlib.sha256(identity.encode()).hexdigest()[:_DIGEST_LENGTH]}"
