"""Labels, and the namespaces that may use a ClusterQueue."""

from collections.abc import Collection

from muster.api.labels import LABEL_VALUE, is_label_key
from muster.api.names import NAMESPACE_NAME_LABEL
from muster.api.objects import LabelSelector, Requirement
from muster.cli.importing.fields import Fields, shown

_MAX_EXPRESSIONS = 63  # and one for the LocalQueues
_NO_NAMESPACE = LabelSelector({}, (Requirement(NAMESPACE_NAME_LABEL, "DoesNotExist"),))


def namespace_selector(spec: Fields, with_local_queue: Collection[str]) -> LabelSelector:
    """In Kueue, a namespace must both be selected and have a LocalQueue that points here."""
    given = spec.part("namespaceSelector")
    if "namespaceSelector" not in spec:
        return _NO_NAMESPACE
    expressions = [_requirement(one) for one in given.parts("matchExpressions")]
    if len(expressions) > _MAX_EXPRESSIONS:
        raise given.error("matchExpressions", f"over the limit of {_MAX_EXPRESSIONS} entries")
    if with_local_queue:
        expressions.append(Requirement(NAMESPACE_NAME_LABEL, "In", tuple(sorted(with_local_queue))))
    else:
        spec.note(
            "namespaceSelector",
            "no LocalQueue of the input points here, yet every namespace that this selects may "
            "name the Queue; add the LocalQueues to the input, or narrow the selector",
        )
    return LabelSelector(labels(given, "matchLabels"), tuple(expressions))


def labels(holder: Fields, field: str) -> dict[str, str]:
    given = holder.part(field)
    return {label_key(given, key, key): label_value(given, key, given.text(key)) for key in given}


def label_key(holder: Fields, field: str, key: str) -> str:
    if not is_label_key(key):
        raise holder.error(field, f"{shown(key)!r} is not the key of a label")
    return key


def label_value(holder: Fields, field: str, value: str) -> str:
    if value and not LABEL_VALUE.fullmatch(value):
        raise holder.error(field, f"{shown(value)!r} is not a label value")
    return value


def _requirement(given: Fields) -> Requirement:
    if "operator" not in given:
        raise given.error("operator", "is missing")
    operator = given.choice("operator", "In", "NotIn", "Exists", "DoesNotExist")
    values = tuple(label_value(given, "values", value) for value in given.texts("values"))
    if bool(values) != (operator in ("In", "NotIn")):
        raise given.error("values", "give values with In and NotIn, and with no other operator")
    return Requirement(label_key(given, "key", given.text("key")), operator, values)
