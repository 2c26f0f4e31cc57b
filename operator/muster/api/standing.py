"""Where waiting work stands in its queue, as the operator stores it for programs to read."""

from enum import StrEnum

import msgspec

from muster.api import crds, names, objects

PROJECTED = 50  # so many of a queue's starts are worked out


class Unknown(StrEnum):
    """Why a start cannot be estimated."""

    QUEUE_PAUSED = "QueuePaused"
    AT_A_LIMIT = "AtALimit"
    OTHER_APPLICATION = "OtherApplication"
    NO_DURATION = "NoDuration"
    EARLIER_WORK = "EarlierWork"
    WORK_AHEAD = "WorkAhead"
    TOO_FAR_BACK = "TooFarBack"


BECAUSE: dict[str, str] = {
    Unknown.QUEUE_PAUSED: "the queue is paused",
    Unknown.AT_A_LIMIT: "a limit of its queue holds it back",
    Unknown.OTHER_APPLICATION: "it waits for another application",
    Unknown.NO_DURATION: "it needs room from work that declares no duration",
    Unknown.EARLIER_WORK: "room is kept for earlier work whose own start is unknown",
    Unknown.WORK_AHEAD: "that of the work ahead of it is",
    Unknown.TOO_FAR_BACK: f"only the first {PROJECTED} are worked out",
}


class Standing(objects.View, frozen=True):
    queue: str = ""
    position: int = 0
    estimated_start: str | None = None
    start_unknown: str = ""  # an Unknown

    @property
    def because(self) -> str:
        """A newer operator may give a cause that has no words here."""
        return BECAUSE.get(self.start_unknown, self.start_unknown)

    @property
    def sentence(self) -> str:
        """What ends the message of work that has a position."""
        start = self.estimated_start
        when = f"estimated for {start}" if start else f"unknown, since {self.because}"
        sentence = f". It is number {self.position} in queue {self.queue}; its start is {when}"
        return sentence if self.position else ""


NOT_IN_LINE = Standing()


def standing_of_pod(pod: objects.Pod) -> Standing:
    """A pod has no field for it, so it is the JSON message of a condition."""
    for condition in pod.status.conditions:
        if condition.type == names.IN_LINE_CONDITION:
            try:
                return msgspec.json.decode(condition.message, type=Standing)
            except msgspec.DecodeError:
                break
    return NOT_IN_LINE


def standing_of_group(status: crds.PodGroupStatus | crds.ReservationStatus) -> Standing:
    return Standing(status.queue, status.position, status.estimated_start, status.start_unknown)
