"""Draws the table of applications."""

from collections.abc import Mapping, Sequence

from rich.text import Text

from muster.api.duration import read_time
from muster.cli.apps.summary import Application
from muster.cli.layout import age, table, text

_STYLES = {"Running": "green", "Starting": "cyan", "Waiting": "yellow", "Failed": "red"}


def draw(found: Sequence[Application], now: float, *, namespaces: bool, wide: bool) -> list[Text]:
    header = ["NAMESPACE", "APPLICATION", "QUEUE", "STATE", "RUNNING", "WAITING", "AGE", "REASON"]
    header += ["TAGS", "USED", "MESSAGE"]
    columns = slice(0 if namespaces else 1, None if wide else -2)
    return table(header[columns], (_row(one, now)[columns] for one in found))


def _row(one: Application, now: float) -> list[str | Text]:
    return [
        one.namespace,
        one.id,
        one.queue,
        text(one.state, _STYLES.get(one.state, "")),
        f"{one.pods.get('running', 0)}/{sum(one.pods.values())}",
        str(one.pods.get("waiting", 0)),
        age(now - read_time(one.created, now)),
        one.reason or "-",
        _pairs(one.tags),
        _pairs(one.used),
        one.message or "-",
    ]


def _pairs(values: Mapping[str, str]) -> str:
    return ",".join(f"{key}={value}" for key, value in values.items()) or "-"
