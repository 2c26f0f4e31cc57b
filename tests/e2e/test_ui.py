"""`muster ui` in headless Chromium. It runs under `hack/test --browser`."""

import contextlib
import http.client
import re
import subprocess
import sys
from pathlib import Path
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect, sync_playwright

from support.accounts import add_account, write_kubeconfig
from support.manifests import MODEL, flavor, job, pod, pod_group, queue, reservation
from support.waiting import TIMEOUT

FIND_CHROMIUM = Path(__file__).parents[2] / "hack" / "find-chromium"
MUSTER = Path(sys.executable).with_name("muster")

expect.set_options(timeout=TIMEOUT * 1000)


@pytest.fixture(scope="module")
def browser():
    path = subprocess.run([FIND_CHROMIUM], stdout=subprocess.PIPE, text=True, check=True).stdout
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path.strip(), args=["--disable-gpu"])


@pytest.fixture
def page(browser):
    """A breach of the Content-Security-Policy is an error on the console too."""
    page, errors = browser.new_page(), []
    page.on("pageerror", lambda error: errors.append(str(error)))
    page.on("console", lambda line: errors.append(line.text) if line.type == "error" else None)
    yield page
    page.close()
    assert [error for error in errors if "net::ERR_" not in error] == []


@contextlib.contextmanager
def served(kubeconfig, *options):
    command = [MUSTER, "ui", "--port=0", f"--kubeconfig={kubeconfig}", *options]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield re.search(r"http://127\.0\.0\.1:\S+", process.stdout.readline())[0]
        finally:
            process.terminate()
    assert process.returncode == 0


@pytest.fixture(scope="module")
def address(sandbox):
    with served(sandbox.kubeconfig) as address:
        yield address


def row(page, section, text):
    return page.locator(f"#{section} [data-key]", has_text=text).first


def test_every_section_follows_the_cluster_and_markup_stays_text(cluster, page, address):
    requested = []
    page.on("request", lambda request: requested.append(request.url))
    page.goto(f"{address}?resource=cpu")
    expect(page.locator("#link")).to_have_text("Live")

    markup = "<b id=bold>data</b>"
    volumes = [{"name": "data", "persistentVolumeClaim": {"claimName": markup}}]
    [node] = cluster.add_nodes(1, cpu=8)
    cluster.create(queue("vision", guaranteed={"cpu": "2"}, max={"cpu": "4"}))
    cluster.create(reservation("room", 2, cpu=1))
    cluster.start("busy", cpu=3, queue="vision", annotations={"muster.dev/duration": "2h"})
    cluster.create(pod("reader", volumes=volumes))
    cluster.create(pod("next", cpu=2, queue="vision", annotations={"muster.dev/duration": "1h"}))
    cluster.create(pod_group("train", 2, queue="vision"))
    cluster.create(job("train", 2, cpu=1, group="train"))

    expect(row(page, "queues", "vision")).to_contain_text("3 of 4")
    expect(row(page, "queues", "vision")).to_contain_text("1 borrowed")
    expect(row(page, "waiting", "/next")).to_contain_text("WaitingForQuota")
    expect(row(page, "waiting", "/next").locator("td").nth(1)).to_have_text("1")
    expect(row(page, "waiting", "/next")).to_contain_text(re.compile(r"in (1h 59m|2h)"))
    expect(row(page, "waiting", "/train").locator("td").nth(1)).to_have_text("2")
    expect(row(page, "waiting", "/reader")).to_contain_text(markup)
    assert page.locator("#bold").count() == 0
    expect(row(page, "reservations", "/room")).to_contain_text("2 of 2 held")
    cell = page.locator(f"[data-node={node}]")
    expect(cell).to_have_attribute("title", f"{node}: 3 of 8 CPU free, 2 CPU held by placeholders")

    gang = row(page, "gangs", "/train")
    gang.locator("summary").press("Enter")
    expect(gang.get_by_role("cell", name="Gated")).to_have_count(2)
    cluster.finish("busy")
    expect(gang.get_by_role("cell", name=node)).to_have_count(2)
    expect(gang.locator("summary")).to_be_focused()
    expect(page.locator("#waiting tbody tr")).to_have_count(1)
    assert all(url.startswith(address) for url in requested)


def test_filters_and_theme_work_by_keyboard(cluster, page, address):
    other = cluster.new_namespace("zebra")
    cluster.create(queue("research", paused=True))
    cluster.create(queue("speech", parent="research"))
    cluster.create(pod("ours", queue="speech"))
    cluster.create(pod("theirs", cpu=10_000), other)
    page.goto(address)
    work = page.locator("#waiting tbody th")
    expect(work).to_have_count(2)

    page.keyboard.type("nzebra")
    expect(work).to_have_text([re.compile("zebra/theirs")])
    expect(page.locator("#queues tbody button")).to_have_text(["zebra"])
    page.keyboard.press("Escape")
    expect(work).to_have_count(2)

    page.keyboard.type("qresearch")
    expect(work).to_have_text([re.compile("/ours")])
    page.reload()
    expect(page.locator("#queues tbody button")).to_have_text(["research", "speech"])

    page.keyboard.press("2")
    expect(page.get_by_role("region", name="Waiting")).to_be_focused()
    expect(page.locator("body")).to_have_css("background-color", "rgb(244, 245, 248)")
    page.keyboard.press("t")
    expect(page.locator("body")).to_have_css("background-color", "rgb(15, 18, 24)")


def test_a_tenant_sees_its_own_namespace_and_is_told_when_the_server_goes(cluster, page, tmp_path):
    token = add_account(cluster, "tenant", "view")
    kubeconfig = write_kubeconfig(cluster, tmp_path / "kubeconfig", {"token": token})
    cluster.create(pod("theirs", cpu=10_000), cluster.new_namespace())
    cluster.create(pod("ours", cpu=10_000))
    with served(kubeconfig, "-n", cluster.namespace) as address:
        page.goto(address.partition("?")[0])
        expect(page.locator("#waiting tbody tr")).to_contain_text(["ExceedsCluster"])
        expect(page.locator("#waiting tbody th")).to_have_text([re.compile("/ours")])
        expect(page.locator("#notes")).to_contain_text(f"namespace {cluster.namespace} only")
        expect(page.locator("#nodes")).to_contain_text("may not list nodes")
    expect(page.locator("#link")).to_have_text("Disconnected")


@pytest.mark.parametrize(
    ("method", "path", "host", "status"),
    [
        ("GET", "/", "localhost", 200),
        ("GET", "/", "muster.example", 421),
        ("GET", "/events", "localhost.example", 421),
        ("GET", "/events?waiting=many", "127.0.0.1", 400),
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


def test_a_guarantee_in_a_flavor_is_not_drawn_as_borrowing(cluster, page, address):
    cluster.add_nodes(labels={MODEL: "spot"})
    cluster.create(flavor("spot"))
    in_spot = {"name": "spot", "guaranteed": {"cpu": 2}}
    cluster.create(queue("ui-spot", max={"cpu": 6}, flavors=[in_spot]))
    cluster.wait_observed("ui-spot")
    cluster.start("worker", cpu=3, queue="ui-spot")
    page.goto(f"{address}?queue=ui-spot")
    expect(page.locator("#queues")).to_contain_text("cpu in flavor spot", ignore_case=True)
    expect(row(page, "queues", "ui-spot")).to_contain_text(
        re.compile("3 of 61 borrowed31 borrowed")
    )


def test_held_work_and_a_drained_queue_are_shown(cluster, page, address):
    cluster.create(queue("closing", draining=True))
    cluster.wait_observed("closing")
    cluster.create(pod("late", queue="closing"))
    cluster.create(pod("kept", annotations={"muster.dev/hold": "true"}))
    page.goto(address)
    expect(row(page, "waiting", "/late")).to_contain_text("QueueDraining")
    expect(row(page, "waiting", "/kept")).to_contain_text("Held")
    expect(row(page, "queues", "closing")).to_contain_text("Drained")
