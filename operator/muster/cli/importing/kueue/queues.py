"""Each Cohort as a parent Queue, with a Queue below it for each of its ClusterQueues."""

from collections.abc import Mapping, Sequence

from msgspec.structs import replace

from muster.api.crds import Alias, Preemption, QueueSpec
from muster.api.labels import group_name
from muster.cli.importing.fields import Fields
from muster.cli.importing.found import Entry, Found, by_key
from muster.cli.importing.kueue import policies
from muster.cli.importing.kueue.amounts import Catalogue, amounts_of, note_merged_flavors
from muster.cli.importing.kueue.flavors import add_flavors
from muster.cli.importing.kueue.local_queues import aliases_by_queue
from muster.cli.importing.kueue.quota import Member, read_quotas, work_out
from muster.cli.importing.kueue.selectors import namespace_selector
from muster.cli.importing.plan import MAX_RESOURCES, Plan, path_to
from muster.cli.inputs import InputError

_BETA = ("v1beta2", "v1beta1")
VERSIONS: dict[str, tuple[str, ...]] = {
    "ResourceFlavor": _BETA,
    "Cohort": (*_BETA, "v1alpha1"),
    "ClusterQueue": _BETA,
    "LocalQueue": _BETA,
}


def convert(objects: Sequence[Found], plan: Plan) -> None:
    flavors, cohorts, queues, local_queues = (
        by_key(
            [found.open(versions) for found in objects if found.kind == kind],
            namespaced=kind == "LocalQueue",
        )
        for kind, versions in VERSIONS.items()
    )
    unlabelled = add_flavors(flavors, plan)
    aliases = aliases_by_queue(local_queues.values(), queues)
    tree = _Tree(cohorts, queues, unlabelled, {one.namespace for one in local_queues.values()})
    resources = {key.resource for member in tree.members.values() for key in member.quotas}
    if len(resources) > MAX_RESOURCES:
        raise InputError(f"the quotas name more than the limit of {MAX_RESOURCES} resources")
    catalogue = Catalogue([n for n in flavors if n not in unlabelled], unlabelled, resources)
    for name, member in tree.members.items():
        if not tree.parents[name]:
            work_out(member)
            note_merged_flavors(member, catalogue)
    for name, member in tree.members.items():
        parent = tree.parents[name]
        spec = replace(
            amounts_of(member, catalogue),
            parent=parent and group_name(parent),
            weight=policies.weight(member.spec),
        )
        if member.is_cohort:
            # Kueue evicts nothing outside a tree of cohorts.
            fence = None if parent else Preemption(fence=True)
            spec = replace(spec, parent_only=True, preemption=fence)
        else:
            spec = _with_policies(spec, member, aliases[name], flavors)
        plan.add_queue(group_name(name), member.spec.place()._replace(path=""), spec)


class _Tree:
    """A cohort needs no object, and may have the name of a ClusterQueue or a namespace."""

    def __init__(
        self,
        cohorts: Mapping[str, Entry],
        queues: Mapping[str, Entry],
        unlabelled: set[str],
        namespaces: set[str],
    ) -> None:
        self.members: dict[str, Member] = {}
        self.parents: dict[str, str | None] = {}
        self._cohorts, self._unlabelled = cohorts, unlabelled
        # As a namespace's queue, a parent would refuse all of its work that names no queue.
        self._taken = queues.keys() | namespaces
        for name, entry in cohorts.items():
            field = "parent" if entry.version == "v1alpha1" else "parentName"
            self._add(self._cohort_name(name), entry.spec, field, is_cohort=True)
        for name, entry in queues.items():
            field = "cohort" if entry.version == "v1beta1" else "cohortName"
            self._add(name, entry.spec, field, is_cohort=False)
        for name, member in self.members.items():
            path_to(name, self.parents, member.spec.place())
            if parent := self.parents[name]:
                self.members[parent].children.append(member)

    def _cohort_name(self, name: str) -> str:
        if name not in self._taken:
            return name
        while name in self._taken or name in self._cohorts:
            name += "-cohort"
        return name

    def _add(self, name: str, spec: Fields, parent_field: str, *, is_cohort: bool) -> None:
        groups = read_quotas(spec)
        if sum(any(k.flavor not in self._unlabelled for k in group) for group in groups) > 1:
            spec.note(
                "resourceGroups",
                "a pod gets one Flavor, not one from each group, so the other groups' quotas "
                "count only as sums; define one flavor for each kind of node, in one group",
            )
        quotas = {key: quota for group in groups for key, quota in group.items()}
        self.members[name] = Member(spec, is_cohort, quotas)
        given = spec.name(parent_field, required=False)
        parent = self.parents[name] = self._cohort_name(given) or None
        if parent and given not in self._cohorts and parent not in self.members:
            place = spec.place(parent_field)._replace(subject=f"cohort {given}", path="")
            self.members[parent] = Member(Fields({}, place, spec.report), True, {})
            self.parents[parent] = None


def _with_policies(
    spec: QueueSpec, member: Member, aliases: Sequence[Alias], flavors: Mapping[str, Entry]
) -> QueueSpec:
    given = member.spec
    missing = sorted({key.flavor for key in member.quotas} - flavors.keys())
    for flavor in missing:
        given.note(
            "resourceGroups",
            f"the input has no ResourceFlavor {flavor}, without which Kueue admits nothing here, "
            "so the Queue is paused; add it to the input",
        )
    if not member.quotas:
        given.note("resourceGroups", "it has no quota, so the Queue is paused; give it a max")
    policies.note_the_rest(given)
    return replace(
        spec,
        namespace_selector=namespace_selector(given, {alias.namespace for alias in aliases}),
        overtake_for=policies.overtake_for(given),
        preemption=policies.preemption(given, in_cohort=spec.parent is not None),
        paused=policies.is_stopped(given) or bool(missing) or not member.quotas or None,
        aliases=tuple(sorted(aliases, key=lambda alias: (alias.namespace, alias.name))),
    )
