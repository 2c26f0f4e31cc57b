"""What the schema cannot check in a Flavor. A slip in one would fail the lift of its pods."""

from collections.abc import Iterator

from muster.api.crds import FlavorSpec
from muster.api.objects import Toleration
from muster_webhook import fields


def bad_flavor(spec: FlavorSpec) -> Iterator[str]:
    if not spec.node_selector:
        yield "spec.nodeSelector: would select every node; list at least one label"
    for key, value in spec.node_selector.items():
        yield from fields.bad_label_key("spec.nodeSelector", key)
        yield from fields.bad_label_value(f"spec.nodeSelector[{key}]", value)
    for index, toleration in enumerate(spec.tolerations):
        yield from _bad_toleration(f"spec.tolerations[{index}]", toleration)


def _bad_toleration(field: str, toleration: Toleration) -> Iterator[str]:
    # Gt and Lt need a feature gate, without which the API server would refuse every lift.
    yield from fields.bad_toleration_words(field, toleration, comparisons=())
    takes_any = toleration.operator == "Exists"
    if toleration.key:
        yield from fields.bad_label_key(f"{field}.key", toleration.key)
    elif not takes_any:
        yield f"{field}.key: is missing; name the taint, or write the operator Exists"
    if takes_any and toleration.value:
        yield f"{field}.value: Exists takes no value; remove it"
    else:
        yield from fields.bad_label_value(f"{field}.value", toleration.value)
    if toleration.toleration_seconds is not None and toleration.effect != "NoExecute":
        yield f"{field}.tolerationSeconds: needs the effect NoExecute; set that, or remove it"
