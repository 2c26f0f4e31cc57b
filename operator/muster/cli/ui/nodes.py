"""The node map: named nodes by flavor and rack, with the room that no waiting pod can use."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from muster.api import crds
from muster.api.resource_names import DeviceSet, class_resource, takes_room
from muster.cli.layout import amount
from muster.engine.model.locality import HOSTNAME, natural
from muster.engine.model.node import Constraint
from muster.engine.model.overview import Holding, NodeRoom, Overview

Json = dict[str, Any]

_RACK_WORDS = ("rack", "block", "topology")  # in a label's key, the likeliest first
_MOST_LABELS = 30
_MOST_RACKS = 1000


class Cell(NamedTuple):
    node: NodeRoom
    size: int
    free: int
    unusable: int


class NodeMap:
    def __init__(self, overview: Overview, gangs: Iterable[crds.PodGroup]) -> None:
        self._nodes = sorted(overview.nodes or (), key=lambda node: natural(node.name))
        self._judged = overview.room_judged
        self._holdings: dict[str, list[Holding]] = defaultdict(list)
        for holding in overview.holdings:
            self._holdings[holding.node].append(holding)
        offered = {name for node in self._nodes for name in node.size if takes_room(name)}
        self.resources = sorted(offered, key=lambda name: (name in ("cpu", "memory"), name))
        # Devices are what fragments worst, so the map opens on one that is in use or wanted.
        wanted = {name for holding in overview.holdings for name in holding.amounts}
        wanted.update(*(wait.amounts for wait in overview.waits))
        self.usual = next((name for name in self.resources if name in wanted), "cpu")
        self._labels, self._rack = _rack_labels(self._nodes, gangs)

    def in_queues(self, resource: str) -> str:
        """Nodes have sets of claimable devices, which queues count by their class."""
        sets = (name for name in self.resources if isinstance(name, DeviceSet))
        return next((class_resource(s.device_class) for s in sets if s == resource), resource)

    def draw(
        self, resource: str, rack: str, find: str, most: int, wanted: Callable[[str, str], bool]
    ) -> Json:
        """`find` is a rack's name, or part of a node's. `wanted` takes a namespace and a queue."""
        label = rack if rack in self._labels else self._rack
        flavors: dict[str, dict[str, list[Cell]]] = defaultdict(lambda: defaultdict(list))
        causes = Counter[str]()
        find = find.strip().lower()
        in_rack = [n for n in self._nodes if find and n.labels.get(label, "").lower() == find]
        for node in in_rack or self._nodes:
            if resource in node.size and (in_rack or find in node.name):
                free, cause = node.free[resource], _cause(node, resource)
                cell = Cell(node, node.size[resource], free, free if cause else 0)
                flavors[node.flavor][node.labels.get(label, "")].append(cell)
                causes[cause] += cell.unusable
        total = sum(len(cells) for racks in flavors.values() for cells in racks.values())
        share = most if total <= most else -(-most // len(flavors))
        drawn = [
            self._flavor(name, flavors[name], share, resource, wanted)
            for name in sorted(flavors, key=lambda name: (not name, name))
        ]
        return {
            "flavors": drawn,
            "total": total,
            "shown": sum(len(rack["nodes"]) for flavor in drawn for rack in flavor["racks"]),
            "causes": (+causes).most_common(),
            "judged": self._judged,
            "label": label,
            "labels": self._labels if self._rack else ["", *self._labels],
        }

    def _flavor(
        self,
        name: str,
        racks: dict[str, list[Cell]],
        most: int,
        resource: str,
        wanted: Callable[[str, str], bool],
    ) -> Json:
        whole = _sums([cell for cells in racks.values() for cell in cells])
        sums: dict[str, Json] = {
            rack: _sums(racks[rack]) | {"name": rack} for rack in sorted(racks, key=natural)
        }
        order, cut, drawn = list(sums), whole["count"] > most, []
        if cut:  # what is wasted is what one has come to see
            order.sort(key=lambda rack: -sums[rack]["unusable"])
        for rack in order:
            cells = racks[rack]
            if len(cells) > most:
                cells = sorted(cells, key=lambda cell: -cell.unusable)[:most]
            if cells:
                nodes = [self._node(cell, resource, wanted) for cell in cells]
                drawn.append(sums[rack] | {"nodes": nodes})
            most -= len(cells)
        overview = list(sums.values()) if cut and 1 < len(sums) <= _MOST_RACKS else []
        return whole | {"name": name, "racks": drawn, "overview": overview}

    def _node(self, cell: Cell, resource: str, wanted: Callable[[str, str], bool]) -> Json:
        node, parts, work = cell.node, Counter[str](), Counter[str]()
        for one in self._holdings.get(node.name, ()):
            if taken := one.amounts.get(resource):
                mine = wanted(one.work.namespace, one.queue)
                parts["other" if not mine else "held" if one.is_place else "used"] += taken
                work[f"{one.work.namespace}/{one.work.name}"] += taken
        return {
            "name": node.name,
            "size": cell.size,
            "free": cell.free,
            "closed": node.closed,
            "cause": _cause(node, resource),
            "work": work.most_common(8),
            **{part: parts[part] for part in ("used", "held", "other")},
        }


def _sums(cells: list[Cell]) -> Json:
    return {
        "count": len(cells),
        "size": sum(cell.size for cell in cells),
        "free": sum(cell.free for cell in cells),
        "unusable": sum(cell.unusable for cell in cells),
    }


def _cause(node: NodeRoom, resource: str) -> str:
    if (found := node.unusable.get(resource)) is None:
        return ""
    if found.resource:
        needed = amount(found.resource, found.needed)
        what = "too few" if found.resource == resource else f"too little {found.resource}"
        return f"{what}: pods need {needed}"
    if found.constraint == Constraint.TAINTS:
        return "cordoned or not ready" if node.closed else f"tainted {', '.join(node.taints)}"
    if found.constraint == Constraint.SITE:
        return "no waiting pod may use this flavor or domain"
    return f"each waiting pod is kept off by {found.constraint}"


def _rack_labels(nodes: list[NodeRoom], gangs: Iterable[crds.PodGroup]) -> tuple[list[str], str]:
    """The labels to group by, and the likeliest. Kubernetes has no standard one for a rack."""
    values: dict[str, set[str]] = defaultdict(set)
    for node in nodes:
        for key, value in node.labels.items():
            values[key].add(value)
    wishes = [gang.spec.topology for gang in gangs if gang.spec.topology]
    named = {key for wish in wishes for key in (wish.required, wish.preferred)}

    def likelihood(key: str) -> tuple[bool, ...]:
        return ("rack" in key, key in named, *(word in key for word in _RACK_WORDS))

    keys = [k for k in values if k != HOSTNAME and (len(values[k]) > 1 or any(likelihood(k)))]
    keys.sort(key=lambda key: (likelihood(key), len(values[key])), reverse=True)
    return sorted(keys[:_MOST_LABELS]), keys[0] if keys and any(likelihood(keys[0])) else ""
