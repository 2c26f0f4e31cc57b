"""Who is trusted with what. Trust follows the sender, never a mark that anyone can write."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from muster.api.aside import Aside
from muster_webhook.pod import Pod
from muster_webhook.review import Request, Verdict

_MIRROR_ANNOTATION = "kubernetes.io/config.mirror"
# The second is used when the controller manager runs without per-controller accounts.
_DAEMONSET_CONTROLLERS = frozenset(
    {"system:serviceaccount:kube-system:daemon-set-controller", "system:kube-controller-manager"}
)


@dataclass(frozen=True)
class Policy:
    operator_user: str
    admin_groups: frozenset[str] = frozenset()
    daemonset_namespaces: frozenset[str] = frozenset()
    dialects: frozenset[str] = frozenset()
    absent_schedulers: frozenset[str] = frozenset()
    observe: bool = False  # translate and label, but gate and refuse nothing
    asides: Mapping[str, Aside] = field(default_factory=dict)  # a watch keeps this up to date
    trusted_submitters: frozenset[str] = frozenset()  # may state another user

    def enforce(self, faults: Iterable[str], forgeries: Iterable[str] = ()) -> Verdict:
        """Faults matter only to gating. A forged mark would still be there once gating is on."""
        if self.observe:
            return Verdict(list(forgeries), [f"outside observe mode, refused: {f}" for f in faults])
        return Verdict([*forgeries, *faults])

    def is_operator(self, request: Request) -> bool:
        return request.user_info.username == self.operator_user

    def is_admin(self, request: Request) -> bool:
        return not self.admin_groups.isdisjoint(request.user_info.groups)

    def leaves_alone(self, request: Request, pod: Pod) -> bool:
        """Placeholders and mirror pods are created exactly as they were sent."""
        return self.is_operator(request) or _is_mirror(request, pod)

    def needs_gate(self, request: Request, pod: Pod) -> bool:
        return not (request.namespace in self.daemonset_namespaces and is_daemon(request, pod))


def is_daemon(request: Request, pod: Pod) -> bool:
    if request.user_info.username not in _DAEMONSET_CONTROLLERS:
        return False
    owner = pod.metadata.controller
    return owner is not None and (owner.api_version, owner.kind) == ("apps/v1", "DaemonSet")


def _is_mirror(request: Request, pod: Pod) -> bool:
    user = request.user_info
    return (
        user.username.startswith("system:node:")
        and "system:nodes" in user.groups
        and _MIRROR_ANNOTATION in pod.metadata.annotations
    )
