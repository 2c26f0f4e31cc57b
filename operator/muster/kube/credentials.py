"""Where the API server is and who we are there, from the official client's loaders."""

import os
import ssl
import time
from typing import Any
from urllib.parse import quote

import msgspec
from kubernetes.client import Configuration
from kubernetes.config import ConfigException, load_incluster_config, load_kube_config
from kubernetes.config.kube_config import KUBE_CONFIG_DEFAULT_LOCATION, KubeConfigMerger

# Projected tokens are replaced well before they expire; a kubeconfig's tokenFile is read once.
_RELOAD_AFTER = 60.0


class CredentialsError(Exception):
    """There is no usable kubeconfig or ServiceAccount."""


class _Impersonation(msgspec.Struct, rename="kebab"):
    """The fields of a kubeconfig's user that the official loader skips."""

    user: str | None = msgspec.field(default=None, name="as")
    as_uid: str | None = None
    as_groups: list[str] | None = None
    as_user_extra: dict[str, list[str]] | None = None

    def __post_init__(self) -> None:
        if not self.user and self.headers():
            raise ValueError("as-uid, as-groups and as-user-extra need a user in `as`")
        if not all(value.isprintable() for _, value in self.headers()):
            raise ValueError("a name to impersonate has a control character")

    def headers(self) -> list[tuple[str, str]]:
        fields = [("User", self.user), ("Uid", self.as_uid)]
        fields += [("Group", group) for group in self.as_groups or ()]
        for key, values in (self.as_user_extra or {}).items():
            fields += [(f"Extra-{quote(key, safe='')}", value) for value in values]
        return [(f"Impersonate-{name}", value) for name, value in fields if value]


class Credentials:
    def __init__(self, kubeconfig: str | None = None, context: str | None = None) -> None:
        self._kubeconfig = kubeconfig or os.environ.get("KUBECONFIG")
        self._context = context
        self._in_cluster = self._kubeconfig is None and "KUBERNETES_SERVICE_HOST" in os.environ
        self.reload()
        self.impersonation: list[tuple[str, str]] = []  # headers
        self.proxy: str | None = None
        if not self._in_cluster:
            self._read_what_the_loader_leaves()

    def reload(self) -> None:
        configuration: Any = Configuration()
        try:
            if self._in_cluster:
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

    def _read_what_the_loader_leaves(self) -> None:
        path = self._kubeconfig or KUBE_CONFIG_DEFAULT_LOCATION
        config = KubeConfigMerger(path).config  # type: ignore[no-untyped-call]
        context = config["contexts"].get_with_name(self._context or config["current-context"])
        name = context["context"].safe_get("user")
        entry = name and config.safe_get("users") and config["users"].get_with_name(name, safe=True)
        try:
            user = msgspec.convert((entry and entry.safe_get("user")) or {}, _Impersonation)
        except msgspec.ValidationError as error:
            raise CredentialsError(f"cannot use user {name} of the kubeconfig: {error}") from error
        self.impersonation = user.headers()
        # The loader's own `proxy` may come from the environment, whatever NO_PROXY says.
        cluster = config["clusters"].get_with_name(context["context"]["cluster"])["cluster"]
        self.proxy = cluster.safe_get("proxy-url") or None
        if self.proxy and not str(self.proxy).startswith(("http://", "https://")):
            raise CredentialsError("the kubeconfig's proxy-url must begin with http:// or https://")
