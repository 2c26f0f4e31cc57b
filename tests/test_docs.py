"""The manual's generated tables are current, and its links lead somewhere."""

import re
import shutil
from collections import Counter
from pathlib import Path
from urllib.parse import unquote

import msgspec
import pytest
import typer

from muster.api.crds import QueueSpec
from muster.api.names import Reason
from muster.engine.model.settings import QueuePolicy
from muster_reference.commands import command_tables
from muster_reference.markdown import SourceError
from muster_reference.pages import stale_pages
from muster_reference.schemas import QUEUE_DEFAULTS

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


def test_the_generated_tables_are_current() -> None:
    stale = [page.name for page in stale_pages(ROOT)]
    assert not stale, f"{', '.join(stale)}: out of date; run hack/reference"


def test_the_documented_queue_defaults_are_the_engines() -> None:
    documented, unset = msgspec.convert(QUEUE_DEFAULTS, QueueSpec), QueueSpec()
    assert QueuePolicy.of(documented, unset) == QueuePolicy.of(unset, unset)


def test_every_reason_is_explained() -> None:
    page = (ROOT / "docs" / "reference" / "reasons.md").read_text()
    assert [reason for reason in Reason if f"| `{reason}` |" not in page] == []


@pytest.fixture
def tree(tmp_path: Path) -> Path:
    for part in ("crds", "charts", "docs/reference"):
        shutil.copytree(ROOT / part, tmp_path / part)
    return tmp_path


def edit(file: Path, old: str, new: str) -> None:
    assert old in file.read_text()
    file.write_text(file.read_text().replace(old, new, 1))


def test_a_changed_default_makes_its_page_stale_until_it_is_written(tree: Path) -> None:
    edit(tree / "charts/muster/values.yaml", "bindTimeout: 2m", "bindTimeout: 7m")
    [(page, text)] = stale_pages(tree).items()
    assert page.name == "chart.md"
    assert "| `operator.bindTimeout` | `7m` |" in text
    page.write_text(text)
    assert stale_pages(tree) == {}


@pytest.mark.parametrize(
    ("file", "old", "new", "said"),
    [
        ("crds/queues.yaml", "description: Admit nothing", "title: Admit nothing", "spec.paused"),
        ("charts/muster/values.schema.json", '"description"', '"title"', "image.repository"),
        ("docs/reference/chart.md", "reference: values", "reference: valves", "no table: valves"),
        ("docs/reference/resources.md", "<!-- end of generated -->", "", "for: queues spec"),
    ],
)
def test_a_fault_in_a_source_is_named(tree: Path, file: str, old: str, new: str, said: str) -> None:
    edit(tree / file, old, new)
    with pytest.raises(SourceError, match=said):
        stale_pages(tree)


def test_nested_commands_are_listed_and_their_flags_need_help() -> None:
    app, inner = typer.Typer(), typer.Typer()
    app.add_typer(inner, name="outer")

    @inner.command()
    def first(strict: bool = typer.Option(False, "--strict", help="Fail on <a|b>.")) -> None:
        """Do it."""

    text = command_tables(app)
    assert "### Usage of muster outer first" in text
    assert r"| `--strict` | Fail on \<a\|b>. |" in text

    @inner.command()
    def second(bare: bool = False) -> None:
        """Do it too."""

    with pytest.raises(SourceError, match="muster outer second: --bare has no description"):
        command_tables(app)


def prose(page: Path) -> str:
    return re.sub(r"^ *```.*?^ *```", "", page.read_text(), flags=re.DOTALL | re.MULTILINE)


def anchors(page: Path) -> set[str]:
    """As GitHub makes them from headings."""
    headings = re.findall(r"^#+ +(.+?) *$", prose(page), re.MULTILINE)
    texts = (re.sub(r"\]\(.*?\)", "", heading).lower() for heading in headings)
    slugs = Counter(re.sub(r"[^\w -]", "", text).replace(" ", "-") for text in texts)
    return {f"{slug}-{n}" if n else slug for slug, count in slugs.items() for n in range(count)}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_every_relative_link_and_anchor_resolves(page: Path) -> None:
    broken = []
    for link in re.findall(r"\]\(([^)\s]+)[^)]*\)", re.sub(r"`[^`\n]*`", "", prose(page))):
        if re.match(r"[a-z]+:", link):
            continue
        path, _, anchor = unquote(link).partition("#")
        target = page.parent / path if path else page
        if not target.exists() or (
            anchor and target.suffix == ".md" and anchor not in anchors(target)
        ):
            broken.append(link)
    assert broken == []
