"""The `muster` command against the sandbox, as an administrator or a tenant."""

import json
from pathlib import Path

import yaml
from typer.testing import CliRunner, Result

from muster.cli.main import app
from support.accounts import add_account, write_kubeconfig
from support.cluster import Cluster
from support.manifests import Manifest


class Muster:
    """Runs the command in this process, with a context whose namespace is the test's."""

    def __init__(self, cluster: Cluster, path: Path, user: Manifest | None = None) -> None:
        admin = yaml.safe_load(cluster.sandbox.kubeconfig.read_text())["users"][0]["user"]
        config = yaml.safe_load(write_kubeconfig(cluster, path, user or admin).read_text())
        config["contexts"][0]["context"]["namespace"] = cluster.namespace
        path.write_text(yaml.safe_dump(config))
        self.flag = f"--kubeconfig={path}"

    def run(self, *arguments: str, code: int = 0) -> Result:
        result = CliRunner().invoke(app, [*arguments, self.flag], catch_exceptions=False)
        assert result.exit_code == code, result.output
        return result

    def json(self, *arguments: str, code: int = 0) -> Manifest:
        return json.loads(self.run(*arguments, "-o", "json", code=code).stdout)

    def items(self, key: str, *arguments: str, code: int = 0) -> dict[str, Manifest]:
        return {item[key]: item for item in self.json(*arguments, code=code)["items"]}


def as_tenant(cluster: Cluster, directory: Path) -> Muster:
    token = add_account(cluster, "tenant", "view")
    tenant = Muster(cluster, directory / "tenant", {"token": token})
    cluster.eventually(lambda: tenant.run("apps"), what="the RoleBinding to take effect")
    return tenant
