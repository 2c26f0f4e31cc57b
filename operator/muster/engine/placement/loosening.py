"""Trial placements with one thing changed, which show what really keeps seats off the nodes."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import islice

from msgspec.structs import replace

from muster.api.objects import Taint, Toleration
from muster.api.selectors import tolerates
from muster.engine.model.causes import Remedies
from muster.engine.model.node import Constraint, is_about_health
from muster.engine.model.pod import BLANK
from muster.engine.model.shape import NO_CLAIMS, Shape, Traits
from muster.engine.placement.layout import nobody
from muster.engine.placement.placer import Placer
from muster.engine.placement.request import Request

Change = Callable[[Traits], Traits]

_INTER_POD: dict[Constraint, Change] = {
    Constraint.AFFINITY: lambda traits: traits._replace(affinity=()),
    Constraint.ANTI_AFFINITY: lambda traits: traits._replace(anti_affinity=()),
    Constraint.SPREAD: lambda traits: traits._replace(spread=()),
    Constraint.HOST_PORT: lambda traits: traits._replace(ports=()),
}
_WITHOUT: dict[Constraint, Change] = {
    Constraint.SELECTOR: lambda t: t._replace(rules=t.rules._replace(labels=(), affinity=None)),
    Constraint.VOLUMES: lambda t: t._replace(rules=t.rules._replace(volumes=())),
    Constraint.TOPOLOGY: lambda traits: traits._replace(wish=traits.wish.without_required()),
    **_INTER_POD,
}
_MOST_TAINT_TRIALS = 32


def without(request: Request, *constraints: Constraint) -> Request:
    for constraint in constraints:
        request = _changed(request, _WITHOUT[constraint])
    return request


def rules_in_the_way(placer: Placer, request: Request) -> tuple[Constraint, ...]:
    """The seats' own rules about other pods, if there is room but for those. None is spare."""
    needed = _stated(request, _INTER_POD)
    if not needed or not placer.place(without(request, *needed)).plan:
        return ()
    for constraint in tuple(needed):
        rest = [other for other in needed if other is not constraint]
        if rest and placer.place(without(request, *rest)).plan:
            needed = rest
    return tuple(needed)


def find_remedies(placer: Placer, request: Request) -> Remedies:
    """For seats that do not fit. It costs many placements, so it is for one person's question."""

    def fits(trial: Request) -> bool:
        return bool(placer.place(trial).plan)

    nodes = placer.nodes
    emptied = replace(request, room=nodes.room(request.room, of=nodes.capacity))
    return Remedies(
        loosen=[c for c in _stated(request, _WITHOUT) if fits(without(request, c))],
        tolerate=next(
            (
                taints
                for taints in _taint_sets(placer, request)
                if fits(_changed(request, partial(_tolerating, taints)))
            ),
            (),
        ),
        reopen_nodes=not request.any_health and fits(replace(request, any_health=True)),
        request_less=fits(_changed(request, _requesting_nothing)),
        # The pods that it wants to be near may be among those that stay.
        wait=not request.any_health and (fits(emptied) or fits(replace(emptied, stays=nobody))),
    )


def _requesting_nothing(traits: Traits) -> Traits:
    return traits._replace(requests=BLANK.traits.requests, claimed=NO_CLAIMS)


def _stated(request: Request, constraints: Iterable[Constraint]) -> list[Constraint]:
    traits = [shape.traits for shape in {seat.shape for seat in request.seats}]
    return [c for c in constraints if any(_WITHOUT[c](one) != one for one in traits)]


def _changed(request: Request, change: Change) -> Request:
    shapes = {shape: Shape.of(change(shape.traits)) for shape in {s.shape for s in request.seats}}
    return replace(request, seats=[seat.shaped(shapes[seat.shape]) for seat in request.seats])


def _taint_sets(placer: Placer, request: Request) -> Iterator[Sequence[Taint]]:
    """What each kind of node with room would need tolerated, the fewest first; then all of it."""
    found: dict[tuple[Taint, ...], None] = {}
    for shape in dict.fromkeys(seat.shape for seat in request.seats):
        tolerant = Shape.of(_tolerating([Taint("", "")], shape.traits))
        for index in placer.fitting(tolerant, request.room).nonzero()[0]:
            taints = placer.nodes.slots[index].taints
            lacking = [t for t in taints if not tolerates(shape.rules.all_tolerations, t)]
            if lacking := [taint for taint in lacking if not is_about_health(taint)]:
                found[tuple(lacking)] = None
    yield from islice(sorted(found, key=len), _MOST_TAINT_TRIALS)
    if len(found) > 1:
        yield tuple(dict.fromkeys(taint for taints in found for taint in taints))


def _tolerating(taints: Sequence[Taint], traits: Traits) -> Traits:
    """A taint with no key stands for all."""
    more = tuple(
        Toleration(
            key=t.key, operator="Equal" if t.key else "Exists", value=t.value, effect=t.effect
        )
        for t in taints
    )
    rules = traits.rules
    return traits._replace(rules=rules._replace(tolerations=rules.tolerations + more))
