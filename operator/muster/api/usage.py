"""The stored account of resource-hours: one ConfigMap for each day, in Muster's namespace."""

import base64
import gzip
import zlib
from datetime import UTC, date, datetime

import msgspec

from muster.api.objects import Object, View

FORMAT = "1"  # a release with another format writes under other names, and reads these too
FORMAT_LABEL = "muster.dev/usage-format"
SELECTOR = f"{FORMAT_LABEL}={FORMAT}"
KEPT_DAYS = 400
DAY = 86_400
MOST_ROWS = 20_000  # in a day; further users are summed under OTHERS
OTHERS = "(others)"
_KEY = "usage.json.gz"

Hours = dict[str, float]  # by resource: of cores, bytes or units


class Row(View, frozen=True):
    queue: str
    user: str = ""
    flavor: str = ""
    hours: Hours = {}
    # Both are parts of the hours of this day or of earlier ones.
    unclaimed: Hours = {}  # of places that no pod was in
    preempted: Hours = {}  # of the pods that were preempted on this day, since their admission


class Day(View, frozen=True):
    day: date  # in UTC
    until: float  # all use before this time is in it, and none after
    rows: tuple[Row, ...] = ()

    @property
    def start(self) -> float:
        return datetime(self.day.year, self.day.month, self.day.day, tzinfo=UTC).timestamp()


class Record(Object, frozen=True):
    """The ConfigMap."""

    binary_data: dict[str, str] = {}


def day_of(moment: float) -> date:
    return datetime.fromtimestamp(moment, UTC).date()


def name_of(day: date) -> str:
    return f"muster-usage-v{FORMAT}-{day.isoformat()}"


def encode(day: Day) -> dict[str, object]:
    packed = gzip.compress(msgspec.json.encode(day), compresslevel=3, mtime=0)
    return {
        "metadata": {"name": name_of(day.day), "labels": {FORMAT_LABEL: FORMAT}},
        "binaryData": {_KEY: base64.b64encode(packed).decode()},
    }


def decode(record: Record) -> Day:
    """Raises ValueError."""
    try:
        packed = base64.b64decode(record.binary_data[_KEY])
        return msgspec.json.decode(gzip.decompress(packed), type=Day)
    except (KeyError, OSError, EOFError, ValueError, zlib.error, msgspec.DecodeError) as error:
        raise ValueError(f"ConfigMap {record.metadata.name} is damaged: {error!r}") from None


def one_hour(resource: str) -> int:
    """An hour of a core, a byte or a unit, in seconds of the engine's amounts."""
    return 3_600_000 if resource == "cpu" else 3600
