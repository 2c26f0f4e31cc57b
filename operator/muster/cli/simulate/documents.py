"""YAML or JSON files as plain objects, each with the line on which it begins."""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import yaml

from muster.cli.simulate.inputs import InputError, read_bytes

_MAX_DEPTH = 100
_MAX_DOCUMENTS = 1_000_000
_MAX_VALUES = 25_000_000  # one for every 10 bytes of the largest file
_MAX_REPEATED = 10_000_000


class Document(dict[str, Any]):
    line = 0


class _Loader(yaml.CSafeLoader):
    """Reads as the API server does: a time stays text, and a null field is an absent one."""


def _mapping(loader: _Loader, node: yaml.MappingNode) -> Document:
    fields = loader.construct_mapping(node, deep=True)
    document = Document((str(key), value) for key, value in fields.items() if value is not None)
    document.line = node.start_mark.line + 1
    return document


def _finite(loader: _Loader, node: yaml.ScalarNode) -> float:
    if not math.isfinite(number := loader.construct_yaml_float(node)):
        problem = f"Kubernetes takes only finite numbers, not {node.value[:64]}"
        raise yaml.MarkedYAMLError(problem=problem, problem_mark=node.start_mark)
    return number


_Loader.add_constructor("tag:yaml.org,2002:float", _finite)
_Loader.add_constructor("tag:yaml.org,2002:map", _mapping)
_Loader.add_constructor("tag:yaml.org,2002:timestamp", lambda _, node: node.value)


def read_documents(path: Path) -> Iterator[Document]:
    """Yield every object of a file, and every item of its lists."""
    data = read_bytes(path)
    try:
        _check_size(path, data)
        loaded = [document for document in yaml.load_all(data, _Loader) if document is not None]
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise InputError(f"{path}, line {line}: not valid YAML: {error.problem}") from None
    except yaml.reader.ReaderError as error:
        raise InputError(f"{path}: not text ({error.reason}); save it as UTF-8") from None
    except ValueError as error:
        raise InputError(f"{path}: not valid YAML: {error}") from None
    if not loaded:
        raise InputError(f"{path} holds no objects")
    pending = loaded[::-1]
    while pending:
        kind = _kind(path, document := pending.pop())
        if not kind.endswith("List"):
            yield document
            continue
        items = document.get("items", [])
        if not isinstance(items, list):
            raise InputError(f"{path}, line {document.line}: items must be a list")
        for item in items:
            if isinstance(item, Document) and kind != "List":
                item.setdefault("kind", kind.removesuffix("List"))
        pending += reversed(items)


def _kind(path: Path, document: object) -> str:
    if not isinstance(document, Document):
        raise InputError(f"{path}: expected Kubernetes objects, each with a kind and metadata")
    if not isinstance(kind := document.get("kind"), str):
        raise InputError(f"{path}, line {document.line}: this object has no kind")
    return kind


def _check_size(path: Path, data: bytes) -> None:
    """libyaml nests values by recursion in C, and aliases of aliases multiply them."""
    opened: list[tuple[str | None, int]] = []  # each one's anchor, and the values before it
    sizes: dict[str | None, int] = {}
    documents = values = repeated = 0
    for event in yaml.parse(data, _Loader):
        if (values := values + 1) > _MAX_VALUES:
            raise InputError(f"{path} has more than the limit of {_MAX_VALUES:,} values")
        if isinstance(event, yaml.ScalarEvent):
            continue
        if isinstance(event, yaml.DocumentStartEvent):
            if (documents := documents + 1) > _MAX_DOCUMENTS:
                raise InputError(f"{path} has more than the limit of {_MAX_DOCUMENTS:,} documents")
        elif isinstance(event, yaml.CollectionStartEvent):
            opened.append((event.anchor, values))
            if len(opened) > _MAX_DEPTH:
                raise InputError(f"{path}: values are nested more than {_MAX_DEPTH} deep")
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, before = opened.pop()
            sizes[anchor] = values - before
        elif isinstance(event, yaml.AliasEvent):
            size = sizes.get(event.anchor, 0)
            values, repeated = values + size, repeated + size
            if repeated > _MAX_REPEATED:
                raise InputError(f"{path}: aliases repeat more than {_MAX_REPEATED:,} values")
