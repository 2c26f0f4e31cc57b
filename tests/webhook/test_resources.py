"""What /validate/resources makes of Queues, PodGroups and Reservations."""

import pytest

from support.manifests import pod_group, pod_template, queue, reservation

REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"


def role(**fields):
    return pod_group("g", roles=[{"name": "worker", "minMember": 2, **fields}])


def template(**spec):
    return reservation("r", template={"spec": pod_template(cpu=1)["spec"] | spec})


def node_affinity(operator, *values):
    term = {"matchExpressions": [{"key": "zone", "operator": operator, "values": list(values)}]}
    return {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": [term]}}}


def spread(**fields):
    return [{"maxSkew": 1, "topologyKey": "zone", "whenUnsatisfiable": "DoNotSchedule"} | fields]


@pytest.mark.parametrize(
    "manifest",
    [
        {"kind": "Queue", "metadata": {"name": "no-spec"}},
        queue("q", guaranteed={"cpu": "500m", "memory": "1G"}, max={"cpu": 1, "memory": "1Gi"}),
        queue("q", guaranteed={"cpu": "1000m", "nvidia.com/gpu": 8}, max={"cpu": 1, "pods": 0}),
        queue("q", overtakeFor="0", preemption={"delay": "1m30s"}),
        pod_group("g", 4, timeout="1h"),
        role(resources={"cpu": 4}, tolerations=[{"operator": "Exists"}]),
        role(tolerations=[{"key": "sla", "operator": "Gt", "value": "950"}]),
        role(affinity=node_affinity("Gt", "3"), topologySpreadConstraints=spread()),
        reservation("r", 10, gpu=8, ttl="24h", startTime="2027-01-04T09:00:00Z"),
        template(affinity=node_affinity("In", "a"), hostname="not-a-scheduling-field"),
    ],
)
def test_a_sound_resource_passes_without_comment(webhook, manifest):
    answer = webhook.validate(manifest)
    assert (answer.allowed, answer.message, answer.warnings) == (True, "", [])


@pytest.mark.parametrize(
    ("manifest", "field", "mend"),
    [
        (queue("q", max={"memory": "1gi"}), "spec.max[memory]", "1.5Gi"),
        (queue("q", perUser={"max": {"memory": "1gi"}}), "spec.perUser.max[memory]", "1.5Gi"),
        (queue("q", users=[{"name": "a", "max": {"cpu": -1}}]), "spec.users[0].max[cpu]", "zero"),
        (queue("q", budget={"hours": {"cpu": "5h"}}), "spec.budget.hours[cpu]", "1.5Gi"),
        (queue("q", fairShare={"halfLife": "0s"}), "spec.fairShare.halfLife", "more than zero"),
        (queue("q", maxDuration="0"), "spec.maxDuration", "more than zero"),
        (queue("q", shortJobs={"upTo": "1d", "mayDelay": "0"}), "spec.shortJobs.upTo", "duration"),
        (queue("q", guaranteed={"cpu": "-1"}), "spec.guaranteed[cpu]", "zero or more"),
        (queue("q", guaranteed={"cpu": 1}, max={"cpu": "500m"}), "spec.guaranteed[cpu]", "raise"),
        (queue("q", guaranteed={"cpu": 1}, max={"cpu": 0}), "spec.guaranteed[cpu]", "lower"),
        (queue("q", overtakeFor="5"), "spec.overtakeFor", "90s"),
        (queue("q", startingTimeout="1d"), "spec.startingTimeout", "90s"),
        (queue("q", scaleUpTimeout="9999999h"), "spec.scaleUpTimeout", "the longest"),
        (queue("q", preemption={"delay": "-1s"}), "spec.preemption.delay", "90s"),
        (queue("q", parent="q"), "spec.parent", "q -> q"),
        (pod_group("g", 1, timeout="soon"), "spec.timeout", "90s"),
        (role(minMember=0), "spec.roles", "1 or more"),
        (role(resources={"cpu": "1.2.3"}), "spec.roles[0].resources[cpu]", "500m"),
        (role(resources={"gpu": 1}), "spec.roles[0].resources", "nvidia.com/gpu"),
        (role(tolerations=[{"value": 1}]), "spec.roles[0].tolerations[0].value", "Expected `str`"),
        (role(tolerations=[{"operator": "exists"}]), "spec.roles[0].tolerations[0]", "Exists"),
        (role(tolerations=[{"operator": "Lt", "value": "07"}]), "spec.roles[0].tol", "integers"),
        (role(affinity=node_affinity("Equals", "a")), "spec.roles[0].affinity", "In, NotIn"),
        (role(affinity=node_affinity("In")), "spec.roles[0].affinity", "at least one value"),
        (role(affinity=node_affinity("Gt", "x")), "spec.roles[0].affinity", "one integer"),
        (role(topologySpreadConstraints=spread(maxSkew=0)), "spec.roles[0].topo", "1 or more"),
        (reservation("r", cpu=1, ttl="1w"), "spec.ttl", "90s"),
        (reservation("r", cpu=1, startTime="noon"), "spec.startTime", "2027-01-04T09:00:00Z"),
        (reservation("r", memory="1GB"), "spec.template.spec.containers[0].resources", "1.5Gi"),
        (template(containers={"name": "c"}), "spec.template.spec.containers", "Expected `array`"),
        (template(overhead={"cpu": "x"}), "spec.template.spec.overhead[cpu]", "500m"),
        (template(nodeName="n1"), "spec.template.spec.nodeName", "nodeSelector"),
        (template(affinity={"podAffinity": {REQUIRED: [{}]}}), "spec.template", "`topologyKey`"),
    ],
)
def test_a_refusal_names_the_field_and_the_mend(webhook, manifest, field, mend):
    answer = webhook.validate(manifest)
    assert not answer.allowed
    assert answer.message.startswith(field) and mend in answer.message


def test_a_cycle_of_parents_is_refused_and_spelt_out(webhook):
    for stored in (queue("top"), queue("middle", parent="top"), queue("leaf", parent="middle")):
        webhook.store_queue(stored)
    assert webhook.validate(queue("leaf", parent="top"), old=queue("leaf")).allowed
    answer = webhook.validate(queue("top", parent="leaf"), old=queue("top"))
    assert not answer.allowed
    assert "top -> leaf -> middle -> top is a cycle" in answer.message


def test_a_queue_is_not_put_too_deep_but_one_that_is_there_can_be_edited(webhook):
    webhook.store_queue(queue("d1"))
    for depth in range(2, 102):
        webhook.store_queue(queue(f"d{depth}", parent=f"d{depth - 1}"))
    assert webhook.validate(queue("q", parent="d99")).allowed
    deep = queue("q", parent="d100")
    assert "deeper than the limit of 100 levels" in webhook.validate(deep).message
    assert not webhook.validate(deep, old=queue("q")).allowed
    assert webhook.validate(queue("q", parent="d100", paused=True), old=deep).allowed


@pytest.mark.parametrize(
    ("manifest", "words"),
    [
        (queue("q", parent="later"), "'later' does not exist yet"),
        (queue("q", max={"gpu": 1}), "no pod can request 'gpu'"),
        (queue("q", max={"requests.nvidia.com/gpu": 1}), "no pod can request"),
        (reservation("r", template={"containers": []}), "nothing is requested"),
    ],
)
def test_a_likely_slip_gets_a_warning(webhook, manifest, words):
    answer = webhook.validate(manifest)
    assert answer.allowed
    [warning] = answer.warnings
    assert words in warning


def test_a_long_list_of_faults_is_cut_short(webhook):
    answer = webhook.validate(queue("q", max={f"example.com/r{n}": "x" for n in range(25)}))
    assert answer.message.endswith("and 15 more")


def test_a_users_limit_or_a_budget_of_an_unknown_resource_is_warned_about(webhook):
    gpu = {"gpu": 1}
    spec = {"perUser": {"max": gpu}, "users": [{"name": "a", "max": gpu}], "budget": {"hours": gpu}}
    fields = {warning.split(":")[0] for warning in webhook.validate(queue("q", **spec)).warnings}
    assert fields == {"spec.perUser.max", "spec.users[0].max", "spec.budget.hours"}
