"""What a dialect finds on a pod, in Muster's terms."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from muster.api.crds import PodGroupSpec
from muster_webhook.dialects.source import Source


@dataclass(frozen=True, slots=True)
class Gang:
    """With no name, the gang is the pod's application. With no spec, it is declared elsewhere."""

    name: str = ""
    role: str = ""
    spec: PodGroupSpec | None = None


@dataclass(frozen=True, slots=True)
class Reading:
    application: str = ""
    state_aware: bool | None = None
    queue_alias: str = ""  # the name as written, where no Queue could have it
    queues: tuple[str, ...] = ()
    preemptible: bool | None = None
    gang: Gang | None = None
    topology: Mapping[str, str] = field(default_factory=dict)  # as Muster's own annotations
    whole_job: bool = False  # the pods of a Job are one gang, unless they are in another
    native_group: str = ""  # its gang, unless it is in another


@dataclass(frozen=True, slots=True)
class Dialect:
    """A key that starts with one of `prefixes`, and that `read` never asks for, gets a warning.

    A pod with no key or gate that starts with those, or with one of `other_keys`, is not read.
    `labels` and `annotations` are the marks that count on a workload itself too.
    """

    read: Callable[[Source], Reading]
    prefixes: tuple[str, ...]
    schedulers: tuple[str, ...] = ()
    other_keys: tuple[str, ...] = ()  # in lower case
    labels: tuple[str, ...] = ()
    annotations: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()  # the system's own bookkeeping, which asks nothing of a scheduler
