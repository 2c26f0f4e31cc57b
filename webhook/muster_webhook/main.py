"""The `muster-webhook` command."""

import argparse
import asyncio
import logging
import signal
import sys
from collections.abc import Sequence
from contextlib import AsyncExitStack

import msgspec
import uvloop
from aiohttp import web

from muster.api import logs
from muster.api.aside import Aside
from muster.api.crds import QueueSpec
from muster.api.flags import add_log_flags, duration
from muster.api.quantity import parse_resources
from muster.kube import asides
from muster.kube.client import Client
from muster.kube.credentials import Credentials, CredentialsError
from muster_webhook.dialects.translation import DIALECTS, absent_schedulers
from muster_webhook.follower import Follower
from muster_webhook.keeper import Installation, Keeper
from muster_webhook.policy import Policy
from muster_webhook.server import admission_app, probe_app, runner
from muster_webhook.stored import Stored
from muster_webhook.tls import ServingContext

log = logging.getLogger(__name__)

# The API server opens a connection for every request in flight.
_BACKLOG = 1024


def main(argv: Sequence[str] | None = None) -> None:
    options = _parser().parse_args(argv)
    logs.configure_logging(options.log_level, options.log_format)
    try:
        uvloop.run(_serve(options))
    except (CredentialsError, OSError) as error:
        sys.exit(f"muster-webhook: {error}")


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="muster-webhook",
        description="Gate new pods, guard the gate, and check Muster's resources.",
        formatter_class=argparse.ArgumentDefaultsHelpFormatter,
    )
    add = parser.add_argument
    add("--host", default="127.0.0.1", help="address to listen on")
    add("--port", type=_port, default=8443, help="HTTPS port for admission")
    add("--probe-port", type=_port, default=8080, help="HTTP port for the probes and /metrics")
    add("--namespace", default="muster-system", help="namespace of the Service and the Secret")
    add("--service", default="muster-webhook", help="Service that the certificate names")
    add("--secret", default="muster-webhook-tls", help="Secret that holds the certificate")
    add("--external-certificate", action="store_true", help="only read --secret; write nothing")
    add("--configuration", default="muster", help="name of both webhook configurations")
    add("--operator-user", help="the operator's user, if not muster-operator in --namespace")
    add("--admin-group", action="append", default=[], help="may lift the gate; repeatable")
    add(
        "--trusted-submitter",
        action="append",
        default=[],
        help="account that may state another user; repeatable",
    )
    add(
        "--daemonset-namespace",
        action="append",
        default=[],
        help="namespace whose DaemonSet pods are not gated; repeatable",
    )
    add(
        "--dialect",
        action="append",
        default=[],
        choices=sorted(DIALECTS),
        help="system whose marks are translated; repeatable",
    )
    add(
        "--rewrite-scheduler-name",
        action="append",
        default=[],
        help="schedulerName to replace with default-scheduler; repeatable",
    )
    add("--queue-defaults", type=_queue_defaults, default="{}", help="a Queue spec, as JSON")
    add("--observe", action="store_true", help="label pods, and gate none")
    add("--drain", type=duration, default="5s", help="how long to go on serving after SIGTERM")
    add_log_flags(parser)
    return parser


def _port(text: str) -> int:
    if not (text.isdecimal() and 1 <= int(text) <= 65535):
        raise argparse.ArgumentTypeError(f"{text!r} is not a port; use 1 to 65535")
    return int(text)


def _queue_defaults(text: str) -> QueueSpec:
    try:
        spec = msgspec.json.decode(text, type=QueueSpec)
        parse_resources(spec.max or {})
    except (msgspec.DecodeError, ValueError) as error:
        raise argparse.ArgumentTypeError(str(error)) from error
    return spec


async def _serve(options: argparse.Namespace) -> None:
    stopping = asyncio.Event()
    for signum in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(signum, stopping.set)
    standing_aside: dict[str, Aside] = {}
    policy = Policy(
        options.operator_user or f"system:serviceaccount:{options.namespace}:muster-operator",
        frozenset(options.admin_group),
        frozenset(options.daemonset_namespace),
        frozenset(options.dialect),
        absent_schedulers(options.rewrite_scheduler_name, options.dialect),
        options.observe,
        asides=standing_aside,
        trusted_submitters=frozenset(options.trusted_submitter),
    )
    names = Installation(options.namespace, options.service, options.secret, options.configuration)
    tls = ServingContext()

    async with AsyncExitStack() as stack:
        client = await stack.enter_async_context(Client(Credentials(), "muster-webhook"))
        keeper = (Follower if options.external_certificate else Keeper)(client, names, tls)
        probes = probe_app(lambda: "stopping" if stopping.is_set() else keeper.why_unready)
        stored = Stored.live(client, options.queue_defaults, "yunikorn" in policy.dialects)
        admission = admission_app(policy, stored, stopping.is_set)
        for app, port, context in (
            (probes, options.probe_port, None),
            (admission, options.port, tls.context),
        ):
            server = runner(app)
            await server.setup()
            stack.push_async_callback(server.cleanup)
            site = web.TCPSite(server, options.host, port, ssl_context=context, backlog=_BACKLOG)
            await site.start()
        log.info("listening on %s port %d", options.host, options.port)

        async with asyncio.TaskGroup() as tasks:
            keeping = tasks.create_task(keeper.run())
            following = tasks.create_task(asides.follow(client, standing_aside).run())
            await stopping.wait()
            following.cancel()
            keeping.cancel()
        # A Service goes on sending new connections for a moment after the pod is told to stop.
        await asyncio.sleep(options.drain)
