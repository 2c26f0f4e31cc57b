"""All that is known about one wait, for the person who asks."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from muster.api.names import Why
from muster.api.quantity import Resources
from muster.api.standing import NOT_IN_LINE, Standing
from muster.engine.model.causes import Cause, Remedies, ShapeFit
from muster.engine.model.decisions import Ref
from muster.engine.model.queues import QuotaKey


class Obstacle(NamedTuple):
    why: Why
    cause: Cause | None = None  # None if it is held up before it can ask


class Shortage(NamedTuple):
    key: QuotaKey
    needed: int
    used_by: Counter[Ref]  # groups, controllers and bare pods


class Inspection(NamedTuple):
    why: Why | None  # None if nothing stands in its way
    queue: str = ""
    obstacles: Sequence[Obstacle] = ()
    shortages: Sequence[Shortage] = ()
    fits: Sequence[ShapeFit] = ()
    on_empty_cluster: bool = False  # what `fits` and `remedies` are about, if it exceeds that
    remedies: Remedies | None = None  # None if the nodes are no obstacle
    ahead: Sequence[tuple[Ref, Resources]] | None = None  # None if it is not in line
    standing: Standing = NOT_IN_LINE
