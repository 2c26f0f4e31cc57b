"""Places many slices of like seats at once, in as few domains as will take them."""

import numpy as np

from muster.api.crds import Slices
from muster.engine.model.locality import natural
from muster.engine.model.room import Plan
from muster.engine.placement.domains import sums_before
from muster.engine.placement.filler import Filler
from muster.engine.placement.request import Request, by_shape, slots_in


def place_like_slices(filler: Filler, request: Request, slices: Slices) -> Plan:
    """The seats are whole slices, one after the other. Empty also if they are not alike."""
    seats, shape = request.seats, request.seats[0].shape
    if len(by_shape(seats)) > 1 or shape.traits.affinity or shape.traits.spread:
        return []
    slots, domains = filler.slots(request, seats), filler.nodes.domains(slices.required)
    layout = filler.layout_for(request) if filler.minds_others(request) else None
    if layout:
        if len(set(map(layout.likeness, seats))) > 1:
            return []
        slots = slots * layout.allowed(seats[0])
    holds, wanted = np.bincount(domains, slots) // slices.size, len(seats) // slices.size
    if holds.sum() < wanted:
        return []
    keys = [-holds]
    if request.first:
        keys.append(-np.bincount(domains, np.minimum(slots_in(request.first, shape), slots)))
    order = np.lexsort(keys)
    last = int(holds[order].cumsum().searchsorted(wanted))
    quota, rest = np.zeros(len(holds)), wanted - holds[order[:last]].sum()
    quota[order[:last]] = holds[order[:last]]
    enough = order[last:][holds[order[last:]] >= rest]
    quota[enough[0 if request.first else -1]] = rest  # the tightest, so that large ones stay whole
    indexes = np.flatnonzero((quota[domains] > 0) & (slots > 0))
    indexes = filler.ranked(shape, indexes, request.room, request.first)
    indexes = indexes[domains[indexes].argsort(kind="stable")]
    before = sums_before(slots[indexes].astype(np.float64), domains[indexes])
    taken = np.clip(quota[domains[indexes]] * slices.size - before, 0, slots[indexes])
    chosen = np.repeat(indexes, taken.astype(np.int64))
    for exclusive in layout.exclusive_domains(seats[0]) if layout else ():
        if np.bincount(exclusive[chosen])[1:].max(initial=0) > 1:
            return []
    # In the order of their names, so that a slice has neighbouring nodes of its domain.
    names = {
        index: natural(filler.nodes.slots[index].name) for index in indexes[taken > 0].tolist()
    }
    return sorted(chosen.tolist(), key=lambda index: (domains.item(index), names[index]))
