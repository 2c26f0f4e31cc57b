"""What platforms ask of a fence. Placeholders are in tests/e2e/test_platform_values.py."""

import pytest

from muster.controller.options import parse_options
from muster.controller.placeholders import Pause, fence_manifest
from muster.engine.model.decisions import Fence, Ref

FENCE = Fence(Ref("Pod", "muster-system", "fence", ""), "node")


def test_no_autoscaler_may_remove_its_node():
    annotations = fence_manifest(FENCE, Pause("pause"))["metadata"]["annotations"]
    assert annotations["karpenter.sh/do-not-disrupt"] == "true"
    assert annotations["cluster-autoscaler.kubernetes.io/safe-to-evict"] == "false"


@pytest.mark.parametrize(("flags", "user"), [([], 65535), (["--assigned-user-ids"], None)])
def test_it_names_a_user_unless_the_platform_assigns_one(flags, user):
    security = fence_manifest(FENCE, parse_options(flags).pause)["spec"]["securityContext"]
    assert (security.get("runAsUser"), security["runAsNonRoot"]) == (user, True)
