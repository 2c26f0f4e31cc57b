"""Amounts in YuniKorn's units, and the limits of users."""

from collections.abc import Iterable

from muster.api.crds import UserLimits
from muster.api.quantity import Resources
from muster.cli.importing.fields import MAX_COUNT, Fields, shown
from muster.cli.importing.plan import quantities

_UNLIMITED = "1P"  # an entry in `users` cannot unset what `perUser` limits
_LONGEST_USER = 512
_LEAST_MEMORY = 10**7  # a smaller bare number was surely meant in the old unit


def resources(holder: Fields, key: str) -> Resources:
    amounts, given = holder.resources(key), holder.part(key)
    if "cpu" in given and "cpu" in amounts:
        given.note(
            "cpu", "YuniKorn counts only vcore, but this now counts as cpu; check the amount"
        )
    if 0 < amounts.get("memory", 0) < _LEAST_MEMORY and str(given.raw("memory")).isdigit():
        given.note(
            "memory",
            "it is read as bytes, and vcore as cores; before YuniKorn 1.0 they were megabytes and "
            "millicores, so add the suffixes M and m if those are meant",
        )
    return amounts if any(amounts.values()) else {}  # YuniKorn ignores a list of zeros


def user_limits(entries: Iterable[Fields]) -> tuple[UserLimits | None, tuple[UserLimits, ...]]:
    """Return those of everybody, and the exceptions."""
    limits: dict[str, UserLimits] = {}
    for entry in entries:
        entry.skip("limit")  # a description
        if not (entry.texts("users") or entry.raw("groups")):
            raise entry.error("users", 'is missing; list the users, or "*" for each one')
        entry.omit(
            "groups",
            "Muster knows no groups; list their members in users, or give the group a child Queue",
        )
        most = quantities(resources(entry, "maxresources"))
        applications = entry.count("maxapplications") or None
        for user in dict.fromkeys(entry.texts("users")):
            if not 0 < len(user) <= _LONGEST_USER:
                raise entry.error("users", f"a name must have 1 to {_LONGEST_USER} characters")
            if user in limits:
                raise entry.error("users", f"{shown(user)!r} has a limit here already; keep one")
            limits[user] = UserLimits("" if user == "*" else user, most, applications)
    usual = limits.pop("*", None)
    return usual, tuple(_in_place_of(usual, own) for own in limits.values())


def _in_place_of(usual: UserLimits | None, own: UserLimits) -> UserLimits:
    """In YuniKorn a user's own entry replaces that of `*` whole."""
    if usual is None:
        return own
    applications = own.max_running_applications or (usual.max_running_applications and MAX_COUNT)
    return UserLimits(own.name, dict.fromkeys(usual.max, _UNLIMITED) | own.max, applications)
