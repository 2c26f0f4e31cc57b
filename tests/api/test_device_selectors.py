"""CEL selectors give kube-scheduler's answers, and a tenant's cannot take long."""

import subprocess
import sys

import msgspec
import pytest

from muster.api.device_selectors import MAX_TENANT_EVALUATIONS, Matcher, SelectorError
from muster.api.dra import Attribute, Device, ResourceClaim, ResourceSlice

DRIVER = "gpu.nvidia.com"


def spelled(expression: str) -> str:
    """ATTR and CAP stand for the driver's own attributes and capacities."""
    expression = expression.replace("ATTR", f"device.attributes['{DRIVER}']")
    return expression.replace("CAP", f"device.capacity['{DRIVER}']")


def gpu(index: int = 0, memory: str = "80Gi", **more: dict[str, object]) -> Device:
    attributes = {
        "type": {"string": "gpu"},
        "uuid": {"string": f"GPU-{index:08x}"},
        "index": {"int": index},
        "productName": {"string": "NVIDIA H100 80GB HBM3"},
        "cudaComputeCapability": {"version": "9.0.0"},
        "driverVersion": {"version": "570.86.15+build.1"},
        "healthy": {"bool": True},
        "resource.kubernetes.io/pcieRoot": {"string": "pci0000:00"},
    }
    wire = {"attributes": attributes | more, "capacity": {"memory": {"value": memory}}}
    return msgspec.convert(wire, Device)


ANSWERS = [
    ("device.driver == 'gpu.nvidia.com' && ATTR.type == 'gpu'", True),
    ("device.driver == 'gpu.nvidia.com' && ATTR.type == 'mig'", False),
    ("device.driver == 'other.example.com' && device.attributes['other.example.com'].x", False),
    ("ATTR.type == 'mig' && ATTR.profile == '1g.10gb'", False),
    ("ATTR.profile == '1g.10gb' || ATTR.healthy", True),
    ("ATTR.healthy", True),
    ("ATTR['index'] in [0, 2] && ATTR.index < 0.5", True),
    ("ATTR.index == '0'", False),
    ("device.allowMultipleAllocations", False),
    ("device.attributes[device.driver].type == 'gpu'", True),
    ("device.attributes['resource.kubernetes.io'].pcieRoot == 'pci0000:00'", True),
    ("has(ATTR.pcieRoot)", False),
    ("has(ATTR.uuid) && 'index' in ATTR && !('profile' in ATTR)", True),
    ("has(device.attributes['other.example.com'].model)", False),
    ("device.capacity['other.example.com'].size() == 0", True),
    ("'resource.kubernetes.io' in device.attributes", True),
    ("'resource.kubernetes.io' in device.capacity", False),
    ("'x.io' in device.attributes || has(device.attributes['x.io'].model)", False),
    ("'device.attributes[' == 'device.' + 'attributes['", True),
    ("ATTR.productName.startsWith('NVIDIA') && ATTR.productName.endsWith('HBM3')", True),
    ("ATTR.productName.contains('A100')", False),
    ("ATTR.productName.lowerAscii().matches('^.*h100.*$')", True),
    (r"ATTR.uuid.matches(r'^GPU-[\da-f]{8}$')", True),
    (r"ATTR['\x74ype'] == '''gpu''' // it's a comment", True),
    ("['A100', 'H100'].exists(model, ATTR.productName.contains(model))", True),
    ("ATTR.exists(name, name.startsWith('cuda'))", True),
    ("cel.bind(gpu, ATTR, gpu.healthy && gpu.type == 'gpu')", True),
    ("ATTR.?profile.orValue('none') == 'none' && ATTR.?type.orValue('') == 'gpu'", True),
    ("device.attributes['other.example.com'].?model.orValue('') == 'x'", False),
    ("CAP.memory.compareTo(quantity('40Gi')) >= 0", True),
    ("CAP.memory.isGreaterThan(quantity('80Gi'))", False),
    ("CAP.memory.isLessThan(quantity('100G'))", True),
    ("CAP.memory == quantity('81920Mi')", True),
    ("CAP.memory.sub(quantity('79Gi')).add(1).asInteger() == 1073741825", True),
    ("quantity('1500m').isInteger() || quantity('1500m').asApproximateFloat() != 1.5", False),
    ("isQuantity('1Gi') && !isQuantity('1GB') && isSemver('v1', true) && !isSemver('1')", True),
    ("ATTR.cudaComputeCapability.isLessThan(semver('10.0.0'))", True),
    ("ATTR.driverVersion == semver('570.86.15')", True),
    ("ATTR.driverVersion.compareTo(semver('v570.086', true)) == 1", True),
    ("cel.bind(v, ATTR.driverVersion, [v.major(), v.minor(), v.patch()] == [570, 86, 15])", True),
    ("semver('1.0.0').isGreaterThan(semver('1.0.0-rc.1'))", True),
    ("semver('1.0.0-rc.10').isGreaterThan(semver('1.0.0-rc.9'))", True),
    ("semver('1.0.0-a').isGreaterThan(semver('1.0.0-9'))", True),
]


@pytest.mark.parametrize(("expression", "answer"), ANSWERS)
def test_answers(expression: str, answer: bool) -> None:
    matcher = Matcher(spelled(expression), trusted=False)
    assert [matcher.matches(DRIVER, gpu()) for _ in range(2)] == [answer, answer]


@pytest.mark.parametrize(
    ("expression", "cause"),
    [
        ("", "Syntax error"),
        ("ATTR.type == 'gpu", "Syntax error"),
        ("'\ud800' == ''", "surrogates"),
        ("(" * 300 + "true" + ")" * 300, "recursion"),
        ("node.name == 'a'", "undeclared reference to 'node.name'"),
        ("ATTR.profile == '1g.10gb'", "profile"),
        ("device.attributes['other.example.com'].model == 'a'", "model"),
        ("ATTR.type", "not a bool"),
        ("CAP.memory == '80Gi'", "overload"),
        ("CAP.memory == quantity('80GB')", "not a quantity"),
        ("CAP.memory.isLessThan(semver('1.0.0'))", "quantity was expected"),
        ("ATTR.driverVersion == semver('570')", "not a semantic version"),
        ("ATTR.type.isLessThan(semver('1.0.0'))", "overload"),
        ("ATTR.type.matches('(')", "regular expression"),
        ("ATTR.lanes == 1", "not an int"),
    ],
)
def test_errors_name_the_cause_on_one_line(expression: str, cause: str) -> None:
    with pytest.raises(SelectorError, match=cause) as caught:
        Matcher(spelled(expression), trusted=True).matches(DRIVER, gpu(lanes={"ints": [1]}))
    assert "\n" not in str(caught.value)
    assert len(str(caught.value)) <= 120


@pytest.mark.parametrize(
    "expression",
    [
        "ATTR.type == 'gpu' && CAP['memory'].isGreaterThan(quantity('1Gi'))",
        "cel.bind(g, ATTR, g.healthy && 'type' in g && g.?profile.orValue('') == '')",
        "'gpu.nvidia.com' in device.attributes && has(ATTR.type)",
        "['gpu', 'mig'].exists(kind, ATTR.type == kind)",
    ],
)
def test_devices_that_differ_only_in_unread_names_share_an_evaluation(expression: str) -> None:
    matcher = Matcher(spelled(expression), trusted=False)
    assert all(matcher.matches(DRIVER, gpu(at)) for at in range(2 * MAX_TENANT_EVALUATIONS))


@pytest.mark.parametrize(
    ("expression", "other"),
    [
        ("ATTR.index == 0", gpu(1)),
        (r"ATTR['\x69ndex'] == 0", gpu(1)),
        ("ATTR['in' + 'dex'] == 0", gpu(1)),
        ("ATTR.exists(name, ATTR[name] == 0)", gpu(1)),
        ("cel.bind(g, ATTR, g['in' + 'dex'] == 0)", gpu(1)),
        ("cel.bind(d, device, d.attributes[d.driver]['in' + 'dex'] == 0)", gpu(1)),
        ("ATTR.size() == 7", gpu(extra={"int": 1})),
        ("cel.bind(g, ATTR, size(g) == 7)", gpu(extra={"int": 1})),
        ("!('ex' + 'tra' in ATTR)", gpu(extra={"int": 1})),
        ("!('x.io' in device.attributes)", gpu(0, "80Gi", **{"x.io/extra": {"int": 1}})),
        ("ATTR.healthy == true", gpu(healthy={"int": 1})),
        ("CAP.memory == quantity('80Gi')", gpu(memory="40Gi")),
        ("!device.allowMultipleAllocations", Device(allow_multiple_allocations=True)),
    ],
)
def test_devices_that_differ_in_what_is_read_do_not(expression: str, other: Device) -> None:
    matcher = Matcher(spelled(expression), trusted=False)
    assert matcher.matches(DRIVER, gpu())
    assert not matcher.matches(DRIVER, other)


def test_unqualified_names_follow_the_driver() -> None:
    matcher = Matcher(spelled("has(ATTR.type)"), trusted=True)
    assert matcher.matches(DRIVER, gpu())
    assert not matcher.matches("other.example.com", gpu())


def test_a_tenant_gets_a_bounded_number_of_evaluations() -> None:
    tenant, admin = (Matcher(spelled("ATTR.index >= 0"), trusted) for trusted in (False, True))
    for matcher in (tenant, admin):
        assert all(matcher.matches(DRIVER, gpu(at)) for at in range(MAX_TENANT_EVALUATIONS))
    assert admin.matches(DRIVER, gpu(MAX_TENANT_EVALUATIONS))
    with pytest.raises(SelectorError, match="more than 256"):
        tenant.matches(DRIVER, gpu(MAX_TENANT_EVALUATIONS))
    assert tenant.matches(DRIVER, gpu())


@pytest.mark.parametrize(
    ("expression", "cause"),
    [
        ("true" + " " * 997, "longer than 1,000"),
        ("[1].all(a, [1].exists(b, a == b))", "more than one comprehension"),
        ("[1].all(a, [1].all // hidden\n (b, a == b))", "more than one comprehension"),
        ("cel.bind(a, 1, cel.bind(b, 1, a == b))", "more than one cel.bind"),
        ("'a'.replace('a', 'aa').replace('a', 'aa') != ''", "more than one of replace"),
        ("'ab'.split('').all(a, a != '')", "beside a macro"),
        ("cel.bind(a, 'a', (a + a).replace('', a + a) != '')", "cel.bind and [+]"),
        ("'a'.matches('a' + '*')", "literal"),
        ("'a'.matches('(a{0,30}){30}')", "too large"),
        (r"'a'.matches('\\pL{9}|a')", "too large"),
    ],
)
def test_only_a_tenant_is_refused_costly_forms(expression: str, cause: str) -> None:
    with pytest.raises(SelectorError, match=cause):
        Matcher(expression, trusted=False)
    assert Matcher(expression, trusted=True).matches(DRIVER, gpu())


def test_the_library_is_not_loaded_until_a_selector_is() -> None:
    code = "import sys, muster.api.device_selectors; sys.exit('cel_expr_python' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_views_read_the_wire_names() -> None:
    device = {"attributes": {"a": {"int": 0}, "b": {"bool": False}}, "consumesCounters": [{"x": 1}]}
    [seen] = msgspec.convert({"spec": {"devices": [device]}}, ResourceSlice).spec.devices
    assert seen.attributes == {"a": Attribute(integer=0), "b": Attribute(boolean=False)}
    assert seen.consumes_counters
    request = {"firstAvailable": [{"name": "big", "deviceClassName": DRIVER}]}
    claim = msgspec.convert({"spec": {"devices": {"requests": [request]}}}, ResourceClaim)
    [choice] = claim.spec.devices.requests[0].first_available
    assert (choice.device_class_name, choice.count, claim.status.allocation) == (DRIVER, 1, None)
