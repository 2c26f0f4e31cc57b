"""The watch and the write queue, on the real API server behind a proxy that misbehaves."""

import asyncio
from functools import partial

import pytest

from muster.api.objects import Object
from muster.kube.client import Client
from muster.kube.credentials import Credentials
from muster.kube.watch import Watch
from muster.kube.writes import Urgency, Write, WriteQueue
from support.accounts import add_account, write_kubeconfig
from support.proxy import RETRY_AFTER, Proxy
from support.waiting import eventually


class Link:
    """A client with a token file, and what its watch of labelled ConfigMaps has been told."""

    def __init__(self, cluster, proxy, directory):
        self.cluster, self.proxy = cluster, proxy
        self.token = directory / "token"
        self.token.write_text(add_account(cluster, "client", "edit"))
        user = {"tokenFile": str(self.token)}
        self.kubeconfig = write_kubeconfig(cluster, directory / "config", user, proxy.url)
        self.credentials = Credentials(str(self.kubeconfig))
        self.path = cluster.path("ConfigMap")
        self.told = []
        self.outcomes = []

    def add(self, name):
        metadata = {"name": name, "labels": {"watched": "true"}}
        self.cluster.create({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata})

    def watch(self, scenario):
        async def follow(client):
            watch = Watch(
                client,
                self.path,
                Object,
                lambda item: self.told.append(f"+{item.metadata.name}"),
                lambda key: self.told.append(f"-{key.split('/')[1]}"),
                {"labelSelector": "watched"},
            )
            watch.lifetime = 1
            await watch.run()

        self._beside(follow, scenario)

    def write(self, patches, **options):
        """Send (name, data) patches through one queue, and wait for every outcome."""

        async def send(client):
            queue = WriteQueue(lambda: True, concurrency=8)
            for name, data in patches:
                patch = partial(client.patch, f"{self.path}/{name}", {"data": data})
                queue.submit(Write(name, "", Urgency.ADMIT, patch, self.outcomes.append, **options))
            await queue.run()

        self._beside(send, lambda: eventually(lambda: len(self.outcomes) == len(patches)))

    def wait_told(self, *changes):
        eventually(lambda: self.told == list(changes), explain=lambda: str(self.told))

    def _beside(self, loop, scenario):
        async def both():
            async with Client(self.credentials) as client, asyncio.TaskGroup() as group:
                task = group.create_task(loop(client))
                await asyncio.to_thread(scenario)
                task.cancel()

        asyncio.run(both())


@pytest.fixture
def link(cluster, tmp_path):
    with Proxy(cluster.sandbox.kubeconfig).running() as proxy:
        yield Link(cluster, proxy, tmp_path)


def refusing(*statuses, when=lambda _: True):
    """A rule that refuses the next matching calls, one for each status."""
    left = iter(statuses)
    return lambda call: next(left, None) if when(call) else None


def test_after_410_a_watch_reports_what_was_deleted_or_recreated_in_the_gap(link):
    def scenario():
        link.wait_told("+deleted", "+kept", "+recreated")
        link.told.clear()
        link.proxy.rule = lambda _: 503
        eventually(lambda: link.proxy.calls[-1].status == 503)
        link.cluster.delete("ConfigMap", "deleted")
        link.cluster.delete("ConfigMap", "recreated")
        link.add("recreated")
        link.add("new")
        link.proxy.rule = refusing(410)
        link.wait_told("+new", "-recreated", "+recreated", "-deleted")

    for name in ("deleted", "kept", "recreated"):
        link.add(name)
    link.watch(scenario)
    assert sum(not call.is_watch and call.status == 200 for call in link.proxy.calls) == 2


def test_a_watch_leaves_a_silent_connection_and_misses_nothing(link):
    def mute_one(call):
        call.muted = call.is_watch and not any(other.muted for other in link.proxy.calls)

    def scenario():
        eventually(lambda: any(call.muted for call in link.proxy.calls))
        link.cluster.delete("ConfigMap", "old")
        link.add("new")
        link.wait_told("+old", "-old", "+new")

    link.add("old")
    link.proxy.rule = mute_one
    link.watch(scenario)
    # It went on from its last version, with no second list.
    assert sum(not call.is_watch and call.status == 200 for call in link.proxy.calls) == 1


def test_a_watch_waits_as_long_as_retry_after_says(link):
    link.add("one")
    link.proxy.rule = refusing(429)
    link.watch(lambda: link.wait_told("+one"))
    refused, repeated, *_ = link.proxy.calls
    assert repeated.at - refused.at >= RETRY_AFTER


def test_a_revoked_token_is_replaced_by_the_one_in_its_file(link):
    link.cluster.delete("ServiceAccount", "client")
    link.token.write_text(add_account(link.cluster, "client", "edit"))
    link.add("one")
    link.watch(lambda: link.wait_told("+one"))
    assert link.proxy.calls[0].status == 401


def test_a_watch_outlasts_credentials_that_cannot_be_read_for_a_while(link):
    def scenario():
        eventually(lambda: len(link.proxy.calls) >= 3)
        link.kubeconfig.write_text(config)
        link.proxy.rule = lambda _: None
        link.wait_told("+one")

    link.add("one")
    config = link.kubeconfig.read_text()
    link.kubeconfig.unlink()
    link.proxy.rule = lambda _: 401
    link.watch(scenario)
    assert link.told == ["+one"]


def test_a_throttled_write_waits_keeps_its_order_and_delays_no_other_object(link):
    link.add("slow")
    link.add("other")
    link.proxy.rule = refusing(429, when=lambda call: call.path.endswith("/slow"))
    link.write([("slow", {"step": "1"}), ("slow", {"step": "2"}), ("other", {"step": "1"})])

    refused, repeated, _ = (call for call in link.proxy.calls if call.path.endswith("/slow"))
    (other,) = (call for call in link.proxy.calls if call.path.endswith("/other"))
    assert link.outcomes == [None] * 3
    assert repeated.at - refused.at >= RETRY_AFTER
    assert other.at < repeated.at
    assert link.cluster.get("ConfigMap", "slow")["data"] == {"step": "2"}


def test_a_conflict_is_retried_only_if_the_writer_asks(link):
    link.add("one")
    link.proxy.rule = refusing(409)
    link.write([("one", {"step": "1"})])
    assert link.outcomes.pop().status == 409

    link.proxy.rule = refusing(409, 409, 503)
    link.write([("one", {"step": "2"})], should_retry=lambda error: error.status != 404)
    assert link.outcomes == [None]
    assert [call.status for call in link.proxy.calls] == [409, 409, 409, 503, 200]
