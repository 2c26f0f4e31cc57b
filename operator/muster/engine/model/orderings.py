"""What each `ordering` means. Nothing else compares their names."""

from enum import Enum, auto
from typing import NamedTuple

from muster.api.crds import Ordering


class Sharing(Enum):
    """Among whom a queue is shared."""

    APPLICATIONS = auto()
    USERS = auto()


class OrderRules(NamedTuple):
    """Within a queue, priority comes first, then the sharer's share, then duration or age."""

    sharing: Sharing | None = None
    shortest_first: bool = False
    state_aware: bool = False  # only one application is Starting at a time


ORDERINGS: dict[Ordering, OrderRules] = {
    "Fifo": OrderRules(),
    "StateAware": OrderRules(state_aware=True),
    "ShortestFirst": OrderRules(shortest_first=True),
    "Fair": OrderRules(Sharing.APPLICATIONS),
    "FairUser": OrderRules(Sharing.USERS),
}
