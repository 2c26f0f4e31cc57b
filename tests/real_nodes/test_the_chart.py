"""The chart with its own image. The uninstall comes last, and installs Muster again."""

import json

from kubernetes.utils import parse_quantity

from support.cluster import OPERATOR, SYSTEM_NAMESPACE, WEBHOOK, condition
from support.containers import real_job, real_pod
from support.helm import CHART
from support.manifests import queue, reservation
from support.placeholders import placeholders, wait_held

CONFINEMENT = """
import json, os
status = dict(line.split(":", 1) for line in open("/proc/1/status"))
fields = {name: status[name].split()[0] for name in ("Uid", "CapEff", "NoNewPrivs", "Seccomp")}
print(json.dumps(fields | {"read-only": bool(os.statvfs("/").f_flag & os.ST_RDONLY)}))
"""


def own_pods(cluster):
    return cluster.system_pods(OPERATOR) + cluster.system_pods(WEBHOOK)


def working_set(cluster, pod):
    path = f"/api/v1/nodes/{pod['spec']['nodeName']}/proxy/stats/summary"
    for entry in cluster.request("GET", path, only_cpu_and_memory="true")["pods"]:
        if entry["podRef"]["uid"] == pod["metadata"]["uid"]:
            return entry["memory"]["workingSetBytes"]
    return None


def test_its_pods_are_confined_and_pass_their_probes_within_their_memory_requests(cluster):
    cluster.create(
        real_job("burst", 20, "true", cpu="100m", annotations={"muster.dev/gang": "true"})
    )
    cluster.wait_status("Job", "burst", active=20)
    cluster.eventually(lambda: not cluster.gated())
    pods = own_pods(cluster)
    assert len(pods) == 4
    for pod in pods:
        name, (container,) = pod["metadata"]["name"], pod["spec"]["containers"]
        assert condition(pod, "Ready")["status"] == "True"
        assert pod["status"]["containerStatuses"][0]["restartCount"] == 0
        inside = ("exec", name, f"--namespace={SYSTEM_NAMESPACE}", "--", "python", "-c")
        assert json.loads(cluster.kubectl(*inside, CONFINEMENT).stdout) == {
            "Uid": "65532",
            "CapEff": "0000000000000000",
            "NoNewPrivs": "1",
            "Seccomp": "2",
            "read-only": True,
        }
        used = cluster.eventually(lambda pod=pod: working_set(cluster, pod))
        print(f"{name} uses {used >> 20} MiB")
        assert used < parse_quantity(container["resources"]["requests"]["memory"])


def fill_a_queue(cluster):
    cluster.create(queue("team", max={"cpu": "2"}))
    cluster.create(reservation("room", 1, cpu=1, queue="team"))
    (place,) = wait_held(cluster, 1)
    for name in ("running", "waiting"):
        cluster.create(real_pod(name, cpu=1, queue="team"))
    cluster.wait_running("running")
    cluster.wait_reason("waiting", "WaitingForQuota")
    return place


def test_an_upgrade_replaces_every_pod_and_disturbs_no_work(cluster):
    place = fill_a_queue(cluster)
    cluster.helm("upgrade", "muster", str(CHART), "--reuse-values", "--set=image.tag=next")
    calls = 0

    def is_upgraded():
        nonlocal calls
        calls += 1
        cluster.create(real_pod("trial"), dry_run=True)  # a refusal fails the test
        images = [pod["spec"]["containers"][0]["image"] for pod in own_pods(cluster)]
        return images == ["kube-muster:next"] * 4

    cluster.eventually(is_upgraded, 180)
    cluster.wait_rolled_out()
    cluster.settle()
    assert calls > 1 and cluster.is_gated("waiting")
    assert [each["metadata"]["uid"] for each in placeholders(cluster)] == [place["metadata"]["uid"]]
    cluster.delete("Pod", "running")
    cluster.wait_running("waiting")


def test_an_uninstall_leaves_no_pod_gated(cluster):
    fill_a_queue(cluster)
    values = cluster.sandbox.directory / "state" / "installed.json"
    values.write_text(cluster.helm("get", "values", "muster", "--output=json").stdout)
    try:
        cluster.helm("uninstall", "muster", "--wait")
        cluster.wait_running(["running", "waiting"])
        assert not placeholders(cluster)
        assert cluster.exists("Queue", "team") and cluster.exists("Reservation", "room")
        cluster.eventually(lambda: not cluster.list("Pod", SYSTEM_NAMESPACE), 60)
    finally:
        cluster.helm("install", "muster", str(CHART), f"--values={values}", "--wait")
