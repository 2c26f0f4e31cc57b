"""Builders for the workloads that make pods, with marks on the workload itself."""

from typing import Any

from support.manifests import Manifest, Strings, job, pod_template

KINDS = ("Job", "CronJob", "Deployment", "StatefulSet")


def workload(
    kind: str,
    pods: int = 1,
    *,
    name: str = "work",
    own_labels: Strings | None = None,
    own_annotations: Strings | None = None,
    **template: Any,
) -> Manifest:
    """Its pods have the label `app=NAME`. Other keywords are those of `pod_template`."""
    template["labels"] = {"app": name, **template.get("labels", {})}
    if kind == "Job":
        version, spec = "batch/v1", job(name, pods, **template)["spec"]
    elif kind == "CronJob":
        made = {"spec": job(name, pods, **template)["spec"]}
        version, spec = "batch/v1", {"schedule": "0 0 1 1 *", "jobTemplate": made}
    else:
        made = pod_template(restartPolicy="Always", **template)
        version, spec = "apps/v1", {"selector": {"matchLabels": {"app": name}}, "template": made}
        if kind != "DaemonSet":
            spec["replicas"] = pods
        if kind == "StatefulSet":
            spec |= {"serviceName": name, "podManagementPolicy": "Parallel"}
    own = {"labels": own_labels, "annotations": own_annotations}
    metadata = {"name": name} | {field: dict(marks) for field, marks in own.items() if marks}
    return {"apiVersion": version, "kind": kind, "metadata": metadata, "spec": spec}


def template_of(manifest: Manifest) -> Manifest:
    spec = manifest["spec"]
    template: Manifest = spec.get("jobTemplate", manifest)["spec"]["template"]
    return template
