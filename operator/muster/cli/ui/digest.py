"""One replay of the cluster, from which any filter's summary is cut cheaply."""

from collections import Counter, defaultdict

from muster.api import usage
from muster.api.objects import Pod
from muster.cli.membership import Membership, gang_key, state_of
from muster.cli.replay import replay
from muster.cli.ui.groups import booking_row, gang_row, next_first, waiting_first
from muster.cli.ui.nodes import NodeMap
from muster.cli.ui.queues import add_past, queue_figures
from muster.cli.ui.reported import reported_overview
from muster.cli.ui.sources import Sources
from muster.cli.ui.work import in_words, running_work, waiting_work
from muster.cli.usage import UNREPORTED
from muster.cli.why.worked_out import ADMISSIBLE

_ADMISSIBLE = (ADMISSIBLE, "nothing stands in its way, so the operator should admit it now")
_UNREPORTED = (UNREPORTED, "the operator has not written a reason yet")


class Digest:
    def __init__(self, sources: Sources, now: float) -> None:
        self.sources, self.now = sources, now
        snapshot, around = sources.snapshot, sources.surroundings
        membership = Membership(snapshot)
        timed = any(level.counts_time for level in membership.tree.by_name.values())
        self.lacks_past = timed and sources.days is None
        self.engine = None if around is None or self.lacks_past else replay(snapshot, around, now)
        if self.engine:
            overview, silence = self.engine.queries.overview(), _ADMISSIBLE
        else:
            overview, silence = reported_overview(snapshot, membership), _UNREPORTED
        self.queues = queue_figures(snapshot, membership, overview, self.engine)
        add_past(self.queues, sources.days or (), usage.day_of(now))
        self.running = running_work(overview.holdings)
        self.waiting = waiting_work(overview.waits, silence, snapshot)
        self.reasons = Counter(
            (wait.work.namespace, wait.queue, in_words(wait.why, silence)[0])
            for wait in overview.waits
            if wait.pod
        )
        self.nodes = NodeMap(overview, snapshot.pod_groups.values()) if self.engine else None
        members: dict[str, list[Pod]] = defaultdict(list)
        for pod in snapshot.pods.values() if snapshot.pod_groups else ():
            if (key := gang_key(pod)) and state_of(pod) not in ("Succeeded", "Failed"):
                members[key].append(pod)
        gangs = (gang_row(group, members[key]) for key, group in snapshot.pod_groups.items())
        self.gangs = sorted(gangs, key=waiting_first)
        bookings = map(booking_row, snapshot.reservations.values())
        self.bookings = sorted(bookings, key=lambda booking: next_first(booking, now))
        # Each namespace with each queue that it uses.
        self.uses = {
            *((name, one.queue) for name, one in membership.namespaces.items() if one.managed),
            *((row.namespace, row.queue) for row in (*self.running, *self.waiting)),
            *((row.namespace, row.queue) for row in (*self.gangs, *self.bookings)),
        }
