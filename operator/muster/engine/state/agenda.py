"""The pods and groups that must be looked at again, now or at some time."""

from collections.abc import Iterable

from msgspec import Struct, field

from muster.engine.model.clock import Clock
from muster.engine.model.group import Group, Subject
from muster.engine.model.pod import Pod
from muster.engine.model.round_robin import RoundRobin


class Agenda(Struct):
    clock: Clock
    pods: dict[Pod, None] = {}  # dicts keep the order
    groups: dict[Group, None] = {}
    reviews: RoundRobin[Group] = field(default_factory=RoundRobin)
    news: dict[Group, dict[Pod, None]] = {}  # of large groups' pods, until the intake is over

    def __bool__(self) -> bool:
        return bool(self.pods or self.groups)

    def touch(self, subject: Subject) -> None:
        if isinstance(subject, Pod):
            self.pods[subject] = None
        else:
            self.groups[subject] = None

    def touch_all(self, subjects: Iterable[Subject]) -> None:
        for subject in subjects:
            self.touch(subject)

    def review(self, group: Group) -> None:
        """For news that leaves its members and its ask valid, and so may wait for a later step."""
        self.reviews.add(group.ref.namespace, group)

    def review_all(self, groups: Iterable[Group]) -> None:
        for group in groups:
            self.review(group)

    def report(self, pod: Pod, groups: Iterable[Group]) -> None:
        """One of their pods has come, changed or gone."""
        for group in groups:
            if group.is_large:
                self.news.setdefault(group, {})[pod] = None
            else:
                self.touch(group)

    def is_due(self, group: Group, moment: float) -> bool:
        """Whether this moment has come; if not, the group is looked at again when it does."""
        if moment > self.clock.now:
            group.wake_at = min(group.wake_at, moment)
        return moment <= self.clock.now

    def look_again(self, group: Group, seconds: float = 2.0) -> None:
        """For a wait that no event of the group's own ends."""
        self.is_due(group, self.clock.now + seconds)
