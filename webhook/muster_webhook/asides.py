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
        yield (
            f"gang {quoted(gang)} waits without pods until ResourceQuota {quoted(aside.quota)} has "
            f"room for it; it then starts by itself. `muster why podgroup/{gang}` says more"
        )
