import pytest

from model.cluster import Model
from support.manifests import lasting


@pytest.fixture
def model():
    return Model()


@pytest.fixture(params=["nodes", "quota"])
def gathering(request, model):
    """Of 4 CPUs, 2 are taken for 100 s, and a gang that needs 3 may no longer be overtaken."""
    model.nodes(4 if request.param == "nodes" else 8, cpu=1)
    model.queue("team", overtakeFor="0s", max={"cpu": 4} if request.param == "quota" else {})
    model.pods("first", 2, cpu=1, **lasting(100))
    model.gang("g", 3, cpu=1, **lasting(50))
    return model
