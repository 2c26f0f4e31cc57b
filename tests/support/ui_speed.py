"""Measures the page on 50,000 waiting pods: PYTHONPATH=tests python -m support.ui_speed"""

import asyncio
import socket
import subprocess
import time
from pathlib import Path

import msgspec
from playwright.async_api import async_playwright

from muster.cli.ui.digest import Digest
from muster.cli.ui.server import serving
from muster.cli.ui.summary import Choices, summarise
from support.busy_cluster import TEAMS, busy_store, put_waiting

FIND_CHROMIUM = Path(__file__).parents[2] / "hack" / "find-chromium"


async def main() -> None:
    store = busy_store(waiting=50_000, nodes=5_000)
    began = time.process_time()
    digest = Digest(store.snapshot, store.nodes)
    print(f"digest of {len(store.snapshot.pods):,} pods: {time.process_time() - began:.2f} s CPU")
    began = time.process_time()
    size = len(msgspec.json.encode(summarise(digest, Choices())))
    print(f"summary of {size:,} bytes: {time.process_time() - began:.2f} s CPU")

    listener = socket.create_server(("127.0.0.1", 0))
    path = subprocess.check_output([FIND_CHROMIUM], text=True).strip()
    async with serving(store, listener), async_playwright() as playwright:
        browser = await playwright.chromium.launch(executable_path=path, args=["--disable-gpu"])
        page = await browser.new_page()

        async def report(what: str, began: float, selector: str, text: str) -> None:
            test = "([where, text]) => document.querySelector(where)?.textContent.includes(text)"
            await page.wait_for_function(test, arg=[selector, text])
            print(f"{what}: {time.monotonic() - began:.2f} s")

        began = time.monotonic()
        await page.goto(f"http://127.0.0.1:{listener.getsockname()[1]}/")
        await report("first view", began, "#nodes", "free")
        for count in range(1, 5):
            began = time.monotonic()
            put_waiting(store, f"new-{count}", TEAMS[0])
            await report("a change, in a steady stream", began, "#totals", f"50,00{count}")
        for team in TEAMS[1:]:
            began = time.monotonic()
            await page.select_option("#namespace", team)
            await report("a filter", began, "#waiting tbody th", team)
        await browser.close()


if __name__ == "__main__":
    asyncio.run(main())
