import msgspec
import pytest

from muster.api.objects import Pod
from muster.api.requests import effective_requests


def container(cpu=None, name="c", sidecar=False, limit=None):
    resources = {"requests": {"cpu": cpu} if cpu else {}, "limits": {"cpu": limit} if limit else {}}
    return {"name": name, "resources": resources, "restartPolicy": "Always" if sidecar else ""}


def resized(actual, allocated, reason=""):
    status = {"name": "c", "resources": {"requests": {"cpu": actual}}}
    return {
        "containerStatuses": [status | {"allocatedResources": {"cpu": allocated}}],
        "conditions": [{"type": "PodResizePending", "reason": reason}],
    }


CASES = {
    "containers add up": ({"containers": [container("1"), container("500m")]}, {}, 1500),
    "a template's lone limit is its request": ({"containers": [container(limit="2")]}, {}, 2000),
    "a request wins over the limit": ({"containers": [container("1", limit="2")]}, {}, 1000),
    "the largest init container counts alone": (
        {"initContainers": [container("3"), container("2")], "containers": [container("1")]},
        {},
        3000,
    ),
    "an init container runs beside the sidecars before it only": (
        {
            "initContainers": [
                container("1", sidecar=True),
                container("5"),
                container("2", sidecar=True),
            ],
            "containers": [container("2")],
        },
        {},
        6000,
    ),
    "overhead comes on top": (
        {
            "initContainers": [container("1", sidecar=True), container("4")],
            "containers": [container("2")],
            "overhead": {"cpu": "250m"},
        },
        {},
        5250,
    ),
    "a pod-level request replaces the sum": (
        {"containers": [container("1")], "resources": {"requests": {"cpu": "3"}}},
        {},
        3000,
    ),
    "a pod-level limit counts if no container asks": (
        {"containers": [container()], "resources": {"limits": {"cpu": "3"}}},
        {},
        3000,
    ),
    "a pod-level limit leaves the containers' sum": (
        {"containers": [container("1")], "resources": {"limits": {"cpu": "3"}}},
        {},
        1000,
    ),
    "growing counts at once": ({"containers": [container("4")]}, resized("1", "1"), 4000),
    "shrinking counts once done": ({"containers": [container("1")]}, resized("4", "1"), 4000),
    "an infeasible resize does not count": (
        {"containers": [container("64")]},
        resized("1", "2", "Infeasible"),
        2000,
    ),
}


@pytest.mark.parametrize(("spec", "status", "millis"), CASES.values(), ids=CASES)
def test_cpu_is_summed_as_the_scheduler_sums_it(spec, status, millis):
    pod = msgspec.convert({"spec": spec, "status": status}, Pod)
    assert effective_requests(pod.spec, pod.status) == {"cpu": millis, "pods": 1}


def test_fractions_of_a_byte_are_rounded_up_after_summing():
    half = {"resources": {"requests": {"memory": "500m"}}}
    pod = msgspec.convert({"spec": {"containers": [half, half, half]}}, Pod)
    assert effective_requests(pod.spec)["memory"] == 2
