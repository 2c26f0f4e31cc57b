"""Which flavor work gets, what it is charged to, and what it is told."""

import pytest

from model.machinery import START
from muster.api.duration import format_time
from support.manifests import GPU, MODEL, flavor, lasting, pod_group, reservation

BOTH = [{"name": "h100"}, {"name": "a100"}]
TOLERANT = [{"key": MODEL, "operator": "Exists"}]


def naming(*flavors):
    return {"annotations": {"muster.dev/flavors": ", ".join(flavors)}}


def limited(name, field="max", gpus=8):
    return {"name": name, field: {GPU: gpus}}


def used_in(model, queue="team"):
    return {one.name: int(one.used.get(GPU, 0)) for one in model.status(queue, "Queue").flavors}


@pytest.fixture
def fleet(model):
    model.flavor("h100", 2, tolerations=TOLERANT)
    model.flavor("a100", 3)
    model.queue("team", flavors=BOTH)
    return model


@pytest.mark.parametrize(
    ("listed", "named", "expected"),
    [
        (BOTH, (), "h100"),
        (BOTH[::-1], (), "a100"),
        (BOTH, ("a100", "h100"), "a100"),
        (BOTH[:1], ("a100", "h100"), "h100"),
        (BOTH, ("h200", "a100"), "a100"),
        ([limited("h100", gpus=4), BOTH[1]], (), "a100"),
        (None, (), "a100"),
    ],
)
def test_a_pod_takes_the_first_flavor_that_it_may(fleet, listed, named, expected):
    fleet.queue("team", flavors=listed)
    assert fleet.labels_of([fleet.pod("p", gpu=8, **naming(*named))], MODEL) == [expected]


def test_where_no_order_is_given_a_pod_is_packed_across_flavors(fleet):
    fleet.queue("team", flavors=None)
    fleet.pod("first", gpu=4, **naming("h100"))
    assert fleet.node_of(fleet.pod("p", gpu=4)) == fleet.node_of("first")


def test_a_gang_is_never_split_and_never_waits_for_a_full_flavor(fleet):
    assert fleet.labels_of(fleet.gang("g", 3, gpu=8), MODEL) == ["a100"] * 3
    assert fleet.labels_of(fleet.gang("h", 2, gpu=8), MODEL) == ["h100"] * 2
    fleet.finish("g0", "h0")
    assert fleet.labels_of(fleet.gang("i", 2, gpu=8), MODEL) == [None, None]
    message = fleet.describe("i0")[1]
    assert "this gang in flavor h100: there is room for 1" in message
    assert "this gang in flavor a100: there is room for 1" in message


@pytest.mark.parametrize("overtake_for", ["0s", "1h"])
@pytest.mark.parametrize(("ends", "expected"), [("quota", "h100"), ("nodes0", "a100")])
def test_it_is_woken_by_the_quota_of_one_flavor_or_the_nodes_of_another(
    fleet, overtake_for, ends, expected
):
    fleet.queue("top", flavors=[limited("h100"), BOTH[1]])
    fleet.queue("team", parent="top", overtakeFor=overtake_for)
    fleet.queue("other")
    fleet.pod("quota", queue="top", gpu=8)
    fleet.pods("nodes", 3, queue="other", gpu=8, **naming("a100"))
    assert fleet.labels_of([fleet.pod("p", gpu=8)], MODEL) == [None]
    fleet.finish(ends)
    assert fleet.labels_of(["p"], MODEL) == [expected]


def test_the_first_node_of_a_flavor_wakes_what_waits_for_quota_in_another(model):
    model.flavor("h100")
    model.flavor("a100", 0)
    model.queue("team", flavors=[limited("h100", gpus=1), BOTH[1]])
    model.pods("p", 2, gpu=1)
    model.nodes(gpu=8, labels={MODEL: "a100"})
    assert model.labels_of(["p0", "p1"], MODEL) == ["h100", "a100"]


def test_limits_nest_and_the_max_over_all_flavors_still_counts(fleet):
    fleet.queue("top", flavors=[limited("h100", gpus=2), BOTH[1]], max={GPU: 3})
    fleet.queue("team", parent="top")
    assert fleet.labels_of(fleet.pods("p", 4, gpu=1), MODEL) == ["h100", "h100", "a100", None]
    assert used_in(fleet, "top") == {"h100": 2, "a100": 1}
    fleet.queue("top", flavors=BOTH[1:], max={})
    assert fleet.labels_of(["p3"], MODEL) == ["a100"]


@pytest.mark.parametrize(
    ("spec", "template", "reason", "words"),
    [
        (BOTH, naming("h200"), "ExceedsCluster", "no Flavor is named h200"),
        (BOTH[:1], naming("a100"), "ExceedsQuota", "queue team may not use a100"),
        (
            BOTH,
            naming("a100") | {"nodeSelector": {MODEL: "h100"}},
            "ExceedsCluster",
            "its nodeSelector rules out a100",
        ),
        (BOTH[:1], {"nodeSelector": {MODEL: "a100"}}, "ExceedsQuota", "may not use a100"),
        ([limited("h100", gpus=0)], {}, "ExceedsQuota", f"needs 1 {GPU} in flavor h100"),
    ],
)
def test_work_with_no_flavor_is_told_so_and_blocks_nobody(fleet, spec, template, reason, words):
    fleet.queue("team", flavors=spec, overtakeFor="0s")
    fleet.pod("p", gpu=1, **template)
    assert fleet.describe("p")[0] == reason and words in fleet.describe("p")[1]
    fleet.pod("next", cpu=1)
    assert fleet.running() == ["next"]


def test_a_flavor_that_is_made_later_serves_what_named_it(model):
    model.nodes(gpu=8, labels={MODEL: "h100"})
    model.pod("before", gpu=1)
    model.pod("p", gpu=1, **naming("h100"))
    assert model.notices("UnknownFlavor") == ["no Flavor is named h100; there are none"]
    model.add(flavor("h100"))
    assert used_in(model) == {"h100": 2}
    model.delete("Flavor", "h100")
    assert used_in(model) == {} and model.used(resource=GPU) == 2


def test_a_pod_is_charged_where_it_runs_across_restarts_and_relabelling(fleet):
    fleet.pod("p", gpu=2)
    fleet.scheduling = False
    fleet.pod("unbound", gpu=1, **naming("a100"))
    fleet.restart()
    assert used_in(fleet) == {"h100": 2, "a100": 1}
    fleet.get(fleet.node_of("p"), "Node")["metadata"]["labels"][MODEL] = "a100"
    fleet.edit("Node", fleet.node_of("p"))
    assert used_in(fleet) == {"h100": 0, "a100": 3}
    fleet.restart()
    assert used_in(fleet) == {"h100": 0, "a100": 3}


def test_the_older_of_two_flavors_keeps_a_shared_node_and_the_newer_is_pinned_off_it(model):
    model.flavor("h100", labels={"gpu": "yes"})
    (own,) = model.nodes(gpu=8, labels={"gpu": "yes"})
    model.wait(1)
    model.add(flavor("any", nodeSelector={"gpu": "yes"}))
    model.queue("team", placement="Scheduler")
    assert model.node_of(model.pod("p", gpu=1, cpu=1, **naming("any"))) == own
    assert "they count in h100" in model.engine.census().flavor_status("any").message


@pytest.mark.parametrize(("workers", "expected"), [(1, ["h100", "h100"]), (2, ["a100", "a100"])])
def test_roles_that_can_share_a_flavor_do(fleet, workers, expected):
    fleet.add(pod_group("g", roles=[{"name": "head"}, {"name": "work", "minMember": workers}]))
    head = fleet.pod("head", group="g", role="head", gpu=4)
    pods = fleet.pods("w", workers, group="g", role="work", gpu=8)
    assert fleet.labels_of([head, pods[-1]], MODEL) == expected


def test_roles_that_no_one_flavor_can_hold_get_one_each(fleet):
    fleet.add(pod_group("g", roles=[{"name": "a", "minMember": 3}, {"name": "b", "minMember": 2}]))
    pods = [
        *fleet.pods("a", 3, group="g", role="a", gpu=8),
        *fleet.pods("b", 2, group="g", role="b", gpu=8),
    ]
    assert fleet.labels_of(pods, MODEL) == ["a100"] * 3 + ["h100"] * 2


@pytest.mark.parametrize("restart", [False, True])
def test_a_later_member_waits_for_the_gangs_flavor(fleet, restart):
    fleet.gang("g", 2, gpu=8)
    if restart:
        fleet.restart()
    assert fleet.labels_of([fleet.pod("late", group="g", gpu=8)], MODEL) == [None]
    fleet.finish("g0")
    assert fleet.labels_of(["late"], MODEL) == ["h100"]


def test_executors_that_follow_a_driver_without_gpus_agree_on_one_flavor(fleet):
    fleet.nodes(cpu=4)
    assert fleet.labels_of(fleet.gang("g", 1, cpu=1), MODEL) == [""]
    assert fleet.labels_of(fleet.pods("e", 3, group="g", gpu=8), MODEL) == ["h100", "h100", None]


def test_a_reservation_keeps_to_one_flavor_and_its_pods_get_the_tolerations(fleet):
    fleet.add(reservation("room", 2, gpu=8, mode="Trickle"))
    assert used_in(fleet) == {"h100": 16, "a100": 0}
    fleet.edit("Reservation", "room", replicas=3)
    assert fleet.labels_of(fleet.pods("p", 2, gpu=8, reservation="room"), MODEL) == ["h100"] * 2
    assert used_in(fleet) == {"h100": 16, "a100": 0}


def test_bookings_fill_one_flavor_and_then_the_next(fleet):
    start = format_time(START + 3600)
    fleet.add(*(reservation(name, 2, gpu=8, startTime=start) for name in "abc"))
    assert [fleet.status(name, "Reservation").phase for name in "abc"] == [
        "Pending",
        "Pending",
        "Infeasible",
    ]
    fleet.wait(3600)
    assert used_in(fleet) == {"h100": 16, "a100": 16}


def test_room_gathers_in_the_flavor_that_will_be_free_first(fleet):
    fleet.queue("team", overtakeFor="0s")
    fleet.pod("long", gpu=1, **lasting(900))
    fleet.pods("short", 2, gpu=8, **lasting(100, **naming("a100")["annotations"]))
    gang = fleet.gang("g", 2, gpu=8)
    assert fleet.status("g").estimated_start == format_time(START + 100)
    assert fleet.labels_of([fleet.pod("p", gpu=8)], MODEL) == ["h100"]
    assert fleet.labels_of([fleet.pod("quick", gpu=8, **lasting(50))], MODEL) == ["a100"]
    fleet.finish("quick", "short0")
    assert fleet.labels_of(gang, MODEL) == ["a100"] * 2


def test_scale_up_tries_each_flavor_in_turn_across_a_restart(model):
    model.flavor("h100", 0)
    model.flavor("a100", 0)
    model.queue("team", flavors=BOTH, whenFull="ScaleUp", scaleUpTimeout="1m")
    model.gang("g", 2, gpu=8)

    def asked():
        return {place["spec"]["nodeSelector"][MODEL] for place in model.placeholders()}

    assert asked() == {"h100"}
    model.wait(65)
    model.restart()
    model.wait(10)
    assert asked() == {"a100"}
    model.nodes(2, gpu=8, labels={MODEL: "a100"})
    assert model.running() == ["g0", "g1"]


def test_a_lone_pod_under_scale_up_keeps_its_placeholder_across_a_restart(model):
    model.flavor("h100", 0)
    model.flavor("a100", 0)
    model.queue("team", flavors=BOTH, whenFull="ScaleUp")
    model.pod("p", gpu=8)
    model.restart()
    assert len(model.placeholders()) == 1
    model.nodes(gpu=8, labels={MODEL: "h100"})
    assert model.running() == ["p"] and not model.placeholders()


def test_scale_up_takes_a_free_flavor_first(model):
    model.flavor("h100", 0)
    model.flavor("a100", 1)
    model.queue("team", flavors=BOTH, whenFull="ScaleUp")
    assert model.labels_of([model.pod("p", gpu=8)], MODEL) == ["a100"]


class TestGuarantees:
    @pytest.fixture(autouse=True)
    def queues(self, fleet):
        fleet.queue(
            "owner", flavors=[limited("h100", "guaranteed"), BOTH[1]], preemption={"delay": "0s"}
        )

    def lend_all(self, fleet):
        """The second is the newest on an H100."""
        for number in range(5):
            fleet.pod(f"lent{number}", gpu=8, cpu=1)
            fleet.wait(1)

    def test_a_free_flavor_is_used_before_anything_is_evicted(self, fleet):
        fleet.pods("lent", 2, gpu=8)
        fleet.pod("p", queue="owner", gpu=8)
        fleet.wait(5)
        assert fleet.labels_of(["p"], MODEL) == ["a100"] and not fleet.evicted()

    def test_what_is_lent_is_taken_back_in_its_flavor_and_no_further(self, fleet):
        self.lend_all(fleet)
        fleet.pods("p", 2, queue="owner", gpu=8)
        fleet.wait(30)
        assert fleet.labels_of(["p0", "p1"], MODEL) == ["h100", None]
        assert fleet.evicted() == ["lent1"]

    @pytest.mark.parametrize(
        ("spec", "victims"),
        [
            ({"flavors": [limited("h100", "guaranteed", 16), BOTH[1]]}, []),
            ({"flavors": [BOTH[0], limited("a100", "guaranteed", 24)]}, ["lent1"]),
            ({"guaranteed": {GPU: 40}}, []),
            ({"guaranteed": {GPU: 40, "cpu": 1}}, []),
            ({"guaranteed": {GPU: 32}}, ["lent1"]),
        ],
    )
    def test_a_guarantee_shields_work_in_its_flavor_or_in_all(self, fleet, spec, victims):
        fleet.queue("team", **spec)
        self.lend_all(fleet)
        fleet.pod("p", queue="owner", gpu=8)
        fleet.wait(30)
        assert fleet.evicted() == victims

    def test_borrowing_is_shown_by_flavor(self, fleet):
        fleet.pods("p", 3, queue="owner", gpu=8)
        status = fleet.status("owner", "Queue")
        assert status.borrowed == {GPU: "16"}
        assert [one.borrowed for one in status.flavors] == [{GPU: "8"}, {GPU: "8"}]

    def test_a_queue_under_its_guarantee_in_a_flavor_goes_first(self, fleet):
        fleet.queue("owner", preemption={"policy": "Never"})
        fleet.queue("idle")
        fleet.pods("lent", 2, gpu=8)
        fleet.pods("own", 3, queue="owner", gpu=8)
        fleet.pod("older", queue="idle", gpu=8)
        fleet.pod("p", queue="owner", gpu=8)
        fleet.finish("lent0")
        assert fleet.gated() == ["older"]


def test_fair_order_weighs_each_flavor_by_its_own_size(model):
    model.flavor("h100", 1)
    model.flavor("a100", 4)
    for queue, gpus, name in (("rare", 6, "h100"), ("plenty", 8, "a100"), ("team", 2, "h100")):
        model.queue(queue)
        model.pod(queue, queue=queue, gpu=gpus, **naming(name))
    for queue in ("rare", "plenty"):
        model.pod(f"{queue}-next", queue=queue, gpu=2, **naming("h100"))
    model.finish("team")
    assert model.gated() == ["rare-next"]


def test_room_gathers_in_a_flavor_that_no_service_holds(fleet):
    fleet.queue("team", overtakeFor="0s")
    fleet.pod("service", gpu=1, restartPolicy="Always")
    fleet.pods("job", 3, gpu=8, **naming("a100"))
    gang = fleet.gang("g", 2, gpu=8)
    fleet.pods("later", 2, gpu=8, **naming("a100"))
    fleet.finish("job0")
    fleet.finish("job1")
    assert fleet.labels_of(gang, MODEL) == ["a100"] * 2


def test_roles_with_long_lists_of_their_own_share_the_last_flavor_if_it_is_free(model):
    listed = [f"f{number}" for number in range(8)]
    for name in listed:
        model.flavor(name, gpu=4)
    model.pods("full", 7, gpu=4)
    roles = [{"name": f"r{n}", "flavors": listed[:n] + listed[n + 1 :]} for n in range(2, 6)]
    model.add(pod_group("g", roles=roles))
    pods = [model.pod(role["name"], group="g", role=role["name"], gpu=1) for role in roles]
    assert model.labels_of(pods, MODEL) == ["f7"] * 4


class TestLaterMembers:
    @pytest.fixture(autouse=True)
    def driver(self, fleet):
        fleet.nodes(cpu=4)
        fleet.gang("g", 1, cpu=1)

    def test_one_that_can_never_fit_holds_up_no_other(self, fleet):
        fleet.pod("huge", group="g", gpu=9)
        fleet.pod("small", group="g", gpu=1)
        assert fleet.gated() == ["huge"]

    def test_those_that_follow_are_told_what_the_first_waits_for(self, fleet):
        fleet.pods("e", 2, group="g", gpu=9)
        reason, message = fleet.describe("e1")
        assert reason == "ExceedsCluster" and "pod e0 of its gang goes first" in message

    def test_one_goes_first_once_a_node_for_it_has_come(self, fleet):
        fleet.pod("huge", group="g", gpu=32)
        fleet.pod("large", group="g", gpu=16)
        fleet.nodes(gpu=16, labels={MODEL: "a100"})
        assert fleet.gated() == ["huge"]
