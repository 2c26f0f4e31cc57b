"""The HTTP side: the admission paths, the probes and the metrics."""

import logging
import time
from collections.abc import Awaitable, Callable

from aiohttp import web
from aiohttp.http import HttpProcessingError
from aiohttp.typedefs import Handler
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

from muster_webhook.metrics import PathMetrics
from muster_webhook.mutation import mutate_pod
from muster_webhook.policy import Policy
from muster_webhook.resizes import Resizes
from muster_webhook.resources import validate_resource
from muster_webhook.review import (
    MalformedError,
    Request,
    Verdict,
    decode_request,
    encode_response,
    quoted,
)
from muster_webhook.stored import Stored
from muster_webhook.validation import validate_pod
from muster_webhook.workloads.admission import admit_other, admit_workload
from muster_webhook.workloads.leader_sets import warn_of_leaders
from muster_webhook.workloads.warnings import warn_of_workload

log = logging.getLogger(__name__)

# An update carries two objects, and the API server accepts up to 3 MiB for each.
MAX_BODY = 8 * 2**20
_JSON = "application/json"

_Judge = Callable[[Request], Awaitable[Verdict]]


def admission_app(
    policy: Policy, stored: Stored, draining: Callable[[], bool] = lambda: False
) -> web.Application:
    resizes = Resizes(policy, stored)

    async def mutate_pods(request: Request) -> Verdict:
        return mutate_pod(_about("Pod", request), policy)

    async def mutate_jobs(request: Request) -> Verdict:
        return await admit_workload(_about("Job", request), policy, stored)

    async def mutate_workloads(request: Request) -> Verdict:
        return await admit_workload(request, policy, stored)

    async def mutate_users(request: Request) -> Verdict:
        return admit_other(request, policy)

    async def validate_workloads(request: Request) -> Verdict:
        if request.kind.is_custom:
            return warn_of_leaders(request, policy)
        return await warn_of_workload(request, policy, stored)

    async def validate_pods(request: Request) -> Verdict:
        if _about("Pod", request).sub_resource == "resize":
            return await resizes.validate(request)
        return await validate_pod(request, policy, stored)

    async def validate_resources(request: Request) -> Verdict:
        return await validate_resource(request, policy, stored)

    app = web.Application(client_max_size=MAX_BODY)
    for path, judge in (
        ("/mutate/pods", mutate_pods),
        ("/mutate/jobs", mutate_jobs),
        ("/mutate/workloads", mutate_workloads),
        ("/mutate/users", mutate_users),
        ("/validate/pods", validate_pods),
        ("/validate/workloads", validate_workloads),
        ("/validate/resources", validate_resources),
    ):
        app.router.add_post(path, _handler(judge, PathMetrics(path), draining))
    return app


def probe_app(why_unready: Callable[[], str]) -> web.Application:
    async def healthz(_: web.Request) -> web.Response:
        return web.Response(text="ok\n")

    async def readyz(_: web.Request) -> web.Response:
        cause = why_unready()
        return web.Response(status=503 if cause else 200, text=f"{cause or 'ok'}\n")

    async def metrics(_: web.Request) -> web.Response:
        return web.Response(body=generate_latest(), headers={"Content-Type": CONTENT_TYPE_LATEST})

    app = web.Application()
    app.router.add_get("/metrics", metrics)
    app.router.add_get("/healthz", healthz)
    app.router.add_get("/readyz", readyz)
    return app


def runner(app: web.Application) -> web.AppRunner:
    log.addFilter(_without_parser_traceback)
    # The API server never compresses a review, so nothing here needs to inflate one.
    return web.AppRunner(app, access_log=None, logger=log, auto_decompress=False)


def _handler(judge: _Judge, series: PathMetrics, draining: Callable[[], bool]) -> Handler:
    async def handle(http: web.Request) -> web.Response:
        started = time.perf_counter()
        response = await answer(http)
        series.latency.observe(time.perf_counter() - started)
        if response.status != 200:
            series.malformed.inc()
        if draining():
            # The API server would otherwise use this connection until it is cut under a request.
            response.force_close()
        return response

    async def answer(http: web.Request) -> web.Response:
        if http.content_type != _JSON:
            return _rejection(415, f"send an AdmissionReview as {_JSON}")
        try:
            request = decode_request(await http.read())
            verdict = await judge(request)
        except web.HTTPRequestEntityTooLarge:
            return _rejection(413, f"the body is larger than {MAX_BODY // 2**20} MiB")
        except (web.RequestPayloadError, HttpProcessingError, ConnectionError):
            return _rejection(400, "the body did not arrive whole")
        except MalformedError as error:
            return _rejection(400, str(error))
        (series.refused if verdict.refusals else series.allowed).inc()
        if verdict.refusals:
            subject = f"{request.kind.kind} {request.namespace}/{request.name}"
            user = request.user_info.username
            log.info(
                "refused %s of %r by %r: %r", request.operation, subject, user, verdict.message
            )
        return web.Response(body=encode_response(request, verdict), content_type=_JSON)

    return handle


def _about(kind: str, request: Request) -> Request:
    if request.kind.kind not in (kind, ""):
        raise MalformedError(
            f"request.kind: this path takes a {kind}, not {quoted(request.kind.kind)}"
        )
    return request


def _rejection(status: int, cause: str) -> web.Response:
    log.warning("bad request: %r", cause)
    return web.Response(status=status, text=f"{cause}\n")


def _without_parser_traceback(record: logging.LogRecord) -> bool:
    """aiohttp answers broken HTTP with a 400, and then logs it as if it had crashed."""
    if record.exc_info and isinstance(error := record.exc_info[1], HttpProcessingError):
        record.msg, record.args, record.exc_info = "bad request: %r", (error.message[:200],), None
    return True
