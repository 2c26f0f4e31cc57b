"""Finds the next ask in the order, without sorting the backlog."""

import bisect
import heapq
from operator import itemgetter

from msgspec import Struct

from muster.engine.model.ask import Ask, Profile
from muster.engine.waiting.backlog import ANYONES, Backlog, Level, Line, LineKey, Position
from muster.engine.waiting.order import Order, is_covered

_Sibling = tuple[int, float, int, str, Level]  # a Share comes first: flat tuples compare quicker
_Opens = tuple[set[Profile], ...]  # what is open at each level on the way down
_POSITION = itemgetter(0)


class Walk(Struct):
    """Gives the next ask that is open at every level. Shares may only grow while it is in use."""

    _backlog: Backlog
    _order: Order
    _additions: int = -1
    _uncovered: set[Level] = set()  # their next ask wants nothing that is guaranteed
    _children: dict[Level, list[_Sibling]] = {}  # heaps
    _lines: dict[Level, list[tuple[Position, Line]]] = {}  # sorted, since most are served once

    def next(self) -> Ask | None:
        if self._additions != self._backlog.additions:
            self._additions, self._children, self._lines = self._backlog.additions, {}, {}
        root = self._backlog.root
        if not root.open:
            return None
        # A loop and no recursion, since the tree may be deeper than Python's stack.
        taken: list[Level] = []  # the levels whose foremost child has been followed
        opens: _Opens = (root.open,)
        level = root
        while True:
            child = self._foremost(level, opens) if level.below else level
            if child is not None and level.below:
                taken.append(level)
            if child is not None and child is not level and child.open:
                level, opens = child, (*opens, child.open)
                continue
            if ask := self._first_own(level, opens) if child is level else None:
                if not self._demote_uncovered(ask, taken):
                    return ask
            elif taken:
                heapq.heappop(self._children[taken[-1]])
            else:
                return None
            level, opens = taken[-1], opens[: len(taken)]
            taken.pop()

    def _foremost(self, level: Level, opens: _Opens) -> Level | None:
        heap = self._children.get(level)
        if heap is None:
            heap = self._children[level] = self._siblings(level, opens)
        while len(heap) > 1:
            _, _, turn, _, child = heap[0]
            # A share changes only when its queue is served, which also gives it a new turn.
            if turn == (level.queue.own_turn if child is level else child.queue.turn):
                break
            heapq.heapreplace(heap, self._sibling(level, child))
        return heap[0][-1] if heap else None

    def _demote_uncovered(self, ask: Ask, taken: list[Level]) -> bool:
        """Back up to the lowest level where a guarantee that the ask does not use put it first."""
        while taken:
            heap = self._children[taken[-1]]
            tier, _, _, _, child = heap[0]
            if tier == 0 and len(heap) > 1 and not is_covered(ask, child.queue):
                self._uncovered.add(child)
                heapq.heapreplace(heap, self._sibling(taken[-1], child))
                return True
            taken.pop()
        return False

    def _siblings(self, level: Level, opens: _Opens) -> list[_Sibling]:
        """The level stands among its children for its own pods."""
        children = {level} if level.lines else set()
        children.update(*filter(None, map(level.below.get, _common(opens))))
        if len(children) == 1:
            return [(1, 0.0, 0, "", children.pop())]
        return sorted(self._sibling(level, child) for child in children)

    def _sibling(self, level: Level, child: Level) -> _Sibling:
        queue = child.queue
        if child is level:
            tier, share, turn = self._order.of_own_pods(queue)
        else:
            tier, share, turn = self._order.of_queue(queue, child not in self._uncovered)
        return (tier, share, turn, queue.name, child)

    def _first_own(self, level: Level, opens: _Opens) -> Ask | None:
        turns, of_line = self._lines.get(level), self._order.of_line
        shares: dict[LineKey, float] = {}
        if turns is None:
            lines = (line for p in _common(opens) for line in level.lines.get(p, {}).values())
            turns = self._lines[level] = [(of_line(line, shares), line) for line in lines]
            turns.sort(key=_POSITION)
        while turns:
            position, line = turns[0]
            for profiles in opens:
                if line.profile not in profiles or line.closed or not line.asks:
                    break
            else:
                ask = line.head()
                # Only the line of an application or a user moves while its head stays.
                if len(turns) == 1 or (line.key is ANYONES and line.earliest == position[2:]):
                    return ask
                if (current := of_line(line, shares)) == position:
                    return ask
                bisect.insort(turns, (current, line), lo=1, key=_POSITION)
            del turns[0]
        return None


def _common(opens: _Opens) -> set[Profile]:
    return opens[0] if len(opens) == 1 else opens[-1].intersection(*opens[:-1])
