"""The tables of the CRDs' fields and of the chart's values."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import yaml

from muster_reference.markdown import described, literal, table

Schema = dict[str, Any]

# The CRD cannot state these, since the chart's queueDefaults comes before them.
# A test compares them with the engine's.
QUEUE_DEFAULTS: dict[str, Any] = {
    "weight": 1,
    "placement": "PackDevices",
    "ordering": "Fifo",
    "startingTimeout": "5m",
    "overtakeFor": "5m",
    "whenFull": "Wait",
    "scaleUpTimeout": "15m",
    "preemption": {"policy": "Reclaim", "delay": "30s", "fence": False},
    "bookingHorizon": "168h",
    "paused": False,
    "draining": False,
}

# One row each: their parts are Kubernetes' own, or are listed in another place.
_WHOLE = {
    "conditions",
    "namespaceSelector",
    "tolerations",
    "roles[].topology",
    "queueDefaults",
    "certManager.issuerRef",
    "imagePullSecrets",
    "customWorkloads",
}


def crd_table(file: Path, part: str) -> str:
    """The fields of `spec` or `status`."""
    crd = yaml.safe_load(file.read_text(encoding="utf-8"))["spec"]
    [version] = crd["versions"]
    schema = version["schema"]["openAPIV3Schema"]["properties"][part]
    defaults = QUEUE_DEFAULTS if crd["names"]["kind"] == "Queue" else {}
    rows = []
    for path, field, required in _fields(schema):
        default = field.get("default", _at(defaults, path))
        unset = "required" if required else ""
        shown = unset if default is None or isinstance(default, dict) else literal(default)
        meaning = described(field.get("description"), f"crds/{file.name}: {part}.{path}")
        rows.append((f"`{path}`", _type(field), shown, meaning))
    if part == "status":
        return table(("Status field", "Type", "Meaning"), [(*row[:2], row[3]) for row in rows])
    return table(("Spec field", "Type", "Default", "Meaning"), rows)


def values_table(chart: Path) -> str:
    schema = json.loads((chart / "values.schema.json").read_text(encoding="utf-8"))
    values = yaml.safe_load((chart / "values.yaml").read_text(encoding="utf-8"))
    rows = []
    for path, field, _ in _fields(schema):
        if path == "global" or (field.get("properties") and path not in _WHOLE):
            continue  # Helm's own, or only a heading for the values in it
        meaning = described(field.get("description"), f"values.schema.json: {path}")
        if "enum" in field:
            meaning += f" One of {_type(field)}."
        default = _at(values, path)
        rows.append((f"`{path}`", "" if default is None else literal(default), meaning))
    return table(("Value", "Default", "Meaning"), rows)


def _fields(schema: Schema, prefix: str = "") -> Iterator[tuple[str, Schema, bool]]:
    """Each field's path and schema, and whether it is required."""
    for name, field in schema.get("properties", {}).items():
        path = prefix + name
        yield path, field, name in schema.get("required", ())
        if path not in _WHOLE:
            yield from _fields(field, f"{path}.")
            yield from _fields(field.get("items", {}), f"{path}[].")


def _at(values: object, path: str) -> object:
    for name in path.split("."):
        values = values.get(name) if isinstance(values, dict) else None
    return values


def _type(field: Schema) -> str:
    if "enum" in field:
        return ", ".join(f"`{choice}`" for choice in field["enum"])
    if entries := field.get("additionalProperties"):
        return "quantities" if entries.get("x-kubernetes-int-or-string") else "map"
    if field["type"] != "string":
        return "list" if field["type"] == "array" else str(field["type"])
    if field.get("format") == "date-time":
        return "time"
    if any("ms|s|m|h" in check["rule"] for check in field.get("x-kubernetes-validations", ())):
        return "duration"
    return "string"
