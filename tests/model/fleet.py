"""Random histories on a GPU fleet: the usual events, on objects that gain flavors and racks."""

import random
from collections import Counter, defaultdict

from model import promises
from model.cluster import Model
from model.history import History
from model.pods import admitted_queue, bound_to, is_daemon, is_place, key_of, requests
from muster.api import names
from muster.api.quantity import parse_resources
from support.manifests import MODEL, RACK, flavor

FLAVORS = ("a", "b")
_TAINT = {"key": MODEL, "effect": "NoSchedule"}
_TOPOLOGIES = (
    *(None, {"required": RACK}, {"required": RACK}, {"preferred": RACK}),
    {"slices": {"size": 2, "required": RACK}},
)


class Fleet(Model):
    """What an object gains depends on its name alone, so one that is made again is the same."""

    def __init__(self, seed, **settings):
        self.seed = seed
        super().__init__(**settings)
        tolerations = [{"key": MODEL, "operator": "Exists"}]
        self.add(flavor("a"), flavor("b", tolerations=tolerations))

    def add(self, *items):
        super().add(*map(self._gaining, items))

    def _gaining(self, item):
        metadata, spec = item["metadata"], dict(item.get("spec", {}))
        chance = random.Random(f"{self.seed}/{metadata['name']}")
        named = chance.choice(((), (), (), ("a",), ("b", "a")))
        match item["kind"]:
            case "Node":
                drawn = {RACK: chance.choice("xy"), MODEL: chance.choice("aabbc")}
                metadata = metadata | {"labels": (labels := drawn | metadata["labels"])}
                spec["taints"] = spec["taints"] + [_TAINT] * (labels[MODEL] == "b")
            case "Queue" if chance.random() < 0.7:
                listed = chance.sample(FLAVORS, chance.choice((1, 2, 2, 2)))
                spec["flavors"] = [_quota(chance, name) for name in listed]
                spec["placement"] = chance.choice(("PackDevices", "Pack", "Scheduler"))
            case "PodGroup" | "Reservation":
                topology = chance.choice(_TOPOLOGIES)
                if topology and not ("slices" in topology and spec.get("mode") == "Trickle"):
                    spec["topology"] = topology
                spec["flavors"] = list(named)
            case "Pod" if named and not {
                names.POD_GROUP_LABEL,
                names.PLACEHOLDER_LABEL,
            }.intersection(metadata["labels"]):
                marks = metadata["annotations"] | {names.FLAVORS_ANNOTATION: ",".join(named)}
                metadata = metadata | {"annotations": marks}
        return item | {"metadata": metadata, "spec": spec}

    def flavor_of(self, pod):
        node = self.objects["Node"].get(bound_to(pod))
        model = node and node["metadata"]["labels"][MODEL]
        return model if model in FLAVORS else node and ""


class FleetHistory(History):
    def __init__(self, seed):
        super().__init__(seed)
        self.model = Fleet(seed, nominate=self.model.settings.nominate)
        self.model.eager, self.model.preempting = False, True
        self.node_kinds = [{RACK: rack, MODEL: model} for model in "cab" for rack in "xy"]

    def check(self):
        promises.no_gang_stays_in_part(self)
        promises.no_max_is_exceeded(self)
        flavor_limits_hold(self.model)
        groups_keep_together(self.model)


def flavor_limits_hold(model):
    used = defaultdict(Counter)
    for pod in filter(admitted_queue, model.live()):
        if name := model.flavor_of(pod):
            given = pod["metadata"]["annotations"].get(names.ADMITTED_FLAVOR_ANNOTATION)
            assert given == name, f"{key_of(pod)} was admitted to {given}, and runs in {name}"
            used[admitted_queue(pod), name].update(requests(pod))
        named = pod["metadata"]["annotations"].get(names.FLAVORS_ANNOTATION)
        if named and name is not None and not is_daemon(pod):
            assert name in named.split(","), f"{key_of(pod)} runs in {name!r}, not in {named}"
    for queue, stored in model.objects["Queue"].items():
        for entry in stored["spec"].get("flavors", ()):
            for resource, limit in parse_resources(entry.get("max", {})).items():
                amount = used[queue, entry["name"]][resource]
                assert amount <= limit, f"queue {queue} is past its max in flavor {entry['name']}"


def groups_keep_together(model):
    flavors, racks = defaultdict(set), defaultdict(set)
    for pod in filter(admitted_queue, model.live()):
        labels, kind = pod["metadata"]["labels"], "PodGroup"
        name = labels.get(names.POD_GROUP_LABEL)
        if is_place(pod):
            kind, name, _ = pod["metadata"]["annotations"][names.HOLDER_ANNOTATION].split("/")
        group = model.objects[kind].get(f"team/{name}")
        if not group or model.flavor_of(pod) is None or "deletionTimestamp" in pod["metadata"]:
            continue
        if not is_place(pod):
            alike = repr((pod["spec"]["containers"], labels.get(names.ROLE_LABEL)))
            flavors[name, alike, pod["spec"].get("priority")].add(model.flavor_of(pod))
        if group["spec"].get("topology", {}).get("required"):
            racks[name].add(model.objects["Node"][bound_to(pod)]["metadata"]["labels"][RACK])
    for group, found in (*flavors.items(), *racks.items()):
        assert len(found) == 1, f"{group} is split over {sorted(found)}"


def _quota(chance, name):
    limits = chance.choice(({}, {}, {"max": {"cpu": 6}}, {"max": {"cpu": 4, "nvidia.com/gpu": 2}}))
    return {"name": name, **limits, **chance.choice(({}, {"guaranteed": {"cpu": 3}}))}
