"""A short chaos run, and the same checker on a real cluster that has been damaged by hand."""

import asyncio
import subprocess
import sys

from muster.kube.client import Client
from muster.kube.credentials import Credentials
from muster_chaos.api import until
from muster_chaos.checker import Checker, Rule
from muster_chaos.observer import Observer
from muster_chaos.state import State
from support.cluster import OPERATOR, SYSTEM_NAMESPACE
from support.manifests import pod, pod_group, queue


def test_the_checker_fails_on_a_cluster_that_is_damaged_by_hand(cluster):
    team = cluster.namespace
    operator = cluster.as_user(f"system:serviceaccount:{SYSTEM_NAMESPACE}:{OPERATOR}")
    checker = Checker(State(frozenset({team})))

    def lift(name):
        operator.patch("Pod", name, {"spec": {"schedulingGates": None}})

    async def damage():
        credentials = Credentials(str(cluster.sandbox.kubeconfig))
        async with Client(credentials) as client, Observer(client, checker).running():
            assert not checker.lapses()
            cluster.create(pod("too-large", cpu=3))
            lift("too-large")
            cluster.delete("Pod", "too-large", grace=0)
            cluster.create(pod("member", group="train"))
            lift("member")
            operator.create(pod("orphan", labels={"muster.dev/placeholder": "true"}))
            cluster.create(pod("forgotten", cpu=1))
            await until(lambda: f"{team}/forgotten" in checker.state.pods, "the last pod")
            await checker.settle(patience=0.5)

    cluster.add_nodes(1)
    cluster.create(queue(team, max={"cpu": "2"}))
    cluster.create(pod_group("train", 2))
    with cluster.operator_stopped():
        asyncio.run(damage())
    assert {(found.rule, found.subject) for found in checker.violations} == {
        (Rule.MAX_EXCEEDED, team),
        (Rule.PARTLY_STARTED, f"{team}/train"),
        (Rule.LEFT_GATED, f"{team}/forgotten"),
        (Rule.LEAKED, f"{team}/orphan"),
    }


def test_a_short_run_breaks_no_rule(cluster):
    options = ["--attach", f"--dir={cluster.sandbox.directory}", "--faults=5", "--seed=5"]
    command = [sys.executable, "-m", "muster_chaos", *options]
    result = subprocess.run(command, capture_output=True, text=True, timeout=600, check=False)
    assert result.returncode == 0, result.stdout + result.stderr
    assert result.stdout.endswith(" 0 violations\n")
    for target in ("operator", "webhook", "scheduler", "apiserver", "node"):
        assert f"1 {target} " in result.stdout
