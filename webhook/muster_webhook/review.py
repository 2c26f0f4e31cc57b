"""AdmissionReview on the wire: what the API server asks, and what we answer."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypeVar

import msgspec

from muster.api import names
from muster.api.objects import View

T = TypeVar("T")

_ABSENT = msgspec.Raw(b"null")
_MAX_QUOTED = 80
_MAX_LISTED = 10


class MalformedError(ValueError):
    """The body is not something that an API server would send."""


class User(View, frozen=True):
    username: str = ""
    groups: tuple[str, ...] = ()
    extra: dict[str, tuple[str, ...] | None] = {}


class Kind(View, frozen=True):
    kind: str = ""
    group: str = ""

    @property
    def is_custom(self) -> bool:
        return self.group not in ("", "apps", "batch", names.GROUP)


class Request(View, frozen=True):
    """The objects stay raw until a handler says which of their fields it needs."""

    uid: str
    operation: Literal["CREATE", "UPDATE", "DELETE", "CONNECT"]
    kind: Kind = Kind()
    sub_resource: str = ""
    dry_run: bool = False
    namespace: str = ""
    name: str = ""
    user_info: User = User()
    object: msgspec.Raw = _ABSENT
    old_object: msgspec.Raw = _ABSENT

    def new(self, view: type[T]) -> T:
        return _decode(self.object, view, "request.object")

    def old(self, view: type[T]) -> T:
        return _decode(self.old_object, view, "request.oldObject")


class _Review(View, frozen=True):
    api_version: Literal["admission.k8s.io/v1"]
    kind: Literal["AdmissionReview"]
    request: Request


@dataclass(frozen=True, slots=True)
class Verdict:
    """Each refusal reads "field: what is wrong; how to mend it". None means allowed."""

    refusals: Sequence[str] = ()
    warnings: Sequence[str] = ()
    patch: Sequence[dict[str, Any]] = ()

    def __add__(self, later: "Verdict") -> "Verdict":
        return Verdict(
            [*self.refusals, *later.refusals],
            [*self.warnings, *later.warnings],
            [*self.patch, *later.patch],
        )

    @property
    def message(self) -> str:
        unlisted = len(self.refusals) - _MAX_LISTED
        rest = [f"and {unlisted} more"] if unlisted > 0 else []
        return ". ".join([*self.refusals[:_MAX_LISTED], *rest])


def decode_request(body: bytes) -> Request:
    return _decode(body, _Review, "the body").request


def decode_tree(raw: msgspec.Raw) -> dict[str, Any]:
    return _decode(raw, dict[str, Any], "an object of the request")


def encode_response(request: Request, verdict: Verdict) -> bytes:
    response: dict[str, Any] = {"uid": request.uid, "allowed": not verdict.refusals}
    if verdict.refusals:
        response["status"] = {"code": 403, "reason": "Forbidden", "message": verdict.message}
    elif verdict.patch:
        # msgspec writes bytes as base64, which is what this field holds.
        response |= {"patchType": "JSONPatch", "patch": msgspec.json.encode(verdict.patch)}
    if verdict.warnings:
        response["warnings"] = verdict.warnings[:_MAX_LISTED]
    return msgspec.json.encode(
        {"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response}
    )


def quoted(text: str) -> str:
    """A user's text, short and on one line: warnings travel in HTTP headers."""
    return repr(text[:_MAX_QUOTED]) + ("..." if len(text) > _MAX_QUOTED else "")


def _decode(raw: bytes | msgspec.Raw, view: type[T], what: str) -> T:
    try:
        return msgspec.json.decode(raw, type=view)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise MalformedError(f"cannot read {what}: {str(error)[:300]}") from None
    except RecursionError:
        raise MalformedError(f"cannot read {what}: it is nested too deeply") from None
