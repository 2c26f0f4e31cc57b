"""Why a gang waits for a native ResourceQuota, in words."""

from muster.api.footprint import resource_of
from muster.api.names import Reason, Why
from muster.api.quantity import format_amount
from muster.engine.groups.quota_turns import Bid, Ruling, Turn
from muster.engine.state.native_quota import Key, Limit


def full_in_words(key: Key) -> Why:
    message = (
        f"none of its pods exists, and ResourceQuota {key.quota} has no {key.name} free, so the "
        "API server refuses those that need any"
    )
    return Why(Reason.WAITING_FOR_MEMBERS, message)


def quota_in_words(ruling: Ruling, bid: Bid, key: Key, limit: Limit, aside: bool) -> Why:
    needed = (bid.certain if bid.movable and ruling.turn is Turn.TOO_LARGE else bid.needs)[key]
    needs, hard, holds, lasting = (
        format_amount(resource_of(key.name), amount)
        for amount in (needed, limit.hard, bid.holds[key], limit.lasting)
    )
    guess = " if its other pods are like those seen" if needed > bid.certain[key] else ""
    message = f"this gang needs {needs} {key.name}{guess}, and ResourceQuota {key.quota} "
    match ruling.turn:
        case Turn.TOO_LARGE:
            message += f"allows only {hard}"
        case Turn.STUCK if ruling.rival:
            message += f"allows {hard}, part of which is held by the incomplete gang {ruling.rival}"
        case Turn.STUCK:
            message += f"allows {hard}, of which services use {lasting}"
        case Turn.BEHIND:
            message += f"allows {hard}; gang {ruling.rival} goes first"
        case _ if key.name == "count/pods":
            message += f"allows {hard}; it is next, once other pods are deleted, ended ones too"
        case _:
            message += f"allows {hard}; it is next, once other pods end"
    if aside:
        message += ". Gated pods are charged too, so it has none until there is room"
    elif not bid.movable:
        message += (
            f". Its gated pods hold {holds}, and no Job, ReplicaSet or StatefulSet would create "
            "them again, so they stay. Raise the quota, or delete one gang's pods, and create the "
            "refused pods again"
        )
    final = ruling.turn is Turn.TOO_LARGE
    return Why(Reason.EXCEEDS_QUOTA if final else Reason.WAITING_FOR_QUOTA, message)
