"""Addresses. Each sandbox takes its own /16 of loopback for Services and pods."""

import contextlib
import errno
import itertools
import socket
from collections.abc import Iterator
from ipaddress import IPv4Network

from muster_sandbox.errors import SandboxError

LOCALHOST = "127.0.0.1"
_CLAIM_PORT = 16443


class Network:
    def __init__(self, block: int) -> None:
        self.services = IPv4Network(f"127.{block}.0.0/20")
        self._pod_ips = itertools.cycle(IPv4Network(f"127.{block}.128.0/17").hosts())

    def next_pod_ip(self) -> str:
        return str(next(self._pod_ips))


@contextlib.contextmanager
def claim_network() -> Iterator[Network]:
    """A bound socket marks a block as taken, and the kernel frees it however we exit."""
    for block in range(100, 200):
        address = f"127.{block}.0.1"
        with socket.socket() as marker:
            try:
                marker.bind((address, _CLAIM_PORT))
            except OSError as error:
                if error.errno == errno.EADDRINUSE:
                    continue
                raise SandboxError(
                    f"cannot bind {address}: {error.strerror}. "
                    "The sandbox needs all of 127.0.0.0/8 on loopback, as Linux has it."
                ) from error
            yield Network(block)
            return
    raise SandboxError(f"port {_CLAIM_PORT} is taken on every loopback block that a sandbox uses")


def free_ports(count: int) -> list[int]:
    with contextlib.ExitStack() as stack:
        listeners = [
            stack.enter_context(socket.create_server((LOCALHOST, 0))) for _ in range(count)
        ]
        return [listener.getsockname()[1] for listener in listeners]
