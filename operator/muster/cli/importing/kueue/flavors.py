"""ResourceFlavors. One without node labels is no kind of node, so it gets no Flavor."""

from collections.abc import Mapping

from muster.api.crds import FlavorSpec
from muster.api.labels import group_name
from muster.api.objects import Toleration
from muster.cli.importing.fields import Fields
from muster.cli.importing.found import Entry
from muster.cli.importing.kueue.selectors import label_key, label_value, labels
from muster.cli.importing.plan import Plan, PlannedFlavor
from muster.cli.inputs import InputError

_MAX_FLAVORS = 1_000
_MAX_ENTRIES = 64


def add_flavors(entries: Mapping[str, Entry], plan: Plan) -> set[str]:
    """Return the names of those that get no Flavor."""
    if len(entries) > _MAX_FLAVORS:
        raise InputError(f"the input has more than the limit of {_MAX_FLAVORS:,} ResourceFlavors")
    selectors = {}
    for name, entry in entries.items():
        spec = entry.spec
        spec.omit("nodeTaints", "Muster reads the nodes' own taints; put these on the nodes")
        spec.omit("topologyName", "work names the node labels itself, so none is needed")
        if selector := labels(spec, "nodeLabels"):
            tolerations = tuple(map(_toleration, spec.parts("tolerations")))
            if max(len(selector), len(tolerations)) > _MAX_ENTRIES:
                raise spec.error("", f"over the limit of {_MAX_ENTRIES} labels or tolerations")
            flavor = FlavorSpec(selector, tolerations)
            plan.flavors[group_name(name)] = PlannedFlavor(entry.fields.place(), flavor)
            selectors[name] = selector.items()
        else:
            spec.omit(
                "tolerations", "a Flavor needs node labels; add nodeLabels, or give the pods these"
            )
    for name, own in selectors.items():
        if wider := next((n for n, its in selectors.items() if n != name and its <= own), None):
            entries[name].spec.note(
                "nodeLabels",
                f"ResourceFlavor {wider} selects these nodes too, and a node counts in only one "
                "Flavor; give each a label that the other's nodes lack",
            )
    return entries.keys() - selectors.keys()


def _toleration(given: Fields) -> Toleration:
    toleration = Toleration(
        label_key(given, "key", key) if (key := given.text("key")) else "",
        given.choice("operator", "", "Equal", "Exists"),
        label_value(given, "value", given.text("value")),
        given.choice("effect", "", "NoSchedule", "PreferNoSchedule", "NoExecute"),
        given.count("tolerationSeconds") if "tolerationSeconds" in given else None,
    )
    if toleration.operator == "Exists" and toleration.value:
        raise given.error("value", "Exists takes no value; remove it")
    if toleration.operator != "Exists" and not key:
        raise given.error("key", "is missing; name the taint, or write the operator Exists")
    if toleration.toleration_seconds is not None and toleration.effect != "NoExecute":
        raise given.error("tolerationSeconds", "needs the effect NoExecute")
    return toleration
