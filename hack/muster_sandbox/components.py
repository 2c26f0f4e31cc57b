"""The command lines of etcd, the API server, the scheduler and the controller manager."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from ipaddress import IPv4Network
from pathlib import Path

import yaml

from muster_sandbox.credentials import Credentials
from muster_sandbox.feature_gates import Gates, api_flags, gate_flags
from muster_sandbox.network import LOCALHOST, free_ports

# The defaults, 20 to 50 calls a second, would be the limit of every benchmark.
_QPS = 2000


class Name(StrEnum):
    ETCD = "etcd"
    API_SERVER = "kube-apiserver"
    SCHEDULER = "kube-scheduler"
    CONTROLLER_MANAGER = "kube-controller-manager"


@dataclass(frozen=True)
class Component:
    name: str
    flags: dict[str, object]
    health_url: str
    launcher: tuple[str, ...] = ()  # unset: the program of its name

    def command(self, programs: Path) -> list[str]:
        flags = (f"--{flag}={value}" for flag, value in self.flags.items())
        return [*(self.launcher or [str(programs / self.name)]), *flags]


@dataclass(frozen=True)
class Layout:
    """What differs between a control plane for simulated kubelets and one for real ones."""

    services: IPv4Network
    flags: Mapping[Name, dict[str, object]] = field(default_factory=dict)
    api_server: tuple[str, int] | None = None  # unset: a free port of loopback


class ControlPlane:
    """Picks ports and credentials once, so that a restarted component keeps them."""

    def __init__(self, state: Path, layout: Layout, gates: Gates) -> None:
        self._gates = gates
        self._state = state
        self._layout = layout
        self._peer_port, *ports = free_ports(len(Name) + 1)
        self._addresses = {name: (LOCALHOST, port) for name, port in zip(Name, ports, strict=True)}
        if layout.api_server:
            self._addresses[Name.API_SERVER] = layout.api_server
        self.credentials = Credentials(state, self._url(Name.API_SERVER))

    def stages(self) -> list[list[Component]]:
        """Each stage needs the one before it to be healthy."""
        return [
            [self._etcd()],
            [self._api_server()],
            [self._scheduler(), self._controller_manager()],
        ]

    def _etcd(self) -> Component:
        url = self._url(Name.ETCD)
        peer = f"https://{LOCALHOST}:{self._peer_port}"
        tls = {
            "cert-file": self.credentials.certificate,
            "key-file": self.credentials.key,
            "trusted-ca-file": self.credentials.certificate,
            "client-cert-auth": "true",
        }
        flags = {
            "data-dir": self._state / "etcd",
            "listen-client-urls": url,
            "advertise-client-urls": url,
            "listen-peer-urls": peer,
            "initial-advertise-peer-urls": peer,
            "initial-cluster": f"default={peer}",
            "unsafe-no-fsync": "true",
            "quota-backend-bytes": 8 << 30,
            **tls,
            **{f"peer-{flag}": value for flag, value in tls.items()},
        }
        return Component(Name.ETCD, flags, f"{url}/health")

    def _api_server(self) -> Component:
        flags = self._serving(Name.API_SERVER) | {
            "advertise-address": self._addresses[Name.API_SERVER][0],
            "endpoint-reconciler-type": "none",
            "service-cluster-ip-range": self._layout.services,
            "etcd-servers": self._url(Name.ETCD),
            "etcd-cafile": self.credentials.certificate,
            "etcd-certfile": self.credentials.certificate,
            "etcd-keyfile": self.credentials.key,
            "token-auth-file": self.credentials.token_file,
            "authorization-mode": "RBAC",
            "allow-privileged": "true",
            "service-account-issuer": "https://kubernetes.default.svc",
            "service-account-key-file": self.credentials.signing_key,
            "service-account-signing-key-file": self.credentials.signing_key,
            # Without this, open watches hold up a clean stop for a minute.
            "shutdown-watch-termination-grace-period": "2s",
            **api_flags(self._gates),
        }
        return Component(Name.API_SERVER, flags, f"{self._url(Name.API_SERVER)}/readyz")

    def _scheduler(self) -> Component:
        connection = {"kubeconfig": self._kubeconfig(Name.SCHEDULER), "qps": _QPS, "burst": _QPS}
        settings = {
            "apiVersion": "kubescheduler.config.k8s.io/v1",
            "kind": "KubeSchedulerConfiguration",
            "clientConnection": connection,
            "leaderElection": {"leaderElect": False},
        }
        config = self._state / "scheduler.yaml"
        config.write_text(yaml.safe_dump(settings))
        flags = self._serving(Name.SCHEDULER) | {"config": config}
        return Component(Name.SCHEDULER, flags, f"{self._url(Name.SCHEDULER)}/healthz")

    def _controller_manager(self) -> Component:
        name = Name.CONTROLLER_MANAGER
        flags = self._serving(name) | {
            "kubeconfig": self._kubeconfig(name),
            "leader-elect": "false",
            "kube-api-qps": _QPS,
            "kube-api-burst": _QPS,
            # The webhook tells controllers apart by their accounts, as on a real cluster.
            "use-service-account-credentials": "true",
            "service-account-private-key-file": self.credentials.signing_key,
            "root-ca-file": self.credentials.certificate,
            "flex-volume-plugin-dir": self._state / "volume-plugins",
        }
        return Component(name, flags, f"{self._url(name)}/healthz")

    def _serving(self, name: Name) -> dict[str, object]:
        host, port = self._addresses[name]
        return {
            "bind-address": host,
            "secure-port": port,
            "tls-cert-file": self.credentials.certificate,
            "tls-private-key-file": self.credentials.key,
            **gate_flags(self._gates),
            **self._layout.flags.get(name, {}),
        }

    def _kubeconfig(self, name: Name) -> str:
        path = self._state / f"{name}.kubeconfig"
        return str(self.credentials.user_kubeconfig(path, f"system:{name}"))

    def _url(self, name: Name) -> str:
        host, port = self._addresses[name]
        return f"https://{host}:{port}"
