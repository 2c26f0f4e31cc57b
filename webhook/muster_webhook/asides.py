"""Refuses the new pods of a gang that stands aside, which a ResourceQuota would charge."""

from collections.abc import Iterator, Mapping

from muster.api import kinds, names
from muster.api.aside import Aside
from muster_webhook.pod import Draft
from muster_webhook.review import quoted

# Only these are sure to try again.
_RETRYING = {(kind.api_version, kind.name) for kind in kinds.OWNERS}


def stands_aside(draft: Draft, namespace: str, asides: Mapping[str, Aside]) -> Iterator[str]:
    gang = draft.labels.get(names.POD_GROUP_LABEL) if asides else None
    if not gang or (aside := asides.get(f"{namespace}/{gang}")) is None:
        return
    owner = draft.pod.metadata.controller
    if owner and (owner.api_version, owner.kind) in _RETRYING:
        quota = f"ResourceQuota {quoted(aside.quota)}"
        state = f"waits without pods until {quota} has room for it; it then starts by itself"
        if aside.too_large:
            state = f"needs more than {quota} allows; make it smaller, or have the quota raised"
        yield f"gang {quoted(gang)} {state}. Its PodGroup's status has the numbers"
