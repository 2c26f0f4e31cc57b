"""Another version's source tree, which is installed first so that an upgrade can be tried."""

from pathlib import Path

from muster_sandbox.errors import SandboxError

IMAGE_TAG = "previous"


class Previous:
    def __init__(self, root: Path) -> None:
        root = root.resolve()
        self.chart = root / "charts" / "muster"
        packages = (root / "operator" / "muster", root / "webhook" / "muster_webhook")
        # Python would fall back on the sandbox's own copy of a package that is missing.
        for needed in (self.chart / "Chart.yaml", *(path / "__init__.py" for path in packages)):
            if not needed.is_file():
                raise SandboxError(f"--previous needs a source tree of Muster: no file {needed}")
        self._python_path = ":".join(str(path.parent) for path in packages)

    def environment(self, image: str) -> dict[str, str]:
        """What makes a process run this tree's code, if its image has this tree's tag."""
        return {"PYTHONPATH": self._python_path} if image.endswith(f":{IMAGE_TAG}") else {}
