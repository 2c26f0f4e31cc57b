"""LocalQueues, as the aliases of their ClusterQueues' Queues."""

from collections import defaultdict
from collections.abc import Container, Iterable

from muster.api import names
from muster.api.crds import Alias
from muster.api.labels import group_name
from muster.cli.importing.found import Entry
from muster.cli.importing.kueue.policies import weight


def aliases_by_queue(
    entries: Iterable[Entry], cluster_queues: Container[str]
) -> defaultdict[str, list[Alias]]:
    aliases = defaultdict(list)
    for entry in entries:
        spec, metadata = entry.spec, entry.fields.part("metadata")
        if not entry.namespace:
            raise metadata.error("namespace", "is missing; say which namespace it is applied in")
        spec.omit(
            "stopPolicy",
            "its work is admitted; use `muster hold`, or give it a child Queue that is paused",
            "None",
        )
        if weight(spec) not in (None, 1):
            spec.note(
                "fairSharing", "LocalQueues do not compete; give it a child Queue with a weight"
            )
        if (target := spec.name("clusterQueue")) not in cluster_queues:
            spec.note(
                "clusterQueue",
                f"the input has no ClusterQueue {target}, so this work goes to its namespace's "
                "queue; add it to the input",
            )
            continue
        aliases[target].append(Alias(entry.name, entry.namespace))
        if entry.name == "default":
            # Not printed as a manifest: applying part of a Namespace can remove its other fields.
            metadata.note(
                "name",
                "work that names no LocalQueue does not go here until you run `kubectl annotate "
                f"namespace {entry.namespace} {names.QUEUE_ANNOTATION}={group_name(target)}`",
            )
    return aliases
