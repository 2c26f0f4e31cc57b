"""For an ask that can start in none of its flavors: where room gathers, or what would wake it."""

from collections.abc import Sequence

from msgspec import Struct
from msgspec.structs import replace

from muster.engine.admission.gather import GatheringPolicy
from muster.engine.admission.judge import Blocked, InNoFlavor
from muster.engine.model.ask import LAST, Ask, Profile
from muster.engine.model.causes import Cause
from muster.engine.model.queues import Queue
from muster.engine.state.nodes import Nodes
from muster.engine.waiting.asks import Asks
from muster.engine.waiting.backlog import Backlog
from muster.engine.waiting.gatherings import Gathering


class InEachFlavor(Cause, frozen=True):
    """Its `level` is the lowest at which any variant has failed."""

    waits: Sequence[tuple[Profile, Queue | None]]


class FlavorChoice(Struct):
    nodes: Nodes
    backlog: Backlog
    asks: Asks
    policy: GatheringPolicy
    _nodes_seen: int = -1

    def wait(
        self, ask: Ask, gathering: Gathering | None, verdict: InNoFlavor, in_turn: int
    ) -> InEachFlavor | None:
        """None if room gathers for it."""
        causes: dict[Ask, Cause] = {variant: one.cause for variant, one in verdict.tries}
        if ask.profile.may_gather:
            as_it_was = replace(ask)
            blocked = [variant for variant, one in verdict.tries if isinstance(one, Blocked)]
            for variant in self._nearest_first(ask, gathering, blocked):
                self.asks.settle_on(ask, variant)
                if (unmet := self.policy.gather(ask, gathering, causes[variant], in_turn)) is None:
                    return None
                causes[variant] = unmet
            self.asks.settle_on(ask, as_it_was)
        levels = [cause.level for cause in causes.values() if cause.level]
        lowest = max(levels, key=lambda level: len(level.path), default=None)
        waits = [(variant.profile, cause.level) for variant, cause in causes.items()]
        return InEachFlavor(lowest if causes else ask.queue, waits)

    def follow_nodes(self) -> None:
        """A node that comes or changes can give an ask a flavor that was hopeless."""
        if self._nodes_seen == self.nodes.version or not self.nodes.flavors:
            return
        self._nodes_seen = self.nodes.version
        for level in self.backlog.levels.values():
            for profile in [profile for profile in level.parked if profile.flavors is not None]:
                level.wake(profile)

    def _nearest_first(
        self, ask: Ask, gathering: Gathering | None, blocked: list[Ask]
    ) -> list[Ask]:
        """Once begun, it keeps to one, or it might never have all that it needs in any."""
        if len(blocked) < 2 or any(variant.demand is ask.demand for variant in blocked):
            return sorted(blocked, key=lambda variant: variant.demand is not ask.demand)
        if ask.partial:  # its first place binds it
            return sorted(blocked, key=lambda variant: not self.policy.is_in_sight(variant, ()))
        rank = gathering.rank if gathering else LAST
        start, is_stuck = self.policy.foreseen_start, self.policy.is_behind_services
        return sorted(blocked, key=lambda variant: (start(variant, rank), is_stuck(variant)))
