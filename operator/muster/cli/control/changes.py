"""The writes that a command plans, and how they are made."""

import asyncio
import itertools
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from muster.api import objects
from muster.cli.control.target import RefusedError
from muster.cli.listing import path_of
from muster.kube.client import JSON, MERGE, METADATA_ONLY, ApiError, Client

_AT_ONCE = 16
_DENIED = re.compile(r'admission webhook "[^"]*muster\.dev" denied the request: ')


class Change(NamedTuple):
    kind: str
    of: objects.Metadata
    patch: Mapping[str, Mapping[str, object]] | None  # None deletes it

    def __str__(self) -> str:
        return f"{self.kind}/{self.of.name}"


@dataclass
class Plan:
    done: str  # follows the work's name, once it is so
    changes: list[Change] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def annotate(kind: str, view: objects.Object, key: str, value: str | None) -> Change:
    return Change(kind, view.metadata, {"metadata": {"annotations": {key: value}}})


async def carry_out(client: Client, changes: Sequence[Change], dry_run: bool) -> None:
    """In order. Each kind is tried first, so that a missing right leaves nothing half done."""
    runs = [list(run) for _, run in itertools.groupby(changes, lambda change: change.kind)]
    several = len(changes) > 1
    for run in runs if dry_run or several else ():
        await _write(client, run[-1], dry_run=True, may_be_gone=several)
    for run in () if dry_run else runs:
        size = _AT_ONCE if run[0].kind == "pod" else 1
        for start in range(0, len(run), size):
            batch = run[start : start + size]
            writes = (_write(client, one, dry_run=False, may_be_gone=several) for one in batch)
            for outcome in await asyncio.gather(*writes, return_exceptions=True):
                if outcome:
                    raise outcome


async def _write(client: Client, change: Change, *, dry_run: bool, may_be_gone: bool) -> None:
    path, patch = path_of(change.kind, change.of.namespace, change.of.name), change.patch
    # The uid keeps it from hitting a namesake that was made in the meantime.
    same = {"uid": change.of.uid}
    body: dict[str, object]
    if patch is None:
        # Without a policy, the pods of a Job would outlive it.
        body = {"propagationPolicy": "Background", "preconditions": same}
        body |= {"dryRun": ["All"]} if dry_run else {}
    else:
        body = {**patch, "metadata": {**patch.get("metadata", {}), **same}}
    try:
        await client.request(
            "PATCH" if patch else "DELETE",
            path,
            body,
            params={"dryRun": "All"} if dry_run else None,
            content_type=MERGE if patch else JSON,
            accept=METADATA_ONLY if patch else JSON,
        )
    except ApiError as error:
        if error.status == 404 and may_be_gone:
            return
        raise RefusedError(_explained(error, change)) from error


def _explained(error: ApiError, change: Change) -> str:
    if _DENIED.search(error.message):
        return f"{change} was not changed: {_DENIED.split(error.message)[-1]}"
    if error.status == 403:
        verb = "patch" if change.patch else "delete"
        return f"you may not {verb} {change}: {error.message}"
    return f"{change} was not changed: {error.message}"
