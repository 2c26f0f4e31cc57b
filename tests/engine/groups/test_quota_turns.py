"""Who may hold a native ResourceQuota: the pure decision."""

from collections import Counter

import pytest

from muster.engine.groups.quota_turns import Bid, take_turns
from muster.engine.state.native_quota import Key, Limit

CPU, GPU = Key("budget", "cpu"), Key("gpus", "requests.nvidia.com/gpu")


def bid(name, holds, needs, certain=None, key=CPU, **fields):
    amounts = (needs, holds, needs if certain is None else certain)
    return Bid(name, *(+Counter({key: amount}) for amount in amounts), **fields)


def bare(name, holds, needs, **fields):
    return bid(name, holds, needs, certain=holds, movable=False, **fields)


CASES = {
    "both fit": (Limit(16, 8), [bid("a", 5, 8), bid("b", 3, 8)], "GO GO"),
    "two halves": (Limit(8, 8), [bid("a", 5, 8), bid("b", 3, 8)], "NEXT BEHIND"),
    "the older goes first": (
        Limit(8, 8),
        [bid("a", 7, 8, since=2), bid("b", 1, 8, since=1)],
        "BEHIND NEXT",
    ),
    "priority counts before age": (
        Limit(8, 8),
        [bid("a", 4, 8), bid("b", 4, 8, since=9, priority=1)],
        "BEHIND NEXT",
    ),
    "the other has given way": (Limit(8, 5), [bid("a", 5, 8), bid("b", 0, 8)], "GO BEHIND"),
    "two of three fit": (
        Limit(8, 8),
        [bid("a", 3, 4), bid("b", 2, 4), bid("c", 3, 4)],
        "NEXT NEXT BEHIND",
    ),
    "the first gathers while other pods run": (Limit(8, 8), [bid("a", 2, 8)], "NEXT"),
    "a small one does not starve it": (
        Limit(8, 6),
        [bid("a", 0, 8), bid("b", 0, 2)],
        "NEXT BEHIND",
    ),
    "too large blocks nobody": (Limit(8, 4), [bid("a", 4, 9), bid("b", 0, 4)], "TOO_LARGE GO"),
    "nor does one that services keep out": (
        Limit(8, 2, lasting=2),
        [bid("a", 0, 8), bid("b", 0, 6)],
        "STUCK GO",
    ),
    "a guess is never too large": (Limit(8, 3), [bid("a", 3, 24, certain=3)], "NEXT"),
    "a guess that has all there is": (Limit(8, 8), [bid("a", 8, 24, certain=8)], "GO"),
    "an idle one goes last": (
        Limit(8, 8),
        [bid("a", 4, 8, idle=True), bid("b", 4, 8)],
        "BEHIND NEXT",
    ),
    "a Job gives way to bare pods": (
        Limit(8, 8),
        [bid("a", 4, 8), bare("b", 4, 8)],
        "BEHIND NEXT",
    ),
    "but does not wait in line for idle ones": (
        Limit(8, 4),
        [bid("a", 0, 8), bare("b", 4, 8, idle=True), bid("c", 0, 4)],
        "STUCK BEHIND GO",
    ),
    "bare pods cannot be mended": (Limit(8, 8), [bare("a", 5, 8), bare("b", 3, 8)], "STUCK STUCK"),
    "a running gang gets its replacement": (
        Limit(8, 8),
        [bid("a", 1, 8), bid("b", 0, 1, movable=False, running=True)],
        "BEHIND NEXT",
    ),
    "another quota is another line": (
        Limit(8, 8),
        [bid("a", 2, 8), bid("b", 0, 4, key=GPU)],
        "NEXT GO",
    ),
    "a quota lowered below its use": (Limit(4, 9), [bid("a", 1, 4)], "NEXT"),
}


@pytest.mark.parametrize(("limit", "bids", "turns"), CASES.values(), ids=CASES)
def test_turns(limit, bids, turns):
    for order in (bids, bids[::-1]):
        rulings = take_turns({CPU: limit, GPU: Limit(4, 0)}, order)
        assert " ".join(rulings[b.name].turn.name for b in bids) == turns
