"""Draws an answer."""

from collections.abc import Mapping

from rich.text import Text

from muster.api.duration import parse_time, read_time
from muster.api.quantity import parse_resources
from muster.cli.layout import age, amounts, labelled, text
from muster.cli.terminal import counted
from muster.cli.why.answer import Answer, Cause, Limit, NodeFit, Work

_AHEAD_SHOWN = 5


def draw(answer: Answer, now: float, wide: bool) -> list[Text]:
    colour = "red" if answer.needs_a_change or answer.state == "Failed" else "yellow"
    colour = colour if answer.waiting or answer.state == "Failed" else "green"
    reason = f" ({answer.reason})" if answer.reason not in ("", answer.state) else ""
    headline = Text.assemble(
        text(f"{answer.kind}/{answer.name}", "bold"),
        text(f" in namespace {answer.namespace}: "),
        text(answer.state + reason, f"bold {colour}"),
    )
    entries = [(text(label, "bold"), lines) for label, lines in sections(answer, now, wide).items()]
    return [headline, Text(), *labelled(entries)]


def sections(answer: Answer, now: float, wide: bool) -> dict[str, list[str]]:
    """The lines under each label that has any. The page shows these too."""
    pods = ", ".join(f"{count} {state}" for state, count in answer.pods.items())
    example = f"; this is about pod/{answer.example}" if answer.example else ""
    found = {
        "Why": _why(answer),
        "Pods": [pods + example],
        "Part of": [", ".join(answer.part_of)],
        "Queue": [answer.queue],
        "User": [answer.user if wide else ""],
        "Flavors": [f"its queue may use {', '.join(answer.flavors)}"] if answer.flavors else [],
        "Application": [answer.application if wide else ""],
        "Age": [age(now - read_time(answer.created, now)) if answer.created else ""],
        "Limit": [line for limit in answer.limits for line in _limit(limit, answer)],
        "Nodes": [line for fit in answer.nodes for line in _nodes(fit)],
        "Topology": [_domain(cause) for cause in answer.causes],
        "Ahead": _ahead(answer, wide),
        "Start": [_start(answer, now)],
        "You could": answer.advice,
        "Note": [answer.note],
    }
    return {label: list(filter(None, lines)) for label, lines in found.items() if any(lines)}


def _why(answer: Answer) -> list[str]:
    if len(answer.causes) < 2:
        return [answer.message]
    listed = (f"  {number}. {cause.message}" for number, cause in enumerate(answer.causes, 1))
    if len({tuple(cause.flavors) for cause in answer.causes if cause.flavors}) > 1:
        return ["it is held back in each flavor that it may use:", *listed]
    return ["each of these would hold it back by itself:", *listed]


def _limit(limit: Limit, answer: Answer) -> list[str]:
    level = "its own" if limit.queue == answer.queue else f"above {answer.queue}"
    users = ", ".join(map(_work, limit.used_by))
    return [
        f"{limit.resource}{_in(limit.flavor or None)} in queue {limit.queue} ({level}): "
        f"max {limit.max}, free {limit.free}, needed {limit.needed}",
        users and f"  most is used by {users}",
    ]


def _nodes(fit: NodeFit) -> list[str]:
    size = _size(fit.requests)
    subject = f"one of its {fit.pods} pods" if fit.pods > 1 else "a pod"
    digits = max((len(str(out.nodes)) for out in fit.ruled_out), default=0)
    nodes = counted(fit.nodes, "node") + _in(fit.flavor)
    return [
        f"{fit.left} of {nodes} could take {subject}{size and f' of {size}'}",
        *(f"  {out.nodes:>{digits}} ruled out by {out.constraint}" for out in fit.ruled_out),
    ]


def _domain(cause: Cause) -> str:
    if (domain := cause.domain) is None:
        return ""
    head = domain.label + _in(" and ".join(filter(None, cause.flavors)) or None)
    if not domain.labelled:
        return f"{head}: no node has this label"
    room = f"the best has room for {domain.most} of {counted(domain.needed, 'pod')}"
    if domain.slice_size:
        room = f"room for {domain.most} of {counted(domain.needed, 'slice')} of {domain.slice_size}"
    when = domain.next_free_at and f"; {domain.next_free} will have room at {domain.next_free_at}"
    return f"{head}: {room}{when or ''}"


def _in(flavor: str | None) -> str:
    return "" if flavor is None else f" of flavor {flavor}" if flavor else " in no flavor"


def _ahead(answer: Answer, wide: bool) -> list[str]:
    shown = answer.ahead if wide else answer.ahead[:_AHEAD_SHOWN]
    lines = [f"  {_work(work)}" for work in shown]
    if answer.position is None:
        return ["earlier pods in its queue, of those that you can see:", *lines] if lines else []
    if answer.position == 1:
        return [f"nothing: it is first in queue {answer.queue}"]
    if shown and (more := answer.position - 1 - len(shown)) > 0:
        lines.append(f"  and {more:,} more")
    return [f"it is number {answer.position:,} in queue {answer.queue}", *lines]


def _start(answer: Answer, now: float) -> str:
    if answer.needs_a_change:
        return "not until something is changed"
    if answer.estimated_start and answer.waiting:
        left = parse_time(answer.estimated_start) - now
        return f"estimated for {answer.estimated_start}" + (f", in {age(left)}" if left > 0 else "")
    return answer.start_unknown_because and f"unknown, since {answer.start_unknown_because}"


def _work(work: Work) -> str:
    resources = dict(work.resources)
    if resources.get("pods") == "1" and len(resources) > 1:
        del resources["pods"]
    return f"{work.name} ({_size(resources)})"


def _size(resources: Mapping[str, str]) -> str:
    return amounts(parse_resources(resources))
