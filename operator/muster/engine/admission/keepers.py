"""Room, quota and a part of a user's limit are kept only for work that no other limit refuses."""

from msgspec import Struct

from muster.engine.admission.judge import Judge
from muster.engine.model.ask import Ask
from muster.engine.model.causes import BudgetSpent, OfUser, UserAtLimit
from muster.engine.state.nodes import Nodes
from muster.engine.state.tightened import Tightened
from muster.engine.waiting.gatherings import Gatherings
from muster.engine.waiting.user_turns import UserTurns


class Keepers(Struct):
    nodes: Nodes
    tightened: Tightened
    gatherings: Gatherings
    user_turns: UserTurns
    judge: Judge
    _nodes_seen: int = -1

    def offer_turn(self, ask: Ask, cause: OfUser) -> None:
        """An overdue ask keeps its part of the limit, or smaller work would starve it."""
        if (
            ask.overdue
            and cause.resource
            and self.user_turns.is_open_to(ask, cause.level)
            and all(isinstance(other, UserAtLimit) for other in self.judge.refusals(ask))
            and not self.judge.impossibility(ask.members, ask.queue, ask.user)
        ):
            self.user_turns.give(ask, cause.level)

    def review(self) -> None:
        """Nothing comes free when a limit is reached, so no wake-up would tell these of it."""
        users, budget = self.tightened.take()
        for ask, gathering in self.gatherings.by_ask.items() if users or budget else ():
            concerned = (budget or ask.user in users) and not gathering.victims
            if concerned and any(self.judge.refusals(ask)):
                self.gatherings.retry(gathering)
        if budget or self._nodes_seen != self.nodes.version:
            self._nodes_seen = self.nodes.version
            for ask in [ask for ask in self.user_turns if self._is_stuck(ask)]:
                self.user_turns.end(ask)

    def _is_stuck(self, ask: Ask) -> bool:
        spent = any(isinstance(cause, BudgetSpent) for cause in self.judge.refusals(ask))
        return spent or bool(self.judge.impossibility(ask.members, ask.queue, ask.user))
