"""The least that any gating add-on does. Each half runs as a process of its own.

`webhook PORT PEM` adds the gate, and `watcher KUBECONFIG NAMESPACE` removes it.
"""

import asyncio
import ssl
import sys

import msgspec
import uvloop
from aiohttp import web

from muster.api import names
from muster.api.objects import Named, Object, View
from muster.kube.client import METADATA_ONLY, STRATEGIC, Client, api_path
from muster.kube.credentials import Credentials
from muster.kube.watch import Watch

_ADD = [{"op": "add", "path": "/spec/schedulingGates", "value": [{"name": names.GATE}]}]
_ANSWER = {"allowed": True, "patchType": "JSONPatch", "patch": msgspec.json.encode(_ADD)}
_REMOVE = {"spec": {"schedulingGates": None}}


class _Request(View, frozen=True):
    uid: str


class _Review(View, frozen=True):
    request: _Request


class _Spec(View, frozen=True):
    scheduling_gates: tuple[Named, ...] = ()


class _Pod(Object, frozen=True):
    spec: _Spec = _Spec()


async def _gate(http: web.Request) -> web.Response:
    uid = msgspec.json.decode(await http.read(), type=_Review).request.uid
    header = {"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview"}
    body = msgspec.json.encode(header | {"response": _ANSWER | {"uid": uid}})
    return web.Response(body=body, content_type="application/json")


def _webhook(port: str, pem: str) -> None:
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    context.load_cert_chain(pem)
    app = web.Application()
    app.router.add_post("/", _gate)
    web.run_app(
        app,
        host="127.0.0.1",
        port=int(port),
        ssl_context=context,
        access_log=None,
        print=None,
        loop=uvloop.new_event_loop(),
    )


async def _watcher(kubeconfig: str, namespace: str) -> None:
    async with Client(Credentials(kubeconfig), "floor") as client, asyncio.TaskGroup() as tasks:

        def lift(pod: _Pod) -> None:
            if pod.spec.scheduling_gates:
                path = api_path("v1", "pods", namespace, pod.metadata.name)
                tasks.create_task(
                    client.request(
                        "PATCH", path, _REMOVE, content_type=STRATEGIC, accept=METADATA_ONLY
                    )
                )

        await Watch(client, api_path("v1", "pods", namespace), _Pod, lift, lambda _: None).run()


if __name__ == "__main__":
    if sys.argv[1] == "webhook":
        _webhook(*sys.argv[2:])
    else:
        uvloop.run(_watcher(*sys.argv[2:]))
