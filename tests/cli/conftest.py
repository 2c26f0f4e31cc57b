"""A model with flavors and racks, and what the commands would read of it."""

import msgspec
import pytest

from model.cluster import Model
from model.commands import listed, snapshot_of
from model.machinery import NAMESPACE
from muster.api import kinds
from muster.cli.snapshot import FLEET
from muster.cli.why.advice import advise
from muster.cli.why.inquiry import add_replay
from muster.cli.why.reported import about_group, about_pod
from support.manifests import GPU, MODEL, RACK, flavor

DRIVER = "gpu.example.com"


class FleetModel(Model):
    def snapshot(self, fleet=True):
        """With the statuses that the operator would have written."""
        census = self.engine.census()
        for kind, status_of in (("Queue", census.status), ("Flavor", census.flavor_status)):
            for name, stored in self.objects[kind].items():
                stored["status"] = msgspec.to_builtins(status_of(name))
        snapshot = snapshot_of(self)
        snapshot.flavors = listed(self, "Flavor")
        snapshot.fleet = {kind: listed(self, kind.name) for kind in FLEET if fleet}
        return snapshot

    def answer(self, name, kind="Pod"):
        snapshot = self.snapshot()
        view = snapshot.tables[kinds.BY_NAME[kind]][f"{NAMESPACE}/{name}"]
        answer = (about_pod if kind == "Pod" else about_group)(view, snapshot)
        add_replay(answer, snapshot, snapshot.fleet, self.now)
        answer.advice = advise(answer)
        return answer

    def devices(self, node, count, **class_spec):
        pool = {"name": node, "generation": 1, "resourceSliceCount": 1}
        devices = [{"name": f"d{index}"} for index in range(count)]
        self._dra("DeviceClass", DRIVER, **class_spec)
        self._dra("ResourceSlice", node, driver=DRIVER, nodeName=node, pool=pool, devices=devices)

    def claim(self, name, count):
        """Return the keywords of a pod that uses it."""
        request = {"name": "gpu", "exactly": {"deviceClassName": DRIVER, "count": count}}
        self._dra("ResourceClaim", name, devices={"requests": [request]})
        return {"resourceClaims": [{"name": "gpu", "resourceClaimName": name}]}

    def _dra(self, kind, name, **spec):
        self.add({"kind": kind, "metadata": {"name": name}, "spec": spec})


@pytest.fixture
def fleet():
    """Queue gpus has 16 H100s in one rack, and 32 A100s in two."""
    model = FleetModel()
    model.add(flavor("h100"), flavor("a100"))
    model.racks = {
        rack: model.nodes(2, gpu=8, labels={MODEL: name, RACK: rack})
        for rack, name in (("r1", "h100"), ("r2", "a100"), ("r3", "a100"))
    }
    h100 = {"name": "h100", "guaranteed": {GPU: 4}, "max": {GPU: 16}}
    model.queue("lab")
    model.queue("gpus", parent="lab", flavors=[h100, {"name": "a100"}])
    return model
