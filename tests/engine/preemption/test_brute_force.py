"""Preemption on small random clusters, against a search of every set of victims."""

import itertools
import random
from typing import NamedTuple

import pytest

from model.cluster import Model

NODE_CPU = 6


class Running(NamedTuple):
    name: str
    queue: str
    cpu: int
    priority: int
    node: str


class Case:
    def __init__(self, seed):
        rng = random.Random(seed)
        self.model = model = Model({"preemption": {"policy": "Never"}})
        self.nodes = model.nodes(rng.randint(1, 3), cpu=NODE_CPU)
        self.guaranteed = {queue: rng.choice([0, 2, 3, 5]) for queue in "xy"}
        self.limit = rng.choice([100, NODE_CPU * len(self.nodes) - 2])
        model.queue("top", max={"cpu": self.limit})
        for queue, cpu in self.guaranteed.items():
            model.queue(queue, parent="top", guaranteed={"cpu": cpu})
        model.queue("asker", parent="top", guaranteed={"cpu": 6}, preemption={"policy": "Reclaim"})
        self.running = []
        for index in range(10):
            pod = Running(
                f"p{index}",
                rng.choice("xy"),
                rng.randint(1, 4),
                rng.choice([0, 0, 0, 1]),
                rng.choice(self.nodes),
            )
            here = {"kubernetes.io/hostname": pod.node}
            model.pod(
                pod.name, queue=pod.queue, cpu=pod.cpu, priority=pod.priority, nodeSelector=here
            )
            if model.node_of(pod.name):
                self.running.append(pod)
            else:
                model.delete("Pod", pod.name)
            model.wait(rng.randint(1, 9))
        self.rng = rng

    def admits(self, victims, sizes):
        left = [pod for pod in self.running if pod not in victims]
        free = {n: NODE_CPU - sum(pod.cpu for pod in left if pod.node == n) for n in self.nodes}
        return sum(pod.cpu for pod in left) + sum(sizes) <= self.limit and any(
            all(
                sum(s for s, at in zip(sizes, plan, strict=True) if at == n) <= free[n]
                for n in free
            )
            for plan in itertools.product(self.nodes, repeat=len(sizes))
        )

    def lawful(self, victims):
        """In some order, each victim's queue is above its guarantee when that victim goes."""
        for queue, guaranteed in self.guaranteed.items():
            used = sum(pod.cpu for pod in self.running if pod.queue == queue)
            for cpu in sorted(pod.cpu for pod in victims if pod.queue == queue):
                if used <= guaranteed:
                    return False
                used -= cpu
        return all(pod.priority <= 0 for pod in victims)

    def check_victims(self, sizes, admitted):
        victims = {pod for pod in self.running if pod.name in self.model.evicted()}
        assert self.lawful(victims)
        assert admitted or not victims
        assert not any(self.admits(victims - {pod}, sizes) for pod in victims)


@pytest.mark.parametrize("batch", range(4))
def test_a_lone_pod_is_admitted_whenever_it_lawfully_can_be_and_no_victim_is_needless(batch):
    outcomes = set()
    for seed in range(60 * batch, 60 * (batch + 1)):
        case = Case(seed)
        cpu = case.rng.randint(1, 6)
        case.model.pod("asker", queue="asker", cpu=cpu)
        case.model.wait(35)
        sets = (
            s for n in range(len(case.running) + 1) for s in itertools.combinations(case.running, n)
        )
        possible = any(case.lawful(victims) and case.admits(victims, [cpu]) for victims in sets)
        assert bool(case.model.node_of("asker")) == possible, seed
        case.check_victims([cpu], possible)
        outcomes.add((possible, bool(case.model.evicted())))
    assert outcomes == {(True, True), (True, False), (False, False)}


def test_no_victim_of_a_gang_is_needless():
    evictions = 0
    for seed in range(100):
        case = Case(seed)
        sizes = [case.rng.randint(1, 2)] * case.rng.randint(2, 3)
        case.model.gang("g", len(sizes), {"queue": "asker"}, cpu=sizes[0])
        case.model.wait(35)
        case.check_victims(sizes, len(case.model.running("g")) == len(sizes))
        evictions += len(case.model.evicted())
    assert evictions > 50


@pytest.mark.parametrize("seed", range(25))
def test_with_steady_demand_evictions_stop(seed):
    rng = random.Random(seed)
    policy = rng.choice(["Reclaim", "ReclaimAndPriority"])
    model = Model({"preemption": {"policy": policy, "delay": "5s"}, "overtakeFor": "20s"})
    model.nodes(rng.randint(1, 3), cpu=6, gpu=2)
    guarantees = [{}, {"cpu": 3}, {"cpu": 8}, {"nvidia.com/gpu": 2}]
    model.queue("org", guaranteed=rng.choice(guarantees))
    for queue, parent in (("a", "org"), ("b", "org"), ("c", "")):
        model.queue(queue, parent=parent, guaranteed=rng.choice(guarantees))
    wanted = {}
    for queue in rng.sample(["a", "b", "c", "org"], 4):
        for index in range(4):
            size = {"cpu": rng.randint(1, 4), "gpu": rng.choice([None, 1])}
            wanted[f"{queue}{index}"] = size | {"queue": queue, "priority": rng.choice([0, 0, 1])}
            model.pod(f"{queue}{index}", **wanted[f"{queue}{index}"])
    counts = []
    for _ in range(60):
        model.wait(10)
        for name, template in wanted.items():
            if model.get(name)["status"]["phase"] == "Failed":
                model.delete("Pod", name)
                model.pod(name, **template)
        counts.append(len(model.evicted()))
    assert counts[-1] == counts[30]
