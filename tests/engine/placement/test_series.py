"""Many like members with rules about other pods go where they would go one at a time."""

import os
import random

import pytest

from model.cluster import Model
from model.draws import HOST, PLACEMENT, ZONE, Draws
from model.filters import REQUIRED
from muster.engine.placement import filler as placing
from muster.engine.placement.placer import Placer
from muster.engine.placement.request import Request

SEEDS = range(int(os.environ.get("MUSTER_SERIES", "60")))


def rules(draw):
    def term():
        selected = draw.one({"owner": "g"}, {"owner": "g"}, {"tier": "web"})
        return {"labelSelector": {"matchLabels": selected}, "topologyKey": draw.one(*keys)}

    keys, affinity = (HOST, HOST, "rack", ZONE), {}
    if draw.chance(0.3):
        affinity["podAntiAffinity"] = {REQUIRED: [term()]}
    if draw.chance(0.2):
        affinity["podAffinity"] = {REQUIRED: [term()]}
    strict = {"whenUnsatisfiable": "DoNotSchedule"}
    spreads = [
        term() | strict | {"maxSkew": draw.one(1, 2), "minDomains": draw.one(1, 1, 1, 5)}
        for _ in range(draw.one(0, 1, 1, 2))
    ]
    return {"affinity": affinity, "topologySpreadConstraints": spreads}


def a_request(seed):
    draw, model = Draws(random.Random(seed), set(PLACEMENT)), Model()
    model.eager = model.auditing = False
    model.namespace("team", managed=False)
    nodes = []
    for index in range(draw.one(6, 12, 24)):
        node = draw.node()
        node["labels"] |= {"rack": f"r{index // 2}"} if draw.chance(0.95) else {}
        nodes += model.nodes(**node)
    for index in range(draw.one(0, 2, 6)):
        template = draw.placement(draw.one("g", "other")) | {"cpu": 1, "gpu": None}
        model.pod(f"u{index}", gated=False, nodeName=draw.one(*nodes), **template)
    members = []
    for role in range(draw.one(1, 1, 2)):
        template = draw.placement("g") | {"cpu": 1, "memory": None} | rules(draw)
        members += model.pods(f"g{role}-", draw.one(1, 5, 9, 20), **template)
    model.deliver()
    placer, seats = model.engine.parts[Placer], [model.engine.pods[f"team/{m}"] for m in members]
    return placer, Request(seats, placer.nodes.room({n for s in seats for n in s.requests}))


def test_the_shortcuts_for_large_gangs_change_no_plan():
    fitting = 0
    for seed in SEEDS:
        placer, request = a_request(seed)
        plans = []
        for threshold in (1, 1000):
            with pytest.MonkeyPatch.context() as patch:
                patch.setattr(placing, "_SERIES_FROM", threshold)
                alike = [seat for seat in request.seats if seat.shape is request.seats[0].shape]
                some = placer.place_some(Request(alike, request.room))
                plans.append((placer.place(request).plan, some))
        assert plans[0] == plans[1], f"seed {seed}"
        fitting += bool(plans[0][0])
    assert len(SEEDS) / 5 < fitting < len(SEEDS)
