"""Serves a certificate that something else, such as cert-manager, issues and publishes."""

import base64
import logging
import ssl

from muster.api.objects import Object
from muster.kube.client import Client, api_path
from muster.kube.watch import Watch
from muster_webhook.certificates import read_pair
from muster_webhook.keeper import Installation
from muster_webhook.tls import ServingContext

log = logging.getLogger(__name__)


class _Secret(Object, frozen=True):
    data: dict[str, str] = {}


class Follower:
    def __init__(self, client: Client, installation: Installation, tls: ServingContext) -> None:
        self.why_unready = f"the Secret {installation.secret} has no usable certificate yet"
        self._tls = tls
        path = api_path("v1", "secrets", installation.namespace)
        only = {"fieldSelector": f"metadata.name={installation.secret}"}
        self._watch = Watch(client, path, _Secret, self._load, self._lost, only)

    async def run(self) -> None:
        await self._watch.run()

    def _load(self, secret: _Secret) -> None:
        files = {name: base64.b64decode(content) for name, content in secret.data.items()}
        pair = read_pair(files, "tls")
        if pair is None:
            log.warning("the Secret %s has no matching tls.crt and tls.key", secret.metadata.key)
        elif pair != self._tls.pair:
            try:
                # A load that fails half way would spoil the context in use, so try a spare.
                ServingContext().load(pair)
            except ssl.SSLError as error:
                log.warning("cannot serve the certificate in %s: %s", secret.metadata.key, error)
                return
            self._tls.serve(pair)
            self.why_unready = ""

    def _lost(self, key: str) -> None:
        log.warning("the Secret %s was deleted; keeping the certificate that it last held", key)
