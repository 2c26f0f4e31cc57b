"""A pod goes only where it can mount its claims."""

import pytest

from support.storage import ZONE_CASES, mounting

ZONE_A = {"matchExpressions": [{"key": "zone", "operator": "In", "values": ["a"]}]}


def test_a_pod_waits_for_its_claim_and_then_for_a_node_that_reaches_the_volume(model):
    model.nodes(labels={"zone": "b"})
    model.pod("p", volumes=[{"name": "v", "persistentVolumeClaim": {"claimName": "data"}}])
    assert model.why("p") == ("WaitingForVolume", "volume claim data does not exist")
    claim = {"kind": "PersistentVolumeClaim", "metadata": {"name": "data"}, "spec": {}}
    model.add(claim)
    assert model.why("p") == ("WaitingForVolume", "volume claim data is not bound yet")
    claim["metadata"]["annotations"] = {"pv.kubernetes.io/bind-completed": "yes"}
    spec = {"nodeAffinity": {"required": {"nodeSelectorTerms": [ZONE_A]}}}
    volume = {"kind": "PersistentVolume", "metadata": {"name": "pv"}, "spec": spec}
    model.add(claim | {"spec": {"volumeName": "pv"}}, volume)
    assert "1 unable to reach its volumes" in model.why("p").message
    model.nodes(labels={"zone": "a"})
    assert model.gated() == []


def test_a_claim_that_waits_for_its_consumer_does_not_hold_the_pod(model):
    model.nodes()
    model.add(
        {
            "kind": "StorageClass",
            "metadata": {"name": "s"},
            "volumeBindingMode": "WaitForFirstConsumer",
        },
        {
            "kind": "PersistentVolumeClaim",
            "metadata": {"name": "data"},
            "spec": {"storageClassName": "s"},
        },
    )
    model.pod("p", volumes=[{"name": "v", "persistentVolumeClaim": {"claimName": "data"}}])
    assert model.running() == ["p"]


@pytest.mark.parametrize(("of_volume", "of_node", "fits"), ZONE_CASES)
def test_a_volumes_zone_labels_count_as_for_the_scheduler(model, of_volume, of_node, fits):
    model.scheduling = False
    model.nodes(labels=of_node)
    metadata = {"name": "data", "annotations": {"pv.kubernetes.io/bind-completed": "yes"}}
    model.add(
        {"kind": "PersistentVolume", "metadata": {"name": "pv", "labels": of_volume}, "spec": {}},
        {"kind": "PersistentVolumeClaim", "metadata": metadata, "spec": {"volumeName": "pv"}},
    )
    model.pod("p", volumes=mounting("data"))
    assert model.gated() == ([] if fits else ["p"])
