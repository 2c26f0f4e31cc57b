"""Random histories. The model audits the engine after every step; this adds what users see."""

from collections import Counter

from hypothesis import HealthCheck, Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule

from model.cluster import Model
from model.pods import is_gated, requests
from muster.api import names
from muster.api.duration import format_time
from support.manifests import pod_group, reservation

QUEUES = st.sampled_from(["a", "b", "top"])
CPUS = st.integers(1, 4)
PICK = st.integers(0, 50)
POLICIES = st.fixed_dictionaries(
    {
        "overtakeFor": st.sampled_from(["0s", "20s", "5m"]),
        "whenFull": st.sampled_from(["Wait", "Wait", "Wait", "ScaleUp"]),
        "ordering": st.sampled_from(["Fifo", "Fifo", "Fair", "StateAware"]),
        "maxRunningApplications": st.sampled_from([None, None, 2]),
        "guaranteed": st.sampled_from([{}, {"cpu": 2}, {"cpu": 4}]),
    }
)
APART = {
    "podAntiAffinity": {
        "requiredDuringSchedulingIgnoredDuringExecution": [
            {
                "labelSelector": {},
                "matchLabelKeys": [names.POD_GROUP_LABEL],
                "topologyKey": "kubernetes.io/hostname",
            }
        ]
    }
}


class Cluster(RuleBasedStateMachine):
    @initialize(a=POLICIES, b=POLICIES, nodes=st.integers(1, 3))
    def begin(self, a, b, nodes):
        self.model = model = Model()
        self.count = 0
        self.highest_max = {"top": 10, "a": 6, "b": 8}
        model.nodes(nodes, cpu=4)
        model.queue("top", max={"cpu": 10})
        model.queue("a", parent="top", max={"cpu": 6}, **a)
        model.queue("b", parent="top", max={"cpu": 8}, **b)
        model.eager = False

    def name(self, prefix):
        self.count += 1
        return f"{prefix}{self.count}x"

    def choose(self, items, pick):
        items = sorted(items)
        return items[pick % len(items)] if items else None

    @rule(
        queue=QUEUES,
        cpu=CPUS,
        priority=st.sampled_from([0, 0, 1]),
        app=st.sampled_from([None, "x", "y"]),
    )
    def pod_arrives(self, queue, cpu, priority, app):
        self.model.pod(self.name("p"), queue=queue, cpu=cpu, priority=priority, app=app, owned=True)

    @rule(queue=QUEUES, cpu=CPUS, size=st.integers(2, 4), apart=st.booleans())
    def gang_arrives(self, queue, cpu, size, apart):
        extra = {"affinity": APART} if apart else {}
        self.model.gang(self.name("g"), size, {"queue": queue}, cpu=cpu, owned=True, **extra)

    @rule(queue=QUEUES, cpu=CPUS, executors=st.integers(1, 2))
    def driver_arrives(self, queue, cpu, executors):
        name = self.name("s")
        roles = [{"name": "d"}, {"name": "e", "minMember": executors, "resources": {"cpu": cpu}}]
        self.model.add(pod_group(name, roles=roles, queue=queue))
        self.model.pod(f"{name}d", group=name, role="d", cpu=1, owned=True)

    @rule(pick=PICK, cpu=CPUS)
    def member_arrives(self, pick, cpu):
        if group := self.choose(self.model.objects["PodGroup"], pick):
            self.model.pod(self.name("m"), group=group.split("/")[1], role="e", cpu=cpu, owned=True)

    @rule(
        queue=QUEUES,
        cpu=CPUS,
        size=st.integers(1, 3),
        mode=st.sampled_from(["AllOrNothing", "Trickle"]),
    )
    def reservation_arrives(self, queue, cpu, size, mode):
        self.model.add(
            reservation(self.name("r"), size, cpu=cpu, queue=queue, mode=mode, ttl="10m")
        )

    @rule(queue=QUEUES, cpu=CPUS, seconds=st.sampled_from([10, 300]), firm=st.booleans())
    def timed_pod_arrives(self, queue, cpu, seconds, firm):
        marks = {
            names.DURATION_ANNOTATION: f"{seconds}s",
            names.PREEMPTIBLE_ANNOTATION: str(not firm).lower(),
        }
        self.model.pod(self.name("t"), queue=queue, cpu=cpu, annotations=marks, owned=True)

    @rule(queue=QUEUES, cpu=CPUS, seconds=st.sampled_from([40, 500]))
    def booking_arrives(self, queue, cpu, seconds):
        start = format_time(self.model.now + seconds)
        self.model.add(
            reservation(self.name("b"), 2, cpu=cpu, queue=queue, startTime=start, ttl="10m")
        )

    @rule(pick=PICK, gang=st.booleans())
    def claimants_arrive(self, pick, gang):
        if key := self.choose(self.model.objects["Reservation"], pick):
            template = {"cpu": 1, "reservation": key.split("/")[1], "owned": True}
            if gang:
                self.model.gang(self.name("c"), 2, **template)
            else:
                self.model.pod(self.name("c"), **template)

    @rule(pick=PICK, replicas=st.integers(0, 3))
    def reservation_is_scaled(self, pick, replicas):
        if key := self.choose(self.model.objects["Reservation"], pick):
            self.model.edit("Reservation", key, replicas=replicas)

    @rule(pick=PICK, phase=st.sampled_from(["Succeeded", "Failed"]))
    def pod_exits(self, pick, phase):
        if name := self.choose(self.model.running(), pick):
            self.model.finish(name, phase=phase)

    @rule(kind=st.sampled_from(["Pod", "Pod", "PodGroup", "Reservation"]), pick=PICK)
    def something_is_deleted(self, kind, pick):
        if key := self.choose(self.model.objects[kind], pick):
            self.model.delete(kind, key)

    @rule()
    def node_joins(self):
        self.model.nodes(cpu=4)

    @rule(pick=PICK)
    def node_is_lost(self, pick):
        if node := self.choose(self.model.objects["Node"], pick):
            pods = self.model.objects["Pod"]
            self.model.delete("Node", node)
            self.model.delete(
                "Pod", *[key for key in pods if pods[key]["spec"].get("nodeName") == node]
            )

    @rule(queue=QUEUES, cpu=st.integers(0, 12))
    def quota_is_edited(self, queue, cpu):
        self.highest_max[queue] = max(self.highest_max[queue], cpu)
        self.model.queue(queue, max={"cpu": cpu})

    @rule(events=st.integers(1, 4), writes=st.integers(0, 4), schedule=st.booleans())
    def some_events_and_writes_get_through(self, events, writes, schedule):
        self.model.deliver(events)
        if writes:
            self.model.write(writes)
        if schedule:
            self.model.schedule()

    @rule(seconds=st.sampled_from([0, 0, 1, 35, 400]))
    def all_settles(self, seconds):
        self.model.settle()
        self.model.wait(seconds)

    @rule()
    def operator_is_killed(self):
        self.model.restart()

    @rule()
    def a_restart_rebuilds_the_same_ledger(self):
        model = self.model
        model.settle()
        model.wait(6)
        before = {
            pod.key: pod.charge.queue.name
            for pod in model.engine.world.pods.values()
            if pod.charge and pod.node_name
        }
        model.restart()
        after = {
            pod.key: pod.charge.queue.name for pod in model.engine.world.pods.values() if pod.charge
        }
        assert before.items() <= after.items()

    @invariant()
    def no_max_is_exceeded_in_the_cluster(self):
        used = Counter()
        for pod in self.model.live():
            if not is_gated(pod):
                queue = pod["metadata"]["annotations"][names.ADMITTED_QUEUE_ANNOTATION]
                used.update(
                    dict.fromkeys(
                        {queue, "top"} if queue != "team" else (), requests(pod).get("cpu", 0)
                    )
                )
        assert all(used[queue] <= 1000 * limit for queue, limit in self.highest_max.items())

    def teardown(self):
        """Let running work end until nothing moves. What is left must be unable to ever start."""
        model = getattr(self, "model", None)
        if model is None:
            return
        model.eager = True
        model.settle()
        idle = 0
        while idle < 3:
            model.wait(1000)
            running = model.running()
            phases = [model.status(k, "Reservation").phase for k in model.objects["Reservation"]]
            idle = 0 if running or "Available" in phases else idle + 1
            model.finish(*running)
        # A part that gathers for ever would be work that can never fit, and must say so.
        for name in model.gated():
            why = model.why(name)
            assert why.reason in NEVER or cannot_complete(model), (name, why)
        for key in model.objects["Reservation"]:
            status = model.status(key, "Reservation")
            assert status.phase in ("Expired", "Infeasible") or cannot_complete(model), status


NEVER = {"ExceedsQuota", "ExceedsCluster", "WaitingForMembers", "WaitingForReservation"}


def cannot_complete(model):
    """With ScaleUp and no autoscaler, work that is too large keeps trying, and holds its quota."""
    return any(
        queue["spec"].get("whenFull") == "ScaleUp" for queue in model.objects["Queue"].values()
    )


TestCluster = Cluster.TestCase
TestCluster.settings = settings(
    max_examples=100,
    phases=[Phase.generate],  # shrinking a failure takes minutes
    stateful_step_count=50,
    deadline=None,
    derandomize=True,
    database=None,
    suppress_health_check=list(HealthCheck),
)
