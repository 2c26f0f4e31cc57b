"""The forms in which `muster import` takes its input, and what it says of bad input."""

import base64
import gzip
import json
import textwrap

import pytest
import yaml
from typer.testing import CliRunner

from muster.cli.main import app
from support.importing import (
    EXAMPLES,
    PLAIN,
    config_map,
    example,
    group,
    kueue,
    run_import,
    specs,
    team,
    volcano,
    yunikorn,
)

QUEUES = (EXAMPLES / "yunikorn.yaml").read_text()
VOLCANO = "apiVersion: scheduling.volcano.sh/v1beta1\nkind: Queue\nmetadata: {name: q}\nspec:\n"
BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n}: &a{n} [*a{n - 1}, *a{n - 1}]\n" for n in range(1, 60))
MERGES = "a0: &a0 {x: 1}\n" + "".join(
    f"a{n}: &a{n} {{<<: [*a{n - 1}, *a{n - 1}]}}\n" for n in range(1, 60)
)


def packed(data):
    return config_map("") | {"binaryData": {"queues.yaml.gz": base64.b64encode(data).decode()}}


def refusal(*given):
    result = run_import(*given)
    assert (result.exit_code, result.stdout) == (1, "")
    return result.stderr.splitlines()[-1]


@pytest.mark.parametrize(
    "given",
    [
        [QUEUES.replace("\n", "\r\n").encode("utf-8-sig")],
        [QUEUES.encode("utf-16")],
        [json.dumps(yaml.safe_load(QUEUES))],
        [config_map(QUEUES)],
        [config_map(QUEUES), config_map("partitions: []", "yunikorn-defaults")],
        [config_map("", **{"service.policyGroup": "ours", "ours.yaml": QUEUES})],
        [packed(gzip.compress(QUEUES.encode(), mtime=0))],
        [{"kind": "List", "apiVersion": "v1", "items": [config_map(QUEUES)]}],
    ],
    ids=["Windows", "UTF-16", "JSON", "ConfigMap", "over defaults", "policy group", "gzip", "List"],
)
def test_every_form_gives_the_same_manifests(given):
    assert run_import(*given, flags=("--strict",)).stdout == run_import(QUEUES).stdout != ""


def test_what_the_api_server_adds_is_no_field_to_carry():
    items = example("volcano")
    for item in items:
        applied = {"kubectl.kubernetes.io/last-applied-configuration": "{}"}
        item["metadata"] |= {"uid": "1", "generation": 2, "annotations": applied}
        item["status"] = {"state": "Open", "allocated": {"cpu": "0"}}
    result = run_import({"kind": "List", "items": items}, flags=("--strict",))
    assert specs(result) == specs(run_import(*example("volcano")))


def test_files_are_read_together_and_named_in_messages(tmp_path):
    def run(*paths):
        return CliRunner().invoke(app, ["import", *(f"--filename={path}" for path in paths)])

    assert len(specs(run(*EXAMPLES.iterdir()))) == 11
    (path := tmp_path / "q.yaml").write_text(f"{VOLCANO}  weight: heavy\n")
    assert (
        run(path).stderr
        == f"muster: {path}, line 5: Queue q: spec.weight: expected a whole number\n"
    )
    assert "cannot read" in run(tmp_path / "none").stderr


def test_a_line_inside_a_config_map_is_that_of_the_file():
    inner = textwrap.indent(QUEUES.replace("1500m", "1.5 cores"), "    ")
    text = (
        f"apiVersion: v1\nkind: ConfigMap\nmetadata: {{name: c}}\ndata:\n  queues.yaml: |\n{inner}"
    )
    line = text[: text.index("1.5 cores")].count("\n") + 1
    assert f"line {line}: queue root.research.note_books: resources.max.vcore" in refusal(text)


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ([""], "standard input holds no objects"),
        (["a: b"], "line 1: expected an object with a kind"),
        ([b"# caf\xe9\nkind: Queue"], "save it as UTF-8"),
        ([f"{VOLCANO}\tweight: 1"], "indent with spaces"),
        ([f"```yaml\n{VOLCANO}```"], "a Markdown fence"),
        ([VOLCANO.replace("kind: ", "kind:\xa0")], "Line 2 has a no-break space"),
        ([f"{VOLCANO}  weight: 1\n  weight: 2"], "line 6: not valid YAML: 'weight' is given twice"),
        (
            [f"{VOLCANO}  capability:\n    memory: 8GB"],
            "line 6: Queue q: spec.capability.memory: '8GB' is not a quantity",
        ),
        ([f"{VOLCANO}  capability: &a {{cpu: *a}}"], "line 5: not valid YAML"),
        ([volcano("q", capability={"cpu": -1})], "is negative"),
        ([volcano("q", capability={"cpu": True})], "expected a quantity"),
        ([volcano("q", capability=[1])], "spec.capability: expected a mapping"),
        ([volcano("q", weight=1.5)], "expected a whole number"),
        ([volcano("Q")], "'Q' is not a name"),
        ([volcano("q"), volcano("q")], "is given twice; the first is standard input, line 1"),
        ([volcano("q", parent="p")], "spec.parent: the input has no Queue p"),
        ([volcano("q", parent="p"), volcano("p", parent="q")], "cycle: q -> p -> q"),
        ([{"kind": "ClusterQueue"}], "needs an apiVersion such as kueue.x-k8s.io/v1beta2"),
        ([kueue("ClusterQueue", "q", "v1alpha2")], "the version 'v1alpha2' is not read"),
        ([kueue("LocalQueue", "q", clusterQueue="q")], "metadata.namespace: is missing"),
        ([kueue("Cohort", "c", parentName="c")], "cycle"),
        (team("q", None), "nominalQuota: is missing"),
        (team("q", queueingStrategy="LIFO"), "'LIFO' is not one of BestEffortFIFO, StrictFIFO"),
        (team("q", resourceGroups=[group(a=1), group("memory", a=1)]), "listed twice"),
        (
            team("q", namespaceSelector={"matchExpressions": [{"key": "a", "operator": "In"}]}),
            "give values",
        ),
        ([kueue("ResourceFlavor", "f", nodeLabels={"a": True})], "put it in quotes"),
        ([kueue("ResourceFlavor", "f", nodeLabels={"a b": "c"})], "not the key of a label"),
        ([kueue("ResourceFlavor", "f", nodeLabels={"a": "b"}, tolerations=[{}])], "name the taint"),
        ([PLAIN], "found no queues"),
        ([yunikorn({"name": "a.b"})], "'a.b' is not the name of a queue"),
        ([yunikorn({"name": "a"}, {"name": "A"})], "queue root.a: name: is given twice"),
        (
            [
                yunikorn(
                    {"name": "a", "resources": {"guaranteed": {"vcore": 2}, "max": {"vcore": 1}}}
                )
            ],
            "guarantee of 2 cpu is above its limit of 1",
        ),
        ([yunikorn(), yunikorn()], "a second configuration"),
        ([config_map("a: [")], "data.queues.yaml, line 2: not valid YAML"),
        ([packed(b"plain")], "not gzip"),
    ],
)
def test_bad_input_is_named(given, expected):
    assert expected in refusal(*given)


@pytest.mark.parametrize(
    ("make", "expected"),
    [
        (lambda: [BOMB], "aliases repeat more than 100,000 values"),
        (lambda: [MERGES], "aliases repeat"),
        (lambda: [config_map(BOMB)], "aliases repeat"),
        (lambda: ["[" * 101 + "]" * 101], "nested more than 100 deep"),
        (lambda: ["#" * (16 * 2**20 + 1)], "limit of 16 MiB"),
        (lambda: [packed(gzip.compress(b"#" * 17 * 2**20))], "limit of 16 MiB"),
        (lambda: ["---\n" * 20_001], "limit of 20,000 documents"),
        (lambda: ["- 1\n" * 1_000_000], "limit of 1,000,000 values"),
        (lambda: [json.dumps(yunikorn(*({"name": f"q{n}"} for n in range(5001))))], "5,000 queues"),
        (
            lambda: [kueue("Cohort", f"c{n}", parentName=f"c{n + 1}") for n in range(100)],
            "100 levels",
        ),
        (
            lambda: team("q", resourceGroups=[group(**{f"f{n}": 1 for n in range(33)})]),
            "33 flavors",
        ),
        (lambda: [volcano("q", capability={f"a.b/r{n}": 1 for n in range(65)})], "65 resources"),
    ],
)
def test_input_past_a_limit_is_refused(make, expected):
    assert expected in refusal(*make())


@pytest.mark.parametrize(
    "text", ["\n---\nkind: Secret", "\x1b[2J", "\u2028a: b", "\x85a: b", "\ra: b"]
)
def test_users_text_stays_text(text):
    limits = [{"users": [text], "maxapplications": 1}]
    result = run_import(yunikorn({"name": "q", text: 1, "limits": limits}), {"kind": text})
    assert (result.stdout + result.stderr).replace("\n", "").isprintable()
    assert len(result.stderr.splitlines()) == 2
    assert [spec["users"][0]["name"] for spec in specs(result).values()] == [text]


@pytest.mark.parametrize("name", ["y", "n", "1e3", "0o7", "089", "no", "2024"])
def test_a_name_that_kubectl_would_read_as_another_type_is_quoted(name):
    assert f"name: '{name}'" in run_import(volcano(name)).stdout
