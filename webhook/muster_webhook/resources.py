"""Admission of Muster's own kinds. What passes here, the operator can read."""

from collections.abc import Iterator

import msgspec

from muster.api import names
from muster.api.crds import Flavor, PodGroup, Queue, Reservation, ReservationSpec
from muster.api.duration import parse_time
from muster.api.objects import Object, PodSpec
from muster.api.requests import effective_requests
from muster_webhook import fields, locality, pod_groups
from muster_webhook.document import Document
from muster_webhook.flavors import bad_flavor
from muster_webhook.limits import exceeded_limits
from muster_webhook.moves import bad_destination
from muster_webhook.policy import Policy
from muster_webhook.queues import check_queue
from muster_webhook.review import MalformedError, Request, Verdict, quoted
from muster_webhook.stored import Stored
from muster_webhook.unknown_flavors import named_in_spec, unknown_flavors

_VIEWS: dict[str, type[Flavor | Queue | PodGroup | Reservation]] = {
    "Flavor": Flavor,
    "Queue": Queue,
    "PodGroup": PodGroup,
    "Reservation": Reservation,
}
_TEMPLATE = "spec.template.spec"


async def validate_resource(request: Request, policy: Policy, stored: Stored) -> Verdict:
    view = _VIEWS.get(request.kind.kind)
    if view is None:
        kinds = ", ".join(_VIEWS)
        raise MalformedError(f"request.kind: {quoted(request.kind.kind)} is none of {kinds}")
    if request.operation not in ("CREATE", "UPDATE"):
        return Verdict()
    request.new(Object)  # what fails here is the sender's fault; what fails below, the user's
    try:
        resource = msgspec.json.decode(request.object, type=view)
    except (msgspec.ValidationError, UnicodeDecodeError) as error:
        cause, _, field = str(error).partition(" - at `$.")
        return Verdict([f"{field.rstrip('`') or 'spec'}: {cause}; correct or remove the field"])
    if isinstance(resource, Flavor):
        return Verdict(list(bad_flavor(resource.spec)))
    if isinstance(resource, Queue):
        old = request.old(Queue) if request.operation == "UPDATE" else None
        verdict = await check_queue(resource, old, stored.queue)
    elif isinstance(resource, PodGroup):
        verdict = Verdict(list(pod_groups.bad_spec("spec", resource.spec)))
        verdict += Verdict(await _bad_move(resource.spec.queue, request, policy, stored))
    else:
        verdict = _check_reservation(resource.spec)
    if verdict.refusals:
        return verdict
    warnings = await unknown_flavors(named_in_spec("spec", resource.spec), stored)
    if not isinstance(resource, Queue) and _has_known_queue(resource):
        warnings += await exceeded_limits(resource.spec, request.namespace, stored)
    return Verdict(warnings=[*warnings, *verdict.warnings])


def _has_known_queue(resource: PodGroup | Reservation) -> bool:
    """Only the operator, which knows every alias, can tell where a preferred name leads."""
    prefers = resource.metadata.annotations.get(names.PREFERRED_QUEUE_ANNOTATION)
    return bool(resource.spec.queue or not prefers or isinstance(resource, Reservation))


async def _bad_move(
    queue: str | None, request: Request, policy: Policy, stored: Stored
) -> list[str]:
    """The CRD itself refuses to move an admitted gang. The operator only follows others' moves."""
    if request.operation != "UPDATE" or policy.is_operator(request):
        return []
    if queue == Document(request.old_object).read(("spec",), "queue"):
        return []
    return await bad_destination("spec.queue", queue, request.namespace, stored)


def _check_reservation(spec: ReservationSpec) -> Verdict:
    pod = spec.template.spec
    refusals = [
        *fields.bad_duration("spec.ttl", spec.ttl),
        *_bad_start(spec.start_time),
        *_bad_requests(pod),
        *fields.bad_placement(_TEMPLATE, pod),
        *locality.bad_spec("spec", spec),
    ]
    if pod.node_name:
        refusals.append(
            f"{_TEMPLATE}.nodeName: places are not bound by name; use the nodeSelector "
            f"kubernetes.io/hostname: {quoted(pod.node_name)}"
        )
    warnings = []
    if not (refusals or pod.resource_claims) and effective_requests(pod).keys() == {"pods"}:
        warnings.append(f"{_TEMPLATE}.containers: nothing is requested, so no room will be held")
    return Verdict(refusals, warnings)


def _bad_start(text: str | None) -> Iterator[str]:
    if text is not None:
        try:
            parse_time(text)
        except (ValueError, OverflowError):
            yield f"spec.startTime: {quoted(text)} is not a time; write it as 2027-01-04T09:00:00Z"


def _bad_requests(pod: PodSpec) -> Iterator[str]:
    stated = {_TEMPLATE: pod.resources} if pod.resources else {}
    for name, group in (("containers", pod.containers), ("initContainers", pod.init_containers)):
        stated |= {f"{_TEMPLATE}.{name}[{i}]": one.resources for i, one in enumerate(group)}
    lists = {f"{_TEMPLATE}.overhead": pod.overhead}
    for field, resources in stated.items():
        lists[f"{field}.resources.requests"] = resources.requests
        lists[f"{field}.resources.limits"] = resources.limits
    for field, quantities in lists.items():
        yield from fields.bad_quantities(field, quantities)
        yield from fields.unknown_resources(field, quantities)
