"""The page in Chromium, served from a store with no cluster. It runs under `--browser`."""

import asyncio
import contextlib
import math
import socket
from concurrent.futures import ThreadPoolExecutor

import pytest
from playwright.sync_api import expect

from muster.cli.terminal import printable
from muster.cli.ui.server import serving
from support.busy_cluster import empty_store, put, put_waiting
from support.manifests import by, queue, reservation
from support.page import WIDTHS, chromium, row, unreadable
from support.waiting import TIMEOUT

USER = "eve\u202e<b>\u200b\n\x07\U000e0041"
expect.set_options(timeout=TIMEOUT * 1000)


@contextlib.contextmanager
def served(store):
    """In a thread, since Playwright has this one's event loop."""
    listener, stop = socket.create_server(("127.0.0.1", 0)), asyncio.Event()

    async def serve():
        async with serving(store, listener):
            await stop.wait()

    with contextlib.closing(asyncio.new_event_loop()) as loop, ThreadPoolExecutor() as pool:
        pool.submit(loop.run_until_complete, serve())
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}/"
        finally:
            loop.call_soon_threadsafe(stop.set)


@pytest.fixture(scope="module", params=WIDTHS)
def visit(request):
    store = empty_store()
    store.health.heard_at = math.inf
    for depth in range(9):
        put(store, queue(f"d{depth}", parent=f"d{depth - 1}" if depth else None))
    put_waiting(store, "odd", "etl", cpu=1, **by(USER))
    put(store, reservation("far", cpu=1, namespace="etl", startTime="9999-01-01T00:00:00Z"))
    with served(store) as address, chromium() as browser:
        page = browser.new_page(viewport={"width": request.param, "height": 700})

        def visit(query=""):
            page.goto(address + query)
            expect(page.locator("main")).to_be_visible()
            return page

        yield visit


def test_a_name_cannot_turn_text_around_or_hide_a_part_of_itself(visit):
    page = visit()
    expect(row(page, "waiting", "/odd")).to_contain_text(printable(USER))
    assert unreadable(page) == []


def test_a_queue_too_deep_to_indent_names_its_parent(visit):
    expect(visit().locator("#queues [data-key=d8]")).to_contain_text("below d7")


@pytest.mark.parametrize(
    ("query", "button"),
    [
        ("?span=300&from=1800000000", "Zoom in"),
        ("?span=3153600000&from=1800000000", "Zoom out"),
        ("?span=3153600000&from=1", "Earlier"),
    ],
)
def test_the_axis_stays_where_it_is_at_its_limits(visit, query, button):
    page = visit(query)
    page.get_by_role("button", name=button).click()
    assert page.url.endswith(query)


def test_the_axis_reaches_the_latest_booking(visit):
    far = row(visit(), "reservations", "/far")
    far.get_by_role("button").click()
    expect(far.locator(".stretch")).to_be_visible()
