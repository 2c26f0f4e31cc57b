"""A pod that names a group of Kubernetes' own joins that gang."""

import msgspec
import pytest

from muster.api import names
from muster.api.labels import group_name
from muster_webhook.dialects.translation import DIALECTS, translate
from muster_webhook.pod import Draft, Pod
from support.manifests import pod

GROUP, NATIVE = names.POD_GROUP_LABEL, names.NATIVE_GROUP_ANNOTATION
TRAIN = {"schedulingGroup": {"podGroupName": "train"}}


def replica(workload, group, key=None):
    keyed = {"podGroupReplicaKey": key} if key else {}
    return {"workloadRef": {"name": workload, "podGroup": group, **keyed}}


@pytest.mark.parametrize(
    ("spec", "text"),
    [(TRAIN, "train"), (replica("w", "g"), "w/g/"), (replica("w", "g", "0"), "w/g/0")],
)
def test_it_joins_the_gang_and_keeps_its_field(webhook, spec, text):
    answer = webhook.mutate(pod("p", **spec))
    metadata = answer.object["metadata"]
    assert (metadata["labels"][GROUP], metadata["annotations"][NATIVE]) == (group_name(text), text)
    assert answer.allowed and not answer.warnings and spec.items() <= answer.object["spec"].items()
    again = webhook.mutate(answer.object)
    assert again.patch == again.warnings == []


def test_no_two_replicas_share_a_gang(webhook):
    specs = [replica("a-b", "c"), replica("a", "b-c"), replica("a", "b", "c")]
    pods = [webhook.mutate(pod("p", **spec)).object for spec in specs]
    assert len({one["metadata"]["labels"][GROUP] for one in pods}) == len(specs)


def test_any_other_gang_wins_with_a_warning(webhook):
    answer = webhook.mutate(pod("p", labels={"scheduling.x-k8s.io/pod-group": "other"}, **TRAIN))
    assert answer.object["metadata"]["labels"][GROUP] == "other"
    assert answer.warnings == ["this pod joins the gang 'other', and so not 'train'"]


def test_it_can_be_turned_off():
    draft = Draft.of(msgspec.convert(pod("p", **TRAIN), Pod))
    translate(draft, DIALECTS.keys() - {"native"}, "uid")
    assert GROUP not in draft.labels and NATIVE not in draft.annotations
