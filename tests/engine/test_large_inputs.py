"""The right outcomes of the inputs whose cost `hack/bench growth` measures."""

from collections import Counter

from muster.api import kinds
from muster.api.duration import format_time
from muster.engine.model.decisions import Ref
from muster_bench.engine import NAMESPACE, Rig
from muster_bench.large_inputs import APART, SPREAD, reserve

GANG = Ref("PodGroup", NAMESPACE, "gang", "gang")


def cluster(nodes, cpu):
    rig = Rig(node_cpu=cpu)
    rig.add_nodes(nodes)
    return rig


def run_for(rig, durations, cpu, **rules):
    for seconds in durations:
        rig.add_pod(0, rig.leaves[0], cpu=cpu, active_deadline_seconds=seconds, **rules)
    return rig.settle()


def phases(rig, refs):
    return Counter(rig.engine.status_of(ref).phase for ref in refs)


def test_1200_bookings_are_honoured_as_far_as_there_is_room_and_lend_it_meanwhile():
    rig = cluster(119, 10)
    refs = [reserve(rig, f"b{n}", 1, start=rig.now + 3600) for n in range(1200)]
    rig.settle()
    assert phases(rig, refs[:1190]) == {"Pending": 1190}
    assert phases(rig, refs[1190:]) == {"Infeasible": 10}
    assert run_for(rig, [600], "1") == 1


def test_bookings_count_on_just_the_running_pods_that_end_in_time():
    rig = cluster(100, 20)
    assert run_for(rig, [600 if n % 50 == 0 else 7200 for n in range(2000)], "1") == 2000
    rig.now += 1
    refs = [reserve(rig, f"b{n}", 1, start=rig.now + 3600) for n in range(50)]
    for _ in range(2):
        rig.settle()
        assert phases(rig, refs) == {"Pending": 40, "Infeasible": 10}
        rig.now += 61


def test_a_gang_of_1000_with_anti_affinity_waits_for_a_node_each():
    rig = cluster(999, 8)
    rig.add_gang("gang", 1000, rig.leaves[0], "1", affinity=APART)
    assert (rig.decide(), phases(rig, [GANG])) == ([], {"Infeasible": 1})
    rig.add_nodes(1000)
    assert len({lift.node for lift in rig.decide()}) == 1000


def test_a_gang_behind_a_backlog_of_unlike_pods_has_its_position():
    rig = cluster(1, 4)
    assert run_for(rig, [100], "4") == 1
    for number in range(1000):  # every other one could never fit
        cpu = f"{3000 + number + number % 2 * 1000}m"
        rig.add_pod(0, rig.leaves[0], cpu=cpu, active_deadline_seconds=10)
    rig.settle()
    rig.now += 1
    rig.add_gang("gang", 2, rig.leaves[0], "2")
    rig.settle()
    status = rig.engine.status_of(GANG)
    assert (status.position, status.start_unknown) == (501, "TooFarBack")


def test_a_large_reservation_says_how_many_of_its_places_would_fit():
    rig = cluster(999, 8)
    ref = reserve(rig, "large", 1000, affinity=APART)
    rig.decide()
    status = rig.engine.status_of(ref)
    assert status.phase == "Infeasible"
    assert "999" in status.message
    assert "anti-affinity" in status.message


def test_a_large_spread_gang_starts_with_the_end_that_was_foreseen():
    rig = cluster(240, 2)
    assert run_for(rig, range(1001, 1031), "2", node_selector={"pool": "p0"}) == 30
    started = rig.now
    rig.add_gang("gang", 200, rig.leaves[0], "2", topology_spread_constraints=SPREAD)
    rig.settle()
    rig.now += 400
    # With 50 in each of the four pools, p0 needs 20 of its pods to end.
    for key in rig.running[:20]:
        rig.settle()
        status = rig.engine.status_of(GANG)
        assert (status.phase, status.estimated_start) == ("Pending", format_time(started + 1020))
        rig.engine.tell(kinds.POD, key, None)
    rig.settle()
    assert phases(rig, [GANG]) == {"Admitted": 1}
