"""Somebody else's mutating webhook, which the API server calls after Muster's."""

import base64
import contextlib
import json
import threading
from collections.abc import Callable, Iterator
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import jsonpatch
from cryptography.hazmat.primitives.serialization import Encoding

from muster_webhook.certificates import issue
from muster_webhook.tls import ServingContext
from support.cluster import Cluster
from support.manifests import Manifest, pod

_KIND = "MutatingWebhookConfiguration"
_NAME = "zz-injector"  # configurations are called in the order of their names

Edit = Callable[[Manifest], None]


@contextlib.contextmanager
def injecting(cluster: Cluster, edit: Edit) -> Iterator[None]:
    """Have `edit` change every pod that is created in the test's namespace."""
    authority, pair = issue("localhost", datetime.now(UTC))
    tls = ServingContext()
    tls.serve(pair)
    called = threading.Event()

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            review = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            body = json.dumps(_answer(review, edit)).encode()
            called.set()
            self.send_response(200)
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.socket = tls.context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        client = {
            "url": f"https://localhost:{server.server_port}/",
            "caBundle": base64.b64encode(authority.public_bytes(Encoding.PEM)).decode(),
        }
        try:
            cluster.create(_configuration(client, cluster.namespace))
            cluster.eventually(lambda: cluster.create(pod("try"), dry_run=True) and called.is_set())
            yield
        finally:
            cluster.delete(_KIND, _NAME)
            server.shutdown()


def _answer(review: Manifest, edit: Edit) -> Manifest:
    request = review.pop("request")
    edited = json.loads(json.dumps(request["object"]))
    edit(edited)
    patch = base64.b64encode(jsonpatch.make_patch(request["object"], edited).to_string().encode())
    response = {"uid": request["uid"], "allowed": True, "patchType": "JSONPatch"}
    return review | {"response": response | {"patch": patch.decode()}}


def _configuration(client: Manifest, namespace: str) -> Manifest:
    rule = {"apiGroups": [""], "apiVersions": ["v1"], "resources": ["pods"]}
    webhook = {
        "name": "injector.example.com",
        "admissionReviewVersions": ["v1"],
        "sideEffects": "None",
        "clientConfig": client,
        "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": namespace}},
        "rules": [rule | {"operations": ["CREATE"]}],
    }
    header = {"apiVersion": "admissionregistration.k8s.io/v1", "kind": _KIND}
    return header | {"metadata": {"name": _NAME}, "webhooks": [webhook]}
