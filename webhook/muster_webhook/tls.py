"""A TLS context whose certificate can be swapped while the server runs."""

import logging
import os
import ssl
import sys
import tempfile

from muster_webhook import metrics
from muster_webhook.certificates import KeyPair

log = logging.getLogger(__name__)


class ServingContext:
    """Open connections keep the certificate they began with; new ones get the latest."""

    def __init__(self) -> None:
        self.context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        self.context.minimum_version = ssl.TLSVersion.TLSv1_2
        self.pair: KeyPair | None = None

    def serve(self, pair: KeyPair) -> None:
        self.load(pair)
        metrics.CERTIFICATE_EXPIRY.set(pair.expires.timestamp())
        log.info("serving a certificate that expires on %s", pair.expires.date())

    def load(self, pair: KeyPair) -> None:
        pem = pair.certificate + b"\n" + pair.key
        # The ssl module reads keys only from a path, and the container has nothing writable.
        if sys.platform == "linux":
            with os.fdopen(os.memfd_create("tls"), "wb", buffering=0) as memory:
                memory.write(pem)
                self.context.load_cert_chain(f"/proc/self/fd/{memory.fileno()}")
        else:
            with tempfile.NamedTemporaryFile(buffering=0) as file:
                file.write(pem)
                self.context.load_cert_chain(file.name)
        self.pair = pair
