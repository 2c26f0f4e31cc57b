"""Keeps what the lift added to a pod's spec to pin it to its flavor and domain.

Applying a manifest replaces these lists whole, and Kubernetes refuses the shorter ones.
"""

from typing import Any

from muster.api.objects import View
from muster_webhook.pod import put
from muster_webhook.review import Request

_REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"

_Fields = dict[str, Any]


class _Spec(View, frozen=True):
    """Untyped, so that whatever is put back is exactly what was stored."""

    node_selector: dict[str, str] = {}
    tolerations: list[_Fields] = []
    affinity: dict[str, _Fields | None] = {}


class _Pod(View, frozen=True):
    spec: _Spec = _Spec()


def kept_pins(request: Request) -> list[dict[str, Any]]:
    """Puts back only what was left out. A changed value is for Kubernetes to refuse."""
    new, old = request.new(_Pod).spec, request.old(_Pod).spec
    patch = []
    if new.node_selector.items() < old.node_selector.items():
        patch.append(put("/spec/nodeSelector", old.node_selector))
    if dropped := _dropped(old.tolerations, new.tolerations):
        same = all(one in old.tolerations for one in new.tolerations)
        patch.append(
            put("/spec/tolerations", old.tolerations if same else new.tolerations + dropped)
        )
    now, before = new.affinity.get("nodeAffinity") or {}, old.affinity.get("nodeAffinity") or {}
    if _is_looser(_terms(now), _terms(before)):
        restored = now | {_REQUIRED: before[_REQUIRED]}
        patch.append(put("/spec/affinity", new.affinity | {"nodeAffinity": restored}))
    return patch


def _dropped(old: list[_Fields], new: list[_Fields]) -> list[_Fields]:
    timeless = {"tolerationSeconds": None}  # the one field that may be changed
    remaining = [one | timeless for one in new]
    return [one for one in old if one | timeless not in remaining]


def _terms(node_affinity: _Fields) -> list[_Fields]:
    terms: list[_Fields] = (node_affinity.get(_REQUIRED) or {}).get("nodeSelectorTerms") or []
    return terms


def _is_looser(new: list[_Fields], old: list[_Fields]) -> bool:
    if new == old or len(new) not in (0, len(old)):
        return False
    return all(
        requirement in before.get(kind, ())
        for now, before in zip(new, old, strict=False)
        for kind, requirements in now.items()
        for requirement in requirements or ()
    )
