"""The fuller answer of a replayed engine: limits by level, nodes by constraint, and the line."""

from collections.abc import Iterator

from muster.api import kinds
from muster.api.duration import format_time
from muster.api.quantity import format_amount, format_resources
from muster.api.resource_names import Flavored, stated, unflavored
from muster.api.standing import Unknown
from muster.cli.why.answer import Answer, Cause, Domain, Limit, NodeFit, Remedy, RuledOut, Work
from muster.cli.why.reported import MOST_AHEAD
from muster.engine.engine import Engine
from muster.engine.model import causes
from muster.engine.model.causes import DomainFit, Remedies, ShapeFit
from muster.engine.model.decisions import Ref
from muster.engine.model.inspection import Inspection, Obstacle, Shortage

ADMISSIBLE = "Admissible"  # our engine admits it, and the operator has not done so yet
_MOST_USERS = 3
_GROUPS = {"podgroup": kinds.POD_GROUP, "reservation": kinds.RESERVATION}


def subject_of(answer: Answer) -> tuple[kinds.Kind, str]:
    kind = kinds.POD if answer.example else _GROUPS.get(answer.kind, kinds.POD)
    return kind, f"{answer.namespace}/{answer.example or answer.name}"


def work_out(answer: Answer, engine: Engine) -> None:
    """Replace what was reported about something that Muster holds back."""
    found = engine.queries.inspect(*subject_of(answer))
    if found is None or not (found.why or answer.reason):
        return
    answer.source, answer.note, answer.queue = "replay", "", found.queue or answer.queue
    answer.position, answer.ahead = None, []
    answer.start_unknown = answer.start_unknown_because = ""
    if found.why is None:
        answer.reason, answer.estimated_start = ADMISSIBLE, None
        answer.message = "nothing stands in its way, so the operator should admit it now"
        return
    answer.reason, answer.message = found.why.reason.value, found.why.message
    answer.limits = list(map(_limit, found.shortages))
    answer.causes = list(map(_cause, found.obstacles))
    answer.nodes = [_node_fit(fit, found.on_empty_cluster) for fit in found.fits]
    answer.remedies = list(_remedies(found.remedies)) if found.remedies else []
    if found.why.reason.is_final:
        answer.estimated_start = None
    _add_line(answer, found)


def _add_line(answer: Answer, found: Inspection) -> None:
    if found.ahead is None:
        return
    standing, answer.position = found.standing, len(found.ahead) + 1
    answer.ahead = [Work(_name(ref), format_resources(n)) for ref, n in found.ahead[:MOST_AHEAD]]
    answer.estimated_start = standing.estimated_start
    answer.start_unknown, answer.start_unknown_because = standing.start_unknown, standing.because
    if not standing.position:
        answer.start_unknown = Unknown.TOO_FAR_BACK.value
        answer.start_unknown_because = "only the starts at the front of a queue are worked out"


def _cause(obstacle: Obstacle) -> Cause:
    (reason, message), cause = obstacle
    if cause is None:
        return Cause(reason.value, reason.value, message)
    told = Cause(
        type(cause).__name__, reason.value, message, cause.level.name if cause.level else ""
    )
    match cause:
        case causes.NoFlavor(_, named, unknown, barred):
            told.flavors = list(named)
            told.unknown_flavors, told.barred_flavors = list(unknown), list(barred)
        case causes.ShortOfNodes() | causes.ExceedsCluster():
            told.flavors = list(cause.flavors)
            told.domain = _domain(cause.misfit.domain) if cause.misfit else None
        case causes.OfUser():
            told.user, told.resource = cause.user, str(cause.resource)
        case causes.BudgetSpent():
            told.resource, told.renews_at = str(cause.resource), format_time(cause.renews_at)
        case causes.Paused():
            told.everywhere = cause.everywhere
        case causes.ShortOfQuota():
            told.flavors = list(filter(None, (_flavor(key.resource) for key in cause.keys)))
        case causes.ExceedsQuota() | causes.QuotaKept():
            told.flavors = list(filter(None, [_flavor(cause.key.resource)]))
    return told


def _flavor(resource: str) -> str:
    return resource.flavor if isinstance(resource, Flavored) else ""


def _domain(fit: DomainFit | None) -> Domain | None:
    if fit is None:
        return None
    name, at = (fit.next_free[0], format_time(fit.next_free[1])) if fit.next_free else ("", None)
    return Domain(fit.key, fit.needed, fit.most, fit.slice_size, fit.labelled, name, at)


def _remedies(found: Remedies) -> Iterator[Remedy]:
    if found.wait:
        yield Remedy("Wait")
    if found.request_less:
        yield Remedy("RequestLess")
    yield from (Remedy("Loosen", constraint.value) for constraint in found.loosen)
    if found.tolerate:
        spelled = [f"{t.key}{t.value and '='}{t.value}:{t.effect}" for t in found.tolerate]
        yield Remedy("Tolerate", taints=spelled)
    if found.reopen_nodes:
        yield Remedy("ReopenNodes")


def _limit(shortage: Shortage) -> Limit:
    key, name = shortage.key, unflavored(shortage.key.resource)
    most, free, needed = (
        format_amount(name, n) for n in (key.limit, max(key.free, 0), shortage.needed)
    )
    largest = shortage.used_by.most_common(_MOST_USERS)
    users = [Work(_name(ref), format_resources({name: amount})) for ref, amount in largest]
    used = 0 if shortage.needed > key.limit else key.limit - key.free
    enough = format_amount(name, used + shortage.needed)
    return Limit(key.scope.name, name, most, free, needed, users, enough, _flavor(key.resource))


def _node_fit(fit: ShapeFit, empty: bool) -> NodeFit:
    """With `empty`, it is about what the nodes have in all, and not what is free now."""
    ruled_out = [RuledOut(out.name, out.nodes) for out in fit.ruled_out]
    ruled_out += [
        RuledOut(f"too little {'' if empty else 'free '}{one.resource}", one.nodes_short)
        for one in fit.resources
        if one.nodes_short
    ]
    size = format_resources({n: a for n, a in stated(fit.shape.requests).items() if n != "pods"})
    flavor = fit.shape.rules.site.flavor
    return NodeFit(fit.pods, size, fit.nodes, ruled_out, fit.left, flavor.name if flavor else None)


def _name(ref: Ref) -> str:
    return f"{ref.kind.lower()}/{ref.key}"
