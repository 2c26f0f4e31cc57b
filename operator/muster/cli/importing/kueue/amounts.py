"""Quota by Kueue's flavors as a Queue's own amounts and those of its Flavors."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from typing import NamedTuple

from muster.api.crds import FlavorQuota, QueueSpec
from muster.api.labels import group_name
from muster.api.names import MAX_FLAVORS
from muster.api.quantity import Resources
from muster.cli.importing.kueue.quota import Key, Member
from muster.cli.importing.plan import quantities

_PODS = "pods"  # the one resource that Kueue admits without a quota


class Catalogue(NamedTuple):
    """What the whole input has."""

    flavors: Collection[str]  # with node labels
    unlabelled: Collection[str]
    resources: Collection[str]

    def labelled_in(self, keys: Collection[Key]) -> list[str]:
        return list(dict.fromkeys(key.flavor for key in keys if key.flavor not in self.unlabelled))


def amounts_of(member: Member, catalogue: Catalogue) -> QueueSpec:
    queues = [one for one in member.subtree() if not one.is_cohort]
    keys = list(member.max)
    if member.is_cohort and not all(_counts_pods(queue) for queue in queues):
        keys = [key for key in keys if key.resource != _PODS]
        if any(map(_counts_pods, queues)):
            member.spec.note(
                "",
                "only some of its ClusterQueues cover pods, so each has a max of pods and the "
                "cohort has none; cover pods in all of them",
            )
    # The sum holds on the nodes in no Flavor too, which are open to every Queue.
    most = _summed(member.max, keys)
    if not member.is_cohort:
        most = {name: 0 for name in catalogue.resources if name != _PODS} | most
    anywhere = {key.resource for key in keys if key.flavor in catalogue.unlabelled}
    guaranteed = _summed(member.guaranteed, [key for key in keys if key.resource in anywhere])
    listed = catalogue.labelled_in(member.max)
    if listed and member.is_cohort:
        # Its list binds the queues below, but does not order their flavors.
        some_list_none = any(not catalogue.labelled_in(queue.quotas) for queue in queues)
        listed = sorted({*listed, *(catalogue.flavors if some_list_none else ())})
    if len(listed) > MAX_FLAVORS:
        cause = f"its Queue would have {len(listed):,} flavors, over the limit of {MAX_FLAVORS}"
        raise member.spec.error("", cause)
    return QueueSpec(
        guaranteed=quantities(guaranteed) or None,
        max=quantities(most) or None,
        flavors=tuple(_in_flavor(member, keys, name) for name in listed) or None,
    )


def note_merged_flavors(top: Member, catalogue: Catalogue) -> None:
    flavors = defaultdict(set)
    for key in top.max:
        flavors[key.resource].add(key.flavor)
    for member in top.subtree():
        for key, quota in member.quotas.items():
            if key.flavor in catalogue.unlabelled and len(flavors[key.resource]) > 1:
                quota.fields.note(
                    "",
                    f"ResourceFlavor {key.flavor} has no nodeLabels, so this quota is added to "
                    f"that of the other flavors of {key.resource}; give it nodeLabels",
                )


def _counts_pods(queue: Member) -> bool:
    return any(key.resource == _PODS for key in queue.quotas)


def _in_flavor(member: Member, keys: Collection[Key], flavor: str) -> FlavorQuota:
    own = [key for key in keys if key.flavor == flavor]
    guaranteed, most = _summed(member.guaranteed, own), _summed(member.max, own)
    return FlavorQuota(group_name(flavor), quantities(guaranteed), quantities(most))


def _summed(amounts: Mapping[Key, int], keys: Collection[Key]) -> Resources:
    sums = Resources()
    for key in keys:
        sums[key.resource] = sums.get(key.resource, 0) + amounts[key]
    return sums
