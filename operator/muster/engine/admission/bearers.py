"""Keeps a lone pod that can never fit from going first among those that share its claim."""

from msgspec import Struct

from muster.engine.admission.judge import Judge
from muster.engine.model.pod import Pod, Stage
from muster.engine.model.queues import Queue, QueueTree
from muster.engine.state.agenda import Agenda
from muster.engine.state.claim_users import ClaimUsers
from muster.engine.state.nodes import Nodes


class Bearers(Struct):
    agenda: Agenda
    nodes: Nodes
    tree: QueueTree
    users: ClaimUsers
    judge: Judge
    _judged: dict[Pod, None] = {}
    _seen: object = None

    def review(self) -> None:
        """What can never fit changes with the nodes and the queues."""
        if self._seen != (seen := (self.nodes.version, self.tree.version)):
            self._seen = seen
            self.agenda.touch_all(pod for pod in self._judged if self.users.leads(pod))

    def weigh(self, pod: Pod, queue: Queue) -> None:
        """For a waiting pod whose claims have just been resolved."""
        users = self.users
        users.charge_to([pod], queue, pod.user)
        others = users.lines_with_others(pod)
        if not others and pod not in users.apart:
            return
        self._judged[pod] = None
        if pod.why or pod in self.agenda.pods or not users.leads(pod):
            return
        if self.judge.impossibility([pod], queue, pod.user) is None:
            users.set_apart([pod], False)
        elif pod not in users.apart:
            # All are judged at once, or the turn would go down a line of hopeless pods.
            alone = (p for line in others for p in line if not (p.gang or p.reservation))
            users.set_apart((p for p in alone if p.stage is Stage.WAITING), True)

    def forget(self, pod: Pod) -> None:
        self._judged.pop(pod, None)
