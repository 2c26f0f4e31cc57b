"""The value of `--feature-gates`, and the flags that it becomes."""

import re
from collections.abc import Mapping

from muster_sandbox.errors import SandboxError

Gates = Mapping[str, bool]

_GATE = re.compile(r"([A-Za-z][A-Za-z0-9]*)=(true|false)")


def parse_gates(text: str) -> Gates:
    """Only the control plane knows the names. It refuses to start with a wrong one."""
    gates: dict[str, bool] = {}
    for item in text.split(",") if text else ():
        if not (match := _GATE.fullmatch(item.strip())):
            raise SandboxError(
                f"--feature-gates needs NAME=true or NAME=false, with commas between: {item!r}"
            )
        name, on = match[1], match[2] == "true"
        if gates.setdefault(name, on) != on:
            raise SandboxError(f"--feature-gates has {name} as both true and false")
    return gates


def gate_flags(gates: Gates) -> dict[str, object]:
    listed = ",".join(f"{name}={str(on).lower()}" for name, on in gates.items())
    return {"feature-gates": listed} if listed else {}


def api_flags(gates: Gates) -> dict[str, object]:
    """A gate does not decide whether the API server serves its kinds."""
    settings = []
    if gates.get("GenericWorkload"):
        # Each release has native gangs in another version, and refuses one that it does not know.
        settings.append("api/all=true")
    if not gates.get("DynamicResourceAllocation", True):
        settings.append("resource.k8s.io/v1=false")
    return {"runtime-config": ",".join(settings)} if settings else {}
