"""`muster ui`, and its page open at a phone's width and at a desktop's."""

import contextlib
import re
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from playwright.sync_api import Browser, Locator, Page, expect, sync_playwright

FIND_CHROMIUM = Path(__file__).parents[2] / "hack" / "find-chromium"
MUSTER = Path(sys.executable).with_name("muster")
WIDTHS = (390, 1280)

# Texts that are cut off, by the screen's edge or by a box of their own.
_UNREADABLE = """() => {
  const walker = document.createTreeWalker(document.querySelector("main"), NodeFilter.SHOW_TEXT);
  const range = document.createRange(), found = [];
  while (walker.nextNode()) {
    const text = walker.currentNode, box = text.parentElement.closest("section, main");
    if (!text.data.trim() || !text.parentElement.checkVisibility()) continue;
    range.selectNodeContents(text);
    const own = range.getBoundingClientRect(), room = box.getBoundingClientRect();
    if (own.width && (own.left < room.left || own.right > room.right)) found.push(text.data);
  }
  return document.documentElement.scrollWidth > innerWidth ? [...found, "the page"] : found;
}"""


@contextlib.contextmanager
def chromium() -> Iterator[Browser]:
    path = subprocess.run([FIND_CHROMIUM], stdout=subprocess.PIPE, text=True, check=True).stdout
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path.strip(), args=["--disable-gpu"])


@contextlib.contextmanager
def served(kubeconfig: Path, *options: str) -> Iterator[str]:
    command = [str(MUSTER), "ui", "--port=0", f"--kubeconfig={kubeconfig}", *options]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield re.search(r"http://127\.0\.0\.1:\S+", process.stdout.readline())[0]
        finally:
            process.terminate()
    assert process.returncode == 0


def visit(pages: list[Page], address: str) -> list[Page]:
    for page in pages:
        page.goto(address)
    for page in pages:
        expect(page.locator("main")).to_be_visible()
    return pages


def rows(page: Page, name: str) -> Locator:
    return page.locator(f"[data-list={name}] [data-row]")


def row(page: Page, name: str, text: str) -> Locator:
    return rows(page, name).filter(has_text=text).first


def meter(page: Page, queue: str, name: str = "cpu") -> Locator:
    return page.locator(f"#queues [data-key='{queue}'] [data-meter='{name}']")


def unreadable(page: Page) -> list[str]:
    return page.evaluate(_UNREADABLE)
