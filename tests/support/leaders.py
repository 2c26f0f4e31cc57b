"""JobSets and LeaderWorkerSets, and the pods that their controllers and webhooks would make."""

import copy
import hashlib
import re
from pathlib import Path

import yaml

from support.manifests import Manifest, Strings, requirement

J, L = "jobset.sigs.k8s.io/", "leaderworkerset.sigs.k8s.io/"
INDEX = "batch.kubernetes.io/job-completion-index"
_RECIPES = Path(__file__).parents[2] / "docs" / "recipes.md"
_REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"


def recipe(kind: str, name: str = "", marks: Strings | None = None) -> Manifest:
    """The manifest in the docs, perhaps with other annotations on its pods."""
    blocks = re.findall(r"```yaml\n(.*?)```", _RECIPES.read_text(), re.DOTALL)
    [found] = [block for block in map(yaml.safe_load, blocks) if block.get("kind") == kind]
    found["metadata"]["name"] = name or found["metadata"]["name"]
    if marks is not None:
        template_of(found)["metadata"]["annotations"] = dict(marks)
    return found


def template_of(whole: Manifest) -> Manifest:
    if whole["kind"] == "JobSet":
        return whole["spec"]["replicatedJobs"][0]["template"]["spec"]["template"]
    return whole["spec"]["leaderWorkerTemplate"]["workerTemplate"]


def jobset_pod(jobset: Manifest, job: int, index: int, domain: str = "") -> Manifest:
    """`domain` is that of its leader, for a follower."""
    name, [replicated] = jobset["metadata"]["name"], jobset["spec"]["replicatedJobs"]
    job_name, exclusive = f"{name}-{replicated['name']}-{job}", f"alpha.{J}exclusive-topology"
    key = jobset["metadata"]["annotations"][exclusive]
    marks = {
        f"{J}jobset-name": name,
        f"{J}replicatedjob-name": replicated["name"],
        f"{J}replicatedjob-replicas": str(replicated["replicas"]),
        f"{J}restart-attempt": "0",
        f"{J}job-index": str(job),
        f"{J}job-key": _hash(job_name),
        INDEX: str(index),
    }
    pod = _pod(jobset, f"{job_name}-{index}", marks, marks | {exclusive: key})
    if index:
        pod["spec"]["nodeSelector"] = {key: domain}
    else:
        pod["spec"]["affinity"] = _exclusive(
            f"{J}job-key", _hash(job_name), key, namespaceSelector={}
        )
    return pod


def lws_pod(lws: Manifest, group: int, index: int, domain: str = "") -> Manifest:
    """Without the labels that LWS's own webhook adds, except the one that its affinity needs."""
    name, size = lws["metadata"]["name"], lws["spec"]["leaderWorkerTemplate"]["size"]
    leader, annotations = f"{name}-{group}", {f"{L}size": str(size)}
    labels = {f"{L}name": name, f"{L}template-revision-hash": "1", f"{L}group-key": _hash(leader)}
    if index:
        labels[f"{L}group-index"], annotations[f"{L}leader-name"] = str(group), leader
    else:
        labels[f"{L}worker-index"] = "0"
    pod = _pod(lws, f"{leader}-{index}" if index else leader, labels, annotations)
    if key := lws["metadata"].get("annotations", {}).get(f"{L}exclusive-topology"):
        pod["metadata"]["annotations"][f"{L}exclusive-topology"] = key
        if index:
            pod["spec"]["nodeSelector"] = {key: domain}
        else:
            pod["spec"]["affinity"] = _exclusive(f"{L}group-key", _hash(leader), key)
    return pod


def _pod(whole: Manifest, name: str, labels: Strings, annotations: Strings) -> Manifest:
    template = copy.deepcopy(template_of(whole))
    stated = template["metadata"]
    metadata = {
        "name": name,
        "labels": stated.get("labels", {}) | dict(labels),
        "annotations": stated["annotations"] | dict(annotations),
    }
    return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": template["spec"]}


def _exclusive(label: str, own: str, key: str, **scope: object) -> Manifest:
    def term(*rules: Manifest) -> Manifest:
        selector = {"matchExpressions": list(rules)}
        return {_REQUIRED: [{"labelSelector": selector, "topologyKey": key, **scope}]}

    return {
        "podAffinity": term(requirement(label, "In", own)),
        "podAntiAffinity": term(requirement(label, "Exists"), requirement(label, "NotIn", own)),
    }


def _hash(name: str) -> str:
    return hashlib.sha1(name.encode(), usedforsecurity=False).hexdigest()
