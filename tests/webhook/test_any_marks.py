"""Whatever a mark holds, the answer is a result or a refusal that names a field."""

import json

import pytest
from hypothesis import given, seed, settings
from hypothesis import strategies as st

from muster.api.yunikorn import read_namespace_queue
from support.manifests import job, pod

SUFFIXES = {
    "muster.dev/": "queue pod-group role reservation min-member group-spec preferred-queue gang "
    "duration preemptible inherited flavors topology-required topology-preferred rank-label "
    "topology-slice-required topology-slice-size",
    "yunikorn.apache.org/": "app-id queue task-groups task-group-name allow-preemption "
    "schedulingPolicyParameters",
    "gang.scheduling.koordinator.sh/": "name min-available waiting-time total-number mode "
    "match-policy groups",
    "kueue.x-k8s.io/": "queue-name pod-group-name pod-group-total-count pod-group-fast-admission "
    "podset-required-topology podset-preferred-topology podset-slice-required-topology "
    "podset-slice-size podset-unconstrained-topology pod-group-pod-index-label",
    "scheduling.volcano.sh/": "queue-name group-min-member",
    "volcano.sh/": "preemptable task-spec",
    "scheduling.k8s.io/": "group-name",
    "scheduling.x-k8s.io/": "pod-group",
}
KEYS = [prefix + suffix for prefix, suffixes in SUFFIXES.items() for suffix in suffixes.split()]
NEAR_MISSES = st.sampled_from(
    [
        *("", " ", "0", "2", "-1", "+3", "1e400", "9" * 5000, "\N{SUPERSCRIPT TWO}", "NaN"),
        *("true", "T", "g", "root.", "1h", "1ns", "9" * 400 + "h", "1Ki", "[" * 5000, "null"),
        *("placeholderTimeoutInSeconds=", "gangSchedulingStyle=Hard", '"\\ud800"'),
    ]
)
FIELDS = st.sampled_from(
    [
        *("name", "minMember", "minResource", "minResources", "roles", "resources", "cpu"),
        *("timeout", "onTimeout", "queue", "tolerations", "nodeSelector", "affinity", "labels"),
        *("flavors", "topology", "required", "slices", "size"),
    ]
)
JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | NEAR_MISSES | st.just("\ud800"),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(FIELDS, inner, max_size=3),
    max_leaves=6,
)
VALUES = NEAR_MISSES | st.text(max_size=20) | JSON.map(json.dumps)
MARKS = st.dictionaries(st.sampled_from(KEYS), VALUES, max_size=3)
EXAMPLES = settings(max_examples=300, deadline=None, database=None)


def assert_clear(answer):
    assert answer.allowed or answer.message.startswith(("metadata.", "spec."))
    assert all(warning.isprintable() for warning in answer.warnings)


@pytest.mark.parametrize("key", KEYS)
@seed(1)
@settings(EXAMPLES, max_examples=30)
@given(value=VALUES)
def test_any_value_of_a_mark_on_a_gang_member(webhook, key, value):
    koordinator = {"name": "g", "min-available": "2"}
    sound = {f"gang.scheduling.koordinator.sh/{k}": v for k, v in koordinator.items()}
    assert_clear(webhook.mutate(pod("p", group="g", annotations=sound | {key: value})))


@seed(1)
@EXAMPLES
@given(MARKS, MARKS)
def test_any_mix_of_marks_on_a_pod(webhook, labels, annotations):
    assert_clear(webhook.mutate(pod("p", labels=labels, annotations=annotations)))


@seed(1)
@EXAMPLES
@given(st.dictionaries(FIELDS, JSON, max_size=2), st.dictionaries(FIELDS, JSON, max_size=2))
def test_any_group_spec(webhook, fields, role):
    spec = json.dumps({"roles": [{"name": "a"} | role]} | fields)
    assert_clear(webhook.mutate(pod("p", group="g", annotations={"muster.dev/group-spec": spec})))


@seed(1)
@EXAMPLES
@given(MARKS, MARKS, st.integers(-1, 20_000), st.sampled_from(["true", "false", "yes"]))
def test_any_marks_on_a_job(webhook, labels, annotations, size, gang):
    given_job = job("j", size, annotations={"muster.dev/gang": gang})
    given_job["metadata"] |= {"labels": labels, "annotations": annotations}
    assert_clear(webhook.mutate_job(given_job))
    assert_clear(webhook.review("/validate/workloads", given_job))


@pytest.mark.parametrize("key", ["quota", "guaranteed", "maxApps", "max.cpu", "max.memory"])
@seed(1)
@settings(EXAMPLES, max_examples=100)
@given(value=VALUES)
def test_any_quota_on_a_namespace(key, value):
    annotation = f"yunikorn.apache.org/namespace.{key}"
    result = read_namespace_queue({annotation: value})
    assert not isinstance(result, str) or result.startswith(f"annotation {annotation}: ")
