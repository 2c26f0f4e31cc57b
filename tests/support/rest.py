"""A synchronous API client for tests. It shares no code with the one under test."""

import base64
import contextlib
import copy
import json
import ssl
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Self
from urllib.parse import urlencode

import urllib3
import yaml

from support.manifests import Manifest

Manifests = list[Manifest]

_PATCH_TYPES = {
    "merge": "application/merge-patch+json",
    "strategic": "application/strategic-merge-patch+json",
    "json": "application/json-patch+json",
}


class ApiError(Exception):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(f"{status}: {message}")
        self.status = status
        self.message = message


class NotFoundError(ApiError, LookupError):
    """A LookupError, so that `eventually` keeps waiting for the object."""


class Rest:
    """Reads and writes any kind, named as in a manifest ("Pod") or a URL ("pods")."""

    def __init__(self, kubeconfig: Path, namespace: str = "default") -> None:
        config = yaml.safe_load(kubeconfig.read_text())
        cluster = config["clusters"][0]["cluster"]
        authority = base64.b64decode(cluster["certificate-authority-data"]).decode()
        self.namespace = namespace
        self.warnings: list[str] = []  # of the last response
        self._server = cluster["server"]
        self._headers = [("Authorization", f"Bearer {config['users'][0]['user']['token']}")]
        self._pool = urllib3.PoolManager(
            ssl_context=ssl.create_default_context(cadata=authority), maxsize=16, timeout=60
        )
        self._kinds: dict[str, tuple[str, str, bool]] = {}

    def as_user(self, name: str, groups: Sequence[str] = ()) -> Self:
        """The same client, impersonating someone else."""
        other = copy.copy(self)
        other._headers = [self._headers[0], ("Impersonate-User", name)]
        other._headers += [("Impersonate-Group", group) for group in groups]
        return other

    def create(
        self, manifest: Manifest, namespace: str | None = None, *, dry_run: bool = False
    ) -> Manifest:
        namespace = namespace or manifest["metadata"].get("namespace")
        path = self.path(manifest["kind"], namespace=namespace)
        dry = "All" if dry_run else None
        return self.request("POST", path, manifest, dryRun=dry, fieldValidation="Strict")

    def apply(self, manifest: Manifest, namespace: str | None = None) -> Manifest:
        metadata = manifest["metadata"]
        path = self.path(manifest["kind"], metadata["name"], namespace or metadata.get("namespace"))
        content_type = "application/apply-patch+yaml"
        return self.request("PATCH", path, manifest, content_type, fieldManager="e2e", force="true")

    def get(self, kind: str, name: str, namespace: str | None = None) -> Manifest:
        return self.request("GET", self.path(kind, name, namespace))

    def exists(self, kind: str, name: str, namespace: str | None = None) -> bool:
        with contextlib.suppress(NotFoundError):
            return bool(self.get(kind, name, namespace))
        return False

    def list(
        self,
        kind: str,
        namespace: str | None = None,
        *,
        labels: str | None = None,
        fields: str | None = None,
    ) -> Manifests:
        """`labels` and `fields` are selectors. The namespace "*" means all of them."""
        path = self.path(kind, namespace=namespace)
        return self.request("GET", path, labelSelector=labels, fieldSelector=fields)["items"]

    def patch(
        self,
        kind: str,
        name: str,
        patch: Manifest | Manifests,
        namespace: str | None = None,
        *,
        subresource: str = "",
        strategic: bool = False,
    ) -> Manifest:
        """A dict is a merge patch, and a list is a JSON Patch."""
        style = "strategic" if strategic else "merge" if isinstance(patch, dict) else "json"
        path = f"{self.path(kind, name, namespace)}/{subresource}".rstrip("/")
        return self.request("PATCH", path, patch, _PATCH_TYPES[style])

    def delete(
        self, kind: str, name: str, namespace: str | None = None, *, grace: int | None = None
    ) -> None:
        """Ask for deletion, without waiting. A missing object is no error."""
        path = self.path(kind, name, namespace)
        with contextlib.suppress(NotFoundError):
            self.request("DELETE", path, gracePeriodSeconds=grace, propagationPolicy="Background")

    def request(
        self,
        method: str,
        path: str,
        body: object = None,
        content_type: str = "application/json",
        **query: object,
    ) -> Any:
        """Any call. Returns decoded JSON, or the text of any other answer."""
        encoded = urlencode({key: value for key, value in query.items() if value is not None})
        response = self._pool.request(
            method,
            f"{self._server}{path}?{encoded}",
            body=None if body is None else json.dumps(body),
            headers=urllib3.HTTPHeaderDict([*self._headers, ("Content-Type", content_type)]),
        )
        self.warnings = response.headers.getlist("Warning")
        is_json = response.headers.get("Content-Type", "").startswith("application/json")
        answer = response.json() if is_json else response.data.decode()
        if response.status >= 400:
            error = NotFoundError if response.status == 404 else ApiError
            raise error(response.status, answer["message"] if is_json else answer)
        return answer

    def path(self, kind: str, name: str = "", namespace: str | None = None) -> str:
        if kind.lower() not in self._kinds:
            self._discover()
        if kind.lower() not in self._kinds:
            raise ValueError(f"the API server has no kind {kind!r}")
        prefix, plural, namespaced = self._kinds[kind.lower()]
        if namespaced and namespace != "*":
            prefix += f"/namespaces/{namespace or self.namespace}"
        return f"{prefix}/{plural}/{name}".rstrip("/")

    def _discover(self) -> None:
        groups = self.request("GET", "/apis")["groups"]
        versions = [f"/apis/{group['preferredVersion']['groupVersion']}" for group in groups]
        for prefix in ["/api/v1", *versions]:
            for resource in self.request("GET", prefix)["resources"]:
                if "/" not in resource["name"]:
                    entry = (prefix, resource["name"], resource["namespaced"])
                    self._kinds.setdefault(resource["kind"].lower(), entry)
                    self._kinds.setdefault(resource["name"], entry)
