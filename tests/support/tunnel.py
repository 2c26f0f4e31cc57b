"""A forward proxy on loopback. Whatever address it is asked for, it leads to the one given."""

import contextlib
import select
import socket
import socketserver
import threading
from collections.abc import Iterator
from dataclasses import dataclass, field
from urllib.parse import urlsplit


@dataclass
class Tunnel:
    address: str = ""
    refuses: bool = False
    requests: list[str] = field(default_factory=list)  # all that it could read


@contextlib.contextmanager
def tunnel_to(server: str) -> Iterator[Tunnel]:
    tunnel, target = Tunnel(), urlsplit(server)

    class Handler(socketserver.StreamRequestHandler):
        def handle(self) -> None:
            head = b""
            while (line := self.rfile.readline()).strip():
                head += line
            tunnel.requests.append(head.decode())
            if tunnel.refuses:
                self.wfile.write(b"HTTP/1.1 407 Who are you\r\nContent-Length: 0\r\n\r\n")
                return
            self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
            upstream = socket.create_connection((target.hostname, target.port))
            with upstream, contextlib.suppress(ConnectionError):
                peer = {self.request: upstream, upstream: self.request}
                while data := (source := select.select(peer, (), ())[0][0]).recv(2**16):
                    peer[source].sendall(data)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler) as proxy:
        proxy.daemon_threads, tunnel.address = True, f"127.0.0.1:{proxy.server_address[1]}"
        threading.Thread(target=proxy.serve_forever, daemon=True).start()
        try:
            yield tunnel
        finally:
            proxy.shutdown()
