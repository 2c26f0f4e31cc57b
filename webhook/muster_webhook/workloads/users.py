"""Records a workload's creator in its pod templates, and keeps that through every update."""

from collections.abc import Iterator
from typing import Any

from muster.api import names
from muster.api.objects import Object
from muster_webhook.document import ANNOTATIONS, Document, Path
from muster_webhook.policy import Policy
from muster_webhook.review import Request
from muster_webhook.submitters import overruled, submitter

_TEMPLATE: Path = ("spec", "template")


def record_user(new: Document, request: Request, policy: Policy) -> list[str]:
    """Returns warnings."""
    stated = _user(new, request)
    if request.operation == "UPDATE":
        user = _user(Document(request.old_object), request) or ""
    else:
        user = submitter(request, policy, request.new(Object).metadata, stated)
    for place in _places(new, request):
        new.write(place, names.USER_ANNOTATION, user or None)
    return list(overruled(stated, user))


def _user(document: Document, request: Request) -> str | None:
    found = (document.read(place, names.USER_ANNOTATION) for place in _places(document, request))
    return next(filter(None, found), None)


def _places(document: Document, request: Request) -> list[Path]:
    """The maps of annotations that hold the user."""
    kind = request.kind
    if kind.is_custom:
        # On the object too, since an update may replace every template.
        return [ANNOTATIONS, *_search(document.map_at(("spec",)))]
    if kind.kind == "Reservation":
        return [ANNOTATIONS]
    template = ("spec", "jobTemplate", *_TEMPLATE) if kind.kind == "CronJob" else _TEMPLATE
    return [] if document.map_at(template) is None else [(*template, *ANNOTATIONS)]


def _search(spec: object) -> Iterator[Path]:
    """Every pod template, and any other annotations that name a user, which may reach a pod."""
    pending: list[tuple[Path, Any]] = [(("spec",), spec)]
    while pending:
        path, node = pending.pop()
        if isinstance(node, list):
            pending += [((*path, index), item) for index, item in enumerate(node)]
        elif isinstance(node, dict):
            if isinstance(inner := node.get("spec"), dict) and "containers" in inner:
                yield (*path, *ANNOTATIONS)
            elif names.USER_ANNOTATION in node and str(path[-1]).lower().endswith("annotations"):
                yield path
            else:
                pending += [((*path, key), item) for key, item in node.items()]
