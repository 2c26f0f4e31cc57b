"""An ask as it would be in each of the flavors that it could get."""

from collections.abc import Iterable, Iterator

from msgspec import Struct
from msgspec.structs import replace

from muster.engine.model.ask import Ask
from muster.engine.placement.flavoring import Flavoring


class Variants(Struct):
    flavoring: Flavoring

    def of(self, ask: Ask) -> Iterable[Ask]:
        """Copies, the preferred first. One that has no choice is its own only variant."""
        return self._copies(ask) if ask.has_choice else (ask,)

    def possible(self, ask: Ask) -> list[Ask]:
        """Those that could start if nothing else ran; the one in which room gathers first."""
        if not ask.has_choice:
            return [ask]
        is_possible = self.flavoring.is_possible
        found = [one for one in self._copies(ask) if is_possible(one.seats, one.demand, ask.queue)]
        return sorted(found, key=lambda one: one.demand is not ask.demand)

    def _copies(self, ask: Ask) -> Iterator[Ask]:
        for option in self.flavoring.options(ask.members, ask.stated, ask.queue):
            profile = ask.profile.of_variant(option.demand)
            yield replace(
                ask, seats=option.seats_for(ask.members), demand=option.demand, profile=profile
            )
