"""A ClusterQueue's order, weight, preemption and stop."""

from muster.api.crds import Preemption, PreemptionPolicy
from muster.api.quantity import parse_millis
from muster.cli.importing.fields import Fields
from muster.cli.importing.plan import ALWAYS

_LEAST_WEIGHT = 0.001
_DEADLINE = "5m"  # until then, victims of lower priority get their grace period


def overtake_for(spec: Fields) -> str:
    strict = spec.choice("queueingStrategy", "BestEffortFIFO", "StrictFIFO") == "StrictFIFO"
    return "0s" if strict else ALWAYS


def weight(spec: Fields) -> float | None:
    sharing = spec.part("fairSharing")
    if (given := sharing.raw("weight")) is None:
        return None
    with sharing.reading("weight"):
        millis = parse_millis(given if isinstance(given, str | int | float) else "")
    if not millis:
        sharing.note("weight", f"a weight must be above 0, so it is {_LEAST_WEIGHT}")
    return millis / 1000 or _LEAST_WEIGHT


def is_stopped(spec: Fields) -> bool:
    policy = spec.choice("stopPolicy", "None", "Hold", "HoldAndDrain")
    if policy == "HoldAndDrain":
        spec.note("stopPolicy", "the Queue is paused, but its work runs on; use `muster cancel`")
    return policy != "None"


def preemption(spec: Fields, *, in_cohort: bool) -> Preemption:
    given = spec.part("preemption")
    reclaim = given.choice("reclaimWithinCohort", "Never", "LowerPriority", "Any")
    within = given.choice(
        "withinClusterQueue", "Never", "LowerPriority", "LowerOrNewerEqualPriority"
    )
    reclaims = in_cohort and reclaim != "Never"
    if reclaims and reclaim == "LowerPriority":
        given.note(
            "reclaimWithinCohort",
            "Reclaim evicts borrowers of equal priority too; to spare them, set "
            "preemption.policy: Never",
        )
    if within == "LowerOrNewerEqualPriority":
        given.note(
            "withinClusterQueue",
            "only work of lower priority is evicted; overtakeFor: 0s keeps newer work from passing",
        )
    borrowing = given.part("borrowWithinCohort")
    borrowing.skip("maxPriorityThreshold")  # part of the policy
    if borrowing.choice("policy", "Never", "LowerPriority") != "Never":
        given.note(
            "borrowWithinCohort", "work that borrows evicts in no other queue; raise guaranteed"
        )
    if within == "Never" and not reclaims:
        return Preemption("Never")
    policy: PreemptionPolicy = "Reclaim" if within == "Never" else "ReclaimAndPriority"
    deadline = _DEADLINE if reclaims and reclaim == "Any" else None
    return Preemption(policy, "0s", deadline, fence=not reclaims or None)


def note_the_rest(spec: Fields) -> None:
    fungibility = spec.part("flavorFungibility")
    order = (
        "work takes the first flavor in which it fits, by borrowing too, before it evicts in any"
    )
    for key, ours, others in (
        ("whenCanBorrow", ("MayStopSearch", "Borrow"), ("TryNextFlavor",)),
        ("whenCanPreempt", ("TryNextFlavor",), ("MayStopSearch", "Preempt")),
        ("preference", ("BorrowingOverPreemption",), ("PreemptionOverBorrowing",)),
    ):
        if fungibility.choice(key, *ours, *others) in others:
            fungibility.note(key, f"{order}; reorder flavors, or lower a flavor's max")
    for key in ("admissionChecks", "admissionChecksStrategy"):
        spec.omit(
            key,
            "work starts without these checks; for a ProvisioningRequest, set whenFull: ScaleUp",
        )
    spec.part("admissionScope").omit(
        "admissionMode",
        "LocalQueues do not compete; set ordering: FairUser and fairShare.halfLife",
        "NoAdmissionFairSharing",
    )
    spec.omit("concurrentAdmissionPolicy", "admitted work keeps its flavor; list the best first")
