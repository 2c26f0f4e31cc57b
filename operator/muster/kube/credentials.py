"""Where the API server is and who we are there, from the official client's loaders."""

import os
import ssl
import time
from typing import Any

from kubernetes.client import Configuration
from kubernetes.config import ConfigException, load_incluster_config, load_kube_config

# Projected tokens are replaced well before they expire; a kubeconfig's tokenFile is read once.
_RELOAD_AFTER = 60.0


class CredentialsError(Exception):
    """There is no usable kubeconfig or ServiceAccount."""


class Credentials:
    def __init__(self, kubeconfig: str | None = None, context: str | None = None) -> None:
        self._kubeconfig = kubeconfig or os.environ.get("KUBECONFIG")
        self._context = context
        self.reload()

    def reload(self) -> None:
        configuration: Any = Configuration()
        try:
            if self._kubeconfig is None and "KUBERNETES_SERVICE_HOST" in os.environ:
                load_incluster_config(configuration)  # type: ignore[no-untyped-call]
            else:
                load_kube_config(  # type: ignore[no-untyped-call]
                    self._kubeconfig, self._context, configuration, persist_config=False
                )
        except ConfigException as error:
            raise CredentialsError(f"cannot load Kubernetes credentials: {error}") from error
        self.configuration = configuration
        self.server: str = configuration.host.rstrip("/")
        self.authorization: str | None = configuration.get_api_key_with_prefix("BearerToken")
        self._loaded_at = time.monotonic()

    @property
    def stale(self) -> bool:
        return self.authorization is not None and time.monotonic() - self._loaded_at > _RELOAD_AFTER

    def ssl_context(self) -> ssl.SSLContext:
        context = ssl.create_default_context(cafile=self.configuration.ssl_ca_cert)
        # Many cluster CAs lack the extensions that Python 3.13 asks for by default.
        context.verify_flags &= ~ssl.VERIFY_X509_STRICT
        if not self.configuration.verify_ssl:
            context.check_hostname = False
            context.verify_mode = ssl.CERT_NONE
        if self.configuration.cert_file:
            context.load_cert_chain(self.configuration.cert_file, self.configuration.key_file)
        return context
