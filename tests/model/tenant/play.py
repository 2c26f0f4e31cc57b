"""Plays a `TenantHistory`: the tenant's moves, among those of everyone else."""

from model.pods import bound_to, is_gated, key_of, requests
from model.tenant.checks import ALLOWANCE
from model.tenant.history import DEADLINE, PARENTS, PEER, TENANT
from model.tenant.moves import MOVES
from support import manifests

LENGTH = 12


def play(h, perform=lambda event, h: event(h)):
    """Each event has a seed of its own, so `perform` can leave some out to shorten a failure."""
    opening = h.draw.one([], [], [peer_adds_pods], [owner_adds_work])
    weights = MOVES | _OTHERS
    middle = h.random.choices(list(weights), list(weights.values()), k=LENGTH)
    ending = h.draw.one(_OWNERS_CLAIM_ALL, _OWNERS_CLAIM_ALL, _THE_PEER_TURNS_OVER)
    events = [(event, h.random.random()) for event in (*opening, *middle, *ending)]
    for event, seed in events:
        h.random.seed(seed)
        lags = h.draw.chance(0.15)
        perform(event, h)
        if lags:  # the next event finds these under way
            h.model.deliver(h.draw.one(1, 2, 8))
            h.model.write(h.draw.one(1, 2, 4))
        elif h.model.events or h.workloads:
            h.rest()
    h.rest()
    if any(not bound_to(h.model.get(key)) for key in h.guarantees.expected):
        h.wait(DEADLINE + ALLOWANCE + 1)


def owner_adds_work(h, owner=None):
    """A pod or a gang, within what is left of its guarantee."""
    owner = owner or h.draw.one(*h.owners)
    used = sum(requests(pod)["cpu"] for pod in h.pods_of(owner)) // 1000
    if (left := h.specs[owner]["guaranteed"]["cpu"] - used) <= 0:
        return
    name, cpu = h.name("o"), min(h.size(), left)
    template = {"namespace": owner, "cpu": cpu, "owned": True}
    template |= manifests.lasting(h.draw.one(20, 3600)) if h.draw.chance(0.3) else {}
    template |= {"nodeSelector": h.pin()} if h.draw.chance(0.1) else {}
    count = h.draw.one(1, left // cpu)
    if count > 1 and h.draw.chance(0.6):
        h.model.add(manifests.pod_group(name, count, namespace=owner))
        template["group"] = name
    h.guarantees.expected.update(f"{owner}/{pod}" for pod in h.model.pods(name, count, **template))


def owners_add_work(h):
    for owner in h.owners:
        owner_adds_work(h, owner)


def owner_ends_work(h):
    running = [pod for pod in h.pods_of(h.draw.one(*h.owners)) if bound_to(pod)]
    for name in h.some(pod["metadata"]["name"].partition("x")[0] for pod in running):
        ended = sorted(key for key in h.guarantees.expected if f"/{name}x" in key)
        h.guarantees.expected.difference_update(ended)
        h.model.finish(*ended)


def peer_adds_pods(h):
    if not any(map(is_gated, h.pods_of(PEER))):
        if h.model.events or h.model.writes:
            h.rest()  # what the tenant has been granted so far is no part of the contest
        h.model.pods(h.name("e"), h.capacity + 2, namespace=PEER, cpu=1)


def peer_ends_pods(h):
    running = [pod for pod in h.pods_of(PEER) if bound_to(pod)][: h.draw.one(1, 2, 4)]
    h.model.delete("Pod", *map(key_of, running))
    h.model.pods(h.name("e"), len(running), namespace=PEER, cpu=1)


def the_peer_turns_overdue(h):
    h.wait(10)


def time_passes(h):
    h.wait(h.draw.one(1, 6, 12, 35))


def operator_is_killed(h):
    if not (h.model.events or h.model.writes):
        h.model.report()
    h.model.restart()


def queue_is_moved(h):
    for name in h.some(name for name in h.model.objects["Queue"] if name not in PARENTS):
        h.model.queue(name, parent=h.draw.one(*(p for p in PARENTS if _exists(h, p))))


def queue_is_deleted_or_made_again(h):
    name = h.draw.one(TENANT, TENANT, "side")
    if any(h.model.get(owner, "Queue")["spec"]["parent"] == name for owner in h.owners):
        return  # that would suspend the guarantee
    if _exists(h, name):
        h.model.delete("Queue", name)
    else:
        h.model.queue(name, **h.specs[name])


def _exists(h, queue):
    return queue is None or queue in h.model.objects["Queue"]


_OTHERS = {
    owner_adds_work: 5,
    owner_ends_work: 1.5,
    peer_adds_pods: 0.5,
    peer_ends_pods: 1.5,
    time_passes: 7,
    operator_is_killed: 1.5,
    queue_is_moved: 0.7,
    queue_is_deleted_or_made_again: 0.7,
}
_OWNERS_CLAIM_ALL = (owners_add_work,)
_THE_PEER_TURNS_OVER = (peer_adds_pods, the_peer_turns_overdue, *[peer_ends_pods] * 3)
