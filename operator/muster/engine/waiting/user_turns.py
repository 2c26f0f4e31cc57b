"""For each user and limit, the most senior overdue ask at it. The rest leave it its part."""

from collections.abc import Iterator

from msgspec import Struct

from muster.engine.model.ask import Ask
from muster.engine.model.queues import Queue
from muster.engine.state.freed import Freed
from muster.engine.state.tightened import Tightened
from muster.engine.waiting.order import seniority


class UserTurns(Struct):
    freed: Freed
    tightened: Tightened
    _by_user: dict[str, dict[Queue | None, Ask]] = {}

    def __iter__(self) -> Iterator[Ask]:
        return (ask for turns in self._by_user.values() for ask in turns.values())

    def ahead_of(self, ask: Ask) -> list[Ask]:
        turns = self._by_user.get(ask.user)
        return [one for one in turns.values() if seniority(one) < seniority(ask)] if turns else []

    def is_open_to(self, ask: Ask, level: Queue | None) -> bool:
        turn = self._by_user.get(ask.user, {}).get(level)
        return turn is None or seniority(ask) < seniority(turn)

    def give(self, ask: Ask, level: Queue | None) -> None:
        turns = self._by_user.setdefault(ask.user, {})
        if level in turns:
            self.freed.users.add(ask.user)
        turns[level] = ask
        self.tightened.users.add(ask.user)

    def end(self, ask: Ask) -> None:
        if (turns := self._by_user.get(ask.user)) and ask in turns.values():
            self.freed.users.add(ask.user)
            self._by_user[ask.user] = {level: one for level, one in turns.items() if one is not ask}
            if not self._by_user[ask.user]:
                del self._by_user[ask.user]
