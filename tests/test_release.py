"""What `hack/release` builds."""

from pathlib import Path

import pytest
import yaml

from support.helm import render
from support.release import build_release

DIGEST = f"example.com/muster@sha256:{'1' * 64}"


def images(items) -> set[str]:
    specs = (item["spec"]["template"]["spec"] for item in items if item["kind"] == "Deployment")
    return {spec["containers"][0]["image"] for spec in specs}


@pytest.mark.parametrize("image", ["example.com:5000/muster", "example.com/muster:1.10", DIGEST])
def test_the_chart_and_the_plain_file_name_the_image(image: str, tmp_path: Path) -> None:
    build_release(tmp_path, f"--image={image}")
    [wheel], [chart] = tmp_path.glob("*.whl"), tmp_path.glob("*.tgz")
    version = wheel.name.split("-")[1]
    assert chart.name == f"muster-{version}.tgz"
    text = (tmp_path / "install.yaml").read_text()
    items, rendered = list(yaml.safe_load_all(text)), render(chart=chart)
    tagged = f"{image}:{version}" if image.endswith("/muster") else image
    assert images(items) == images(rendered.values()) == {tagged}
    assert items[0]["kind"] == "Namespace"
    assert {(item["kind"], item["metadata"]["name"]) for item in items} > set(rendered)
    assert "muster-release" not in text, "kubectl would run the uninstall hook at once"
    assert "helm.sh" not in text


@pytest.mark.parametrize(
    ("option", "named"), [("--image=two words", "not an image"), ("--set=replicas=1", "replicas")]
)
def test_bad_input_is_named_and_builds_nothing(option: str, named: str, tmp_path: Path) -> None:
    result = build_release(tmp_path, "--image=muster", option, check=False)
    assert result.returncode and named in result.stderr and "Traceback" not in result.stderr
    assert not list(tmp_path.iterdir())
