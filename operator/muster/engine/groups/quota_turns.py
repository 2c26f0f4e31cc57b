"""Which of a namespace's incomplete gangs may have its native ResourceQuotas, and which may not.

A ResourceQuota charges a pod when it is created, so gangs that each hold a part of it would wait
for each other for ever.
"""

from collections import Counter
from collections.abc import Iterable, Mapping
from enum import Enum, auto
from typing import NamedTuple

from muster.engine.state.native_quota import Key, Limit


class Bid(NamedTuple):
    """A gang that lacks pods."""

    name: str
    needs: Counter[Key]  # for its whole minimum; once it runs, for what it lacks
    holds: Counter[Key]  # by its gated pods
    certain: Counter[Key]  # `needs`, without the pods whose size is a guess
    since: float = 0.0
    priority: int = 0
    movable: bool = True  # its pods can be deleted at no cost, and will be created again
    running: bool = False
    idle: bool = False  # quota has been of no use to it


class Turn(Enum):
    GO = auto()  # all that it lacks is free
    NEXT = auto()  # it keeps what it has, and gets what comes free
    BEHIND = auto()  # another gang goes first
    STUCK = auto()  # what it lacks is held by pods that may never end
    TOO_LARGE = auto()


class Ruling(NamedTuple):
    turn: Turn
    key: Key | None = None
    rival: str = ""  # the gang that goes first, or that will not give way

    @property
    def may_hold(self) -> bool:
        return self.turn in (Turn.GO, Turn.NEXT)


def take_turns(limits: Mapping[Key, Limit], bids: Iterable[Bid]) -> dict[str, Ruling]:
    """Gangs that run or cannot give way go first, then the oldest, and idle ones last."""
    line = sorted(
        bids, key=lambda b: (b.idle, not b.running, b.movable, -b.priority, b.since, b.name)
    )
    pool = {key: limit.hard - limit.used for key, limit in limits.items()}
    ceiling = {key: limit.hard - limit.lasting for key, limit in limits.items()}
    fixed: dict[Key, dict[str, None]] = {key: {} for key in limits}
    for bid in line:
        for key, amount in bid.holds.items():
            if bid.movable:
                pool[key] += amount
            else:
                ceiling[key] -= amount
                fixed[key][bid.name] = None
    rulings: dict[str, Ruling] = {}
    wanted_by: dict[Key, str] = {}
    awaited: set[Key] = set()
    for bid in line:
        # A guess is no ground for taking a gang's pods for good.
        least, kept = (bid.certain, Counter[Key]()) if bid.movable else (bid.needs, bid.holds)
        if over := [key for key in least if least[key] > limits[key].hard]:
            rulings[bid.name] = Ruling(Turn.TOO_LARGE, over[0])
            continue
        if over := [key for key in least if least[key] - kept[key] > ceiling[key]]:
            rival = next((name for name in fixed[over[0]] if name != bid.name), "")
            rulings[bid.name] = Ruling(Turn.STUCK, over[0], rival)
            continue
        wants = {key: min(amount - kept[key], ceiling[key]) for key, amount in bid.needs.items()}
        short = [key for key, amount in wants.items() if amount > max(pool[key], 0)]
        short += [key for key in wants if key in awaited]
        if not short:
            for key, amount in wants.items():
                pool[key] -= amount
            busy = [key for key in wants if bid.needs[key] > bid.holds[key] + limits[key].free]
            # With a guess cut down to the ceiling, nothing more can come free.
            busy = [key for key in busy if wants[key] + kept[key] > bid.holds[key]]
            rulings[bid.name] = Ruling(Turn.NEXT, busy[0]) if busy else Ruling(Turn.GO)
        elif contested := [key for key in short if key in wanted_by]:
            rulings[bid.name] = Ruling(Turn.BEHIND, contested[0], wanted_by[contested[0]])
        else:
            rulings[bid.name] = Ruling(Turn.NEXT, short[0])
            for key, amount in wants.items():
                pool[key] -= amount
        awaited.update(short)
        for key in wants if rulings[bid.name].may_hold else ():
            wanted_by.setdefault(key, bid.name)
            ceiling[key] += kept[key]  # it is going to run, and so to end
            fixed[key].pop(bid.name, None)
    return rulings
