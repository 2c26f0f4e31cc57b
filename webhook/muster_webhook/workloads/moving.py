"""A Job's template cannot change, so its move is noted on the Job, where the operator reads it."""

from muster.api import names
from muster.api.objects import Condition, Object, View
from muster_webhook.document import ANNOTATIONS, Document
from muster_webhook.moves import LABEL_FIELD, bad_destination
from muster_webhook.policy import Policy
from muster_webhook.review import Request, Verdict
from muster_webhook.stored import Stored
from muster_webhook.workloads.managers import managers_of

# Field managers that send the label alone. Any other may be applying a whole manifest again.
_MOVERS = ("kubectl-label", "kubectl-patch", "muster")


class _Status(View, frozen=True):
    ready: int = 0
    conditions: tuple[Condition, ...] = ()


class _Job(Object, frozen=True):
    status: _Status = _Status()

    @property
    def waits(self) -> bool:
        holding = {one.type for one in self.status.conditions if one.status == "True"}
        return not self.status.ready and holding.isdisjoint(("Complete", "Failed"))


async def note_move(job: Document, request: Request, policy: Policy, stored: Stored) -> Verdict:
    """Whatever the sender states as the note is overwritten."""
    note, verdict = None, Verdict()
    if request.operation == "UPDATE":
        old, queue = request.old(_Job), job.read(("metadata", "labels"), names.QUEUE_LABEL)
        note = old.metadata.annotations.get(names.MOVED_TO_ANNOTATION)
        if queue != old.metadata.labels.get(names.QUEUE_LABEL):
            if not old.waits:
                verdict = _too_late(request, policy)
            elif faults := await bad_destination(LABEL_FIELD, queue, request.namespace, stored):
                verdict = policy.enforce(faults)
            else:
                note = queue or None
    job.write(ANNOTATIONS, names.MOVED_TO_ANNOTATION, note)
    return verdict


def _too_late(request: Request, policy: Policy) -> Verdict:
    fault = (
        f"{LABEL_FIELD}: the Job is not moved, since its pods have started; let it finish, or "
        "create the Job again in the other queue"
    )
    senders = managers_of(request, "metadata", "labels", names.QUEUE_LABEL)
    if any(sender.manager.startswith(_MOVERS) for sender in senders):
        return policy.enforce([fault])
    return Verdict(warnings=[fault])
