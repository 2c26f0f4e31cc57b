"""Finds the one queues.yaml that is in force."""

import base64
import gzip
import io
import zlib
from collections.abc import Sequence

from muster.cli.documents import Document, parse
from muster.cli.importing.fields import Fields, Place
from muster.cli.importing.files import LIMITS, MAX_BYTES
from muster.cli.importing.found import QUEUES_FILE, Found
from muster.cli.inputs import InputError

NAMES = ("yunikorn-defaults", "yunikorn-configs")  # the later one wins, key by key
_POLICY_GROUP = "service.policyGroup"


def is_yunikorns(found: Found) -> bool:
    if found.kind != "ConfigMap":
        return False
    data = found.given.get("data")
    return _name(found) in NAMES or (isinstance(data, dict) and QUEUES_FILE in data)


def configuration(objects: Sequence[Found]) -> Fields | None:
    maps = [found for found in objects if found.kind != QUEUES_FILE]
    files = [found.fields() for found in objects if found.kind == QUEUES_FILE]
    names = sorted(map(_name, maps), reverse=True)
    layered = len(maps) < 2 or names == list(NAMES)
    if len(files) + bool(maps) > 1 or not layered:
        raise InputError(f"{objects[-1].place}: a second configuration of YuniKorn; give one")
    if files:
        return files[0]
    holders: dict[str, Fields] = {}
    for found in sorted(maps, key=_name, reverse=True):
        fields = found.open(("v1",)).fields
        fields.skip("immutable")
        for holder in (fields.part("data"), fields.part("binaryData")):
            holder.skip(*holder)
            holders |= {key.removesuffix(".gz"): holder for key in holder}
    group = holders.pop(_POLICY_GROUP).text(_POLICY_GROUP) if _POLICY_GROUP in holders else ""
    chosen = holders.pop(key := f"{group or 'queues'}.yaml", None)
    for other, holder in holders.items():
        holder.note(other, "only the queues are read; Muster's settings are the chart's values")
    return _embedded(chosen, key) if chosen else None


def _name(found: Found) -> str:
    return found.place.subject.removeprefix("ConfigMap ").rpartition("/")[2]


def _embedded(holder: Fields, key: str) -> Fields:
    if f"{key}.gz" in holder:
        key += ".gz"
        data = _unpacked(holder, key)
    else:
        data = holder.text(key).encode()
    place = holder.place(key)
    source = str(place)
    if holder.is_block(key):
        # Blank lines in front make each line's number that of the file.
        source, data = place.source, b"\n" * place.line + data
    first, *more = parse(source, data, LIMITS, keyed=True)
    if more or not isinstance(first, Document):
        raise holder.error(key, "expected one YAML document, with partitions")
    return Fields(first, Place(source, first.line, "", ""), holder.report)


def _unpacked(holder: Fields, key: str) -> bytes:
    try:
        with gzip.open(io.BytesIO(base64.b64decode(holder.text(key)))) as file:
            data = file.read(MAX_BYTES + 1)
    except (ValueError, OSError, EOFError, zlib.error) as error:
        raise holder.error(key, f"not gzip in base64: {error}") from None
    if len(data) > MAX_BYTES:
        raise holder.error(key, f"is larger than the limit of {MAX_BYTES // 2**20} MiB")
    return data
