"""What a tenant may change on its own objects gains it no right that a plain pod lacks."""

import pytest

from model.pods import key_of
from model.workloads import Deployment, run
from muster.api import names
from muster.api.duration import format_time
from support.borrowing import budget
from support.manifests import lasting, pod_group, reservation, resources

DAY = 86400


def mark(model, name, kind="Pod", **metadata):
    model.get(name, kind)["metadata"] |= metadata
    model.edit(kind, name)


def in_seconds(model, seconds):
    return format_time(model.now + seconds)


@pytest.mark.parametrize("restart", ["never", "after the edit", "across the edit"])
def test_a_booking_that_is_moved_takes_no_room_that_it_never_lent(model, restart):
    model.nodes(2, cpu=4)
    model.add(reservation("r", 2, cpu=4, startTime=in_seconds(model, DAY)))
    model.wait(10)
    model.pods("p", 2, cpu=4, **lasting(1000))
    model.wait(10)
    model.eager = restart != "across the edit"
    model.get("r", "Reservation")["metadata"]["generation"] = 2
    model.edit("Reservation", "r", startTime=in_seconds(model, 180))
    if restart != "never":
        model.restart()
    model.wait(300)
    assert model.evicted() == []


@pytest.mark.parametrize("restart", [False, True])
def test_a_booking_that_is_brought_forward_passes_nobody(model, restart):
    model.nodes(cpu=4)
    model.queue("booker")
    model.queue("third")
    model.pod("ending", cpu=4, queue="third", **lasting(1000))
    model.add(reservation("r", cpu=4, queue="booker", startTime=in_seconds(model, DAY)))
    model.wait(10)
    model.pod("waiting", cpu=4)
    model.wait(600)
    model.edit("Reservation", "r", startTime=in_seconds(model, 400))
    if restart:
        model.restart()
    model.wait(390)
    model.finish("ending")
    assert model.running() == ["waiting"]


@pytest.mark.parametrize("restart", [False, True])
def test_a_reservation_made_again_larger_charges_nothing_that_was_not_admitted(model, restart):
    model.nodes(cpu=8)
    model.queue("team", max={"cpu": 2})
    model.queue("other")
    model.add(reservation("r", cpu=1))
    model.pod("claimant", cpu=1, reservation="r")
    model.wait(2 * restart)  # a creationTimestamp has whole seconds
    model.delete("Reservation", "r")
    model.add(reservation("r", cpu=8))
    if restart:
        model.restart()
    model.pod("theirs", cpu=4, queue="other")
    assert (model.used(), model.running()) == (1, ["claimant", "theirs"])


def test_a_reservation_made_again_alike_keeps_its_claimants(model):
    model.nodes(cpu=8)
    model.add(reservation("r", cpu=1))
    model.pod("claimant", cpu=1, reservation="r")
    model.delete("Reservation", "r")
    model.add(reservation("r", cpu=1))
    assert (model.used(), model.status("r", "Reservation").claimed) == (1, 1)


def test_a_gang_cannot_carry_its_places_into_a_full_queue(model):
    model.nodes(cpu=16)
    model.queue("full", max={"cpu": 4})
    model.pod("filler", cpu=3, queue="full")
    roles = [{"name": "first"}, {"name": "later", "minMember": 2, "resources": resources(1)}]
    model.add(pod_group("g", None, roles=roles))
    model.pod("first", cpu=1, group="g", role="first")
    mark(model, "g", "PodGroup", annotations={names.PREFERRED_QUEUE_ANNOTATION: "full"})
    model.pods("later", 2, cpu=1, group="g", role="later")
    assert model.used("full") <= 4


@pytest.mark.parametrize("shield", ["annotation", "label", "deletion"])
def test_a_shield_that_is_raised_on_lent_room_delays_no_firm_booking(model, shield):
    model.nodes(cpu=4)
    model.queue("booker", guaranteed={"cpu": 4}, preemption={"deadline": "10m"})
    model.add(budget("b", 0, {"shielded": "yes"}))
    model.add(reservation("r", cpu=4, queue="booker", startTime=in_seconds(model, 1000)))
    model.pod("p", cpu=4)
    assert model.running() == ["p"]
    metadata = model.get("p")["metadata"]
    if shield == "annotation":
        mark(
            model,
            "p",
            annotations=metadata["annotations"] | {names.PREEMPTIBLE_ANNOTATION: "false"},
        )
    elif shield == "label":
        mark(model, "p", labels=metadata["labels"] | {"shielded": "yes"})
    else:
        model.terminate("p", DAY)
    model.wait(1005)
    assert model.status("r", "Reservation").phase == "Available"


def test_pods_that_stop_slowly_do_not_renew_a_guarantee(model):
    model.nodes(2, cpu=4)
    model.queue("team", guaranteed={"cpu": 4})
    model.queue("borrower")
    model.pod("first", cpu=4)
    model.pod("borrowed", cpu=4, queue="borrower")
    model.terminate("first", DAY)
    model.pod("second", cpu=4)
    model.wait(100)
    assert model.evicted() == []


def test_a_pod_that_names_anothers_owner_takes_nothing_from_its_replicas(model):
    model.nodes(cpu=5)
    model.namespace("hostile")
    web = Deployment(model, "web", cpu=4)
    run(model, web)
    (replica,) = web.pods()
    model.pod("own", cpu=1, namespace="hostile", restartPolicy="Always")
    model.pod("waiting", cpu=4, namespace="hostile")
    mark(model, "hostile/own", ownerReferences=replica["metadata"]["ownerReferences"])
    model.delete("Pod", key_of(replica))
    run(model, web)
    assert (len(web.ready()), model.gated()) == (1, ["waiting"])


def test_a_longer_ttl_displaces_no_other_booking(model):
    model.nodes(cpu=4)
    model.queue("other")
    model.add(reservation("r", cpu=4, startTime=in_seconds(model, 100), ttl="100s"))
    model.wait(1)
    model.add(reservation("theirs", cpu=4, queue="other", startTime=in_seconds(model, 300)))
    model.wait(1)
    model.edit("Reservation", "r", ttl="24h")
    model.wait(61)
    phases = [model.status(name, "Reservation").phase for name in ("r", "theirs")]
    assert phases == ["Infeasible", "Pending"]
