"""What the chart renders, and which values it refuses."""

import json
import shutil
from pathlib import Path

import pytest
import yaml

from muster.api import names
from muster_webhook.submitters import CONTROLLERS
from support.cluster import SYSTEM_NAMESPACE
from support.foreign import COSCHEDULING, OLD_COSCHEDULING, VOLCANO
from support.helm import CHART, Rendered, helm, render
from support.manifests import Manifest

ROOT = Path(__file__).parents[1]
MUTATING, VALIDATING = "MutatingWebhookConfiguration", "ValidatingWebhookConfiguration"
WEBHOOK = "muster-webhook"


def container(rendered: Rendered, deployment: str) -> Manifest:
    return rendered["Deployment", deployment]["spec"]["template"]["spec"]["containers"][0]


def test_lint() -> None:
    assert "0 chart(s) failed" in helm("lint", "--strict", str(CHART)).stdout


def test_crds_are_the_only_copy_and_outlive_the_release() -> None:
    rendered = render()
    sources = [yaml.safe_load(path.read_text()) for path in (ROOT / "crds").glob("*.yaml")]
    assert len(sources) == 4
    for source in sources:
        definition = rendered[source["kind"], source["metadata"]["name"]]
        assert definition["spec"] == source["spec"]
        assert definition["metadata"]["annotations"] == {"helm.sh/resource-policy": "keep"}


def test_packaged_chart_is_complete(tmp_path: Path) -> None:
    helm("package", str(CHART), f"--destination={tmp_path}")
    assert render(chart=next(tmp_path.glob("*.tgz"))) == render()


def test_chart_without_its_crds_says_so(tmp_path: Path) -> None:
    copy = shutil.copytree(CHART, tmp_path / "muster", ignore=shutil.ignore_patterns("definitions"))
    result = helm("template", str(copy), check=False)
    assert "the chart has no CRDs" in result.stderr


def test_upgrades_leave_the_ca_bundle_to_the_webhook() -> None:
    rendered = render()
    assert "caBundle" not in json.dumps(
        [rendered[MUTATING, "muster"], rendered[VALIDATING, "muster"]]
    )


def test_values_become_flags() -> None:
    rendered = render(
        "manageAllNamespaces=true",
        "excludedNamespaces={monitoring,kube-system}",
        "daemonSetNamespaces={logging}",
        "adminGroups={sre,oidc:on call}",
        "queueDefaults.whenFull=ScaleUp",
        "queueDefaults.max.cpu=4",
        "operator.nominate=false",
        "image.tag=v9",
    )
    operator = container(rendered, "muster-operator")
    assert operator["image"] == "kube-muster:v9"
    assert {
        "--manage-all-namespaces",
        "--no-nominate",
        '--queue-defaults={"max":{"cpu":4},"whenFull":"ScaleUp"}',
    } < set(operator["args"])
    excluded = [flag.split("=")[1] for flag in operator["args"] if "--excluded-namespace" in flag]
    assert excluded == ["kube-system", SYSTEM_NAMESPACE, "monitoring"]
    assert {
        "--admin-group=sre",
        "--admin-group=oidc:on call",
        "--daemonset-namespace=logging",
    } < set(container(rendered, "muster-webhook")["args"])
    assert "--manage-all-namespaces" not in container(render(), "muster-operator")["args"]


@pytest.mark.parametrize(
    ("setting", "named"),
    [
        ("manageAllNamespace=true", "manageAllNamespace"),
        ("webhook.failurePolicy=Open", "failurePolicy"),
        ("webhook.timeoutSeconds=31", "timeoutSeconds"),
        ("operator.bindTimeout=2", "bindTimeout"),
        ("queueDefaults.ordering=FIFO", "ordering"),
        ("queueDefaults.max.memory=16GB", "memory"),
        ("queueDefaults.placement=Spread", "placement"),
        ("queueDefaults.flavors[0].name=H100", "name"),
        ("queueDefaults.flavors[0].max.cpu=1", "name"),
        ("queueDefaults.fairShare.halfLife=0s", "halfLife"),
        ("queueDefaults.budget.period=Year", "period"),
        ("customWorkloads[0].group=ray.io", "resource"),
        ("customWorkloads[0].group=apps,customWorkloads[0].resource=deployments", "group"),
        ("queueDefaults.parent=root", "parent"),
        ("excludedNamespaces={Not_A_Name}", "excludedNamespaces"),
    ],
)
def test_bad_value_is_refused_by_name(setting: str, named: str) -> None:
    result = helm("template", str(CHART), f"--set={setting}", check=False)
    assert result.returncode != 0
    assert "schema" in result.stderr
    assert named in result.stderr


def test_queue_defaults_take_every_queue_field_but_parent() -> None:
    values = json.loads((CHART / "values.schema.json").read_text())["properties"]
    [version] = yaml.safe_load((ROOT / "crds" / "queues.yaml").read_text())["spec"]["versions"]
    fields = version["schema"]["openAPIV3Schema"]["properties"]["spec"]["properties"]
    assert set(values["queueDefaults"]["properties"]) == set(fields) - {
        "parent",
        "parentOnly",
        "aliases",
    }


def test_every_value_is_documented() -> None:
    page = (ROOT / "docs/reference/chart.md").read_text()
    paths = []
    for key, value in yaml.safe_load((CHART / "values.yaml").read_text()).items():
        nested = key in ("image", "operator", "webhook", "dialects", "certManager", "monitoring")
        paths += [f"{key}.{inner}" for inner in value] if nested else [key]
    assert [path for path in paths if f"`{path}`" not in page] == []


@pytest.mark.parametrize("issuer", [None, "company"])
def test_cert_manager_issues_what_the_webhook_reads(issuer: str | None) -> None:
    chosen = [f"certManager.issuerRef.name={issuer}"] if issuer else []
    rendered = render("certManager.enabled=true", *chosen)
    spec = rendered["Certificate", WEBHOOK]["spec"]
    assert spec["dnsNames"] == [f"{WEBHOOK}.{SYSTEM_NAMESPACE}.svc"]
    assert (("Issuer", spec["issuerRef"]["name"]) in rendered) == (issuer is None)
    flags = set(container(rendered, WEBHOOK)["args"])
    assert {"--external-certificate", f"--secret={spec['secretName']}"} < flags
    [rule] = rendered["Role", WEBHOOK]["rules"]
    assert rule["resourceNames"] == [spec["secretName"]]
    assert rule["verbs"] == ["get", "list", "watch"]
    for kind in ("Mutating", "Validating"):
        annotations = rendered[f"{kind}WebhookConfiguration", "muster"]["metadata"]["annotations"]
        assert annotations == {"cert-manager.io/inject-ca-from": f"{SYSTEM_NAMESPACE}/{WEBHOOK}"}


def test_a_dialect_that_is_off_leaves_the_chart() -> None:
    output = helm("template", str(CHART), "--set=dialects.kueue=false").stdout
    assert "--dialect=volcano" in output
    assert "--dialect=kueue" not in output and "kueue.x-k8s.io/queue-name" not in output


def test_a_dialect_without_marks_sends_no_more_to_the_webhook() -> None:
    on, off = render(), render("dialects.native=false")
    for kind in ("MutatingWebhookConfiguration", "ValidatingWebhookConfiguration"):
        assert on[kind, "muster"] == off[kind, "muster"]


@pytest.mark.parametrize(
    ("on", "groups"),
    [
        ("kueue", set()),
        ("native", {"scheduling.k8s.io"}),
        ("volcano", {VOLCANO.group}),
        ("koordinator", {OLD_COSCHEDULING.group}),
        ("coscheduling", {COSCHEDULING.group, OLD_COSCHEDULING.group}),
    ],
)
def test_only_dialects_that_are_on_get_rights(on: str, groups: set[str]) -> None:
    dialects = yaml.safe_load((CHART / "values.yaml").read_text())["dialects"]
    rendered = render(*(f"dialects.{name}={str(name == on).lower()}" for name in dialects))
    rules = rendered["ClusterRole", "muster-operator"]["rules"]
    granted = {g for rule in rules if "podgroups" in rule["resources"] for g in rule["apiGroups"]}
    assert granted == groups | {"muster.dev"}
    operator = container(rendered, "muster-operator")
    assert [flag for flag in operator["args"] if "dialect" in flag] == [f"--dialect={on}"]


def granted(rendered: Rendered, role: str, group: str, resource: str) -> set[str]:
    rules = rendered["ClusterRole", role]["rules"]
    return {
        verb
        for rule in rules
        if group in rule["apiGroups"] and resource in rule["resources"]
        for verb in rule["verbs"]
    }


def test_rights_to_flavors_and_devices() -> None:
    rendered, read = render(), {"get", "list", "watch"}
    for role in ("muster-view", "muster-edit", "muster-operator"):
        for part in ("", "/status"):
            flavors = granted(rendered, role, names.GROUP, f"flavors{part}")
            assert flavors == granted(rendered, role, names.GROUP, f"queues{part}")
    assert granted(rendered, WEBHOOK, names.GROUP, "flavors") == {"get"}
    devices = dict.fromkeys(("deviceclasses", "resourceslices", "resourceclaims"), read)
    for resource, verbs in (devices | {"resourceclaimtemplates": read | {"create"}}).items():
        assert granted(rendered, "muster-operator", "resource.k8s.io", resource) == verbs


def test_every_protected_annotation_is_guarded() -> None:
    guard = render()[VALIDATING, "muster"]["webhooks"][0]["matchConditions"][0]["expression"]
    assert str(list(names.PROTECTED_ANNOTATIONS)) in guard
    assert str(list(names.OPERATOR_ANNOTATIONS)) in guard


def test_pods_in_musters_own_namespace_never_reach_the_webhook() -> None:
    """Fences are created there, with a nodeName and no gate."""
    rendered = render("manageAllNamespaces=true")
    for kind in (MUTATING, VALIDATING):
        for webhook in rendered[kind, "muster"]["webhooks"]:
            [rule] = webhook["namespaceSelector"]["matchExpressions"]
            assert rule["operator"] == "NotIn" and SYSTEM_NAMESPACE in rule["values"]


def test_default_flavors_reach_the_operator() -> None:
    rendered = render("queueDefaults.flavors[0].name=h100", "queueDefaults.placement=Pack")
    flag = '--queue-defaults={"flavors":[{"name":"h100"}],"placement":"Pack"}'
    assert flag in container(rendered, "muster-operator")["args"]


def test_dashboard_shows_flavors_and_no_panel_covers_another() -> None:
    panels = json.loads((CHART / "monitoring" / "dashboard.json").read_text())["panels"]
    queries = " ".join(target["expr"] for panel in panels for target in panel["targets"])
    for gauge in ("used", "guaranteed", "max"):
        assert f"muster_queue_flavor_{gauge}{{" in queries
    assert "muster_flavor_capacity{" in queries
    for counter in ("usage", "preempted"):
        assert f"muster_{counter}_resource_seconds_total{{" in queries
    assert "muster_queue_budget_spent_ratio{" in queries
    assert len({(panel["gridPos"]["x"], panel["gridPos"]["y"]) for panel in panels}) == len(panels)


def test_the_chart_trusts_the_same_controllers_as_the_webhook() -> None:
    hooks = {hook["name"]: hook for hook in render()[MUTATING, "muster"]["webhooks"]}
    [condition] = hooks["user.replicas.muster.dev"]["matchConditions"]
    assert str(list(CONTROLLERS)) in condition["expression"]


def test_the_usage_reader_is_bound_to_nobody_and_reads_only_configmaps() -> None:
    rendered = render()
    [rule] = rendered["Role", "muster-usage-reader"]["rules"]
    assert (rule["resources"], rule["verbs"]) == (["configmaps"], ["get", "list"])
    bound = {item["roleRef"]["name"] for item in rendered.values() if "roleRef" in item}
    assert "muster-usage-reader" not in bound
