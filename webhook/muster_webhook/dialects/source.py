"""A pod's foreign marks, looked up in any letter case, with a record of those never asked for."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from muster.api import names
from muster_webhook.fields import annotation_field, label_field
from muster_webhook.pod import Pod
from muster_webhook.review import quoted

_WHOLE_NUMBER = re.compile(r"\+?[0-9]{1,9}")
_BOOLEANS = {"true": True, "t": True, "1": True, "false": False, "f": False, "0": False}


class BrokenMarkError(ValueError):
    """Its text is a whole refusal: the field, the cause and the mend."""


@dataclass(frozen=True, slots=True)
class Mark:
    field: str
    text: str

    def broken(self, cause: str) -> BrokenMarkError:
        return BrokenMarkError(f"{self.field}: {cause}")

    def number(self, least: int, most: int, meaning: str) -> int:
        if not (_WHOLE_NUMBER.fullmatch(self.text) and least <= int(self.text) <= most):
            raise self.broken(
                f"{quoted(self.text)} is not {meaning}; write a whole number from {least} to {most}"
            )
        return int(self.text)

    def size(self, least: int = 1) -> int:
        return self.number(least, names.MAX_MEMBERS, "the size of a gang")

    def boolean(self) -> bool:
        return _BOOLEANS[self.choice(*_BOOLEANS, mend='"true" or "false"')]

    def choice(self, *choices: str, mend: str = "") -> str:
        for choice in choices:
            if choice.lower() == self.text.lower():
                return choice
        raise self.broken(
            f"{quoted(self.text)} is not understood; write {mend or ' or '.join(choices)}"
        )


def text_of(mark: Mark | None) -> str:
    return mark.text if mark else ""


class Source:
    """An empty value counts as absent, as it does in the systems themselves."""

    def __init__(self, pod: Pod) -> None:
        self.pod = pod
        self.warnings: list[str] = []
        self._keys = {
            "label": {key.lower(): key for key in pod.metadata.labels},
            "annotation": {key.lower(): key for key in pod.metadata.annotations},
        }
        self._asked: set[tuple[str, str]] = set()

    def label(self, key: str) -> Mark | None:
        self._asked.add(("label", key.lower()))
        typed = self._keys["label"].get(key.lower())
        text = self.pod.metadata.labels[typed].strip() if typed else ""
        return Mark(label_field(typed), text) if typed and text else None

    def annotation(self, key: str) -> Mark | None:
        self._asked.add(("annotation", key.lower()))
        typed = self._keys["annotation"].get(key.lower())
        text = self.pod.metadata.annotations[typed].strip() if typed else ""
        return Mark(annotation_field(typed), text) if typed and text else None

    def ignore(self, *keys: str) -> None:
        """For a system's own bookkeeping, which asks nothing of a scheduler."""
        self._asked.update((place, key.lower()) for place in self._keys for key in keys)

    def warn(self, mark: Mark | None, cause: str) -> None:
        if mark:
            self.warnings.append(f"{mark.field}: {cause}")

    def unread(self, prefixes: tuple[str, ...]) -> Iterator[str]:
        for place, other in (("label", "annotation"), ("annotation", "label")):
            for key, typed in self._keys[place].items():
                if key.startswith(prefixes) and (place, key) not in self._asked:
                    hint = f"; it is read among the {other}s" if (other, key) in self._asked else ""
                    yield f"Muster does not honour the {place} {quoted(typed)} on a pod{hint}"


def first(*marks: Mark | None) -> Mark | None:
    """Unlike `or`, it has every key asked for, so that none is reported as unknown."""
    return next(filter(None, marks), None)
