"""What /mutate/pods does to a new pod."""

import re

import pytest
from hypothesis import given, seed, settings
from hypothesis import strategies as st

from muster.api import names
from support.manifests import pod

ALICE = {names.USER_ANNOTATION: "alice"}
GATE = {"name": names.GATE}
LABEL_VALUE = re.compile(r"[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?")
DAEMON_CONTROLLER = "system:serviceaccount:kube-system:daemon-set-controller"
MIRROR = {"kubernetes.io/config.mirror": "abc"}


def owned(kind="Job", name="train", uid="u1", api_version="batch/v1", **template):
    manifest = pod("", **template)
    owner = {"apiVersion": api_version, "kind": kind, "name": name, "uid": uid, "controller": True}
    del manifest["metadata"]["name"]
    manifest["metadata"] |= {"generateName": f"{name}-", "ownerReferences": [owner]}
    return manifest


def daemon(**template):
    return owned("DaemonSet", "agent", api_version="apps/v1", **template)


def labels(answer):
    return answer.object["metadata"]["labels"]


def annotations(answer):
    return answer.object["metadata"].get("annotations", {})


def test_a_pod_with_no_labels_gets_the_gate_and_an_application(webhook):
    bare = {"kind": "Pod", "metadata": {"name": "solo"}, "spec": {"containers": [{"name": "c"}]}}
    answer = webhook.mutate(bare)
    assert answer.allowed and answer.warnings == []
    assert answer.object["spec"] == bare["spec"] | {"schedulingGates": [GATE]}
    assert labels(answer)["applicationId"].startswith("solo-")
    assert labels(answer)["stateAware"] == "false"


def test_other_gates_labels_and_annotations_are_kept(webhook):
    marks = {"example.com/a~b": "1"}
    gates = [{"name": "example.com/first"}]
    answer = webhook.mutate(pod("p", labels=marks, annotations=marks, schedulingGates=gates))
    assert answer.object["spec"]["schedulingGates"] == [*gates, GATE]
    assert marks.items() <= labels(answer).items()
    assert annotations(answer) == marks | ALICE


@pytest.mark.parametrize("key", ["applicationId", "spark-app-selector"])
def test_a_given_application_is_left_alone(webhook, key):
    assert labels(webhook.mutate(pod("p", labels={key: "mine"}))) == {key: "mine"}


def test_an_empty_application_counts_as_none(webhook):
    assert labels(webhook.mutate(pod("p", labels={"applicationId": ""})))["applicationId"]


def test_the_users_state_aware_label_is_kept(webhook):
    assert labels(webhook.mutate(pod("p", labels={"stateAware": "true"})))["stateAware"] == "true"


def test_pods_of_one_controller_share_an_application_and_others_do_not(webhook):
    def application(manifest):
        return labels(webhook.mutate(manifest))["applicationId"]

    assert application(owned()) == application(owned())
    assert application(owned()) != application(owned(uid="recreated"))
    assert application(pod("same-name")) != application(pod("same-name"))


def test_a_dry_run_is_mutated_like_a_real_one(webhook):
    assert webhook.mutate(owned(), dryRun=True).object == webhook.mutate(owned()).object


def test_a_pod_that_kubernetes_will_refuse_is_left_for_it_to_explain(webhook):
    assert webhook.mutate({"kind": "Pod", "metadata": {}, "spec": {"containers": None}}).allowed


def test_musters_annotations_are_dropped_from_a_copied_manifest(webhook):
    copied = dict.fromkeys([*names.OPERATOR_ANNOTATIONS, names.DAEMON_ANNOTATION], "true")
    answer = webhook.mutate(pod("p", annotations=copied | {"note": "kept"}))
    assert answer.allowed and annotations(answer) == {"note": "kept"} | ALICE


@pytest.mark.parametrize("user", [DAEMON_CONTROLLER, "system:kube-controller-manager"])
def test_a_daemonset_pod_is_marked_and_gated(webhook, user):
    answer = webhook.mutate(daemon(), user=user)
    assert annotations(answer) == {names.DAEMON_ANNOTATION: "true"}
    assert answer.object["spec"]["schedulingGates"] == [GATE]
    assert webhook.mutate(answer.object, user=user).patch == []


def test_a_daemonset_pod_on_the_allow_list_is_not_gated(webhook):
    sender = {"user": DAEMON_CONTROLLER, "namespace": "monitoring"}
    answer = webhook.mutate(daemon(), **sender)
    assert "schedulingGates" not in answer.object["spec"]
    assert webhook.validate(answer.object, **sender).allowed


@pytest.mark.parametrize(
    ("manifest", "user"),
    [
        pytest.param(daemon(), "alice", id="the owner without the sender"),
        pytest.param(owned(), "system:kube-controller-manager", id="the sender without the owner"),
        pytest.param(owned("DaemonSet"), DAEMON_CONTROLLER, id="a DaemonSet of another group"),
    ],
)
def test_half_a_daemonset_pod_is_an_ordinary_pod(webhook, manifest, user):
    answer = webhook.mutate(manifest, user=user, namespace="monitoring")
    assert answer.object["spec"]["schedulingGates"] == [GATE]
    assert names.DAEMON_ANNOTATION not in annotations(answer)


def test_a_mirror_pod_passes_only_from_a_node(webhook):
    mirror = pod("static", annotations=MIRROR, nodeName="n1")
    node = {"user": "system:node:n1", "groups": ["system:nodes"]}
    answer = webhook.mutate(mirror, **node)
    assert answer.allowed and answer.patch == []
    assert webhook.validate(mirror, **node).allowed
    assert not webhook.mutate(mirror).allowed
    assert not webhook.mutate(mirror, user="system:node:n1").allowed
    assert not webhook.mutate(pod("plain", nodeName="n1"), **node).allowed


def test_the_operators_placeholders_pass_untouched(webhook):
    placeholder = pod("p", labels={names.PLACEHOLDER_LABEL: "true"})
    answer = webhook.mutate(placeholder, user=webhook.operator)
    assert answer.allowed and answer.patch == []
    assert webhook.validate(placeholder, user=webhook.operator).allowed


def gang(count):
    return pod("p", group="g", annotations={names.MIN_MEMBER_ANNOTATION: count})


@pytest.mark.parametrize("count", ["1", "10000"])
def test_the_smallest_and_the_largest_gang_are_accepted(webhook, count):
    assert webhook.mutate(gang(count)).allowed


@pytest.mark.parametrize(
    ("manifest", "field", "mend"),
    [
        (pod("p", nodeName="n1"), "spec.nodeName", "kubernetes.io/hostname: 'n1'"),
        (pod("p", nodeName="n1", schedulingGates=[GATE]), "spec.nodeName", "cannot have both"),
        (pod("p", labels={names.PLACEHOLDER_LABEL: ""}), "placeholder]", "use a Reservation"),
        (pod("p", priorityClassName="muster-placeholder-0"), "priorityClassName", "name another"),
        (pod("p", annotations={names.DURATION_ANNOTATION: "2d"}), "duration]", "1h30m"),
        (pod("p", annotations={names.PREEMPTIBLE_ANNOTATION: "no"}), "preemptible]", '"false"'),
        (pod("p", annotations={names.MIN_MEMBER_ANNOTATION: "2"}), "min-member]", "add the label"),
        (pod("p", group="My_Gang"), "pod-group]", "lower-case"),
        (pod("p", reservation="a..b"), "reservation]", "lower-case"),
        (pod("p", queue="Vision"), "queue]", "lower-case"),
        *[
            (gang(count), "min-member]", "from 1 to 10000")
            for count in ("0", "-1", "10001", "2.5", "", "four", "1_0", "²", "9" * 5000)
        ],
    ],
)
def test_a_refusal_names_the_field_and_the_mend(webhook, manifest, field, mend):
    answer = webhook.mutate(manifest)
    assert not answer.allowed and answer.patch == []
    assert field in answer.message and mend in answer.message
    assert len(answer.message) < 400


@pytest.mark.parametrize(
    ("manifest", "words"),
    [
        (pod("p", role="driver"), "no effect without the label muster.dev/pod-group"),
        (pod("p", labels={"stateAware": "False"}), 'only "false" opts out'),
        (pod("p", annotations={"muster.dev/queue": "a"}), "mean the label muster.dev/queue?"),
        (pod("p", labels={"muster.dev/podgroup": "a"}), "mean the label muster.dev/pod-group?"),
        (pod("p", labels={"muster.dev/min-member": "2"}), "the annotation muster.dev/min-member?"),
        (pod("p", annotations={"muster.dev/x\r\ny": ""}), r"'muster.dev/x\r\ny'"),
    ],
)
def test_what_has_no_effect_gets_a_warning(webhook, manifest, words):
    answer = webhook.mutate(manifest)
    assert answer.allowed
    [warning] = answer.warnings
    assert words in warning


KEYS = st.sampled_from(["applicationId", "stateAware", *names.OPERATOR_ANNOTATIONS]) | st.text(
    "01a/~", max_size=3
)
MARKS = st.dictionaries(KEYS, st.sampled_from(["", "true", "false", names.GATE]), max_size=5)


@seed(1)
@settings(max_examples=300, deadline=None, database=None)
@given(st.text(max_size=253), st.booleans(), MARKS, MARKS, st.sets(st.sampled_from(["a", "b"])))
def test_any_pod_is_gated_legally_and_a_second_call_changes_nothing(
    webhook, name, has_owner, given_labels, given_annotations, gates
):
    others = [{"name": gate} for gate in sorted(gates)]
    template = {"labels": given_labels, "annotations": given_annotations, "schedulingGates": others}
    answer = webhook.mutate(owned(name=name, **template) if has_owner else pod(name, **template))
    assert answer.object["spec"]["schedulingGates"] == [*others, GATE]
    assert all(labels(answer)[key] == value for key, value in given_labels.items() if value)
    assert annotations(answer) == ALICE | {
        key: value
        for key, value in given_annotations.items()
        if key not in names.OPERATOR_ANNOTATIONS
    }
    if not given_labels.get("applicationId"):
        assert LABEL_VALUE.fullmatch(labels(answer)["applicationId"])
    assert webhook.mutate(answer.object).patch == []
    assert webhook.validate(answer.object).allowed
