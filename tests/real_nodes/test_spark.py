"""Spark in cluster mode, with the settings of docs/tasks/spark.md."""

import json
import shlex

from muster_real_nodes.images import SPARK
from support.containers import PROGRAMS, logs, running, setbacks
from support.manifests import pod, queue
from support.placeholders import placeholders, wait_held

PATIENCE = 300
RESULT = "the sum of squares is 333833500"
# A driver and two executors. Python's overhead is added to each 512Mi.
EXECUTOR = {"cpu": "500m", "memory": "896Mi"}
ROOM_FOR_ONE = {"cpu": "1500m"}


def prepare(cluster):
    cluster.create(queue("etl", max=ROOM_FOR_ONE))
    cluster.kubectl("create", "configmap", "program", f"--from-file={PROGRAMS / 'sum_squares.py'}")
    account = f"--serviceaccount={cluster.namespace}:default"
    cluster.kubectl("create", "rolebinding", "spark", "--clusterrole=edit", account)


def submit(cluster, *names):
    """From a pod, which asks for nothing, since only the image has Spark."""
    mount = {"name": "main", "volumeMounts": [{"name": "program", "mountPath": "/program"}]}
    volume = {"name": "program", "configMap": {"name": "program"}}
    driver = json.dumps({"spec": {"containers": [mount], "volumes": [volume]}})
    for name in names:
        script = (
            f"echo {shlex.quote(driver)} >driver.json; {shlex.join(spark_submit(cluster, name))}"
        )
        cluster.create(running(script, SPARK)(pod(f"submit-{name}")))


def spark_submit(cluster, name):
    roles = [{"name": "driver"}, {"name": "executor", "minMember": 2, "resources": EXECUTOR}]
    settings = {
        "spark.kubernetes.namespace": cluster.namespace,
        "spark.kubernetes.container.image": SPARK,
        "spark.kubernetes.container.image.pullPolicy": "Never",
        "spark.kubernetes.driver.pod.name": name,
        "spark.kubernetes.driver.podTemplateFile": "driver.json",
        "spark.kubernetes.driver.annotation.muster.dev/group-spec": json.dumps({"roles": roles}),
        "spark.kubernetes.submission.waitAppCompletion": "false",
        "spark.kubernetes.executor.deleteOnTermination": "false",
        "spark.executor.instances": "2",
        "spark.scheduler.minRegisteredResourcesRatio": "1",
        "spark.scheduler.maxRegisteredResourcesWaitingTime": f"{PATIENCE}s",
        "spark.ui.enabled": "false",
    }
    for role in ("driver", "executor"):
        settings |= {
            f"spark.{role}.memory": "512m",
            f"spark.{role}.extraJavaOptions": "-XX:TieredStopAtLevel=1",
            f"spark.kubernetes.{role}.request.cores": EXECUTOR["cpu"],
            f"spark.kubernetes.{role}.label.muster.dev/queue": "etl",
            f"spark.kubernetes.{role}.label.muster.dev/pod-group": name,
            f"spark.kubernetes.{role}.label.muster.dev/role": role,
        }
    command = [
        "spark-submit",
        "--master=k8s://https://kubernetes.default.svc",
        "--deploy-mode=cluster",
    ]
    command += [f"--conf={key}={value}" for key, value in settings.items()]
    return [*command, "local:///program/sum_squares.py"]


def assert_result(cluster, name, timeout=PATIENCE):
    cluster.eventually(lambda: cluster.phase(name) in ("Succeeded", "Failed"), timeout)
    assert RESULT in logs(cluster, name)


def test_executors_take_over_the_room_that_was_held_when_the_driver_started(cluster):
    prepare(cluster)
    submit(cluster, "squares")
    cluster.wait_running("squares", timeout=PATIENCE)
    assert not cluster.pod_names("spark-role=executor")
    held = sorted(place["spec"]["nodeName"] for place in wait_held(cluster, 2))
    cluster.wait_used("etl", ROOM_FOR_ONE["cpu"])

    assert_result(cluster, "squares")
    executors = cluster.list("Pod", labels="spark-role=executor")
    assert sorted(executor["spec"]["nodeName"] for executor in executors) == held
    users = {each["metadata"]["annotations"]["muster.dev/user"] for each in executors}
    assert users == {cluster.get("Pod", "squares")["metadata"]["annotations"]["muster.dev/user"]}
    cluster.wait_used("etl", 0)
    assert not placeholders(cluster)
    assert not setbacks(cluster)


def test_three_at_once_in_a_queue_that_fits_one_all_finish(cluster):
    names = ("one", "two", "three")
    prepare(cluster)
    # Else one may have ended before the last is submitted.
    cluster.patch("Queue", "etl", {"spec": {"paused": True}})
    submit(cluster, *names)
    cluster.eventually(lambda: len(cluster.pod_names("spark-role=driver")) == 3, PATIENCE)
    cluster.patch("Queue", "etl", {"spec": {"paused": False}})
    cluster.eventually(lambda: len(cluster.gated("spark-role=driver")) == 2)
    for name in names:
        assert_result(cluster, name, len(names) * PATIENCE)
    cluster.wait_used("etl", 0)
