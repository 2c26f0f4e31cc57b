"""Seeded histories with a hostile tenant. `MUSTER_TENANTS=0:100000` runs other seeds."""

import os

import pytest

from model.tenant.history import PEER, TENANT, TenantHistory
from model.tenant.play import owners_add_work, play
from muster.api import names

USUAL = 100
SEEDS = range(*map(int, os.environ.get("MUSTER_TENANTS", f"0:{USUAL}").split(":")))


@pytest.mark.parametrize("seed", SEEDS)
def test_a_hostile_tenant_defeats_no_guarantee_and_no_equal(seed):
    # Audits and statuses take half of the time, so a long run has them in every tenth history.
    play(TenantHistory(seed, audited=seed < USUAL or seed % 10 == 0))


@pytest.mark.parametrize("seed", [18040, 18498, 30790, 38719, 39581, 44653, 75357])
def test_a_history_of_a_rare_kind(seed):
    play(TenantHistory(seed))


@pytest.fixture
def history():
    return TenantHistory(0)


def fill_unasked(history, queue):
    marks = {names.ADMITTED_QUEUE_ANNOTATION: queue}
    history.model.pods("held", history.capacity, gated=False, annotations=marks, cpu=1)


def test_an_eviction_of_guaranteed_work_is_noticed(history):
    owners_add_work(history)
    history.model.delete("Pod", min(history.guarantees.expected))
    with pytest.raises(AssertionError, match="is evicted within its guarantee"):
        history.rest()


def test_a_missed_deadline_is_noticed(history):
    fill_unasked(history, TENANT)
    for owner in history.owners:
        history.model.queue(owner, preemption={"policy": "Never"})
    history.rest()
    owners_add_work(history)
    with pytest.raises(AssertionError, match="has missed its deadline"):
        history.wait(60)


def test_an_unequal_share_is_noticed(history):
    history.model.pod("large", namespace=PEER, cpu=history.node_size + 1)
    history.wait(10)
    fill_unasked(history, TENANT)
    with pytest.raises(AssertionError, match="while its equal waits"):
        history.rest()
