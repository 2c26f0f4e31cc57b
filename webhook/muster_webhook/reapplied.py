"""A pod's manifest that is applied again must not undo what Muster made of it."""

from muster.api import names
from muster_webhook.pins import kept_pins
from muster_webhook.pod import DEFAULT_SCHEDULER, Pod, map_edits, put
from muster_webhook.policy import Policy
from muster_webhook.review import Request, Verdict


def keep_edits(request: Request, policy: Policy) -> Verdict:
    """Whatever else changes is left for validation to refuse."""
    new, old = request.new(Pod), request.old(Pod)
    patch, warnings = [], []
    for field, keys, now, before in (
        ("labels", names.PROTECTED_LABELS, new.metadata.labels, old.metadata.labels),
        (
            "annotations",
            names.PROTECTED_ANNOTATIONS,
            new.metadata.annotations,
            old.metadata.annotations,
        ),
    ):
        # A manifest with `labels: null` clears them all, and an empty value was filled in.
        kept = {
            key: before[key] for key in keys if before.get(key) and (not now or now.get(key) == "")
        }
        if field == "annotations" and not policy.is_operator(request):
            # The manifest never had the user, or had one that was overwritten.
            users = (key for key in names.PROTECTED_USER_ANNOTATIONS if key in before)
            kept |= {key: before[key] for key in users if now.get(key) != before[key]}
        patch += map_edits(f"/metadata/{field}", now, now | kept)
        if kept:
            warnings.append(f"metadata.{field}: kept {', '.join(kept)}, which cannot change")
    rewritten = old.spec.scheduler_name == DEFAULT_SCHEDULER
    if rewritten and new.spec.scheduler_name in policy.absent_schedulers:
        patch.append(put("/spec/schedulerName", DEFAULT_SCHEDULER))
    if names.ADMITTED_QUEUE_ANNOTATION in old.metadata.annotations:
        for edit in kept_pins(request):
            patch.append(edit)
            field = edit["path"].strip("/").replace("/", ".")
            warnings.append(
                f"{field}: kept what the pod was admitted with, which cannot be removed"
            )
    return Verdict(warnings=warnings, patch=patch)
