"""The queues of a partition by their paths, and the name that each gets as a Queue."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from muster.api import names
from muster.api.labels import group_name, is_name
from muster.cli.importing.fields import Fields, shown
from muster.cli.importing.plan import MAX_QUEUES
from muster.cli.importing.yunikorn.placement import ROOT

_SEGMENT = re.compile(r"[\w:#/@-]{1,64}", re.ASCII)


class Node(NamedTuple):
    path: str  # in lower case, as YuniKorn compares it
    fields: Fields
    is_parent: bool

    @property
    def parent(self) -> str:
        return self.path.rpartition(".")[0]

    @property
    def last(self) -> str:
        return self.path.rpartition(".")[2]


def read_tree(partition: Fields) -> dict[str, Node]:
    """Parents come first. The root may be left out of the file."""
    tops = partition.parts("queues")
    if len(tops) == 1 and tops[0].text("name").lower() == ROOT:
        root = tops[0]
        root.call(f"queue {ROOT}")
        root.skip("parent")
        tops = root.parts("queues")
    else:
        root = Fields({}, partition.place("queues"), partition.report)
        root.call(f"queue {ROOT}")
    nodes = {ROOT: Node(ROOT, root, True)}
    for node in _below(ROOT, tops):
        if nodes.setdefault(node.path, node) is not node:
            raise node.fields.error("name", "is given twice, and letter case does not count")
        if len(nodes) > MAX_QUEUES:
            raise node.fields.error("", f"over the limit of {MAX_QUEUES:,} queues")
    return nodes


def _below(parent: str, queues: Sequence[Fields]) -> Iterator[Node]:
    for queue in queues:
        if not _SEGMENT.fullmatch(name := queue.text("name")):
            rule = "use 1 to 64 letters, digits and _:#/@-"
            raise queue.error("name", f"{shown(name)!r} is not the name of a queue; {rule}")
        if len(path := f"{parent}.{name.lower()}") > names.MAX_ALIAS_LENGTH:
            raise queue.error(
                "name", f"its path is over the limit of {names.MAX_ALIAS_LENGTH} characters"
            )
        queue.call(f"queue {path}")
        children = queue.parts("queues")
        yield Node(path, queue, queue.get("parent", bool, False) or bool(children))
        yield from _below(path, children)


def queue_names(nodes: Mapping[str, Node], of_namespaces: str) -> dict[str, str]:
    """By path. A Queue that is named like a namespace takes that namespace's work."""
    own = {
        path: node.last
        for path, node in nodes.items()
        if node.parent == of_namespaces and not node.is_parent and is_name(node.last)
    }
    short = {path: path.removeprefix(f"{ROOT}.") for path in nodes if path not in own}
    wanted = own | {path: name.replace("_", "-") for path, name in short.items()}
    claims, taken = Counter(wanted.values()), {ROOT, *own.values()}
    chosen = {ROOT: ROOT} | own
    for path, name in short.items():
        spelt = wanted[path]
        is_free = claims[spelt] == 1 or (spelt == name and spelt not in taken)
        # No name has a colon, so that asks for a hash.
        chosen.setdefault(path, spelt if is_free and is_name(spelt) else group_name(f"{name}:"))
    return chosen
