"""Draws the table of applications."""

from collections.abc import Mapping, Sequence
from itertools import compress

from rich.text import Text

from muster.api.duration import read_time
from muster.api.quantity import parse_resources
from muster.cli.apps.summary import Application
from muster.cli.layout import age, amount, table, text

_STYLES = {"Running": "green", "Starting": "cyan", "Waiting": "yellow", "Failed": "red"}


def draw(found: Sequence[Application], now: float, *, namespaces: bool, wide: bool) -> list[Text]:
    # New columns go after REASON, for scripts that count the earlier ones.
    header = ["NAMESPACE", "APPLICATION", "QUEUE", "STATE", "RUNNING", "WAITING", "AGE", "REASON"]
    header += ["USER", "POSITION", "REQUESTS", "START", "TAGS", "USED", "MESSAGE"]
    hidden = set() if namespaces else {"NAMESPACE"}
    if not wide:
        hidden |= {"USED", "MESSAGE"}
        hidden |= {"TAGS"} if all(one.tags == found[0].tags for one in found) else set()
    shown = [title not in hidden for title in header]
    rows = (list(compress(_row(one, now), shown)) for one in found)
    return table(list(compress(header, shown)), rows)


def _row(one: Application, now: float) -> list[str | Text]:
    requests = parse_resources(one.requests)
    return [
        one.namespace,
        one.name,
        one.queue,
        text(one.state, _STYLES.get(one.state, "")),
        f"{one.pods.get('running', 0)}/{sum(one.pods.values())}",
        str(one.pods.get("waiting", 0)),
        age(now - read_time(one.created, now)),
        one.reason or "-",
        one.user or "-",
        str(one.position or "-"),
        _pairs({name: amount(name, n) for name, n in requests.items() if name != "pods"}),
        _start(one, now),
        _pairs(one.tags),
        _pairs(one.used),
        one.message or "-",
    ]


def _start(one: Application, now: float) -> str:
    """One word, so that the columns stay where awk looks for them."""
    if one.state != "Waiting":
        return f"{age(now - read_time(one.started, now))}-ago" if one.started else "-"
    return f"in-{age(read_time(one.estimated_start, now) - now)}" if one.estimated_start else "-"


def _pairs(values: Mapping[str, str]) -> str:
    return ",".join(f"{key}={value}" for key, value in values.items()) or "-"
