"""Who uses each ResourceClaim, and which of them stands for it.

Its bearer takes its room. Each account has a payer, who takes its quota there, so that no charge
ever moves into a queue that has not admitted it.
"""

from collections.abc import Collection, Iterable, Sequence

from msgspec import Struct

from muster.engine.model.pod import Placeholder, Pod, Stage
from muster.engine.model.queues import Queue
from muster.engine.state.agenda import Agenda

Scope = tuple[str, ...]
_EVERYONE: Scope = ()


class _Line(Struct, eq=False):
    """The users of one claim in one scope."""

    users: dict[Pod, None] = {}
    first: Pod | None = None
    private: bool = False  # of one pod or gang that is set apart
    seen: object = None  # what the others were last shaped by
    paid: bool = False  # whether the first was charged then


class ClaimUsers(Struct):
    agenda: Agenda
    keys: dict[Pod, set[str]] = {}  # all that DRA concerns, and the keys of their claims
    # Waiting work that may never fit. Nobody waits for it, and it asks as if it went first.
    apart: set[Pod] = set()
    _accounts: dict[Pod, Scope] = {}
    _lines: dict[tuple[str, Scope], _Line] = {}
    _lines_of: dict[Pod, set[tuple[str, Scope]]] = {}

    def of(self, key: str) -> Collection[Pod]:
        return line.users if (line := self._lines.get((key, _EVERYONE))) else ()

    def first(self, key: str, scope: Scope = _EVERYONE) -> Pod | None:
        return line.first if (line := self._lines.get((key, scope))) else None

    def leaders(self, key: str, pod: Pod) -> tuple[Pod, Pod]:
        """The bearer of one of its claims, and the payer in its account."""
        bearer, account = self._first_for(pod, key, _EVERYONE), self._account_of(pod)
        same = self._account_of(bearer) == account
        return bearer, bearer if same else self._first_for(pod, key, account)

    def leader_of(self, pod: Pod) -> Pod | None:
        """One that shares a claim with it, and must be admitted before it, or with it."""
        leaders = (one for key in self.keys.get(pod, ()) for one in self.leaders(key, pod))
        return next((one for one in leaders if one is not pod and not one.charge), None)

    def leads(self, pod: Pod) -> bool:
        """Whether it is shaped as the bearer or payer of some claim, or set apart."""
        keys = self.keys.get(pod, ())
        return pod in self.apart or any(pod in self.leaders(key, pod) for key in keys)

    def lines_with_others(self, pod: Pod) -> list[Collection[Pod]]:
        """The users of each of its claims that has more than one."""
        return [users for key in self.keys.get(pod, ()) if len(users := self.of(key)) > 1]

    def join(self, pod: Pod, keys: set[str]) -> None:
        """In place of those that it had."""
        self.keys[pod] = keys
        if pod.charge or holds(pod):
            self.apart.discard(pod)
        self._file([pod])

    def forget(self, pod: Pod) -> None:
        self._accounts.pop(pod, None)
        self.apart.discard(pod)
        if self.keys.pop(pod, None) is not None:
            self._file([pod])

    def charge_to(self, pods: Iterable[Pod], queue: Queue, user: str) -> None:
        """Say where these are charged, or would be."""
        account = account_for(queue, user)
        moved = [p for p in pods if names_a_claim(p) and self._accounts.get(p) != account]
        self._accounts.update(dict.fromkeys(moved, account))
        self._refile([pod for pod in moved if pod in self.keys])

    def set_apart(self, pods: Iterable[Pod], apart: bool) -> None:
        moved = {p: None for p in pods if (p in self.apart) != apart and self.keys.get(p)}
        self.apart.symmetric_difference_update(moved)
        self._refile(list(moved))

    def put_first(self, pod: Pod, together: Collection[Pod]) -> bool:
        """Unless the first is charged, or one of `together`. Return whether that is news."""
        lines = (self._lines[name] for name in self._lines_of.get(pod, ()))
        lines = (line for line in lines if self._may_lead(pod, line))
        led = [n for n in lines if n.first and not n.first.charge and n.first not in together]
        for line in led:
            line.first = pod
        return bool(led)

    def step_down(self, place: Placeholder, taker: Pod) -> list[Pod]:
        """A spent place pays for nothing. Return those who go first in its stead."""
        successors: dict[Pod, None] = {}
        for name in self._lines_of.get(place, ()):
            if (line := self._lines[name]).first is place:
                line.first = taker if taker in line.users else self._next_first(line)
                successors |= {line.first: None} if line.first else {}
                self._spread(name, None)
        return list(successors)

    def _next_first(self, line: _Line) -> Pod | None:
        # Were one that is about to leave chosen, each leaving would cost a pass.
        staying = (p for p in line.users if not p.finished and self._may_lead(p, line))
        return max(staying, key=_claim_to_bear, default=None)

    def _first_for(self, pod: Pod, key: str, scope: Scope) -> Pod:
        first = self.first(key, scope)
        if pod in self.apart and not (first and first.charge):
            first = self.first(key, _own_scope(pod))
        return first or pod

    def _may_lead(self, pod: Pod, line: _Line) -> bool:
        return line.private or pod not in self.apart

    def _account_of(self, pod: Pod) -> Scope:
        """Until that is known, it relies on nobody outside its gang."""
        return self._accounts.get(pod) or ("unknown", pod.gang or pod.key)

    def _refile(self, pods: Sequence[Pod]) -> None:
        self._file(pods)
        self.agenda.touch_all(pods)

    def _file(self, pods: Sequence[Pod]) -> None:
        changed: dict[tuple[str, Scope], None] = {}
        for pod in pods:
            own = _own_scope(pod)
            scopes = [_EVERYONE, self._account_of(pod), *[own] * (pod in self.apart)]
            names = {(key, scope) for key in self.keys.get(pod, ()) for scope in scopes}
            for name in self._lines_of.pop(pod, set()) - names:
                del self._lines[name].users[pod]
                changed[name] = None
            for name in names:
                line = self._lines.setdefault(name, _Line(private=name[1] == own))
                line.users[pod] = changed[name] = None
                ahead = line.first is None or _bears_before(pod, line.first)
                if ahead and self._may_lead(pod, line):
                    line.first = pod
            if names:
                self._lines_of[pod] = names
        for name in changed:
            self._spread(name, pods[0] if len(pods) == 1 else None)

    def _spread(self, name: tuple[str, Scope], source: Pod | None) -> None:
        line = self._lines[name]
        if line.first and not (line.first in line.users and self._may_lead(line.first, line)):
            line.first = self._next_first(line)
        first = line.first
        seen = (first, first and first.stage, first and first.node, len(line.users) > 1)
        if seen != line.seen:
            was_paid, line.seen, line.paid = line.paid, seen, bool(first and first.charge)
            everyone = was_paid or line.paid
            concerned = (p for p in line.users if everyone or self._may_lead(p, line))
            self.agenda.touch_all(user for user in concerned if user is not source)
        if not line.users:
            del self._lines[name]


def account_for(queue: Queue, user: str) -> Scope:
    return ("queue", queue.name, user if queue.limits_users else "")


def names_a_claim(pod: Pod) -> bool:
    """As against having its own made."""
    return any(not (claim.template or claim.implied) for claim in pod.device_claims)


def holds(pod: Pod) -> bool:
    return bool(pod.node_name) or (
        pod.stage is Stage.LIFTED and not (isinstance(pod, Placeholder) and pod.heir)
    )


def has_room(pod: Pod) -> bool:
    """One that has taken over a place has its room before it is lifted."""
    return holds(pod) or bool(pod.charge and pod.place_size)


def _own_scope(pod: Pod) -> Scope:
    return ("apart", pod.gang or pod.key)


def _claim_to_bear(pod: Pod) -> int:
    if isinstance(pod, Placeholder) and (pod.spent or pod.heir):
        return -1
    return 2 if has_room(pod) else int(pod.charge is not None)


def _bears_before(pod: Pod, bearer: Pod) -> bool:
    """Waiting work has one order over all claims, or two could each wait for the other's."""
    if (own := _claim_to_bear(pod)) or _claim_to_bear(bearer):
        return own > _claim_to_bear(bearer)
    return _turn(pod) < _turn(bearer)


def _turn(pod: Pod) -> tuple[bool, str, int]:
    return not pod.gang, pod.gang, 0 if pod.gang else pod.arrival
