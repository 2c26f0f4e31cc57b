"""The queue tree, with each level's quotas and what it has in use."""

import itertools
import math
from collections.abc import Callable, Container, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import msgspec

from muster.api.crds import Alias, QueueSpec
from muster.api.names import Reason, Why
from muster.api.quantity import Resources
from muster.api.selectors import matches
from muster.api.yunikorn import parent_names
from muster.engine.model.counts import add_counts
from muster.engine.model.namespaces import Namespace
from muster.engine.model.orderings import Sharing
from muster.engine.model.settings import QueuePolicy, Settings

MAX_DEPTH = 1000  # the webhook takes far less, but cannot see a tree that is made leaves first


class QueueMarks(NamedTuple):
    """All that can name the queue of a pod or a group, the strongest first."""

    of_group: str = ""
    label: str = ""
    preferred: str = ""  # names separated by commas, of which none has to be usable


class QuotaKey(msgspec.Struct, frozen=True):
    """The one way to read quota: there is a key for each resource that a scope has a `max` of."""

    scope: "Queue"
    resource: str
    limit: int

    @property
    def free(self) -> int:
        """Below zero if the limit was lowered under running work."""
        return self.limit - self.scope.used.get(self.resource, 0)

    def counts(self, queue: "Queue") -> bool:
        """Whether the work of this queue is charged to it."""
        return self.scope in queue.path


class Use(msgspec.Struct, gc=False):
    """By one user, at one level and below it."""

    used: Resources = {}
    applications: dict[str, int] = {}


class Queue(msgspec.Struct, eq=False):
    """It exists as soon as anything names it; `defined` says whether a Queue object does."""

    name: str
    policy: QueuePolicy
    number: int = msgspec.field(default_factory=itertools.count().__next__)  # for arrays
    defined: bool = False
    invalid: str = ""
    parent: "Queue | None" = None
    children: dict[str, "Queue"] = {}
    path: tuple["Queue", ...] = ()  # itself, then its ancestors; without the root
    own_quotas: tuple[QuotaKey, ...] = ()
    quotas: tuple[QuotaKey, ...] = ()  # of all on its path, the nearest first
    flavors: tuple[str, ...] | None = None  # that all on its path may use; None stands for any
    used: Resources = {}  # by its own pods and all below it
    applications: dict[str, int] = {}  # charges of each running application
    users: dict[str, Use] = {}  # work that has no user is under the empty name
    # From the policies on its path.
    limits_users: bool = False
    counts_time: bool = False  # for a budget or for fair share
    max_duration: float = math.inf
    spent: frozenset[str] = frozenset()  # the resources whose budget has run out
    renews_at: float = math.inf
    starting: int = 0  # its own applications that are Starting
    turn: int = 0  # when it was last served
    own_turn: int = 0  # when its own pods were

    def __post_init__(self) -> None:
        self.path = (self,)

    def __repr__(self) -> str:
        return f"<Queue {self.name}>"

    @property
    def paused_by(self) -> "Queue | None":
        return next((level for level in self.path if level.policy.paused), None)

    @property
    def has_guarantee(self) -> bool:
        """Its own, or an ancestor's."""
        return any(level.policy.guaranteed for level in self.path)

    @property
    def deadline(self) -> float:
        """An ancestor's holds too, since its guarantee covers this queue's work."""
        return min((level.policy.preemption_deadline for level in self.path), default=math.inf)

    @property
    def half_life(self) -> float:
        """Of its past use among its siblings. Those at the top have no parent to say it."""
        return self.path[:2][-1].policy.half_life

    @property
    def users_half_life(self) -> float:
        if self.policy.order.sharing is not Sharing.USERS:
            return 0.0
        return next(filter(None, (level.policy.half_life for level in self.path)), 0.0)

    def quotas_of(self, resources: Container[str]) -> list[QuotaKey]:
        return [key for key in self.quotas if key.resource in resources]

    def subtree(self) -> Iterator["Queue"]:
        pending = [self]
        while pending:
            queue = pending.pop()
            yield queue
            pending += queue.children.values()


class QueueTree:
    def __init__(self, settings: Settings) -> None:
        self._defaults = settings.queue_defaults
        self._implicit = QueuePolicy.of(QueueSpec(), self._defaults)
        self.root = Queue("", QueuePolicy())  # stands for the cluster
        self.version = 0
        self.by_name: dict[str, Queue] = {}
        self.specs: dict[str, QueueSpec] = {}
        self.namespace_specs: dict[str, QueueSpec | str] = {}  # a text says what is broken
        # Of deleted Queues, for as long as work is charged to them.
        self.former_parents: dict[str, str] = {}
        self.to_reread: set[str] = set()
        self.twins: dict[str, str] = {}  # a DeviceClass's resource and its extended one, both ways
        self.all_paused = False
        self.overspent: set[Queue] = set()  # and so without their guarantees
        self._guaranteed: dict[Queue, None] = {}
        self._aliased: dict[Alias, set[str]] = {}
        self._cut: set[Queue] = set()  # those whose link to their parent would close a cycle
        self._too_deep: dict[Queue, Queue] = {}  # cut off at MAX_DEPTH, from these parents

    def named(self, name: str) -> Queue:
        queue = self.by_name.get(name)
        if queue is None:
            queue = self.by_name[name] = Queue(name, self._adjusted(name, self._implicit))
            self._note_guarantee(queue)
            self._link(queue)
        return queue

    def guaranteed_beside(self, queue: Queue) -> Iterator[Queue]:
        """The levels that have a guarantee, and of which this queue is no part."""
        return (level for level in self._guaranteed if level not in queue.path)

    def choose(self, marks: QueueMarks, namespace: Namespace) -> str:
        """The name of the queue in which work with these marks waits."""
        named = marks.of_group or marks.label or self.first_usable(marks.preferred, namespace)
        return named or namespace.queue

    def first_usable(self, names: str, namespace: Namespace) -> str:
        """An alias counts even if its queue refuses: a fallback would escape that queue's rules."""
        for name in map(str.strip, names.split(",")):
            for alias in (Alias(name, namespace.name), Alias(name)):
                if claimants := self._aliased.get(alias):
                    return min(claimants)
            if self.is_usable(name, namespace):
                return name
        return ""

    def is_usable(self, name: str, namespace: Namespace) -> bool:
        """By the queue's own name, which may also be an alias of another."""
        return name in self.by_name and not self.refusal(self.by_name[name], namespace)

    def payer(self, name: str, namespace: Namespace) -> str:
        """A pod that was never gated pays in its namespace's queue if it may not use its own."""
        queue = self.by_name.get(name) or Queue(name, self._implicit)
        return namespace.queue if self.refusal(queue, namespace) else name

    def set_twins(self, twins: dict[str, str]) -> None:
        if twins != self.twins:
            self.twins = twins
            self.to_reread.update(self.by_name)

    def pause_all(self, paused: bool) -> None:
        if paused != self.all_paused:
            self.all_paused = paused
            self.to_reread.update(self.by_name)

    def set_overspent(self, queue: Queue, overspent: bool) -> None:
        if overspent != (queue in self.overspent):
            self.overspent ^= {queue}
            self.to_reread.update(below.name for below in queue.subtree())

    def _adjusted(self, name: str, policy: QueuePolicy) -> QueuePolicy:
        queue = self.by_name.get(name)
        if queue and self.overspent and not self.overspent.isdisjoint(queue.path):
            policy = replace(policy, guaranteed={}, goes_last=queue in self.overspent)
        if self.all_paused:
            policy = replace(policy, paused=True, all_paused=True)
        return policy.with_twins(self.twins)

    def read(self, name: str) -> tuple[QueuePolicy, bool, str]:
        """Return a queue's policy, whether a Queue defines it, and what is wrong with it."""
        defined = name in self.specs
        spec = self.specs[name] if defined else self.namespace_specs.get(name)
        if not isinstance(spec, QueueSpec):
            parent = self.former_parents.get(name, self._implicit.parent)
            return self._adjusted(name, replace(self._implicit, parent=parent)), False, spec or ""
        if not defined:  # a foreign name strands nobody
            known = (one for one in parent_names(spec) if one in self.specs and one != name)
            spec = msgspec.structs.replace(spec, parent=next(known, None))
        try:
            return self._adjusted(name, QueuePolicy.of(spec, self._defaults)), defined, ""
        except ValueError as error:
            policy = replace(self._implicit, parent=spec.parent or "", aliases=spec.aliases)
            return policy, defined, str(error)

    def recall(self, name: str, ancestors: Sequence[str]) -> None:
        """Work that was admitted there goes on counting above the Queues that have been deleted."""
        for parent in ancestors:
            if name not in self.specs and name not in self.former_parents:
                self.former_parents[name] = parent
                self.to_reread.add(name)
            elif self.former_parents.get(name, self.named(name).policy.parent) != parent:
                return  # it has been moved since
            name = parent

    def forget_parents(self, is_charged: Callable[[Queue], bool]) -> None:
        for name in list(self.former_parents):
            if name in self.specs or not is_charged(self.named(name)):
                del self.former_parents[name]
                self.to_reread.add(name)

    def namespace_children(self, parent: str) -> list[str]:
        specs = self.namespace_specs.items()
        return [n for n, s in specs if isinstance(s, QueueSpec) and parent in parent_names(s)]

    def affected_by(self, queue: Queue) -> list[Queue]:
        """The queues whose path or rules can change when this one is edited."""
        return [below for top in (queue, *self._cut) for below in top.subtree()]

    def reread(self, queue: Queue) -> list[Queue]:
        """Return the queues that were too deep and have been linked again."""
        self.version += 1
        former = queue.policy.aliases
        queue.policy, queue.defined, queue.invalid = self.read(queue.name)
        self._note_aliases(queue, former)
        self._note_guarantee(queue)
        for edited in (queue, *self._cut):
            self._link(edited)
        rejoined: list[Queue] = []
        while tops := [top for top, parent in self._too_deep.items() if self._has_room(parent)]:
            for top in tops:
                rejoined += top.subtree()
                self._link(top)
        return rejoined

    def refusal(self, queue: Queue, namespace: Namespace) -> Why | None:
        """Say why a namespace cannot use a queue at all."""
        if not queue.defined and queue.name != namespace.name:
            return Why(Reason.QUEUE_NOT_FOUND, f"queue {queue.name} does not exist")
        if problem := self.problem(queue):
            return Why(Reason.QUEUE_NOT_FOUND, problem)
        if queue.policy.parent_only:
            message = f"queue {queue.name} is parentOnly; name one of the queues below it"
            return Why(Reason.QUEUE_NOT_ALLOWED, message)
        for level in queue.path:
            selector = level.policy.namespace_selector
            if selector and not matches(selector, namespace.labels):
                return Why(
                    Reason.QUEUE_NOT_ALLOWED,
                    f"the namespaceSelector of queue {level.name} does not select "
                    f"namespace {namespace.name}",
                )
        return None

    def problem(self, queue: Queue) -> str:
        for level in queue.path:
            if level.invalid:
                return f"queue {level.name} is invalid: {level.invalid}"
            if level in self._cut:
                return f"the parents of queue {level.name} form a cycle"
            if level in self._too_deep:
                return f"queue {queue.name} is deeper than the limit of {MAX_DEPTH:,} levels"
            if level is not queue and not level.defined:
                return f"queue {level.name}, above queue {queue.name}, does not exist"
        return ""

    def prune(self, in_use: Callable[[Queue], bool]) -> Iterator[Queue]:
        """Forget queues that nothing defines or names any more."""
        parents = set(self._too_deep.values())
        for queue in list(self.by_name.values()):
            if queue.name not in self.namespace_specs and not (
                queue.defined or queue.children or queue in parents or in_use(queue)
            ):
                del self.by_name[queue.name]
                self._too_deep.pop(queue, None)
                self._guaranteed.pop(queue, None)
                del (queue.parent or self.root).children[queue.name]
                yield queue

    def _note_aliases(self, queue: Queue, former: Sequence[Alias]) -> None:
        for alias in set(former):
            self._aliased[alias].remove(queue.name)
            if not self._aliased[alias]:
                del self._aliased[alias]
        for alias in queue.policy.aliases:
            self._aliased.setdefault(alias, set()).add(queue.name)

    def _note_guarantee(self, queue: Queue) -> None:
        if queue.policy.guaranteed:
            self._guaranteed[queue] = None
        else:
            self._guaranteed.pop(queue, None)

    def _has_room(self, parent: Queue) -> bool:
        return parent.path[-1] not in self._too_deep and len(parent.path) < MAX_DEPTH

    def _link(self, queue: Queue) -> None:
        name = queue.policy.parent
        if name == queue.name and name == self._implicit.parent:
            name = ""  # queueDefaults cannot make a queue its own parent
        parent = self.named(name) if name else self.root
        self._cut.discard(queue)
        self._too_deep.pop(queue, None)
        if queue in parent.path:
            self._cut.add(queue)
            parent = self.root
        elif not self._has_room(parent):
            self._too_deep[queue], parent = parent, self.root
        _count_above(queue, -1)
        if queue.parent is not parent and self.overspent:
            self.to_reread.update(below.name for below in queue.subtree())
        if queue.parent is not None and queue.parent is not parent:
            del queue.parent.children[queue.name]
        queue.parent = parent
        parent.children[queue.name] = queue
        for below in queue.subtree():
            above = below.parent or self.root
            below.path = (below,) if above is self.root else (below, *above.path)
            below.own_quotas = tuple(QuotaKey(below, *limit) for limit in below.policy.max.items())
            below.quotas = below.own_quotas + above.quotas
            own = below.policy
            below.limits_users = above.limits_users or own.per_user is not None
            below.counts_time = above.counts_time or bool(own.half_life or own.budget)
            below.max_duration = min(above.max_duration, own.max_duration)
            below.flavors = _narrowed(below.policy.flavors, above.flavors)
        _count_above(queue, 1)
        for below in [below for below in queue.subtree() if len(below.path) == MAX_DEPTH + 1]:
            self._link(below)


def _narrowed(own: tuple[str, ...] | None, above: tuple[str, ...] | None) -> tuple[str, ...] | None:
    if own is None or above is None:
        return above if own is None else own
    return tuple(name for name in own if name in above)


def _count_above(queue: Queue, sign: int) -> None:
    for level in queue.path[1:]:
        add_counts(level.used, queue.used, sign)
        add_counts(level.applications, queue.applications, sign)
        for user, use in queue.users.items():
            count_use(level, user, use.used, use.applications, sign)


def count_use(
    level: Queue, user: str, used: Resources, applications: dict[str, int], sign: int
) -> None:
    if (use := level.users.get(user)) is None:
        use = level.users[user] = Use()
    add_counts(use.used, used, sign)
    add_counts(use.applications, applications, sign)
    if not use.used:
        del level.users[user]
