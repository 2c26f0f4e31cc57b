"""What the placement rules say of how work finds its queue."""

from typing import NamedTuple

from muster.api import names
from muster.cli.importing.fields import Fields

ROOT = "root"
_ANNOTATE = f"annotate each namespace with {names.QUEUE_ANNOTATION}"


class Placement(NamedTuple):
    """Each text is the path of a parent, or empty if there is no such rule."""

    of_short_names: str = ""  # a pod may name its queue
    of_namespaces: str = ""  # whose children are named after namespaces
    creating: Fields | None = None  # the rule that makes a queue for each namespace

    @property
    def by_namespace_alone(self) -> bool:
        return bool(self.of_namespaces and not self.of_short_names)


def read_placement(partition: Fields) -> Placement:
    rules = partition.parts("placementrules")
    placement = Placement() if rules else Placement(ROOT)
    for rule in rules:
        kind, value = rule.text("name").lower(), rule.text("value").lower()
        creates, parent = rule.get("create", bool, False), _parent(rule)
        rule.omit("filter", "the rule holds for every user; set namespaceSelector on the Queues")
        if kind == "provided" and parent and not placement.of_short_names:
            if placement.of_namespaces:
                rule.note(
                    "",
                    "a pod's own choice now wins; set namespaceSelector on the Queues",
                )
            if creates:
                rule.note(
                    "create",
                    "an unknown name leads to the namespace's queue; write the Queues",
                )
            placement = placement._replace(of_short_names=parent)
        elif (kind, value) == ("tag", "namespace") and parent and not placement.of_namespaces:
            _note_other_namespaces(rule, parent, creates)
            placement = placement._replace(of_namespaces=parent, creating=rule if creates else None)
        elif (kind, value) == ("tag", "namespace") and _reads_parent_queue(rule):
            rule.note(
                "parent",
                "a namespace's parentqueue is the parent of its implicit queue, which has only the "
                f"chart's queueDefaults; to use a Queue written below that parent, {_ANNOTATE}",
            )
        else:
            rule.note(
                "",
                "work goes to the Queue that it names, or else to its namespace's; "
                f"{_ANNOTATE}, and set namespaceSelector on the Queues",
            )
    return placement


def _reads_parent_queue(rule: Fields) -> bool:
    return rule.part("parent").text("value").lower() == "namespace.parentqueue"


def _parent(rule: Fields) -> str:
    """Empty if it differs from pod to pod."""
    if "parent" not in rule:
        return ROOT
    parent = rule.part("parent")
    if parent.text("name").lower() != "fixed" or "parent" in parent or "filter" in parent:
        parent.skip(*parent)
        return ""
    parent.skip("create")
    path = parent.text("value").lower()
    return path if path.partition(".")[0] == ROOT else f"{ROOT}.{path}"


def _note_other_namespaces(rule: Fields, parent: str, creates: bool) -> None:
    if not creates:
        rule.note(
            "create",
            "a managed namespace that has no Queue gets an implicit one; to refuse its work, set "
            "the chart's queueDefaults.max.pods to 0 and give every Queue a max",
        )
    elif parent != ROOT:
        rule.note(
            "create",
            "a namespace that has no Queue gets an implicit one outside this parent; write a "
            "Queue of its name with that parent",
        )
