"""What claims take of quota and room. The model allocates nothing: each test says what is."""

import pytest

from model.writes import summarize
from muster.api.names import DEVICE_CLASS_SUFFIX
from muster.engine.model import decisions as d
from muster.engine.state import claim_users
from support.devices import (
    DEVICES,
    DRIVER,
    LARGE,
    claim,
    claim_spec,
    claim_template,
    device_class,
    exactly,
    from_template,
    resource_slice,
    sharing,
)
from support.manifests import GPU, MODEL, flavor, pod_group, pod_template, reservation

OTHER = "other.deviceclass.resource.k8s.io/devices"


@pytest.fixture
def node(model):
    (name,) = model.nodes(cpu=64, labels={MODEL: "h100"})
    model.add(device_class(), resource_slice(name, small=2, large=2))
    return name


def ask(model, name, spec=None, **template):
    model.add(claim(name, spec))
    return model.pod(name, **sharing(name), **template)


def allocate(model, name, node, *numbers):
    results = [
        {"request": "gpu", "driver": DRIVER, "pool": node, "device": f"gpu-{n}"} for n in numbers
    ]
    allocation = {"allocation": {"devices": {"results": results}}} if numbers else {}
    model.get(name, "ResourceClaim")["status"] = allocation
    model.edit("ResourceClaim", name)


def first_available(*requests):
    listed = [{"name": f"r{number}", **one} for number, one in enumerate(requests)]
    return {"devices": {"requests": [{"name": "gpu", "firstAvailable": listed}]}}


@pytest.mark.parametrize(
    ("spec", "charged", "warning"),
    [
        (claim_spec(3), {DEVICES: 3}, ""),
        (claim_spec(2, LARGE), {DEVICES: 2}, ""),
        (claim_spec(1, adminAccess=True), {}, ""),
        (claim_spec(0, allocationMode="All"), {DEVICES: 4}, "allocationMode All"),
        (claim_spec(1, "device.nonsense"), {DEVICES: 1}, "cannot be evaluated"),
        (claim_spec(1, "device.attributes['a.b'].c == 1"), {DEVICES: 1}, "cannot be evaluated"),
        (
            first_available(exactly(9), exactly(1), exactly(2, deviceClassName="other")),
            {DEVICES: 9, OTHER: 2},
            "firstAvailable",
        ),
        (
            {"devices": claim_spec(2)["devices"] | {"constraints": [{}]}},
            {DEVICES: 2},
            "constraints",
        ),
    ],
)
def test_a_claim_never_counts_for_less_than_it_may_get(model, node, spec, charged, warning):
    model.add(device_class("other"))
    ask(model, "p", spec)
    used = model.status("team", "Queue").used
    assert model.running() == ["p"] and used == {
        "pods": "1",
        **{n: str(a) for n, a in charged.items()},
    }
    assert [warning in told for told in model.notices("DevicesNotSized")] == [True] * bool(warning)


def test_what_a_plain_request_was_given_is_not_free_for_a_selector(model, node):
    ask(model, "plain", claim_spec(2))
    allocate(model, "plain", node, 2, 3)
    ask(model, "picky", claim_spec(1, LARGE))
    ask(model, "any")
    assert model.gated() == ["picky"]


def test_two_classes_of_the_same_devices_share_room_but_not_quota(model, node):
    model.add(device_class("other"))
    ask(model, "first", claim_spec(3))
    ask(model, "second", claim_spec(2, deviceClassName="other"))
    assert model.gated() == ["second"] and model.used(resource=OTHER) == 0


def test_devices_count_in_the_flavor_of_their_node(model, node):
    model.add(flavor("h100"))
    model.queue("team", flavors=[{"name": "h100", "max": {DEVICES: 1}}])
    ask(model, "first")
    ask(model, "second")
    assert f"0 of 1 {DEVICES} in flavor h100 free" in model.describe("second")[1]


@pytest.mark.parametrize(
    ("template", "words"),
    [
        (sharing("none"), "ResourceClaim none does not exist"),
        (from_template("t"), "yet to be made from template t"),
        (sharing("odd"), "DeviceClass nowhere does not exist"),
    ],
)
def test_a_pod_waits_for_a_claim_that_cannot_be_read(model, node, template, words):
    model.add(claim("odd", claim_spec(deviceClassName="nowhere")))
    assert words in model.describe(model.pod("p", **template))[1]


def test_a_pod_is_sized_by_its_own_claim_and_not_by_a_template_that_was_swapped(model, node):
    model.queue("team", max={DEVICES: 1})
    model.add(claim_template("t"), claim("p-gpu", claim_spec(4)))
    model.pod("p", **from_template("t"))
    model.get("p")["status"]["resourceClaimStatuses"] = [
        {"name": "gpu", "resourceClaimName": "p-gpu"}
    ]
    model.edit("Pod", "p")
    assert model.describe("p")[0] == "ExceedsQuota"


def test_a_shared_claim_is_paid_for_by_a_member_of_the_minimum(model, node):
    model.queue("team", max={DEVICES: 1})
    model.add(claim("big", claim_spec(4)))
    model.add(pod_group("g", roles=[{"name": "idle", "minMember": 0}, {"name": "work"}]))
    for role in ("idle", "work"):
        model.pod(role, group="g", role=role, **sharing("big"))
    assert model.running() == [] and model.describe("work")[0] == "ExceedsQuota"


def test_lone_pods_that_share_a_claim_wait_for_its_quota_together(model, node):
    model.queue("team", max={DEVICES: 1})
    ask(model, "first")
    model.add(claim("shared"))
    model.pods("p", 2, **sharing("shared"))
    assert "pod p0 shares its ResourceClaim shared" in model.describe("p1")[1]
    model.finish("first")
    assert model.running() == ["p0", "p1"]
    model.restart()
    model.finish("p0")
    assert model.used(resource=DEVICES) == 1


@pytest.mark.parametrize("freed_after", [1, 60])
def test_devices_are_not_given_away_until_their_claim_has_let_go(model, node, freed_after):
    ask(model, "first", claim_spec(4))
    allocate(model, "first", node, 0, 1, 2, 3)
    ask(model, "second")
    model.finish("first")
    model.wait(freed_after)
    assert model.gated() == ["second"]
    allocate(model, "first", node)
    assert model.running() == ["second"]


def test_devices_on_no_one_node_count_for_quota_alone(model):
    model.nodes()
    pool = resource_slice("pool", small=4)
    pool["spec"] |= {"nodeName": "", "allNodes": True}
    model.add(device_class(), pool)
    model.queue("team", max={DEVICES: 2})
    for name in "abc":
        ask(model, name)
    assert model.gated() == ["c"] and "only quota is checked" in model.notices("DevicesNotSized")[0]


def test_a_namespace_cannot_have_the_operator_evaluate_selectors_without_end(model, node):
    for number in range(17):
        ask(model, f"p{number}", claim_spec(1, f"{number} >= 0"))
    (warning,) = model.notices("DevicesNotSized")
    assert "too many different selectors" in warning


def test_a_guarantee_under_either_name_covers_an_extended_resource(model):
    (name,) = model.nodes()
    model.add(device_class(extendedResourceName=GPU), resource_slice(name, small=1))
    model.queue("owner", guaranteed={GPU: 1}, preemption={"delay": "0s"})
    model.pod("lent", gpu=1)
    model.pod("owed", queue="owner", gpu=1)
    model.wait(2)
    assert model.evicted() == ["lent"] and not model.gated()


def test_a_placeholder_is_deleted_only_once_its_fence_stands(model, node):
    model.add(claim_template("t"), reservation("room", template=pod_template(**from_template("t"))))
    model.log.clear()
    ask(model, "p", reservation="room")
    writes = [summarize(one) for one in model.log if not isinstance(one, d.Record | d.Notice)]
    told = [(one.action, "fence" in one.subject) for one in writes]
    assert told == [
        ("Nominate", False),
        ("Fence", True),
        ("Release", False),
        ("Lift", False),
        ("Release", True),
    ]


def test_without_any_class_claims_are_passed_with_a_warning(model):
    model.nodes()
    model.pod("p", **from_template("t"))
    assert model.running() == ["p"] and "no DeviceClass" in model.notices("DevicesNotSized")[0]


def test_a_claim_that_is_swapped_for_a_larger_one_before_the_lift_is_judged_again(model, node):
    model.queue("team", max={DEVICES: 1})
    model.eager = False
    ask(model, "p")
    model.deliver()
    model.delete("ResourceClaim", "p")
    model.add(claim("p", claim_spec(4)))
    model.settle()
    assert model.describe("p")[0] == "ExceedsQuota"


def test_users_of_a_claim_that_go_together_do_not_hand_it_down_the_line(model, node, monkeypatch):
    ask(model, "busy", claim_spec(4))
    model.add(claim("c"))
    pods, weighed = model.pods("p", 100, **sharing("c")), []
    monkeypatch.setattr(claim_users, "_claim_to_bear", lambda pod: weighed.append(pod) or 0)
    model.delete("Pod", *pods[:-1])
    assert len(weighed) < 100 and model.describe("p99")[0] == "WaitingForNodes"


@pytest.mark.parametrize(("count", "evicted"), [(1, []), (4, ["p"])])
def test_a_claim_that_is_swapped_after_the_lift_may_not_be_larger(model, node, count, evicted):
    model.queue("team", max={DEVICES: 1})
    model.scheduling = False
    ask(model, "p")
    model.delete("ResourceClaim", "p")
    model.add(claim("p", claim_spec(count)))
    model.scheduling = True
    model.settle()
    assert model.evicted() == evicted


@pytest.mark.parametrize("other", [{}, {"group": "h"}, {"group": "a"}])
def test_work_that_shares_claims_crosswise_does_not_wait_for_each_other(model, node, other):
    both = [{"name": name, "resourceClaimName": name} for name in "cd"]
    model.add(claim("c"), claim("d"), pod_group("g", 2), pod_group("h", 1), pod_group("a", 1))
    model.pod("g0", group="g", **sharing("c"))
    model.pod("other", resourceClaims=both, **other)
    model.pod("g1", group="g", **sharing("d"))
    model.wait(10)
    assert sorted(model.running()) == ["g0", "g1", "other"]


@pytest.mark.parametrize("kind", ["pods", "gang", "reservation"])
def test_each_queue_that_uses_a_claim_needs_its_quota_once(model, node, kind):
    model.queue("other", max={DEVICES: 2})
    ask(model, "bearer", claim_spec(2))
    ask(model, "busy", queue="other")
    if kind == "reservation":
        template = pod_template(**sharing("bearer"))
        model.add(reservation("room", 2, queue="other", template=template))
        model.pods("p", 2, reservation="room", **sharing("bearer"))
    else:
        getattr(model, kind)("p", 2, queue="other", **sharing("bearer"))
    assert model.gated() == ["p0", "p1"] and not model.placeholders()
    model.finish("busy")
    assert model.running("p") == ["p0", "p1"]
    for event in (model.settle, model.restart, lambda: model.finish("bearer", "p0")):
        assert model.used(resource=DEVICES) == 2
        event()
        assert model.used("other", DEVICES) == 2


def test_a_claim_does_not_pass_to_a_user_who_is_at_the_limit(model, node):
    model.queue("team", perUser={"max": {DEVICES: 1}})
    ann, bob = ({"annotations": {"muster.dev/user": name}} for name in ("ann", "bob"))
    ask(model, "bearer", **ann)
    ask(model, "busy", **bob)
    model.pod("p", **sharing("bearer"), **bob)
    assert model.gated() == ["p"]
    model.finish("busy")
    assert model.running() == ["bearer", "p"]


@pytest.mark.parametrize("kind", ["pods", "gang"])
@pytest.mark.parametrize("limit", [{}, {"cpu": 8}])
def test_work_that_can_never_fit_holds_up_no_pod_that_shares_its_claim(model, node, kind, limit):
    model.queue("team", max=limit)
    model.add(claim("c"))
    getattr(model, kind)("huge", 2, cpu=100, **sharing("c"))
    model.pods("p", 2, cpu=1, **sharing("c"))
    assert model.running() == ["p0", "p1"] and model.used(resource=DEVICES) == 1
    assert model.why("huge1").reason == ("ExceedsQuota" if limit else "ExceedsCluster")


def test_a_bearer_gives_way_when_its_node_goes_and_leads_again_when_one_comes(model, node):
    def large_node():
        (name,) = model.nodes(cpu=128)
        model.add(resource_slice(name, small=1))
        return name

    model.queue("team", max={DEVICES: 1})
    large = large_node()
    ask(model, "busy")
    ask(model, "huge", cpu=100)
    model.pod("p", **sharing("huge"))
    assert "pod huge shares" in model.why("p").message
    model.delete("Node", large)
    assert [model.why(n).reason for n in ("huge", "p")] == ["ExceedsCluster", "WaitingForQuota"]
    large_node()
    assert "pod huge shares" in model.why("p").message
    model.finish("busy")
    assert model.running() == ["huge", "p"]


def test_the_turn_does_not_go_down_a_line_of_hopeless_pods(model, node, monkeypatch):
    model.add(claim("c", claim_spec(9)))
    weighed = []
    monkeypatch.setattr(claim_users, "_claim_to_bear", lambda pod: weighed.append(pod) or 0)
    pods = model.pods("p", 200, **sharing("c"))
    assert {model.why(pod).reason for pod in pods} == {"ExceedsCluster"} and len(weighed) < 8000


IMPLICIT = "deviceclass.resource.kubernetes.io/" + DEVICES.removesuffix(DEVICE_CLASS_SUFFIX)


def ask_implicitly(model, name, count, **template):
    pod = model.gated_pod(name, **template)
    pod["spec"]["containers"][0]["resources"] = {"requests": {IMPLICIT: str(count)}}
    model.add(pod)


class TestImplicitResource:
    """The model's scheduler knows no DRA, so these pods are lifted and never bound."""

    @pytest.fixture(autouse=True)
    def unbound(self, model, node):
        model.scheduling = False

    @pytest.mark.parametrize("limited", [DEVICES, IMPLICIT])
    def test_it_takes_the_quota_of_its_class(self, model, limited):
        model.queue("team", max={limited: 2})
        ask_implicitly(model, "p", 2)
        ask(model, "claim")
        assert model.gated() == ["claim"] and model.why("claim").reason == "WaitingForQuota"

    def test_it_takes_the_same_devices_as_claims(self, model):
        ask(model, "first", claim_spec(2))
        ask_implicitly(model, "large", 3)
        ask_implicitly(model, "huge", 5)
        ask_implicitly(model, "p", 2)
        ask(model, "last")
        reasons = {name: model.why(name).reason for name in model.gated()}
        assert reasons == {
            "large": "WaitingForNodes",
            "huge": "ExceedsCluster",
            "last": "WaitingForNodes",
        }

    def test_the_claim_that_kube_scheduler_makes_for_it_is_not_counted_again(self, model, node):
        ask_implicitly(model, "p", 2)
        model.add(claim("made", claim_spec(2)))
        model.get("p")["status"]["extendedResourceClaimStatus"] = {"resourceClaimName": "made"}
        model.edit("Pod", "p", nodeName=node)
        allocate(model, "made", node, 0, 1)
        ask(model, "rest", claim_spec(2))
        ask(model, "last")
        assert model.gated() == ["last"] and model.used(resource=DEVICES) == 4

    def test_a_guarantee_of_its_class_covers_it(self, model):
        model.scheduling = True
        model.queue("owner", guaranteed={DEVICES: 4}, preemption={"delay": "0s"})
        ask(model, "lent", claim_spec(4))
        ask_implicitly(model, "owed", 1, queue="owner")
        model.wait(2)
        assert model.evicted() == ["lent"] and not model.gated()


def test_a_claims_quota_is_not_given_away_while_its_next_payer_is_still_gated(model, node):
    model.queue("team", max={DEVICES: 1})
    ask(model, "bearer")
    ask(model, "other")
    model.eager = False
    model.gang("g", 2, **sharing("bearer"))
    model.deliver()
    model.finish("bearer")
    model.settle()
    assert model.running() == ["g0", "g1"] and model.used(resource=DEVICES) == 1
