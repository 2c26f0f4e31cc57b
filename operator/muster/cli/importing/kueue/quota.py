"""Nominal quotas, and limits on borrowing and lending, as a guarantee and a max at each level."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from muster.cli.importing.fields import Fields


class Key(NamedTuple):
    flavor: str
    resource: str


class Quota(NamedTuple):
    nominal: int
    borrowing_limit: int | None
    lending_limit: int | None
    fields: Fields


@dataclass(eq=False)
class Member:
    """A ClusterQueue or a Cohort."""

    spec: Fields
    is_cohort: bool
    quotas: dict[Key, Quota]
    children: list["Member"] = field(default_factory=list)
    guaranteed: dict[Key, int] = field(default_factory=dict)  # all nominal quota in its subtree
    max: dict[Key, int] = field(default_factory=dict)
    shared: dict[Key, int] = field(default_factory=dict)  # its own, and what its children lend

    def subtree(self) -> Iterator["Member"]:
        yield self
        for child in self.children:
            yield from child.subtree()

    def lent(self, key: Key) -> int:
        limit = self.quotas[key].lending_limit if key in self.quotas else None
        return self.shared[key] if limit is None else min(limit, self.shared[key])


def read_quotas(spec: Fields) -> list[dict[Key, Quota]]:
    """For each resource group."""
    groups, seen = [], set()
    for group in spec.parts("resourceGroups"):
        covered, quotas = group.texts("coveredResources"), {}
        for flavor in group.parts("flavors"):
            name, entries = flavor.name("name"), flavor.parts("resources")
            if name in seen:
                raise flavor.error("name", f"the flavor {name} is listed twice; keep one")
            seen.add(name)
            if sorted(entry.text("name") for entry in entries) != sorted(set(covered)):
                raise flavor.error("resources", "must list each of coveredResources once")
            for entry in entries:
                resource, quota = entry.text("name"), _quota(entry)
                if entry.can_limit("name", resource):
                    quotas[Key(name, resource)] = quota
        groups.append(quotas)
    return groups


def _quota(entry: Fields) -> Quota:
    resource = entry.text("name")
    if (nominal := entry.amount("nominalQuota", resource)) is None:
        raise entry.error("nominalQuota", "is missing")
    limits = (entry.amount("borrowingLimit", resource), entry.amount("lendingLimit", resource))
    return Quota(nominal, *limits, entry)


def work_out(top: Member) -> None:
    """Each max is the most that Kueue admits there while all the others are idle."""
    _add_up(top)
    _hand_down(top, dict.fromkeys(top.guaranteed, 0))
    _note_shared_borrowing(top)


def _add_up(member: Member) -> None:
    member.guaranteed = {key: quota.nominal for key, quota in member.quotas.items()}
    member.shared = dict(member.guaranteed)
    for child in member.children:
        _add_up(child)
        for key, amount in child.guaranteed.items():
            member.guaranteed[key] = member.guaranteed.get(key, 0) + amount
            member.shared[key] = member.shared.get(key, 0) + child.lent(key)


def _hand_down(member: Member, offered: dict[Key, int]) -> None:
    borrowable = {}
    for key, amount in offered.items():
        limit = member.quotas[key].borrowing_limit if key in member.quotas else None
        borrowable[key] = amount if limit is None else min(limit, amount)
        member.max[key] = member.guaranteed[key] + borrowable[key]
    for child in member.children:
        others = {k: member.shared[k] + borrowable[k] - child.lent(k) for k in child.guaranteed}
        _hand_down(child, others)


def _note_shared_borrowing(top: Member) -> None:
    """A max on each borrower keeps a lender's part from one of them, but not from two."""
    users = {member: _users(member) for member in top.subtree()}
    for member, inside in users.items():
        for key, quota in member.quotas.items():
            if member.lent(key) < member.shared[key] and users[top][key] - inside[key] > 1:
                quota.fields.note(
                    "lendingLimit",
                    "it lowers the max of each other queue, but together they can borrow more; "
                    "set preemption.policy: Reclaim to take it back, or lower their max",
                )


def _users(member: Member) -> Counter[Key]:
    return Counter(key for one in member.subtree() if not one.is_cohort for key in one.quotas)
