"""Flavors and topology: in Muster's kinds, in a pod's marks, and in Kueue's words."""

import json

import pytest

from muster.api import names
from support.manifests import pod, pod_group, pod_template, queue, reservation
from support.workloads import KINDS, template_of, workload

FLAVORS, SPEC = names.FLAVORS_ANNOTATION, names.GROUP_SPEC_ANNOTATION
REQUIRED, PREFERRED, SLICE, SIZE, RANK = names.TOPOLOGY_ANNOTATIONS
RACK = "example.com/rack"
OWN = {REQUIRED: "block", PREFERRED: RACK, SLICE: RACK, SIZE: "2", RANK: "rank"}
K = "kueue.x-k8s.io/"
KUEUE = {
    f"{K}podset-required-topology": "block",
    f"{K}podset-preferred-topology": RACK,
    f"{K}podset-slice-required-topology": RACK,
    f"{K}podset-slice-size": "2",
    f"{K}pod-group-pod-index-label": "rank",
}
IN_RACK = {f"{K}podset-required-topology": RACK}
DEVICES = f"gpu.example.com{names.DEVICE_CLASS_SUFFIX}"
NO_KEY = "is not the key of a label"


def flavor(selector=None, **toleration):
    spec = {"nodeSelector": {"gpu": "H100"} if selector is None else selector}
    spec["tolerations"] = [toleration] if toleration else []
    return {"kind": "Flavor", "metadata": {"name": "f"}, "spec": spec}


def quota(overall=None, **fields):
    return queue("q", max=overall, flavors=[{"name": "a100"}, {"name": "h100", **fields}])


def role(**fields):
    return pod_group("g", roles=[{"name": "worker", **fields}])


def member(annotations):
    return pod("p", group="g", annotations=annotations)


def declaring(**spec):
    return member({SPEC: json.dumps({"minMember": 2, **spec})})


def owned(annotations, kind="Job", **template):
    made = pod("p", annotations=annotations, **template)
    version = "batch/v1" if kind == "Job" else "apps/v1"
    owner = {"apiVersion": version, "kind": kind, "name": "work", "uid": "1", "controller": True}
    made["metadata"]["ownerReferences"] = [owner]
    return made


def judge(webhook, manifest):
    return webhook.mutate(manifest) if manifest["kind"] == "Pod" else webhook.validate(manifest)


def marks_of(answer):
    assert answer.allowed
    return answer.object["metadata"]["labels"] | answer.object["metadata"]["annotations"]


@pytest.mark.parametrize(
    ("manifest", "field", "words"),
    [
        (flavor({}), "spec.nodeSelector", "at least one"),
        (flavor({"gpu model": "a"}), "spec.nodeSelector", NO_KEY),
        (flavor({"Example.com/gpu": "a"}), "spec.nodeSelector", NO_KEY),
        (flavor({"gpu": "NVIDIA H100"}), "nodeSelector[gpu]", "not a label value"),
        (flavor(key="a", operator="In"), "tolerations[0].operator", "Equal, Exists"),
        (flavor(key="a", effect="Never"), "tolerations[0].effect", "NoSchedule"),
        (flavor(key="a b"), "tolerations[0].key", NO_KEY),
        (flavor(value="a"), "tolerations[0].key", "is missing"),
        (flavor(key="a", value="a b"), "tolerations[0].value", "not a label value"),
        (flavor(key="a", operator="Gt", value="1"), "tolerations[0].operator", "Equal, Exists"),
        (flavor(operator="Exists", value="a"), "tolerations[0].value", "takes no value"),
        (flavor(key="a", tolerationSeconds=5), "tolerationSeconds", "NoExecute"),
        (quota(max={"cpu": "1x1"}), "spec.flavors[1].max[cpu]", "1x1"),
        (quota(guaranteed={"cpu": 2}, max={"cpu": 1}), "[1].guaranteed[cpu]", "[1].max[cpu]"),
        (quota({"cpu": 1}, guaranteed={"cpu": 2}), "[1].guaranteed[cpu]", "raise spec.max[cpu]"),
        (pod_group("g", 1, flavors=["a", "a"]), "spec.flavors", "list it once"),
        (pod_group("g", 1, topology={"required": "a b"}), "spec.topology.required", NO_KEY),
        (role(topology={"preferred": "a/b/c"}), "roles[0].topology.preferred", NO_KEY),
        (
            reservation("r", cpu=1, topology={"slices": {"size": 1, "required": "/rack"}}),
            "spec.topology.slices.required",
            NO_KEY,
        ),
        (declaring(flavors=["H100"]), f"[{SPEC}].flavors", "name of a Flavor"),
        (declaring(topology={"required": "a b"}), f"[{SPEC}].topology.required", NO_KEY),
        (declaring(topology={"require": RACK}), f"[{SPEC}].topology", "'require' is not a field"),
        (declaring(topology={"slices": {"size": 2}}), SPEC, "missing required field"),
        (declaring(topology={"slices": {"size": 0, "required": RACK}}), "slices.size", "from 1"),
        (member({FLAVORS: "h100 a100"}), FLAVORS, "name of a Flavor"),
        (member({FLAVORS: ",".join(f"f{i}" for i in range(33))}), FLAVORS, "at most 32"),
        *((member(OWN | {key: "a b"}), key, NO_KEY) for key in (REQUIRED, PREFERRED, SLICE, RANK)),
        (member(OWN | {SIZE: "0"}), SIZE, "from 1"),
        (member({SLICE: RACK}), SLICE, f"add the annotation {SIZE}"),
        (member({SIZE: "2"}), SIZE, f"add the annotation {SLICE}"),
        (owned({f"{K}podset-required-topology": "a b"}), f"{K}podset-required", NO_KEY),
        (owned(KUEUE | {f"{K}podset-slice-size": "x"}), f"{K}podset-slice-size", "from 1"),
        (owned({f"{K}podset-slice-size": "2"}), f"{K}podset-slice-size", "no node label"),
        (owned({f"{K}podset-slice-required-topology": RACK}), f"{K}podset-slice-req", "no size"),
        (owned({f"{K}podset-unconstrained-topology": "yes"}), f"{K}podset-unc", '"true"'),
    ],
)
def test_a_fault_is_refused_with_its_field(webhook, manifest, field, words):
    answer = judge(webhook, manifest)
    assert not answer.allowed
    assert field in answer.message.partition(": ")[0] and words in answer.message


@pytest.mark.parametrize(
    "manifest",
    [
        flavor({"nvidia.com/gpu.product": "H100", "spot": ""}, operator="Exists"),
        flavor(key="a", value="b", effect="NoExecute", tolerationSeconds=5),
        quota({DEVICES: 8}, guaranteed={DEVICES: 4}, max={DEVICES: 16}),
        role(resources={DEVICES: 1}, flavors=["h100"], topology={"required": RACK}),
        reservation("r", template=pod_template(resourceClaims=[{"name": "gpu"}])),
        pod("p", resourceClaims=[{"name": "gpu"}], annotations={FLAVORS: "h100, a100"}),
        pod("p", annotations=dict.fromkeys((FLAVORS, *OWN), "")),
        member(OWN),
        declaring(flavors=["h100"], topology={"slices": {"size": 2, "required": RACK}}),
    ],
)
def test_what_is_sound_passes_in_silence(webhook, manifest):
    answer = judge(webhook, manifest)
    assert answer.allowed and answer.warnings == []


@pytest.mark.parametrize(
    ("manifest", "words"),
    [
        (quota(max={"gpu": 1}), "spec.flavors[1].max: no pod can request 'gpu'"),
        (queue("q", flavors=[{"name": "b200"}]), "spec.flavors: the Flavor 'b200' does not exist"),
        (pod_group("g", 1, flavors=["h100", "b200"]), "spec.flavors: the Flavor 'b200'"),
        (role(flavors=["b200"]), "spec.roles[0].flavors: the Flavor 'b200'"),
        (reservation("r", cpu=1, flavors=["b200"]), "spec.flavors: the Flavor 'b200'"),
        (pod("p", annotations=OWN), "the pod is in no gang"),
        (owned(IN_RACK, "ReplicaSet"), "the pod is in no gang"),
        (pod("p", labels={FLAVORS: "h100"}), f"did you mean the annotation {FLAVORS}?"),
        (pod("p", schedulingGates=[{"name": f"{K}topology"}]), f"only Kueue lifts {K}topology"),
    ],
)
def test_a_likely_slip_gets_one_warning(webhook, manifest, words):
    answer = judge(webhook, manifest)
    [warning] = answer.warnings
    assert answer.allowed and words in warning


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    "marks", [{FLAVORS: "h100,b200"}, {SPEC: '{"minMember": 1, "flavors": ["b200"]}'}]
)
def test_a_workload_is_warned_of_an_unknown_flavor(webhook, kind, marks):
    answer = webhook.review("/validate/workloads", workload(kind, group="g", annotations=marks))
    [warning] = answer.warnings
    assert answer.allowed and "the Flavor 'b200' does not exist" in warning


def test_a_pod_costs_no_read_of_a_flavor(webhook):
    webhook.flavor_reads.clear()
    answer = webhook.mutate(pod("p", annotations={FLAVORS: "b200"}))
    assert webhook.validate(answer.object).allowed
    assert answer.warnings == [] and webhook.flavor_reads == []


def test_a_flavor_that_cannot_be_read_stops_nothing(webhook):
    answer = webhook.validate(queue("q", flavors=[{"name": "unreadable"}]))
    assert answer.allowed and answer.warnings == []


@pytest.mark.parametrize("marks", [OWN | {names.GANG_ANNOTATION: "true"}, KUEUE])
def test_marks_on_a_job_itself_reach_its_pods(webhook, marks):
    sent = workload("Job", 4, own_annotations=marks | {FLAVORS: "h100"})
    stored = webhook.mutate_job(sent).object
    assert webhook.review("/validate/workloads", stored).warnings == []
    answer = webhook.mutate(owned(template_of(stored)["metadata"]["annotations"]))
    assert marks_of(answer).items() >= (OWN | {FLAVORS: "h100"}).items()
    assert answer.warnings == [] and webhook.mutate(answer.object).patch == []


@pytest.mark.parametrize(
    ("marks", "is_gang"),
    [
        (IN_RACK, True),
        ({f"{K}podset-preferred-topology": RACK}, True),
        ({f"{K}podset-slice-required-topology": RACK, f"{K}podset-slice-size": "2"}, True),
        ({f"{K}podset-unconstrained-topology": "true"}, True),
        ({f"{K}podset-unconstrained-topology": "false"}, False),
        ({f"{K}pod-group-pod-index-label": "rank"}, False),
        (IN_RACK | {names.GANG_ANNOTATION: "false"}, False),
    ],
)
def test_kueues_topology_makes_a_job_the_gang_that_our_mark_would(webhook, marks, is_gang):
    ours = marks_of(webhook.mutate(owned({names.GANG_ANNOTATION: "true"})))
    theirs = marks_of(webhook.mutate(owned(marks)))
    assert (theirs.items() >= ours.items()) == is_gang
    assert (names.POD_GROUP_LABEL in theirs) == is_gang


def test_our_own_marks_and_an_existing_gang_win_over_kueues(webhook):
    marks = marks_of(webhook.mutate(owned(KUEUE | {REQUIRED: "zone"}, group="g")))
    assert (marks[REQUIRED], marks[PREFERRED], marks[names.POD_GROUP_LABEL]) == ("zone", RACK, "g")
    assert names.GANG_ANNOTATION not in marks


def test_a_kueue_pod_group_keeps_its_name_and_its_rank_label(webhook):
    index = f"{K}pod-group-pod-index"
    annotations = IN_RACK | {f"{K}pod-group-total-count": "2", f"{index}-label": index}
    labels = {f"{K}pod-group-name": "g", index: "1"}
    answer = webhook.mutate(owned(annotations, labels=labels))
    marks = marks_of(answer)
    assert (marks[names.POD_GROUP_LABEL], marks[RANK], answer.warnings) == ("g", index, [])


def test_a_kueue_job_too_large_for_a_gang_is_warned(webhook):
    job = workload("Job", names.MAX_MEMBERS + 1, annotations=IN_RACK)
    [warning] = webhook.review("/validate/workloads", job).warnings
    assert "spec.parallelism: a gang has at most" in warning
