"""One sandbox for the whole run, and a clean view of it for each test."""

from collections.abc import Generator, Iterator

import pytest

from support import cleanup
from support.cluster import Cluster
from support.rest import Rest
from support.sandbox import Sandbox


@pytest.fixture(scope="session")
def sandbox(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Sandbox]:
    """It has no worker nodes: each test adds the ones it needs."""
    sandbox = Sandbox(tmp_path_factory.mktemp("e2e") / "sandbox")
    timeouts = ("--set", "operator.bindTimeout=8s", "--set", "operator.replacementTimeout=4s")
    with sandbox.running("--nodes", "0", *timeouts):
        yield sandbox


@pytest.fixture(scope="session")
def admin(sandbox: Sandbox) -> Rest:
    return Rest(sandbox.kubeconfig)


@pytest.fixture
def cluster(sandbox: Sandbox, admin: Rest) -> Iterator[Cluster]:
    before = cleanup.inventory(admin)
    yield Cluster(sandbox)
    cleanup.restore(admin, before)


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


def pytest_collection_modifyitems(items: list[pytest.Item]) -> None:
    """Start the shared sandbox last, so that it never runs beside a test's own."""
    items.sort(key=lambda item: "sandbox" in getattr(item, "fixturenames", ()))
