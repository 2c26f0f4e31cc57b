"""Measures the page on 5,000 nodes and 50,000 pods: PYTHONPATH=tests python -m support.ui_speed"""

import asyncio
import math
import os
import socket
import subprocess
import time

import msgspec
from playwright.async_api import async_playwright

from muster.cli.ui.digest import Digest
from muster.cli.ui.server import serving
from muster.cli.ui.store import Store
from muster.cli.ui.summary import Choices, summarise
from support.busy_cluster import TEAMS, busy_store, put_waiting
from support.page import FIND_CHROMIUM

_NOTE_STATES = """window.states = new Set();
setInterval(() => states.add(document.getElementById("link").dataset.state ?? "Connecting"), 100)"""


def measure_server(store: Store) -> None:
    began = time.process_time()
    digest = Digest(store.sources.copy(), time.time())
    print(f"replay and digest: {time.process_time() - began:.2f} s CPU")
    began = time.process_time()
    size = len(msgspec.json.encode(summarise(digest, Choices())))
    print(f"summary of {size:,} bytes: {time.process_time() - began:.2f} s CPU")


async def measure_page(store: Store) -> None:
    listener = socket.create_server(("127.0.0.1", 0))
    path = subprocess.check_output([FIND_CHROMIUM], text=True).strip()
    async with serving(store, listener), async_playwright() as playwright:
        browser = await playwright.chromium.launch(executable_path=path, args=["--disable-gpu"])
        page = await browser.new_page()

        async def report(what: str, began: float, selector: str, text: str) -> None:
            test = "([where, text]) => document.querySelector(where)?.textContent.includes(text)"
            await page.wait_for_function(test, arg=[selector, text], timeout=0)
            print(f"{what}: {time.monotonic() - began:.2f} s")

        began = time.monotonic()
        await page.goto(f"http://127.0.0.1:{listener.getsockname()[1]}/")
        await page.evaluate(_NOTE_STATES)
        await report("first view", began, "#nodes", "free")
        for count in range(1, 4):
            began = time.monotonic()
            put_waiting(store, f"new-{count}", TEAMS[0], gpu=8)
            await report("a change, in a steady stream", began, "#totals", f"30,00{count}")
        for team in TEAMS[1:]:
            began = time.monotonic()
            await page.select_option("#namespace", team)
            await report("a filter", began, "#waiting h3", team)
            began = time.monotonic()
            await page.locator("#waiting [data-why]").last.click()
            await report("why", began, ".answer", "Ahead")
        print("states shown:", ", ".join(await page.evaluate("[...states]")))
        await browser.close()


if __name__ == "__main__":
    busy = busy_store(waiting=30_000, nodes=5_000)
    busy.health.heard_at = math.inf  # there is no cluster to hear from
    measure_server(busy)
    asyncio.run(measure_page(busy))
    print(f"load average: {os.getloadavg()[0]:.1f}")
