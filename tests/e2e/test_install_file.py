"""The release's install.yaml, on a cluster that has nothing of Muster's."""

import contextlib
from pathlib import Path

from support.cluster import SYSTEM_NAMESPACE, Cluster, has_gate
from support.command import Muster
from support.manifests import job, pod, queue, reservation
from support.placeholders import placeholders, wait_held
from support.release import build_release
from support.rest import ApiError
from support.sandbox import Sandbox

GANG = {"muster.dev/gang": "true"}


def test_apply_run_a_gang_and_remove(tmp_path: Path) -> None:
    sandbox, values = Sandbox(tmp_path / "sandbox"), tmp_path / "values.yaml"
    with sandbox.running("--nodes=1"):
        cluster = Cluster(sandbox)

        def kubectl(verb: str, *options: str, check: bool = True) -> str:
            file = f"--filename={tmp_path / 'install.yaml'}"
            result = sandbox.tool("kubectl", verb, file, *options, check=check)
            return result.stdout + result.stderr

        def gates_pods() -> bool:
            with contextlib.suppress(ApiError):
                return has_gate(cluster.create(pod("probe"), dry_run=True))
            return False

        def left() -> set[str]:
            names = kubectl("get", "--ignore-not-found", "--output=name").split()
            return {name.partition("/")[2] for name in names}

        # These put the pods on the node where the sandbox runs them.
        values.write_text(cluster.helm("get", "values", "muster", "--output=yaml").stdout)
        build_release(tmp_path, "--image=example.com/muster:1", f"--values={values}")
        cluster.helm("uninstall", "muster", "--no-hooks")
        kubectl("delete", "--ignore-not-found")
        assert not left()

        assert "Warning" not in kubectl("apply")
        cluster.wait_rolled_out()
        cluster.eventually(gates_pods)
        kubectl("apply")
        assert gates_pods(), "applying it again must keep the webhook's CA"

        cluster.create(queue("small", max={"cpu": "3"}))
        cluster.create(reservation("room", 1, cpu=1))
        cluster.create(job("first", 2, cpu=1, queue="small", annotations=GANG))
        cluster.wait_running(running := cluster.wait_pods("first", 2))
        cluster.create(job("second", 2, cpu=1, queue="small", annotations=GANG))
        for name in (waiting := cluster.wait_pods("second", 2)):
            cluster.wait_reason(name, "WaitingForQuota")
        wait_held(cluster, 1, "room")

        Muster(cluster, tmp_path / "config").run("release")
        kept = {f"{plural}.muster.dev" for plural in ("flavors", "queues", "podgroups")}
        kept |= {"reservations.muster.dev", SYSTEM_NAMESPACE}
        removal = ("--ignore-not-found", "--selector=!muster.dev/keep")
        deleted = kubectl("delete", *removal, "--dry-run=server", "--output=name").split()
        assert left() - {name.partition("/")[2] for name in deleted} == kept
        # Someone who forgets the selector is refused what it would have kept.
        assert kubectl("delete", "--ignore-not-found", check=False).count("kept, because") == 5
        assert left() == kept
        cluster.wait_running([*running, *waiting])
        assert cluster.exists("Queue", "small") and cluster.exists("Reservation", "room")
        assert not placeholders(cluster)
        assert not has_gate(cluster.create(pod("afterwards")))
