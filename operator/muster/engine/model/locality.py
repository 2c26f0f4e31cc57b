"""Which flavors and topology domains a seat asks for, and which it has been given."""

import re
from functools import lru_cache
from typing import NamedTuple

from muster.api.crds import Slices, Topology
from muster.api.objects import Toleration

Labels = tuple[tuple[str, str], ...]

NO_TOPOLOGY = Topology()
HOSTNAME = "kubernetes.io/hostname"


class Flavor(NamedTuple):
    name: str
    selector: Labels = ()
    tolerations: tuple[Toleration, ...] = ()

    def excludes(self, labels: dict[str, str]) -> bool:
        """Whether no node could have both its labels and these."""
        return any(labels.get(key, value) != value for key, value in self.selector)


UNFLAVORED = Flavor("")  # the nodes that no Flavor selects


class Site(NamedTuple):
    """What a seat is bound to: by its grant, by its group's other members, or for one try."""

    flavor: Flavor | None = None
    domains: Labels = ()

    @property
    def flavor_name(self) -> str:
        return self.flavor.name if self.flavor else ""


ANYWHERE = Site()


class Wish(NamedTuple):
    flavors: tuple[str, ...] = ()  # in order; none stands for all that its queue may use
    role: str = ""
    of_group: Topology = NO_TOPOLOGY
    of_role: Topology = NO_TOPOLOGY
    near: Labels = ()  # the preferred domains that its group has already
    growing: bool = False  # more will follow it, so the roomiest domain is the best
    shared_claim: str = ""  # all seats that share this claim need one node

    @property
    def is_topological(self) -> bool:
        return bool(self.shared_claim or self.keys)

    @property
    def slices(self) -> Slices | None:
        return self.of_role.slices or self.of_group.slices

    @property
    def required(self) -> tuple[str, ...]:
        """The keys of the labels that it is pinned by, the widest first."""
        keys = (self.of_group.required, self.of_role.required, self.slices and self.slices.required)
        return tuple(dict.fromkeys(key for key in keys if key))

    @property
    def preferred(self) -> tuple[str, ...]:
        return tuple(filter(None, (self.of_group.preferred, self.of_role.preferred)))

    @property
    def keys(self) -> tuple[str, ...]:
        return (*self.required, *self.preferred)

    def without_required(self) -> "Wish":
        of_group, of_role = (Topology(preferred=t.preferred) for t in (self.of_group, self.of_role))
        return self._replace(of_group=of_group, of_role=of_role)


NO_WISH = Wish()


@lru_cache(maxsize=32_768)
def natural(name: str) -> tuple[str | int, ...]:
    """Sorts node-2 before node-10."""
    parts = re.split(r"([0-9]+)", name)
    return tuple(int(part) if position % 2 else part for position, part in enumerate(parts))
