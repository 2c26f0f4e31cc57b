"""The Dockerfile and its locks agree with the project."""

import re
import tomllib

import pytest
import yaml
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from support.image import DOCKERFILE, ROOT, USER, copied_sources

PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())
WANTED = {
    "runtime": PROJECT["project"]["dependencies"],
    "build": PROJECT["build-system"]["requires"],
}


def entries(lock: str) -> list[str]:
    text = (ROOT / "requirements" / f"{lock}.txt").read_text().replace("\\\n", " ")
    return [line for line in map(str.strip, text.splitlines()) if line and line[0] != "#"]


@pytest.mark.parametrize("lock", WANTED)
def test_lock_satisfies_pyproject(lock: str) -> None:
    pins = [Requirement(entry.split("--hash")[0]) for entry in entries(lock)]
    for wanted in map(Requirement, WANTED[lock]):
        own = (pin for pin in pins if pin.name == canonicalize_name(wanted.name))
        versions = [exact.version for pin in own for exact in pin.specifier]
        assert versions, f"{wanted} is not locked: run hack/lock"
        assert all(version in wanted.specifier for version in versions), f"{wanted}: run hack/lock"


@pytest.mark.parametrize("lock", WANTED)
def test_lock_holds_only_exact_versions_with_hashes(lock: str) -> None:
    pin = re.compile(r"[a-z0-9-]+==[\w.]+( ; [^-/]+)?(\s+--hash=sha256:[0-9a-f]{64})+")
    assert [entry for entry in entries(lock) if not pin.fullmatch(entry)] == []
    assert "://" not in (ROOT / "requirements" / f"{lock}.txt").read_text()


def test_build_context_is_exactly_what_is_copied() -> None:
    rules = (ROOT / ".dockerignore").read_text().splitlines()
    assert "*" in rules
    assert {rule[1:] for rule in rules if rule.startswith("!")} == set(copied_sources())


def test_image_and_chart_name_the_same_user() -> None:
    values = yaml.safe_load((ROOT / "charts" / "muster" / "values.yaml").read_text())
    assert re.findall(r"^USER (.*)", DOCKERFILE, re.MULTILINE) == [f"{USER}:{USER}"]
    assert values["podSecurityContext"]["runAsUser"] == USER
