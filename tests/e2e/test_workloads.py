"""Marks on workloads, warnings and repeated applies, with the real kubectl and controllers."""

import json

import pytest

from muster.api import names
from muster_webhook.dialects.translation import DIALECTS
from support.cluster import WEBHOOK
from support.manifests import pod, queue
from support.workloads import KINDS, template_of, workload

QUEUE = names.QUEUE_LABEL
GANG = {names.GANG_ANNOTATION: "true"}
KUEUE = "kueue.x-k8s.io/queue-name"
SIDES = pytest.mark.parametrize("side", [(), ("--server-side",)], ids=["client", "server"])


def send(cluster, verb, manifests, *options, check=True):
    text = json.dumps({"apiVersion": "v1", "kind": "List", "items": manifests})
    return cluster.kubectl(verb, "-f", "-", *options, stdin=text, check=check)


def pods_of(cluster, name, count):
    def found():
        pods = cluster.pod_names(f"app={name}")
        return len(pods) == count and pods

    return cluster.eventually(found, what=f"{count} pods of {name}")


def run_now(cluster, name):
    cluster.kubectl("create", "job", f"{name}-now", f"--from=cronjob/{name}")


def kueue_job(name="train", pods=2):
    manifest = workload("Job", pods, name=name, cpu=1, own_labels={KUEUE: "vision"})
    manifest["spec"]["suspend"] = True
    return manifest


def test_a_queue_on_the_workload_itself_is_charged(cluster):
    cluster.add_nodes(1, cpu=8)
    cluster.create(queue("vision"))
    manifests = [
        workload(kind, name=f"{kind.lower()}-{index}", cpu=1, own_labels={key: "vision"})
        for kind in KINDS
        for index, key in enumerate((QUEUE, KUEUE))
    ]
    assert send(cluster, "apply", manifests).stderr == ""
    run_now(cluster, "cronjob-0")
    run_now(cluster, "cronjob-1")
    cluster.wait_used("vision", 8)


def test_the_api_server_sends_every_mark_that_is_handed_down(cluster):
    sent = [{"own_labels": {"queue": "root.a"}}]
    sent += [{"own_labels": {"queue": "a"}, "schedulerName": "yunikorn"}]
    for dialect in DIALECTS.values():
        sent += [{"own_labels": {key: "2"}} for key in dialect.labels]
        sent += [{"own_annotations": {key: "2"}} for key in dialect.annotations]
    for marks in sent:
        manifest = workload("CronJob", **marks)
        del template_of(manifest)["metadata"]
        made = cluster.create(manifest, dry_run=True)["spec"]["jobTemplate"]
        assert names.INHERITED_ANNOTATION in made["metadata"]["annotations"], marks


@pytest.mark.parametrize("kind", KINDS)
def test_one_annotation_on_the_workload_makes_a_gang(cluster, kind):
    cluster.add_nodes(1, cpu=2)
    assert send(cluster, "apply", [workload(kind, 3, cpu=1, own_annotations=GANG)]).stderr == ""
    if kind == "CronJob":
        run_now(cluster, "work")
    members = pods_of(cluster, "work", 3)
    cluster.wait_reason(members[0], "ExceedsCluster")
    assert cluster.gated() == set(members)
    cluster.add_nodes(1, cpu=2)
    cluster.wait_running(members)


@SIDES
def test_applying_the_same_manifests_again_changes_nothing(cluster, side):
    cluster.add_nodes(1, cpu=16)
    marks = {"own_labels": {QUEUE: "vision"}, "own_annotations": GANG}
    manifests = [workload(kind, 2, name=kind.lower(), **marks) for kind in KINDS]
    # A Helm template with nothing to list under a key renders it as null.
    for kind in ("Job", "Deployment"):
        manifests.append(workload(kind, name=f"null-{kind.lower()}", **marks))
        template_of(manifests[-1])["metadata"]["annotations"] = None
    manifests += [kueue_job(), pod("named", schedulerName="yunikorn", labels={"queue": "root.a"})]
    manifests += [pod("empty", labels={"applicationId": ""}), pod("null")]
    manifests[-1]["metadata"]["labels"] = None
    cluster.create(queue("vision"))
    send(cluster, "apply", manifests, *side)
    cluster.eventually(lambda: len(cluster.pod_names()) == 13)
    cluster.wait_running(cluster.pod_names())

    def stored():
        found = [cluster.get(one["kind"], one["metadata"]["name"]) for one in manifests]
        fields = ("generation", "labels", "annotations")
        kept = [[one["spec"], *map(one["metadata"].get, fields)] for one in found]
        return kept, cluster.pod_names()

    before = stored()
    diff = send(cluster, "diff", manifests, *side, check=False)
    assert (diff.returncode, diff.stdout) == (0, ""), diff.stderr
    send(cluster, "apply", manifests, *side)
    assert stored() == before


@SIDES
def test_a_kueue_job_can_still_be_suspended_by_hand(cluster, side):
    send(cluster, "apply", [kueue_job()], *side)
    assert "use kubectl patch" in send(cluster, "apply", [kueue_job()], *side).stderr
    cluster.kubectl("patch", "job", "train", "-p", '{"spec": {"suspend": true}}')
    assert cluster.get("Job", "train")["spec"]["suspend"]


def test_an_edit_of_the_queue_moves_a_deployment_and_no_started_job(cluster):
    cluster.add_nodes(1)
    for name in ("vision", "speech"):
        cluster.create(queue(name))
    kinds = ("Deployment", "Job")
    marks = {"cpu": 1, "own_labels": {QUEUE: "vision"}}
    send(cluster, "apply", [workload(kind, name=kind.lower(), **marks) for kind in kinds])
    cluster.wait_used("vision", 2)
    cluster.eventually(lambda: cluster.get("Job", "job")["status"].get("ready"))
    moved, fixed = (
        cluster.kubectl("label", "--overwrite", kind, kind.lower(), f"{QUEUE}=speech", check=False)
        for kind in kinds
    )
    assert "rolled out" in moved.stderr
    assert fixed.returncode and "create the Job again" in fixed.stderr
    again = workload("Job", name="job", cpu=1, own_labels={QUEUE: "speech"})
    assert "Job is not moved" in send(cluster, "apply", [again]).stderr
    assert names.MOVED_TO_ANNOTATION not in cluster.get("Job", "job")["metadata"]["annotations"]
    cluster.wait_used("speech", 1)
    cluster.wait_used("vision", 1)


def test_a_deployment_from_before_muster_is_not_rolled_out_for_its_marks(cluster):
    namespace = cluster.new_namespace(managed=False)
    scope = f"--namespace={namespace}"
    manifest = workload("Deployment", own_labels={QUEUE: "vision"})
    send(cluster, "apply", [manifest], scope, "--server-side")
    template = template_of(cluster.get("Deployment", "work", namespace))
    cluster.kubectl("label", "namespace", namespace, f"{names.MANAGED_LABEL}=true")
    manifest["metadata"]["labels"]["version"] = "2"
    cluster.eventually(
        lambda: (
            "rollout restart" in send(cluster, "apply", [manifest], scope, "--server-side").stderr
        )
    )
    assert template_of(cluster.get("Deployment", "work", namespace)) == template
    cluster.kubectl("rollout", "restart", "deployment/work", scope)
    cluster.eventually(lambda: cluster.pod_names(f"{QUEUE}=vision", namespace))


@pytest.mark.parametrize("kind", [*KINDS, "DaemonSet"])
def test_whatever_a_pod_would_be_told_is_told_on_apply(cluster, kind):
    prefixes = {"muster.dev/", *(key for one in DIALECTS.values() for key in one.prefixes)}
    unknown = [{f"{prefix}x": "a"} for prefix in sorted(prefixes)]
    faults = [{place: marks} for marks in unknown for place in ("labels", "own_annotations")]
    faults += [
        {"nodeName": "n1"},
        {"priorityClassName": "muster-placeholder-0"},
        {"schedulingGates": [{"name": "kueue.x-k8s.io/admission"}]},
        {"labels": {"stateAware": "no"}},
        {"annotations": {"muster.dev/duration": "2d"}},
    ]
    for fault in faults:
        cluster.create(workload(kind, **fault), dry_run=True)
        assert any("its pods" in text or "Muster" in text for text in cluster.warnings), fault
    broken = workload(kind, annotations={"muster.dev/duration": "2d"})
    for _ in ("create", "update"):
        told = send(cluster, "apply", [broken], "--server-side").stderr
        assert "Warning: its pods will be refused" in told and "is not a duration" in told


def test_a_plain_workload_needs_the_webhook_only_to_be_created(cluster):
    before = cluster.webhook_calls("muster.dev")
    for kind in KINDS:
        cluster.create(workload(kind, 0, name=kind.lower(), own_labels={"queue": "emails"}))
    assert cluster.webhook_calls("muster.dev") == before + len(KINDS)
    cluster.create(workload("Deployment", 0, name="marked", own_labels={QUEUE: "vision"}))
    with cluster.stopped(WEBHOOK):
        for kind in KINDS:
            cluster.kubectl("label", kind, kind.lower(), "version=2")
        cluster.kubectl("set", "image", "deployment/deployment", "*=busybox:2")
        cluster.eventually(lambda: len(cluster.list("ReplicaSet")) == 3)
        cluster.patch("Deployment", "marked", {"spec": {"replicas": 1}})
