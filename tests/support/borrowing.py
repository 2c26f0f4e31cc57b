"""The two sides of a preemption on the engine's model."""

PROTECTED = {"annotations": {"muster.dev/preemptible": "false"}}


def borrow(model, name, cpu=1, **template):
    model.pod(name, cpu=cpu, queue="borrower", **template)
    model.wait(1)


def reclaim(model, cpu=1, **template):
    model.pod("asker", cpu=cpu, **template)
    model.wait(32)


def budget(name, allowed, labels):
    return {
        "apiVersion": "policy/v1",
        "kind": "PodDisruptionBudget",
        "metadata": {"name": name},
        "spec": {"selector": {"matchLabels": labels}, "maxUnavailable": allowed},
        "status": {"disruptionsAllowed": allowed},
    }
