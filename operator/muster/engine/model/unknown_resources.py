"""Limits on resources that no node has. They limit nothing, and most are slips of the pen."""

from collections.abc import Mapping

from muster.api.resource_names import stated, unflavored
from muster.engine.model.queues import Queue


def unknown_resources(queue: Queue, capacity: Mapping[str, int]) -> str:
    """A warning for the queue's author, or nothing. `capacity` is that of all nodes."""
    offered = sorted(name for name, amount in stated(capacity).items() if amount)
    policy, warnings = queue.policy, []
    limited = set(map(unflavored, policy.max))
    named = limited.union(map(unflavored, policy.guaranteed))
    for name in sorted(named.difference(offered) if offered else ()):
        similar = [other for other in offered if _resembles(name.lower(), other.lower())]
        # A pool that has scaled to zero takes its devices with it.
        if similar or not any(below.policy.scale_up for below in queue.subtree()):
            field = "max" if name in limited else "guarantee"
            hint = f" (they have {', '.join(similar)})" if similar else ""
            warnings.append(
                f"the {field} of queue {queue.name} names {name}, which no node has{hint}"
            )
    return "; ".join(warnings)


def _resembles(name: str, offered: str) -> bool:
    """As `nvidia.com/h100`, `gpu`, `gpus` and `requests.nvidia.com/gpu` do `nvidia.com/gpu`."""
    vendor, _, short = offered.rpartition("/")
    same_vendor = bool(vendor) and name.startswith(f"{vendor}/")
    return same_vendor or name.removesuffix("s") == short or name.endswith(offered)
