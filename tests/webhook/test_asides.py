"""The pods of a gang that stands aside under a ResourceQuota."""

from dataclasses import replace

import pytest

from muster.api.aside import Aside
from support.manifests import pod

JOB = {"apiVersion": "batch/v1", "kind": "Job", "name": "j", "uid": "1", "controller": True}


@pytest.fixture(scope="module", params=[False, True], ids=["gating", "observing"])
def policy(policy, request):
    return replace(policy, observe=request.param, asides={"team/late": Aside(quota="budget")})


@pytest.mark.parametrize(
    ("namespace", "group", "owners", "refused"),
    [
        ("team", "late", [JOB], True),
        ("team", "early", [JOB], False),
        ("other", "late", [JOB], False),
        ("team", "late", [], False),
        ("team", "late", [JOB | {"apiVersion": "batch.volcano.sh/v1alpha1"}], False),
    ],
)
def test_only_a_controller_that_tries_again_is_refused(
    webhook, policy, namespace, group, owners, refused
):
    given = pod("p", group=group)
    given["metadata"]["ownerReferences"] = owners
    answer = webhook.mutate(given, namespace=namespace)
    assert answer.allowed == (policy.observe or not refused)
    assert answer.allowed or "ResourceQuota 'budget'" in answer.message
