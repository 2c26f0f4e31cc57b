"""Under the imported Queues, `muster simulate` admits what each peer says that it would."""

import json
from collections import Counter
from itertools import chain
from pathlib import Path

import msgspec
import pytest
import yaml
from typer.testing import CliRunner

from muster.api import names
from muster.cli.main import app
from muster_webhook.dialects.translation import DIALECTS, translate
from muster_webhook.pod import Draft, Pod
from support.importing import PLAIN, example, group, kueue, run_import, team, volcano, yunikorn
from support.manifests import GPU, node, pod, priority_class

KUEUE, YUNIKORN, VOLCANO = "kueue.x-k8s.io/queue-name", "queue", "volcano.sh/queue-name"
HIGH = {"priorityClassName": "high"}


def work(name, count, labels, namespace="default", *, cpu=1, user="", **more):
    """Pods that run for an hour, with the marks that the webhook would add."""
    made = []
    for index in range(count):
        own = {"applicationId": f"{name}-{index}", **labels}
        one = pod(f"{name}-{index}", namespace=namespace, cpu=cpu, run_for=3600, labels=own, **more)
        draft = Draft.of(msgspec.convert(one, Pod))
        translate(draft, DIALECTS, "uid")
        one["metadata"]["annotations"] = draft.annotations | {names.USER_ANNOTATION: user}
        made.append(one)
    return made


def local(namespace, count, **more):
    return work(namespace, count, {KUEUE: "main"}, namespace, **more)


def later(name, count, queue, *, minute=1, cpu=1, priority=0):
    """Rows of a trace, in the namespace that is named like the queue."""
    rest = f"{queue},{queue.replace('.', '-')},{60 * minute},3600,1,{cpu},{priority}"
    return [f"{name}-{index},{rest}" for index in range(count)]


@pytest.fixture(autouse=True)
def in_a_scratch_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def simulate(given, *pods, cpu=100, others=(), trace=()):
    imported = run_import(*given)
    assert imported.exit_code == 0, imported.stderr
    rest = [node("n", {"cpu": str(cpu)}), priority_class("high", 100), *others, *chain(*pods)]
    text = f"{imported.stdout}---\n{yaml.dump_all(rest)}"
    arguments = ["simulate", "-f", "-", "-o", "json", "--no-durations"]
    if trace:
        header = "name,queue,namespace,submit,runtime,pods,cpu,priority"
        Path("trace.csv").write_text("\n".join([header, *trace]))
        arguments += ["--trace", "trace.csv"]
    result = CliRunner().invoke(app, arguments, text, catch_exceptions=False)
    assert result.exit_code == 0, result.stderr
    return json.loads(result.stdout)["job_results"]


def started(results, by=None):
    """Before any pod has ended, by the name that `work` was given."""
    early = [r for r in results if r["start_seconds"] is not None and r["start_seconds"] < 3600]
    return Counter(by(r) if by else r["name"].split("/")[-1].rpartition("-")[0] for r in early)


def evictions(results):
    return sum(result["evictions"] for result in results)


def cohort(name, cpu, **spec):
    return kueue("Cohort", name, resourceGroups=[group(plain=cpu)], **spec)


def member(name, cpu, of="c", **spec):
    return team(name, cpu, cohortName=of, **spec)


@pytest.mark.parametrize(
    ("given", "admitted"),
    [
        pytest.param([*team("a", 5), *team("b", 7)], 5, id="no cohort, no borrowing"),
        pytest.param([*member("a", 5), *member("b", 7)], 12, id="idle quota is borrowed"),
        pytest.param([*member("a", (5, 2)), *member("b", 7)], 7, id="borrowingLimit"),
        pytest.param([*member("a", 5), *member("b", (7, None, 3))], 8, id="lendingLimit"),
        pytest.param([*member("a", (5, None, 0)), *member("b", 7)], 12, id="its own lendingLimit"),
        pytest.param([*member("a", 0), cohort("c", 6)], 6, id="a Cohort's own quota"),
        pytest.param(
            [*member("a", 2), cohort("c", (1, 3), parentName="top"), *member("b", 9, "top")],
            6,
            id="a Cohort's borrowingLimit",
        ),
        pytest.param(
            [*member("a", 2, "top"), cohort("c", (1, None, 4), parentName="top"), *member("b", 9)],
            6,
            id="a Cohort's lendingLimit",
        ),
        pytest.param(team("a", stopPolicy="Hold"), 0, id="Hold"),
        pytest.param(team("a", namespaceSelector=None), 0, id="no selector"),
        pytest.param(team("a", namespaceSelector={"matchLabels": {"x": "y"}}), 0, id="unselected"),
    ],
)
def test_kueue_admits_one_busy_team(given, admitted):
    assert started(simulate([PLAIN, *given], local("a", 15)))["a"] == admitted


def test_kueue_local_queues_of_one_name_lead_to_their_own_cluster_queues():
    described = {
        "kind": "Namespace",
        "metadata": {"name": "a", "labels": {names.MANAGED_LABEL: "true"}},
    }
    results = simulate(
        [PLAIN, *member("a", (2, 0)), *member("b", (3, 0))],
        *(local(name, 5) for name in "ab"),
        work("outsider", 1, {names.QUEUE_LABEL: "a"}, "b"),
        work("above", 1, {names.QUEUE_LABEL: "c"}, "a"),
        others=[described],
    )
    assert started(results, lambda result: result["queue"]) == {"a": 2, "b": 3}
    assert [r["reason"] for r in results if r["start_seconds"] is None] == ["QueueNotAllowed"] * 2


@pytest.mark.parametrize(("strategy", "small"), [("BestEffortFIFO", 1), ("StrictFIFO", 0)])
def test_kueue_lets_later_work_pass_unless_strict(strategy, small):
    trace = [*later("large", 1, "a", cpu=4), *later("small", 1, "a", minute=30)]
    given = [PLAIN, *team("a", queueingStrategy=strategy)]
    assert started(simulate(given, local("a", 1, cpu=3), trace=trace))["small"] == small


@pytest.mark.parametrize(
    ("preemption", "borrower", "evicted"),
    [
        ({}, {}, 0),
        ({"withinClusterQueue": "LowerPriority"}, {}, 0),
        ({"reclaimWithinCohort": "Any"}, {}, 2),
        ({"reclaimWithinCohort": "Any"}, HIGH, 2),
        ({"reclaimWithinCohort": "LowerPriority"}, HIGH, 0),
    ],
)
def test_kueue_reclaims_nominal_quota_only_if_told_to(preemption, borrower, evicted):
    given = [PLAIN, *member("a", 2, preemption=preemption), *member("b", 2)]
    results = simulate(given, local("b", 4, **borrower), trace=later("a", 3, "a"))
    assert (started(results)["a"], evictions(results)) == (evicted, evicted)


@pytest.mark.parametrize(("within", "evicted"), [("Never", 0), ("LowerPriority", 1)])
def test_kueue_evicts_within_a_cluster_queue(within, evicted):
    given = [PLAIN, *team("a", 2, preemption={"withinClusterQueue": within})]
    results = simulate(given, local("a", 2), trace=later("urgent", 1, "a", priority=100))
    assert (started(results)["urgent"], evictions(results)) == (evicted, evicted)


def test_kueue_fills_flavors_in_order_and_admits_no_resource_that_is_not_covered():
    machines = [
        node(m, {"cpu": "64", GPU: "32"}, {f"{GPU}.product": m.upper()}) for m in ("h100", "a100")
    ]
    given = [*example("kueue"), PLAIN, *team("cpus")]
    few = simulate(given, local("cameras", 10, gpu=1), others=machines)
    many = simulate(given, local("cameras", 20, gpu=1), local("cpus", 1, gpu=1), others=machines)
    assert started(few, lambda result: result["flavors"][0]) == {"h100": 8, "a100": 2}
    assert started(many, lambda result: result["flavors"][0]) == {"h100": 8, "a100": 8}
    assert started(many)["cpus"] == 0


def test_weights_divide_what_is_spare():
    weighted = [PLAIN, cohort("c", 8), *member("a", 0, fairSharing={"weight": 3}), *member("b", 0)]
    assert started(simulate(weighted, local("a", 9), local("b", 9))) == {"a": 6, "b": 2}
    pods = (work(name, 9, {VOLCANO: name}) for name in "ab")
    results = simulate([volcano("a", weight=3), volcano("b", weight=1)], *pods, cpu=8)
    assert started(results) == {"a": 6, "b": 2}


@pytest.mark.parametrize(
    ("path", "user", "queue", "admitted"),
    [
        ("root.research.batch", "", "research.batch", 6),
        ("root.research.batch", "bob", "research.batch", 3),
        ("root.research.batch", "ada", "research.batch", 5),
        ("root.Research.Note_Books", "", "research.note-books", 1),
        ("root.finance.batch", "", "finance.batch", 8),
        ("root.finance", "", "finance", 0),
    ],
)
def test_yunikorn_limits_hold_on_the_path_that_work_names(path, user, queue, admitted):
    results = simulate(example("yunikorn"), work("w", 10, {YUNIKORN: path}, user=user))
    assert ({result["queue"] for result in results}, started(results)["w"]) == ({queue}, admitted)


def test_yunikorn_paths_that_read_alike_stay_apart():
    long = "x" * 62
    limited = [
        {"name": name, "maxapplications": count}
        for count, name in enumerate(("a_b", "a-b", f"{long}1", f"{long}2", "a@b"), 1)
    ]
    paths = [f"root.top.{one['name']}" for one in limited] + [one["name"] for one in limited[:2]]
    pods = (work(f"w{n}", 6, {YUNIKORN: path}) for n, path in enumerate(paths))
    counts = started(simulate([yunikorn({"name": "top", "queues": limited}, *limited[:2])], *pods))
    assert [counts[f"w{n}"] for n in range(7)] == [1, 2, 3, 4, 5, 1, 2]


@pytest.mark.parametrize(
    ("rule", "labels"),
    [({"name": "tag", "value": "namespace"}, {}), ({"name": "provided"}, {YUNIKORN: "Web"})],
)
def test_yunikorn_rules_with_a_fixed_parent_find_its_child(rule, labels):
    rules = [rule | {"parent": {"name": "fixed", "value": "teams"}}]
    teams = {"name": "teams", "queues": [{"name": "web", "resources": {"max": {"vcore": 2}}}]}
    results = simulate([yunikorn(teams, placementrules=rules)], work("w", 4, labels, "web"))
    assert started(results) == {"w": 2}


def test_yunikorn_gives_a_named_user_nothing_of_the_wildcard():
    limits = [
        {"users": ["ada"], "maxresources": {GPU: 1}},
        {"users": ["*"], "maxresources": {"vcore": 2}, "maxapplications": 3},
    ]
    pods = (work(user, 5, {YUNIKORN: "root.q"}, user=user) for user in ("ada", "bob"))
    results = simulate([yunikorn({"name": "q", "limits": limits})], *pods)
    assert started(results) == {"ada": 5, "bob": 2}


@pytest.mark.parametrize(("enabled", "evicted"), [(True, 4), (False, 0)])
def test_yunikorn_preempts_up_to_the_guarantee(enabled, evicted):
    [given] = example("yunikorn")
    given["partitions"][0]["preemption"] = {"enabled": enabled}
    early = work("early", 8, {YUNIKORN: "root.finance.batch"})
    late = later("late", 6, "research.batch")
    results = simulate([given], early, cpu=8, trace=late)
    assert (started(results)["late"], evictions(results)) == (evicted, evicted)


@pytest.mark.parametrize(("queue", "admitted"), [("tuning", 6), ("training", 8), ("models", 0)])
def test_volcano_capability_binds_a_queue_and_its_children(queue, admitted):
    assert started(simulate(example("volcano"), work("w", 10, {VOLCANO: queue})))["w"] == admitted


def test_volcano_reclaims_what_a_queue_deserves():
    early = work("early", 6, {VOLCANO: "tuning"})
    results = simulate(example("volcano"), early, trace=later("late", 6, "training"))
    assert (started(results)["late"], evictions(results)) == (4, 2)
