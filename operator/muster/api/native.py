"""How a pod names its group among Kubernetes' own gangs, in one piece of text."""

from typing import NamedTuple


class Replica(NamedTuple):
    """In 1.35 a gang is one replica of one group of a Workload."""

    workload: str
    group: str
    key: str

    @property
    def text(self) -> str:
        """No name has a slash, so this is unlike any other gang's."""
        return "/".join(self)


def replica_in(text: str) -> Replica | None:
    """None if it is the name of a PodGroup, as from 1.36."""
    parts = text.split("/")
    return Replica(*parts) if len(parts) == len(Replica._fields) else None


def describe_group(text: str) -> str:
    if replica := replica_in(text):
        return f"the group {replica.group} of Workload {replica.workload} in scheduling.k8s.io"
    return f"PodGroup {text} in scheduling.k8s.io"
