"""Starts a sandbox, runs the examples in it, and says what happens and why."""

import contextlib
import json
import shutil
import signal
import subprocess
import sys
import tempfile
import textwrap
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, TypeVar

import yaml

from muster.api import names

T = TypeVar("T")
Manifest = dict[str, Any]

EXAMPLES = Path(__file__).resolve().parents[1] / "examples"
PATIENCE = 60
POD_COLUMNS = (
    "custom-columns=POD:.metadata.name,PHASE:.status.phase,NODE:.spec.nodeName,"
    "GATE:.spec.schedulingGates[*].name"
)
KEEP_A_CLUSTER = """
To keep a cluster up and try it yourself:

    .venv/bin/muster-sandbox up

and in a second shell:

    export KUBECONFIG=$PWD/.sandbox/kubeconfig PATH=$PWD/.sandbox/bin:$PATH
    kubectl apply -f examples/gang.yaml
    kubectl get podgroups.muster.dev,pods"""


class DemoError(Exception):
    """Something that the narration promised did not happen."""


class Cluster:
    def __init__(self, directory: Path) -> None:
        self._command = [
            str(directory / "bin" / "kubectl"),
            f"--kubeconfig={directory / 'kubeconfig'}",
            f"--cache-dir={directory / 'state' / 'kubectl-cache'}",
        ]

    def kubectl(self, *arguments: str, stdin: str = "") -> str:
        command = [*self._command, *arguments]
        result = subprocess.run(command, input=stdin, capture_output=True, text=True, check=False)
        if result.returncode:
            raise DemoError(f"kubectl {' '.join(arguments)}: {result.stderr.strip()}")
        return result.stdout

    def apply(self, *manifests: Manifest) -> None:
        self.kubectl("apply", "--filename=-", stdin=yaml.safe_dump_all(manifests))

    def show(self, *arguments: str) -> None:
        print(f"\n{textwrap.indent(self.kubectl('get', *arguments), '    ')}", flush=True)

    def show_pods(self) -> None:
        self.show("pods", f"--output={POD_COLUMNS}")

    def pods(self, job: str) -> list[Manifest]:
        query = ("--all-namespaces", f"--selector=job-name={job}", "--output=json")
        return list(json.loads(self.kubectl("get", "pods", *query))["items"])

    def wait_states(self, job: str, **wanted: int) -> None:
        """Wait until the Job has exactly so many pods in each state, such as `gated=2`."""
        states = sorted(state for state, count in wanted.items() for _ in range(count))
        what = ", ".join(f"{count} {state}" for state, count in wanted.items())
        wait(f"pods of {job}: {what}", lambda: sorted(map(_state, self.pods(job))) == states)

    def wait_reason(self, job: str, reason: str) -> str:
        """Wait until a pod of the Job has a condition with this reason, and return its message."""

        def message() -> str:
            conditions = (c for pod in self.pods(job) for c in pod["status"].get("conditions", ()))
            return next((c["message"] for c in conditions if c.get("reason") == reason), "")

        return wait(f"a pod of {job} to say {reason}", message)

    def wait_phase(self, subject: str, phase: str) -> None:
        query = ("get", subject, "--output=jsonpath={.status.phase}")
        wait(f"{subject} to be {phase}", lambda: self.kubectl(*query) == phase)

    def clear(self) -> None:
        self.kubectl("delete", "jobs,mpg,mrsv", "--all")
        wait("the pods to go", lambda: not self.kubectl("get", "pods", "--output=name"))


def _state(pod: Manifest) -> str:
    return "gated" if pod["spec"].get("schedulingGates") else str(pod["status"]["phase"]).lower()


def wait(what: str, look: Callable[[], T]) -> T:
    deadline = time.monotonic() + PATIENCE
    while not (result := look()):
        if time.monotonic() > deadline:
            raise DemoError(f"waited {PATIENCE} s for {what}")
        time.sleep(0.2)
    return result


def say(text: str) -> None:
    print(textwrap.fill(text, 96, break_on_hyphens=False), flush=True)


def heading(text: str) -> None:
    print(f"\n{text}\n{'-' * len(text)}", flush=True)


def example(name: str) -> list[Manifest]:
    return list(yaml.safe_load_all((EXAMPLES / f"{name}.yaml").read_text()))


def long_job(name: str, cpu: int, namespace: str = "default") -> Manifest:
    container = {"name": "main", "image": "busybox", "command": ["sleep", "3600"]}
    containers = [{**container, "resources": {"requests": {"cpu": str(cpu)}}}]
    return {
        "apiVersion": "batch/v1",
        "kind": "Job",
        "metadata": {"name": name, "namespace": namespace},
        "spec": {"template": {"spec": {"restartPolicy": "Never", "containers": containers}}},
    }


def quota(cluster: Cluster) -> None:
    heading("1. Quota (examples/quota.yaml)")
    say(
        "Queue vision may use 4 CPUs, and a Job asks for four pods of 2. The webhook puts a gate "
        "on each pod, and the operator lifts only the two that the quota covers."
    )
    cluster.apply(*example("quota"))
    cluster.wait_states("resize-images", running=2, gated=2)
    reason = cluster.wait_reason("resize-images", names.Reason.WAITING_FOR_QUOTA)
    cluster.show_pods()
    say(f'The gated pods cost nothing, and say why they wait: "{reason}".')
    cluster.wait_states("resize-images", succeeded=2, running=2)
    say("The first two have finished, so their quota has gone to the others.")
    cluster.show_pods()


def gang(cluster: Cluster) -> None:
    heading("2. A gang (examples/gang.yaml)")
    say(
        "A gang of four 6-CPU pods needs all four 8-CPU nodes, but another Job is using one. "
        "kube-scheduler alone would start three and leave them idle. Muster starts none."
    )
    cluster.apply(long_job("busy", 6))
    cluster.wait_states("busy", running=1)
    cluster.apply(*example("gang"))
    reason = cluster.wait_reason("train", names.Reason.WAITING_FOR_NODES)
    cluster.wait_states("train", gated=4)
    cluster.show_pods()
    say(f'They say: "{reason}".')
    say("Delete the other Job: Muster picks a node for each member, then lifts all four gates.")
    cluster.kubectl("delete", "job", "busy")
    cluster.wait_states("train", running=4)
    cluster.wait_phase("podgroup/train", "Running")
    cluster.show_pods()


def reservation(cluster: Cluster) -> None:
    heading("3. A Reservation (examples/reservation.yaml)")
    say(
        "A Reservation holds four 6-CPU places for pods that do not exist yet. It uses "
        "placeholder pods, so that kube-scheduler sees the room as taken."
    )
    room, job = example("reservation")
    cluster.apply(room)
    cluster.wait_phase("reservation/launch", "Available")
    cluster.show_pods()
    say("A 6-CPU pod in a namespace that Muster does not manage now waits for that room.")
    cluster.kubectl("create", "namespace", "outside")
    cluster.apply(long_job("outsider", 6, "outside"))
    cluster.wait_reason("outsider", "Unschedulable")
    say(
        "The Reservation's own Job comes later and still gets it: each pod is nominated to a "
        "placeholder's node, the placeholder is deleted, and only then is the gate lifted."
    )
    cluster.apply(job)
    cluster.wait_states("launch", running=4)
    cluster.wait_states("outsider", pending=1)
    cluster.show("pods", "--all-namespaces", "--selector=job-name", f"--output={POD_COLUMNS}")


@contextlib.contextmanager
def sandbox(directory: Path) -> Iterator[Cluster]:
    command = [sys.executable, "-m", "muster_sandbox", "up", "--dir", str(directory)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            for line in process.stdout or ():
                if line.startswith("ready"):
                    break
                print(f"    {line}", end="", flush=True)
            else:
                raise DemoError("the sandbox did not start")
            yield Cluster(directory)
        finally:
            process.terminate()
            process.communicate()


def main() -> None:
    if sys.argv[1:]:
        sys.exit(f"usage: hack/demo\n{__doc__}")
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    directory = Path(tempfile.mkdtemp(prefix="muster-demo-"))
    say(
        "Starting a real Kubernetes control plane on loopback, with Muster installed by Helm "
        "and four simulated nodes of 8 CPUs."
    )
    try:
        with sandbox(directory) as cluster:
            for scene in (quota, gang, reservation):
                cluster.clear()
                scene(cluster)
    except DemoError as error:
        sys.exit(f"The demo failed: {error}\nThe logs are in {directory / 'logs'}")
    except KeyboardInterrupt:
        shutil.rmtree(directory)
        sys.exit(130)
    shutil.rmtree(directory)
    say("Everything happened as described, and the sandbox has been stopped.")
    print(KEEP_A_CLUSTER)


if __name__ == "__main__":
    main()
