"""Room for a gang that states only its total size (minResources), and not its later pods'."""

import math
from collections import Counter
from collections.abc import Sequence

from muster.api.quantity import Resources
from muster.api.resource_names import is_device
from muster.engine.model.pod import Placeholder, Pod, Seat
from muster.engine.model.shape import Shape, Traits

SPARE_ROLE = "muster.spare"
_MOST_PIECES = 1000


def spare_seat(like: Seat, requests: Resources) -> Seat:
    sizes = tuple(sorted(({n: a for n, a in requests.items() if a > 0} | {"pods": 1}).items()))
    rules = like.shape.rules._replace(volumes=(), claims=())
    traits = Traits(
        sizes, like.shape.priority, may_preempt=False, rules=rules, wish=like.shape.traits.wish
    )
    return Seat(Shape.of(traits), like.namespace, {}, SPARE_ROLE)


def spare_seats(total: Resources, known: Sequence[Seat]) -> list[Seat]:
    """Cut what the known seats leave of the total into pieces of about the first one's size."""
    rest = Counter(total)
    for seat in known:
        rest -= Counter(seat.shape.requests)
    del rest["pods"]
    if not rest or not known:
        return []
    size = known[0].shape.requests
    devices = [amount for name, amount in rest.items() if is_device(name)]
    pieces = max((math.ceil(rest[name] / size[name]) for name in rest if name in size), default=1)
    # Devices come in whole numbers, and the pods that want them may want just one.
    pieces = min(math.gcd(*devices) if devices else pieces, _MOST_PIECES)
    return [
        spare_seat(known[0], {name: amount // pieces for name, amount in rest.items()})
    ] * pieces


def spares_for(pod: Pod, spares: Sequence[Placeholder]) -> list[Placeholder]:
    """As many as the pod is worth, from as few nodes as possible."""
    on_node = Counter(place.node_name for place in spares)
    chosen: list[Placeholder] = []
    lacking = Counter(pod.requests)
    for place in sorted(spares, key=lambda place: (-on_node[place.node_name], place.node_name)):
        if not chosen or lacking.keys() & place.requests.keys():
            chosen.append(place)
            lacking -= Counter(place.requests)
    return chosen
