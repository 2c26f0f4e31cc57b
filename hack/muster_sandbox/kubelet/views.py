"""Muster's views of pods and nodes, widened by the fields that only a kubelet reads."""

import msgspec

from muster.api import objects
from muster.api.objects import Condition, Object, View
from muster.api.quantity import Quantity


class Metadata(objects.Metadata, frozen=True):
    deletion_grace_period_seconds: int = 0


class FieldRef(View, frozen=True):
    field_path: str


class EnvSource(View, frozen=True):
    field_ref: FieldRef | None = None


class EnvVar(View, frozen=True):
    name: str
    value: str = ""
    value_from: EnvSource | None = None


class HttpGet(View, frozen=True):
    port: int | str
    path: str = "/"
    scheme: str = "HTTP"


class Probe(View, frozen=True):
    http_get: HttpGet | None = None
    initial_delay_seconds: int = 0
    period_seconds: int = 10
    timeout_seconds: int = 1
    failure_threshold: int = 3


class Sleep(View, frozen=True):
    seconds: int = 0


class Hook(View, frozen=True):
    sleep: Sleep = Sleep()


class Lifecycle(View, frozen=True):
    pre_stop: Hook = Hook()


class Port(objects.ContainerPort, frozen=True):
    name: str = ""


class Container(objects.Container, frozen=True):
    image: str = ""
    command: tuple[str, ...] = ()
    args: tuple[str, ...] = ()
    env: tuple[EnvVar, ...] = ()
    ports: tuple[Port, ...] = ()
    lifecycle: Lifecycle = Lifecycle()
    startup_probe: Probe | None = None
    readiness_probe: Probe | None = None
    liveness_probe: Probe | None = None

    def port_number(self, port: int | str) -> int:
        """Resolve a port's name. An unknown name gives 0, on which nothing listens."""
        if isinstance(port, int):
            return port
        return next((known.container_port for known in self.ports if known.name == port), 0)


class PodSpec(objects.PodSpec, frozen=True):
    containers: tuple[Container, ...] = ()
    service_account_name: str = "default"
    termination_grace_period_seconds: int = 30


class Pod(Object, frozen=True):
    metadata: Metadata = Metadata()
    spec: PodSpec = PodSpec()
    status: objects.PodStatus = objects.PodStatus()


class NodeStatus(objects.NodeStatus, frozen=True):
    capacity: dict[str, Quantity] = {}
    conditions: tuple[Condition, ...] = ()


class Node(objects.Node, frozen=True):
    status: NodeStatus = NodeStatus()


class ServicePort(View, frozen=True):
    port: int
    target_port: int | str


class ServiceSpec(View, frozen=True):
    cluster_ip: str = msgspec.field(default="None", name="clusterIP")
    selector: dict[str, str] | None = None
    ports: tuple[ServicePort, ...] = ()


class Service(Object, frozen=True):
    spec: ServiceSpec = ServiceSpec()
