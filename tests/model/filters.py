"""kube-scheduler's filters, on plain manifests. They share no code with the engine's."""

from collections import Counter

from model.pods import is_terminating, name_of, requests
from muster.api.quantity import parse_resources

REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"
CORDON = {"key": "node.kubernetes.io/unschedulable", "effect": "NoSchedule"}


def fits(objects, pod, node, placed):
    """`objects` are manifests by kind and key; `placed` is a list of (pod, node name)."""
    here = [other for other, where in placed if where == name_of(node)]
    if not (_has_room(pod, node, here) and accepts(objects, pod, node)):
        return False
    nodes = objects["Node"]
    around = [(other, nodes[where]) for other, where in placed if where in nodes]
    return (
        not any(_host_ports(pod) & _host_ports(other) for other in here)
        and not _is_repelled(pod, node, around)
        and _is_attracted(pod, node, around)
        and all(_within_skew(pod, node, around, nodes, rule) for rule in _spreads(pod))
    )


def accepts(objects, pod, node):
    """The filters that do not depend on other pods."""
    return _selects_node(pod, node) and _tolerates(pod, node) and _reaches(objects, pod, node)


def liking(pod, node):
    terms = pod["spec"].get("affinity", {}).get("nodeAffinity", {}).get(PREFERRED, ())
    met = (
        term for term in terms if _in_any_term(node, {"nodeSelectorTerms": [term["preference"]]})
    )
    return sum(term["weight"] for term in met)


def room(node, pods):
    left = Counter(parse_resources(node["status"]["allocatable"]))
    for pod in pods:
        left.subtract(requests(pod))
    return left


def _has_room(pod, node, here):
    left = room(node, here)
    return all(amount <= left[resource] for resource, amount in requests(pod).items() if amount)


def _selects_node(pod, node):
    spec = pod["spec"]
    required = spec.get("affinity", {}).get("nodeAffinity", {}).get(REQUIRED)
    return spec.get("nodeSelector", {}).items() <= _labels(node).items() and (
        not required or _in_any_term(node, required)
    )


def _in_any_term(node, selector):
    return any(
        _meets(_labels(node), term.get("matchExpressions", ()))
        and _meets({"metadata.name": name_of(node)}, term.get("matchFields", ()))
        for term in selector["nodeSelectorTerms"]
    )


def _tolerates(pod, node):
    taints = [*node["spec"]["taints"], *([CORDON] if node["spec"].get("unschedulable") else ())]
    return all(
        any(_covers(toleration, taint) for toleration in pod["spec"].get("tolerations", ()))
        for taint in taints
        if taint["effect"] != "PreferNoSchedule"
    )


def _covers(toleration, taint):
    return (
        toleration.get("key", "") in ("", taint["key"])
        and toleration.get("effect", "") in ("", taint["effect"])
        and _takes(toleration.get("operator"), toleration.get("value", ""), taint.get("value", ""))
    )


def _takes(operator, own, value):
    if operator in ("Gt", "Lt"):
        return value.isdecimal() and (int(value) - int(own)) * {"Gt": 1, "Lt": -1}[operator] > 0
    return operator == "Exists" or own == value


def _reaches(objects, pod, node):
    for volume in pod["spec"].get("volumes", ()):
        if source := volume.get("persistentVolumeClaim"):
            key = f"{pod['metadata']['namespace']}/{source['claimName']}"
            claim = objects["PersistentVolumeClaim"].get(key)
            if not (claim and _serves(objects, claim["spec"], node)):
                return False
    return True


def _serves(objects, claim, node):
    if volume := objects["PersistentVolume"].get(claim.get("volumeName")):
        required = volume.get("spec", {}).get("nodeAffinity", {}).get("required")
        return not required or _in_any_term(node, required)
    storage = objects["StorageClass"].get(claim.get("storageClassName"), {})
    return storage.get("volumeBindingMode") == "WaitForFirstConsumer" and any(
        all(_labels(node).get(e["key"]) in e["values"] for e in term["matchLabelExpressions"])
        for term in storage.get("allowedTopologies") or [{"matchLabelExpressions": ()}]
    )


def _host_ports(pod):
    ports = (port for container in pod["spec"]["containers"] for port in container.get("ports", ()))
    return {(port.get("protocol", "TCP"), port["hostPort"]) for port in ports if "hostPort" in port}


def _is_repelled(pod, node, around):
    return any(
        _share(term, node, there) and _selects(term, owner, target)
        for other, there in around
        for owner, target in ((pod, other), (other, pod))
        for term in _terms(owner, "podAntiAffinity")
    )


def _is_attracted(pod, node, around):
    if not (terms := _terms(pod, "podAffinity")):
        return True
    hosts = [there for other, there in around if all(_selects(t, pod, other) for t in terms)]
    if not hosts:  # the first pod of a set that attracts itself may go anywhere
        return all(_selects(t, pod, pod) and t["topologyKey"] in _labels(node) for t in terms)
    return all(any(_share(term, node, there) for there in hosts) for term in terms)


def _within_skew(pod, node, around, nodes, rule):
    key = rule["topologyKey"]
    if key not in _labels(node):
        return False
    eligible = {
        name
        for name, other in nodes.items()
        if all(spread["topologyKey"] in _labels(other) for spread in _spreads(pod))
        and (rule.get("nodeAffinityPolicy") == "Ignore" or _selects_node(pod, other))
        and (rule.get("nodeTaintsPolicy") != "Honor" or _tolerates(pod, other))
    }
    counts = Counter({_labels(nodes[name])[key]: 0 for name in eligible})
    for other, there in around:
        if name_of(there) in eligible and not is_terminating(other) and _selects(rule, pod, other):
            counts[_labels(there)[key]] += 1
    least = min(counts.values()) if len(counts) >= rule.get("minDomains", 1) else 0
    return counts[_labels(node)[key]] + _selects(rule, pod, pod) - least <= rule["maxSkew"]


def _spreads(pod):
    rules = pod["spec"].get("topologySpreadConstraints", ())
    return [rule for rule in rules if rule["whenUnsatisfiable"] == "DoNotSchedule"]


def _terms(pod, kind):
    return pod["spec"].get("affinity", {}).get(kind, {}).get(REQUIRED, ())


def _share(term, node, other):
    value = _labels(node).get(term["topologyKey"])
    return value is not None and value == _labels(other).get(term["topologyKey"])


def _selects(term, owner, pod):
    """Any namespaceSelector is taken to be the empty one, which selects all namespaces."""
    selector, own, labels = term.get("labelSelector"), _labels(owner), _labels(pod)
    namespaces = term.get("namespaces") or [owner["metadata"]["namespace"]]
    return (
        selector is not None
        and ("namespaceSelector" in term or pod["metadata"]["namespace"] in namespaces)
        and selector.get("matchLabels", {}).items() <= labels.items()
        and _meets(labels, selector.get("matchExpressions", ()))
        and all(labels.get(key) == own[key] for key in term.get("matchLabelKeys", ()) if key in own)
    )


def _meets(labels, requirements):
    return all(_holds(labels.get(r["key"]), r["operator"], r.get("values")) for r in requirements)


def _holds(value, operator, values):
    match operator:
        case "In" | "NotIn":
            return (value in (values or ())) == (operator == "In")
        case "Exists" | "DoesNotExist":
            return (value is not None) == (operator == "Exists")
        case "Gt":
            return value is not None and int(value) > int(values[0])
        case "Lt":
            return value is not None and int(value) < int(values[0])
    raise ValueError(f"unknown operator {operator}")


def _labels(item):
    return item["metadata"]["labels"]
