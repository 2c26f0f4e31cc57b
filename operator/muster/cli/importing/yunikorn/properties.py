"""A queue's order and preemption. Children inherit most of them."""

from typing import NamedTuple

from muster.api.crds import Ordering
from muster.api.duration import parse_duration
from muster.cli.importing.fields import Fields

_ORDERINGS: dict[str, Ordering] = {"fifo": "Fifo", "fair": "Fair", "stateaware": "StateAware"}
_SORT, _POLICY, _DELAY = "application.sort.policy", "preemption.policy", "preemption.delay"


class Properties(NamedTuple):
    ordering: Ordering = "Fifo"
    delay: str | None = None
    fence: bool = False


def read_properties(queue: Fields, inherited: Properties) -> Properties:
    given = queue.part("properties")
    ordering = _ORDERINGS[given.choice(_SORT, *_ORDERINGS)] if _SORT in given else None
    if delay := given.text(_DELAY).strip().replace("\N{GREEK SMALL LETTER MU}", "u"):
        with given.reading(_DELAY):
            parse_duration(delay)
    policy = given.choice(_POLICY, "default", "fence", "disabled")
    if policy == "disabled":
        given.note(
            _POLICY,
            "what a queue borrows can always be reclaimed; raise its guaranteed to its max, or "
            "give its pods a higher PriorityClass",
        )
    given.omit(
        "application.sort.priority",
        "pod priority always orders a queue's work; give its pods one PriorityClass",
        "enabled",
    )
    given.omit(
        "priority.policy",
        "pod priority never orders queues, but it limits what may be evicted; set "
        "preemption.deadline on the queues that must get their guarantee back",
        "default",
    )
    if given.raw("priority.offset") not in (None, 0, "0"):
        given.note("priority.offset", "queues have no priority; set weight or guaranteed")
    given.omit("quota.preemption.delay", "a lowered max evicts nothing; use `muster cancel`")
    return Properties(ordering or inherited.ordering, delay or inherited.delay, policy == "fence")
