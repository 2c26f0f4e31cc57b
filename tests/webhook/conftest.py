"""The real aiohttp application on a loopback port, and a client that sends it reviews."""

import asyncio
import base64
import copy
import http.client
import json
import threading
import uuid
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import jsonpatch
import msgspec
import pytest
from aiohttp import web

from muster.api.crds import Queue, QueueSpec
from muster.api.objects import Object
from muster_webhook.dialects.translation import DIALECTS
from muster_webhook.policy import Policy
from muster_webhook.server import admission_app, runner
from muster_webhook.stored import Stored

Manifest = dict[str, Any]

OPERATOR = "system:serviceaccount:muster-system:muster-operator"
POLICY = Policy(
    OPERATOR,
    frozenset({"muster:admins"}),
    frozenset({"monitoring"}),
    frozenset(DIALECTS),
    frozenset({"yunikorn", "volcano"}),
)
FLAVORS = ("h100", "a100")
QUEUE_DEFAULTS = QueueSpec(max={"example.com/licence": 100})


@dataclass
class Answer:
    allowed: bool
    message: str
    warnings: list[str]
    patch: list[Manifest]
    object: Manifest  # with the patch applied


class Webhook:
    def __init__(
        self,
        port: int,
        queues: dict[str, Queue | Exception],
        namespaces: dict[str, Object],
        flavor_reads: list[str],
    ) -> None:
        self.flavor_reads = flavor_reads
        self.port = port
        self.operator = OPERATOR
        self._queues = queues
        self._namespaces = namespaces

    def store_queue(self, manifest: Manifest) -> None:
        self._queues[manifest["metadata"]["name"]] = msgspec.convert(manifest, Queue)

    def fail_queue(self, name: str, error: Exception) -> None:
        self._queues[name] = error

    def store_namespace(self, name: str, annotations: dict[str, str]) -> None:
        metadata = {"name": name, "annotations": annotations}
        self._namespaces[name] = msgspec.convert({"metadata": metadata}, Object)

    def mutate(self, pod: Manifest, **request: Any) -> Answer:
        return self.review("/mutate/pods", pod, **request)

    def mutate_job(self, job: Manifest, **request: Any) -> Answer:
        return self.review("/mutate/jobs", job, **request)

    def validate(self, manifest: Manifest, **request: Any) -> Answer:
        path = "/validate/pods" if manifest["kind"] == "Pod" else "/validate/resources"
        return self.review(path, manifest, **request)

    def review(self, path: str, manifest: Manifest, **request: Any) -> Answer:
        review = self.envelope(manifest, **request)
        status, text = self.post(path, json.dumps(review).encode())
        assert status == 200, text
        response = json.loads(text)["response"]
        assert response["uid"] == review["request"]["uid"]
        assert ("patch" in response) == (response.get("patchType") == "JSONPatch")
        patch = json.loads(base64.b64decode(response["patch"])) if "patch" in response else []
        message = response.get("status", {}).get("message", "")
        patched = jsonpatch.apply_patch(copy.deepcopy(manifest), patch)
        return Answer(response["allowed"], message, response.get("warnings", []), patch, patched)

    @staticmethod
    def envelope(
        manifest: Manifest,
        *,
        old: Manifest | None = None,
        user: str = "alice",
        groups: Sequence[str] = (),
        **fields: Any,
    ) -> Manifest:
        request = {
            "uid": str(uuid.uuid4()),
            "kind": {"kind": manifest["kind"]},
            "namespace": "team",
            "operation": "CREATE" if old is None else "UPDATE",
            "userInfo": {"username": user, "groups": list(groups)},
            "object": manifest,
            "oldObject": old,
        } | fields
        return {"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": request}

    def post(
        self, path: str, body: bytes, content_type: str = "application/json", method: str = "POST"
    ) -> tuple[int, str]:
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=30)
        try:
            connection.request(method, path, body, {"Content-Type": content_type})
            response = connection.getresponse()
            return response.status, response.read().decode()
        finally:
            connection.close()


@pytest.fixture(scope="module")
def policy() -> Policy:
    return POLICY


@pytest.fixture(scope="module")
def webhook(policy: Policy) -> Iterator[Webhook]:
    queues: dict[str, Queue | Exception] = {}
    namespaces: dict[str, Object] = {}

    async def find_queue(name: str) -> Queue | None:
        if isinstance(found := queues.get(name), Exception):
            raise found
        return found

    async def find_namespace(name: str) -> Object | None:
        return namespaces.get(name)

    flavor_reads: list[str] = []

    async def find_flavor(name: str) -> Object | None:
        flavor_reads.append(name)
        if name == "unreadable":
            raise TimeoutError
        return Object() if name in FLAVORS else None

    async def start() -> web.AppRunner:
        stored = Stored(
            find_queue, find_namespace, find_flavor, QUEUE_DEFAULTS, namespace_queues=True
        )
        server = runner(admission_app(policy, stored))
        await server.setup()
        await web.TCPSite(server, "127.0.0.1", 0).start()
        return server

    loop = asyncio.new_event_loop()
    server = loop.run_until_complete(start())
    thread = threading.Thread(target=loop.run_forever, daemon=True)
    thread.start()
    yield Webhook(server.addresses[0][1], queues, namespaces, flavor_reads)
    loop.call_soon_threadsafe(loop.stop)
    thread.join()
    loop.run_until_complete(server.cleanup())
    loop.close()
