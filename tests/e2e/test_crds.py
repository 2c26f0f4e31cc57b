"""The CRDs' schemas beside the typed views, and as kubectl presents them."""

from collections.abc import Iterator

import msgspec
import pytest

from muster.api import crds
from support.cluster import Cluster
from support.manifests import (
    Manifest,
    flavor,
    pod_group,
    queue,
    reservation,
)
from support.rest import Rest

KINDS = ("Flavor", "Queue", "PodGroup", "Reservation")


def schema_of(admin: Rest, kind: str) -> Manifest:
    definition = admin.get("CustomResourceDefinition", f"{kind.lower()}s.muster.dev")
    return definition["spec"]["versions"][0]["schema"]["openAPIV3Schema"]


def fields_of(schema: Manifest, path: str = "") -> Iterator[tuple[str, Manifest]]:
    for name, field in schema.get("items", schema).get("properties", {}).items():
        yield f"{path}.{name}", field
        yield from fields_of(field, f"{path}.{name}")


def test_queue_spec_gets_no_defaults(admin: Rest) -> None:
    defaults = [path for path, field in fields_of(schema_of(admin, "Queue")) if "default" in field]
    assert defaults == []
    bare = queue("q")
    del bare["spec"]
    assert not admin.create(bare, dry_run=True).get("spec")


def test_defaults_are_those_that_the_operator_assumes(admin: Rest) -> None:
    group = admin.create(pod_group("g", roles=[{"name": "a"}]), dry_run=True)["spec"]
    assert group == {
        "roles": [{"name": "a", "minMember": crds.Role(name="a").min_member}],
        "timeout": crds.PodGroupSpec().timeout,
        "onTimeout": crds.PodGroupSpec().on_timeout,
    }
    held = admin.create(reservation("r", replicas=None), dry_run=True)["spec"]
    assumed = crds.ReservationSpec()
    assert held["replicas"] == assumed.replicas
    assert (held["mode"], held["ttl"]) == (assumed.mode, assumed.ttl)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("part", ["Spec", "Status"])
def test_schema_has_the_fields_of_the_typed_view(admin: Rest, kind: str, part: str) -> None:
    """The API server would silently drop a status field that the schema lacks."""
    viewed = {field.encode_name for field in msgspec.structs.fields(getattr(crds, kind + part))}
    assert set(schema_of(admin, kind)["properties"][part.lower()]["properties"]) == viewed


def test_short_names_show_status_in_columns(cluster: Cluster) -> None:
    waits = [{"type": "Admitted", "status": "False", "reason": "WaitingForQuota"}]
    paused = [{"type": "Ready", "status": "True", "reason": "Paused"}]
    common = {"queue": "q", "phase": "Pending", "conditions": waits}
    cases = {
        "flavor": (
            flavor("f"),
            {"nodes": 3, "conditions": [paused[0] | {"reason": "Active"}]},
            "NAME=f NODES=3 STATE=Active",
        ),
        "mq": (
            queue("q", parent="top", max={"cpu": "4"}),
            {"runningPods": 2, "waitingPods": 3, "used": {"cpu": "1"}, "conditions": paused},
            'NAME=q PARENT=top RUNNING=2 WAITING=3 USED={"cpu":"1"} MAX={"cpu":"4"} STATE=Paused',
        ),
        "mpg": (
            pod_group("g", 4),
            common | {"minMember": 4, "members": 3, "bound": 0},
            "NAME=g QUEUE=q PHASE=Pending MIN=4 MEMBERS=3 BOUND=0 REASON=WaitingForQuota",
        ),
        "mrsv": (
            reservation("r", 5),
            common | {"reserved": 2, "claimed": 1},
            "NAME=r QUEUE=q PHASE=Pending REPLICAS=5 RESERVED=2 CLAIMED=1 REASON=WaitingForQuota",
        ),
    }
    cluster.create(queue("top"))
    with cluster.operator_stopped():
        for short, (manifest, status, expected) in cases.items():
            name = cluster.create(manifest)["metadata"]["name"]
            cluster.patch(manifest["kind"], name, {"status": status}, subresource="status")
            header, row = map(str.split, cluster.kubectl("get", short, name).stdout.splitlines())
            cells = [f"{title}={cell}" for title, cell in zip(header, row, strict=True)]
            assert cells[:-1] == expected.split()
    listed = cluster.kubectl("get", "muster", "--output=name").stdout.split()
    assert "flavor.muster.dev/f" in listed
    assert {"queue.muster.dev/q", "podgroup.muster.dev/g", "reservation.muster.dev/r"} < set(listed)


@pytest.mark.parametrize("kind", KINDS)
def test_every_field_is_described(admin: Rest, kind: str) -> None:
    bare = [
        path
        for path, field in fields_of(schema_of(admin, kind))
        if path.startswith((".spec", ".status")) and not field.get("description")
    ]
    assert bare == []


def test_kubectl_explain(cluster: Cluster) -> None:
    for path, words in {
        "queue.spec.max": "zero means zero",
        "podgroup.spec.roles.resources": "held before its pods exist",
        "reservation.spec.mode": "Trickle gathers places",
    }.items():
        assert words in " ".join(cluster.kubectl("explain", path).stdout.split())
