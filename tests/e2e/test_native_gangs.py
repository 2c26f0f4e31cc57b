"""The mirrors of native gangs, on an API server that is too old to have them.

CRDs of another group stand in for the two kinds, so the mirrors run in this process. Pods have the
marks that the webhook would write, since the API server drops the fields that it does not know.
"""

import asyncio
import contextlib
import dataclasses

from muster.api import names
from muster.api.labels import group_name
from muster.controller.dialects import native
from muster.controller.dialects.built_in import BuiltInSource
from muster.controller.dialects.mirrors import Mirrors
from muster.kube.client import Client
from muster.kube.credentials import Credentials
from muster.kube.writes import WriteQueue
from support.cluster import OPERATOR, SYSTEM_NAMESPACE
from support.foreign import ForeignKind
from support.manifests import RACK, pod

GROUP = "native.example.com"
POD_GROUP, WORKLOAD = ForeignKind(GROUP, "v1beta1"), ForeignKind(GROUP, "v1alpha1", "Workload")
PAIR = {"gang": {"minCount": 2}}


def beside_mirrors(cluster, scenario):
    kinds = [dataclasses.replace(kind, group=GROUP) for kind in native.KINDS]

    async def run():
        async with Client(Credentials(str(cluster.sandbox.kubeconfig))) as client:
            writes = WriteQueue(lambda: True, 4)
            mirrors = Mirrors(client, writes, ["native"], lambda _: True, kinds)
            running = asyncio.gather(writes.run(), mirrors.run())
            try:
                await asyncio.to_thread(scenario)
            finally:
                running.cancel()
                with contextlib.suppress(asyncio.CancelledError):
                    await running

    asyncio.run(run())


def member(name, text):
    marks = {names.NATIVE_GROUP_ANNOTATION: text}
    return pod(name, cpu=1, group=group_name(text), annotations=marks)


def test_a_pod_group_is_mirrored_once_it_is_served(cluster, monkeypatch):
    monkeypatch.setattr(BuiltInSource, "interval", 0.2)
    for rack in "abb":
        cluster.add_nodes(cpu=1, labels={RACK: rack})

    def scenario():
        cluster.create(member("a", "train"))
        cluster.wait_reason("a", "WaitingForMembers", saying="train in scheduling.k8s.io")
        with POD_GROUP.installed(cluster):
            rack = {"topology": [{"key": RACK}]}
            POD_GROUP.create(cluster, "train", schedulingPolicy=PAIR, schedulingConstraints=rack)
            cluster.wait_reason("a", "WaitingForMembers", saying="1 of 2 pods")
            [owner] = cluster.get("PodGroup", "train")["metadata"]["ownerReferences"]
            assert owner["apiVersion"] == f"{GROUP}/v1beta1"
            cluster.create(member("b", "train"))
            cluster.wait_running(["a", "b"])
            nodes = (cluster.get("Node", cluster.node_of(name)) for name in "ab")
            assert [node["metadata"]["labels"][RACK] for node in nodes] == ["b", "b"]
            POD_GROUP.delete(cluster, "train")
            cluster.wait_gone("PodGroup", "train")

    beside_mirrors(cluster, scenario)


def test_each_replica_of_a_workloads_group_is_a_gang(cluster):
    cluster.add_nodes()

    def scenario():
        for name, text in (("a0", "w/g/a"), ("a1", "w/g/a"), ("b0", "w/g/b"), ("d", "w/driver/")):
            cluster.create(member(name, text))
        groups = [{"name": "g", "policy": PAIR}, {"name": "driver", "policy": {"basic": {}}}]
        WORKLOAD.create(cluster, "w", podGroups=groups)
        cluster.wait_running(["a0", "a1", "d"])
        cluster.wait_reason("b0", "WaitingForMembers", saying="1 of 2 pods")
        cluster.delete("Pod", "b0")
        cluster.wait_gone("PodGroup", group_name("w/g/b"))
        WORKLOAD.delete(cluster, "w")
        cluster.wait_gone("PodGroup", group_name("w/g/a"))

    with WORKLOAD.installed(cluster):
        beside_mirrors(cluster, scenario)


def test_the_operator_may_watch_both_kinds(cluster):
    user = f"system:serviceaccount:{SYSTEM_NAMESPACE}:{OPERATOR}"
    for kind in native.KINDS:
        for verb in ("list", "watch"):
            asked = {"group": kind.group, "resource": kind.plural, "verb": verb}
            review = {"spec": {"user": user, "resourceAttributes": asked}}
            path = "/apis/authorization.k8s.io/v1/subjectaccessreviews"
            assert cluster.request("POST", path, review)["status"]["allowed"]
