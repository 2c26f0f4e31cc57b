"""What a ResourceQuota charges for a pod."""

import msgspec
import pytest

from muster.api import names
from muster.api.aside import Aside, read_aside
from muster.api.footprint import Footprint
from muster.api.objects import Metadata, PodSpec, ResourceQuotaSpec

RESOURCES = {"requests": {"cpu": "1"}, "limits": {"cpu": "2", "nvidia.com/gpu": "3"}}
SPEC = {"containers": [{"resources": RESOURCES}] * 2, "priorityClassName": "high"}
POD = Footprint.of(msgspec.convert(SPEC, PodSpec))


@pytest.mark.parametrize(
    ("key", "amount"),
    [
        ("cpu", 2000),
        ("requests.cpu", 2000),
        ("limits.cpu", 4000),
        ("requests.nvidia.com/gpu", 6),
        ("pods", 1),
        ("count/pods", 1),
        ("count/jobs.batch", 0),
        ("requests.storage", 0),
    ],
)
def test_amounts(key, amount):
    assert POD.amount(key) == amount


def by_class(operator, *values):
    term = {"scopeName": "PriorityClass", "operator": operator, "values": values}
    return {"scopeSelector": {"matchExpressions": [term]}}


@pytest.mark.parametrize(
    ("quota", "charged"),
    [
        ({}, True),
        ({"scopes": ["NotTerminating", "NotBestEffort"]}, True),
        ({"scopes": ["Terminating"]}, False),
        ({"scopes": ["BestEffort"]}, False),
        ({"scopes": ["CrossNamespacePodAffinity"]}, False),
        (by_class("In", "high"), True),
        (by_class("In", "low"), False),
        (by_class("NotIn", "low"), True),
        (by_class("Exists"), True),
        (by_class("DoesNotExist"), False),
    ],
)
def test_scopes(quota, charged):
    assert POD.falls_under(msgspec.convert(quota, ResourceQuotaSpec)) == charged


@pytest.mark.parametrize("text", ["", "[]", '{"pods": [{"each": {}, "count": -1}]}'])
def test_a_broken_note_reads_as_an_empty_one(text):
    assert read_aside(Metadata(annotations={names.ASIDE_MARK: text})) == Aside()
