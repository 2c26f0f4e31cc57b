"""Reads a peer's fields one by one, so that each has a place and none is dropped unseen."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple, TypeVar

import msgspec

from muster.api.labels import MAX_SUBDOMAIN, is_name
from muster.api.lenient import parse_resource_map
from muster.api.quantity import Resources, parse_resources
from muster.api.resource_names import is_requestable
from muster.cli.documents import Document
from muster.cli.inputs import InputError

T = TypeVar("T")

MAX_COUNT = 2**31 - 1
_MAX_NOTES = 50_000
_LONGEST_SHOWN = 100
_KINDS_OF_VALUE = {
    str: "text; put it in quotes",
    int: "a whole number",
    bool: "true or false",
    dict: "a mapping of fields",
    list: "a list",
}


def shown(text: str) -> str:
    return text if len(text) <= _LONGEST_SHOWN else f"{text[:_LONGEST_SHOWN]}..."


class Place(NamedTuple):
    source: str  # empty for the cluster
    line: int
    subject: str
    path: str

    def __str__(self) -> str:
        where = f"{self.source}, line {self.line}" if self.source else ""
        return ": ".join(filter(None, (where, self.subject, self.path)))


class Report:
    """What is not carried."""

    def __init__(self) -> None:
        self.opened: list[Fields] = []
        self._notes: dict[tuple[Place, str], None] = {}

    def add(self, place: Place, advice: str) -> None:
        self._notes[place, advice] = None
        if len(self._notes) > _MAX_NOTES:
            raise InputError(
                f"{place}: over the limit of {_MAX_NOTES:,} fields that are not carried"
            )

    def notes(self) -> list[str]:
        """Call it last: whatever has not been read by then is unknown."""
        for fields in self.opened:
            fields.note_unread()
        return [f"{place}: {advice}" for place, advice in sorted(self._notes)]


class Fields:
    """One mapping of the input. An absent one reads as empty."""

    def __init__(self, given: Mapping[str, Any], place: Place, report: Report) -> None:
        self._given, self.own_place, self.report = given, place, report
        self._unread = {key for key, value in given.items() if value is not None}
        self._asked: dict[str, None] = {}
        self._parts: dict[str, Fields] = {}
        report.opened.append(self)

    def __contains__(self, key: str) -> bool:
        return self._given.get(key) is not None

    def __iter__(self) -> Iterator[str]:
        return (key for key in self._given if key in self)

    def call(self, subject: str) -> None:
        """From here on, places are given from this subject."""
        self.own_place = self.own_place._replace(subject=shown(subject), path="")

    def place(self, key: str = "") -> Place:
        own = self.own_place
        lines = self._given.lines if isinstance(self._given, Document) else {}
        path = ".".join(filter(None, (own.path, shown(key))))
        return own._replace(line=lines.get(key, own.line), path=path)

    def is_block(self, key: str) -> bool:
        return isinstance(self._given, Document) and key in self._given.blocks

    def error(self, key: str, cause: str) -> InputError:
        return InputError(f"{self.place(key)}: {cause}")

    def note(self, key: str, advice: str) -> None:
        self.skip(key)
        self.report.add(self.place(key), advice)

    def omit(self, key: str, advice: str, unless: object = None) -> None:
        """For a field with no counterpart. One that is empty or at its default asks nothing."""
        if self.raw(key) not in (None, "", [], {}, unless):
            self.note(key, advice)

    def skip(self, *keys: str) -> None:
        self._unread.difference_update(keys)

    def note_unread(self) -> None:
        known = f"; those read here are {', '.join(self._asked)}" if self._asked else ""
        for key in sorted(self._unread):
            self.note(key, f"the field is unknown, so check its spelling and its level{known}")

    def raw(self, key: str) -> object:
        self.skip(key)
        self._asked[key] = None
        return self._given.get(key)

    def get(self, key: str, kind: type[T], default: T) -> T:
        value = self.raw(key)
        return default if value is None else self._checked(key, value, kind)

    def text(self, key: str) -> str:
        return self.get(key, str, "")

    def texts(self, key: str) -> list[str]:
        return [self._checked(key, item, str) for item in self._list(key)]

    def name(self, key: str, *, required: bool = True) -> str:
        """Of a Kubernetes object."""
        name = self.text(key)
        if required and not name:
            raise self.error(key, "is missing")
        if name and not is_name(name, MAX_SUBDOMAIN):
            rule = "use lower-case letters and digits, with '-' or '.' between them"
            raise self.error(key, f"{shown(name)!r} is not a name; {rule}")
        return name

    def count(self, key: str) -> int:
        if not 0 <= (number := self.get(key, int, 0)) <= MAX_COUNT:
            raise self.error(key, f"must be from 0 to {MAX_COUNT:,}")
        return number

    def choice(self, key: str, *options: str) -> str:
        """The first option is the default."""
        given = self.text(key) or options[0]
        for option in options:
            if option.lower() == given.lower():
                return option
        raise self.error(key, f"{shown(given)!r} is not one of {', '.join(options)}")

    def part(self, key: str) -> "Fields":
        if key not in self._parts:
            self._parts[key] = Fields(self.get(key, dict, {}), self.place(key), self.report)
        return self._parts[key]

    def parts(self, key: str) -> list["Fields"]:
        place, parts = self.place(key), []
        for index, item in enumerate(self._list(key)):
            line = item.line if isinstance(item, Document) else place.line
            at = place._replace(line=line, path=f"{place.path}[{index}]")
            parts.append(Fields(self._checked(key, item, dict), at, self.report))
        return parts

    def amount(self, key: str, resource: str) -> int | None:
        if (value := self.raw(key)) is None:
            return None
        with self.reading(key):
            [amount] = parse_resources(parse_resource_map({resource: value})).values()
        return amount

    def resources(self, key: str) -> Resources:
        part, amounts = self.part(key), Resources()
        for given in part:
            with part.reading(given):
                [(name, amount)] = parse_resources(
                    parse_resource_map({given: part.raw(given)})
                ).items()
            if name in amounts:
                raise part.error(given, f"{name} is set twice; keep one")
            if part.can_limit(given, name):
                amounts[name] = amount
        return amounts

    def can_limit(self, key: str, resource: str) -> bool:
        if not (requestable := is_requestable(resource)):
            self.note(
                key,
                f"no pod requests {shown(resource)!r}; limit a name such as nvidia.com/gpu, or "
                "CLASS.deviceclass.resource.k8s.io/devices",
            )
        return requestable

    @contextmanager
    def reading(self, key: str) -> Iterator[None]:
        """Gives a parser's complaint its place."""
        try:
            yield
        except ValueError as error:
            raise self.error(key, str(error).removeprefix(f"{key}: ")) from None

    def _list(self, key: str) -> Sequence[object]:
        return self.get(key, list, [])

    def _checked(self, key: str, value: object, kind: type[T]) -> T:
        if isinstance(value, kind) and isinstance(value, bool) == (kind is bool):
            return value
        if isinstance(value, str | float) and kind in (int, bool):
            try:  # as in "10", which templates write
                return msgspec.convert(value, kind, strict=False)
            except msgspec.ValidationError:
                pass
        raise self.error(key, f"expected {_KINDS_OF_VALUE[kind]}")
