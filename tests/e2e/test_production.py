"""The chart's production settings: observe mode, failurePolicy, replicas, metrics, certificates."""

import base64
import contextlib
import http.client
import json
import os
import re
import socket
import ssl
import subprocess
import sys
from datetime import UTC, datetime, timedelta
from pathlib import Path

from muster_sandbox.network import LOCALHOST, free_ports
from muster_webhook.certificates import LIFETIME, Keyring, issue
from support import manifests
from support.cluster import OPERATOR, SYSTEM_NAMESPACE, Cluster, has_gate
from support.helm import CHART, render
from support.metrics import scrape, values
from support.upgrades import upgraded
from support.workloads import workload

WEBHOOK = "muster-webhook"
EXPIRY = "muster_webhook_certificate_expiry_timestamp_seconds"
MONITORING = [f"monitoring.{name}=true" for name in ("serviceMonitor", "alerts", "dashboard")]


def test_observe_mode_counts_all_and_holds_nothing_back(cluster: Cluster) -> None:
    [node] = cluster.add_nodes()
    cluster.create(manifests.queue("watched", max={"cpu": "1"}))
    cluster.create(manifests.pod("earlier", cpu=2, queue="watched"))
    cluster.wait_reason("earlier", "ExceedsQuota")

    with upgraded(cluster, "observe=true", "logFormat=json", "operator.recountInterval=1s"):
        calls = cluster.webhook_calls("pods.muster.dev")
        half_gang = {"group": "g", "annotations": {"muster.dev/min-member": "2"}}
        created = cluster.create(manifests.pod("member", cpu=2, queue="watched", **half_gang))
        assert cluster.webhook_calls("pods.muster.dev") == calls + 1
        assert created["metadata"]["labels"]["applicationId"] and not has_gate(created)
        cluster.create(manifests.reservation("room", cpu=1))
        cluster.create(manifests.pod("pinned", cpu=1, queue="watched", nodeName=node))
        cluster.wait_running(["earlier", "member", "pinned"])
        cluster.wait_used("watched", 5)
        cluster.wait_reason("room", "QueuePaused", kind="Reservation", saying="observe")
        assert cluster.pod_names("muster.dev/placeholder") == []

        kueue = workload("Job", name="kueue", own_labels={"kueue.x-k8s.io/queue-name": "watched"})
        kueue["spec"]["suspend"] = True
        cluster.create(kueue)
        cluster.create(manifests.job("yunikorn", schedulerName="yunikorn"))
        for name in ("kueue", "yunikorn"):
            cluster.wait_running(cluster.wait_pods(name, 1))

        cluster.finish("pinned")
        cluster.wait_used("watched", 4)
        [before] = values(scrape(cluster, OPERATOR), "muster_recounts_total")
        cluster.eventually(
            lambda: values(scrape(cluster, OPERATOR), "muster_recounts_total")[0] >= before + 2
        )
        assert set(values(scrape(cluster, OPERATOR), "muster_recount_drift_total")) == {0}
        for name in (OPERATOR, WEBHOOK):
            [pod] = cluster.system_pods(name)
            lines = cluster.sandbox.log_tail(pod["metadata"]["name"]).splitlines()
            assert lines and all(json.loads(line)["message"] for line in lines)

    assert has_gate(cluster.create(manifests.pod("later", cpu=1, queue="watched")))
    cluster.wait_reason("later", "WaitingForQuota")
    assert cluster.phase("member") == "Running"
    for name in ("kueue", "yunikorn"):
        cluster.finish(*cluster.wait_pods(name, 1))
        cluster.wait_status("Job", name, succeeded=1)


def test_a_pod_that_got_in_ungated_is_charged(cluster: Cluster) -> None:
    cluster.add_nodes()
    cluster.create(manifests.queue("open", max={"cpu": "2"}))
    with upgraded(cluster, "webhook.failurePolicy=Ignore"):
        with cluster.stopped(WEBHOOK):
            assert not has_gate(cluster.create(manifests.pod("slipped", cpu=2, queue="open")))
            cluster.wait_running("slipped")
            cluster.wait_used("open", 2)
        cluster.eventually(lambda: has_gate(cluster.create(manifests.pod("p"), dry_run=True)))
    cluster.create(manifests.pod("next", cpu=1, queue="open"))
    cluster.wait_reason("next", "WaitingForQuota")
    cluster.finish("slipped")
    cluster.wait_running("next")


def test_both_processes_export_every_metric_that_is_named(cluster: Cluster) -> None:
    cluster.add_nodes()
    cluster.create(manifests.queue("metered", guaranteed={"cpu": "1"}, max={"cpu": "2"}))
    cluster.start("runs", cpu="1500m", queue="metered")
    cluster.create(manifests.pod("waits", cpu=1, queue="metered"))
    waiting = {"queue": "metered", "reason": "WaitingForQuota"}
    cluster.eventually(
        lambda: values(scrape(cluster, OPERATOR), "muster_waiting_pods", **waiting) == [1]
    )
    text = scrape(cluster, OPERATOR) + scrape(cluster, WEBHOOK)
    for name, amount in {"used": 1.5, "guaranteed": 1, "max": 2}.items():
        assert values(text, f"muster_queue_{name}", queue="metered", resource="cpu") == [amount]
    assert values(text, "muster_leader") == [1]
    assert values(text, "muster_pod_wait_seconds_count")[0] >= 1
    assert values(text, "muster_webhook_latency_seconds_count", path="/mutate/pods")[0] >= 2
    allowed = {"path": "/mutate/pods", "outcome": "allowed"}
    assert values(text, "muster_webhook_requests_total", **allowed)[0] >= 2
    secret = cluster.get("Secret", "muster-webhook-tls", SYSTEM_NAMESPACE)
    assert values(text, EXPIRY) == [
        Keyring.from_secret_data(secret["data"]).serving.expires.timestamp()
    ]

    exported = set()
    for name, kind in re.findall(r"^# TYPE (\S+) (\S+)$", text, re.MULTILINE):
        suffixes = ("", "_bucket", "_count", "_sum") if kind == "histogram" else ("",)
        exported |= {name + suffix for suffix in suffixes}
    rendered = render(*MONITORING)
    for source in (
        json.dumps(rendered["PrometheusRule", "muster"]["spec"]),
        json.dumps(json.loads(rendered["ConfigMap", "muster-dashboard"]["data"]["muster.json"])),
        (CHART.parents[1] / "docs/reference/metrics.md").read_text(),
    ):
        named = set(re.findall(r"\bmuster_\w+", source))
        assert named and named <= exported


def test_the_defaults_are_two_replicas_apart_with_a_budget(cluster: Cluster) -> None:
    rendered = render(*MONITORING)
    monitored = rendered["ServiceMonitor", "muster"]["spec"]["selector"]["matchLabels"]
    for name in (OPERATOR, WEBHOOK):
        spec = rendered["Deployment", name]["spec"]
        [[apart]] = spec["template"]["spec"]["affinity"]["podAntiAffinity"].values()
        assert spec["replicas"] == 2
        assert apart["podAffinityTerm"]["labelSelector"] == spec["selector"]
        rendered["PodDisruptionBudget", name]["metadata"]["name"] += "-copy"  # it may be installed
        budget = cluster.create(rendered["PodDisruptionBudget", name], dry_run=True)
        assert budget["spec"]["selector"] == spec["selector"]
        service = cluster.create(rendered["Service", f"{name}-metrics"], dry_run=True)
        assert service["spec"]["selector"] == spec["selector"]["matchLabels"]
        assert monitored.items() <= service["metadata"]["labels"].items()


def test_an_external_certificate_is_followed_and_a_stop_drains(cluster: Cluster) -> None:
    port, probe_port = free_ports(2)
    now = datetime.now(UTC)
    issued = [issue("localhost", now - age) for age in (LIFETIME - timedelta(days=1), timedelta())]
    first, second = (Keyring((authority,), pair) for authority, pair in issued)

    def store(data: dict[str, str]) -> None:
        header = {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "issued"}}
        cluster.apply(header | {"data": data})

    def ask(keyring: Keyring) -> http.client.HTTPResponse | None:
        context = ssl.create_default_context(cadata=keyring.bundle.decode())
        with contextlib.closing(http.client.HTTPConnection(LOCALHOST, port)) as connection:
            try:
                plain = socket.create_connection((LOCALHOST, port), timeout=10)
                connection.sock = context.wrap_socket(plain, server_hostname="localhost")
            except OSError:
                return None
            connection.request("POST", "/mutate/pods")
            return connection.getresponse()

    command = [
        *(Path(sys.executable).with_name(WEBHOOK), "--external-certificate", "--secret=issued"),
        *(f"--namespace={cluster.namespace}", f"--port={port}", f"--probe-port={probe_port}"),
        "--drain=2s",
    ]
    environment = os.environ | {"KUBECONFIG": str(cluster.sandbox.kubeconfig)}
    log = cluster.sandbox.directory / "logs" / "external-webhook.log"
    with log.open("wb") as sink, subprocess.Popen(command, env=environment, stderr=sink) as process:
        try:
            store(first.to_secret_data())
            assert not cluster.eventually(lambda: ask(first)).will_close
            store(first.to_secret_data() | {"tls.key": base64.b64encode(b"broken").decode()})
            cluster.eventually(lambda: "no matching" in log.read_text())
            assert ask(first)
            store(second.to_secret_data())
            cluster.eventually(lambda: ask(second))

            process.terminate()
            cluster.eventually(lambda: (answer := ask(second)) and answer.will_close, 5)
            assert process.wait(15) == 0
        finally:
            process.kill()
    assert cluster.get("Secret", "issued")["data"] == second.to_secret_data()
