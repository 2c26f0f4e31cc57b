"""What `queues`, `apps`, `why` and `doctor` make of listed objects, and how they print it."""

import base64
import json
from datetime import UTC, datetime

import msgspec
import pytest
import yaml

from model.cluster import Model
from model.commands import plain, snapshot_of, why
from model.machinery import NAMESPACE, START
from muster.api import names
from muster.api.duration import format_time
from muster.cli.apps import view as apps_view
from muster.cli.apps.summary import applications
from muster.cli.doctor import health, obstacles
from muster.cli.installation import Deployment, Installation, installation_of
from muster.cli.layout import show, show_document
from muster.cli.options import Format
from muster.cli.queues import view as queues_view
from muster.cli.snapshot import Snapshot
from muster.cli.usage import queue_usage
from muster.cli.why import view as why_view
from muster.cli.why.answer import Answer
from muster.cli.why.job import Job, about_job
from muster_webhook.certificates import LIFETIME, Keyring, issue
from support import manifests

HOUR = {names.DURATION_ANNOTATION: "1h"}
HOSTILE = "[red]x[/red] :smile: \x1b[2J\x9b\nnext"


def report(model, name):
    """Write the condition that the operator would."""
    reason, message = model.describe(name)
    standing = msgspec.json.encode(model.standing(name)).decode()
    model.get(name)["status"]["conditions"] = [
        {"type": names.ADMITTED_CONDITION, "status": "False", "reason": reason, "message": message},
        {"type": names.IN_LINE_CONDITION, "status": "True", "message": standing},
    ]


@pytest.fixture
def busy():
    model = Model()
    model.nodes(2, cpu=8)
    model.queue("lab", guaranteed={"cpu": 2}, max={"cpu": 8})
    model.queue("vision", parent="lab")
    model.pod("first", cpu=6, queue="vision", annotations=HOUR)
    for name in ("second", "third", "fourth"):
        model.wait(1)
        model.pod(name, cpu=4, queue="vision", annotations=HOUR)
    return model


def test_usage_agrees_with_the_operators_ledger(busy):
    busy.namespace("other", annotations={names.QUEUE_ANNOTATION: "vision"})
    busy.namespace("outside", managed=False)
    busy.pod("free", namespace="outside", cpu=1, gated=False)
    busy.pod("ungated", namespace="other", cpu=1, gated=False, queue="absent")
    busy.add(manifests.reservation("room", 2, cpu=1))
    busy.gang("gang", 2, cpu=1)
    busy.finish(busy.pod("done", cpu=1))
    busy.pod("lost", queue="typo")
    rows = {row.name: row for row in queue_usage(snapshot_of(busy))}
    for name in ("lab", "vision", NAMESPACE):
        status = busy.status(name, "Queue")
        assert rows[name].used == busy.engine.queues.named(name).used
        assert rows[name].running == status.running_pods
        assert rows[name].waiting.total() == status.waiting_pods
    sources = {name: row.source for name, row in rows.items()}
    assert sources == {"lab": "Queue", "vision": "Queue", "team": "Implicit", "typo": "Missing"}


def test_tree_shows_usage_against_guarantee_and_max(busy):
    lines = plain(queues_view.draw(queue_usage(snapshot_of(busy)), wide=False)).splitlines()
    assert " ".join(lines[1].split()) == "lab cpu ####++++++++.... 6 2 8 4 1 3 Ready"
    assert lines[2].startswith("`- vision")


@pytest.mark.parametrize(
    ("used", "guaranteed", "most", "drawn"),
    [
        (0, 8, 16, "--------........"),
        (1, 0, 1000, "+..............."),
        (999, 1000, 1000, "###############-"),
        (20, 0, 10, "++++++++++++++++"),
        (8, 4, None, "########++++++++"),
        (0, 0, 0, "-"),
    ],
)
def test_bar(used, guaranteed, most, drawn):
    assert queues_view.bar(used, guaranteed, most, fancy=False).plain == drawn


def test_parents_in_a_cycle_are_still_drawn():
    model = Model()
    model.queue("a", parent="b")
    model.queue("b", parent="a")
    assert "form a cycle" in plain(queues_view.draw(queue_usage(snapshot_of(model)), wide=True))


def test_application_states_and_tags():
    model = Model()
    model.nodes(1)
    model.queue(NAMESPACE, ordering="StateAware")
    model.pod("lone")
    model.finish(model.pod("old", app="old"))
    model.pod("driver", app="spark")
    model.pod("next", app="later")
    found = {one.id: one for one in applications(snapshot_of(model), model.now)}
    states = {name: one.state for name, one in found.items()}
    assert states == {
        "lone": "Running",
        "old": "Succeeded",
        "spark": "Starting",
        "later": "Waiting",
    }
    assert found["lone"].tags == {names.STATE_AWARE_DISABLED_TAG: "true"}
    model.pod("executor", app="spark")
    drawn = apps_view.draw(
        applications(snapshot_of(model), START), START, namespaces=False, wide=False
    )
    assert "spark team Running 2/2" in " ".join(plain(drawn).split())


def test_why_names_the_level_that_binds_the_line_and_the_start(busy):
    answer = why(busy, "fourth")
    assert (answer.reason, answer.message) == busy.why("fourth")
    assert [(one.queue, one.free, one.needed) for one in answer.limits] == [("lab", "2", "4")]
    assert [work.name for work in answer.ahead] == ["pod/team/second", "pod/team/third"]
    assert answer.estimated_start > why(busy, "second").estimated_start >= format_time(START + 3600)
    drawn = plain(why_view.draw(answer, busy.now, wide=False))
    assert "most is used by pod/team/first (6 cpu)" in drawn
    assert "Request at most 2 cpu, or have max.cpu raised to 10 in queue lab." in drawn


def test_why_gives_a_position_far_down_the_queue(busy):
    busy.wait(1)
    busy.pods("many", 70, cpu=4, queue="vision")
    answer = why(busy, "many69")
    assert (answer.position, len(answer.ahead), answer.estimated_start) == (73, 50, None)
    assert "and 67 more" in plain(why_view.draw(answer, busy.now, wide=False))


def test_why_counts_the_nodes_that_each_constraint_rules_out():
    model = Model()
    model.nodes(3)
    model.nodes(2, labels={"disk": "ssd"}, taints=[{"key": "own", "effect": "NoSchedule"}])
    model.nodes(1, labels={"disk": "ssd"})
    model.pods("pod", 2, cpu=6, nodeSelector={"disk": "ssd"})
    [fit] = why(model, "pod1").nodes
    assert {out.constraint: out.nodes for out in fit.ruled_out} == {
        "nodeSelector or node affinity": 3,
        "a taint or a cordon": 2,
        "too little free cpu": 1,
    }
    assert (fit.nodes, fit.left) == (6, 0)


def test_why_for_groups(busy):
    busy.wait(1)
    busy.gang("waits", 2, {"queue": "vision"}, cpu=2)
    busy.gang("never", 3, {"queue": "vision"}, cpu=4)
    busy.add(manifests.reservation("huge", 1, cpu=64))
    for name, kind in (("waits", "PodGroup"), ("waits1", "Pod")):
        answer = why(busy, name, kind)
        assert (answer.reason, answer.position) == ("WaitingForQuota", 4)
        assert answer.limits[0].needed == "4"
    never = why(busy, "never", "PodGroup")
    assert (never.needs_a_change, never.limits[0].needed, never.position) == (True, "12", None)
    huge = why(busy, "huge", "Reservation")
    assert (huge.reason, huge.needs_a_change) == ("ExceedsCluster", True)
    assert [(out.constraint, out.nodes) for out in huge.nodes[0].ruled_out] == [
        ("too little cpu", 2)
    ]


def test_why_says_when_only_the_operator_is_missing():
    model = Model()
    model.nodes(1)
    model.eager = False
    answer = why(model, model.pod("ready", cpu=1))
    assert answer.reason == "Admissible"
    assert "muster doctor" in answer.advice[0]


def test_tenant_gets_the_reported_estimate_or_a_like_pods_reason(busy):
    report(busy, "third")
    full, own = why(busy, "third"), why(busy, "third", replayed=False)
    for field in ("reason", "message", "position", "estimated_start", "ahead"):
        assert getattr(own, field) == getattr(full, field)
    borrowed = why(busy, "fourth", replayed=False)
    assert (borrowed.reason, borrowed.position) == ("WaitingForQuota", None)
    assert "pod/third" in borrowed.note
    assert why(busy, "second", replayed=False).reason == "NotReported"


@pytest.mark.parametrize(
    ("body", "state", "waiting"),
    [
        ({"spec": {"suspend": True}}, "Suspended", True),
        ({"status": {"conditions": [{"type": "Complete", "status": "True"}]}}, "Complete", False),
        ({}, "Waiting", True),
    ],
)
def test_job_without_pods(body, state, waiting):
    answer = about_job(msgspec.convert(body, Job), [], Snapshot())
    assert (answer.state, answer.waiting) == (state, waiting)


@pytest.mark.parametrize("terminal", [False, True])
def test_names_and_messages_stay_text(terminal, capsys, monkeypatch):
    monkeypatch.setenv("TTY_COMPATIBLE", str(int(terminal)))
    monkeypatch.setenv("COLUMNS", "200")
    model = Model()
    model.namespace(NAMESPACE, annotations={names.QUEUE_ANNOTATION: HOSTILE})
    model.pod("pod", app=HOSTILE)
    snapshot = snapshot_of(model)
    for lines in (
        queues_view.draw(queue_usage(snapshot), wide=True),
        apps_view.draw(applications(snapshot, START), START, namespaces=True, wide=True),
        why_view.draw(why(model, "pod"), START, wide=True),
    ):
        show(lines)
        out = capsys.readouterr().out
        assert "[red]x[/red] :smile: \\x1b[2J\\x9b\\nnext" in out
        assert "\x1b[2J" not in out
        assert terminal or "\x1b" not in out


def test_no_color(busy, capsys, monkeypatch):
    monkeypatch.setenv("TTY_COMPATIBLE", "1")
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.delenv("NO_COLOR", raising=False)
    lines = queues_view.draw(queue_usage(snapshot_of(busy)), wide=False)
    show(lines)
    assert "\x1b[32m" in capsys.readouterr().out
    monkeypatch.setenv("NO_COLOR", "1")
    show(lines)
    assert "\x1b[32m" not in capsys.readouterr().out


@pytest.mark.parametrize(
    ("form", "load"), [(Format.JSON, json.loads), (Format.YAML, yaml.safe_load)]
)
def test_documents_keep_the_exact_text_and_escape_it(form, load, capsys):
    show_document(Answer("pod", "team", "pod", "Waiting", message=HOSTILE), form)
    out = capsys.readouterr().out
    assert load(out)["message"] == HOSTILE
    assert out.replace("\n", "").isprintable()


def deployment(name, ready=1, replicas=1, **container):
    template = {"spec": {"containers": [container]}}
    body = {
        "spec": {"replicas": replicas, "template": template},
        "status": {"readyReplicas": ready},
    }
    return msgspec.convert(body | {"metadata": {"name": name, "namespace": "home"}}, Deployment)


def test_settings_are_read_from_the_operators_flags():
    args = ['--queue-defaults={"max":{"cpu":"4"}}', "--manage-all-namespaces", "--dialect=kueue"]
    found = installation_of(deployment("muster-operator", args=args))
    assert (found.known, found.dialects) == (True, {"kueue"})
    assert found.settings.queue_defaults.max == {"cpu": "4"}
    assert found.settings.manage_all_namespaces
    assert not installation_of(deployment("muster-operator", args=["--queue-defaults={"])).known


@pytest.mark.parametrize(
    ("configurations", "ready", "result"),
    [(2, 2, "ok"), (2, 1, "warning"), (2, 0, "failed"), (1, 2, "failed")],
)
def test_doctor_on_the_webhook(configurations, ready, result):
    served_by = [deployment("muster-webhook", ready, replicas=2)]
    assert health.webhook([health.Configuration()] * configurations, served_by, "").result == result


def test_doctor_on_the_certificate():
    def judge(bundle, now):
        body = {"webhooks": [{"clientConfig": {"caBundle": base64.b64encode(bundle).decode()}}]}
        return health.certificate([msgspec.convert(body, health.Configuration)], now).result

    authority, _ = issue("muster-webhook.home.svc", datetime.fromtimestamp(START, UTC))
    bundle, end = Keyring((authority,)).bundle, START + LIFETIME.total_seconds()
    assert [judge(bundle, now) for now in (START, end - 60, end + 60)] == [
        "ok",
        "warning",
        "failed",
    ]
    assert judge(b"", START) == "failed"


@pytest.mark.parametrize(
    ("holder", "silence", "result"), [("a", 2, "ok"), ("a", 60, "failed"), ("", 2, "failed")]
)
def test_doctor_on_the_leader(holder, silence, result):
    spec = {"holderIdentity": holder, "renewTime": format_time(START - silence)}
    lease = msgspec.convert({"spec": spec}, health.Lease)
    assert health.leader([lease], "home", START).result == result


def test_doctor_accepts_a_dialect_that_is_off_and_queues_that_scale_up():
    running = {"home/s": deployment("s", image="volcanosh/vc-scheduler:v1")}
    assert obstacles.dialects(Snapshot(), running).result == "warning"
    assert obstacles.dialects(Snapshot(Installation(dialects=frozenset())), running).result == "ok"
    elastic = snapshot_of(Model({"whenFull": "ScaleUp"}))
    assert obstacles.autoscaler(elastic, ["karpenter.sh"]).result == "ok"
    assert obstacles.autoscaler(snapshot_of(Model()), ["karpenter.sh"]).result == "warning"
