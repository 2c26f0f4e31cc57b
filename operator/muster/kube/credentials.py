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

from muster.kube.proxies import choose_proxy

# Projected tokens are replaced well before they expire; a kubeconfig's tokenFile is read once.
_RELOAD_AFTER = 60.0
_RETRY_AFTER = 10.0  # or every request would wait for an exec plugin that keeps failing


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
        self.authorization: str | None = None
        self.impersonation: list[tuple[str, str]] = []  # headers
        self._has_plugin = False
        self._proxy_url = ""
        configuration = self._load()
        if not self._in_cluster:
            self._read_what_the_loader_leaves()
        self._adopt(configuration)

    def reload(self) -> None:
        """After a failure the old credentials stay, and are not stale again for a while."""
        try:
            self._adopt(self._load())
        except (CredentialsError, OSError):
            self._fresh_until = time.monotonic() + _RETRY_AFTER
            raise

    @property
    def stale(self) -> bool:
        return self.authorization is not None and time.monotonic() > self._fresh_until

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

    def _load(self) -> Any:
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
        return configuration

    def _adopt(self, configuration: Any) -> None:
        authorization: str | None = configuration.get_api_key_with_prefix("BearerToken")
        needs_token = self.authorization or not configuration.cert_file
        if self._has_plugin and needs_token and not authorization:
            # The loader only logs the plugin's failure, and would go on as nobody.
            raise CredentialsError("the kubeconfig's exec plugin gave no credentials")
        server: str = configuration.host.rstrip("/")
        try:
            # The loader's own `proxy` may come from the environment, whatever NO_PROXY says.
            self.proxy = choose_proxy(server, self._proxy_url, os.environ)
        except ValueError as error:
            raise CredentialsError(str(error)) from error
        self.configuration, self.server, self.authorization = configuration, server, authorization
        self._fresh_until = time.monotonic() + _RELOAD_AFTER

    def _read_what_the_loader_leaves(self) -> None:
        path = self._kubeconfig or KUBE_CONFIG_DEFAULT_LOCATION
        config = KubeConfigMerger(path).config  # type: ignore[no-untyped-call]
        context = config["contexts"].get_with_name(self._context or config["current-context"])
        name = context["context"].safe_get("user")
        entry = name and config.safe_get("users") and config["users"].get_with_name(name, safe=True)
        fields = (entry and entry.safe_get("user")) or {}
        try:
            user = msgspec.convert(fields, _Impersonation)
        except msgspec.ValidationError as error:
            raise CredentialsError(f"cannot use user {name} of the kubeconfig: {error}") from error
        self.impersonation = user.headers()
        self._has_plugin = bool(fields.get("exec"))
        cluster = config["clusters"].get_with_name(context["context"]["cluster"])["cluster"]
        self._proxy_url = str(cluster.safe_get("proxy-url") or "")
