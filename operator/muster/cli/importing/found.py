"""An object of the input, with the fields that every kind has."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from muster.api.labels import is_name
from muster.cli.documents import Document
from muster.cli.importing.fields import Fields, Place, Report, shown

QUEUES_FILE = "queues.yaml"  # stands for the kind that YuniKorn's file lacks
_BY_THE_SERVER = (
    *("uid", "resourceVersion", "generation", "creationTimestamp", "managedFields", "selfLink"),
    *("finalizers", "ownerReferences", "deletionTimestamp", "deletionGracePeriodSeconds"),
)
_LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"
_NO_MEANING = "it has no meaning to Muster; add it if your tools need it"
_INSTEAD = {
    "volcano.sh/hierarchy": "write a Queue for each level, and set parent",
    "volcano.sh/hierarchy-weights": "set weight on the Queue of each level",
}


class Entry(NamedTuple):
    name: str
    namespace: str
    version: str
    fields: Fields

    @property
    def spec(self) -> Fields:
        return self.fields.part("spec")


class Found(NamedTuple):
    """Nothing in it is reported as unknown until it is opened."""

    given: Mapping[str, Any]
    source: str
    report: Report

    @property
    def kind(self) -> str:
        return str(self.given.get("kind", QUEUES_FILE))

    @property
    def group(self) -> str:
        return str(self.given.get("apiVersion", "")).rpartition("/")[0]

    @property
    def place(self) -> Place:
        line = self.given.line if isinstance(self.given, Document) else 0
        metadata = self.given.get("metadata")
        parts = map(metadata.get, ("namespace", "name")) if isinstance(metadata, dict) else ()
        key = "/".join(part for part in parts if isinstance(part, str) and part)
        subject = "" if self.kind == QUEUES_FILE else shown(f"{self.kind} {key}".strip())
        return Place(self.source, line, subject, "")

    def fields(self) -> Fields:
        return Fields(self.given, self.place, self.report)

    def open(self, versions: tuple[str, ...]) -> Entry:
        fields = self.fields()
        fields.skip("kind", "status")
        version = fields.text("apiVersion").rpartition("/")[2]
        if version not in versions:
            cause = f"the version {shown(version)!r} is not read; use {' or '.join(versions)}"
            raise fields.error("apiVersion", cause)
        metadata = fields.part("metadata")
        metadata.skip(*_BY_THE_SERVER)
        name, namespace = metadata.name("name"), metadata.text("namespace")
        if namespace and not is_name(namespace):
            raise metadata.error("namespace", f"{shown(namespace)!r} is not a namespace's name")
        for key in ("labels", "annotations"):
            marks = metadata.part(key)
            marks.skip(*marks)
            for mark in marks:
                # Copied, Helm's or Argo CD's marks would claim the new object.
                if mark != _LAST_APPLIED and self.kind != "ConfigMap":
                    marks.note(mark, _INSTEAD.get(mark, _NO_MEANING))
        return Entry(name, namespace, version, fields)


def by_key(entries: list[Entry], *, namespaced: bool = False) -> dict[str, Entry]:
    known: dict[str, Entry] = {}
    for entry in entries:
        key = f"{entry.namespace}/{entry.name}" if namespaced else entry.name
        if (first := known.setdefault(key, entry)) is not entry:
            raise entry.fields.error("", f"is given twice; the first is {first.fields.place()}")
    return known
