"""The flags of `muster-operator`."""

import argparse
from collections.abc import Sequence
from dataclasses import dataclass

import msgspec

from muster.api.crds import QueueSpec
from muster.api.flags import add_log_flags, duration
from muster.controller.placeholders import Pause
from muster.engine.model.settings import QueuePolicy, Settings

_DIALECTS = ("yunikorn", "volcano", "coscheduling", "koordinator", "kueue", "native")
# By default, API Priority and Fairness queues 300 requests of a ServiceAccount, and refuses more.
_MOST_WRITES = 256


@dataclass(frozen=True)
class Options:
    engine: Settings
    host: str
    port: int
    namespace: str
    pause: Pause
    status_delay: float
    status_writes_per_second: int
    concurrent_writes: int
    dialects: frozenset[str]
    recount_interval: float
    log_level: str
    log_format: str


def parse_options(argv: Sequence[str] | None = None) -> Options:
    parser = argparse.ArgumentParser(
        prog="muster-operator",
        description="Lift the gates of pods once their quota and gang conditions hold.",
        formatter_class=argparse.ArgumentDefaultsHelpFormatter,
    )
    add = parser.add_argument
    add("--host", default="127.0.0.1", help="address of the probes")
    add("--port", type=int, default=8080, help="HTTP port for /healthz, /readyz and /metrics")
    add("--namespace", default="muster-system", help="namespace of the Lease; never managed")
    add("--queue-defaults", type=_queue_defaults, default="{}", help="a Queue spec, as JSON")
    add("--manage-all-namespaces", action="store_true", help="and not only labelled ones")
    add("--excluded-namespace", action="append", default=[], help="never managed; repeatable")
    add("--placeholder-image", default="registry.k8s.io/pause:3.10", help="a pause container")
    add("--assigned-user-ids", action="store_true", help="name no user id in placeholders")
    add(
        "--nominate",
        action=argparse.BooleanOptionalAction,
        default=True,
        help="write status.nominatedNodeName on gated pods",
    )
    add("--bind-timeout", type=duration, default="2m", help="for a lifted pod to keep node room")
    add("--replacement-timeout", type=duration, default="1m", help="to keep a lost pod's room")
    add("--status-delay", type=duration, default="1s", help="before a wait is reported")
    add("--status-writes-per-second", type=int, default=20, help="budget for status and Events")
    add("--concurrent-writes", type=int, default=128, help="the most writes in flight")
    add(
        "--dialect",
        action="append",
        choices=_DIALECTS,
        default=[],
        help="another batch system whose objects and annotations are read; repeatable",
    )
    add("--observe", action="store_true", help="report usage; gate, hold and evict nothing")
    add("--recount-interval", type=duration, default="10m", help="to check the ledger")
    add_log_flags(parser)
    flags = parser.parse_args(argv)
    if not 0 <= flags.port <= 65535:
        parser.error("--port must be from 1 to 65535, or 0 for any free one")
    if flags.status_writes_per_second < 1:
        parser.error("--status-writes-per-second must be at least 1")
    if not 1 <= flags.concurrent_writes <= _MOST_WRITES:
        parser.error(f"--concurrent-writes must be from 1 to {_MOST_WRITES}")
    return Options(
        engine=Settings(
            queue_defaults=flags.queue_defaults,
            manage_all_namespaces=flags.manage_all_namespaces,
            excluded_namespaces=frozenset(
                {"kube-system", flags.namespace, *flags.excluded_namespace}
            ),
            observe=flags.observe,
            namespace=flags.namespace,
            nominate=flags.nominate,
            isolate_faults=True,
            bind_timeout=flags.bind_timeout,
            replacement_timeout=flags.replacement_timeout,
        ),
        host=flags.host,
        port=flags.port,
        namespace=flags.namespace,
        pause=Pause(flags.placeholder_image, fixed_user=not flags.assigned_user_ids),
        status_delay=flags.status_delay,
        status_writes_per_second=flags.status_writes_per_second,
        concurrent_writes=flags.concurrent_writes,
        dialects=frozenset(flags.dialect),
        recount_interval=max(flags.recount_interval, 1.0),
        log_level=flags.log_level,
        log_format=flags.log_format,
    )


def _queue_defaults(text: str) -> QueueSpec:
    try:
        spec = msgspec.json.decode(text, type=QueueSpec)
        QueuePolicy.of(QueueSpec(), spec)
    except (msgspec.DecodeError, ValueError) as error:
        raise argparse.ArgumentTypeError(str(error)) from error
    return spec
