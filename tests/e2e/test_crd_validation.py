"""Which specs and edits the API server takes, and how it words a refusal."""

import json

import pytest

from muster.api.names import DEVICE_CLASS_SUFFIX, MAX_FLAVORS, MAX_MEMBERS, MAX_ROLES
from support.cluster import SYSTEM_NAMESPACE, Cluster
from support.manifests import (
    API_VERSION,
    Manifest,
    node_affinity,
    pod,
    pod_group,
    pod_template,
    queue,
    requirement,
    reservation,
)
from support.rest import ApiError, Rest
from support.workloads import workload

TIME = "2027-01-04T09:00:00Z"
DEVICES = f"gpu.example.com{DEVICE_CLASS_SUFFIX}"
MOST_FLAVORS = [f"f{index}" for index in range(MAX_FLAVORS)]
SLICES = {"slices": {"size": 4, "required": "example.com/rack"}}
LOCALITY = {"flavors": MOST_FLAVORS, "topology": {"required": "a", "preferred": "b", **SLICES}}


def flavor(name: str, **spec: object) -> Manifest:
    return {"apiVersion": API_VERSION, "kind": "Flavor", "metadata": {"name": name}, "spec": spec}


def claiming() -> Manifest:
    template = pod_template(resourceClaims=[{"name": "gpu", "resourceClaimTemplateName": "one"}])
    template["spec"]["containers"][0]["resources"]["claims"] = [{"name": "gpu"}]
    return template


def roles(*minimums: int, **fields: object) -> list[Manifest]:
    return [{"name": f"r{i}", "minMember": count, **fields} for i, count in enumerate(minimums)]


def users(count: int) -> list[Manifest]:
    return [{"name": f"u{i}@example.com", "max": {"cpu": 1}} for i in range(count)]


def selector(operator: str, *values: str) -> Manifest:
    return {"matchExpressions": [{"key": "team", "operator": operator, "values": list(values)}]}


# Each case is the object, the field that the refusal names, and the mend that it gives.
REFUSED = {
    "negative number": (queue("q", max={"cpu": -1}), "spec.max", "zero or more"),
    "negative text": (queue("q", guaranteed={"cpu": "-1"}), "spec.guaranteed", "zero or more"),
    "GB": (queue("q", max={"memory": "16GB"}), "memory", "16Gi"),
    "capital K": (queue("q", max={"pods": "1K"}), "pods", "such as"),
    "bare suffix": (queue("q", max={"memory": "Gi"}), "memory", "16Gi"),
    "empty quantity": (queue("q", max={"cpu": ""}), "cpu", "500m"),
    "unquoted fraction": (queue("q", max={"cpu": 0.5}), "spec.max.cpu", "integer,string"),
    "days": (queue("q", overtakeFor="1d"), "spec.overtakeFor", "24h"),
    "no unit": (queue("q", startingTimeout="300"), "spec.startingTimeout", "90s"),
    "words": (queue("q", scaleUpTimeout="15 minutes"), "spec.scaleUpTimeout", "15m"),
    "negative delay": (queue("q", preemption={"delay": "-1s"}), "spec.preemption.delay", "90s"),
    "no half-life": (queue("q", fairShare={"halfLife": "0h"}), "halfLife", "above zero"),
    "no duration": (queue("q", maxDuration="0"), "spec.maxDuration", "above zero"),
    "half of shortJobs": (queue("q", shortJobs={"upTo": "5m"}), "mayDelay", "Required"),
    "user twice": (queue("q", users=[{"name": "a"}] * 2), "spec.users[1]", "Duplicate"),
    "many users": (queue("q", users=users(1001)), "spec.users", "at most 1000"),
    "period": (queue("q", budget={"period": "Year"}), "spec.budget.period", '"Week"'),
    "own parent": (queue("q", parent="q"), "spec.parent", "name another Queue"),
    "parent's name": (queue("q", parent="Team A"), "spec.parent", "lower-case"),
    "zero weight": (queue("q", weight=0), "spec.weight", "greater than 0"),
    "ordering": (queue("q", ordering="FIFO"), "spec.ordering", '"Fifo"'),
    "In nothing": (queue("q", namespaceSelector=selector("In")), ".values", "give values"),
    "long queue name": (queue("q" * 64), "metadata.name", "at most 63"),
    "no size": (pod_group("g"), "spec", "exactly one of minMember and roles"),
    "two sizes": (pod_group("g", 2, roles=roles(2)), "spec", "exactly one of minMember and roles"),
    "empty gang": (pod_group("g", 0), "spec.minMember", "greater than or equal to 1"),
    "huge gang": (pod_group("g", MAX_MEMBERS + 1), "spec.minMember", f"to {MAX_MEMBERS}"),
    "huge roles": (pod_group("g", roles=roles(MAX_MEMBERS, 1)), "spec.roles", "split the gang"),
    "no roles": (pod_group("g", roles=[]), "spec.roles", "at least 1"),
    "many roles": (
        pod_group("g", roles=roles(*[1] * (MAX_ROLES + 1))),
        "spec.roles",
        f"at most {MAX_ROLES}",
    ),
    "role twice": (pod_group("g", roles=roles(1) * 2), "spec.roles", "give each its own"),
    "role's name": (pod_group("g", roles=[{"name": "a b"}]), "spec.roles[0].name", "use letters"),
    "role's quantity": (
        pod_group("g", roles=roles(1, resources={"memory": "4GB"})),
        "spec.roles[0].resources",
        "16Gi",
    ),
    "timeout": (pod_group("g", 1, timeout="soon"), "spec.timeout", "15m"),
    "onTimeout": (pod_group("g", 1, onTimeout="Retry"), "spec.onTimeout", '"Requeue"'),
    "long gang name": (pod_group("g" * 64, 1), "metadata.name", "at most 63"),
    "negative replicas": (reservation("r", -1), "spec.replicas", "greater than or equal to 0"),
    "huge reservation": (reservation("r", MAX_MEMBERS + 1), "spec.replicas", f"to {MAX_MEMBERS}"),
    "no template": (reservation("r", template=None), "spec.template", "Required"),
    "ttl": (reservation("r", ttl="7d"), "spec.ttl", "24h"),
    "startTime": (reservation("r", startTime="tomorrow"), "spec.startTime", "date-time"),
    "long reservation name": (reservation("r" * 64), "metadata.name", "at most 63"),
    "no selector": (flavor("f"), "spec.nodeSelector", "Required"),
    "empty selector": (flavor("f", nodeSelector={}), "spec.nodeSelector", "at least 1"),
    "long flavor name": (flavor("f" * 64, nodeSelector={"a": "b"}), "metadata.name", "at most 63"),
    "flavor twice": (queue("q", flavors=[{"name": "a"}] * 2), "spec.flavors[1]", "Duplicate"),
    "queue's flavor": (queue("q", flavors=[{"name": "H100"}]), "flavors[0].name", "lower-case"),
    "flavor's quantity": (
        queue("q", flavors=[{"name": "a", "max": {"memory": "4GB"}}]),
        "spec.flavors[0].max",
        "16Gi",
    ),
    "queue's many flavors": (
        queue("q", flavors=[{"name": name} for name in (*MOST_FLAVORS, "x")]),
        "spec.flavors",
        f"at most {MAX_FLAVORS}",
    ),
    "placement": (queue("q", placement="Spread"), "spec.placement", '"PackDevices"'),
    "gang's flavor": (pod_group("g", 1, flavors=["H100"]), "spec.flavors[0]", "lower-case"),
    "role's many flavors": (
        pod_group("g", roles=roles(1, flavors=[*MOST_FLAVORS, "x"])),
        "spec.roles[0].flavors",
        f"at most {MAX_FLAVORS}",
    ),
    "empty slice": (
        pod_group("g", 1, topology={"slices": {"size": 0, "required": "rack"}}),
        "spec.topology.slices.size",
        "greater than or equal to 1",
    ),
    "slices of nothing": (
        pod_group("g", roles=roles(1, topology={"slices": {"size": 2}})),
        "spec.roles[0].topology.slices.required",
        "Required",
    ),
    "trickling slices": (
        reservation("r", mode="Trickle", topology=SLICES),
        "spec.topology.slices",
        "AllOrNothing",
    ),
}


@pytest.mark.parametrize(("manifest", "field", "mend"), REFUSED.values(), ids=REFUSED)
def test_refusal_names_the_field_and_the_mend(
    admin: Rest, manifest: Manifest, field: str, mend: str
) -> None:
    with pytest.raises(ApiError) as refusal:
        admin.create(manifest, dry_run=True)
    assert refusal.value.status == 422
    assert "webhook" not in refusal.value.message
    assert field in refusal.value.message
    assert mend in refusal.value.message


SPREAD = {"maxSkew": 1, "topologyKey": "zone", "whenUnsatisfiable": "DoNotSchedule"}
APART = {"topologyKey": "kubernetes.io/hostname", "labelSelector": {"matchLabels": {"app": "a"}}}
ACCEPTED = {
    "full queue": queue(
        "q" * 63,
        guaranteed={"cpu": "0.5", "nvidia.com/gpu": 0},
        max={"cpu": "1500m", "memory": "1.5Gi", "pods": 500, "ephemeral-storage": "1e9"},
        weight=0.5,
        namespaceSelector=selector("In", "vision"),
        ordering="StateAware",
        startingTimeout="1h30m",
        overtakeFor="0",
        maxRunningApplications=20,
        whenFull="ScaleUp",
        scaleUpTimeout="1.5h",
        preemption={"policy": "Reclaim", "delay": "500ms", "fence": True},
        paused=False,
    ),
    "queue with users": queue(
        "q",
        ordering="FairUser",
        perUser={"max": {"cpu": "500m"}, "maxRunningApplications": 4},
        users=users(1000),
        fairShare={"halfLife": "168h"},
        budget={"period": "Month", "hours": {"nvidia.com/gpu": 500}, "whenSpent": "Borrow"},
        maxDuration="24h",
        shortJobs={"upTo": "5m", "mayDelay": "5m"},
        draining=True,
    ),
    "held gang": pod_group("g", 1, hold=True, priority=-(2**31)),
    "largest gang": pod_group("g" * 63, MAX_MEMBERS),
    "most roles": pod_group("g", roles=roles(MAX_MEMBERS, *[0] * (MAX_ROLES - 1))),
    "full role": pod_group(
        "g",
        roles=roles(
            2,
            resources={"cpu": 1, "memory": "1Gi"},
            labels={"app": "a"},
            nodeSelector={"pool": "gpu"},
            tolerations=[{"key": "gpu", "operator": "Exists"}],
            affinity={
                "podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [APART]}
            },
            topologySpreadConstraints=[SPREAD],
        ),
    ),
    "full flavor": flavor(
        "f" * 63,
        nodeSelector={"nvidia.com/gpu.product": "H100"},
        tolerations=[{"key": "a", "value": "b", "effect": "NoExecute", "tolerationSeconds": 5}],
    ),
    "queue with flavors": queue(
        "q",
        max={DEVICES: 8},
        flavors=[
            {"name": n, "guaranteed": {"cpu": 1}, "max": {DEVICES: "2"}} for n in MOST_FLAVORS
        ],
        placement="Pack",
    ),
    "gang with locality": pod_group(
        "g", roles=roles(*[4] * MAX_ROLES, resources={DEVICES: 1}, **LOCALITY), **LOCALITY
    ),
    "reservation of devices": reservation("r", 4, template=claiming(), **LOCALITY),
    "trickle in a rack": reservation("r", mode="Trickle", topology={"required": "rack"}),
    "empty reservation": reservation("r", 0),
    "full reservation": reservation(
        "r" * 63,
        MAX_MEMBERS,
        template=pod_template(cpu=1, labels={"app": "a"}, topologySpreadConstraints=[SPREAD]),
        mode="Trickle",
        startTime=TIME,
        ttl="90s",
    ),
}


@pytest.mark.parametrize("manifest", ACCEPTED.values(), ids=ACCEPTED)
def test_valid_spec_is_kept_whole(admin: Rest, manifest: Manifest) -> None:
    stored = admin.create(manifest, dry_run=True)["spec"]
    assert {field: stored.get(field) for field in manifest["spec"]} == manifest["spec"]


IMMUTABLE = {
    "reservation's queue": (reservation("r", queue="a"), {"queue": "b"}),
    "mode": (reservation("r"), {"mode": "Trickle"}),
    "flavors added": (reservation("r"), {"flavors": ["a"]}),
    "flavors reordered": (reservation("r", flavors=["a", "b"]), {"flavors": ["b", "a"]}),
    "topology changed": (reservation("r", topology=SLICES), {"topology": {"required": "b"}}),
    "topology removed": (reservation("r", topology=SLICES), {"topology": None}),
    "template's request": (
        reservation("r", cpu=1),
        {"template": {"spec": pod_template(cpu=2)["spec"]}},
    ),
    "template's new field": (reservation("r"), {"template": {"spec": {"priorityClassName": "x"}}}),
}


@pytest.mark.parametrize(("manifest", "change"), IMMUTABLE.values(), ids=IMMUTABLE)
def test_immutable_field(cluster: Cluster, manifest: Manifest, change: Manifest) -> None:
    cluster.create(manifest)
    with pytest.raises(ApiError) as refusal:
        cluster.patch(manifest["kind"], manifest["metadata"]["name"], {"spec": change})
    assert f"spec.{next(iter(change))}" in refusal.value.message
    assert "create it again" in refusal.value.message


def test_a_gang_moves_only_until_it_is_admitted(cluster: Cluster) -> None:
    cluster.add_nodes()
    for name in ("a", "b"):
        cluster.create(queue(name))
    cluster.create(pod_group("g", 1))
    assert cluster.patch("PodGroup", "g", {"spec": {"queue": "a"}})["spec"]["queue"] == "a"
    cluster.create(pod("p", labels={"muster.dev/pod-group": "g"}))
    cluster.wait_phase("g", "Running", kind="PodGroup")
    for target in ("b", None):
        with pytest.raises(ApiError, match=r"spec\.queue.*once the gang is admitted"):
            cluster.patch("PodGroup", "g", {"spec": {"queue": target}})
    assert cluster.patch("PodGroup", "g", {"spec": {"priority": 3}})["spec"]["priority"] == 3


def test_a_gangs_flavors_and_topology_can_be_edited(cluster: Cluster) -> None:
    cluster.create(pod_group("g", 4, flavors=["a"], topology={"required": "c"}))
    spec = cluster.patch("PodGroup", "g", {"spec": LOCALITY})["spec"]
    assert spec.items() >= LOCALITY.items()


def test_the_webhook_checks_flavors_and_looks_their_names_up(cluster: Cluster) -> None:
    with pytest.raises(ApiError, match="is not the key of a label"):
        cluster.create(flavor("h100", nodeSelector={"gpu model": "H100"}))
    cluster.create(flavor("h100", nodeSelector={"gpu": "H100"}))
    marks = {"muster.dev/flavors": "h100,b200"}
    for manifest in (
        queue("q", flavors=[{"name": "h100"}, {"name": "b200"}]),
        workload("Job", own_annotations=marks),
        workload("Deployment", annotations=marks),
    ):
        cluster.create(manifest, dry_run=True)
        [warning] = cluster.warnings
        assert "the Flavor 'b200' does not exist" in warning


def test_a_pinned_pod_can_be_applied_again(cluster: Cluster) -> None:
    own = {"key": "own", "operator": "Exists"}
    zone = requirement("zone", "In", "a")
    manifest = pod(
        "p",
        nodeSelector={"own": "yes"},
        tolerations=[own],
        affinity=node_affinity({"matchExpressions": [zone]}),
    )
    operator = cluster.as_user(f"system:serviceaccount:{SYSTEM_NAMESPACE}:muster-operator")
    with cluster.operator_stopped():
        cluster.kubectl("apply", "--filename=-", stdin=json.dumps(manifest))
        pins = {
            "schedulingGates": None,
            "nodeSelector": {"gpu": "H100"},
            "tolerations": [*cluster.get("Pod", "p")["spec"]["tolerations"], own | {"key": "gpu"}],
            "affinity": node_affinity({"matchExpressions": [zone, requirement("rack", "In", "1")]}),
        }
        admitted = {"annotations": {"muster.dev/admitted-queue": "q"}}
        lifted = operator.patch("Pod", "p", {"metadata": admitted, "spec": pins}, cluster.namespace)
        for options in ((), ("--server-side", "--force-conflicts")):
            cluster.kubectl("apply", "--filename=-", *options, stdin=json.dumps(manifest))
            assert cluster.get("Pod", "p")["spec"] == lifted["spec"]


def test_reservation_scales_within_its_limits(cluster: Cluster) -> None:
    cluster.create(reservation("r", 1, cpu=1))
    cluster.kubectl("scale", "reservation/r", "--replicas=3")
    refused = cluster.kubectl("scale", "reservation/r", "--replicas=10001", check=False)
    assert "less than or equal to 10000" in refused.stderr
    assert cluster.get("Reservation", "r")["spec"]["replicas"] == 3


def test_status_cannot_be_written_with_the_object(cluster: Cluster) -> None:
    for manifest in (queue("q"), pod_group("g", 1), reservation("r")):
        assert "status" not in cluster.create(manifest | {"status": {"message": "made up"}})
