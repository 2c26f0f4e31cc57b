import pytest

from muster.api.crds import PodGroupSpec, Role, Topology
from muster.api.labels import group_name
from muster.controller.dialects import coscheduling, native, volcano

TASKS = {"worker": 2, "master": 1}
BY_ROLE = PodGroupSpec(roles=(Role("master", 1), Role("worker", 2)))


@pytest.mark.parametrize(
    ("theirs", "ours", "ignored"),
    [
        ({}, PodGroupSpec(min_member=1), ()),
        ({"minMember": 3, "minTaskMember": TASKS}, BY_ROLE, ()),
        ({"minTaskMember": TASKS}, BY_ROLE, ()),
        ({"minMember": 2, "minTaskMember": TASKS}, PodGroupSpec(min_member=2), ("minTaskMember",)),
        ({"minMember": 5, "minTaskMember": TASKS}, PodGroupSpec(min_member=5), ("minTaskMember",)),
        ({"minMember": 2, "minTaskMember": {"a": 0}}, PodGroupSpec(min_member=2), ()),
        ({"priorityClassName": "high"}, PodGroupSpec(min_member=1), ("priorityClassName",)),
    ],
)
def test_volcano_minimums(theirs: dict, ours: PodGroupSpec, ignored: tuple[str, ...]) -> None:
    assert volcano.translate(theirs) == (ours, "", ignored)


def test_task_is_named_as_its_pods_role_label_is() -> None:
    [role] = volcano.translate({"minTaskMember": {"Param_Server": 1}}).spec.roles
    assert role.name == group_name("Param_Server")


def test_min_resources_keeps_only_requests() -> None:
    stated = {
        "count/pods": "2",
        "pods": "2",
        "cpu": 2,
        "requests.cpu": "2",
        "limits.cpu": "8",
        "memory": "0",
        "requests.nvidia.com/gpu": "4",
    }
    spec = volcano.translate({"minResources": stated}).spec
    assert spec.min_resources == {"cpu": "2", "nvidia.com/gpu": "4"}


@pytest.mark.parametrize(
    ("seconds", "timeout"), [(None, "15m"), (-1, "15m"), (10, "15m"), (900, "15m"), (3600, "1h")]
)
def test_permit_wait_only_lengthens_the_timeout(seconds: int | None, timeout: str) -> None:
    spec = coscheduling.translate({"minMember": 4, "scheduleTimeoutSeconds": seconds}).spec
    assert spec == PodGroupSpec(min_member=4, timeout=timeout)


GANG = {"gang": {"minCount": 4}}
IN_A_RACK = PodGroupSpec(min_member=4, topology=Topology(required="rack"))


@pytest.mark.parametrize(
    ("theirs", "ours"),
    [
        ({"name": "workers", "policy": GANG}, PodGroupSpec(min_member=4)),
        ({"name": "workers", "policy": {"basic": {}}}, PodGroupSpec(min_member=1)),
        ({"schedulingPolicy": GANG, "disruptionMode": "Pod"}, PodGroupSpec(min_member=4)),
        (
            {"schedulingPolicy": {"basic": {}}, "disruptionMode": {"single": {}}},
            PodGroupSpec(min_member=1),
        ),
        (
            {"schedulingPolicy": GANG, "schedulingConstraints": {"topology": [{"key": "rack"}]}},
            IN_A_RACK,
        ),
    ],
)
def test_native_groups(theirs: dict, ours: PodGroupSpec) -> None:
    assert native.translate(theirs) == (ours, "", ())


@pytest.mark.parametrize(
    ("field", "value"),
    [
        ("parentCompositePodGroupName", "root"),
        ("resourceClaims", [{"name": "channel"}]),
        ("disruptionMode", "PodGroup"),
        ("disruptionMode", {"all": {}}),
    ],
)
def test_native_fields_that_are_not_honoured_are_named(field: str, value: object) -> None:
    [ignored] = native.translate({"schedulingPolicy": GANG, field: value}).ignored
    assert field in ignored
