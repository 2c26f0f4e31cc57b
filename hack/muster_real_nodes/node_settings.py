"""The configuration files of one node's containerd, CNI plugins and kubelet."""

import json
import os
from pathlib import Path

from muster_real_nodes import addresses
from muster_real_nodes.host import NODE_CPUS, runtime_root
from muster_real_nodes.images import PAUSE
from muster_sandbox import names

SOCKET = "/run/containerd/containerd.sock"
METRICS_PORT = 1338
HEALTH_PORT = 10248


def containerd(folder: Path, index: int) -> Path:
    networks = folder / "networks"
    networks.mkdir()
    ranges = {"ranges": [[{"subnet": addresses.pods(index)}]], "routes": [{"dst": "0.0.0.0/0"}]}
    bridge = {"type": "bridge", "isGateway": True, "ipam": {"type": "host-local", **ranges}}
    network = {"cniVersion": "0.4.0", "name": "pods", "plugins": [bridge]}
    (networks / "pods.conflist").write_text(json.dumps(network))
    path = folder / "containerd.toml"
    path.write_text(f"""
version = 2
disabled_plugins = ["io.containerd.internal.v1.opt"]
metrics.address = "{addresses.link(index)[1]}:{METRICS_PORT}"
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "{PAUSE}"
restrict_oom_score_adj = true
disable_apparmor = true
cni.bin_dir = {json.dumps(str(runtime_root() / "usr/lib/cni"))}
cni.conf_dir = {json.dumps(str(networks))}
""")
    return path


def kubelet(folder: Path, name: str, index: int) -> Path:
    address = addresses.link(index)[1]
    taints = [{"key": names.SYSTEM_KEY, "effect": "NoSchedule"}]
    settings = {
        "apiVersion": "kubelet.config.k8s.io/v1beta1",
        "kind": "KubeletConfiguration",
        "address": address,
        "healthzBindAddress": address,
        "healthzPort": HEALTH_PORT,
        # Only the cluster's own namespaces can reach it.
        "authentication": {"anonymous": {"enabled": True}, "webhook": {"enabled": False}},
        "authorization": {"mode": "AlwaysAllow"},
        "registerWithTaints": taints if name == names.SYSTEM_NODE else [],
        "containerRuntimeEndpoint": f"unix://{SOCKET}",
        "clusterDNS": [addresses.DNS],
        "clusterDomain": "cluster.local",
        "resolvConf": "",
        # The same size on every machine, so that the scenarios fill it.
        "systemReserved": {"cpu": str((os.cpu_count() or NODE_CPUS) - NODE_CPUS)},
        # The rest keeps it from changing the machine, or minding its state.
        "featureGates": {"KubeletInUserNamespace": True},
        "protectKernelDefaults": True,
        "oomScoreAdj": 0,
        "cgroupDriver": "cgroupfs",
        "failCgroupV1": False,
        "failSwapOn": False,
        "makeIPTablesUtilChains": False,
        "volumePluginDir": "/var/lib/kubelet/volume-plugins",
        "evictionHard": {"memory.available": "100Mi"},
        "imageGCHighThresholdPercent": 100,
    }
    path = folder / "kubelet.json"
    path.write_text(json.dumps(settings))
    return path
