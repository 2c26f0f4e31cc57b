"""What each field of a peer becomes, and what is said of those that become nothing."""

import pytest

from support.importing import (
    PLAIN,
    example,
    group,
    kueue,
    run_import,
    specs,
    team,
    volcano,
    yunikorn,
)
from support.manifests import GPU

NAME = "kubernetes.io/metadata.name"
NOW = {"delay": "0s"}
SPOT = kueue("ResourceFlavor", "spot", nodeLabels={"pool": "spot"})
BIG = kueue("ResourceFlavor", "big", nodeLabels={"size": "big"})
BY_NAMESPACE = {"name": "tag", "value": "namespace", "create": True}
BY_ANNOTATION = {"name": "tag", "value": "namespace.parentqueue"}


def in_cohort(**spec):
    return [PLAIN, *team("q", cohortName="c", **spec)]


def leaf(**fields):
    return [yunikorn({"name": "q", **fields})]


def with_property(key, value):
    return leaf(properties={key: value})


def test_the_kueue_example_is_carried_whole_and_parents_come_first():
    result = run_import(*example("kueue"), flags=("--strict",))
    queues = specs(result)
    assert (list(specs(result, "Flavor")), list(queues)) == (
        ["h100", "a100"],
        ["lab", "speech", "vision"],
    )
    assert specs(result, "Flavor")["h100"]["tolerations"][0]["key"] == GPU
    assert queues["lab"]["max"] == {"cpu": "60500m", "memory": "384Gi", GPU: "24"}
    assert queues["vision"] == {
        "parent": "lab",
        "guaranteed": {"cpu": "40", "memory": "256Gi"},
        "max": {"cpu": "50", "memory": "384Gi", GPU: "16"},
        "weight": 2,
        "namespaceSelector": {
            "matchExpressions": [{"key": NAME, "operator": "In", "values": ["cameras"]}]
        },
        "overtakeFor": "8760h",
        "preemption": {"policy": "ReclaimAndPriority", "delay": "0s", "deadline": "5m"},
        "flavors": [
            {"name": "h100", "guaranteed": {GPU: "8"}, "max": {GPU: "8"}},
            {"name": "a100", "guaranteed": {GPU: "4"}, "max": {GPU: "8"}},
        ],
        "aliases": [{"name": "main", "namespace": "cameras"}],
    }


@pytest.mark.parametrize(
    ("given", "field", "expected"),
    [
        (in_cohort(), "preemption", {"policy": "Never"}),
        (
            in_cohort(preemption={"withinClusterQueue": "LowerPriority"}),
            "preemption",
            {"policy": "ReclaimAndPriority", "fence": True, **NOW},
        ),
        (in_cohort(queueingStrategy="StrictFIFO"), "overtakeFor", "0s"),
        (in_cohort(stopPolicy="Hold"), "paused", True),
        (in_cohort(fairSharing={"weight": "750m"}), "weight", 0.75),
        (in_cohort(cpu=0.5), "guaranteed", {"cpu": "500m"}),
        (
            in_cohort(flavorFungibility={"whenCanBorrow": "Borrow"}, stopPolicy="None"),
            "paused",
            None,
        ),
        (
            in_cohort(namespaceSelector=None),
            "namespaceSelector",
            {"matchExpressions": [{"key": NAME, "operator": "DoesNotExist"}]},
        ),
        ([PLAIN, *team("q", version="v1beta1", cohort="c")], "parent", "c"),
        ([PLAIN, *team("q", cohortName="q")], "parent", "q-cohort"),
        (
            [*in_cohort(), kueue("LocalQueue", "c/main", clusterQueue="q")],
            "parent",
            "c-cohort",
        ),
        ([kueue("Cohort", "q", "v1beta1", parentName="top")], "parent", "top"),
        ([kueue("Cohort", "q", "v1alpha1", parent="top")], "parent", "top"),
        (
            leaf(resources={"max": {"vcore": "2500m", "memory": "1G"}}),
            "max",
            {"cpu": "2500m", "memory": "1G"},
        ),
        (leaf(resources={"max": {"vcore": 0, "memory": 0}}), "max", None),
        (leaf(resources={"max": {"vcore": 1, GPU: 0}}), "max", {"cpu": "1", GPU: "0"}),
        (leaf(maxapplications="12"), "maxRunningApplications", 12),
        (leaf(maxapplications=0), "maxRunningApplications", None),
        (leaf(parent=True), "parentOnly", True),
        (with_property("application.sort.policy", "StateAware"), "ordering", "StateAware"),
        (with_property("preemption.policy", "fence"), "preemption", {"fence": True}),
        (with_property("preemption.delay", "1m"), "preemption", {"delay": "1m"}),
        (
            [yunikorn({"name": "q"}, root={"properties": {"application.sort.policy": "fair"}})],
            "ordering",
            "Fair",
        ),
        ([yunikorn({"name": "q"}, root={"maxapplications": 5})], "parent", "root"),
        (
            [yunikorn({"name": "q"}, limits=[{"users": ["*"], "maxapplications": 1}])],
            "parent",
            "root",
        ),
        (
            [yunikorn({"name": "q"}, preemption={"enabled": False})],
            "preemption",
            {"policy": "Never"},
        ),
        ([yunikorn({"name": "q"}, nodesortpolicy={"type": "binpacking"})], "placement", "Pack"),
        ([yunikorn({"name": "q"}, nodesortpolicy="fair")], "placement", "Scheduler"),
        (
            [yunikorn({"name": "q"}, placementrules=[BY_NAMESPACE])],
            "namespaceSelector",
            {"matchLabels": {NAME: "q"}},
        ),
        (
            [{"partitions": [{"name": "default", "queues": [{"name": "q", "submitacl": "*"}]}]}],
            "aliases",
            [{"name": "root.q"}],
        ),
        ([volcano("q", weight=3)], "weight", 3),
        ([volcano("q", capability={"cpu": 0, GPU: 0})], "max", {GPU: "0"}),
        ([volcano("q", deserved={"cpu": 9}, capability={"cpu": 4})], "guaranteed", {"cpu": "4"}),
        ([volcano("q", dequeueStrategy="fifo")], "overtakeFor", "0s"),
        ([volcano("q") | {"status": {"state": "Closed", "running": 2}}], "draining", True),
        ([volcano("q", parent="root"), volcano("root", reclaimable=False)], "parent", None),
        ([volcano("q"), volcano("root", capability={"cpu": 4})], "parent", "root"),
    ],
)
def test_a_field_is_carried(given, field, expected):
    assert specs(run_import(*given, flags=("--strict",)))["q"].get(field) == expected


@pytest.mark.parametrize(
    ("given", "place", "alternative"),
    [
        (in_cohort(cohort="x"), "ClusterQueue q: spec.cohort", "cohortName"),
        (in_cohort(stopPolicy="HoldAndDrain"), "spec.stopPolicy", "muster cancel"),
        (in_cohort(admissionChecks=["x"]), "spec.admissionChecks", "ScaleUp"),
        (in_cohort(fairSharing={"weight": 0}), "spec.fairSharing.weight", "0.001"),
        (
            in_cohort(preemption={"reclaimWithinCohort": "LowerPriority"}),
            "reclaimWithinCohort",
            "equal",
        ),
        (
            in_cohort(preemption={"borrowWithinCohort": {"policy": "LowerPriority"}}),
            "borrowWithinCohort",
            "guaranteed",
        ),
        (
            in_cohort(flavorFungibility={"whenCanBorrow": "TryNextFlavor"}),
            "whenCanBorrow",
            "reorder",
        ),
        (
            in_cohort(admissionScope={"admissionMode": "UsageBasedAdmissionFairSharing"}),
            "admissionMode",
            "FairUser",
        ),
        (in_cohort()[:2], "spec.namespaceSelector", "LocalQueues"),
        (in_cohort()[1:], "spec.resourceGroups", "no ResourceFlavor plain"),
        (
            [*in_cohort(cpu=(4, None, 1)), *team("a", cohortName="c"), *team("b", cohortName="c")],
            "resources[0].lendingLimit",
            "Reclaim",
        ),
        (
            [SPOT, *in_cohort(resourceGroups=[group(spot=1, plain=1)])],
            "flavors[1].resources[0]",
            "nodeLabels",
        ),
        (
            [SPOT, BIG, *team("q", resourceGroups=[group(spot=1), group(GPU, big=1)])],
            "spec.resourceGroups",
            "one group",
        ),
        (
            [SPOT, kueue("ResourceFlavor", "x", nodeLabels={"pool": "spot", "a": "b"})],
            "x: spec.nodeLabels",
            "spot",
        ),
        (
            [*in_cohort(), kueue("LocalQueue", "x/default", clusterQueue="q")],
            "metadata.name",
            "namespace x muster.dev/queue=q",
        ),
        (
            [*in_cohort(), kueue("LocalQueue", "x/y", clusterQueue="gone")],
            "spec.clusterQueue",
            "add it",
        ),
        (
            [*in_cohort(), kueue("LocalQueue", "x/y", clusterQueue="q", stopPolicy="Hold")],
            "x/y: spec.stopPolicy",
            "muster hold",
        ),
        (
            [*in_cohort(), kueue("WorkloadPriorityClass", "high")],
            "WorkloadPriorityClass high",
            "PriorityClass",
        ),
        (leaf(maxApplications=3), "queue root.q: maxApplications", "maxapplications"),
        (leaf(resources={"max": {"gpu": 3}}), "resources.max.gpu", GPU),
        (leaf(resources={"max": {"memory": 4000}}), "resources.max.memory", "megabytes"),
        (leaf(limits=[{"groups": ["a"], "maxapplications": 1}]), "limits[0].groups", "users"),
        (leaf(childtemplate={"maxapplications": 1}), "childtemplate", "queueDefaults"),
        (with_property("preemption.policy", "disabled"), "preemption.policy", "guaranteed"),
        (with_property("priority.offset", 10), "priority.offset", "weight"),
        (with_property("colour", "red"), "properties.colour", "unknown"),
        (
            [yunikorn({"name": "q", "submitacl": "ada"}, root={"submitacl": ""})],
            "root.q: submitacl",
            "namespaceSelector",
        ),
        (
            [yunikorn({"name": "q"}, root={"submitacl": ""})],
            "root.q: submitacl",
            "namespaceSelector",
        ),
        (
            [yunikorn({"name": "q"}, placementrules=[{"name": "user"}])],
            "placementrules[0]",
            "muster.dev/queue",
        ),
        (
            [yunikorn({"name": "q_1"}, placementrules=[BY_NAMESPACE])],
            "root.q_1: name",
            "namespaceSelector",
        ),
        ([{"partitions": [*leaf()[0]["partitions"], {"name": "gpu"}]}], "partitions[1]", "Flavor"),
        ([volcano("q", guarantee={"resource": {"cpu": 1}})], "spec.guarantee", "Reservation"),
        ([volcano("default", capability={"cpu": 1})], "metadata.name", "muster.dev/queue=default"),
        (leaf(name="default", maxapplications=1), "root.default: name", "muster.dev/queue=default"),
        (
            [yunikorn({"name": "q"}, placementrules=[BY_NAMESPACE], preemption={"enabled": False})],
            "placementrules[0].create",
            "queueDefaults preemption.policy: Never",
        ),
        (
            [yunikorn({"name": "q"}, placementrules=[BY_NAMESPACE | {"parent": BY_ANNOTATION}])],
            "placementrules[0].parent",
            "parentqueue",
        ),
        (
            [*in_cohort(), volcano("main")],
            "ClusterQueue q",
            "Volcano's queue of that name; label that work muster.dev/queue=main",
        ),
        (
            [
                volcano("q")
                | {"metadata": {"name": "q", "annotations": {"volcano.sh/hierarchy": "root/a/q"}}}
            ],
            "volcano.sh/hierarchy",
            "parent",
        ),
        ([volcano("q", reclaimable=False)], "spec.reclaimable", "guaranteed"),
        ([volcano("q", priority=5)], "spec.priority", "weight"),
        ([volcano("q", affinity={"nodeGroupAffinity": {}})], "spec.affinity", "Flavor"),
        (
            [volcano("q") | {"metadata": {"name": "q", "labels": {"a": "b"}}}],
            "metadata.labels.a",
            "add it",
        ),
        ([volcano("q") | {"weight": 2}], "Queue q: weight", "its level"),
    ],
)
def test_a_field_that_is_not_carried_is_listed_and_fails_strict(given, place, alternative):
    result, strict = run_import(*given), run_import(*given, flags=("--strict",))
    [line] = result.stderr.splitlines()
    assert line.startswith("muster: not carried: standard input, line ")
    assert alternative in line.partition(f"{place}: ")[2]
    assert f"# Not carried: {line.removeprefix('muster: not carried: ')}\n" in result.stdout
    assert (result.exit_code, strict.exit_code, strict.stdout) == (0, 1, "")


def test_a_long_name_is_shortened_and_keeps_its_children():
    long = "a" * 70
    parent, child = specs(run_import(volcano(long), volcano("b", parent=long))).items()
    assert len(parent[0]) == 63
    assert (parent[1]["aliases"], child[1]["parent"]) == ([{"name": long}], parent[0])


def test_from_keeps_to_one_system():
    given = [volcano("q"), *in_cohort()]
    assert "--from" in run_import(*given).stderr
    assert list(specs(run_import(*given, flags=("--from", "volcano", "--strict")))) == ["q"]


def test_a_limit_for_nobody_is_refused():
    result = run_import(*leaf(limits=[{"maxapplications": 1}]))
    assert result.exit_code == 1
    assert "queue root.q: limits[0].users: is missing" in result.stderr


def test_a_root_alone_says_what_its_namespaces_need():
    root = {"properties": {"application.sort.policy": "fair"}}
    said = run_import(yunikorn(root=root, placementrules=[BY_NAMESPACE])).stderr
    assert "queueDefaults ordering: Fair" in said
    assert said.endswith("in standard input\n")
