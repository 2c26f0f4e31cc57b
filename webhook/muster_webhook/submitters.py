"""Whose work a new object is, and how a new pod records that."""

from collections.abc import Iterator

from muster.api import names
from muster.api.objects import Metadata, OwnerReference
from muster_webhook.fields import annotation_field
from muster_webhook.pod import Draft
from muster_webhook.policy import Policy
from muster_webhook.review import Request, quoted

# Each copies a template that the webhook guards. The chart has the same list.
CONTROLLERS = (
    *(
        f"system:serviceaccount:kube-system:{name}-controller"
        for name in (
            *("job", "cronjob", "deployment", "replicaset"),
            *("statefulset", "daemon-set", "replication"),
        )
    ),
    "system:kube-controller-manager",
)
_POD_UID = "authentication.kubernetes.io/pod-uid"


def submitter(request: Request, policy: Policy, metadata: Metadata, stated: str | None) -> str:
    """Empty for what a controller makes of a workload that has no user."""
    sender = request.user_info.username
    if sender in CONTROLLERS:
        return stated or ""
    if sender not in policy.trusted_submitters:
        return sender
    for_another = metadata.controller and not _creating_pod(request, metadata)
    return stated or ("" if for_another else sender)


def overruled(stated: str | None, user: str) -> Iterator[str]:
    if stated and stated != user:
        outcome = f"is {quoted(user)}" if user else "stays unset"
        yield (
            f"{annotation_field(names.USER_ANNOTATION)}: {outcome}, not {quoted(stated)}; Muster "
            "records who created the work, so remove it from the manifest"
        )


def record_on_pod(draft: Draft, sent: Metadata, request: Request, policy: Policy) -> list[str]:
    """Returns warnings. Reads `sent`, since the draft has inherited marks that anyone can write."""
    stated = sent.annotations.get(names.USER_ANNOTATION)
    user = submitter(request, policy, sent, stated)
    for key in (names.USER_ANNOTATION, names.USER_FROM_ANNOTATION):
        draft.annotations.pop(key, None)
    if user:
        draft.annotations[names.USER_ANNOTATION] = user
    if user == request.user_info.username and (owner := _creating_pod(request, sent)):
        draft.annotations[names.USER_FROM_ANNOTATION] = f"{owner.name}/{owner.uid}"
        return []
    return list(overruled(stated, user))


def _creating_pod(request: Request, metadata: Metadata) -> OwnerReference | None:
    """The owner whose token sent the request. An owner reference alone proves nothing."""
    uids = request.user_info.extra.get(_POD_UID) or ()
    for owner in metadata.owner_references:
        if (owner.api_version, owner.kind) == ("v1", "Pod") and owner.uid in uids:
            return owner
    return None
