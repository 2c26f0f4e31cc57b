"""Reads the operator's stored account of resource-hours."""

from collections.abc import Iterable, Iterator
from datetime import date

from muster.api import usage
from muster.cli.installation import home_of
from muster.cli.listing import list_if_allowed
from muster.kube.client import ApiError, Client, api_path

READER_ROLE = "muster-usage-reader"


async def read_records(client: Client, home: str) -> list[usage.Record] | None:
    """None if the caller may not."""
    path, only = api_path("v1", "configmaps", home), {"labelSelector": usage.SELECTOR}
    found = await list_if_allowed(client, path, usage.Record, only)
    return None if found is None else list(found.values())


async def require_records(client: Client, given_home: str | None) -> list[usage.Record]:
    home = await home_of(client, given_home)
    if (records := await read_records(client, home)) is None:
        problem = f"you may not read the usage records in namespace {home}"
        raise ApiError(403, f"{problem}; ask to be bound to the Role {READER_ROLE} there")
    return records


def days_in(
    records: Iterable[usage.Record], damaged: list[str], first: date = date.min
) -> Iterator[usage.Day]:
    """Oldest first, and one at a time, since a year of them may be large."""
    for record in sorted(records, key=lambda record: record.metadata.name):
        if (name := record.metadata.name) < usage.name_of(first):
            continue
        try:
            day = usage.decode(record)
        except ValueError as error:
            damaged.append(str(error))
            continue
        if name == usage.name_of(day.day):
            yield day
        else:  # a copy would count its day twice
            damaged.append(f"ConfigMap {name} is misnamed: it holds {day.day}")
