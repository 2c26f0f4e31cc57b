"""Plays a random history. To add an event, write a function under `@event` in `events/`.

Events change manifests and leave the engine to hear of it later, so several may be in flight. The
model audits the engine after every step, and `promises.py` checks what users see.
"""

from model import promises
from model.draws import ZONE, ZONES
from model.ending import drain
from model.events import administrators, arrivals, control_plane, endings, outsiders, replicas
from support import manifests

LENGTH = 50
TREES = (
    {"top": None, "a": "top", "b": "top"},
    {"a": None, "b": None, "c": None},
    {"top": None, "mid": "top", "a": "mid", "b": "mid", "c": "top"},
    {"top": None, "a": "top", "b": "top", "c": None},
)
# Their order decides what a seed plays.
_MODULES = (arrivals, replicas, endings, outsiders, administrators, control_plane)
EVENTS = [one for module in _MODULES for one in module.event]


def play(h):
    """Run a `History` from an empty cluster to its end."""
    h.model.namespace("outside", managed=False)
    h.model.add(*_storage())
    for _ in range(h.draw.one(1, 2, 2, 3, 3, 4)):
        administrators.node_joins(h)
    for name, parent in h.draw.one(*TREES).items():
        h.set_queue(name, parent=parent, **h.draw.policy())
    events = [e for e in EVENTS if e.feature is None or e.feature in h.draw.features]
    for chosen in h.random.choices(events, [e.weight for e in events], k=LENGTH):
        h.on_event(chosen.happen.__name__)
        chosen.happen(h)
        promises.no_max_is_exceeded(h)
        if not h.draw.chance(0.8, "lag"):
            h.rest()
    h.on_event("the_cluster_drains")
    drain(h)


def _storage():
    in_zone = {"matchExpressions": [manifests.requirement(ZONE, "In", ZONES[0])]}
    yield {
        "kind": "PersistentVolume",
        "metadata": {"name": "disk"},
        "spec": {"nodeAffinity": {"required": {"nodeSelectorTerms": [in_zone]}}},
    }
    yield {
        "kind": "StorageClass",
        "metadata": {"name": "zonal"},
        "volumeBindingMode": "WaitForFirstConsumer",
        "allowedTopologies": [{"matchLabelExpressions": [{"key": ZONE, "values": [ZONES[1]]}]}],
    }
