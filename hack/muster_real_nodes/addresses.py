"""The addresses inside the cluster's own network namespaces."""

from ipaddress import IPv4Network

SERVICES = IPv4Network("10.96.0.0/24")
# There is no kube-proxy. These two listen at the addresses where pods look for them.
API_SERVER = str(SERVICES[1])
DNS = str(SERVICES[10])


def link(index: int) -> tuple[str, str]:
    """The two ends of a node's link: its gateway, and the node."""
    return f"10.200.{index}.1", f"10.200.{index}.2"


def pods(index: int) -> str:
    return f"10.244.{index}.0/24"
