"""`muster ui` in headless Chromium, at two widths. It runs under `hack/test --browser`."""

import contextlib
import http.client
import re
import subprocess
import time
from datetime import timedelta
from urllib.parse import urlsplit

import pytest
import yaml
from playwright.sync_api import expect

from muster.api import usage
from muster.api.duration import format_time
from support.accounts import add_account, write_kubeconfig
from support.cluster import SYSTEM_NAMESPACE
from support.manifests import (
    MODEL,
    RACK,
    flavor,
    job,
    lasting,
    pod,
    pod_group,
    queue,
    reservation,
)
from support.page import MUSTER, WIDTHS, chromium, meter, row, rows, served, unreadable, visit
from support.proxy import SILENCE, Proxy
from support.waiting import TIMEOUT

expect.set_options(timeout=TIMEOUT * 1000)


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def pages(browser):
    """A breach of the Content-Security-Policy is an error on the console too."""
    pages, errors = [browser.new_page(viewport={"width": w, "height": 700}) for w in WIDTHS], []
    for page in pages:
        page.on("pageerror", lambda error: errors.append(str(error)))
        page.on("console", lambda line: errors.append(line.text) if line.type == "error" else None)
    yield pages
    for page in pages:
        assert unreadable(page) == []
        page.close()
    assert [error for error in errors if "net::ERR_" not in error] == []


@pytest.fixture(scope="module")
def address(sandbox):
    with served(sandbox.kubeconfig) as address:
        yield address


def test_gpus_that_no_waiting_pod_can_use_are_marked_with_the_cause(cluster, pages, address):
    cluster.create(flavor("h100"))
    cluster.create(flavor("t4"))
    cluster.create(queue("big", flavors=[{"name": "h100"}]))
    cut = cluster.add_nodes(4, gpu=8, labels={MODEL: "h100", RACK: "r1"})
    taint = {"key": "repair", "effect": "NoSchedule"}
    [tainted] = cluster.add_nodes(gpu=8, labels={MODEL: "h100", RACK: "r2"}, taints=[taint])
    [no_cpu] = cluster.add_nodes(gpu=8, labels={MODEL: "h100", RACK: "r2"})
    [other] = cluster.add_nodes(gpu=8, labels={MODEL: "t4", RACK: "r3"})
    sizes = [{"gpu": 8}, {"gpu": 4}, {"gpu": 3}, {"gpu": 3}, {"cpu": 8}]
    for node, size in zip([*cut, no_cpu], sizes, strict=True):
        cluster.create(pod(node, nodeSelector={"kubernetes.io/hostname": node}, **size))
    cluster.wait_running([*cut, no_cpu])
    cluster.create(job("six", 2, gpu=6, cpu=1, queue="big"))
    causes = {
        **dict.fromkeys(cut[1:], "too few: pods need 6"),
        tainted: "tainted repair:NoSchedule",
        no_cpu: "too little CPU: pods need 1",
        other: "no waiting pod may use this flavor",
    }
    for page in visit(pages, address):
        for node, cause in causes.items():
            expect(row(page, "nodes", node)).to_contain_text(cause)
        expect(page.locator("[data-flavor=h100] [data-rack=r1] .tile b")).to_have_text(cut)
        expect(page.locator("[data-rack=r1] .slots .unusable")).to_have_count(4 + 5 + 5)
        expect(page.locator("#totals")).to_contain_text("Free but unusable38")
    cluster.create(queue("paused", paused=True))
    cluster.create(pod("five", gpu=5, queue="paused"))
    for page in pages:
        expect(page.locator(".tile.wasted b")).to_have_text([cut[1], tainted])
        page.get_by_placeholder("Node or rack").fill("r3")
        expect(page.locator(".tile b")).to_have_text([other])


def test_long_names_and_markup_can_be_read_and_why_is_the_commands(cluster, pages, address):
    requested, long, markup = [], "q" * 63, "<b id=bold>data</b>"
    pages[0].on("request", lambda request: requested.append(request.url))
    cluster.add_nodes(1, cpu=8)
    cluster.create(queue(long, max={"cpu": "4"}))
    cluster.start("busy", cpu=3, queue=long, **lasting(7200))
    volumes = [{"name": "data", "persistentVolumeClaim": {"claimName": markup}}]
    cluster.create(pod("r" * 63, volumes=volumes))
    cluster.create(job("next", cpu=2, queue=long, **lasting(3600)))
    cluster.wait_reason(cluster.wait_pods("next", 1)[0], "WaitingForQuota")
    command = [MUSTER, "why", "job/next", "-n", cluster.namespace]
    said = subprocess.check_output(
        [*command, "--kubeconfig", cluster.sandbox.kubeconfig], text=True
    )
    said = " ".join(re.sub(r"Age +\S+|, in \S+", "", said).split("\n", 1)[1].split())
    for page in visit(pages, address):
        expect(row(page, "waiting", "rrr")).to_contain_text(markup)
        waiting = row(page, "waiting", "/next")
        expect(waiting).to_contain_text(re.compile(r"WaitingForQuota.*starts in (1h 59m|2h)"))
        waiting.get_by_role("button", name="Why?").click()
        expect(waiting.locator("dl")).to_contain_text("You could")
        shown = re.sub(r"Age\s+\S+|, in \S+", "", waiting.locator("dl").inner_text())
        assert " ".join(shown.split()) == said
        expect(rows(page, "starts")).to_contain_text(["/next"])
        expect(row(page, "running", "/busy")).to_contain_text("until")
        assert page.locator("#bold").count() == 0
        page.get_by_placeholder("Name or user").press_sequentially("next")
        expect(rows(page, "waiting")).to_have_text([re.compile("/next")])
    assert all(url.startswith(address) for url in requested)


def test_queues_agree_with_their_status_and_show_guarantees(cluster, pages, address):
    cluster.add_nodes(cpu=8, labels={MODEL: "spot"})
    cluster.create(flavor("spot"))
    cluster.create(queue("lab", guaranteed={"cpu": 500}))
    cluster.create(queue("child", parent="lab"))
    in_spot = {"name": "spot", "guaranteed": {"cpu": 2}}
    cluster.create(queue("lender", max={"cpu": 6}, flavors=[in_spot]))
    cluster.wait_observed("lender")
    cluster.start("free", cpu=2, queue="child")
    cluster.start("worker", cpu=3, queue="lender")
    cluster.create(pod("orphan", queue="child", group="missing"))
    cluster.wait_reason("orphan", "WaitingForMembers")
    status = cluster.wait_status("Queue", "child", borrowed={"cpu": "2"}, runningPods=1)
    for page in visit(pages, address):
        expect(row(page, "waiting", "/missing")).to_contain_text("WaitingForMembers")
        expect(meter(page, "child")).to_have_text("CPU 22 borrowed")
        expect(row(page, "queues", "child")).to_contain_text(f"{status['waitingPods']} waiting")
        expect(meter(page, "lender")).to_have_text("CPU 3 of 61 borrowed")
        expect(meter(page, "lender", "cpu in spot")).to_have_text("spot 32 guaranteed, 1 borrowed")
        expect(meter(page, "lender", "cpu in spot").locator(".guarantee")).to_be_visible()
        expect(row(page, "queues", "lab")).to_contain_text("Overcommitted")
        expect(page.locator("#queues")).to_contain_text("add up to 500 cpu, but the nodes have")


def test_a_queue_shows_its_users_budget_and_past(cluster, pages, request):
    day = usage.day_of(time.time()) - timedelta(20)
    record = usage.encode(usage.Day(day, 0, (usage.Row("team", hours={"cpu": 120}),)))
    cluster.create({"apiVersion": "v1", "kind": "ConfigMap"} | record, SYSTEM_NAMESPACE)
    request.addfinalizer(lambda: cluster.delete("ConfigMap", usage.name_of(day), SYSTEM_NAMESPACE))
    cluster.add_nodes()
    cluster.create(queue("dept", budget={"period": "Week", "hours": {"cpu": 500}}))
    cluster.create(queue("team", parent="dept"))
    for user, cpu in (("ada", 1), ("<i>bo</i>", 3)):
        cluster.as_user(user, ["system:masters"]).create(pod(f"p{cpu}", cpu=cpu, queue="team"))
    with served(cluster.sandbox.kubeconfig) as address:
        for page in visit(pages, address):
            dept = row(page, "queues", "dept")
            expect(dept.locator(".user")).to_have_text(["<i>bo</i>3", "ada1"])
            expect(dept).to_contain_text("Budget 0% of 500 CPU hours a week")
            expect(dept).to_contain_text("120 CPU hours in 28 days")
            expect(dept.get_by_title(f"{day}: 120 CPU hours")).to_be_visible()


def test_bookings_can_be_told_apart_and_the_next_is_first(cluster, pages, address):
    cluster.add_nodes(cpu=8)
    days = {"next-year": 400, "month": 30, **{f"day-{n}": n for n in range(6, 0, -1)}, "soon": 0.1}
    starts = {name: format_time(time.time() + ahead * usage.DAY) for name, ahead in days.items()}
    for name, start in starts.items():
        cluster.create(reservation(name, cpu=1, startTime=start, ttl="1h"))
    cluster.create(reservation("huge", cpu=900, startTime=starts["day-1"]))
    order = ["soon", "day-1", "huge", *(f"day-{n}" for n in range(2, 7)), "month", "next-year"]
    for page in visit(pages, address):
        expect(rows(page, "reservations")).to_contain_text([f"/{name}" for name in order])
        expect(row(page, "reservations", "/huge").locator(".badge")).to_have_text("Infeasible")
        soon, far = (row(page, "reservations", name) for name in ("/soon", "/next-year"))
        expect(soon.locator(".badge")).to_have_text("Booked")
        expect(far).to_contain_text(starts["next-year"][:4])
        far.get_by_role("button", name=re.compile(r"in \d+d")).click()
        assert far.locator(".stretch.held").bounding_box()["width"] > 100
        page.get_by_role("button", name="Week", exact=True).click()
        bars = [row(page, "reservations", f"/day-{n}").locator(".stretch") for n in (1, 2, 3)]
        one, two, three = (bar.bounding_box() for bar in bars)
        assert 10 <= one["width"] < two["x"] - one["x"] == pytest.approx(three["x"] - two["x"], 0.1)
        expect(row(page, "reservations", "/huge").locator(".refused")).to_be_visible()


def test_a_waiting_gang_is_in_view_and_show_more_keeps_the_focus(cluster, pages, address):
    [node] = cluster.add_nodes(cpu=10)
    for name in (*(f"run-{n}" for n in range(10)), "new"):
        cluster.create(pod_group(name, 1))
        cluster.create(pod(name, cpu=1, group=name))
        if name == "run-9":
            cluster.wait_running(f"run-{n}" for n in range(10))
    for page in visit(pages, address):
        expect(rows(page, "gangs").first).to_contain_text("/newPending")
        page.locator("#gangs").get_by_role("button", name="Show more").press("Enter")
        expect(rows(page, "gangs")).to_have_count(11)
        expect(rows(page, "gangs").nth(6)).to_be_focused()
        row(page, "gangs", "/new").locator("summary").press("Enter")
    cluster.finish("run-0")
    for page in pages:
        expect(row(page, "gangs", "/new").get_by_role("listitem")).to_have_text(f"new on {node}")


def test_the_address_the_history_and_the_keys_work(cluster, pages, address):
    cluster.create(queue("research", paused=True))
    cluster.create(queue("speech", parent="research", draining=True))
    cluster.wait_observed("speech")
    cluster.create(pod("ours", queue="speech"))
    cluster.create(
        pod("theirs", annotations={"muster.dev/hold": "true"}), cluster.new_namespace("zq")
    )
    for page in visit(pages, f"{address}?waiting=0&gangs=many&span=-1&from=1e99"):
        work = rows(page, "waiting")
        expect(work).to_contain_text(["QueueDraining", "Held"])
        expect(row(page, "queues", "speech")).to_contain_text("Drained")
        page.keyboard.type("nzq")
        expect(work).to_have_text([re.compile("zq/theirs")])
        page.go_back()
        expect(work).to_have_count(2)
        expect(page.get_by_label("Namespace")).to_have_value("")
        page.keyboard.press("Escape")
        page.keyboard.type("nqresearch")
        expect(work).to_have_text([re.compile("/ours")])
        page.reload()
        expect(page.locator("#queues [data-queue]")).to_have_text(["research", "speech"])
        page.keyboard.press("2")
        expect(page.get_by_role("region", name="Waiting")).to_be_focused()
        page.keyboard.press("t")
        expect(page.locator("body")).to_have_css("background-color", "rgb(15, 18, 24)")


def test_a_tenant_sees_its_own_and_no_old_data_under_a_new_filter(cluster, pages, tmp_path):
    token = add_account(cluster, "tenant", "view")
    kubeconfig = write_kubeconfig(cluster, tmp_path / "kubeconfig", {"token": token})
    cluster.create(pod("theirs", cpu=10_000), cluster.new_namespace())
    cluster.create(pod("ours", cpu=10_000))
    with served(kubeconfig, "-n", cluster.namespace) as address:
        for page in visit(pages, address.partition("?")[0]):
            expect(rows(page, "waiting")).to_have_text([re.compile("/ours.*ExceedsCluster")])
            expect(page.locator("#notes")).to_contain_text(f"namespace {cluster.namespace} only")
            expect(page.locator("#nodes")).to_contain_text("needs the right")
            expect(page.locator("#link")).to_have_text("Live, operator unknown")
            page.get_by_role("button", name="Why?").click()
            expect(page.locator(".answer")).to_contain_text("what the operator reports")
    for page in pages:
        expect_alarm(page, "Disconnected")
        page.locator("#queue").select_option(cluster.namespace)
        expect(page.locator("main")).to_be_hidden()
        page.go_back()
        expect(rows(page, "waiting")).to_be_visible()


def expect_alarm(page, state):
    page.evaluate("scrollTo(0, document.body.scrollHeight)")
    expect(page.locator("#link")).to_have_text(state)
    expect(page.locator("#alarm")).to_contain_text(re.compile(r"\d+s old"))
    expect(page.locator("#alarm")).to_be_in_viewport(ratio=1)


def expect_live(pages):
    for page in pages:
        expect(page.locator("#link")).to_have_text("Live", timeout=4 * TIMEOUT * 1000)


def test_it_says_that_the_operator_is_down_and_admits_nothing_itself(cluster, pages, address):
    [node] = cluster.add_nodes(cpu=8)
    expect_live(visit(pages, address))
    with cluster.operator_stopped():
        cluster.create(pod("fits", cpu=2))
        for page in pages:
            expect_alarm(page, "Operator down")
            expect(row(page, "waiting", "/fits")).to_contain_text("Admissible")
            expect(meter(page, cluster.namespace)).to_have_text("CPU 0")
            expect(row(page, "nodes", node)).to_contain_text("8 free")
    expect_live(pages)


def test_it_says_that_the_api_server_hangs_or_a_watch_is_dead(cluster, pages, tmp_path):
    user = yaml.safe_load(cluster.sandbox.kubeconfig.read_text())["users"][0]["user"]
    with Proxy(cluster.sandbox.kubeconfig).running() as proxy:
        kubeconfig = write_kubeconfig(cluster, tmp_path / "kubeconfig", user, proxy.url)
        with served(kubeconfig) as address:
            expect_live(visit(pages, address))
            proxy.rule = lambda call: None if call.is_watch else SILENCE
            for page in pages:
                expect_alarm(page, "Stale")
            proxy.rule = lambda call: SILENCE if call.path == "/api/v1/pods" else None
            for page in pages:
                expect(page.locator("#alarm")).to_contain_text("/api/v1/pods is silent")


def test_it_says_that_etcd_is_stopped(cluster, pages, address):
    expect_live(visit(pages, address))
    cluster.sandbox.command("stop", "etcd", "--kill")
    try:
        for page in pages:
            expect_alarm(page, "Stale")
    finally:
        cluster.sandbox.command("start", "etcd")
    expect_live(pages)
    cluster.settle()


@pytest.mark.parametrize(
    ("method", "path", "host", "status"),
    [
        ("GET", "/", "localhost", 200),
        ("GET", "/", "muster.example", 421),
        ("GET", "/events", "localhost.example", 421),
        ("GET", "/why?target=nonsense", "127.0.0.1", 200),
        ("GET", "/server.py", "127.0.0.1", 404),
        ("POST", "/events", "127.0.0.1", 405),
    ],
)
def test_it_answers_only_reads_under_its_own_name(address, method, path, host, status):
    own = urlsplit(address)
    with contextlib.closing(http.client.HTTPConnection(own.netloc)) as connection:
        connection.request(method, path, headers={"Host": f"{host}:{own.port}"})
        response = connection.getresponse()
        assert response.status == status
        assert response.headers["Content-Security-Policy"].startswith("default-src 'none'")
