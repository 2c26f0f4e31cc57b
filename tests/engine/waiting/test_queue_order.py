"""Whose turn it is within one queue."""

from support.manifests import lasting


def test_priority_comes_first_and_then_age(model):
    model.nodes(cpu=1)
    model.pod("first", cpu=1)
    model.pod("older", cpu=1)
    model.pod("newer", cpu=1)
    model.pod("urgent", cpu=1, priority=5)
    order = []
    while running := model.running():
        order += running
        model.finish(*running)
    assert order == ["first", "urgent", "older", "newer"]


def test_shortest_first_is_bounded_by_overtake_for(model):
    model.nodes(cpu=1)
    model.queue("team", ordering="ShortestFirst", overtakeFor="1m")
    model.pod("first", cpu=1)
    for name, seconds in (("long", 900), ("medium", 50), ("short", 5)):
        model.pod(name, cpu=1, **lasting(seconds))
    model.finish("first")
    assert model.running() == ["short"]
    model.wait(61)
    model.pod("shorter", cpu=1, **lasting(1))
    model.finish("short")
    assert model.running() == ["long"]


def test_thousands_of_shapes_are_all_admitted_as_room_comes(model):
    model.scheduling = False
    model.add(*(model.gated_pod(f"p{n}", cpu=1, memory=f"{n + 1}Ki") for n in range(1500)))
    model.nodes(cpu=100)
    model.wait(6)
    assert len(model.gated()) == 1400
    model.nodes(14, cpu=100)
    model.wait(6)
    assert model.gated() == []
