"""The note on the PodGroup of a gang that stands aside for others under a ResourceQuota.

Such a gang has no pods, so the note is all that a restarted operator knows of them.
"""

from typing import Annotated

import msgspec

from muster.api import names
from muster.api.footprint import Footprint
from muster.api.objects import Metadata, View


class Batch(View, frozen=True):
    """Equal pods of one gang."""

    each: Footprint
    count: Annotated[int, msgspec.Meta(ge=0)]
    guessed: bool = False  # no known controller is going to create them


class Creator(View, frozen=True):
    """A Job, ReplicaSet or StatefulSet, as it was when its pods were measured."""

    kind: str
    name: str
    uid: str
    generation: int
    size: int


class Aside(View, frozen=True):
    pods: tuple[Batch, ...] = ()
    creators: tuple[Creator, ...] = ()
    since: float = 0.0
    priority: int = 0
    generation: int = 0  # of the PodGroup
    quota: str = ""
    too_large: bool = False  # for that quota, even if nothing else ran


def read_aside(metadata: Metadata) -> Aside:
    """One that cannot be read names no creator, so the operator takes it off."""
    try:
        return msgspec.json.decode(metadata.annotations.get(names.ASIDE_MARK, ""), type=Aside)
    except (msgspec.DecodeError, RecursionError):
        return Aside()
