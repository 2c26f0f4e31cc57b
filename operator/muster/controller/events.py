"""Records an Event about any object."""

import time

from muster.api.duration import format_time
from muster.kube.client import METADATA_ONLY, Client, api_path
from muster.kube.pods import Identified


async def post_event(
    client: Client,
    api_version: str,
    kind: str,
    subject: Identified,
    *,
    reason: str,
    message: str,
    warning: bool,
) -> None:
    now = format_time(time.time())
    event = {
        "metadata": {"generateName": f"{subject.name}-"},
        "involvedObject": {
            "apiVersion": api_version,
            "kind": kind,
            "namespace": subject.namespace,
            "name": subject.name,
            "uid": subject.uid,
        },
        "type": "Warning" if warning else "Normal",
        "reason": reason,
        "message": message[:1024],
        "source": {"component": "muster"},
        "firstTimestamp": now,
        "lastTimestamp": now,
        "count": 1,
    }
    # Events about cluster-scoped objects live in the default namespace.
    path = api_path("v1", "events", subject.namespace or "default")
    await client.request("POST", path, event, accept=METADATA_ONLY)
