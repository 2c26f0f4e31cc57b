"""One sandbox for the whole run, and a clean view of it for each test."""

from collections.abc import Generator, Iterator
from pathlib import Path

import pytest

from support import cleanup
from support.cluster import Cluster
from support.rest import Rest
from support.sandbox import WITH_DRA, Sandbox


@pytest.fixture(scope="session", autouse=True)
def no_sandbox_when_fast(pytestconfig: pytest.Config) -> Iterator[None]:
    """A test that starts a sandbox of its own cannot be told in advance, so it is stopped there."""
    with pytest.MonkeyPatch.context() as patch:
        if pytestconfig.getoption("--fast"):
            patch.setattr(Sandbox, "running", lambda *_, **__: pytest.skip("it needs a cluster"))
        yield


@pytest.fixture(scope="session")
def sandbox(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Sandbox]:
    """It has no worker nodes: each test adds the ones it needs."""
    sandbox = Sandbox(tmp_path_factory.mktemp("e2e") / "sandbox")
    timeouts = ("--set", "operator.bindTimeout=8s", "--set", "operator.replacementTimeout=4s")
    with sandbox.running("--nodes", "0", *timeouts, *WITH_DRA):
        yield sandbox


@pytest.fixture(scope="session")
def admin(sandbox: Sandbox) -> Rest:
    return Rest(sandbox.kubeconfig)


@pytest.fixture
def cluster(sandbox: Sandbox, admin: Rest) -> Iterator[Cluster]:
    before = cleanup.inventory(admin)
    yield Cluster(sandbox)
    cleanup.restore(admin, before)


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--fast", action="store_true", help="run only the tests that need no cluster")
    parser.addoption("--spark", action="store_true", help="also run the real Spark client")
    parser.addoption("--browser", action="store_true", help="also test the page in Chromium")
    parser.addoption("--real-nodes", metavar="DIR", help="set by hack/real-nodes, for its cluster")


def pytest_ignore_collect(collection_path: Path, config: pytest.Config) -> bool | None:
    """These need large downloads, or root, so they run only when asked for."""
    tests = Path(__file__).parent
    optional = {
        tests / "spark": "--spark",
        tests / "e2e" / "test_ui.py": "--browser",
        tests / "cli" / "test_ui_drawing.py": "--browser",
        tests / "real_nodes": "--real-nodes",
    }
    option = optional.get(collection_path)
    return True if option and not config.getoption(option) else None


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(
    item: pytest.Item,
) -> Generator[None, pytest.TestReport, pytest.TestReport]:
    report = yield
    sandbox = getattr(item, "funcargs", {}).get("sandbox")
    if report.failed and sandbox:
        for name in ("muster-operator", "muster-webhook", "kubelet"):
            if tail := sandbox.log_tail(name):
                report.sections.append((f"end of the {name} log", tail))
    return report


def pytest_collection_modifyitems(config: pytest.Config, items: list[pytest.Item]) -> None:
    # The shared sandbox starts last, so that it never runs beside a test's own.
    items.sort(key=shares_the_sandbox)
    if config.getoption("--fast"):
        config.hook.pytest_deselected(items=list(filter(shares_the_sandbox, items)))
        items[:] = [item for item in items if not shares_the_sandbox(item)]


def shares_the_sandbox(item: pytest.Item) -> bool:
    return "sandbox" in getattr(item, "fixturenames", ())
