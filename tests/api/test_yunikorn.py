import pytest

from muster.api.crds import QueueSpec
from muster.api.lenient import parse_resource_map
from muster.api.yunikorn import read_namespace_queue

QUOTA = "namespace.quota"


def read(annotations: dict[str, str]) -> QueueSpec | str | None:
    return read_namespace_queue({f"yunikorn.apache.org/{k}": v for k, v in annotations.items()})


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ({"vcore": 2, "Memory": " 8Gi "}, {"cpu": "2", "memory": "8Gi"}),
        ({"CPU": 0.5, "NVIDIA.com/GPU": 1}, {"cpu": "0.5", "nvidia.com/gpu": "1"}),
        ({"HugePages-2mi": "4Mi"}, {"hugepages-2Mi": "4Mi"}),
        ({"example.com/Card9": 1}, {"example.com/Card9": "1"}),
    ],
)
def test_resource_maps_as_typed(typed: dict[str, object], meant: dict[str, str]) -> None:
    assert parse_resource_map(typed) == meant


@pytest.mark.parametrize(
    ("annotations", "spec"),
    [
        ({}, None),
        ({QUOTA: " ", "namespace.maxApps": "0", "parentqueue": "root"}, None),
        ({QUOTA: '{"cpu": 4,\n "memory": "8Gi"}\n'}, QueueSpec(max={"cpu": "4", "memory": "8Gi"})),
        ({QUOTA: '{"cpu": "0"}'}, QueueSpec(max={"cpu": "0"})),
        ({"namespace.guaranteed": '{"vcore": "500m"}'}, QueueSpec(guaranteed={"cpu": "500m"})),
        ({"namespace.maxapps": " 3"}, QueueSpec(max_running_applications=3)),
        ({"parentqueue": "root.Org.Research"}, QueueSpec(parent="org.research")),
        ({"parentqueue": "team_a"}, QueueSpec(parent="team-a")),
        (
            {"namespace.max.cpu": "2", "namespace.max.memory": "1G"},
            QueueSpec(max={"cpu": "2", "memory": "1G"}),
        ),
        ({QUOTA: '{"pods": 5}', "namespace.max.cpu": "junk"}, QueueSpec(max={"pods": "5"})),
    ],
)
def test_annotations_become_a_queue(annotations: dict[str, str], spec: QueueSpec | None) -> None:
    assert read(annotations) == spec


@pytest.mark.parametrize(
    ("key", "text", "cause"),
    [
        (QUOTA, "cpu: 4", "not valid JSON"),
        pytest.param(QUOTA, "[" * 100_000, "not valid JSON", id="deep"),
        (QUOTA, "[]", "expected an object"),
        (QUOTA, '{"memory": "8GB"}', "memory: '8GB' is not a quantity"),
        (QUOTA, '{"cpu": -1}', "negative"),
        (QUOTA, '{"cpu": NaN}', "not a quantity"),
        (QUOTA, '{"cpu": true}', "expected a quantity"),
        (QUOTA, '{"cpu": 1, "vcore": 2}', "both set cpu"),
        (QUOTA, '{"cpu": 1, "cpu": 2}', "given twice"),
        (QUOTA, '{"cpus": 1}', "'cpus' is no resource"),
        (QUOTA, '{"requests.nvidia.com/gpu": 1}', "is no resource"),
        (QUOTA, '{"": 1}', "not a resource name"),
        ("namespace.guaranteed", '{"cpu": 9}', "9 cpu is more than the quota of 8"),
        ("namespace.max.memory", "lots", "not a quantity"),
        ("namespace.maxApps", "-1", "not a count"),
        ("parentqueue", "root..a", "not a queue"),
    ],
)
def test_broken_annotation_is_named_with_its_cause(key: str, text: str, cause: str) -> None:
    problem = read({"namespace.max.cpu": "8", key: text})
    assert isinstance(problem, str)
    assert problem.startswith(f"annotation yunikorn.apache.org/{key}: ")
    assert cause in problem
