"""Other systems' marks become Muster's own, or are refused or warned about by name."""

import json

import msgspec
import pytest
from hypothesis import given, seed, settings
from hypothesis import strategies as st

from muster.api import names
from muster.api.labels import group_name
from muster_webhook.dialects.source import Source
from muster_webhook.dialects.translation import DIALECTS, FOREIGN_KEYS, absent_schedulers, translate
from muster_webhook.pod import Draft, Pod
from support.manifests import pod

Y = "yunikorn.apache.org/"
KOORD = "gang.scheduling.koordinator.sh/"
KUEUE = "kueue.x-k8s.io/"
OLD = "pod-group.scheduling.sigs.k8s.io"
GROUPS, MEMBER = f"{Y}task-groups", f"{Y}task-group-name"
PARAMETERS = f"{Y}schedulingPolicyParameters"
APP, GROUP, ROLE = names.APPLICATION_LABEL, names.POD_GROUP_LABEL, names.ROLE_LABEL
QUEUES, SIZE = names.PREFERRED_QUEUE_ANNOTATION, names.MIN_MEMBER_ANNOTATION
SPEC, PREEMPTIBLE = names.GROUP_SPEC_ANNOTATION, names.PREEMPTIBLE_ANNOTATION
WORKERS = {"name": "workers", "minMember": 2, "minResource": {"cpu": "1"}}


def groups(**changes):
    return json.dumps([WORKERS | changes])


def admitted(webhook, labels=None, annotations=None, warning=None):
    """All of the pod's marks after admission, which a second call must leave alone."""
    answer = webhook.mutate(pod("p", labels=labels, annotations=annotations))
    assert answer.allowed, answer.message
    assert [warning in text for text in answer.warnings] == ([True] if warning else [])
    again = webhook.mutate(answer.object)
    assert again.allowed and again.patch == [] and set(again.warnings) <= set(answer.warnings)
    return answer.object["metadata"]["labels"] | answer.object["metadata"]["annotations"]


def gang(webhook, text, warning=None, **parameters):
    annotations = {GROUPS: text, MEMBER: "workers"} | parameters
    return json.loads(admitted(webhook, {APP: "etl"}, annotations, warning)[SPEC])


@pytest.mark.parametrize(
    ("labels", "annotations", "expected"),
    [
        ({f"{Y}app-id": "a"}, {f"{Y}app-id": "b"}, {APP: "a", "stateAware": None}),
        ({f"{Y}app-id": "", "spark-app-selector": "c"}, {f"{Y}app-id": "b"}, {APP: "b"}),
        ({f"{Y}queue": "a", "queue": "c"}, {f"{Y}queue": "b"}, {QUEUES: "a"}),
        ({"queue": "c"}, {f"{Y}queue": "root.A.team_b"}, {QUEUES: "root.a.team_b,a.team-b,team-b"}),
        ({"queue": "root.c"}, {}, {QUEUES: "root.c,c"}),
        ({"queue": "emails", f"{KUEUE}queue-name": "a"}, {}, {QUEUES: "a,emails"}),
        ({"queue": "c", names.QUEUE_LABEL: "ours"}, {}, {QUEUES: None}),
        ({APP: "a", "disableStateAware": "True"}, {}, {"stateAware": "false"}),
        ({"disableStateAware": "false"}, {}, {"stateAware": "true"}),
        ({"disableStateAware": "1", "stateAware": "true"}, {}, {"stateAware": "true"}),
        ({}, {f"{Y}Allow-Preemption": "False"}, {PREEMPTIBLE: "false"}),
        ({}, {f"{Y}allow-preemption": "false", PREEMPTIBLE: "true"}, {PREEMPTIBLE: "true"}),
        ({"spark-app-selector": "s"}, {MEMBER: "exec"}, {GROUP: "s", ROLE: "exec", SPEC: None}),
        ({APP: "Etl_1"}, {GROUPS: groups()}, {GROUP: group_name("Etl_1"), ROLE: "workers"}),
        ({"scheduling.x-k8s.io/pod-group": "g"}, {}, {GROUP: "g", SIZE: None}),
        ({OLD: "g"}, {}, {GROUP: "g"}),
        ({f"{OLD}/name": "g", f"{OLD}/min-available": "3"}, {}, {GROUP: "g", SIZE: "3"}),
        (
            {},
            {f"{KOORD}name": "g", f"{KOORD}min-available": "2", f"{KOORD}waiting-time": "90s"},
            {GROUP: "g", SIZE: "2", SPEC: None},
        ),
        (
            {},
            {f"{KOORD}name": "g", f"{KOORD}min-available": "2", f"{KOORD}waiting-time": "3600s"},
            {GROUP: "g", SPEC: '{"minMember":2,"timeout":"1h"}'},
        ),
        (
            {"volcano.sh/task-spec": "b", "volcano.sh/job-name": "j"},
            {"scheduling.k8s.io/group-name": "g" * 70, "volcano.sh/task-spec": "a"},
            {GROUP: group_name("g" * 70), ROLE: "a"},
        ),
        ({}, {"scheduling.volcano.sh/queue-name": "default"}, {QUEUES: "default"}),
        ({"volcano.sh/preemptable": "false"}, {}, {PREEMPTIBLE: "false"}),
        (
            {f"{KUEUE}pod-group-name": "a"},
            {f"{KUEUE}pod-group-name": "b", f"{KUEUE}pod-group-total-count": "4"},
            {GROUP: "b", SIZE: "4"},
        ),
        ({APP: "a", GROUP: "a"}, {GROUPS: groups(), SIZE: "5"}, {SIZE: "5", SPEC: None}),
    ],
)
def test_translation(webhook, labels, annotations, expected):
    found = admitted(webhook, labels, annotations)
    assert {key: found.get(key) for key in expected} == expected


def test_an_id_from_an_annotation_becomes_a_legal_label(webhook):
    found = admitted(webhook, annotations={f"{Y}app-id": "nightly run: " + "x" * 80})
    assert found[APP].startswith("nightly-run-") and len(found[APP]) <= 63


@pytest.mark.parametrize(
    ("labels", "annotations", "warning", "expected"),
    [
        ({APP: "ours", f"{Y}app-id": "theirs"}, {}, "wins over", {APP: "ours"}),
        ({GROUP: "ours", APP: "a"}, {GROUPS: groups()}, "joins the gang 'ours'", {SPEC: None}),
        ({APP: "a"}, {GROUPS: groups(minMember=0)}, "by itself", {GROUP: None}),
        ({}, {GROUPS: groups()}, "no application id", {GROUP: "yunikorn-autogen"}),
        (
            {APP: "a"},
            {GROUPS: json.dumps([WORKERS, WORKERS | {"name": "head"}])},
            "fills no group's place",
            {ROLE: "muster-ungrouped"},
        ),
        ({}, {PARAMETERS: "gangSchedulingStyle=Hard"}, "no effect", {GROUP: None}),
        ({MEMBER: "workers"}, {}, "read among the annotations", {ROLE: None}),
        ({}, {f"{Y}task-group": "[]"}, "does not honour", {GROUP: None}),
        ({}, {f"{Y}user.info": "{}"}, "records the user", {}),
        ({OLD: "g"}, {f"{KOORD}mode": "NonStrict"}, "starts whole", {GROUP: "g"}),
        ({OLD: "g"}, {f"{KOORD}groups": '["a/b"]'}, "starts by itself", {GROUP: "g"}),
        ({}, {"scheduling.volcano.sh/group-name": "g"}, "joins no gang", {GROUP: None}),
        ({f"{KUEUE}priority-class": "high"}, {}, "priorityClassName", {}),
        ({}, {f"{KUEUE}pod-group-fast-admission": "true"}, "all of its pods", {}),
    ],
)
def test_warnings(webhook, labels, annotations, warning, expected):
    found = admitted(webhook, labels, annotations, warning)
    assert {key: found.get(key) for key in expected} == expected


@pytest.mark.parametrize(
    ("annotations", "cause"),
    [
        ({GROUPS: groups()[:-1] + ",]"}, "is not JSON"),
        ({GROUPS: "[" * 100_000}, "nested too deeply"),
        ({GROUPS: json.dumps(WORKERS)}, "not a list"),
        ({GROUPS: json.dumps([WORKERS] * 2)}, "2 entries are named 'workers'"),
        ({GROUPS: json.dumps([WORKERS] * 33)}, "at most 32"),
        ({GROUPS: groups(name=None)}, "name is missing"),
        ({GROUPS: groups(minResource=None)}, "minResource is missing"),
        ({GROUPS: groups(minMember=-1)}, "[0].minMember: '-1'"),
        ({GROUPS: groups(minMember=1.5)}, "[0].minMember: '1.5'"),
        ({GROUPS: groups(MinMember=3)}, "set twice"),
        ({GROUPS: groups(minResource={"memory": "1GB"})}, "'1GB' is not a quantity"),
        ({GROUPS: groups(minResource={"cpu": 1, "vcore": 1})}, "both set cpu"),
        ({GROUPS: groups(minResource={"pods": 1})}, "remove pods"),
        ({GROUPS: groups(minResource={"gpu": 1})}, "no pod can request 'gpu'"),
        ({GROUPS: groups(nodeSelector={"disk": "ssd "})}, "'ssd ' is not a label value"),
        ({GROUPS: groups(tolerations={})}, "[0].tolerations: Expected `array`"),
        ({GROUPS: groups(tolerations=[{"operator": "Is"}])}, "tolerations[0].operator"),
        ({GROUPS: groups(), MEMBER: "worker"}, "which has workers"),
        ({PARAMETERS: "placeholderTimeoutInSeconds=1m"}, "'1m' is not a number of seconds"),
        ({PARAMETERS: "gangSchedulingStyle=Strict"}, "write Soft or Hard"),
        ({PARAMETERS: "timeout=5"}, "'timeout=5' is not understood"),
        ({f"{Y}allow-preemption": "never"}, '"true" or "false"'),
        ({f"{KOORD}min-available": "2"}, "has no name"),
        ({f"{KOORD}name": "g", f"{KOORD}min-available": "two"}, "'two'"),
        ({f"{KUEUE}pod-group-name": "g"}, "has no size"),
        ({f"{KUEUE}pod-group-total-count": "2"}, "has no name"),
        ({"scheduling.volcano.sh/group-min-member": "2"}, "no controller"),
        ({SPEC: "{"}, "as JSON"),
        ({SPEC: "{}"}, "needs no pod"),
        ({SPEC: '{"minMember": 2, "timeOut": "1m"}'}, "'timeOut' is not a field"),
        ({SPEC: '{"minMember": 2, "roles": [{"name": "a"}]}'}, "keep one"),
        ({SPEC: '{"minMember": 2, "minResources": {"cpu": "x"}}'}, "minResources[cpu]"),
        ({SPEC: '{"roles": [{"name": "a", "resources": {"cpu": 0.5}}]}'}, "in quotes"),
        ({SPEC: '{"roles": [{"name": "a b"}]}'}, "not a label value"),
        ({SPEC: '{"minMember": 2}'}, "has no name"),
    ],
)
def test_a_broken_mark_is_refused_with_its_key_and_cause(webhook, annotations, cause):
    answer = webhook.mutate(pod("p", labels={APP: "etl"}, annotations=annotations))
    assert not answer.allowed and cause in answer.message
    assert any(f"metadata.annotations[{key}]" in answer.message for key in annotations)


@pytest.mark.parametrize(
    "text",
    [
        groups(),
        groups(minMember="2", minResource={"vcore": 1}, nodeSelector=None, tolerations=[]),
        ' [{\n "Name": "workers",\r\n\t"MINMEMBER": 2.0, "minresource": {"CPU": " 1 "} }]\n',
    ],
)
def test_task_groups_as_people_type_them(webhook, text):
    role = {"name": "workers", "minMember": 2, "resources": {"cpu": "1"}}
    assert gang(webhook, text) == {"roles": [role], "onTimeout": "Release"}


def test_placement_is_kept_and_only_field_names_change_case(webhook):
    text = groups(NodeSelector={"Disk": "SSD"}, Tolerations=[{"Key": "A", "Operator": "Exists"}])
    [role] = gang(webhook, text)["roles"]
    assert role["nodeSelector"] == {"Disk": "SSD"}
    assert role["tolerations"] == [{"key": "A", "operator": "Exists"}]


def test_an_unknown_field_of_a_group_is_named(webhook):
    assert gang(webhook, groups(nodeSelecter={"a": "b"}), warning="'nodeselecter'")["roles"]


def test_a_group_may_have_a_minimum_of_zero(webhook):
    text = json.dumps([WORKERS | {"name": "head"}, WORKERS | {"minMember": 0}])
    assert [role["minMember"] for role in gang(webhook, text)["roles"]] == [2, 0]


@pytest.mark.parametrize(
    ("text", "timeout", "action"),
    [
        ("placeholderTimeoutInSeconds=90 gangSchedulingStyle=Hard", "1m30s", "Fail"),
        ("gangschedulingstyle = hard,\nplaceholderTimeoutInSeconds=5\n", "5s", "Fail"),
        ("placeholderTimeoutInSeconds=0 gangSchedulingStyle=Soft", None, "Release"),
    ],
)
def test_policy_parameters(webhook, text, timeout, action):
    spec = gang(webhook, groups(), **{PARAMETERS: text})
    assert (spec.get("timeout"), spec["onTimeout"]) == (timeout, action)


@pytest.mark.parametrize(("given", "left"), [("volcano", "default-scheduler"), ("mine", "mine")])
def test_only_listed_schedulers_are_rewritten(webhook, given, left):
    assert webhook.mutate(pod("p", schedulerName=given)).object["spec"]["schedulerName"] == left


def test_a_dialect_that_is_off_keeps_its_scheduler_and_is_not_read():
    on = set(DIALECTS) - {"yunikorn"}
    assert absent_schedulers(["yunikorn", "volcano", "mine"], on) == {"volcano", "mine"}
    manifest = pod("p", labels={APP: "a", "queue": "q"}, annotations={GROUPS: "broken"})
    draft = Draft.of(msgspec.convert(manifest, Pod))
    verdict = translate(draft, on, "uid")
    assert not verdict.refusals and not verdict.warnings and draft.patch(draft.pod) == []


@pytest.mark.parametrize(
    ("run", "differs"),
    [
        ({"ray.io/cluster": "a"}, "ray.io/cluster"),
        (
            {"ray.io/originated-from-cr-name": "a", "ray.io/originated-from-crd": "RayJob"},
            "ray.io/originated-from-cr-name",
        ),
        ({"jobset.sigs.k8s.io/jobset-name": "a"}, "jobset.sigs.k8s.io/jobset-uid"),
        ({"training.kubeflow.org/job-name": "a"}, "training.kubeflow.org/operator-name"),
        ({"app": "a", "type": "flink-native-kubernetes"}, "type"),
        ({"workflows.argoproj.io/workflow": "a"}, "workflows.argoproj.io/workflow"),
        ({"dag_id": "a", "run_id": "1"}, "run_id"),
    ],
)
def test_one_run_of_a_framework_is_one_application(webhook, run, differs):
    first, second, other = (admitted(webhook, one)[APP] for one in (run, run, run | {differs: "b"}))
    assert first == second != other and first.startswith("a-")


def test_an_app_label_alone_ties_no_pods_together(webhook):
    assert admitted(webhook, {"app": "a"})[APP] != admitted(webhook, {"app": "a"})[APP]


KEYS = st.sampled_from([*WORKERS, "affinity", "nodeAffinity", "tolerations", "labels", "cpu"])
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(KEYS, inner, max_size=2),
    max_leaves=5,
)


@seed(1)
@settings(max_examples=200, deadline=None)
@given(st.dictionaries(KEYS, VALUES, max_size=2))
def test_any_task_group_is_translated_or_refused_in_its_own_terms(webhook, changes):
    answer = webhook.mutate(pod("p", labels={APP: "a"}, annotations={GROUPS: groups(**changes)}))
    assert answer.allowed or answer.message.startswith(f"metadata.annotations[{GROUPS}]")


@pytest.mark.parametrize("name", DIALECTS)
def test_no_key_that_a_dialect_asks_for_is_passed_over_as_not_foreign(name):
    asked = []

    class Recorder(Source):
        def label(self, key):
            asked.append(key)

        annotation = label

    DIALECTS[name].read(Recorder(msgspec.convert(pod("p"), Pod)))
    assert asked or not DIALECTS[name].prefixes
    assert [key for key in asked if not key.lower().startswith(FOREIGN_KEYS)] == []
