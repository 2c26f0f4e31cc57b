"""The two annotations that may change while work waits: hold and priority."""

import re
from collections.abc import Iterator, Mapping

from muster.api import names
from muster_webhook.fields import annotation_field, bad_choice
from muster_webhook.review import quoted

# Each with the value that means the same as none.
NEUTRAL = {names.HOLD_ANNOTATION: "false", names.PRIORITY_ANNOTATION: "0"}

_WHOLE = re.compile(r"-?[0-9]{1,10}")
_LIMIT = 2**31


def among(annotations: Mapping[str, str]) -> dict[str, str]:
    return {key: annotations[key] for key in NEUTRAL if key in annotations}


def refusals(annotations: Mapping[str, str], before: Mapping[str, str]) -> Iterator[str]:
    """Only of what changes, so that an old slip does not block other edits."""
    for key, value in among(annotations).items():
        if value == before.get(key):
            continue
        if key == names.HOLD_ANNOTATION:
            yield from bad_choice(annotation_field(key), value)
        elif not (_WHOLE.fullmatch(value) and -_LIMIT <= int(value) < _LIMIT):
            yield (
                f"{annotation_field(key)}: {quoted(value)} is not a priority; write a whole "
                f"number from {-_LIMIT} to {_LIMIT - 1}"
            )
