"""YAML or JSON files as plain objects, each with the line on which it begins."""

import io
import math
from collections.abc import Collection, Iterator, Mapping
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from muster.cli.inputs import InputError, read_bytes

_MAX_DEPTH = 100
_SLIPS = {
    b"```": "a Markdown fence; remove it",
    b"\t": "a tab; indent with spaces",
    "\N{NO-BREAK SPACE}".encode(): "a no-break space; type a plain one",
}


class Limits(NamedTuple):
    documents: int = 1_000_000
    values: int = 25_000_000  # one for every 10 bytes of the largest file
    repeated: int = 10_000_000  # by aliases


LIMITS = Limits()


class Document(dict[str, Any]):
    line = 0
    lines: Mapping[str, int] = {}
    blocks: Collection[str] = ()  # the keys whose text follows line for line, after a `|`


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


class _KeyedLoader(_Loader):
    """Costs memory for each key, which the largest files of a simulation cannot spare."""


def _keyed_mapping(loader: _Loader, node: yaml.MappingNode) -> Document:
    lines: dict[str, int] = {}
    blocks = set()
    for key, value in node.value:
        if isinstance(key, yaml.ScalarNode):
            if key.value in lines:
                problem = f"{key.value[:64]!r} is given twice; keep one"
                raise yaml.MarkedYAMLError(problem=problem, problem_mark=key.start_mark)
            lines[key.value] = key.start_mark.line + 1
            if getattr(value, "style", None) == "|":
                blocks.add(key.value)
    document = _mapping(loader, node)
    document.lines, document.blocks = lines, blocks
    return document


_KeyedLoader.add_constructor("tag:yaml.org,2002:map", _keyed_mapping)


def read_documents(path: Path) -> Iterator[Document]:
    """Yield every object of a file, and every item of its lists."""
    return objects_in(str(path), parse(str(path), read_bytes(path), LIMITS))


def parse(source: str, data: bytes, limits: Limits, *, keyed: bool = False) -> list[Any]:
    """With `keyed`, each Document knows the lines of its keys, and may have none twice."""
    try:
        _check_size(source, data, limits)
        loaded = list(yaml.load_all(data, _KeyedLoader if keyed else _Loader))
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        cause = f"{error.problem}{_likely_slip(data, line)}"
        raise InputError(f"{source}, line {line}: not valid YAML: {cause}") from None
    except yaml.reader.ReaderError as error:
        raise InputError(f"{source}: not text ({error.reason}); save it as UTF-8") from None
    except ValueError as error:
        raise InputError(f"{source}: not valid YAML: {error}") from None
    if not (loaded := [document for document in loaded if document is not None]):
        raise InputError(f"{source} holds no objects")
    return loaded


def _likely_slip(data: bytes, line: int) -> str:
    """What pasting leaves behind. libyaml does not name it, and may stop one line later."""
    near = islice(enumerate(io.BytesIO(data), 1), max(line - 2, 0), line)
    slips = (
        f". Line {n} has {_SLIPS[mark]}" for n, text in near for mark in _SLIPS if mark in text
    )
    return next(slips, "")


def objects_in(source: str, loaded: list[Any]) -> Iterator[Document]:
    pending = loaded[::-1]
    while pending:
        kind = _kind(source, document := pending.pop())
        if not kind.endswith("List"):
            yield document
            continue
        items = document.get("items", [])
        if not isinstance(items, list):
            raise InputError(f"{source}, line {document.line}: items must be a list")
        for item in items:
            if isinstance(item, Document) and kind != "List":
                item.setdefault("kind", kind.removesuffix("List"))
                item.setdefault("apiVersion", document.get("apiVersion", ""))
        pending += reversed(items)


def _kind(source: str, document: object) -> str:
    if not isinstance(document, Document):
        raise InputError(f"{source}: expected Kubernetes objects, each with a kind and metadata")
    if not isinstance(kind := document.get("kind"), str):
        raise InputError(f"{source}, line {document.line}: this object has no kind")
    return kind


def _check_size(source: str, data: bytes, limits: Limits) -> None:
    """libyaml nests values by recursion in C, and aliases of aliases multiply them."""
    opened: list[tuple[str | None, int]] = []  # each one's anchor, and the values before it
    sizes: dict[str | None, int] = {}
    documents = values = repeated = 0
    for event in yaml.parse(data, _Loader):
        if (values := values + 1) > limits.values:
            raise InputError(f"{source} has more than the limit of {limits.values:,} values")
        if isinstance(event, yaml.ScalarEvent):
            continue
        if isinstance(event, yaml.DocumentStartEvent):
            if (documents := documents + 1) > limits.documents:
                raise InputError(f"{source} has more than the limit of {documents - 1:,} documents")
        elif isinstance(event, yaml.CollectionStartEvent):
            opened.append((event.anchor, values))
            if len(opened) > _MAX_DEPTH:
                raise InputError(f"{source}: values are nested more than {_MAX_DEPTH} deep")
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, before = opened.pop()
            sizes[anchor] = values - before
        elif isinstance(event, yaml.AliasEvent):
            size = sizes.get(event.anchor, 0)
            values, repeated = values + size, repeated + size
            if repeated > limits.repeated:
                raise InputError(f"{source}: aliases repeat more than {limits.repeated:,} values")
