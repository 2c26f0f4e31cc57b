"""An object of any kind, whose annotations are edited in place and as a patch."""

from typing import Any

import msgspec
from msgspec.structs import replace

from muster_webhook.pod import put
from muster_webhook.review import Request, decode_tree

Path = tuple[str | int, ...]

ANNOTATIONS: Path = ("metadata", "annotations")


class Document:
    def __init__(self, raw: msgspec.Raw) -> None:
        self.tree = decode_tree(raw)
        self.patch: list[dict[str, Any]] = []

    def map_at(self, path: Path) -> dict[str, Any] | None:
        node: Any = self.tree
        for step in path:
            try:
                node = node[step]
            except (LookupError, TypeError):
                return None
        return node if isinstance(node, dict) else None

    def read(self, path: Path, key: str) -> str | None:
        value = (self.map_at(path) or {}).get(key)
        return value if isinstance(value, str) else None

    def write(self, path: Path, key: str, value: str | None) -> None:
        """None removes the key. Missing maps on the way are made."""
        node = self.map_at(path)
        if (node or {}).get(key) == value:
            return
        if node is None:
            self._make(path, {key: value})
        elif value is None:
            del node[key]
            self.patch.append({"op": "remove", "path": _pointer((*path, key))})
        else:
            node[key] = value
            self.patch.append(put(_pointer((*path, key)), value))

    def edited(self, request: Request) -> Request:
        """The request as a next step must see it, if its patch is to follow this one."""
        if not self.patch:
            return request
        return replace(request, object=msgspec.Raw(msgspec.json.encode(self.tree)))

    def _make(self, path: Path, content: dict[str, Any]) -> None:
        while (parent := self.map_at(path[:-1])) is None:
            path, content = path[:-1], {str(path[-1]): content}
        parent[str(path[-1])] = content
        # Encoded now, since a later edit may change the map.
        self.patch.append(put(_pointer(path), msgspec.Raw(msgspec.json.encode(content))))


def _pointer(path: Path) -> str:
    return "".join(f"/{str(step).replace('~', '~0').replace('/', '~1')}" for step in path)
