"""The chart under each platform's values."""

import re
import shutil
from pathlib import Path

import pytest

from support import versions
from support.helm import CHART, PLATFORMS, Rendered, helm, render
from support.manifests import Manifest

ROOT = versions.WORKING_TREE
WEBHOOK = "muster-webhook"


def pod_spec(rendered: Rendered, name: str, kind: str = "Deployment") -> Manifest:
    return rendered[kind, name]["spec"]["template"]["spec"]


@pytest.mark.parametrize("file", sorted(PLATFORMS.iterdir()), ids=lambda file: file.stem)
def test_each_file_changes_something_and_is_documented(file: Path) -> None:
    assert render(files=[file]) != render()
    assert f"examples/platforms/{file.name}" in (ROOT / "docs/reference/platforms.md").read_text()


def test_openshift_gets_no_user_id_in_any_pod(tmp_path: Path) -> None:
    # The uninstall hook is rendered only against a cluster, so take that condition out.
    chart = shutil.copytree(CHART, tmp_path / "muster")
    hook = chart / "templates" / "uninstall.yaml"
    hook.write_text(re.sub(r"if lookup [^}]*", "if true ", hook.read_text()))
    rendered = render(chart=chart, files=[PLATFORMS / "openshift.yaml"])
    operator, release = pod_spec(rendered, "muster-operator"), ("muster-release", "Job")
    for spec in (operator, pod_spec(rendered, WEBHOOK), pod_spec(rendered, *release)):
        assert set(spec["securityContext"]) == {"runAsNonRoot", "seccompProfile"}
    assert "--assigned-user-ids" in operator["containers"][0]["args"]


def test_the_host_network_is_for_the_webhook_alone() -> None:
    rendered = render(files=[PLATFORMS / "eks-custom-cni.yaml"])
    spec = pod_spec(rendered, WEBHOOK)
    assert (spec["hostNetwork"], spec["dnsPolicy"]) == (True, "ClusterFirstWithHostNet")
    assert {"--port=9643", "--probe-port=9644"} < set(spec["containers"][0]["args"])
    assert "hostNetwork" not in pod_spec(rendered, "muster-operator")


def test_port_443_needs_no_privilege() -> None:
    rendered = render("webhook.port=443")
    security = pod_spec(rendered, "muster-operator")["securityContext"]
    sysctls = [{"name": "net.ipv4.ip_unprivileged_port_start", "value": "443"}]
    assert pod_spec(rendered, WEBHOOK)["securityContext"] == security | {"sysctls": sysctls}
    assert "sysctls" not in security


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ("webhook.port=8080", "must differ"),
        ("webhook.port=65536", "port"),
        ("webhook.probePort=80", "probePort"),
        ("webhook.hostNetwork=true,webhook.port=10250", "kubelet"),
        ("webhook.hostNetwork=true,webhook.probePort=10250", "kubelet"),
        ("webhook.hostNetwork=true,webhook.port=443", "from 1024"),
    ],
)
def test_ports_that_cannot_work_are_refused(settings: str, words: str) -> None:
    result = helm("template", str(CHART), f"--set={settings}", check=False)
    assert result.returncode and words in result.stderr


def test_the_flow_schema_can_be_left_out() -> None:
    difference = set(render()) - set(render("operator.flowSchema=false"))
    assert difference == {("FlowSchema", "muster-lease")}


def test_the_released_values_give_the_same_defaults(tmp_path: Path) -> None:
    """`--reuse-values` puts the old chart's values.yaml in place of the new one's."""
    released = Path(versions.chart(versions.export(versions.RELEASE, tmp_path)))
    chart = shutil.copytree(CHART, tmp_path / "upgraded")
    shutil.copy(released / "values.yaml", chart)
    assert render("operator.concurrentWrites=128", chart=chart) == render()


def test_no_kubectl_command_names_a_kind_that_other_projects_have_too() -> None:
    bare = r"kubectl (get|describe|patch|delete|edit|scale|wait)( -\S+)* (\S+,)?"
    bare += r"(podgroup|queue|reservation)s?(?![.\w])"
    patterns = ("docs/**/*.md", "examples/**/*.yaml", "charts/**/NOTES.txt", "hack/*.py")
    patterns += ("README.md", "operator/**/*.py", "webhook/**/*.py")
    files = (file for pattern in patterns for file in ROOT.glob(pattern))
    assert [file.name for file in files if re.search(bare, file.read_text())] == []
